"""Each policy's event: fetch what it needs from PBS and the host, and apply what it decides."""

import os
import resource

from .shares import Share, attaching_host, launching_host, shares_of
from .topology import Core, own_cores, read_topology

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Mapping


def handle(pbs: "Any", policy: str, settings: "Mapping[str, Any]", folder: str) -> None:
    {"confinement": _confine, "environment": _lay_out, "report": _report}[policy](pbs, settings, folder)


def _shares(job: "Any") -> "List[Share]":
    return shares_of(str(job.schedselect), str(job.exec_host2), str(job.exec_vnode))


def _this_host(pbs: "Any") -> str:
    """As the job's shares name it."""
    event = pbs.event()
    if event.type == pbs.EXECJOB_LAUNCH:
        return launching_host(str(event.job.exec_host2), event.env["PBS_NODENUM"])
    return attaching_host(_shares(event.job), pbs.get_local_nodename())


def _values(resources: "Any", *names: str) -> "Dict[str, str]":
    return {name: str(resources[name]) for name in names if resources[name] is not None}


def _read(path: str) -> str:
    with open(path) as file:
        return file.read()


def _confine(pbs: "Any", settings: "Mapping[str, Any]", folder: str) -> None:
    from .ledger import Ledger

    event = pbs.event()
    job = pbs.event().job
    # A launch hook is a child of the process that is about to become the job's.
    pid = os.getppid() if event.type == pbs.EXECJOB_LAUNCH else int(event.pid)
    host = _this_host(pbs)
    wanted = max(1, sum(share.ncpus for share in _shares(job) if share.host == host))
    if settings.get("cpu_seconds_per_core"):
        _limit_time(pid, settings["cpu_seconds_per_core"] * wanted)
    if os.path.exists(f"/proc/{pid}/cpuset") and f"/{job.id}/" in _read(f"/proc/{pid}/cpuset").strip() + "/":
        return  # PBS's cgroups hook has given the job a cpuset.
    # A process that is attached may have inherited any affinity, so for that the MoM's own counts.
    allowed = os.sched_getaffinity(os.getppid())
    with Ledger(folder) as ledger:
        cpus, shortage = ledger.grant(job.id, pid, wanted, [cpu for cpu in read_topology() if cpu.number in allowed])
    if shortage:
        pbs.logjobmsg(job.id, f"nodefilter: {shortage}")
    os.sched_setaffinity(pid, cpus)


def _limit_time(pid: int, seconds: int) -> None:
    """The second's gap lets a process see SIGXCPU, which says why it ends."""
    present = resource.prlimit(pid, resource.RLIMIT_CPU)
    soft, hard = (new if old < 0 else min(old, new) for old, new in zip(present, (seconds, seconds + 1)))
    resource.prlimit(pid, resource.RLIMIT_CPU, (soft, hard))


def _lay_out(pbs: "Any", _settings: "Mapping[str, Any]", folder: str) -> None:
    from .environment import same_values, thread_counts
    from .launch_files import machinefile, rankfile, ranks_of, write

    event = pbs.event()
    job = event.job
    host = _this_host(pbs)
    shares = _shares(job)
    local = [share for share in shares if share.host == host]
    variables = {
        **thread_counts([share.threads for share in local], dict(event.env), dict(job.Variable_List)),
        **same_values(str(job.Resource_List["nf_plan"] or "")),
        "NF_RANKS": str(sum(share.ranks for share in shares)),
        "NF_HOST_RANKS": str(sum(share.ranks for share in local)),
    }
    for name, value in variables.items():
        event.env[name] = value
    home = os.path.dirname(os.path.dirname(folder))
    ranks = ranks_of(shares, _node_file(pbs), host, _own_cores())
    event.env["NF_RANKFILE"] = write(home, job.id, "rankfile", rankfile(ranks))
    event.env["NF_MACHINEFILE"] = write(home, job.id, "machinefile", machinefile(ranks))


def _node_file(pbs: "Any") -> "List[str]":
    """It is empty here if the MoM has written none."""
    path = os.path.join(pbs.pbs_conf["PBS_HOME"], "aux", pbs.event().job.id)
    return _read(path).split() if os.path.exists(path) else []


def _own_cores() -> "List[Core]":
    # The job may have been pinned since this process was forked from it, and the kernel keeps this within its cpuset.
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, range(os.cpu_count() or 1))
    cores = own_cores(read_topology(), os.sched_getaffinity(0), os.sched_getaffinity(os.getppid()))
    os.sched_setaffinity(0, before)
    return cores


def _report(pbs: "Any", _settings: "Mapping[str, Any]", _folder: str) -> None:
    """PBS runs this hook as the job's owner, who may have put anything in the place of the output."""
    from .report import report

    job = pbs.event().job
    path = job.stdout_file() if job.in_ms_mom() and not job.interactive else None
    if path:
        asked = _values(job.Resource_List, "nf_request", "walltime")
        text = report(job.id, _shares(job), asked, _values(job.resources_used, "cput", "mem", "walltime"))
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), "w") as file:
            file.write(text)
