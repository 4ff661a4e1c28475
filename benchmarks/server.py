"""What nodefilter costs a real server that has 10,000 vnodes."""

import argparse
import collections
import itertools
import random
import re
import subprocess
import time

from pbs_hooks.deploy.script import hook_script
from pbs_hooks.names import CHECK_HOOK, HOOKS, PERIODIC_HOOK, SUBMIT_HOOK

from .clusters import MODELS, vnodes
from .live import EMPTY_HOOK, bench, compared, logged_at

SIZE = 10_000
QUEUED = 10_000
CONFIG = {"environment": {"enabled": False}}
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


def published(site, options):
    """Submits a held job, and waits until it has terms that are on the vnodes."""
    job = site.shell([f"qsub -h {options} -- /bin/true"]).strip()
    site.until(lambda: "nf_set" not in site.jobs(job)[job]["Resource_List.select"])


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
    site.enable(*HOOKS)
    cases = {
        "empty hook": (["empty"], PLAIN),
        "plain job": (ON_QSUB, PLAIN),
        "a filter seen before": (ON_QSUB, FILTERED.format(n=40_000)),
        "a new filter each time": (ON_QSUB, FILTERED),
    }
    compared("qsub", _qsub_times(site, cases, 25), "empty hook")


def choices(site):
    """5,000 jobs of two nodes run, with walltimes of 1 to 24 hours."""
    site.enable()
    generator = random.Random(1)
    site.qmgr("set server scheduling = true")
    for _ in range(SIZE // 2 // 250):
        walltimes = (generator.randint(3600, 24 * 3600) for _ in range(250))
        site.shell(f"qsub -l select=2:ncpus=16,place=scatter:excl,walltime={n} -- /bin/sleep 9999" for n in walltimes)
    site.until(lambda: time.sleep(5) or not site.count("-s", "Q"), 3600)
    site.qmgr("set server scheduling = false")
    snapshot = site.server.home / "server_priv/nodefilter" / "snapshot.4"
    before = snapshot.stat().st_mtime
    site.enable(*HOOKS)
    site.until(lambda: snapshot.stat().st_mtime > before)
    chunks = "-l walltime=1:00:00,place=scatter -l select={chunks}:ncpus=16:"
    cases = {
        "empty hook": (["empty"], chunks + "model=bro"),
        "model==pbs.same": (ON_QSUB, chunks + "node_filter=model==pbs.same"),
        "with a free head chunk": (ON_QSUB, chunks + "node_filter=model==pbs.same+1:ncpus=16"),
        "else": (ON_QSUB, chunks + 'node_filter=\\"model==has\\ else\\ model==bro\\"'),
    }
    compared(f"qsub with {site.count('-s', 'R'):,} jobs running", _qsub_times(site, cases, 8), "empty hook")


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


def _cycles_over(site, asked, number=5):
    """Job n asks for one of `asked` after another, and for 1 + n // 200 chunks. Our hooks are off meanwhile."""
    needs_writes = "host!=" in str(asked)
    site.enable(*(HOOKS if needs_writes else [SUBMIT_HOOK]))
    site.shell(f"qsub -l select={1 + n // 200}:ncpus=16:{asked[n % len(asked)]} -- /bin/true" for n in range(1000))
    if needs_writes:
        site.until(lambda: "nf_set" in site.commands.run("pbsnodes", "-v", "ivy002500"))
        time.sleep(30)
    waiting = site.count("-s", "W")
    site.enable()
    time.sleep(1)
    times = [one_cycle(site) for _ in range(number + 1)][1:]
    site.shell(["qselect -s QW | xargs qdel"], "root")
    return times, waiting


def cycles(site):
    """Every vnode is busy. It must come before the install."""
    site.shell([f"qsub -l select={SIZE}:ncpus=1:mpiprocs=0,place=scatter:excl -- /bin/sleep 9999"])
    site.qmgr("set server scheduling = true")
    site.until(lambda: site.count("-s", "R"))
    site.qmgr("set server scheduling = false")
    models = [f"model={model}" for model in MODELS]
    pairs = list(itertools.permutations(MODELS, 2))
    hardware = [f"nfilter=model=={a}.or.model=={b}.and.mem.ge.{33 + 20 * n}gb" for n in range(10) for a, b in pairs]
    exclusions = [f"nfilter=model=={host[:3]}.and.host!={host}" for host in list(vnodes(SIZE))[1::100]]
    samples = collections.defaultdict(list)
    samples["model=, not installed"] = _cycles_over(site, models, 10)[0]
    site.install(**CONFIG)
    for _ in range(2):
        samples["model="] += _cycles_over(site, models)[0]
        samples["200 filters on hardware"] += _cycles_over(site, hardware)[0]
    compared("A scheduling cycle over 1,000 jobs", samples, "model=")
    samples["100 of those, 100 exclusions"], waiting = _cycles_over(site, hardware[::2] + exclusions)
    samples["model=, after those"] = _cycles_over(site, models)[0]
    compared("And with exclusions", samples, "model=")
    print(f"  With the exclusions, {waiting} jobs waited for a set and were not in the cycle")


def guard(site):
    site.clear()
    site.enable(*HOOKS)
    published(site, f"-l node_filter={ALL_BUT_ONE}")
    site.enable(SUBMIT_HOOK)
    stopwatch(site, "guard", "runjob", hook_script())
    text = f"{ALL_BUT_ONE}.and.host_ncpus.ge.16"
    site.shell([f"qsub -l select=5000:ncpus=1:node_filter={text},place=scatter -- /bin/sleep 9999"])
    site.qmgr("set server scheduling = true")
    site.until(lambda: site.count("-s", "R"))
    site.qmgr("set server scheduling = false", "delete hook stopwatch")
    print(f"The guard for a job of 5,000 nodes: {readings(site, 'guard')[-1] / 1000:.2f} s, of an alarm of 30")


def period(site):
    """One job in five has a filter, and one in ten a choice. A whole period ends by writing the snapshot."""
    site.clear()
    site.enable(SUBMIT_HOOK)
    kinds = ["", "", "", "", f":nfilter={ALL_BUT_ONE}", "", "", "", "", ":nfilter=model==pbs.same"]
    for first in range(0, QUEUED, 2500):
        site.shell(
            f"qsub -l select={1 + n % 7}:ncpus=16{kinds[n % 10]} -- /bin/true" for n in range(first, first + 2500)
        )
    line = "            self._whole_at = ended + self._interval\n"
    timed = line + "            self._surroundings.log('stopwatch period %f' % (ended - began))\n"
    script = hook_script().replace(line, timed).replace("(pbs, '_nodefilter_", "(pbs, '_nodefilter_timed")
    (site.server.workdir / "timed.py").write_text(script)
    site.qmgr(f"import hook {PERIODIC_HOOK} application/x-python default {site.server.workdir}/timed.py")
    site.enable(*HOOKS)
    site.until(lambda: len(readings(site, "period")) >= 4, 1800)
    print(f"Whole periods with {site.count():,} queued jobs:", *(f"{each:.1f} s" for each in readings(site, "period")))


PARTS = {part.__name__: part for part in (cycles, qsub, first_event, guard, memory, period, choices)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"of: {', '.join(PARTS)}")
    options = parser.parse_args()
    with bench() as site:
        site.qmgr("set server scheduling = false")
        site.declare(vnodes(SIZE))
        if "cycles" not in options.parts:
            site.install(**CONFIG)
        for name in sorted(options.parts, key=list(PARTS).index):
            PARTS[name](site)
            site.clear()


if __name__ == "__main__":
    main()
