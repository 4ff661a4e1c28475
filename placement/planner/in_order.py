"""Whether the scheduler, which fills chunks in their order, would place those that a job has."""

from typing import Sequence

from placement.capacity.sharing import may_go_by_buckets

from .chunks import PlannedChunk
from .context import Context


def goes_by_buckets(planned_chunks: Sequence[PlannedChunk], context: Context) -> bool:
    """Tell whether the scheduler would give each host to only one of these chunk specifications."""
    cluster = context.cluster
    if context.queue.reserved or not may_go_by_buckets(cluster.inventory, context.place):
        return False
    for planned in planned_chunks:
        chunk = planned.chunk.with_values(cluster.plain_resources(planned.chunk, planned.filter).added)
        if chunk.get("host") or chunk.get("vnode"):
            return False
    return True
