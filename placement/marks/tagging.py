"""Writing criteria into a chunk so that the scheduler obeys them, and taking them out again."""

from typing import Sequence, Tuple

from nodefilter import conditions as c
from placement.capacity.cluster import Cluster
from placement.planner.chunks import ChunkSpec, PlannedChunk
from placement.request.layout import DERIVED
from placement.request.select import TAG_KEY, Chunk

from .sets import Sets


def tagged(
    planned_chunks: Sequence[PlannedChunk], cluster: Cluster, sets: Sets, user: str, always: bool = False
) -> Tuple[Chunk, ...]:
    """Each chunk with plain resources that say its criteria, or else with a tag. With `always`, with a tag."""
    chunks = {}
    for chunk, chunk_filter in dict.fromkeys((planned.chunk, planned.filter) for planned in planned_chunks):
        added = None if always else cluster.plain_form(chunk, chunk_filter)
        if added is None:
            added = {TAG_KEY: sets.tag_for(chunk_filter, cluster.matched(chunk_filter), user)}
        chunks[chunk, chunk_filter] = chunk.with_values(added)
    return tuple(chunks[planned.chunk, planned.filter] for planned in planned_chunks)


def untagged(planned: PlannedChunk, spec: ChunkSpec, cluster: Cluster) -> Chunk:
    """The chunk without what its binding put there. What others have changed in it stays."""
    tests = (
        each.operand if isinstance(each, c.Not) else each for each in c.conjuncts(cluster.condition(planned.filter))
    )
    named = [each.subject for each in tests if isinstance(each, c.Equals) and isinstance(each.subject, c.Resource)]
    plain = [each.name for each in named if not each.type.numeric and spec.chunk.get(each.name) is None]
    return planned.chunk.without(TAG_KEY, *plain, *(DERIVED if spec.ranks else ()))
