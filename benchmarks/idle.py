"""What nodefilter costs a server of 1,000 vnodes on which nothing happens."""

import os
import sys
import time
from pathlib import Path

from .clusters import vnodes
from .live import bench


def cpu_seconds(server):
    """Of the server, and of its children, living or not."""
    children = Path(f"/proc/{server}/task/{server}/children").read_text().split()
    ticks = 0
    for pid in (server, *children):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def main():
    seconds = int(sys.argv[1]) if sys.argv[1:] else 3600
    with bench() as site:
        site.declare(vnodes(1000))
        site.qmgr("set server job_history_enable = true")
        site.install()
        site.shell(f"qsub -k oe -R oe -l node_filter=ncpus.ge.{n % 40} -- /bin/true" for n in range(200))
        site.until(lambda: not site.count(), 900)
        time.sleep(20)
        since, before = site.log_size(), cpu_seconds(site.server_id())
        time.sleep(seconds)
        share = (cpu_seconds(site.server_id()) - before) / seconds
        log = site.log(since=since)
        print(f"In {seconds:,} idle seconds, with 200 jobs in the history: {share:.2%} of a core,", end=" ")
        print(f"{len(log.splitlines()):,} log lines, {log.count('attributes set')} changes")


if __name__ == "__main__":
    main()
