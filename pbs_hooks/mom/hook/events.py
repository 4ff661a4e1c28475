"""Each policy's event: fetch what it needs from PBS and the host, and apply what it decides."""

import os
import resource
from typing import Any, Dict, List, Mapping

from pbs_hooks.mom.hook.chunks import Chunk, chunks_of
from pbs_hooks.mom.hook.core_record import CoreRecord
from pbs_hooks.mom.hook.job_on_host import JobOnHost
from pbs_hooks.mom.host.topology import cpuset_of


def handle(pbs: Any, policy: str, config: Mapping[str, Any], folder: str) -> None:
    """`folder` is our own in mom_priv."""
    {"confinement": _confine, "environment": _lay_out, "report": _report}[policy](pbs, config, folder)


def _shares(job: Any) -> List[Chunk]:
    return chunks_of(str(job.schedselect), str(job.exec_host2), str(job.exec_vnode))


def _values(resources: Any, *names: str) -> Dict[str, str]:
    return {name: str(resources[name]) for name in names if resources[name] is not None}


def _confine(pbs: Any, config: Mapping[str, Any], folder: str) -> None:
    event = pbs.event()
    # A launch hook is a child of the process that is about to become the job's.
    pid = os.getppid() if event.type == pbs.EXECJOB_LAUNCH else int(event.pid)
    here = JobOnHost(pbs, _shares(event.job), folder)
    seconds = config["confinement"]["cpu_seconds_per_core"]
    if seconds:
        _limit_time(pid, seconds * here.ncpus)
    if cpuset_of(event.job.id):
        return
    with CoreRecord(folder) as ledger:
        cpus = ledger.cpus_of(event.job.id)
    # The job may have begun before we came, and an earlier hook may have narrowed this task's processors.
    if not cpus or not cpus <= os.sched_getaffinity(os.getppid()):
        cpus = set(here.claim().host_map.cpus)
    os.sched_setaffinity(pid, cpus)


def _limit_time(pid: int, seconds: int) -> None:
    """The second's gap lets a process see SIGXCPU, which says why it ends."""
    present = resource.prlimit(pid, resource.RLIMIT_CPU)
    soft, hard = (new if old < 0 else min(old, new) for old, new in zip(present, (seconds, seconds + 1)))
    resource.prlimit(pid, resource.RLIMIT_CPU, (soft, hard))


def _lay_out(pbs: Any, config: Mapping[str, Any], folder: str) -> None:
    from pbs_hooks.mom.hook.begin import begin

    begin(pbs, config, folder)


def _report(pbs: Any, _config: Mapping[str, Any], _folder: str) -> None:
    """PBS runs this hook as the job's owner, who may have put anything in the place of the output."""
    from pbs_hooks.mom.hook.report import report

    job = pbs.event().job
    path = job.stdout_file() if job.in_ms_mom() and not job.interactive else None
    if path:
        asked = _values(job.Resource_List, "nf_request", "walltime")
        text = report(job.id, _shares(job), asked, _values(job.resources_used, "cput", "mem", "walltime"))
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), "w") as file:
            file.write(text)
