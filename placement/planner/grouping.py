"""Leaving a job's choices to the scheduler. Only it knows its calendar, priorities and preemption.

It gets all the vnodes of all the choices, and a `place=group=` that keeps the job to one of them.
"""

import functools
import itertools
from typing import Dict, FrozenSet, Optional, Sequence, Set, Union

import attr

from nodefilter.conditions import Resource, Same, leaves
from nodefilter.values import ResourceType
from placement.capacity.cluster import Cluster
from placement.capacity.derived import MOST_VALUES, DerivedGroup
from placement.request.chunk_filter import ChunkFilter
from placement.request.same import candidates, resource_name
from placement.vnodes.bitset import VnodeSet, union
from placement.vnodes.inventory import Inventory

from .choices import Choice, choices
from .chunks import ChunkSpec
from .context import Context
from .defaults import contested
from .partial import EVER, Goal
from .search import Search

_GROUP_TYPES = (ResourceType.STRING, ResourceType.ARRAY)


@attr.frozen
class Open:
    """The scheduler can choose, by this `group`: one of the site's resources, a derived one, or none at all."""

    group: Union[str, DerivedGroup, None] = None


def leave_open(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context) -> Optional[Open]:
    """Find the `group=` with which the scheduler can make the job's choices, or return None if we have to make them.

    The specs have no layout left. The scheduler lets a job that fits no group span several, so this one must be known
    to fit one.
    """
    cluster = context.cluster
    same = _same_throughout(specs, cluster)
    if same is None or contested(specs, context):
        return None
    derived = _with_alternatives(DerivedGroup(tuple(sorted(map(resource_name, same)))), specs, job_wide, cluster)
    search = Search(specs, job_wide, context)
    if derived == DerivedGroup(()):
        return Open() if search.attempt(EVER) else None
    if derived is None or not _may_set_place(context):
        return None
    # A group= of ours takes the place of the owner's and of node_group_key, so it keeps to those if the job fits one.
    if context.groups and search.attempt(Goal(in_a_group=True)):
        derived = attr.evolve(derived, topology=tuple(context.groups))
    elif not search.attempt(EVER):
        return None
    return Open(_finest(derived, cluster) or derived)


def _may_set_place(context: Context) -> bool:
    """Once we have set `place`, the queue that the job is routed to can no longer give it its default."""
    is_unknown = not context.queue.name and any(queue.name for queue in context.cluster.queues.values())
    if context.queue.reserved or context.queue.routes or is_unknown:
        return False
    # PBS is to refuse a group= of the owner's that is no string resource, so that one must stay.
    return all(context.cluster.type_of(name) in _GROUP_TYPES for name in context.own_place.groups)


def _same_throughout(specs: Sequence[ChunkSpec], cluster: Cluster) -> Optional[FrozenSet[Resource]]:
    """The resources that must have one value, if every chunk and every alternative names the same ones."""
    named: Set[FrozenSet[Same]] = set()
    for spec in set(specs):
        own: Set[Same] = set()
        for alternatives in cluster.resolved(spec.filter):
            if any(each.unlike or set(each.same) != set(alternatives[0].same) for each in alternatives):
                return None
            own.update(alternatives[0].same)
        named.add(frozenset(own))
    sames = named.pop()
    if named or not all(same.is_one_value for same in sames):
        return None
    return frozenset(same.resource for same in sames)


def _with_alternatives(
    group: DerivedGroup, specs: Sequence[ChunkSpec], job_wide: Sequence[str], cluster: Cluster
) -> Optional[DerivedGroup]:
    """A group holds the whole job, so it can keep apart the alternatives of only one filter, which all chunks have."""
    found = [(choice, _kept_apart(choice, specs, cluster)) for choice in choices(specs, job_wide, cluster)]
    found = [(choice, apart) for choice, apart in found if len(apart) > 1]
    if not found:
        return group
    choice, apart = found[0]
    if len(found) > 1 or len(choice.specs) < len(specs):
        return None
    resource = _telling_apart(choice, set(apart), cluster.inventory)
    if resource:
        return attr.evolve(group, same=tuple(sorted({*group.same, resource_name(resource)})))
    aliases = specs[0].filter.aliases
    return attr.evolve(group, apart=tuple(ChunkFilter((choice.text,), aliases, (pick,)) for pick in apart.values()))


def _kept_apart(choice: Choice, specs: Sequence[ChunkSpec], cluster: Cluster) -> Dict[VnodeSet, int]:
    """The vnodes of each alternative that lies within no other, with its number. A lone chunk cannot mix them."""
    if len(choice.alternatives) == 1 or sum(specs[number].chunk.count for number in choice.specs) <= 1:
        return {}
    among = union(cluster.matched(specs[number].filter) for number in choice.specs)
    sets = {cluster.inventory.mask(each.condition) & among: pick for pick, each in enumerate(choice.alternatives)}
    return {own: pick for own, pick in sets.items() if all(own & ~other for other in sets if other != own)}


def _telling_apart(choice: Choice, sets: Set[VnodeSet], inventory: Inventory) -> Optional[Resource]:
    """A resource of which each of the sets has one value of its own, as `model` in `model==bro else model==has`."""
    among = union(sets)
    for leaf in leaves(choice.alternatives[0].condition):
        if isinstance(leaf.subject, Resource):
            values = filter(None, (vnodes & among for _, vnodes in candidates(inventory, leaf.subject, among)))
            if set(itertools.islice(values, len(sets) + 1)) == sets:
                return leaf.subject
    return None


def _finest(group: DerivedGroup, cluster: Cluster) -> Optional[str]:
    """One of its resources that settles all the others, as a switch does if it serves only one model."""
    if len(group.topology) > 1 or group.apart:
        return None
    every = list(filter(None, map(cluster.inventory.schema.find, sorted({*group.same, *group.topology}))))
    for resource in every:
        others = [other for other in every if other != resource]
        if _can_group_by(resource, cluster) and all(_settles(cluster.inventory, resource, each) for each in others):
            return cluster.spelling(resource.name)
    return None


def _can_group_by(resource: Resource, cluster: Cluster) -> bool:
    inventory = cluster.inventory
    if resource.type not in _GROUP_TYPES or resource.name in inventory.table.indirect:
        return False
    is_usable = cluster.reads_alike(resource) and not cluster.forbids(resource.name)
    return is_usable and len(inventory.index(resource).buckets) <= MOST_VALUES


@functools.lru_cache(maxsize=8)
def _settles(inventory: Inventory, finer: Resource, coarser: Resource) -> bool:
    if finer.type is ResourceType.ARRAY:
        return False
    seen: Dict[object, object] = {}
    pairs = zip(inventory.values(finer), inventory.values(coarser))
    return all(seen.setdefault(value, other) == other for value, other in pairs if other is not None)
