"""The attributes of vnodes that placing a job depends on, beside their resources and their state."""

from typing import Dict, List

from placement.vnodes.bitset import NO_VNODES, VnodeSet, mask_of
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import ALIASES, Column

from .pbsnodes import AVAILABLE, Nodes, list_items

# With the value that PBS gives each.
_DEFAULTS = {"resv_enable": "true", "no_multinode_jobs": "false", "sharing": "default_shared"}

# For each attribute, the names of the vnodes with each value other than the default.
Attributes = Dict[str, Dict[str, List[str]]]


def vnodes_by(key: str, nodes: Nodes, inventory: Inventory) -> Dict[str, VnodeSet]:
    """Find the vnodes that have each item of an attribute, which may be a list."""
    if not any(key in attributes for attributes in nodes.values()):
        return {}
    column: Column = {}
    for position, name in enumerate(inventory.table.names):
        column.setdefault(nodes[name].get(key, ""), []).append(position)
    items: Dict[str, VnodeSet] = {}
    for text, positions in column.items():
        vnodes = mask_of(positions, inventory.size)
        for item in list_items(text):
            items[item] = items.get(item, NO_VNODES) | vnodes
    return items


def attributes_of(nodes: Nodes) -> Attributes:
    """Collect the vnodes' further names, and the attributes that are not at PBS's default."""
    found: Attributes = {ALIASES: _aliases(nodes)}
    for key, default in _DEFAULTS.items():
        for name, attributes in nodes.items():
            value = attributes.get(key, default).lower()
            if value != default:
                found.setdefault(key, {}).setdefault(value, []).append(name)
    return found


def _aliases(nodes: Nodes) -> Dict[str, List[str]]:
    """A MoM may serve many hosts. Its name stands for that of its own vnode, which PBS lists first."""
    first: Dict[str, str] = {}
    for name, attributes in nodes.items():
        for mom in list_items(attributes.get("Mom", "")):
            first.setdefault(mom, name)
    aliases = {}
    for mom, name in first.items():
        host = nodes[name].get(AVAILABLE + "host", name)
        others = [mom] if host == name else sorted({mom, name, host})
        for each in others:
            if "[" not in each and not each == host == name:
                aliases[each] = [name]
    return aliases
