"""A suspended job resumes. PBS has counted enough free cores for it, but they need not be the ones that it had."""

import os
from typing import Dict, Iterable, List, Tuple

from placement.binding.mapping import HostMap

from ..host.files import numbers_in
from ..host.processes import processes_of, processes_with
from .core_record import CoreRecord
from .job_folder import uid_of
from .mom_event import MomEvent


def resume(event: MomEvent) -> None:
    """Move the job from each processor that a running job has taken meanwhile to one that is idle."""
    allocation = event.saved()
    if allocation is None or allocation.hardware.has_cpuset:
        return
    hardware = allocation.hardware
    allowed = hardware.topology.within(os.sched_getaffinity(os.getppid()))
    with CoreRecord(event.folder) as record:
        moves = record.moves_to_idle_cpus(allocation.job, allowed)
        if not moves:
            return
        host_map = _moved_map(hardware.host_map, moves)
        record.assign(allocation.job, host_map)
    for pid in _processes_of_job(allocation.job, uid_of(str(event.job.euser))):
        _move_threads(pid, hardware.host_map, moves)
    event.save(allocation._replace(hardware=hardware._replace(host_map=host_map)))


def _moved(cpus: Iterable[int], moves: Dict[int, int]) -> Tuple[int, ...]:
    return tuple(sorted(moves.get(cpu, cpu) for cpu in cpus))


def _moved_map(host_map: HostMap, moves: Dict[int, int]) -> HostMap:
    ranks = tuple(binding._replace(cpus=_moved(binding.cpus, moves)) for binding in host_map.ranks)
    return HostMap(ranks, _moved(host_map.cpus, moves), host_map.gpus)


def _processes_of_job(job: str, owner: int) -> List[int]:
    """PBS knows a job's processes by their sessions, so one that has dropped its variables is found too."""
    sessions = set(map(_session_of, processes_with(f"PBS_JOBID={job}", owner))) - {0}
    return [pid for pid in processes_of(owner) if _session_of(pid) in sessions]


def _session_of(pid: int) -> int:
    try:
        return os.getsid(pid)
    except ProcessLookupError:
        return 0


def _move_threads(pid: int, before: HostMap, moves: Dict[int, int]) -> None:
    """A thread that is not bound within the job's processors is left to the kernel."""
    for thread in numbers_in(f"/proc/{pid}/task", ""):
        try:
            cpus = os.sched_getaffinity(thread)
            if cpus.issubset(before.cpus):
                os.sched_setaffinity(thread, _moved(cpus, moves))
        except ProcessLookupError:
            continue
