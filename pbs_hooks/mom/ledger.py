"""Which processors each job on this host has. It is a file, so it outlives the MoM.

No hook has to give cores back: an entry counts only as long as the MoM has its job.
"""

import fcntl
import marshal
import os

from .topology import Cpu, choose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Optional, Sequence, Tuple

# A job that is suspended or ending still has its entry, but PBS may have given its cores to the next.
_AT_REST = 0.01


def is_known(mom_priv: str, job: str) -> bool:
    return os.path.exists(os.path.join(mom_priv, "jobs", job + ".JB"))


def _runs(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", errors="replace") as file:
            return file.read().rpartition(")")[2].split()[0] not in "TZ"
    except OSError:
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

    def grant(self, job: str, pid: int, wanted: int, cpus: "Sequence[Cpu]") -> "Tuple[List[int], Optional[str]]":
        """The job's processors, the same for each of its tasks, and what to log if there are too few."""
        own = self._entries.pop(job, {"cpus": [], "pids": []})
        pids = [*filter(_runs, own["pids"]), pid]
        if len(own["cpus"]) == min(wanted, len(cpus)):
            self._entries[job] = {"cpus": own["cpus"], "pids": pids}
            return own["cpus"], None
        burden: Dict[int, float] = {}
        for entry in self._entries.values():
            weight = 1 if any(map(_runs, entry["pids"])) else _AT_REST
            burden.update({number: burden.get(number, 0) + weight for number in entry["cpus"]})
        chosen = choose(cpus, wanted, burden)
        self._entries[job] = {"cpus": chosen, "pids": pids}
        free = sum(burden.get(cpu.number, 0) < 1 for cpu in cpus)
        shortage = (
            f"PBS gave the job {wanted} cores here, and only {free} of the host's {len(cpus)} are free. It runs anyway."
        )
        return chosen, shortage if free < wanted else None
