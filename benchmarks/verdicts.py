"""The dry run's "ever" beside what the scheduler does with the same request on an idle cluster."""

import collections
import itertools
import random
import sys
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


def main():
    generator, vnodes = random.Random(1), small_cluster()
    requests = [request(generator, 7)[:2] for _ in range(int(sys.argv[1]) if sys.argv[1:] else 400)]
    with bench() as site:
        site.qmgr("set server scheduling = false")
        site.declare(vnodes)
        site.install(period=2, limits={"sets": 1000, "sets_per_user": 1000})
        verdicts = [_verdict(site, options) for options, _ in requests]
        seen = site.server.workdir / "seen"
        site.server.create_import_hook("witness", {"event": "runjob", "order": 9}, WITNESS.format(path=str(seen)))
        site.install(period=2, limits={"sets": 1000, "sets_per_user": 1000}, no_match="queue")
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
    print(dict(counts))


def _verdict(site, options):
    time.sleep(0.15)  # Any faster, and the host runs out of reserved ports.
    answer = site.server.shell(f"qsub -l node_filter_check=ever {options} -- /bin/true").stderr
    return answer.split(": ")[2] + (" with a warning" if "\nWarning: " in answer else "")


def _tried(site, seen, tries):
    """For each list of qsub's options, the exec_vnode of those that the scheduler would start."""
    answers = iter(
        site.shell(f"qsub {each} -- /bin/true 2>/dev/null || echo no" for own in tries for each in own).split()
    )
    jobs = [[next(answers) for _ in own] for own in tries]
    if "no" in itertools.chain(*jobs):
        raise SystemExit("a job was refused, so the scheduler could not try it")
    site.until(lambda: not site.count("-s", "W"))
    seen.touch()
    site.until(lambda: _brings_no_more(site, seen))
    site.qmgr("set server scheduling = false")
    site.clear()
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
