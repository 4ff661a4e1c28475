"""Bindings that an autoscaler can read: they have plain resources and no tag, and need no vnode to exist."""

import itertools
import math
from typing import Dict, Iterator, List, Optional, Sequence, Set, Tuple

import attr

from nodefilter.conditions import Rule
from placement.capacity.bisection import first_passing
from placement.capacity.cluster import Cluster
from placement.request.chunk_filter import ChunkFilter
from placement.request.layout import Ranks
from placement.request.select import Chunk

from .choices import choices, with_picks
from .chunks import ChunkSpec, PlannedChunk
from .context import Context
from .plain_values import MOST_WAYS, is_implied, ways_to_meet
from .plan import plan

Binding = Tuple[PlannedChunk, ...]


def plain_bindings(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context) -> List[Binding]:
    """List the ways to say the whole job in plain resources, in its owner's order. There may be none."""
    found: List[Binding] = []
    for picked in _with_each_pick(specs, job_wide, context.cluster):
        known = {spec: list(_said_plainly(spec, context)) for spec in set(picked)}
        ways = [known[spec] for spec in picked]
        for turn in range(max(map(len, ways)) if all(ways) else 0):
            said = [own[turn % len(own)] for own in ways]
            binding = _laid_out(said, context) if _agree(said, context.cluster) else None
            if binding and binding not in found:
                found.append(binding)
    return found[:MOST_WAYS]


def _with_each_pick(
    specs: Sequence[ChunkSpec], job_wide: Sequence[str], cluster: Cluster
) -> Iterator[Sequence[ChunkSpec]]:
    """The specs with one alternative of each `else`."""
    with_else = [choice for choice in choices(specs, job_wide, cluster) if len(choice.alternatives) > 1]
    combinations = itertools.product(*(range(len(choice.alternatives)) for choice in with_else))
    for combination in itertools.islice(combinations, MOST_WAYS):
        picks = {(choice.text, number): pick for choice, pick in zip(with_else, combination) for number in choice.specs}
        yield [attr.evolve(spec, filter=with_picks(spec.filter, number, picks)) for number, spec in enumerate(specs)]


def _said_plainly(spec: ChunkSpec, context: Context) -> Iterator[ChunkSpec]:
    """The spec with each set of values that says all of its filter, in its chunk and bound in its filter."""
    cluster = context.cluster
    condition = cluster.condition(spec.filter)
    for values in ways_to_meet(condition, cluster):
        added = {name: text for name, text in values.items() if spec.chunk.get(name) is None}
        chunk = spec.chunk.with_values({cluster.spelling(name): text for name, text in added.items()})
        filled = context.queue.filled(chunk)
        if is_implied(condition, filled, cluster) and not _admits_what_it_excludes(filled, spec.filter, context):
            of_sames = ((same.resource.name, chunk.get(same.resource.name)) for same in cluster.sames(spec.filter))
            bound = {**added, **{name: text for name, text in of_sames if text}}
            yield attr.evolve(spec, chunk=chunk, filter=attr.evolve(spec.filter, bound=tuple(bound.items())))


def _admits_what_it_excludes(chunk: Chunk, chunk_filter: ChunkFilter, context: Context) -> bool:
    """Whether the scheduler could offer a vnode that the guard has to refuse, such as an excluded host."""
    cluster = context.cluster
    amounts = (cluster.meeting(resource, value) for resource, value in cluster.asked(chunk) if resource.type.numeric)
    offered = cluster.allowed_by(chunk) & context.queue.vnodes
    for amount in amounts:
        offered &= cluster.inventory.mask(amount)
    return bool(offered & ~cluster.matched(chunk_filter))


def _agree(specs: Sequence[ChunkSpec], cluster: Cluster) -> bool:
    """Whether each `pbs.same` or its kin is met by one value that all its chunks ask for."""
    values: Dict[object, Set[Optional[str]]] = {}
    for spec in specs:
        if any(each.unlike for alternatives in cluster.resolved(spec.filter) for each in alternatives):
            return False
        for same in cluster.sames(spec.filter):
            is_plain = same.rule is not Rule.DISTINCT and not same.resource.type.numeric
            values.setdefault(same, set()).add(spec.chunk.get(same.resource.name) if is_plain else None)
    return all(len(texts) == 1 and None not in texts for texts in values.values())


def _laid_out(specs: Sequence[ChunkSpec], context: Context) -> Binding:
    return tuple(
        PlannedChunk(number, chunk, spec.filter)
        for number, spec in enumerate(specs)
        for chunk in _chunks_of(spec, context)
    )


def _chunks_of(spec: ChunkSpec, context: Context) -> List[Chunk]:
    if spec.whole_node:
        return [_whole_nodes(spec, context)]
    if spec.ranks is None:
        return [spec.chunk]
    shares = _shares(spec, spec.ranks, context)
    return [spec.ranks.chunk(spec.chunk, count, each) for count, each in shares if count and each]


def _shares(spec: ChunkSpec, ranks: Ranks, context: Context) -> List[Tuple[int, int]]:
    """So many chunks, of so many ranks. They are few, because CycleCloud starts a machine for each chunk.

    While no host shows how large a machine is, one rank stands apart. That is sure to fit, and so brings the first.
    """
    if context.place.arrangement == "pack":
        return [(1, ranks.least)]
    most = min(ranks.least, ranks.ceiling, ranks.room or ranks.least)

    def is_too_large(each: int) -> bool:
        return bool(plan([ChunkSpec(ranks.chunk(spec.chunk, 1, each), spec.filter)], (), context).never)

    held_by_a_host = first_passing(range(1, most + 1), is_too_large)
    if not held_by_a_host and most == ranks.least:
        return [(1, 1), (1, ranks.least - 1)]
    hosts = math.ceil(ranks.least / (held_by_a_host or most))
    fewer, with_one_more = divmod(ranks.least, hosts)
    return [(with_one_more, fewer + 1), (hosts - with_one_more, fewer)]


def _whole_nodes(spec: ChunkSpec, context: Context) -> Chunk:
    """Of the size of a host that matches. Until there is one, the least that brings one: the guard refuses that."""
    one = attr.evolve(spec, chunk=attr.evolve(spec.chunk, written_count="1"))
    found = plan([one], (), context)
    chunk = spec.chunk.with_values({"ncpus": "1"}) if found.never else found.planned_chunks[0].chunk
    return attr.evolve(chunk, written_count=spec.chunk.written_count)
