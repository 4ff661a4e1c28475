"""Each policy's event: fetch what it needs from PBS and the host, and apply what it decides."""

import os
import resource

from .shares import Share, shares_of, this_host
from .topology import cpuset_of, own_cores, read_topology

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Mapping


def handle(pbs: "Any", policy: str, settings: "Mapping[str, Any]", folder: str) -> None:
    {"confinement": _confine, "environment": _lay_out, "report": _report}[policy](pbs, settings, folder)


def _shares(job: "Any") -> "List[Share]":
    return shares_of(str(job.schedselect), str(job.exec_host2), str(job.exec_vnode))


def _values(resources: "Any", *names: str) -> "Dict[str, str]":
    return {name: str(resources[name]) for name in names if resources[name] is not None}


def _confine(pbs: "Any", settings: "Mapping[str, Any]", folder: str) -> None:
    event = pbs.event()
    # A launch hook is a child of the process that is about to become the job's.
    pid = os.getppid() if event.type == pbs.EXECJOB_LAUNCH else int(event.pid)
    shares = _shares(event.job)
    host = this_host(shares, pbs.get_local_nodename())
    wanted = max(1, sum(share.ncpus for share in shares if share.host == host))
    if settings.get("cpu_seconds_per_core"):
        _limit_time(pid, settings["cpu_seconds_per_core"] * wanted)
    if not cpuset_of(event.job.id):
        os.sched_setaffinity(pid, _granted(pbs, wanted, folder))


def _granted(pbs: "Any", wanted: int, folder: str) -> "List[int]":
    from .ledger import Ledger

    job = pbs.event().job
    # A process that is attached may have inherited any affinity, so for that the MoM's own counts.
    allowed = os.sched_getaffinity(os.getppid())
    with Ledger(folder) as ledger:
        cpus, shortage = ledger.grant(job.id, wanted, [cpu for cpu in read_topology() if cpu.number in allowed])
    if shortage:
        pbs.logjobmsg(job.id, f"nodefilter: {shortage}")
    return cpus


def _limit_time(pid: int, seconds: int) -> None:
    """The second's gap lets a process see SIGXCPU, which says why it ends."""
    present = resource.prlimit(pid, resource.RLIMIT_CPU)
    soft, hard = (new if old < 0 else min(old, new) for old, new in zip(present, (seconds, seconds + 1)))
    resource.prlimit(pid, resource.RLIMIT_CPU, (soft, hard))


def _lay_out(pbs: "Any", _settings: "Mapping[str, Any]", folder: str) -> None:
    from .environment import RECORD, earlier_ones, escaped, same_values, thread_counts
    from .job_folder import FOLDER, plain_path, tmpdir_of, write_files
    from .launch_files import machinefile, rankfile, ranks_of

    job = pbs.event().job
    for name in earlier_ones(job.Variable_List):
        del job.Variable_List[name]
    if not job.Resource_List["nf_request"]:
        return
    shares = _shares(job)
    host = this_host(shares, pbs.get_local_nodename())
    local = [share for share in shares if share.host == host]
    cpus = read_topology()
    cpuset = cpuset_of(job.id)
    own = cpuset or set(_granted(pbs, max(1, sum(share.ncpus for share in local)), folder))
    ranks = ranks_of(shares, host, own_cores(cpus, cpuset or {cpu.number for cpu in cpus}, own))
    mom_priv = os.path.dirname(folder)
    tmpdir = tmpdir_of(job.id, mom_priv, pbs.pbs_conf["PBS_TMPDIR"])
    write_files(tmpdir, str(job.euser), {"rankfile": rankfile(ranks), "machinefile": machinefile(ranks)})
    files = escaped(plain_path(f"{tmpdir}/{FOLDER}", job.id, mom_priv))
    variables = {
        **thread_counts(local[0].threads, job.Variable_List),
        **same_values(str(job.Resource_List["nf_plan"] or "")),
        "NF_RANKS": str(sum(share.ranks for share in shares)),
        "NF_HOST_RANKS": str(sum(share.ranks for share in local)),
        "NF_RANKFILE": f"{files}/rankfile",
        "NF_MACHINEFILE": f"{files}/machinefile",
    }
    for name, value in {**variables, RECORD: ":".join([*variables, RECORD])}.items():
        job.Variable_List[name] = value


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
