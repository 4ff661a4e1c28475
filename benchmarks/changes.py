"""How soon nodefilter follows an admin's `qmgr set node`, at 1,000 vnodes and with the default config.

Each turn gives a random vnode more memory than any has had. Times count from when qmgr is called, so they include
PBS's own save of every vnode. The pauses between turns are random, so that some meet a period that is under way.
"""

import random
import statistics
import sys
import time

from pbs_hooks.server.pbsnodes import read_nodes

from .clusters import vnodes
from .live import bench, logged_at

SECONDS_BETWEEN_TURNS = (3, 6)


def _tags(site, vnode):
    return read_nodes(site.commands.run("pbsnodes", "-v", vnode))[vnode].get("resources_available.nf_set")


def _await(is_done):
    deadline = time.time() + 60
    while not is_done():
        if time.time() > deadline:
            raise SystemExit("gave up waiting for the server")
        time.sleep(0.05)


def with_a_job(site, vnode, terabytes):
    """A job that only this vnode can take is submitted as soon as qmgr has returned."""
    since, began = site.log_size(), time.time()
    site.qmgr(f"set node {vnode} resources_available.mem = {terabytes}tb")
    seconds = {"qmgr returns": time.time() - began}
    job = site.shell([f"qsub -k oe -R oe -l node_filter=mem.ge.{terabytes}tb -- /bin/true"]).strip()
    if "nodefilter" in job:
        raise SystemExit(f"the job was refused: {job}")
    seconds["qsub has accepted a job for it"] = time.time() - began
    _await(lambda: f";{job};Job Run" in site.log(since=since))
    seconds["That job starts"] = logged_at(site.log(since=since), f";{job};Job Run") - began
    return seconds


def without_a_job(site, vnode, terabytes):
    before = _tags(site, vnode)
    began = time.time()
    site.qmgr(f"set node {vnode} resources_available.mem = {terabytes}tb")
    _await(lambda: _tags(site, vnode) != before)
    return {"With no job waiting, it has its new tags": time.time() - began}


def main():
    turns = int(sys.argv[1]) if sys.argv[1:] else 14
    chance = random.Random(1)
    cluster = vnodes(1000)
    samples = {}
    with bench() as site:
        site.declare(cluster)
        site.install()
        for turn, vnode in enumerate(chance.sample(sorted(cluster), turns)):
            time.sleep(chance.uniform(*SECONDS_BETWEEN_TURNS))
            measure = without_a_job if turn % 2 else with_a_job
            for name, seconds in measure(site, vnode, turn + 1).items():
                samples.setdefault(name, []).append(seconds)
        for name, each in samples.items():
            print(f"{name:<44}{statistics.median(each):6.2f} s   ({min(each):.2f} to {max(each):.2f})", flush=True)


if __name__ == "__main__":
    main()
