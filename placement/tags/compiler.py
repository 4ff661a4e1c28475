"""Compiling a chunk's filter: the plain resources that say it, and the vnodes that a tag must say if they do not."""

from typing import Sequence, Tuple

import attr

from nodefilter.values import ResourceType
from placement.capacity.cluster import Cluster
from placement.planner.chunks import PlannedChunk
from placement.request.chunk_filter import ChunkFilter
from placement.request.select import Chunk
from placement.request.terms import without_terms
from placement.vnodes.bitset import VnodeSet

_TEXTS = (ResourceType.STRING, ResourceType.ARRAY)


@attr.frozen
class CompiledChunk:
    """A chunk without its tag. Its filter has `matched` some vnodes, and its own resources have `allowed` some."""

    chunk: Chunk
    filter: ChunkFilter
    matched: VnodeSet
    allowed: VnodeSet
    needs_tag: bool

    def is_safe(self, tagged: VnodeSet) -> bool:
        """Whether a tag on these vnodes keeps the chunk off all that its filter excludes."""
        return not tagged & self.allowed & ~self.matched

    def is_exact(self, tagged: VnodeSet) -> bool:
        """Whether a tag on these vnodes keeps the chunk off all that its filter excludes, and off no others."""
        return not (tagged ^ self.matched) & self.allowed


def compile_chunks(
    planned_chunks: Sequence[PlannedChunk], cluster: Cluster, add_plain: bool
) -> Tuple[CompiledChunk, ...]:
    """Work out for each planned chunk which vnodes it may use, and whether it needs a tag for that.

    With `add_plain`, each chunk gets the plain resources that say part or all of its filter.
    """
    # A select may have a thousand specs that are all alike.
    pairs = [(planned.chunk, planned.filter) for planned in planned_chunks]
    compiled = {pair: _compiled(*pair, cluster, add_plain) for pair in set(pairs)}
    return tuple(compiled[pair] for pair in pairs)


def _compiled(chunk: Chunk, chunk_filter: ChunkFilter, cluster: Cluster, add_plain: bool) -> CompiledChunk:
    chunk = without_terms(chunk)
    plain = cluster.plain_resources(chunk, chunk_filter)
    if add_plain:
        chunk = chunk.with_values({cluster.spelling(name): text for name, text in plain.added.items()})
    matched = cluster.matched(chunk_filter)
    allowed = cluster.allowed_by(chunk)
    # A value that we have bound takes no tag if it excludes nothing more. One that the owner asks for always does, so
    # that a vnode which comes or changes is kept off without an alteration.
    said = tuple(
        pair for pair in chunk_filter.bound if chunk.get(pair[0]) == pair[1] and cluster.type_of(pair[0]) in _TEXTS
    )
    if said != chunk_filter.bound and allowed and not allowed & ~matched:
        plain = cluster.plain_resources(chunk, attr.evolve(chunk_filter, bound=said))
    says_all = plain.say_all and (add_plain or not plain.added)
    return CompiledChunk(chunk, chunk_filter, matched, allowed, needs_tag=not says_all)
