"""A queue's `default_chunk` for a resource that a filter names too.

The filter wins where it gives the chunk a value of its own. Nothing else takes a default out of a chunk.
"""

from typing import AbstractSet, Sequence, Set

import attr

from nodefilter.errors import excerpt
from placement.capacity.fit import Need

from .chunks import ChunkSpec, PlannedChunk
from .context import Context


def contested(specs: Sequence[ChunkSpec], context: Context) -> Set[str]:
    """Name the strings and booleans that both the queue's default_chunk and a chunk's filter decide.

    A resource does not count for a chunk that gives it a value itself, since PBS then adds no default.
    """
    types = context.cluster.inventory.schema.types
    defaults = {name for name in context.queue.default_chunk if name in types and not types[name].numeric}
    names: Set[str] = set()
    for spec in set(specs) if defaults else ():
        named = context.cluster.own_resources(spec.filter)
        names.update(name for name in named & defaults if spec.chunk.get(name) is None)
    return names


def without_defaults(names: AbstractSet[str], context: Context) -> Context:
    """Return the context with the named resources taken out of its queue's default_chunk."""
    if not names:
        return context
    kept = {name: text for name, text in context.queue.default_chunk.items() if name not in names}
    return attr.evolve(context, queue=attr.evolve(context.queue, default_chunk=kept))


def need_of(planned: PlannedChunk, context: Context) -> Need:
    """Work out what a planned chunk needs, as the scheduler will see it, among the vnodes that its filter matches."""
    cluster = context.cluster
    chunk = planned.chunk
    if contested([ChunkSpec(chunk, planned.filter)], context):
        chunk = chunk.with_values(cluster.plain_resources(chunk, planned.filter).added)
    return cluster.need(chunk, context.queue).within(cluster.matched(planned.filter))


def default_in_the_way(names: AbstractSet[str], context: Context) -> str:
    """Tell the user that the queue's default for one of these resources is in the filter's way, and what to write."""
    name = min(names)
    default = excerpt(f"{name}={context.queue.default_chunk[name]}")
    return (
        f"the queue {context.queue.name} adds {default} to each chunk (default_chunk), and PBS lets only one value "
        f"take its place. Name one {name}, or add 'and {name}==pbs.same', or join the values with 'else'"
    )
