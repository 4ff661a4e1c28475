"""How long jobs wait when one trace is replayed on the real scheduler, in each way of asking for one model.

A replay takes about eight minutes. Its result is kept in a folder, so several test servers can share the work.
"""

import argparse
import collections
import contextlib
import io
import json
import random
import re
import shlex
import statistics
import time
from pathlib import Path

from pbs_hooks import cli

from .live import bench, logged_at

MODELS = ("san", "ivy", "has", "bro")
NODES = 16
JOBS = 500
LOAD = 0.9
# PBS counts in whole seconds, so the error of a shorter wait says nothing.
LEAST_WAIT = 5
BASELINE = "place=group=model"
NAMED = "one model by name"
EXACT = "exact walltimes"
WAYS = {
    BASELINE: "-l select={nodes}:ncpus=16 -l place=scatter:group=model",
    "model==pbs.same": "-l select={nodes}:ncpus=16:node_filter=model==pbs.same -l place=scatter",
    "a free head chunk": "-l select={others}:ncpus=16:node_filter=model==pbs.same+1:ncpus=16 -l place=scatter",
    "else": "-l 'select={nodes}:ncpus=16:node_filter=\"{preferences}\"' -l place=scatter",
    NAMED: "-l select={nodes}:ncpus=16:model={model} -l place=scatter",
}
WAYS[EXACT] = WAYS["model==pbs.same"]
ANY_NODES = "-l select={nodes}:ncpus=16 -l place=scatter"
EVENT = re.compile(r"(?m)^.*;([0-9]+\.[^;]*);Job (Queued|Run) at request of ")

# `plain` has the options of a plain job, and is None for one that chooses.
Entry = collections.namedtuple("Entry", "gap nodes seconds walltime models plain")


def trace(seed):
    """Half of the jobs choose. Of the others, half name a model and half take any nodes."""
    generator = random.Random(seed)
    entries = []
    for _ in range(JOBS):
        plain = generator.choice([None, None, WAYS[NAMED], ANY_NODES])
        nodes = min(NODES, int(generator.paretovariate(1.2)) + (plain is None))
        seconds = min(90, 2 + round(generator.lognormvariate(2, 1)))
        walltime = round(seconds * generator.uniform(1.2, 3)) + 1
        models = generator.sample(MODELS, len(MODELS))
        entries.append(Entry(generator.expovariate(1), nodes, seconds, walltime, models, plain))
    length = sum(entry.nodes * entry.seconds for entry in entries) / (LOAD * NODES * len(MODELS))
    scale = length / sum(entry.gap for entry in entries)
    return [entry._replace(gap=entry.gap * scale) for entry in entries]


def options_of(entry, way):
    asked = (entry.plain or WAYS[way]).format(
        nodes=entry.nodes,
        others=entry.nodes - 1,
        model=entry.models[0],
        preferences=" else ".join(f"model=={model}" for model in entry.models),
    )
    # The scheduler takes a job that is past its walltime to need five more minutes, which would undo the compression.
    return f"{asked} -l walltime={entry.seconds + 1 if way == EXACT else entry.walltime}"


def expected_start(options):
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        cli.main(["check", "--json", "--", *shlex.split(options)])
    return json.loads(printed.getvalue())["start"]


def set_up(site, way):
    site.declare({f"{model}{n}": {"model": model, "ncpus": 16} for model in MODELS for n in range(NODES)})
    folder = site.server.home / "sched_priv"
    with (folder / "sched_config").open("a") as config:
        config.write("strict_ordering: True ALL\n")
    site.shell([f"kill -HUP $(cat {folder}/sched.lock)"], "root")
    if way not in (BASELINE, NAMED):
        site.install(period=1, environment={"enabled": False})


def replay(seed, way):
    """For each job: whether it chooses, its wait, and the error of its expected start if that was asked for."""
    jobs = []
    with bench() as site:
        set_up(site, way)
        since = site.log_size()
        moment = time.time()
        for entry in trace(seed):
            moment += entry.gap
            time.sleep(max(0, moment - time.time()))
            options = options_of(entry, way)
            expected = expected_start(options) if way == EXACT and not entry.plain else None
            name = site.shell([f"qsub -k oe -R oe {options} -- /bin/sleep {entry.seconds}"]).strip()
            jobs.append((name, entry.plain is None, expected))
        site.until(lambda: time.sleep(2) or not site.count("-s", "QW"))
        times = {found.groups(): logged_at(found.group(), "") for found in EVENT.finditer(site.log(since=since))}
    return [
        {
            "chooses": chooses,
            "wait": times[name, "Run"] - times[name, "Queued"],
            "error": expected and abs(expected - times[name, "Run"]),
        }
        for name, chooses, expected in jobs
    ]


def waits(runs, chooses):
    return [job["wait"] for run in runs for job in run if job["chooses"] == chooses]


def percentile_95(numbers):
    return sorted(numbers)[int(0.95 * len(numbers))]


def ratio(runs, others, chooses, measure):
    """Over all seeds, and the lowest and highest of one seed."""
    each = [measure(waits([run], chooses)) / measure(waits([other], chooses)) for run, other in zip(runs, others)]
    whole = measure(waits(runs, chooses)) / measure(waits(others, chooses))
    return f"{whole:.2f} ({min(each):.2f} to {max(each):.2f})"


def median_error(runs):
    jobs = [job for run in runs for job in run if job["chooses"] and job["wait"] >= LEAST_WAIT]
    return statistics.median(1 if job["error"] is None else job["error"] / job["wait"] for job in jobs)


def report(results):
    baseline = results[BASELINE]
    print(f"With {BASELINE}, choosing jobs wait {statistics.mean(waits(baseline, True)):.1f} s on average,", end=" ")
    print(f"{percentile_95(waits(baseline, True)):.1f} s at the 95th percentile, and plain jobs", end=" ")
    print(f"{statistics.mean(waits(baseline, False)):.1f} s")
    for way in (way for way in WAYS if way not in (BASELINE, EXACT)):
        print(way)
        for title, other, chooses in (
            ("choosing", BASELINE, True),
            ("by name", NAMED, True),
            ("plain", BASELINE, False),
        ):
            mean, high = (
                ratio(results[way], results[other], chooses, each) for each in (statistics.mean, percentile_95)
            )
            print(f"  {title:<10}mean {mean}, 95th percentile {high}")
    each = ", ".join(f"{median_error([run]):.0%}" for run in results[EXACT])
    print(f"Median error of the expected start: {median_error(results[EXACT]):.0%} of the wait ({each})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the results. A replay that is there is not run again")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--way", type=int, choices=range(len(WAYS)), help="replay only this one, and print nothing")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    results = collections.defaultdict(list)
    for number, way in enumerate(WAYS):
        for seed in options.seeds if options.way in (None, number) else ():
            path = options.folder / f"way{number}-seed{seed}.json"
            if not path.exists():
                path.write_text(json.dumps(replay(seed, way)))
            results[way].append(json.loads(path.read_text()))
    if options.way is None:
        report(results)


if __name__ == "__main__":
    main()
