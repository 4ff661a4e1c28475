"""What changes on vnodes while their resources stay: their load, and our tags."""

from typing import Dict, Mapping, Optional, Sequence

import attr

from nodefilter.values import Value
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.request.terms import TAG_KEY
from placement.tags.groups import GROUPS
from placement.tags.tagging import Tagging
from placement.vnodes.bitset import VnodeSet, mask_of
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Column

from .calendars import NO_WORK, Work, amount_in, calendar_of, consumables
from .outages import outages_of
from .pbsnodes import AVAILABLE, Nodes, section
from .usage import usage_of
from .vnode_attributes import vnodes_by

_ASSIGNED = "resources_assigned."
OUR_ARRAYS = tuple(AVAILABLE + name for name in (TAG_KEY, *GROUPS))


def tagging_of(nodes: Nodes, inventory: Inventory) -> Tagging:
    """Read which vnodes have each of our tags and derived groups."""
    arrays = {name: vnodes_by(AVAILABLE + name, nodes, inventory) for name in (TAG_KEY, *GROUPS)}
    return Tagging(arrays.pop(TAG_KEY), arrays)


def idle_vnodes(nodes: Nodes, inventory: Inventory) -> VnodeSet:
    """Find the vnodes that are free and have no core assigned."""
    listed = enumerate(map(nodes.__getitem__, inventory.table.names))
    idle = (position for position, own in listed if _is_free(own) and own.get(_ASSIGNED + "ncpus", "0") == "0")
    return mask_of(idle, inventory.size)


def _is_free(attributes: Mapping[str, str]) -> bool:
    return attributes.get("state", "free") == "free"


def load_with(nodes: Nodes, cluster: Cluster, work: Work = NO_WORK) -> Load:
    """Work out how busy the nodes are.

    Without the server's `work`, nobody knows when a busy vnode comes free, or what its users have running.
    """
    inventory = cluster.inventory
    assigned = {}
    for position, name in enumerate(inventory.table.names):
        if _is_free(nodes[name]):
            assigned[position] = section(nodes[name], _ASSIGNED)
    columns = {name: _left(name, values, assigned) for name, values in consumables(inventory).items()}
    return Load(
        free=Inventory(attr.evolve(inventory.table, columns=columns)),
        available=mask_of(assigned, inventory.size),
        idle=idle_vnodes(nodes, inventory),
        calendar=calendar_of(nodes, cluster, work),
        usage=usage_of(work, cluster),
        outages=outages_of(nodes, inventory, work),
    )


def _left(name: str, values: Sequence[Optional[Value]], assigned: Dict[int, Dict[str, str]]) -> Column:
    column: Column = {}
    for position, amounts in assigned.items():
        has = values[position]
        if isinstance(has, (int, float)):
            left = max(0, has - amount_in(amounts.get(name, "0")))
            column.setdefault(str(left), []).append(position)
    return column
