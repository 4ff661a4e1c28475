"""What nodefilter costs a real server that has 10,000 vnodes."""

import argparse
import collections
import datetime
import re
import subprocess
import threading
import time

from pbs_hooks.deploy.bundle import hook_script
from pbs_hooks.names import CHECK_HOOK, HOOKS, PERIODIC_HOOK, SUBMIT_HOOK

from .clusters import MODELS, vnodes
from .live import EMPTY_HOOK, bench, compared

SIZE = 10_000
# It leaves out the MoM's own vnode too. Any change to that takes PBS seconds here, as it is the parent of all.
ALL_BUT_ONE = "host!=san000001.and.mem.ge.1gb"
FILTERED = "-l select=4:ncpus=16:node_filter=mem.ge.{n}mb.and.model.ne.san"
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


def log_of(site, daemon):
    return sorted((site.server.home / f"{daemon}_logs").iterdir())[-1].read_text(errors="replace")


def stopwatch(site, label, event, script, **attributes):
    path = site.server.workdir / f"{label}.py"
    path.write_text(script)
    site.server.create_import_hook(
        "stopwatch", {"event": event, **attributes}, STOPWATCH.format(path=str(path), label=label)
    )


def readings(site, label):
    return [float(text) for text in re.findall(rf"stopwatch {label} ([0-9.]+)", log_of(site, "server"))]


def published(site, options):
    """Submits held jobs, and waits until their sets are on the vnodes."""
    site.shell(f"qsub -h {each} -- /bin/true" for each in options)
    return site.until(lambda: not list((site.server.home / "server_priv/nodefilter").glob("claim-*")), 3000)


def publishing(site):
    """The server is asked for its status every 20 ms meanwhile."""
    waits, done = [], threading.Event()
    site.enable(*HOOKS)

    def probe():
        while not done.wait(0.02):
            began = time.perf_counter()
            site.commands.run("qstat", "-B")
            waits.append(time.perf_counter() - began)

    thread = threading.Thread(target=probe)
    thread.start()
    try:
        seconds = published(site, [f"-l node_filter={ALL_BUT_ONE}"])
    finally:
        done.set()
        thread.join()
    print(f"Publishing a set of {SIZE - 1:,}: {seconds:.1f} s after qsub. The longest stall was {max(waits):.2f} s")
    time.sleep(12)
    before = len(log_of(site, "server")), len(log_of(site, "sched"))
    time.sleep(12)
    writes = len(re.findall("attributes (un)?set|Job Modified", log_of(site, "server")[before[0] :]))
    print(
        f"In 12 idle seconds: {writes} changes and {log_of(site, 'sched')[before[1] :].count('Starting Sched')} cycles"
    )


def qsub(site):
    """The cases take turns, 40 jobs at a time. All the filters match one set, which is published."""
    site.enable(*HOOKS)
    published(site, [FILTERED.format(n=40_000)])
    site.server.create_import_hook("empty", {"event": "queuejob"}, EMPTY_HOOK)
    ours, plain = (SUBMIT_HOOK, CHECK_HOOK), "-l select=4:ncpus=16:model=bro"
    cases = {
        "empty hook": (["empty"], plain),
        "plain job": (ours, plain),
        "a filter seen before": (ours, FILTERED.format(n=40_000)),
        "a new filter each time": (ours, FILTERED),
    }
    samples = collections.defaultdict(list)
    for turn in range(25):
        for name, (hooks, options) in cases.items():
            site.enable(*hooks)
            lines = (
                f"qsub -h {options.format(n=34_000 + 40 * turn + n)} -- /bin/true; echo $EPOCHREALTIME"
                for n in range(41)
            )
            printed = site.shell(lines).split()
            moments = list(map(float, printed[1::2]))
            samples[name] += [(after - before) * 1000 for before, after in zip(moments, moments[1:])]
    compared("qsub", samples, "empty hook")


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
    pid = (site.server.home / "server_priv" / "server.lock").read_text().strip()
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", pid])) / 1000


def memory(site):
    """The jobs are deleted after each round, and each has a filter of its own."""
    site.enable(*HOOKS)
    published(site, [FILTERED.format(n=40_000)])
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
    before = len(log_of(site, "sched"))
    site.qmgr("set server scheduling = true")
    site.until(lambda: "Leaving Scheduling Cycle" in log_of(site, "sched")[before:])
    site.qmgr("set server scheduling = false")
    stamps = re.findall(r"(?m)^\S+ ([0-9:.]+);.*(?:Starting|Leaving) Scheduling Cycle", log_of(site, "sched")[before:])
    began, ended = (datetime.datetime.strptime(stamp, "%H:%M:%S.%f") for stamp in stamps[:2])
    return (ended - began).total_seconds() * 1000


def cycles(site):
    """Every vnode is busy. Job n asks for one model, and a filter leaves out the host n % sets of that model too."""
    names, samples = list(vnodes(SIZE)), {}
    site.clear()
    site.enable(*HOOKS)
    site.shell([f"qsub -l select={SIZE}:ncpus=1:mpiprocs=0,place=scatter:excl -- /bin/sleep 9999"])
    site.qmgr("set server scheduling = true")
    site.until(lambda: site.count("-s", "R"))
    site.qmgr("set server scheduling = false")
    for sets in (0, 10, 200):
        hosts = [names[(n % len(MODELS)) * SIZE // len(MODELS) + n] for n in range(sets or len(MODELS))]
        asked = [f"nfilter=model=={host[:3]}.and.host!={host}" if sets else f"model={host[:3]}" for host in hosts]
        options = [f"-l select={1 + n // 200}:ncpus=16:{asked[n % len(asked)]}" for n in range(1000)]
        site.enable(*HOOKS)
        site.shell(f"qsub {each} -- /bin/true" for each in options)
        site.until(lambda: site.count("-s", "Q") == 1000, 3000)
        site.enable(*set(HOOKS) - {PERIODIC_HOOK})
        time.sleep(8)
        samples[f"{sets} sets" if sets else "model="] = [one_cycle(site) for _ in range(6)][1:]
        site.shell(["qselect -s Q | xargs qdel"], "root")
    compared("A scheduling cycle over 1,000 jobs", samples, "model=")


def guard(site):
    site.clear()
    site.enable(*HOOKS)
    published(site, [f"-l node_filter={ALL_BUT_ONE}"])
    site.enable(SUBMIT_HOOK)
    stopwatch(site, "guard", "runjob", hook_script())
    text = f"{ALL_BUT_ONE}.and.host_ncpus.ge.16"
    site.shell([f"qsub -l select=5000:ncpus=1:node_filter={text},place=scatter -- /bin/sleep 9999"])
    site.qmgr("set server scheduling = true")
    site.until(lambda: site.count("-s", "R"))
    site.qmgr("set server scheduling = false", "delete hook stopwatch")
    print(f"The guard for a job of 5,000 nodes: {readings(site, 'guard')[-1] / 1000:.2f} s, of an alarm of 30")


def period(site):
    """One job in five has a filter, and one in ten a choice."""
    site.clear()
    site.enable(SUBMIT_HOOK)
    kinds = ["", "", "", "", f":nfilter={ALL_BUT_ONE}", "", "", "", "", ":nfilter=model==pbs.same"]
    for first in range(0, 50_000, 2500):
        site.shell(
            f"qsub -l select={1 + n % 7}:ncpus=16{kinds[n % 10]} -- /bin/true" for n in range(first, first + 2500)
        )
    stopwatch(site, "period", "periodic", hook_script(), freq=1, alarm=900)
    site.until(lambda: len(readings(site, "period")) >= 2, 1800)
    site.qmgr("delete hook stopwatch")
    print(
        f"A period with {site.count():,} queued jobs: {readings(site, 'period')[-1] / 1000:.1f} s, of an alarm of 900"
    )


PARTS = {part.__name__: part for part in (publishing, memory, qsub, first_event, guard, cycles, period)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"of: {', '.join(PARTS)}")
    options = parser.parse_args()
    with bench() as site:
        site.qmgr("set server scheduling = false")
        site.declare(vnodes(SIZE))
        site.install(period=5, limits={"sets_per_user": 256}, environment={"enabled": False})
        for name in options.parts:
            PARTS[name](site)


if __name__ == "__main__":
    main()
