"""A trace of mixed jobs runs to its end on a site that is being disturbed. Each start is checked by code of its own.

The trace then runs twice more without its filters, with nodefilter and without, for the wait of its plain jobs.
"""

import collections
import functools
import random
import re
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from .disturbances import Disturbances
from .generated import misplaced, request, small_cluster
from .live import bench, logged_at

_JOBS_PER_SECOND = 3
_VNODES = small_cluster(10)
_START = re.compile(r"(?m)^.*;([0-9]+(?:\[[0-9]+\])?\.[^;]*);Job Run at request of .* on exec_vnode (.*)$")
_QUEUED = re.compile(r"(?m)^.*;([0-9]+\.[^;]*);Job Queued at request of ")

Entry = collections.namedtuple("Entry", "moment request is_plain subjobs seconds")
# `jobs` maps each position in the trace to its job. `starts` has the time and exec_vnode of each start of each job.
Run = collections.namedtuple("Run", "jobs refused left queued starts disturbances")


def trace(seconds):
    """A third of the jobs are plain, and one in twelve is an array."""
    generator = random.Random(2)
    for number in range(seconds * _JOBS_PER_SECOND):
        asked = request(generator, 3)
        is_plain = number % 3 == 0 or "node_filter" not in asked.options
        subjobs = 3 if generator.random() < 1 / 12 else 0
        yield Entry(number / _JOBS_PER_SECOND, asked, is_plain, subjobs, generator.randint(12, 36))


def _submit(site, entries, with_filters):
    jobs = {}
    refused = set()
    began = time.time()
    for number, entry in entries.items():
        time.sleep(max(0, began + entry.moment - time.time()))
        options = entry.request.options if with_filters and not entry.is_plain else entry.request.plain_options
        array = f"-J 1-{entry.subjobs}" if entry.subjobs else ""
        answer = site.shell([f"qsub -k oe -R oe -l walltime=45 {array} {options} -- /bin/sleep {entry.seconds}"])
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
        site.until(lambda: not site.count("-T", "-s", "RE"))


def replay(entries, seconds, installed, with_filters):
    with bench() as site, ThreadPoolExecutor() as pool:
        site.declare(_VNODES)
        site.qmgr("set server job_history_enable = true")
        install = functools.partial(site.install, period=2) if installed else None
        if install:
            install()
        since = site.log_size()
        disturbances = Disturbances(site, _VNODES, install)
        disturbing = pool.submit(disturbances.run, seconds)
        jobs, refused = _submit(site, entries, with_filters)
        disturbing.result()
        _drain(site)
        left = site.jobs("-x")
        log = site.log(since=since)
    starts = collections.defaultdict(list)
    for found in _START.finditer(log):
        starts[found.group(1)].append((logged_at(found.group(), ""), found.group(2)))
    queued = {found.group(1): logged_at(found.group(), "") for found in _QUEUED.finditer(log)}
    return Run(jobs, refused, left, queued, starts, disturbances)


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


def _compare(title, numbers, waits, baseline):
    ours, theirs = (statistics.mean(each[number] for number in numbers) for each in (waits, baseline))
    print(f"{len(numbers)} plain jobs {title}: {ours:.2f} s against {theirs:.2f} s, which is {ours / theirs:.2f} times")


def main():
    seconds = int(sys.argv[1]) if sys.argv[1:] else 480
    entries = dict(enumerate(trace(seconds)))
    run = replay(entries, seconds, installed=True, with_filters=True)
    fates = collections.Counter(_fate(entries[number], job, run) for number, job in run.jobs.items())
    strays = sum(_is_misplaced(*each, run) for each in run.disturbances.reserved)
    away = len(entries) - len(run.jobs) - len(run.refused)
    print(f"Of {len(entries):,} jobs, {len(run.refused)} could never run, and {away} came while PBS or we were away.")
    print(dict(fates), f"in {sum(map(len, run.starts.values())):,} starts")
    print(f"{len(run.disturbances.reserved)} reservations were confirmed, {strays} of them misplaced", flush=True)

    possible = {number: entry for number, entry in entries.items() if number not in run.refused}
    baseline = _waits(entries, replay(possible, seconds, installed=False, with_filters=False))
    unfiltered = replay(possible, seconds, installed=True, with_filters=False)
    for title, each in (("among filtered jobs", run), ("with nodefilter installed and unused", unfiltered)):
        waits = _waits(entries, each)
        both = waits.keys() & baseline.keys()
        _compare(title, both, waits, baseline)
        earlier = [number for number in both if each.queued[each.jobs[number]] < each.disturbances.uninstalled_at - 30]
        _compare("of those, before the uninstall", earlier, waits, baseline)
    raise SystemExit(bool(fates["lost"] or fates["misplaced"] or strays))


if __name__ == "__main__":
    main()
