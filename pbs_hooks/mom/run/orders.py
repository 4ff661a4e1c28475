"""What a step is, and what the command tells each supervisor of it."""

import os
import resource
from typing import Dict, List, NamedTuple, Sequence, Tuple

from .options import Options
from .slots import Block
from .system import Environment

# In place of a slot: all that the job, or the part, has on the host.
WHOLE_HOST = -1

# A rank's number in the step, its slot, and its program's position. A step may have 100,000, so it is a plain tuple.
Rank = Tuple[int, int, int]


class Orders(NamedTuple):
    """`programs` has each one's words, and `limits` the caller's soft limits. `tmpdir` is PBS's on the first host.

    `mpi` is the name of a family, or empty. Only the supervisor of rank 0 starts `mpiexec`, and has `hosts_of_ranks`.
    """

    step: str
    size: int
    first_host: str
    programs: List[List[bytes]]
    part: str
    folder: bytes
    environment: Environment
    tmpdir: str
    umask: int
    limits: Dict[int, int]
    all_gpus: bool
    limit_mem: bool
    label: bool
    joins_streams: bool
    mpi: str
    mpiexec: str
    ranks: Sequence[Rank] = ()
    hosts_of_ranks: Sequence[str] = ()


def ranks_by_host(blocks: Sequence[Block], per_host: bool) -> Dict[str, List[Rank]]:
    """Number the ranks of a step, and group them by host. Rank 0's host comes first."""
    if per_host:
        hosts = dict.fromkeys(block.host for block in blocks)
        return {host: [(rank, WHOLE_HOST, 0)] for rank, host in enumerate(hosts)}
    ranks: Dict[str, List[Rank]] = {}
    first = 0
    for block in blocks:
        own = [(rank, slot, block.program) for rank, slot in enumerate(block.slots, first)]
        ranks.setdefault(block.host, []).extend(own)
        first += len(own)
    return ranks


def count_processes(blocks: Sequence[Block], per_host: bool) -> int:
    return len({block.host for block in blocks}) if per_host else sum(len(block.slots) for block in blocks)


def hosts_in_order(ranks: Dict[str, List[Rank]]) -> List[str]:
    """List the host of each rank."""
    hosts = [""] * sum(map(len, ranks.values()))
    for host, own in ranks.items():
        for rank, _, _ in own:
            hosts[rank] = host
    return hosts


def common_orders(
    step: str, options: Options, blocks: Sequence[Block], environment: Environment, tmpdir: str, mpi: str, mpiexec: str
) -> Orders:
    """Give the orders that are the same for every host, with all that the ranks inherit from the caller."""
    umask = os.umask(0)
    os.umask(umask)
    kinds = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
    return Orders(
        step=step,
        size=count_processes(blocks, options.per_host),
        first_host=blocks[0].host,
        programs=[list(map(os.fsencode, program.argv)) for program in options.programs],
        part=options.programs[0].part,
        folder=os.getcwdb(),
        environment=environment,
        tmpdir=tmpdir,
        umask=umask,
        limits={kind: resource.getrlimit(kind)[0] for kind in kinds},
        all_gpus=options.all_gpus,
        limit_mem=options.limit_mem,
        label=options.label,
        # After 2>&1 a rank's two streams share a pipe, and so keep their order.
        joins_streams=os.path.sameopenfile(1, 2),
        mpi=mpi,
        mpiexec=mpiexec,
    )


def allow_many_files() -> None:
    """Raise this process's limit on open files. It has some for each host or rank."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
