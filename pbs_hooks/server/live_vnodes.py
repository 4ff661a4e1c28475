"""Vnodes as they are at this moment, for the guard."""

import functools
from typing import Callable, Optional, Tuple

from nodefilter.conditions import Resource, host_sum
from nodefilter.values import Value
from placement.planner.placed import HOST
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import follow

# Gives a vnode's resource as text, from the server itself.
ReadVnode = Callable[[str, str], Optional[str]]


class LiveVnodes:
    """Reads the resources of vnodes from the server, and remembers each answer.

    Call `value(vnode, resource)` for a value. Only the list of which vnodes share a host comes from the snapshot.
    """

    def __init__(self, read: ReadVnode, inventory: Inventory) -> None:
        self._read = read
        self._inventory = inventory
        self.value = functools.lru_cache(maxsize=None)(self._value)

    def _value(self, vnode: str, resource: Resource) -> Optional[Value]:
        if not resource.whole_host:
            return self._owned(vnode, resource)[1]
        on_host = self._inventory.index(HOST).buckets.get(self.value(vnode, HOST), ())
        siblings = {vnode, *(self._inventory.table.names[position] for position in on_host)}
        return host_sum(dict(self._owned(sibling, resource) for sibling in siblings).values())

    def _owned(self, vnode: str, resource: Resource) -> Tuple[str, Optional[Value]]:
        owner, text = follow(vnode, lambda name: self._read(name, resource.name))
        return owner, resource.read(text) if text else None
