"""A flood of jobs with more different exclusions than the limits allow, on a busy cluster.

The jobs come while the period and the scheduler are off. The time runs from when both are turned on until the scheduler
has ended its last cycle. Then an express job of one of the same users asks for idle vnodes, with a set of its own.
"""

import argparse
import collections
import re
import time

from pbs_hooks.names import PERIODIC_HOOK
from pbs_hooks.testkit import TEST_USER, TEST_USER1

from .client import Client
from .clusters import vnodes
from .live import bench, logged_at

_VNODES = 1000
_QUIET_SECONDS = 8
_MODIFIED = re.compile(r";Job;([^;]+);Job Modified at request of root@")


def _flood(site, jobs, exclusions, users):
    """Each user has exclusions of their own."""
    for number, user in enumerate(users):
        own = range(number, exclusions, len(users))
        hosts = (f"san{own[each % len(own)]:06}.and.host!=ivy000200" for each in range(jobs // len(users)))
        lines = [f"qsub -l select=1:ncpus=16:node_filter=model!=sky.and.host!={host} -- /bin/true" for host in hosts]
        site.shell(lines, user)


def _until_idle(site, since):
    """Gives the scheduler's log from that position on, once it has not grown for a while."""
    size = None
    while size != site.log_size("sched"):
        size = site.log_size("sched")
        time.sleep(_QUIET_SECONDS)
    return site.log("sched", since)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=6000)
    parser.add_argument("--exclusions", type=int, default=300)
    parser.add_argument("--users", nargs="+", default=[TEST_USER, TEST_USER1, "root"])
    options = parser.parse_args()
    with bench() as site:
        site.declare(vnodes(_VNODES))
        site.qmgr(
            "create queue express queue_type=execution,enabled=true,started=true,Priority=200",
            "set server acl_roots = root",
        )
        filler = "+".join(f"200:model={model}" for model in ("san", "ivy", "has", "bro"))
        site.shell([f"qsub -q express -l select={filler},place=scatter:excl -- /bin/sleep 9999"])
        site.until(lambda: site.count("-s", "R"))
        site.install()
        site.qmgr("set server scheduling = false", f"set hook {PERIODIC_HOOK} enabled = false")
        began = time.time()
        _flood(site, options.jobs, options.exclusions, options.users)
        print(f"{site.count('-s', 'Q'):,} jobs were submitted in {time.time() - began:.0f} s", flush=True)

        sizes = {daemon: site.log_size(daemon) for daemon in ("server", "sched")}
        began = time.time()
        site.qmgr(f"set hook {PERIODIC_HOOK} enabled = true", "set server scheduling = true")
        log = _until_idle(site, sizes["sched"])
        seconds = logged_at(log.splitlines()[-1], "") - began
        altered = set(_MODIFIED.findall(site.log(since=sizes["server"])))
        cycles = log.count("Starting Scheduling Cycle")
        print(f"the scheduler was idle after {seconds:.1f} s, {cycles} cycles and {len(log) / 1e6:.1f} MB of its log")
        _report(site, altered)

        began = time.time()
        site.shell(["qsub -q express -l select=1:node_filter=model==sky.and.host!=sky000801 -- /bin/sleep 9999"])
        site.until(lambda: site.count("-s", "R") == 2)
        print(f"an express job for idle vnodes started after {time.time() - began:.1f} s", flush=True)
        site.qmgr("set server scheduling = false")
        site.enable()


def _report(site, altered):
    listed = site.commands.run("pbsnodes", "-av")
    written = set(re.findall("s[0-9a-f]{7}", listed))
    client = Client(site.commands.exec_folder, site.server.workdir)
    selects = client.jobs("schedselect")
    states = collections.Counter(job["job_state"] for job in client.jobs("job_state").values())
    client.close()
    tags = (re.findall("nf_set=(s[0-9a-f]{7})", job["schedselect"]) for job in selects.values())
    untagged = sum(not written.issuperset(own) for own in tags)
    print(f"{untagged:,} jobs wait for a tag, {len(altered):,} were altered, and their states are {dict(states)}")


if __name__ == "__main__":
    main()
