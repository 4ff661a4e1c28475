"""1,000 different filters, parsed, matched and counted, beside evaluating each on every node."""

import argparse
import random
import time

import classad2
import simpleeval
from matplotlib import pyplot

import nodefilter
import placement

from .clusters import MODELS, vnodes

SIZES = (100, 1_000, 10_000, 100_000)
SHAPES = (
    "mem>={mem} and ncpus>={cores}",
    "(model=={a} or model=={b}) and mem>={mem}",
    "model!={a} and mem<{mem} and ncpus>={cores}",
    "bigmem or (model=={a} and mem>={mem})",
)
# The slow ones get only as many of the filters as make this many evaluations.
EVALUATIONS = {"eval": 20_000_000, "classad2": 400_000, "simpleeval": 400_000}


def filters(number, seed):
    """Each in our language and in Python's. No two runs may share any, since parsed filters are remembered."""
    generator = random.Random(seed)
    for megabytes in generator.sample(range(16_000, 260_000), number):
        (a, b), cores, shape = generator.sample(list(MODELS), 2), generator.randint(16, 40), generator.choice(SHAPES)
        yield (
            shape.format(a=a, b=b, cores=cores, mem=f"{megabytes}mb"),
            shape.format(a=f'"{a}"', b=f'"{b}"', cores=cores, mem=megabytes * 1024),
        )


def with_eval(text, rows):
    code = compile(text, "filter", "eval")
    return sum(1 for row in rows if eval(code, row))  # noqa: S307 (the alternative that we are compared with)


def with_classad2(text, ads):
    tree = classad2.ExprTree(text.replace(" and ", " && ").replace(" or ", " || "))
    return sum(1 for ad in ads if tree.eval(ad))


def with_simpleeval(text, rows):
    evaluator = simpleeval.SimpleEval()
    tree, found = evaluator.parse(text), 0
    for evaluator.names in rows:
        found += bool(evaluator.eval(text, previously_parsed=tree))
    return found


def timed(count, texts):
    began = time.perf_counter()
    counts = [count(text) for text in texts]
    return (time.perf_counter() - began) / len(texts) * 1000, counts


def measure(size):
    """Milliseconds for a filter. Ours include building the indexes."""
    nodes, (ours, python) = vnodes(size), zip(*filters(1000, size))
    inventory = placement.Inventory.from_mapping(nodes)
    rows = [{**own, "mem": int(own["mem"][:-2])} for own in nodes.values()]
    others = {
        "classad2": (with_classad2, [classad2.ClassAd(row) for row in rows]),
        "simpleeval": (with_simpleeval, rows),
        "eval": (with_eval, [dict(row) for row in rows]),
    }
    cost, expected = timed(lambda text: len(inventory.match(nodefilter.parse(text))), ours)
    costs = {"nodefilter": cost}
    for name, (count, data) in others.items():
        sample = python[: EVALUATIONS[name] // size]
        costs[name], counts = timed(lambda text, count=count, data=data: count(text, data), sample)
        if counts != expected[: len(sample)]:
            raise SystemExit(f"{name} disagrees at {size:,} vnodes")
    return costs


def plot(results, path):
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(6, 3.6), constrained_layout=True)
    for name in results[SIZES[0]]:
        axes.loglog(SIZES, [results[size][name] for size in SIZES], marker="o", label=name)
    axes.set(xlabel="vnodes", ylabel="milliseconds for one filter")
    axes.legend()
    figure.savefig(path, metadata={"Creator": None, "Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE")
    options, results = parser.parse_args(), {}
    nodefilter.parse("warm")
    for size in SIZES:
        ours, *others = (results.setdefault(size, measure(size))).values()
        costs = ", ".join(f"{name} {cost:.3f} ms" for name, cost in results[size].items())
        print(f"{size:,} vnodes: {costs}: {min(others) / ours:.1f} times the fastest")
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
