"""Leaving `pbs.same` to the scheduler, as `place=group=`. Only it knows its calendar, priorities and preemption."""

import contextlib
import functools
from typing import Dict, FrozenSet, Optional, Sequence, Set, Tuple

from nodefilter.conditions import Resource, Same
from nodefilter.values import ResourceType
from placement.capacity.cluster import Cluster
from placement.capacity.fit import Budget, GaveUp
from placement.vnodes.inventory import Inventory

from .chunks import ChunkSpec, PlannedChunk
from .context import Context
from .defaults import contested
from .search import EVER, Goal, Search

# In each cycle the scheduler walks all vnodes once for each value, which plain jobs would notice.
_MOST_VALUES = 512
_BUDGET = 10_000


def group_for(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context) -> Optional[str]:
    """The resource to group the job by, as the server spells it, or None if we have to bind the job ourselves.

    The scheduler lets a job that fits no group span several. So this is only for a job that is known to fit one.
    """
    cluster = context.cluster
    same = _same_throughout(specs, cluster)
    if not same or not _is_place_known(context) or contested(specs, context):
        return None
    search = Search(specs, job_wide, context)
    # A group= of ours takes the place of the owner's and of node_group_key, unless the job is too large for those.
    if context.groups and _reaches(search, Goal(in_a_group=True)):
        topology = [cluster.inventory.schema.find(name) for name in context.groups]
        return _finest(same, topology[0], cluster) if len(topology) == 1 else None
    group = _finest(same, None, cluster)
    return group if group and _reaches(search, EVER) else None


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
        if spec.ranks or any(len(alternatives) > 1 for alternatives in resolved):
            return frozenset()
        named.add(frozenset(same for (only,) in resolved for same in only.same))
    return frozenset(same.resource for same in named.pop()) if len(named) == 1 else frozenset()


def _reaches(search: Search, goal: Goal) -> bool:
    with contextlib.suppress(GaveUp):
        return search.run(Budget(_BUDGET), goal) is not None
    return False


def _finest(same: FrozenSet[Resource], topology: Optional[Resource], cluster: Cluster) -> Optional[str]:
    """One of these resources that settles all the others, as a switch does if it serves only one model."""
    every = sorted({*same, *([topology] if topology else [])}, key=lambda resource: resource.name)
    for resource in every:
        others = [other for other in every if other != resource]
        if _can_group_by(resource, cluster) and all(_settles(cluster.inventory, resource, each) for each in others):
            return cluster.inventory.table.definitions[resource.name].spelling or resource.name
    return None


def _can_group_by(resource: Resource, cluster: Cluster) -> bool:
    inventory = cluster.inventory
    if resource.type not in (ResourceType.STRING, ResourceType.ARRAY) or resource.name in inventory.table.indirect:
        return False
    is_usable = cluster.reads_alike(resource) and not cluster.forbids(resource.name)
    return is_usable and len(inventory.index(resource).buckets) <= _MOST_VALUES


@functools.lru_cache(maxsize=8)
def _settles(inventory: Inventory, finer: Resource, coarser: Resource) -> bool:
    if finer.type is ResourceType.ARRAY:
        return False
    seen: Dict[object, object] = {}
    pairs = zip(inventory.values(finer), inventory.values(coarser))
    return all(seen.setdefault(value, other) == other for value, other in pairs if other is not None)
