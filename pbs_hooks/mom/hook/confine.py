"""Confinement: each task of a job is pinned to the job's processors, and may get a limit on its CPU time."""

import os
import resource

from ..host.cgroups import cpuset_of
from .chunks import chunks_of_job
from .core_record import CoreRecord
from .mom_event import MomEvent


def confine(event: MomEvent) -> None:
    """Keep the process that is being launched or attached on the job's cores of this host."""
    pbs_event = event.pbs.event()
    # A launch hook is a child of the process that is about to become the job's.
    pid = os.getppid() if pbs_event.type == event.pbs.EXECJOB_LAUNCH else int(pbs_event.pid)
    chunks = chunks_of_job(event.pbs)
    host = event.host_among(chunks)
    local_chunks = [chunk for chunk in chunks if chunk.host == host]
    seconds = event.config["confinement"]["cpu_seconds_per_core"]
    if seconds:
        _limit_time(pid, seconds * max(1, sum(chunk.ncpus for chunk in local_chunks)))
    if cpuset_of(event.job.id):
        return
    with CoreRecord(event.folder) as record:
        cpus = record.cpus_of(event.job.id)
    # The job may have begun before we came, and an earlier hook may have narrowed this task's processors.
    if not cpus or not cpus <= os.sched_getaffinity(os.getppid()):
        cpus = set(event.claim(local_chunks).hardware.host_map.cpus)
    os.sched_setaffinity(pid, cpus)


def _limit_time(pid: int, seconds: int) -> None:
    """The second's gap lets a process see SIGXCPU, which says why it ends."""
    present = resource.prlimit(pid, resource.RLIMIT_CPU)
    soft, hard = (new if old < 0 else min(old, new) for old, new in zip(present, (seconds, seconds + 1)))
    resource.prlimit(pid, resource.RLIMIT_CPU, (soft, hard))
