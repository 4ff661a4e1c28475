"""Vnodes as they are at this moment, for the guard."""

import functools
from typing import Callable, Optional, Tuple

from nodefilter.conditions import NAMING_RESOURCES, Resource, host_sum
from nodefilter.values import Value
from placement.planner.placed import HOST
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import follow

# Gives a vnode's resource as text, from the server itself.
ReadVnode = Callable[[str, str], Optional[str]]

# PBS is slow to show a hook a vnode. So the vnodes of a job with more chunks are not read for their names alone.
_MOST_READ_FOR_NAMES = 1000


class LiveVnodes:
    """Values come from the server. The snapshot says which vnodes share a host, and for a large job its name."""

    def __init__(self, read: ReadVnode, inventory: Inventory, chunks: int = 1) -> None:
        self._read = read
        self._inventory = inventory
        self._from_snapshot = NAMING_RESOURCES if chunks > _MOST_READ_FOR_NAMES else ()
        self.value = functools.lru_cache(maxsize=None)(self._value)

    def _value(self, vnode: str, resource: Resource) -> Optional[Value]:
        position = self._inventory.position_of(vnode) if resource.name in self._from_snapshot else None
        if position is not None:
            return self._inventory.values(resource)[position]
        if not resource.whole_host:
            return self._owned(vnode, resource)[1]
        on_host = self._inventory.index(HOST).buckets.get(self.value(vnode, HOST), ())
        siblings = {vnode, *(self._inventory.table.names[position] for position in on_host)}
        return host_sum(dict(self._owned(sibling, resource) for sibling in siblings).values())

    def _owned(self, vnode: str, resource: Resource) -> Tuple[str, Optional[Value]]:
        owner, text = follow(vnode, lambda name: self._read(name, resource.name))
        return owner, resource.read(text) if text else None
