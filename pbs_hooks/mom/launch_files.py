"""The files that tell an MPI launcher where each rank runs: a rankfile for Open MPI, and a machinefile for MPICH."""

import collections
import itertools

from .shares import Share
from .topology import Core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Sequence

# `host` is named as in $PBS_NODEFILE. The `cores` of a rank that `is_local` are known, and any others count from 0.
Rank = collections.namedtuple("Rank", "host cores is_local")


def ranks_of(shares: "Sequence[Share]", host: str, cores: "Sequence[Core]") -> "List[Rank]":
    """In the order of the node file. They divide their chunk's cores. The job has `cores` on `host`."""
    ranks: List[Rank] = []
    used: Dict[str, int] = {}
    for share in shares:
        first = used.get(share.host, 0)
        width = max(1, share.ncpus // max(1, share.ranks))
        used[share.host] = first + share.ncpus
        is_local = share.host == host
        for rank in range(share.ranks):
            positions = [first + (rank * width + core) % max(1, share.ncpus) for core in range(width)]
            if is_local:
                # Where the host has fewer cores than PBS believes, ranks share them.
                own = sorted({cores[position % len(cores)] for position in positions})
            else:
                own = [Core(position, position) for position in positions]
            ranks.append(Rank(share.host, own, is_local))
    return ranks


def rankfile(ranks: "Sequence[Rank]") -> str:
    lines = []
    for number, rank in enumerate(ranks):
        slots = ",".join(str(core.slot) for core in rank.cores)
        lines.append(f"rank {number}={rank.host} slot={slots}\n")
    return "".join(lines)


def machinefile(ranks: "Sequence[Rank]") -> str:
    """A line for each run of ranks on one host."""
    runs = [list(run) for _, run in itertools.groupby(ranks, lambda rank: rank.host)]
    lines_of_host = collections.Counter(run[0].host for run in runs)
    lines = []
    for run in runs:
        binding = _binding(run, is_only_line=lines_of_host[run[0].host] == 1)
        lines.append(f"{run[0].host}:{len(run)} binding={binding}\n")
    return "".join(lines)


def _binding(run: "Sequence[Rank]", is_only_line: bool) -> str:
    """Without the numbers of the processors, MPICH can only give each rank of a line as many cores, from the first."""
    if run[0].is_local:
        return "user:" + ",".join("+".join(str(core.processor) for core in rank.cores) for rank in run)
    widths = {len(rank.cores) for rank in run}
    return f"core:{widths.pop()}" if is_only_line and len(widths) == 1 else "none"
