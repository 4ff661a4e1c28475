"""What we know of a family of MPI launchers."""

from typing import Callable, Dict, List, NamedTuple, Sequence, Tuple

# The two kinds of MPI library. A program of one kind finds no other ranks under a launcher of the other.
OPEN_MPI_KIND = "Open MPI"
MPICH_KIND = "MPICH, MVAPICH or Intel MPI"

# A launcher that sees these finds the job's hosts by itself, and may start a daemon on each.
OF_PBS = (b"PBS_ENVIRONMENT", b"PBS_JOBID", b"PBS_NODEFILE")


class Family(NamedTuple):
    """`recognises` takes what `mpiexec --version` prints. `kinds` are those of the libraries that it can start.

    `command` takes the launcher's path, that of the host file, the number of ranks, and the folder that has our
    `stub` and `rsh`. `hostfile` takes the host of each rank. The launcher does not see the `hidden` variables, and gets
    `variables` besides.
    """

    name: str
    recognises: Callable[[str], bool]
    kinds: Tuple[str, ...]
    command: Callable[[str, str, int, str], List[str]]
    hostfile: Callable[[Sequence[str]], str]
    rank_variable: bytes
    hidden: Tuple[bytes, ...] = OF_PBS
    variables: Dict[bytes, bytes] = {}


def line_for_each_rank(hosts: Sequence[str]) -> str:
    """Write a hosts file that has a line for each rank."""
    return "".join(host + "\n" for host in hosts)
