"""The files that tell an MPI launcher where each rank runs: a rankfile for Open MPI, and a machinefile for MPICH."""

import collections
import itertools
import os

from .shares import Share
from .topology import Core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Sequence

_PREFIX = "nf_"

# `host` is named as in $PBS_NODEFILE. The `cores` of a rank that `is_local` are known, and any others count from 0.
Rank = collections.namedtuple("Rank", "host cores is_local")


def ranks_of(shares: "Sequence[Share]", node_file: "Sequence[str]", host: str, cores: "Sequence[Core]") -> "List[Rank]":
    """In the order of the node file. They divide their chunk's cores. The job has `cores` on `host`."""
    # A site's hook may have rewritten the node file.
    has_every_rank = len(node_file) == sum(share.ranks for share in shares)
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
            ranks.append(Rank(node_file[len(ranks)] if has_every_rank else share.host, own, is_local))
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


def write(home: str, job: str, suffix: str, text: str) -> str:
    """Beside the job's node file, where only root can write. Those of jobs that have ended are removed."""
    folder = os.path.join(home, "aux")
    _remove_stale(folder, os.path.join(home, "mom_priv", "jobs"))
    path = os.path.join(folder, f"{_stem(job)}.{suffix}")
    with open(f"{path}.{os.getpid()}", "w") as draft:
        draft.write(text)
        os.fchmod(draft.fileno(), 0o644)
    os.replace(draft.name, path)
    return path


def _stem(job: str) -> str:
    """Open MPI 5 takes no path with a hyphen, which a server's name may have. A shell would expand a subjob's [1]."""
    return _PREFIX + "".join(char if char.isalnum() else "_" for char in job)


def _remove_stale(folder: str, jobs_folder: str) -> None:
    # In this order, so that the files of a job that starts meanwhile stay.
    ours = [name for name in os.listdir(folder) if name.startswith(_PREFIX)]
    present = {_stem(name[: -len(".JB")]) for name in os.listdir(jobs_folder) if name.endswith(".JB")}
    for name in ours:
        if name.partition(".")[0] not in present:
            try:
                os.unlink(os.path.join(folder, name))
            except FileNotFoundError:
                continue  # Another launch was quicker.
