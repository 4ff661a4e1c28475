"""Which processors and GPUs each job on this host has. It is a file, so it outlives the MoM.

No hook has to give cores back: an entry counts only as long as the MoM has its job.
"""

import fcntl
import marshal
import os
import sys
from typing import Any, Dict, List, Sequence, Set, Tuple, Union

from placement.binding.mapping import HostMap
from placement.binding.topology import Gpu, Topology, numbers_of

from ..host.files import names_in

# How much a processor or GPU is wanted by others. A suspended job keeps its entry, but PBS may have given its share on.
_FREE, _BESIDE_ANOTHER, _AT_REST, _IN_USE = range(4)
_SUSPENDED = 0x200

# By a processor's number, or a GPU's address.
_Burden = Dict[Union[int, str], int]


def is_known(mom_priv: str, job: str) -> bool:
    """The first host has the folder of a job's tasks a moment before it has the job's file."""
    return any(os.path.exists(f"{mom_priv}/jobs/{job}{suffix}") for suffix in (".JB", ".TK"))


def is_suspended(mom_priv: str, job: str) -> bool:
    """The MoM's file of a job begins with its version and its flags."""
    try:
        with open(f"{mom_priv}/jobs/{job}.JB", "rb") as file:
            return bool(int.from_bytes(file.read(8)[4:], sys.byteorder) & _SUSPENDED)
    except FileNotFoundError:
        return False


def allocation_path(folder: str, job: str) -> str:
    """Give the path of root's own copy of a job's allocation. It goes when the job's entry does."""
    return f"{folder}/jobs/{job}"


class CoreRecord:
    """The record in our `folder` in mom_priv. It is locked while it is open, since jobs start at the same moment."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._path = os.path.join(folder, "cores")
        self._entries: Dict[str, Dict[str, List[Any]]] = {}

    def __enter__(self) -> "CoreRecord":
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        os.makedirs(f"{self._folder}/jobs", exist_ok=True)
        self._lock = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        try:
            with open(self._path, "rb") as file:
                stored = marshal.load(file)
        except (FileNotFoundError, EOFError, ValueError):
            stored = {}
        self._entries = {job: stored[job] for job in stored if is_known(os.path.dirname(self._folder), job)}
        for job in set(names_in(f"{self._folder}/jobs")).difference(self._entries):
            os.unlink(allocation_path(self._folder, job))
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with open(self._path + ".draft", "wb") as file:
                marshal.dump(self._entries, file)
            os.replace(file.name, self._path)
        finally:
            os.close(self._lock)

    def cpus_of(self, job: str) -> Set[int]:
        return set(self._entries.get(job, {}).get("cpus", ()))

    def assign(self, job: str, host_map: HostMap) -> None:
        self._entries[job] = {"cpus": list(host_map.cpus), "gpus": [gpu.address for gpu in host_map.gpus]}

    def free_cpus(self, job: str, allowed: Topology, wanted: int) -> Tuple[Set[int], int]:
        """At least `wanted` of the least burdened, if the host has as many, and how many no running job has."""
        burden = self._burden_with_siblings(job, allowed)
        ranked = sorted(allowed.cpus, key=lambda cpu: burden.get(cpu.number, _FREE))
        levels = [burden.get(cpu.number, _FREE) for cpu in ranked]
        return numbers_of(ranked[: _enough(levels, wanted)]), sum(level < _IN_USE for level in levels)

    def moves_to_idle_cpus(self, job: str, allowed: Topology) -> Dict[int, int]:
        """Find an idle processor for each of this job's that a running job has too, best in the same NUMA node."""
        burden = self._burden_with_siblings(job, allowed)
        own = self.cpus_of(job)
        taken = [cpu for cpu in allowed.cpus if cpu.number in own and burden.get(cpu.number, _FREE) >= _IN_USE]
        idle = [cpu for cpu in allowed.cpus if cpu.number not in own and burden.get(cpu.number, _FREE) < _IN_USE]
        moves = {}
        for cpu in taken[: len(idle)]:
            drawbacks = [(burden.get(each.number, _FREE), each.node != cpu.node) for each in idle]
            moves[cpu.number] = idle.pop(drawbacks.index(min(drawbacks))).number
        return moves

    def free_gpus(self, job: str, gpus: Sequence[Gpu], wanted: int) -> List[Gpu]:
        burden = self._burden(job)
        ranked = sorted(gpus, key=lambda gpu: burden.get(gpu.address, _FREE))
        return sorted(ranked[: _enough([burden.get(gpu.address, _FREE) for gpu in ranked], wanted)])

    def _burden_with_siblings(self, job: str, allowed: Topology) -> _Burden:
        burden = self._burden(job)
        for core in allowed.cores():
            if any(cpu.number in burden for cpu in core):
                burden.update({cpu.number: _BESIDE_ANOTHER for cpu in core if cpu.number not in burden})
        return burden

    def _burden(self, job: str) -> _Burden:
        """The levels of those that other jobs have. Each further job that runs on one adds to its level."""
        burden: _Burden = {}
        for other in self._entries.keys() - {job}:
            is_at_rest = is_suspended(os.path.dirname(self._folder), other)
            for each in [*self._entries[other]["cpus"], *self._entries[other].get("gpus", ())]:
                level = max(_AT_REST, burden.get(each, _FREE))
                burden[each] = level if is_at_rest else level + 1
        return burden


def _enough(levels: Sequence[int], wanted: int) -> int:
    """How many to choose from: all that are as good as the last that is needed, but no more in use than are needed."""
    worst = max(levels[:wanted], default=_FREE)
    return wanted if worst >= _IN_USE else sum(level <= worst for level in levels)
