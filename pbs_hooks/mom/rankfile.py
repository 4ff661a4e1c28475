"""The rankfile for Open MPI. A slot is a core, by its position among those of the job's cpuset."""

import os

from .ledger import is_known
from .shares import Share, is_on
from .topology import Cpu

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import AbstractSet, Dict, List, Sequence

_SUFFIX = ".rankfile"


def local_slots(cpus: "Sequence[Cpu]", cpuset: "AbstractSet[int]", pinned: "AbstractSet[int]") -> "List[int]":
    """Of the cores that the job may use on this host."""
    in_cpuset = dict.fromkeys(cpu.core for cpu in cpus if cpu.number in cpuset)
    cores = {core: slot for slot, core in enumerate(in_cpuset)}
    return sorted({cores[cpu.core] for cpu in cpus if cpu.number in pinned and cpu.core in cores})


def rankfile(shares: "Sequence[Share]", host: str, slots: "Sequence[int]") -> str:
    """Ranks are in the order of $PBS_NODEFILE, and divide their chunk's cores. `slots` are those on `host`."""
    lines: List[str] = []
    used: Dict[str, int] = {}
    for share in shares:
        first = used.get(share.host, 0)
        width = max(1, share.ncpus // max(1, share.ranks))
        used[share.host] = first + share.ncpus
        for rank in range(share.ranks):
            own = [first + (rank * width + core) % max(1, share.ncpus) for core in range(width)]
            # Where the host has fewer cores than PBS believes, ranks share them.
            named = sorted({slots[core % len(slots)] for core in own}) if is_on(share, host) else own
            lines.append(f"rank {len(lines)}={share.host} slot={','.join(map(str, named))}\n")
    return "".join(lines)


def write(home: str, job: str, text: str) -> str:
    """Beside the job's node file, where only root can write. Those of jobs that have ended are removed."""
    folder = os.path.join(home, "aux")
    for name in os.listdir(folder):
        if name.endswith(_SUFFIX) and not is_known(os.path.join(home, "mom_priv"), name[: -len(_SUFFIX)]):
            try:
                os.unlink(os.path.join(folder, name))
            except FileNotFoundError:
                continue  # Another launch was quicker.
    path = os.path.join(folder, job + _SUFFIX)
    with open(f"{path}.{os.getpid()}", "w") as draft:
        draft.write(text)
        os.fchmod(draft.fileno(), 0o644)
    os.replace(draft.name, path)
    return path
