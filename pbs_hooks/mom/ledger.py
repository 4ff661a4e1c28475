"""Which processors each job on this host has. It is a file, so it outlives the MoM.

No hook has to give cores back: an entry counts only as long as the MoM has its job.
"""

import fcntl
import marshal
import os
import sys

from .topology import Cpu, choose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Optional, Sequence, Tuple

# A suspended job still has its entry, but PBS may have given its cores to the next.
_AT_REST = 0.01
_SUSPENDED = 0x200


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


class Ledger:
    """Locked while it is open, since jobs start at the same moment."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._path = os.path.join(folder, "cores")
        self._entries: Dict[str, Dict[str, List[int]]] = {}

    def __enter__(self) -> "Ledger":
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        self._lock = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        try:
            with open(self._path, "rb") as file:
                stored = marshal.load(file)
        except (FileNotFoundError, EOFError, ValueError):
            stored = {}
        self._entries = {job: stored[job] for job in stored if is_known(os.path.dirname(self._folder), job)}
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with open(self._path + ".draft", "wb") as file:
                marshal.dump(self._entries, file)
            os.replace(file.name, self._path)
        finally:
            os.close(self._lock)

    def grant(self, job: str, wanted: int, cpus: "Sequence[Cpu]") -> "Tuple[List[int], Optional[str]]":
        """The job's processors, the same for each of its tasks, and what to log if there are too few."""
        own = self._entries.pop(job, {"cpus": []})
        if len(own["cpus"]) == min(wanted, len(cpus)):
            self._entries[job] = own
            return own["cpus"], None
        burden: Dict[int, float] = {}
        for other, entry in self._entries.items():
            weight = _AT_REST if is_suspended(os.path.dirname(self._folder), other) else 1
            burden.update({number: burden.get(number, 0) + weight for number in entry["cpus"]})
        chosen = choose(cpus, wanted, burden)
        self._entries[job] = {"cpus": chosen}
        free = sum(burden.get(cpu.number, 0) < 1 for cpu in cpus)
        shortage = (
            f"PBS gave the job {wanted} cores here, and only {free} of the host's {len(cpus)} are free. It runs anyway."
        )
        return chosen, shortage if free < wanted else None
