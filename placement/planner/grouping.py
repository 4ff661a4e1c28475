"""Leaving `pbs.same` to the scheduler, as `place=group=`. Only it knows its calendar, priorities and preemption."""

import contextlib
import functools
from typing import Dict, FrozenSet, Mapping, Optional, Sequence, Set, Tuple, Union

from nodefilter.conditions import Resource, Rule, Same
from nodefilter.values import ResourceType
from placement.capacity.cluster import Cluster
from placement.capacity.derived import MOST_VALUES, DerivedGroup
from placement.capacity.fit import Budget, GaveUp
from placement.request.same import resource_name
from placement.vnodes.inventory import Inventory

from .chunks import ChunkSpec, PlannedChunk
from .context import Context
from .defaults import contested
from .partial import EVER, Goal
from .search import Search

_BUDGET = 10_000
_GROUP_TYPES = (ResourceType.STRING, ResourceType.ARRAY)

# A resource of the site's, as the server spells it, or one that we derive.
Group = Union[str, DerivedGroup]


def group_for(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context) -> Optional[Group]:
    """None if we have to bind the job ourselves.

    The scheduler lets a job that fits no group span several. So this is only for a job that is known to fit one.
    """
    cluster = context.cluster
    same = _same_throughout(specs, cluster)
    if not same or not _is_place_known(context) or contested(specs, context):
        return None
    # PBS is to refuse a group= of the owner's that is no string resource, so that one must stay.
    if any(cluster.type_of(name) not in _GROUP_TYPES for name in context.own_place.groups):
        return None
    search = Search(specs, job_wide, context)
    # A group= of ours takes the place of the owner's and of node_group_key, so it keeps to those if the job fits one.
    topology = tuple(context.groups) if context.groups and _reaches(search, Goal(in_a_group=True)) else ()
    if not topology and not _reaches(search, EVER):
        return None
    derived = DerivedGroup(tuple(sorted(map(resource_name, same))), topology)
    return _finest(derived, cluster) or derived


def resource_for(group: Optional[Group], derived: Mapping[str, DerivedGroup]) -> Optional[str]:
    """None for a derived group that is not on the vnodes."""
    if isinstance(group, DerivedGroup):
        return next((name for name, each in derived.items() if each == group), None)
    return group


def unbound(specs: Sequence[ChunkSpec]) -> Tuple[PlannedChunk, ...]:
    return tuple(PlannedChunk(number, spec.chunk, spec.filter) for number, spec in enumerate(specs))


def _is_place_known(context: Context) -> bool:
    """Once we have set `place`, the queue that the job is routed to can no longer give it its default."""
    if context.queue.reserved or context.run.reserved_from is not None:
        return False
    return bool(context.queue.name) and not context.queue.routes


def _same_throughout(specs: Sequence[ChunkSpec], cluster: Cluster) -> FrozenSet[Resource]:
    """The resources of `pbs.same`, if every chunk names the same ones and nothing else is to be chosen."""
    named: Set[FrozenSet[Same]] = set()
    for spec in set(specs):
        resolved = cluster.resolved(spec.filter)
        if spec.has_layout or any(len(each) > 1 or each[0].unlike for each in resolved):
            return frozenset()
        named.add(frozenset(same for (only,) in resolved for same in only.same))
    sames = named.pop()
    if named or any(same.rule is not Rule.SAME for same in sames):
        return frozenset()
    return frozenset(same.resource for same in sames)


def _reaches(search: Search, goal: Goal) -> bool:
    with contextlib.suppress(GaveUp):
        return search.run(Budget(_BUDGET), goal) is not None
    return False


def _finest(group: DerivedGroup, cluster: Cluster) -> Optional[str]:
    """One of its resources that settles all the others, as a switch does if it serves only one model."""
    if len(group.topology) > 1:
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
