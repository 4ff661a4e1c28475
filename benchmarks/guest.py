"""What a plain job notices of nodefilter, beside the same server without it. The server has 1,000 vnodes."""

import collections
import os
import signal
import sys
import time

from pbs_hooks.server.sched_config import without_resource

from .clusters import vnodes
from .live import EMPTY_HOOK, bench, compared, logged_at

ARRAY = "-J 1-5000 -l select=20:ncpus=16 -l place=scatter"


def _behind(site, array_options, then):
    """Milliseconds from turning scheduling on to the start of a plain job that was submitted after an array."""
    site.qmgr("set server scheduling = false")
    array = site.shell([f"qsub -k oe -R oe {array_options} -- /bin/sleep 1000"]).strip() if array_options else ""
    job = site.shell(["qsub -k oe -R oe -l select=1:ncpus=16:model=san -- /bin/sleep 1"]).strip()
    time.sleep(3)
    since, began = site.log_size(), time.time()
    site.shell(["qmgr -c 'set server scheduling = true'", then.format(array=array)], "root")
    site.until(lambda: f";{job};Job Run" in site.log(since=since), 120)
    seconds = logged_at(site.log(since=since), f";{job};Job Run") - began
    site.qmgr("set server scheduling = false")
    site.clear()
    time.sleep(3)
    return 1000 * seconds


def behind_a_deleted_array(site):
    return _behind(site, ARRAY, "until qstat {array} | grep -q ' B '; do :; done; qdel {array}")


def behind_a_refused_array(site, is_installed):
    """The scheduler ignores our tag, so the guard refuses the array. Without nodefilter the array is held."""
    if not is_installed:
        return _behind(site, f"-h {ARRAY}", "")
    config = site.server.home / "sched_priv" / "sched_config"
    text = config.read_text()
    config.write_text(without_resource(text, "nf_set"))
    site.qmgr("set sched default log_events = 767")
    try:
        return _behind(site, f"{ARRAY} -l node_filter=ncpus.ge.20", "")
    finally:
        config.write_text(text)
        site.qmgr("set sched default log_events = 767")


def starting_500(site):
    """Milliseconds until the server has started the last, and then until all run.

    The MoM is paused for the first of those, as real ones do not share the server's cores.
    """
    site.qmgr("set server scheduling = false")
    jobs = site.shell(["qsub -k oe -R oe -l select=1:ncpus=1 -- /bin/sleep 1000"] * 500).split()
    time.sleep(2)
    mom = int((site.server.home / "mom_priv" / "mom.lock").read_text())
    os.kill(mom, signal.SIGSTOP)
    try:
        since, began = site.log_size(), time.time()
        site.qmgr("set server scheduling = true")
        site.until(lambda: f";{jobs[-1]};Job Run" in site.log(since=since), 300)
    finally:
        os.kill(mom, signal.SIGCONT)
    started = logged_at(site.log(since=since), f";{jobs[-1]};Job Run") - began
    running = site.until(lambda: site.shell(["qstat -f | grep -c 'substate = 42'"]).strip() == "500", 300)
    site.clear()
    return 1000 * started, 1000 * running


def _time_starts(site, samples, name):
    started, running = starting_500(site)
    samples["500 plain jobs in one cycle, until the server has started all"][name].append(started)
    samples["And from then until all run on the one MoM"][name].append(running)


def _time_all(site, samples, name, is_installed):
    samples["A plain job behind a deleted array"][name].append(behind_a_deleted_array(site))
    samples["A plain job behind a refused array"][name].append(behind_a_refused_array(site, is_installed))
    _time_starts(site, samples, name)


def main():
    turns = int(sys.argv[1]) if sys.argv[1:] else 3
    samples = collections.defaultdict(lambda: collections.defaultdict(list))
    with bench() as site:
        site.declare(vnodes(1000))
        site.qmgr("set server job_history_enable = true")
        for _ in range(turns):
            _time_all(site, samples, "without", is_installed=False)
        site.server.create_import_hook("empty", {"event": "runjob,execjob_begin"}, EMPTY_HOOK)
        site.qmgr("set sched default job_run_wait = none")
        for _ in range(turns):
            _time_starts(site, samples, "with an empty hook")
        site.qmgr("delete hook empty", "set sched default job_run_wait = runjob_hook")
        site.install()
        for _ in range(turns):
            _time_all(site, samples, "with nodefilter", is_installed=True)
    for title, each in samples.items():
        compared(title, each, "without")


if __name__ == "__main__":
    main()
