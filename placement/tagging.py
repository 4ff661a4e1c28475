"""Writing criteria into a chunk so that the scheduler obeys them, and taking them out again."""

from typing import Sequence, Tuple

from nodefilter import conditions as c

from .cluster import Cluster
from .layout import DERIVED
from .select import TAG_KEY, Chunk
from .sets import Sets
from .wish import Part, Wish


def tagged(parts: Sequence[Part], cluster: Cluster, sets: Sets, user: str, always: bool = False) -> Tuple[Chunk, ...]:
    """Each chunk with plain resources that say its criteria, or else with a tag. With `always`, with a tag."""
    chunks = {}
    for chunk, criteria in dict.fromkeys((part.chunk, part.criteria) for part in parts):
        added = None if always else cluster.plain_form(chunk, criteria)
        if added is None:
            added = {TAG_KEY: sets.tag_for(criteria, cluster.matched(criteria), user)}
        chunks[chunk, criteria] = chunk.with_values(added)
    return tuple(chunks[part.chunk, part.criteria] for part in parts)


def untagged(part: Part, wish: Wish, cluster: Cluster) -> Chunk:
    """The chunk without what its binding put there. What others have changed in it stays."""
    tests = (
        each.operand if isinstance(each, c.Not) else each for each in c.conjuncts(cluster.condition(part.criteria))
    )
    named = [each.subject for each in tests if isinstance(each, c.Equals) and isinstance(each.subject, c.Resource)]
    plain = [each.name for each in named if not each.kind.numeric and wish.chunk.get(each.name) is None]
    return part.chunk.without(TAG_KEY, *plain, *(DERIVED if wish.ranks else ()))
