"""A trace of mixed jobs runs to its end on a site that is being disturbed.

The site has an express queue and `strict_ordering`. Each start and each preemption is checked by code of its own.

The trace also runs without its filters, with nodefilter and without, for the wait of its plain jobs. A replay takes ten
minutes. Its result is kept in a folder, so several test servers can run them side by side, under the same conditions.
"""

import argparse
import collections
import functools
import json
import os
import random
import re
import shlex
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pbs_hooks.check.dry_run import dry_run
from pbs_hooks.config import Config
from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.state.site import Site

from .clusters import attributes
from .disturbances import SECONDS_RESERVED, Disturbances
from .generated import express_request, misplaced, request, small_cluster
from .live import bench, logged_at
from .preemptions import Use, preemptions, uses_by_jobs, vnodes_in, was_needless

_JOBS_PER_SECOND = 3
_WALLTIME = 45
_VNODES = small_cluster(10)
_START = re.compile(r"(?m)^.*;([0-9]+(?:\[[0-9]+\])?\.[^;]*);Job Run at request of .* on exec_vnode (.*)$")
_QUEUED = re.compile(r"(?m)^.*;([0-9]+\.[^;]*);Job Queued at request of ")

FILTERED = "among filtered jobs"
BASELINE = "without nodefilter"
# Each has its config.
REPLAYS = {
    FILTERED: {},
    BASELINE: None,
    "with nodefilter installed and unused": {},
}

Entry = collections.namedtuple("Entry", "moment request is_plain subjobs seconds is_express")
# `jobs` maps each position in the trace to its job. `starts` has the time and exec_vnode of each start of each job.
# `preempting` has the time at which each job first preempted, and `uses` says when vnodes were not idle.
Run = collections.namedtuple("Run", "jobs refused left queued starts disturbances preempting uses")


def trace(seconds):
    """A third of the jobs are plain, one in twelve is an array, and one in ten is an express job."""
    generator = random.Random(2)
    for number in range(seconds * _JOBS_PER_SECOND):
        is_express = number % 10 == 9
        asked = express_request(generator, 16) if is_express else request(generator, 3)
        is_plain = number % 3 == 0 or "node_filter" not in asked.options
        subjobs = 3 if generator.random() < 1 / 12 and not is_express else 0
        yield Entry(number / _JOBS_PER_SECOND, asked, is_plain, subjobs, generator.randint(12, 36), is_express)


def _submit(site, entries, with_filters):
    jobs = {}
    refused = set()
    began = time.time()
    for number, entry in entries.items():
        time.sleep(max(0, began + entry.moment - time.time()))
        options = entry.request.options if with_filters and not entry.is_plain else entry.request.plain_options
        array = f"-J 1-{entry.subjobs}" if entry.subjobs else ""
        queue = "-q express" if entry.is_express else ""
        line = f"qsub -k oe -R oe -l walltime={_WALLTIME} {queue} {array} {options} -- /bin/sleep {entry.seconds}"
        answer = site.shell([line])
        if answer[:1].isdigit():
            jobs[number] = answer.strip()
        elif "can never run" in answer:
            refused.add(number)
    return jobs, refused


def _drain(site):
    left = None
    while left != site.count():
        left = site.count()
        site.qmgr("set server scheduling = true")
        # A job may yet be bound anew, or be told why it waits.
        time.sleep(25)
        site.until(lambda: not site.count("-T", "-s", "RES"))


def replay(entries, seconds, config, with_filters):
    with bench() as site, ThreadPoolExecutor() as pool:
        site.declare(_VNODES)
        with (site.server.home / "sched_priv" / "sched_config").open("a") as sched_config:
            sched_config.write("strict_ordering: True ALL\n")
        os.kill(int((site.server.home / "sched_priv" / "sched.lock").read_text()), signal.SIGHUP)
        site.qmgr(
            "set server job_history_enable = true",
            "create queue express queue_type=execution,enabled=true,started=true,Priority=200",
        )
        install = None if config is None else functools.partial(site.install, period=2, **config)
        if install:
            install()
        since = site.log_size()
        scheduler_since = site.log_size("sched")
        disturbances = Disturbances(site, _VNODES, install)
        disturbing = pool.submit(disturbances.run, seconds)
        jobs, refused = _submit(site, entries, with_filters)
        disturbing.result()
        _drain(site)
        left = site.jobs("-x")
        log = site.log(since=since)
        preempting = preemptions(site.log("sched", scheduler_since))
    starts = collections.defaultdict(list)
    for found in _START.finditer(log):
        starts[found.group(1)].append((logged_at(found.group(), ""), found.group(2)))
    queued = {found.group(1): logged_at(found.group(), "") for found in _QUEUED.finditer(log)}
    # A reservation keeps jobs off its vnodes from about when it is confirmed until it has ended.
    held = [Use(vnodes_in(where), when, when + SECONDS_RESERVED) for _, where, when in disturbances.reserved]
    return Run(jobs, refused, left, queued, starts, disturbances, preempting, [*uses_by_jobs(starts, log), *held])


def _is_misplaced(chunks, exec_vnode, moment, run):
    return all(misplaced(chunks, exec_vnode, vnodes) for vnodes in run.disturbances.possible_states(moment))


def _fate(entry, job, run):
    if job not in run.left:
        return "lost"
    names = [job.replace("[]", f"[{number + 1}]") for number in range(entry.subjobs)] or [job]
    starts = [start for name in names for start in run.starts[name]]
    if not entry.is_plain and any(_is_misplaced(entry.request.chunks, where, when, run) for when, where in starts):
        return "misplaced"
    if all(run.starts[name] for name in names):
        return "ran"
    if entry.is_plain:
        return "never placed, plain"
    comment = run.left[job].get("comment", "")
    if comment.startswith("nodefilter: "):
        return "never placed, with our comment"
    print(job, run.left[job]["job_state"], entry.request.options, comment)
    return "never placed, without"


def _waits(entries, run):
    """Of the plain jobs that are no arrays, and have run."""
    plain = {number: job for number, job in run.jobs.items() if entries[number].is_plain and run.starts.get(job)}
    return {number: run.starts[job][0][0] - run.queued[job] for number, job in plain.items()}


def _needless_preemptions(entries, run):
    """The jobs that have preempted others although idle hosts would have done."""
    found = []
    for number, job in run.jobs.items():
        entry, moment = entries[number], run.preempting.get(job)
        if moment is None or entry.is_plain:
            continue
        states = run.disturbances.possible_states(moment)
        if all(was_needless(entry.request.chunks, moment, run.uses, vnodes) for vnodes in states):
            found.append(f"{job} {entry.request.options}")
    return found


def _can_run(entry, site):
    return dry_run(shlex.split(entry.request.options), "", site).accepted


def _result(entries, seconds, name):
    run = replay(entries, seconds, REPLAYS[name], with_filters=name == FILTERED)
    waits = _waits(entries, run)
    early = [number for number in waits if run.queued[run.jobs[number]] < run.disturbances.uninstalled_at - 30]
    result = {"waits": waits, "early": list(map(str, early))}
    if name == FILTERED:
        fates = collections.Counter(_fate(entries[number], job, run) for number, job in run.jobs.items())
        fates["refused, as they could never run by then"] = len(run.refused)
        fates["came while PBS or we were away"] = len(entries) - len(run.jobs) - len(run.refused)
        result["jobs"] = fates
        result["starts"] = sum(map(len, run.starts.values()))
        result["express"] = sum(entries[number].is_express for number in run.jobs)
        result["preempting"] = len(run.preempting)
        result["needless"] = _needless_preemptions(entries, run)
        result["reservations"] = [_is_misplaced(*each, run) for each in run.disturbances.reserved]
    return result


def _compare(title, numbers, waits, baseline):
    ours, theirs = (statistics.mean(each[number] for number in numbers) for each in (waits, baseline))
    print(f"{len(numbers)} plain jobs {title}: {ours:.2f} s against {theirs:.2f} s, which is {ours / theirs:.2f} times")


def report(results):
    jobs = results[FILTERED]["jobs"]
    strays = results[FILTERED]["reservations"]
    print(jobs, f"in {results[FILTERED]['starts']:,} starts")
    print(f"{len(strays)} reservations were confirmed, {sum(strays)} of them misplaced")
    express, preempting, needless = (results[FILTERED][key] for key in ("express", "preempting", "needless"))
    print(f"of {express} express jobs {preempting} preempted, and {len(needless)} needlessly", *needless, sep="\n  ")
    baseline = results.pop(BASELINE, {}).get("waits")
    for name, result in results.items() if baseline else ():
        both = result["waits"].keys() & baseline.keys()
        _compare(name, both, result["waits"], baseline)
        _compare("of those, before the uninstall", both.intersection(result["early"]), result["waits"], baseline)
    raise SystemExit(bool(jobs.get("lost") or jobs.get("misplaced") or any(strays) or needless))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the results. A replay that is there is not run again")
    parser.add_argument("--seconds", type=int, default=480)
    parser.add_argument("--replay", type=int, choices=range(len(REPLAYS)), help="run only this one")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    listed = {name: {"resources_available.host": name, **attributes(own)} for name, own in _VNODES.items()}
    site = Site.idle(cluster_of(listed, ServerSettings()), Config())
    entries = {number: entry for number, entry in enumerate(trace(options.seconds)) if _can_run(entry, site)}
    paths = {name: options.folder / f"replay{number}.json" for number, name in enumerate(REPLAYS)}
    for number, (name, path) in enumerate(paths.items()):
        if options.replay in (None, number) and not path.exists():
            path.write_text(json.dumps(_result(entries, options.seconds, name)))
    if paths[FILTERED].exists():
        print(f"{len(entries):,} jobs")
        report({name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()})


if __name__ == "__main__":
    main()
