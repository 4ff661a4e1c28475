"""What changes on vnodes while their resources stay: their load, and our tags."""

from typing import Dict, Optional

import attr

from nodefilter.conditions import Resource
from nodefilter.errors import Error
from placement.capacity.calendar import Calendar
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.request.terms import TAG_KEY
from placement.tags.groups import GROUPS
from placement.tags.tagging import Tagging
from placement.vnodes.bitset import NO_VNODES, VnodeSet, mask_of
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Column

from .calendars import Work, calendar_of
from .pbsnodes import AVAILABLE, Nodes, list_items, section
from .usage import usage_of

_ASSIGNED = "resources_assigned."
OUR_ARRAYS = tuple(AVAILABLE + name for name in (TAG_KEY, *GROUPS))


def tagging_of(nodes: Nodes, inventory: Inventory) -> Tagging:
    arrays: Dict[str, Dict[str, VnodeSet]] = {}
    for name in (TAG_KEY, *GROUPS):
        column: Column = {}
        for position, vnode in enumerate(inventory.table.names):
            column.setdefault(nodes[vnode].get(AVAILABLE + name, ""), []).append(position)
        arrays[name] = _by_item(column, inventory)
    return Tagging(arrays.pop(TAG_KEY), arrays)


def _by_item(column: Column, inventory: Inventory) -> Dict[str, VnodeSet]:
    items: Dict[str, VnodeSet] = {}
    for text, positions in column.items():
        vnodes = mask_of(positions, inventory.size)
        for item in list_items(text):
            items[item] = items.get(item, NO_VNODES) | vnodes
    return items


def load_with(nodes: Nodes, cluster: Cluster, work: Work) -> Load:
    """With the calendar of the server's `work`, and what its users have running."""
    calendar = calendar_of(nodes, cluster.inventory, work, cluster)
    return attr.evolve(load_of(nodes, cluster.inventory, calendar), usage=usage_of(work, cluster))


def load_of(nodes: Nodes, inventory: Inventory, calendar: Optional[Calendar] = None) -> Load:
    """Without a `calendar`, nobody knows when a busy vnode comes free."""
    assigned = {}
    for position, name in enumerate(inventory.table.names):
        if nodes[name].get("state", "free") == "free":
            assigned[position] = section(nodes[name], _ASSIGNED)
    idle = [position for position, amounts in assigned.items() if amounts.get("ncpus", "0") == "0"]
    columns = {}
    for name, definition in inventory.table.definitions.items():
        if definition.consumable and name in inventory.table.columns:
            columns[name] = _left(Resource(name, definition.type), assigned, inventory)
    free = Inventory(attr.evolve(inventory.table, columns=columns))
    calendar = calendar or calendar_of(nodes, inventory, Work())
    return Load(free, mask_of(assigned, inventory.size), mask_of(idle, inventory.size), calendar)


def _left(resource: Resource, assigned: Dict[int, Dict[str, str]], inventory: Inventory) -> Column:
    values = inventory.values(resource)
    column: Column = {}
    for position, amounts in assigned.items():
        has = values[position]
        if isinstance(has, (int, float)):
            left = max(0, has - _amount(resource, amounts.get(resource.name, "0")))
            column.setdefault(str(left), []).append(position)
    return column


def _amount(resource: Resource, text: str) -> float:
    try:
        amount = resource.read(text)
    except Error:
        return 0  # Another vnode's, written as @owner.
    return amount if isinstance(amount, (int, float)) else 0
