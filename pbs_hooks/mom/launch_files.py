"""The files that tell an MPI launcher where each rank runs: a rankfile for Open MPI, and a machinefile for MPICH.

The first host writes them, and knows only its own cores. On the others it counts from 0, and the wrapper corrects that.
"""

import itertools
from typing import Dict, List, Sequence

from .allocation import Allocation, Chunk, hosts_of_ranks


def counted_cores(chunks: Sequence[Chunk], ncpus_per_core: int) -> List[range]:
    """Give each rank the positions that its cores would have if its host gave them out in order, from 0."""
    positions = []
    used: Dict[str, int] = {}
    for chunk in chunks:
        width = max(1, chunk.ncpus // max(1, chunk.ranks))
        before = used.get(chunk.host, 0)
        for rank in range(chunk.ranks):
            first = before + rank * width % max(1, chunk.ncpus)
            positions.append(range(first // ncpus_per_core, (first + width - 1) // ncpus_per_core + 1))
        used[chunk.host] = before + chunk.ncpus
    return positions


def rankfile(allocation: Allocation) -> str:
    """Write Open MPI's rankfile, which has each rank's host and cores."""
    hardware = allocation.hardware
    cores = hardware.visible_topology().cores()
    position_of = {cpu.number: position for position, core in enumerate(cores) for cpu in core}
    local_ranks = iter(hardware.host_map.ranks)
    counted = counted_cores(allocation.chunks, hardware.ncpus_per_core)
    lines = []
    for rank, host in enumerate(hosts_of_ranks(allocation.chunks)):
        slots: Sequence[int] = counted[rank]
        if host == allocation.host:
            slots = sorted({position_of[cpu] for cpu in next(local_ranks).cpus or hardware.host_map.cpus})
        lines.append(f"rank {rank}={host} slot={','.join(map(str, slots))}\n")
    return "".join(lines)


def machinefile(allocation: Allocation) -> str:
    """Write a line for each run of ranks on one host. It binds on another host only if the job has all cores there."""
    hardware = allocation.hardware
    on_host: Dict[str, List[Chunk]] = {}
    for chunk in allocation.chunks:
        on_host.setdefault(chunk.host, []).append(chunk)
    runs = [(host, len(list(run))) for host, run in itertools.groupby(hosts_of_ranks(allocation.chunks))]
    ranks_of_host = {host: sum(chunk.ranks for chunk in chunks) for host, chunks in on_host.items()}
    fills_this_host = len(hardware.host_map.cpus) == len(hardware.visible)
    local_ranks = iter(hardware.host_map.ranks)
    lines = []
    for host, ranks in runs:
        is_like_this = on_host[host][0].index_on_host == 0 and _ncpus(on_host[host]) == _ncpus(on_host[allocation.host])
        binding = "none"
        if host == allocation.host:
            lists = (rank.cpus or hardware.host_map.cpus for rank in itertools.islice(local_ranks, ranks))
            binding = "user:" + ",".join("+".join(map(str, cpus)) for cpus in lists)
        elif ranks == ranks_of_host[host] and (hardware.has_host_alone or (fills_this_host and is_like_this)):
            binding = _from_the_first_core(on_host[host], hardware.ncpus_per_core)
        lines.append(f"{host}:{ranks} binding={binding}\n")
    return "".join(lines)


def _ncpus(chunks: Sequence[Chunk]) -> int:
    return sum(chunk.ncpus for chunk in chunks)


def _from_the_first_core(chunks: Sequence[Chunk], ncpus_per_core: int) -> str:
    """Without the numbers of the processors, MPICH can only give each rank of a line as many."""
    widths = {chunk.ncpus // chunk.ranks for chunk in chunks if chunk.ranks}
    if len(widths) > 1 or 0 in widths:
        return "none"
    return f"{'core' if ncpus_per_core == 1 else 'hwthread'}:{widths.pop()}"
