"""How many GPUs each rank gets."""

from typing import Dict, Iterator, Sequence

from nodefilter.conditions import Ordered
from nodefilter.errors import plural
from placement.capacity.load import CORES
from placement.planner.chunks import PlannedChunk, layout_keys
from placement.planner.context import Context
from placement.planner.defaults import need_of
from placement.request.gpu_keys import GPU_KEYS
from placement.request.request import Request


def about_gpus(request: Request, planned_chunks: Sequence[PlannedChunk], context: Context) -> Iterator[str]:
    """Say how the ranks share the GPUs, for each specification of the request that has both.

    It also warns where PBS may give a chunk all its cores from one vnode, though its GPUs lie on several.
    """
    written = request.chunks()
    keys = set(GPU_KEYS).intersection(layout_keys(context.cluster))
    fullest: Dict[int, PlannedChunk] = {}
    for planned in planned_chunks:
        fullest.setdefault(min(planned.source, len(written) - 1), planned)
    for source, planned in fullest.items():
        gpus, ranks = (_number(planned, key, context) for key in ("ngpus", "mpiprocs"))
        if not gpus or not ranks:
            continue
        given = keys.intersection(field.key for field in written[source].fields)
        line = f"In chunk {source + 1}, {_shares(gpus, ranks)}."
        if gpus < ranks and "gpus_per_rank" in keys and given.isdisjoint(("gpus_per_rank", "ranks_per_gpu")):
            line += " For one each, write gpus_per_rank=1 in place of ngpus."
        yield line
        if given and ranks > 1 and _is_lopsided(planned, gpus, context):
            yield (
                "Warning: its GPUs lie on several vnodes, and PBS may take all its cores from the first. "
                "Ask for all their cores, or use ranks= without place=scatter."
            )


def _number(planned: PlannedChunk, key: str, context: Context) -> int:
    text = context.queue.filled(planned.chunk).get(key) or ""
    return int(text) if text.isdecimal() else 0


def _shares(gpus: int, ranks: int) -> str:
    each, spare = divmod(gpus, ranks)
    if not each:
        return f"{ranks:,} ranks share {plural(gpus, 'GPU')}"
    return f"each rank has {each} or {each + 1} GPUs" if spare else f"each rank has {plural(each, 'GPU')} of its own"


def _is_lopsided(planned: PlannedChunk, gpus: int, context: Context) -> bool:
    inventory = context.cluster.inventory
    resource = inventory.schema.find("ngpus")
    if resource is None:
        return False
    vnodes = need_of(planned, context).eligible & inventory.mask(Ordered(resource, ">", 0))
    with_all_cores = inventory.mask(Ordered(CORES, ">=", _number(planned, "ncpus", context)))
    return bool(vnodes & with_all_cores) and not vnodes & inventory.mask(Ordered(resource, ">=", gpus))
