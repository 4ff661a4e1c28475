"""What changes on vnodes while their resources stay: their load, and our marks and tags."""

from typing import Dict, List, Optional

import attr

from nodefilter.conditions import Resource
from nodefilter.errors import Error
from placement.capacity.calendar import Calendar
from placement.capacity.load import Load
from placement.marks.marking import Marking
from placement.request.terms import READY_KEY, TAG_KEY, is_group, is_mark
from placement.vnodes.bitset import NO_VNODES, VnodeSet, mask_of
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Column

from .calendars import Work, calendar_of
from .pbsnodes import AVAILABLE, Nodes, list_items, section

_ASSIGNED = "resources_assigned."
_OURS = AVAILABLE + "nf_"


def marking_of(nodes: Nodes, inventory: Inventory) -> Marking:
    having: Dict[str, List[int]] = {}
    arrays: Dict[str, Column] = {}
    for position, vnode in enumerate(inventory.table.names):
        for key, text in nodes[vnode].items():
            if not key.startswith(_OURS):
                continue
            if text == "True":
                having.setdefault(key[len(AVAILABLE) :], []).append(position)
            else:
                arrays.setdefault(key[len(AVAILABLE) :], {}).setdefault(text, []).append(position)
    marks = {name: mask_of(positions, inventory.size) for name, positions in having.items() if is_mark(name)}
    tags = _by_item(arrays.get(TAG_KEY, {}), inventory)
    groups = {name: _by_item(column, inventory) for name, column in arrays.items() if is_group(name)}
    return Marking(mask_of(having.get(READY_KEY, ()), inventory.size), marks, tags, groups)


def _by_item(column: Column, inventory: Inventory) -> Dict[str, VnodeSet]:
    items: Dict[str, VnodeSet] = {}
    for text, positions in column.items():
        vnodes = mask_of(positions, inventory.size)
        for item in list_items(text):
            items[item] = items.get(item, NO_VNODES) | vnodes
    return items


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
