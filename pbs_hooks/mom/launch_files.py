"""The files that tell an MPI launcher where each rank runs: a rankfile for Open MPI, and a machinefile for MPICH.

The first host writes them, and knows only its own cores. On the others it counts from 0, and the wrapper corrects that.
"""

import collections
import itertools
from typing import Dict, List, Sequence

from pbs_hooks.mom.hook.chunks import Chunk
from pbs_hooks.mom.hook.job_on_host import Claim


def counted_slots(shares: Sequence[Chunk], per_core: int) -> List[List[int]]:
    """For each rank, the positions of its cores if its host gave them out in order. `per_core` of `ncpus` make one."""
    slots = []
    used: Dict[str, int] = collections.Counter()
    for share in shares:
        width = max(1, share.ncpus // max(1, share.ranks))
        for rank in range(share.ranks):
            first = used[share.host] + rank * width % max(1, share.ncpus)
            slots.append(list(range(first // per_core, (first + width - 1) // per_core + 1)))
        used[share.host] += share.ncpus
    return slots


def hosts_of_ranks(shares: Sequence[Chunk]) -> List[str]:
    """The lines of $PBS_NODEFILE."""
    return [share.host for share in shares for _ in range(share.ranks)]


def rankfile(shares: Sequence[Chunk], claim: Claim) -> str:
    positions = {cpu.number: slot for slot, core in enumerate(claim.reach.cores()) for cpu in core}
    own = iter(claim.host_map.ranks)
    lines = []
    for rank, (host, slots) in enumerate(zip(hosts_of_ranks(shares), counted_slots(shares, claim.per_core))):
        if host == shares[0].host:
            slots = sorted({positions[cpu] for cpu in next(own).cpus or claim.host_map.cpus})  # noqa: PLW2901
        lines.append(f"rank {rank}={host} slot={','.join(map(str, slots))}\n")
    return "".join(lines)


def machinefile(shares: Sequence[Chunk], claim: Claim, is_alone: bool) -> str:
    """A line for each run of ranks on one host. It binds on another host only if the job has all the cores there."""
    on_host: Dict[str, List[Chunk]] = {}
    for share in shares:
        on_host.setdefault(share.host, []).append(share)
    runs = [(host, len(list(run))) for host, run in itertools.groupby(hosts_of_ranks(shares))]
    lines_of_host = collections.Counter(host for host, _ in runs)
    first = on_host[shares[0].host]
    has_all = len(claim.host_map.cpus) == len(claim.reach.cpus)
    own = iter(claim.host_map.ranks)
    lines = []
    for host, ranks in runs:
        is_like_first = has_all and on_host[host][0].slot == 0 and _ncpus(on_host[host]) == _ncpus(first)
        binding = "none"
        if host == shares[0].host:
            lists = (rank.cpus or claim.host_map.cpus for rank in itertools.islice(own, ranks))
            binding = "user:" + ",".join("+".join(map(str, cpus)) for cpus in lists)
        elif lines_of_host[host] == 1 and (is_alone or is_like_first):
            binding = _from_the_first_core(on_host[host], claim.per_core)
        lines.append(f"{host}:{ranks} binding={binding}\n")
    return "".join(lines)


def _ncpus(shares: Sequence[Chunk]) -> int:
    return sum(share.ncpus for share in shares)


def _from_the_first_core(shares: Sequence[Chunk], per_core: int) -> str:
    """Without the numbers of the processors, MPICH can only give each rank of a line as many."""
    widths = {share.ncpus // share.ranks for share in shares if share.ranks}
    if len(widths) > 1 or 0 in widths:
        return "none"
    return f"{'core' if per_core == 1 else 'hwthread'}:{widths.pop()}"
