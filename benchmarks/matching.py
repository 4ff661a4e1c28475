"""1,000 different filters of four comparisons, parsed, matched and counted, beside evaluating each on every node."""

import argparse
import gc
import itertools
import multiprocessing
import random
import time

import classad2
import simpleeval
from matplotlib import pyplot

import nodefilter
import placement

from .clusters import MODELS, vnodes

SIZES = (100, 1_000, 10_000, 100_000)
COMPARISONS = 4
# The slow ones get only as many of the filters as make this many evaluations.
EVALUATIONS = {"eval": 20_000_000, "classad2": 400_000, "simpleeval": 400_000}


def filters(number, seed, outlines):
    """Each in our language and in Python's, with its operators, brackets and values drawn at random.

    No two runs may share any, since parsed filters are remembered. So each has a size of its own.
    """
    generator = random.Random(seed)
    drawn = [_outline(COMPARISONS, generator) for _ in range(outlines)]
    for megabytes, outline in zip( generator.sample(range(16_000, 260_000), number), itertools.cycle(drawn)):
        operator = generator.choice([">=", "<"])
        tests = [(f"mem{operator}{megabytes}mb", f"mem{operator}{megabytes * 1024}")]
        tests += [_comparison(generator) for _ in range(COMPARISONS - 1)]
        generator.shuffle(tests)
        yield tuple(outline.format(*texts) for texts in zip(*tests))


def _comparison(generator):
    name = generator.choice(["model", "model", "ncpus", "switch"])
    if name == "ncpus":
        return (f"ncpus{generator.choice(['>=', '<=', '=='])}{generator.randint(16, 40)}",) * 2
    value = generator.choice(list(MODELS)) if name == "model" else f"sw{generator.randrange(150)}"
    operator = generator.choice(["==", "!="])
    return f"{name}{operator}{value}", f'{name}{operator}"{value}"'


def _outline(comparisons, generator):
    """With {} for each comparison."""
    if comparisons == 1:
        return "{}"
    first = generator.randint(1, comparisons - 1)
    sides = [_outline(each, generator) for each in (first, comparisons - first)]
    brackets = ["{}", "{}", "({})", "not ({})"]
    groups = [generator.choice(brackets).format(each) if " " in each else each for each in sides]
    return generator.choice([" and ", " and ", " or "]).join(groups)


def with_eval(text, rows):
    code = compile(text, "filter", "eval")
    return sum(1 for row in rows if eval(code, row))  # noqa: S307 (the alternative that we are compared with)


def with_classad2(text, ads):
    tree = classad2.ExprTree(text.replace(" and ", " && ").replace(" or ", " || ").replace("not ", "!"))
    return sum(1 for ad in ads if tree.eval(ad))


def with_simpleeval(text, rows):
    evaluator = simpleeval.SimpleEval()
    tree, found = evaluator.parse(text), 0
    for evaluator.names in rows:
        found += bool(evaluator.eval(text, previously_parsed=tree))
    return found


def timed(count, texts):
    gc.collect()
    gc.freeze()  # Otherwise whoever triggers a collection pays for looking through the rivals' data.
    began = time.perf_counter()
    counts = [count(text) for text in texts]
    return (time.perf_counter() - began) / len(texts) * 1000, counts


def measure(size, outlines):
    """Milliseconds for a filter. Ours include building the indexes."""
    nodefilter.parse("warm")
    nodes, (ours, python) = vnodes(size), zip(*filters(1000, size, outlines))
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
    parser.add_argument("--outlines", type=int, default=1000, help="how often to draw the operators and brackets")
    options, results = parser.parse_args(), {}
    for size in SIZES:
        # In a new process, so that no size gains from what the parser remembers of another.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results[size] = pool.apply(measure, [size, options.outlines])
        ours, *others = results[size].values()
        costs = ", ".join(f"{name} {cost:.3f} ms" for name, cost in results[size].items())
        print(f"{size:,} vnodes: {costs}: {min(others) / ours:.1f} times the fastest")
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
