"""What nodefilter costs a real server of many vnodes."""

import argparse
import collections
import itertools
import random
import re
import subprocess
import time

from pbs_hooks.deploy.script import hook_script
from pbs_hooks.names import CHECK_HOOK, HOOKS, STATE_FOLDER, SUBMIT_HOOK
from pbs_hooks.state.folder import State
from pbs_hooks.state.records import Records
from placement.request.terms import tags_in

from .clusters import MODELS, vnodes
from .live import EMPTY_HOOK, bench, compared, logged_at

WAITING = 1500
# One user submits all the jobs here.
CONFIG = {"period": 5, "limits": {"sets_per_user": 256}}
ALL_BUT_ONE = "host!=san000001.and.mem.ge.1gb"
FILTERED = "-l select=4:ncpus=16:node_filter=mem.ge.{n}mb.and.model.ne.san"
PLAIN = "-l select=4:ncpus=16:model=bro"
ON_QSUB = (SUBMIT_HOOK, CHECK_HOOK)
# Runs a hook script inside a hook, and logs how long that took.
STOPWATCH = """
import pbs, time
code = compile(open({path!r}).read(), "hook", "exec")
began = time.perf_counter()
try:
    exec(code, {{}})
finally:
    pbs.logmsg(pbs.LOG_WARNING, "stopwatch {label} %f" % ((time.perf_counter() - began) * 1000))
"""
LIBRARIES = """
import sys
sys.path.insert(0, {folder!r})
import attr, lark, sortedcontainers
del sys.path[0]
"""


def stopwatch(site, label, event, script, **attributes):
    path = site.server.workdir / f"{label}.py"
    path.write_text(script)
    site.server.create_import_hook(
        "stopwatch", {"event": event, **attributes}, STOPWATCH.format(path=str(path), label=label)
    )


def readings(site, label):
    return [float(text) for text in re.findall(rf"stopwatch {label} ([0-9.]+)", site.log())]


def state_of(site):
    return State(site.server.home / STATE_FOLDER)


def whole_periods(site, number):
    """The seconds that each of the next ones takes."""
    records = Records(state_of(site))
    seconds = []
    for _ in range(number):
        last = records.last_period()
        site.until(lambda last=last: records.last_period() != last)
        seconds.append(records.last_period().seconds)
    return seconds


def settled(site):
    """Waits until the period has written what the jobs need, and has no more of them to alter."""
    site.enable(*HOOKS)
    since = None
    while since is None or any(
        text in site.log(since=since) for text in ("Job Modified at request of root", "resources_available.nf_set")
    ):
        since = site.log_size()
        whole_periods(site, 1)
        site.until(lambda: _named_tags(site) <= state_of(site).snapshot().tagging.tags.keys())


def _named_tags(site):
    return {tag for job in site.jobs().values() for tag in tags_in(job["Resource_List.select"])}


def _qsub_times(site, cases, turns):
    """The cases take turns, 40 jobs at a time."""
    site.server.create_import_hook("empty", {"event": "queuejob"}, EMPTY_HOOK)
    samples = collections.defaultdict(list)
    for turn in range(turns):
        for name, (hooks, options) in cases.items():
            site.enable(*hooks)
            asked = (options.format(n=34_000 + 40 * turn + n, chunks=20 + n) for n in range(41))
            printed = site.shell(f"qsub -h {each} -- /bin/true; echo $EPOCHREALTIME" for each in asked).split()
            moments = list(map(float, printed[1::2]))
            samples[name] += [(after - before) * 1000 for before, after in zip(moments, moments[1:])]
    return samples


def qsub(site):
    cases = {
        "empty hook": (["empty"], PLAIN),
        "plain job": (ON_QSUB, PLAIN),
        "a filter seen before": (ON_QSUB, FILTERED.format(n=40_000)),
        "a new filter each time": (ON_QSUB, FILTERED),
    }
    compared("qsub", _qsub_times(site, cases, 10), "empty hook")


def choices(site):
    """All vnodes run jobs of ten, with walltimes of 1 to 24 hours."""
    site.enable()
    generator = random.Random(1)
    site.qmgr("set server scheduling = true")
    walltimes = (generator.randint(3600, 24 * 3600) for _ in range(site.size // 10))
    site.shell(f"qsub -l select=10:ncpus=16,place=scatter:excl,walltime={n} -- /bin/sleep 9999" for n in walltimes)
    site.until(lambda: time.sleep(1) or not site.count("-s", "Q"), 3600)
    site.qmgr("set server scheduling = false")
    settled(site)
    chunks = "-l walltime=1:00:00,place=scatter -l select={chunks}:ncpus=16:"
    cases = {
        "empty hook": (["empty"], chunks + "model=bro"),
        "model==pbs.same": (ON_QSUB, chunks + "node_filter=model==pbs.same"),
        "with a free head chunk": (ON_QSUB, chunks + "node_filter=model==pbs.same+1:ncpus=16"),
        "else": (ON_QSUB, chunks + 'node_filter=\\"model==has\\ else\\ model==bro\\"'),
    }
    compared(f"qsub with {site.count('-s', 'R'):,} jobs running", _qsub_times(site, cases, 5), "empty hook")


def first_event(site):
    """Creating a resource makes the server restart Python."""
    import lark

    site.enable()
    scripts = {"libraries": LIBRARIES.format(folder=lark.__path__[0] + "/.."), "nodefilter": hook_script()}
    for turn in range(7):
        for label, script in scripts.items():
            stopwatch(site, label, "queuejob", script)
            site.qmgr(f"create resource restart{time.time():.0f}{label}{turn}")
            site.shell([f"qsub -h {FILTERED.format(n=40_000) if label == 'nodefilter' else ''} -- /bin/true"])
    site.qmgr("delete hook stopwatch")
    compared(
        "First event after a restart of Python", {label: readings(site, label)[-7:] for label in scripts}, "libraries"
    )


def resident(site):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(site.server_id())])) / 1000


def memory(site):
    """The jobs are deleted after each round, and each has a filter of its own."""
    site.enable(*HOOKS)
    site.server.create_import_hook("empty", {"event": "queuejob"}, EMPTY_HOOK)

    def events(options, first):
        printed = site.shell(f"qsub -h {options.format(n=34_000 + first + n)} -- /bin/true" for n in range(2000))
        if len(printed.split()) != 2000:
            raise SystemExit(printed[-500:])
        size = resident(site)
        site.clear()
        return size

    site.enable("empty")
    site.qmgr(f"create resource restart{time.time():.0f}")
    empty = [events("-l select=4:ncpus=16:model=bro", 0) for _ in range(10)]
    print("MB gained with an empty hook, after each 2,000 events:", *(f"{size - empty[0]:.0f}" for size in empty))
    site.enable(SUBMIT_HOOK, CHECK_HOOK)
    sizes = [events(FILTERED, 2000 * turn) for turn in range(10)]
    print("MB added by nodefilter after that:", *(f"{size - empty[-1]:.0f}" for size in sizes))


def one_cycle(site):
    since = site.log_size("sched")
    site.qmgr("set server scheduling = true")
    site.until(lambda: "Leaving Scheduling Cycle" in site.log("sched", since))
    site.qmgr("set server scheduling = false")
    log = site.log("sched", since)
    return (logged_at(log, "Leaving Scheduling Cycle") - logged_at(log, "Starting Scheduling Cycle")) * 1000


def _cycles_over(site, asked, is_installed):
    """Job n asks for one of `asked` after another, and for 1 + n // 200 chunks. Our hooks are off meanwhile."""
    site.enable(*([SUBMIT_HOOK] if is_installed else []))
    site.shell(f"qsub -l select={1 + n // 200}:ncpus=16:{asked[n % len(asked)]} -- /bin/true" for n in range(1000))
    if is_installed:
        settled(site)
        site.enable()
    time.sleep(1)
    times = [one_cycle(site) for _ in range(11)][1:]
    if site.count("-s", "Q") != 1000:
        raise SystemExit("not all the jobs were in the cycle")
    site.shell(["qselect -s Q | xargs qdel"], "root")
    return times


def _fill(site):
    site.shell([f"qsub -l select={site.size}:ncpus=1:mpiprocs=0,place=scatter:excl -- /bin/sleep 9999"])
    site.qmgr("set server scheduling = true")
    site.until(lambda: site.count("-s", "R"))
    site.qmgr("set server scheduling = false")


def cycles(site):
    """Every vnode is busy. It must come before the install."""
    _fill(site)
    models = [f"model={model}" for model in MODELS]
    pairs = list(itertools.permutations(MODELS, 2))
    hardware = [f"nfilter=model=={a}.or.model=={b}.and.mem.ge.{33 + 20 * n}gb" for n in range(10) for a, b in pairs]
    hosts = list(vnodes(site.size))[1 :: site.size // 100]
    exclusions = [f"nfilter=model=={host[:3]}.and.host!={host}" for host in hosts]
    samples = {"model=, not installed": _cycles_over(site, models, False)}
    samples["the same again"] = _cycles_over(site, models, False)
    site.install(**CONFIG)
    samples["model=, installed"] = _cycles_over(site, models, True)
    compared("A scheduling cycle over 1,000 plain jobs", samples, "model=, not installed")
    samples = {"model=": samples["model=, installed"], "200 filters on hardware": _cycles_over(site, hardware, True)}
    samples["100 of those, 100 exclusions"] = _cycles_over(site, hardware[::2] + exclusions, True)
    # The scheduler tries only one of the jobs that ask for the same, so variety costs plain jobs too.
    varied = [f"model={host[:3]}:mem={1000 + n}mb" for n, host in enumerate(hosts)]
    samples["100 of those, 100 plain sizes"] = _cycles_over(site, hardware[::2] + varied, True)
    compared("A scheduling cycle over 1,000 jobs", samples, "model=")


def guard(site):
    """For a job on all vnodes but one."""
    for text in (f"host!={next(iter(vnodes(1)))}", "mem.ge.1gb"):
        site.enable(*HOOKS)
        select = f"{site.size - 1}:ncpus=1:mpiprocs=0:nfilter={text}"
        site.shell([f"qsub -l select={select},place=scatter -- /bin/sleep 9999"])
        settled(site)
        site.enable(SUBMIT_HOOK)
        stopwatch(site, "guard", "runjob", hook_script())
        site.qmgr("set server scheduling = true")
        site.until(lambda: site.count("-s", "R"))
        site.qmgr("set server scheduling = false", "delete hook stopwatch")
        print(f"The guard for {site.size:,} vnodes with {text}: {readings(site, 'guard')[-1] / 1000:.2f} s", flush=True)
        site.clear()


def period(site):
    """Every vnode is busy, and the scheduler has seen all the jobs. Each has a filter, and half of them a choice."""
    _fill(site)
    site.enable(*ON_QSUB)
    filters = [ALL_BUT_ONE, "mem.ge.100gb", "model!=san", "model==pbs.same", "model==bro.else.model==has"]
    kinds = [*filters, "model==pbs.same+1:ncpus=1"]
    site.shell(f"qsub -l select={1 + n % 7}:ncpus=16:nfilter={kinds[n % 6]} -- /bin/true" for n in range(WAITING))
    for _ in range(2):
        settled(site)
        one_cycle(site)
    whole_periods(site, 1)
    print(f"Whole periods with {WAITING:,} waiting jobs:", *(f"{each:.2f} s" for each in whole_periods(site, 5)))


PARTS = {part.__name__: part for part in (cycles, qsub, first_event, guard, memory, period, choices)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--vnodes", type=int, default=10_000)
    options = parser.parse_args()
    with bench() as site:
        site.qmgr("set server scheduling = false")
        site.declare(vnodes(options.vnodes))
        if "cycles" not in options.parts:
            site.install(**CONFIG)
        for name in sorted(options.parts, key=list(PARTS).index):
            PARTS[name](site)
            site.clear()


if __name__ == "__main__":
    main()
