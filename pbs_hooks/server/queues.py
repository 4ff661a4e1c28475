"""Which vnodes and defaults each queue has, from what PBS says."""

import collections
import re
from typing import DefaultDict, Dict, Iterator, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.values import Number, ResourceType, read_number, read_size
from pbs_hooks.names import CAP_KEY, DEFAULT_PARTITION, RESOURCES
from placement.capacity.cluster import RESERVING, UNROUTED
from placement.capacity.limits import EVERYONE, ON_QUEUED
from placement.capacity.queues import Limit, Queue
from placement.vnodes.bitset import NO_VNODES, VnodeSet, union
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Column

from .calendars import takes_of
from .pbsnodes import Nodes, is_on, list_items, section
from .qmgr import Objects, ServerSettings
from .times import read_time
from .vnode_attributes import vnodes_by

_LIMIT = re.compile(r"\[([^][=]+)=([^][]+)\]")
# Attributes that hold one number, each with whose limit that is.
_PLAIN_LIMITS = {"max_user_res": "u:PBS_GENERIC", "max_group_res": "g:PBS_GENERIC", "resources_available": EVERYONE}
_ON_RUNNING = ("max_run_res", *_PLAIN_LIMITS)


def queues_of(nodes: Nodes, settings: ServerSettings, inventory: Inventory, reservations: Objects) -> Dict[str, Queue]:
    """With the default queue also under "", one for any other under `UNROUTED`, and one under `RESERVING`."""
    tied = vnodes_by("queue", nodes, inventory)
    untied = inventory.all & ~union(tied.values())
    partitions = vnodes_by("partition", nodes, inventory)
    # PBS shows the name of the default scheduler's partition only on vnodes and queues that are reserved.
    partitions.pop(DEFAULT_PARTITION, None)
    partitions[DEFAULT_PARTITION] = inventory.all & ~union(partitions.values())
    queues = {UNROUTED: _queue("", inventory.all, settings, {})}
    reservable = untied & ~inventory.with_attribute("resv_enable", "false")
    queues[RESERVING] = attr.evolve(queues[UNROUTED], vnodes=reservable)
    for name, attributes in settings.queues.items():
        # A queue with vnodes tied to it uses only those, and any other queue only the untied ones.
        vnodes = tied.get(name, untied) & partitions.get(attributes.get("partition", DEFAULT_PARTITION), NO_VNODES)
        queues[name] = _queue(name, vnodes, settings, attributes)

    for reservation, vnodes in vnodes_by("resv", nodes, inventory).items():
        name = reservation.partition(".")[0]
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


def _reached(router: Queue, queues: Mapping[str, Queue]) -> VnodeSet:
    anywhere = queues[UNROUTED]
    vnodes = NO_VNODES
    for name in router.routes:
        destination = queues.get(name, anywhere)
        vnodes |= anywhere.vnodes if destination.routes else destination.vnodes
    return vnodes


def _shares(resv_nodes: str, inventory: Inventory) -> Dict[str, Column]:
    held: DefaultDict[Tuple[str, int], Number] = collections.defaultdict(int)
    for position, amounts in takes_of(resv_nodes, inventory):
        for name, amount in amounts.items():
            held[name, position] += amount
    columns: Dict[str, Column] = {}
    for (name, position), amount in held.items():
        columns.setdefault(name, {}).setdefault(str(amount), []).append(position)
    return columns


def _queue(name: str, vnodes: VnodeSet, settings: ServerSettings, own: Mapping[str, str]) -> Queue:
    server = settings.server
    attributes = {"default_chunk.ncpus": "1", **server, **own}
    is_grouping = is_on(server, "node_group_enable")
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
        enabled=not name or is_on(own, "enabled"),
        priority=int(read_number(own.get("Priority", "0")) or 0),
        limits=[*_limits("", server, _ON_RUNNING), *_limits(name, own, _ON_RUNNING)],
        users=access_list(own, "acl_user"),
        user_groups=access_list(own, "acl_group"),
        from_route_only=is_on(own, "from_route_only"),
        queued_limits=[*_limits("", server, ON_QUEUED), *_limits(name, own, ON_QUEUED)],
        types=dict(_limited_types(attributes, settings)),
        started=not name or is_on(own, "started"),
        offers=[*_offers("", server, settings), *_offers(name, own, settings)],
    )


def _offers(queue: str, attributes: Mapping[str, str], settings: ServerSettings) -> Iterator[Sequence[str]]:
    """The strings and booleans in `resources_available`, without ours and those that users may not see."""
    available = section(attributes, "resources_available.")
    for spelling, definition in settings.resources.items():
        name = spelling.lower()
        is_hidden = name in RESOURCES or "i" in definition.get("flag", "")
        if name in available and not is_hidden and not ResourceType(definition["type"]).numeric:
            yield [queue, name, definition["type"], available[name]]


def _limited_types(attributes: Mapping[str, str], settings: ServerSettings) -> Iterator[Tuple[str, str]]:
    """Of the resources with a maximum or minimum that are no numbers."""
    limited = {*section(attributes, "resources_max."), *section(attributes, "resources_min.")}
    for name, definition in settings.resources.items():
        if name.lower() in limited and not ResourceType(definition["type"]).numeric:
            yield name.lower(), definition["type"]


def access_list(attributes: Mapping[str, str], name: str) -> Optional[Sequence[str]]:
    """None unless it is in force."""
    return list_items(attributes.get(f"{name}s", "")) if is_on(attributes, f"{name}_enable") else None


def _limits(queue: str, attributes: Mapping[str, str], names: Sequence[str]) -> Iterator[Limit]:
    # The period moves this one, and raises it for a job that needs more.
    user_cap = ("max_run_res", "ncpus", "u:PBS_GENERIC") if f"resources_available.{CAP_KEY}" in attributes else None
    for name in names:
        for resource, text in section(attributes, name + ".").items():
            entries = {_PLAIN_LIMITS[name]: text} if name in _PLAIN_LIMITS else limit_entries(text)
            for whose, written in entries.items():
                amount = read_size(written.strip())
                is_firm = (name, resource, whose) != user_cap and not _has_exceptions(whose, entries)
                if amount is not None:
                    yield Limit(queue, resource, whose, amount, name, is_firm)


def limit_entries(text: str) -> Dict[str, str]:
    """Read a limit such as [u:PBS_GENERIC=8],[g:staff=64] into each one's amount, under whose it is."""
    return {whose.replace('"', "").replace(" ", ""): amount for whose, amount in _LIMIT.findall(text)}


def _has_exceptions(whose: str, entries: Mapping[str, str]) -> bool:
    """Whether it is the limit of groups or of projects, and one of those has another."""
    return whose[:2] in ("g:", "p:") and any(other != whose and other[:2] == whose[:2] for other in entries)
