"""How long jobs wait when one trace is replayed on the real scheduler, in each way of asking for one model.

Each replay's result is kept in a folder, and one that is there is not run again.
"""

import argparse
import contextlib
import hashlib
import json
import math
import statistics
import sys
import time
from pathlib import Path

import attr

from nodefilter.errors import Error

from . import traces
from .live import bench
from .replay import Fate, Replay
from .stopped_clock import stopped_clock
from .traces import CHOOSES, MODELS, NAMES_A_MODEL, NODES_OF_A_MODEL, TAKES_ANY_NODES

# The scheduler estimates the start of so many jobs, and keeps their nodes for them.
BACKFILL_DEPTH = 10
# Each runs several commands, which tie up reserved ports.
QUESTIONS = 50
HOUR = 3600
PLAIN = {
    NAMES_A_MODEL: "-l select={nodes}:ncpus=16:model={model} -l place=scatter",
    TAKES_ANY_NODES: "-l select={nodes}:ncpus=16 -l place=scatter",
}


@attr.frozen
class Way:
    """`options` are those of a job that chooses."""

    title: str
    options: str
    has_hooks: bool = True
    questions: int = 0

    def options_of(self, entry):
        asked = (self.options if entry.kind == CHOOSES else PLAIN[entry.kind]).format(
            nodes=entry.nodes,
            model=entry.models[0],
            preferences=" else ".join(f"model=={model}" for model in entry.models),
            workers=f"+{entry.nodes - 1}:ncpus=16:node_filter=model==pbs.same" if entry.nodes > 1 else "",
        )
        return f"{asked} -l walltime={entry.walltime}"


GROUPED = "-l select={nodes}:ncpus=16 -l place=scatter:group=model"
WAYS = {
    "group": Way("place=group=model", GROUPED, has_hooks=False),
    "control": Way("the same again", GROUPED, has_hooks=False),
    "same": Way(
        "model==pbs.same",
        "-l select={nodes}:ncpus=16:node_filter=model==pbs.same -l place=scatter",
        questions=QUESTIONS,
    ),
    "else": Way("else", "-l 'select={nodes}:ncpus=16:node_filter=\"{preferences}\"' -l place=scatter"),
    "head": Way("a free head chunk", "-l select=1:ncpus=16{workers} -l place=scatter"),
}


@contextlib.contextmanager
def replayer():
    """Gives a function that replays a trace in one way. A way without our hooks turns them off for good."""
    with bench() as site:
        site.declare(
            {f"{model}{n}": {"model": model, "ncpus": 16} for model in MODELS for n in range(NODES_OF_A_MODEL)}
        )
        with (site.server.home / "sched_priv" / "sched_config").open("a") as config:
            config.write("strict_ordering: True ALL\n")
        # No cycle comes by the clock, and PBS does not restart its Python each time that the clock has moved.
        site.qmgr(
            f"set server backfill_depth = {BACKFILL_DEPTH}",
            "set server scheduler_iteration = 100000000",
            "set server python_restart_min_interval = 100000000",
        )
        site.install()
        with stopped_clock(site) as clock:

            def replay(entries, way):
                if not way.has_hooks:
                    site.enable()
                # The scheduler's calendar rounds by the clock (opt_backfill_fuzzy), so every replay begins on the hour.
                zero = (int(clock.now) // HOUR + 2) * HOUR
                # The periodic hooks get a few seconds to start new children.
                for moment in range(zero - 5, zero + 1):
                    clock.move_to(moment)
                    site.count()
                    clock.settle()
                return Replay(site, clock, way.options_of, way.has_hooks, way.questions).run(entries)

            yield replay


def results(folder, all_traces, names):
    """For each way, the jobs' fates in each trace."""
    folder.mkdir(exist_ok=True)
    paths = {
        (name, number): folder / f"{name}-{hashlib.sha256(repr(entries).encode()).hexdigest()[:8]}.json"
        for number, entries in enumerate(all_traces)
        for name in names
    }
    missing = [key for key, path in paths.items() if not path.exists()]
    if missing:
        with replayer() as replay:
            for name, number in sorted(missing, key=lambda key: not WAYS[key[0]].has_hooks):
                began = time.time()
                fates = replay(all_traces[number], WAYS[name])
                paths[name, number].write_text(json.dumps([attr.asdict(fate) for fate in fates]))
                print(f"{name}, trace {number + 1}: {time.time() - began:.0f} s", file=sys.stderr)
    return {name: [_read(paths[name, number]) for number in range(len(all_traces))] for name in names}


def _read(path):
    return [Fate(**each) for each in json.loads(path.read_text())]


def percentile_95(numbers):
    return sorted(numbers)[math.ceil(0.95 * len(numbers)) - 1]


MEASURES = {
    "Mean wait": lambda fates: statistics.mean(fate.wait for fate in fates if fate.chooses),
    "95th percentile": lambda fates: percentile_95([fate.wait for fate in fates if fate.chooses]),
    "Plain jobs' mean wait": lambda fates: statistics.mean(fate.wait for fate in fates if not fate.chooses),
}


def pooled(runs):
    return [fate for fates in runs for fate in fates]


def ratio(number, baseline):
    if not baseline:
        return math.inf if number else 1
    return number / baseline


def print_waits(title, runs, baseline):
    """Over all traces, and then for each."""
    moved = sum(one.started != other.started for one, other in zip(pooled(runs), pooled(baseline)))
    print(f"{title}: {moved} of {len(pooled(runs))} jobs start at another time")
    for name, measure in MEASURES.items():
        whole = measure(pooled(runs))
        ratios = [ratio(measure(one), measure(other)) for one, other in zip(runs, baseline)]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}, median {statistics.median(ratios):.2f}"
        each = " ".join(f"{number:.2f}" for number in ratios)
        print(f"  {name:<24}{whole:9.1f} s{ratio(whole, measure(pooled(baseline))):7.3f}   {spread} ({each})")


def print_first_choices(fates):
    choosing = [fate for fate in fates if fate.chooses]
    among = {
        "submitted": [fate for fate in choosing if fate.free_when_submitted],
        "submitted, and no job waited": [f for f in choosing if f.free_when_submitted and not f.others_waited],
        "the same, and for an interval": [f for f in choosing if f.free_for_an_interval and not f.others_waited],
        "started": [fate for fate in choosing if fate.free_when_started],
    }
    print("Jobs that get their first choice, of those for which it had enough idle nodes when they were")
    for when, some in among.items():
        got = sum(fate.has_first_choice for fate in some)
        print(f"  {when:<30}{got:5} of {len(some):<5}{ratio(got, len(some)):7.1%}")


def print_estimates(fates):
    both = [fate for fate in fates if fate.expected is not None and fate.estimated is not None and fate.wait]
    print(f"Error of the start that was foretold at submission, for {len(both)} jobs that waited")
    for whose, field in (("nodefilter check", "expected"), ("estimated.start_time", "estimated")) if both else ():
        errors = [getattr(fate, field) - fate.started for fate in both]
        shares = [abs(error) / fate.wait for error, fate in zip(errors, both)]
        print(
            f"  {whose:<24}mean {statistics.mean(map(abs, errors)):.0f} s,",
            f"median {statistics.median(map(abs, errors)):.0f} s, median {statistics.median(shares):.0%} of the wait.",
            f"{sum(error > 0 for error in errors)} started earlier",
        )


def report(found):
    for name, runs in found.items():
        print_waits(WAYS[name].title, runs, found["group"])
    if "else" in found:
        print_first_choices(pooled(found["else"]))
    if "same" in found:
        print_estimates(pooled(found["same"]))


def chosen_traces(options):
    if options.swf is None:
        return [traces.fitted(traces.generated(options.jobs, seed), seed) for seed in options.traces]
    parts = traces.slices(traces.read_swf(options.swf, options.cores), options.jobs)
    if max(options.traces) > len(parts):
        raise Error(
            f"{options.swf} has enough jobs of {options.cores} cores or more for {len(parts)} traces. "
            "Lower --traces, --jobs or --cores."
        )
    return [traces.fitted(parts[number - 1], number) for number in options.traces]


def positive(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the results. Empty it when the product has changed")
    parser.add_argument("--swf", type=Path, help="a real trace in the Standard Workload Format")
    parser.add_argument("--cores", type=positive, default=8, help="so many of its processors make one node")
    parser.add_argument("--jobs", type=positive, default=300, help="in each trace")
    parser.add_argument("--traces", type=positive, nargs="+", default=[1], help="seeds, or which parts of the file")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    options = parser.parse_args()
    try:
        all_traces = chosen_traces(options)
    except (Error, OSError) as error:
        raise SystemExit(str(error)) from None
    report(results(options.folder, all_traces, list(dict.fromkeys(["group", *options.ways]))))


if __name__ == "__main__":
    main()
