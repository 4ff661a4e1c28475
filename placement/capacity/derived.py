"""A derived group: for `place=group=`, one resource of ours that stands for several of the site's."""

import functools
import hashlib
import json
from typing import Dict, Iterator, List, Optional, Tuple

import attr

from nodefilter.errors import Error
from placement.request.chunk_filter import ChunkFilter
from placement.request.same import candidates
from placement.vnodes.bitset import VnodeSet
from placement.vnodes.inventory import Inventory

from .cluster import Cluster
from .fit import Budget, GaveUp

# In each cycle the scheduler walks all vnodes once for each value of a group, which plain jobs would notice.
MOST_VALUES = 512
_STEPS = 8 * MOST_VALUES
_UNSET = ""

# Resources and their values, in turn.
_Key = Tuple[str, ...]
_Sets = List[Tuple[_Key, VnodeSet]]


@attr.frozen
class DerivedGroup:
    """The rule by which one resource of ours groups vnodes in place of several of the site's.

    Vnodes share a value if they agree on all of the resources in `same`, and on one of those in `topology`. If the
    group keeps alternatives `apart`, they must also match the same one of those.
    """

    same: Tuple[str, ...]
    topology: Tuple[str, ...] = ()
    apart: Tuple[ChunkFilter, ...] = ()


@functools.lru_cache(maxsize=8)
def values_of(group: DerivedGroup, cluster: Cluster) -> Optional[Dict[str, VnodeSet]]:
    """Return each value of a derived group, with the vnodes that have it.

    The result is None if there are too many values, or if a resource that the group names has been deleted.
    """
    inventory = cluster.inventory
    budget = Budget(_STEPS)
    sets: _Sets = [((), inventory.all)]
    try:
        if group.apart:
            sets = [((ascii(attr.astuple(each)),), cluster.matched(each)) for each in group.apart]
        for name in group.same:
            sets = [each for each in _divided(sets, name, inventory, budget) if each[0][-1] != _UNSET]
        if group.topology:
            # As in PBS, the vnodes that lack a resource of the topology form a set too.
            sets = [each for name in group.topology for each in _divided(sets, name, inventory, budget)]
    except (GaveUp, Error):
        return None
    return {_value(key): vnodes for key, vnodes in sets} if len(sets) <= MOST_VALUES else None


def _divided(sets: _Sets, name: str, inventory: Inventory, budget: Budget) -> Iterator[Tuple[_Key, VnodeSet]]:
    resource = inventory.schema.find(name)
    for key, among in sets:
        unset = among
        for text, vnodes in candidates(inventory, resource, among) if resource else ():
            budget.spend()
            unset &= ~vnodes
            if vnodes & among:
                yield (*key, name, text), vnodes & among
        if unset:
            yield (*key, name, _UNSET), unset


def _value(key: _Key) -> str:
    return "g" + hashlib.sha256(json.dumps(key).encode()).hexdigest()[:9]
