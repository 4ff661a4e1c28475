"""Which vnodes and defaults each queue has, from what PBS says."""

import itertools
import re
from typing import Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.values import ResourceType, read_number, read_size
from pbs_hooks.names import CAP_KEY
from placement.capacity.cluster import RESERVING, UNROUTED
from placement.capacity.limits import EVERYONE, ON_QUEUED
from placement.capacity.queues import Limit, Queue
from placement.planner.placed import amounts_of
from placement.request.exec_vnode import Allotment, parse_exec_vnode
from placement.vnodes.bitset import NO_VNODES, VnodeSet, mask_of
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Column

from .pbsnodes import Nodes, list_items, section
from .qmgr import Objects, ServerSettings
from .times import read_time

# PBS gives this name to the default scheduler's partition, and shows it on vnodes and queues that are reserved.
_DEFAULT_PARTITION = "pbs-default"
_LIMIT = re.compile(r"\[([^][=]+)=([^][]+)\]")
# Attributes that hold one number, each with whose limit that is.
_PLAIN_LIMITS = {"max_user_res": "u:PBS_GENERIC", "max_group_res": "g:PBS_GENERIC", "resources_available": EVERYONE}
_ON_RUNNING = ("max_run_res", *_PLAIN_LIMITS)


def queues_of(nodes: Nodes, settings: ServerSettings, inventory: Inventory, reservations: Objects) -> Dict[str, Queue]:
    """With the default queue also under "", one for any other under `UNROUTED`, and one under `RESERVING`."""
    tied = _vnodes_by(nodes, inventory, "queue")
    partitions = _vnodes_by(nodes, inventory, "partition")
    partitions[_DEFAULT_PARTITION] = partitions.get("", NO_VNODES) | partitions.get(_DEFAULT_PARTITION, NO_VNODES)
    queues = {UNROUTED: _queue("", inventory.all, settings, {})}
    reservable = tied.get("", NO_VNODES) & ~inventory.with_attribute("resv_enable", "false")
    queues[RESERVING] = attr.evolve(queues[UNROUTED], vnodes=reservable)
    for name, attributes in settings.queues.items():
        # A queue with vnodes tied to it uses only those, and any other queue only the untied ones.
        vnodes = tied.get(name, tied.get("", NO_VNODES))
        vnodes &= partitions.get(attributes.get("partition", _DEFAULT_PARTITION), NO_VNODES)
        queues[name] = _queue(name, vnodes, settings, attributes)

    for reservation, vnodes in _vnodes_by(nodes, inventory, "resv").items():
        name = reservation.partition(".")[0]
        if name:
            attributes = reservations.get(reservation, {})
            queues[name] = attr.evolve(
                queues[UNROUTED],
                name=name,
                vnodes=vnodes,
                reserved=True,
                shares=_shares(attributes.get("resv_nodes", ""), inventory),
                begins=read_time(attributes.get("reserve_start")) or 0,
            )

    for name, queue in list(queues.items()):
        if queue.routes:
            queues[name] = attr.evolve(queue, vnodes=_reached(queue, queues))
    default = settings.server.get("default_queue", "")
    if default in queues:
        queues[""] = queues[default]
    return queues


def _vnodes_by(nodes: Nodes, inventory: Inventory, key: str) -> Dict[str, VnodeSet]:
    """The vnodes for each item of an attribute, and under "" those without it."""
    positions: Column = {}
    for position, name in enumerate(inventory.table.names):
        for item in nodes[name].get(key, "").split(","):
            positions.setdefault(item.strip(), []).append(position)
    return {item: mask_of(each, inventory.size) for item, each in positions.items()}


def _reached(router: Queue, queues: Mapping[str, Queue]) -> VnodeSet:
    anywhere = queues[UNROUTED]
    vnodes = NO_VNODES
    for name in router.routes:
        destination = queues.get(name, anywhere)
        vnodes |= anywhere.vnodes if destination.routes else destination.vnodes
    return vnodes


def _shares(resv_nodes: str, inventory: Inventory) -> Dict[str, Column]:
    columns: Dict[str, Column] = {}
    by_vnode: Dict[str, List[Allotment]] = {}
    for allotment in itertools.chain.from_iterable(parse_exec_vnode(resv_nodes)):
        by_vnode.setdefault(allotment.vnode, []).append(allotment)
    for vnode, allotments in by_vnode.items():
        position = inventory.position_of(vnode)
        if position is None:
            continue
        for name, amount in amounts_of(allotments).items():
            columns.setdefault(name, {}).setdefault(str(amount), []).append(position)
    return columns


def _queue(name: str, vnodes: VnodeSet, settings: ServerSettings, own: Mapping[str, str]) -> Queue:
    server = settings.server
    attributes = {"default_chunk.ncpus": "1", **server, **own}
    is_grouping = server.get("node_group_enable", "").lower() == "true"
    is_routing = own.get("queue_type", "e").lower().startswith("r")
    return Queue(
        vnodes,
        section(attributes, "default_chunk."),
        name,
        defaults=section(attributes, "resources_default."),
        most=section(attributes, "resources_max."),
        least=section(attributes, "resources_min."),
        groups=list_items(attributes.get("node_group_key", "").lower()) if is_grouping else (),
        routes=list_items(own.get("route_destinations", "")) if is_routing else (),
        enabled=not name or own.get("enabled", "").lower() == "true",
        priority=int(read_number(own.get("Priority", "0")) or 0),
        limits=[*_limits("", server, _ON_RUNNING), *_limits(name, own, _ON_RUNNING)],
        users=_access_list(own, "acl_user"),
        user_groups=_access_list(own, "acl_group"),
        from_route_only=own.get("from_route_only", "").lower() == "true",
        queued_limits=[*_limits("", server, ON_QUEUED), *_limits(name, own, ON_QUEUED)],
        types=dict(_limited_types(attributes, settings)),
        started=not name or own.get("started", "").lower() == "true",
    )


def _limited_types(attributes: Mapping[str, str], settings: ServerSettings) -> Iterator[Tuple[str, str]]:
    """Of the resources with a maximum or minimum that are no numbers."""
    limited = {*section(attributes, "resources_max."), *section(attributes, "resources_min.")}
    for name, definition in settings.resources.items():
        if name.lower() in limited and not ResourceType(definition["type"]).numeric:
            yield name.lower(), definition["type"]


def _access_list(attributes: Mapping[str, str], name: str) -> Optional[Sequence[str]]:
    is_in_force = attributes.get(f"{name}_enable", "").lower() == "true"
    return list_items(attributes.get(f"{name}s", "")) if is_in_force else None


def _limits(queue: str, attributes: Mapping[str, str], names: Sequence[str]) -> Iterator[Limit]:
    # The period moves this one, and raises it for a job that needs more.
    user_cap = ("max_run_res", "ncpus", "u:PBS_GENERIC") if f"resources_available.{CAP_KEY}" in attributes else None
    for name in names:
        for resource, text in section(attributes, name + ".").items():
            entries = {_PLAIN_LIMITS[name]: text} if name in _PLAIN_LIMITS else _entries(text)
            for whose, written in entries.items():
                amount = read_size(written.strip())
                is_firm = (name, resource, whose) != user_cap and not _has_exceptions(whose, entries)
                if amount is not None:
                    yield Limit(queue, resource, whose, amount, name, is_firm)


def _entries(text: str) -> Dict[str, str]:
    """From text such as [u:PBS_GENERIC=8],[g:staff=64]."""
    return {whose.replace('"', "").replace(" ", ""): amount for whose, amount in _LIMIT.findall(text)}


def _has_exceptions(whose: str, entries: Mapping[str, str]) -> bool:
    """Whether it is the limit of groups or of projects, and one of those has another."""
    return whose[:2] in ("g:", "p:") and any(other != whose and other[:2] == whose[:2] for other in entries)
