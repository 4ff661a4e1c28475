"""A derived group: for `place=group=`, one resource of ours that stands for several of the site's."""

import functools
import hashlib
import json
from typing import Dict, Iterator, List, Optional, Tuple

import attr

from placement.request.same import candidates
from placement.vnodes.bitset import VnodeSet
from placement.vnodes.inventory import Inventory

# In each cycle the scheduler walks all vnodes once for each value of a group, which plain jobs would notice.
MOST_VALUES = 512

_Sets = List[Tuple[Tuple[str, ...], VnodeSet]]


@attr.frozen
class DerivedGroup:
    """Vnodes share a value if they agree on all of the resources `same`, and on one of those of the `topology`."""

    same: Tuple[str, ...]
    topology: Tuple[str, ...] = ()


@functools.lru_cache(maxsize=8)
def values_of(group: DerivedGroup, inventory: Inventory) -> Optional[Dict[str, VnodeSet]]:
    """Each with its vnodes. None if there are too many."""
    sets: Optional[_Sets] = [((), inventory.all)]
    for name in group.same:
        sets = _limited(_divided(sets or [], name, inventory, keep_unset=False))
    if sets and group.topology:
        # As in PBS, the vnodes that lack a resource of the topology form a set too.
        whole = sets
        sets = _limited(each for name in group.topology for each in _divided(whole, name, inventory, keep_unset=True))
    return {_value(key): vnodes for key, vnodes in sets} if sets else None


def _limited(sets: Iterator[Tuple[Tuple[str, ...], VnodeSet]]) -> Optional[_Sets]:
    kept = []
    for each in sets:
        kept.append(each)
        if len(kept) > MOST_VALUES:
            return None
    return kept


def _divided(
    sets: _Sets, name: str, inventory: Inventory, keep_unset: bool
) -> Iterator[Tuple[Tuple[str, ...], VnodeSet]]:
    resource = inventory.schema.find(name)
    for key, among in sets:
        unset = among
        for text, vnodes in candidates(inventory, resource, among) if resource else ():
            unset &= ~vnodes
            if vnodes & among:
                yield (*key, name, text), vnodes & among
        if unset and keep_unset:
            yield (*key, name), unset


def _value(key: Tuple[str, ...]) -> str:
    return "g" + hashlib.sha256(json.dumps(key).encode()).hexdigest()[:9]
