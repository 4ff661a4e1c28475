"""Pairing the vnodes that are proposed for a job with the job's chunks."""

from typing import Callable, Dict, List, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Resource
from nodefilter.values import ResourceType, Value, read_size
from placement.request.exec_vnode import Allotment, parse_exec_vnode

from .chunks import PlannedChunk

HOST = Resource("host", ResourceType.STRING)

# Gives a vnode's value of a resource, as it is now.
ValueOn = Callable[[str, Resource], Optional[Value]]


@attr.frozen
class Placed:
    """One chunk of a job. `given` has the amounts that it gets, and is empty if PBS will take them from the select."""

    planned: PlannedChunk
    vnodes: Tuple[str, ...]
    given: Dict[str, float]


@attr.frozen
class Placement:
    """A job's chunks, each with the vnodes that are proposed for it.

    Unless it is `in_order`, nobody knows which chunk would run where, so each is paired with every vnode.
    """

    chunks: Sequence[Placed]
    in_order: bool


def pair_up(exec_vnode: str, counts: Sequence[int], chunks: Sequence[PlannedChunk], value: ValueOn) -> Placement:
    """Pair the vnodes of an `exec_vnode` with the job's chunks.

    `counts` has how many chunks each specification stands for. `qrun -H` may give any other number.
    """
    groups = parse_exec_vnode(exec_vnode)
    if len(groups) > sum(counts):
        groups = _without_exclusive_extras(groups, value)
    if len(groups) != sum(counts):
        vnodes = tuple(each.vnode for group in groups for each in group)
        return Placement([Placed(planned, vnodes, {}) for planned in chunks], in_order=False)
    owners = [planned for planned, count in zip(chunks, counts) for _ in range(count)]
    placed = []
    for planned, group in zip(owners, groups):
        placed.append(Placed(planned, tuple(each.vnode for each in group), amounts_of(group)))
    return Placement(placed, in_order=True)


def amounts_of(allotments: Sequence[Allotment]) -> Dict[str, float]:
    """Sum what the vnodes give of each resource."""
    amounts: Dict[str, float] = {}
    for allotment in allotments:
        for name, text in allotment.resources.items():
            amounts[name] = amounts.get(name, 0) + (read_size(text) or 0)
    return amounts


def _without_exclusive_extras(groups: List[List[Allotment]], value: ValueOn) -> List[List[Allotment]]:
    """For `exclhost` the scheduler also lists a host's unused vnodes, with no resources. No chunk runs there."""
    used_hosts = {value(group[0].vnode, HOST) for group in groups if group[0].resources}

    def is_extra(group: List[Allotment]) -> bool:
        return len(group) == 1 and not group[0].resources and value(group[0].vnode, HOST) in used_hosts

    return [group for group in groups if not is_extra(group)]
