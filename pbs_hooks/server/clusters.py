"""Building a cluster and its load from what PBS prints."""

import functools
import operator
from typing import AbstractSet, Callable, Dict, Optional, Set, Tuple

import attr

from nodefilter.conditions import Resource
from nodefilter.errors import Error
from nodefilter.values import ResourceType
from placement.capacity.cluster import UNROUTED, Cluster
from placement.capacity.load import Load
from placement.capacity.queues import Queue
from placement.request.select import TAG_KEY
from placement.vnodes.bitset import mask_of
from placement.vnodes.definitions import Definition
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Column, tabulate

from .exec_vnode import amounts_by_vnode
from .pbsnodes import AVAILABLE, Nodes, section
from .qmgr import Objects, ServerSettings

_ASSIGNED = "resources_assigned."


def cluster_of(
    nodes: Nodes,
    settings: ServerSettings,
    scheduled: Optional[AbstractSet[str]] = None,
    reservations: Optional[Objects] = None,
) -> Cluster:
    resources = {name.lower(): attributes for name, attributes in settings.resources.items()}
    # Flag i hides a resource from users, and a filter must not be a way to probe it.
    hidden = {name for name, attributes in resources.items() if "i" in attributes.get("flag", "")}
    left_out = {TAG_KEY, *hidden}
    vnodes = {
        name: {key: value for key, value in section(attributes, AVAILABLE).items() if key not in left_out}
        for name, attributes in nodes.items()
    }
    present = {key for values in vnodes.values() for key in values}
    declared = {
        name: _definition(attributes)
        for name, attributes in resources.items()
        if name not in left_out and (name in present or "h" in attributes.get("flag", ""))
    }
    inventory = Inventory(tabulate(vnodes, declared))
    if scheduled is not None:
        # The scheduler checks every boolean, listed or not.
        scheduled = {
            *scheduled,
            *(name for name, kind in inventory.schema.types.items() if kind is ResourceType.BOOLEAN),
        }
    return Cluster(inventory, scheduled, _queues(nodes, settings, inventory, reservations or {}), hidden)


def _definition(attributes: Dict[str, str]) -> Definition:
    flags = attributes.get("flag", "")
    return Definition(
        ResourceType(attributes["type"]), consumable="n" in flags, restricted="r" in flags or "h" not in flags
    )


def _where(nodes: Nodes, inventory: Inventory, test: Callable[[Dict[str, str]], object]) -> int:
    return mask_of((n for n, name in enumerate(inventory.table.names) if test(nodes[name])), inventory.size)


def _grouped(nodes: Nodes, inventory: Inventory, key: str) -> Dict[str, int]:
    """The vnodes for each item of an attribute, and under "" those without it."""
    positions: Column = {}
    for position, name in enumerate(inventory.table.names):
        for item in nodes[name].get(key, "").split(","):
            positions.setdefault(item.strip(), []).append(position)
    return {item: mask_of(each, inventory.size) for item, each in positions.items()}


def _queues(nodes: Nodes, settings: ServerSettings, inventory: Inventory, reservations: Objects) -> Dict[str, Queue]:
    tied, partitions = _grouped(nodes, inventory, "queue"), _grouped(nodes, inventory, "partition")
    queues = {UNROUTED: _queue("", inventory.all, settings.server, {})}
    for name, attributes in settings.queues.items():
        # A queue with vnodes tied to it uses only those, and any other queue only the untied ones.
        vnodes = tied.get(name, tied.get("", 0)) & partitions.get(attributes.get("partition", ""), 0)
        queues[name] = _queue(name, vnodes, settings.server, attributes)
    for reservation, vnodes in _grouped(nodes, inventory, "resv").items():
        name = reservation.partition(".")[0]
        shares = _shares(reservations.get(reservation, {}).get("resv_nodes", ""), inventory)
        own = attr.evolve(queues[UNROUTED], name=name, vnodes=vnodes, reserved=True, shares=shares)
        queues.update({name: own} if name else {})
    for name, queue in [(name, queue) for name, queue in queues.items() if queue.routes]:
        onward = (queues.get(each, queues[UNROUTED]) for each in queue.routes)
        reached = functools.reduce(operator.or_, (inventory.all if each.routes else each.vnodes for each in onward))
        queues[name] = attr.evolve(queue, vnodes=reached)
    default = settings.server.get("default_queue", "")
    return {**queues, **({"": queues[default]} if default in queues else {})}


def _shares(resv_nodes: str, inventory: Inventory) -> Dict[str, Column]:
    positions = {name: position for position, name in enumerate(inventory.table.names)} if resv_nodes else {}
    columns: Dict[str, Column] = {}
    for vnode, amounts in amounts_by_vnode(resv_nodes).items():
        for name, amount in amounts.items() if vnode in positions else ():
            columns.setdefault(name, {}).setdefault(str(amount), []).append(positions[vnode])
    return columns


def _queue(name: str, vnodes: int, server: Dict[str, str], own: Dict[str, str]) -> Queue:
    attributes = {"default_chunk.ncpus": "1", **server, **own}
    grouping = server.get("node_group_enable", "").lower() == "true"
    routing = own.get("queue_type", "e").lower().startswith("r")
    return Queue(
        vnodes,
        section(attributes, "default_chunk."),
        name,
        defaults=section(attributes, "resources_default."),
        most=section(attributes, "resources_max."),
        least=section(attributes, "resources_min."),
        groups=_items(attributes.get("node_group_key", "").lower() if grouping else ""),
        routes=_items(own.get("route_destinations", "") if routing else ""),
        enabled=not name or own.get("enabled", "").lower() == "true",
    )


def _items(text: str) -> Tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def tags_of(nodes: Nodes) -> Dict[str, Set[str]]:
    return {name: set(_items(attributes.get(AVAILABLE + TAG_KEY, ""))) for name, attributes in nodes.items()}


def load_of(nodes: Nodes, inventory: Inventory) -> Load:
    """Without the demand of waiting jobs."""
    available = _where(nodes, inventory, lambda node: node.get("state", "free") == "free")
    idle = available & _where(nodes, inventory, lambda node: node.get(_ASSIGNED + "ncpus", "0") == "0")
    assigned = [section(nodes[name], _ASSIGNED) for name in inventory.table.names]
    columns: Dict[str, Column] = {}
    for name, definition in inventory.table.definitions.items():
        resource = Resource(name, definition.type)
        for position, has in enumerate(inventory.values(resource) if definition.consumable else ()):
            if isinstance(has, (int, float)) and nodes[inventory.table.names[position]].get("state", "free") == "free":
                left = max(0, has - _amount(resource, assigned[position].get(name, "0")))
                columns.setdefault(name, {}).setdefault(str(left), []).append(position)
    return Load(Inventory(attr.evolve(inventory.table, columns=columns)), available, idle)


def _amount(resource: Resource, text: str) -> float:
    try:
        amount = resource.read(text)
    except Error:
        return 0  # Another vnode's, written as @owner.
    return amount if isinstance(amount, (int, float)) else 0
