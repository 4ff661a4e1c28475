"""HPE's PALS. This follows its published options, and has not run on a real one.

PALS has a daemon of its own on each host, which needs to see PBS's variables and no remote shell.
"""

from typing import List

from .family import MPICH_KIND, OPEN_MPI_KIND, Family, line_for_each_rank


def _command(mpiexec: str, hostfile: str, size: int, folder: str) -> List[str]:
    """By default PALS would start a copy of the stub, which could not find the job's folder."""
    options = ["--no-transfer", "--cpu-bind", "none", "--hostfile", hostfile]
    return [mpiexec, *options, "-n", str(size), f"{folder}/stub"]


PALS = Family(
    name="PALS",
    recognises=lambda banner: banner.startswith("mpiexec version "),
    kinds=(MPICH_KIND, OPEN_MPI_KIND),
    command=_command,
    hostfile=line_for_each_rank,
    rank_variable=b"PALS_RANKID",
    hidden=(b"PALS_PPN", b"PALS_HOSTLIST", b"PALS_DEPTH"),
)
