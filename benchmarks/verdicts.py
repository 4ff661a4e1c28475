"""The dry run's "ever" beside what the scheduler does with the same request on an idle cluster."""

import argparse
import collections
import itertools
import random
import time

from .generated import misplaced, request, small_cluster
from .live import bench

# It refuses every start after our guard has passed it, so the cluster stays idle and all jobs can be tried at once.
WITNESS = """
import pbs
job = pbs.event().job
with open({path!r}, "a") as file:
    file.write("%s %s\\n" % (job.id, job.exec_vnode))
pbs.event().reject("seen")
"""
LIMITS = {"sets": 1000, "sets_per_user": 1000}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requests", type=int, nargs="?", default=400, help="with filters and plain chunks")
    parser.add_argument("layouts", type=int, nargs="?", default=200, help="with ranks= or whole_node=")
    parser.add_argument("--flat", action="store_true", help="one vnode to a host, so that excl jobs go by buckets")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    generator = random.Random(options.seed)
    vnodes = {name: own for name, own in small_cluster().items() if not (options.flat and "[" in name)}
    with bench() as site:
        site.qmgr("set server scheduling = false")
        site.declare(vnodes)
        seen = site.server.workdir / "seen"
        site.server.create_import_hook("witness", {"event": "runjob", "order": 9}, WITNESS.format(path=str(seen)))
        if options.layouts:
            _compare_layouts(site, seen, [_laid_out(generator) for _ in range(options.layouts)])
        if options.requests:
            _compare(site, seen, [request(generator, 7)[:2] for _ in range(options.requests)], vnodes)


def _laid_out(generator):
    """The options of a job whose parts compete for one or two models, in any order."""
    parts = [_part(generator, kind) for kind in generator.choices(["ranks", "plain", "whole"], [3, 3, 1], k=2)]
    parts = [*parts[: generator.randint(1, 2)], _part(generator, "ranks")]
    generator.shuffle(parts)
    models = "|".join(generator.sample(["san", "ivy", "has", "bro"], generator.randint(1, 2)))
    text = generator.choice([f"model=={models}", f"model=={models}|rom", f"model=={models}.and.model==pbs.same"])
    place = generator.choice(["free", "free", "free", "scatter", "vscatter", "pack", "scatter:excl", "free:excl"])
    return f"-l select={'+'.join(parts)} -l 'node_filter={text}' -l place={place}"


def _part(generator, kind):
    if kind == "whole":
        return f"{generator.randint(1, 3)}:whole_node=true"
    if kind == "plain":
        return f"{generator.randint(1, 4)}:ncpus={generator.choice([4, 10, 14, 16, 20])}"
    keys = ["", "", ":mem_per_rank=2gb", ":mem_per_rank=5gb", ":ompthreads=2", ":ranks_per_node=12"]
    return f"ranks={generator.randint(2, 48)}{generator.choice(keys)}"


def _compare_layouts(site, seen, requests):
    """A refused job has no layout, so only the others can be tried. They are tried as they were first laid out."""
    site.install(period=2, limits=LIMITS)
    verdicts = [_verdict(site, options) for options in requests]
    accepted = [(options, verdict) for options, verdict in zip(requests, verdicts) if verdict.startswith("Yes")]
    counts = collections.Counter(verdict for verdict in verdicts if not verdict.startswith("Yes"))
    placements = _tried(site, seen, [[options] for options, _ in accepted], may_move=False)
    for (options, verdict), placed in zip(accepted, placements):
        counts[f"{verdict}, and it {'starts' if placed else 'waits'}"] += 1
        if not placed:
            print(f"{verdict}, and it waits: {options}")
    print("With layouts:", dict(counts), flush=True)


def _compare(site, seen, requests, vnodes):
    site.install(period=2, limits=LIMITS)
    verdicts = [_verdict(site, options) for options, _ in requests]
    site.install(period=2, limits=LIMITS, no_match="queue")
    tries = [list(_spellings(options, verdict)) for (options, _), verdict in zip(requests, verdicts)]
    placements = _tried(site, seen, tries)
    doubtful = [n for n, verdict in enumerate(verdicts) if verdict.startswith("Yes") and not placements[n]]
    reordered = dict(zip(doubtful, _tried(site, seen, [list(_orders(*requests[n])) for n in doubtful])))
    counts = collections.Counter()
    for number, ((options, chunks), verdict, placed) in enumerate(zip(requests, verdicts, placements)):
        fate = "starts" if placed else "starts with its chunks in another order" if reordered.get(number) else "waits"
        counts[f"{verdict}, and it {fate}"] += 1
        counts["misplaced"] += any(misplaced(chunks, each, vnodes) for each in placed)
        if (verdict == "Yes") != bool(placed):
            print(f"{verdict}, and it {fate}: {options}")
    print("Without layouts:", dict(counts))


def _verdict(site, options):
    time.sleep(0.15)  # Any faster, and the host runs out of reserved ports.
    answer = site.server.shell(f"qsub -l node_filter_check=ever {options} -- /bin/true").stderr
    if "gave up" in answer:
        return "Gave up"
    return answer.split(": ")[2] + (" with a warning" if "\nWarning: " in answer else "")


def _tried(site, seen, tries, may_move=True):
    """For each list of qsub's options, the exec_vnode of those that the scheduler would start."""
    answers = iter(
        site.shell(f"qsub {each} -- /bin/true 2>/dev/null || echo no" for own in tries for each in own).split()
    )
    jobs = [[next(answers) for _ in own] for own in tries]
    if "no" in itertools.chain(*jobs):
        raise SystemExit("a job was refused, so the scheduler could not try it")
    site.until(lambda: not site.count("-s", "W"))
    if not may_move:
        time.sleep(10)  # For the tags to be written.
        site.qmgr("set hook nodefilter_periodic enabled = false")
    seen.touch()
    site.until(lambda: _brings_no_more(site, seen))
    site.qmgr("set server scheduling = false")
    site.clear()
    site.qmgr("set hook nodefilter_periodic enabled = true")
    started = dict(line.split() for line in seen.read_text().splitlines())
    return [[started[job] for job in own if job in started] for own in jobs]


def _brings_no_more(site, seen):
    """Whether further cycles try no job that has not been seen."""
    before = set(seen.read_text().split()[::2])
    for _ in range(3):
        site.qmgr("set server scheduling = true")
        time.sleep(5)
    return set(seen.read_text().split()[::2]) == before


def _orders(options, chunks):
    select = "+".join(chunk.text for chunk in chunks)
    return (options.replace(select, "+".join(each.text for each in order)) for order in itertools.permutations(chunks))


def _spellings(options, verdict):
    """A refused job has no binding. So the scheduler is given each choice that it could have had."""
    if verdict.startswith("Yes"):
        yield options
        return
    models = ["san", "ivy", "has", "bro", "rom"] if "pbs.same" in options else [""]
    pieces = options.split('"')
    choices = [piece.split(" else ") for piece in pieces]
    for model, chosen in itertools.product(models, itertools.product(*choices)):
        yield '"'.join(chosen).replace("pbs.same", model)


if __name__ == "__main__":
    main()
