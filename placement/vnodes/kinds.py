"""Sorting vnodes into kinds: those that are alike in their hardware and system resources."""

from typing import Dict, Iterable, List

from nodefilter.conditions import NAMING_RESOURCES, Resource
from nodefilter.values import ResourceType, format_size

from .bitset import VnodeSet, union
from .folding import runs
from .inventory import Inventory

# Equal nodes report unequal sizes. Only a gap of this factor between two sizes starts a new kind.
_SIZE_GAP = 1.03
HARDWARE = ("model", "ncpus", "mem", "ngpus")
# A resource named after one of these says where a vnode is, and not what it is.
_PLACES = ("switch", "rack", "chassis", "cabinet")
_FEW_VALUES = 16

# The vnodes that have each value of a resource, which is given as text. Numbers are in ascending order.
ByValue = Dict[str, VnodeSet]


def telling_values(inventory: Inventory) -> Dict[Resource, ByValue]:
    """Return the resources that tell kinds of vnodes apart, each with the vnodes that have each of its values.

    Hardware comes first, and may have any number of values. Any other resource counts only if it has few values, and
    does not name a vnode or say where it is.
    """
    columns = inventory.table.columns
    others = (name for name in sorted(columns) if name not in (*HARDWARE, *NAMING_RESOURCES) and not _is_a_place(name))
    telling = {}
    for name in [*filter(columns.__contains__, HARDWARE), *others]:
        resource = Resource(name, inventory.schema.types[name])
        if name in HARDWARE or len(columns[name]) <= _FEW_VALUES:
            telling[resource] = _by_value(inventory, resource)
    return {resource: by_value for resource, by_value in telling.items() if len(by_value) > 1}


def kinds_of(inventory: Inventory) -> Dict[str, VnodeSet]:
    """Sort the vnodes into kinds. Each has one kind, which is named by its values, as in `model=has, mem=512gb`."""
    kinds = {"": inventory.all}
    for resource, by_value in telling_values(inventory).items():
        if resource.type is not ResourceType.ARRAY:
            kinds = _split(kinds, resource.name, by_value)
    return {name.lstrip(", ") or "every vnode": vnodes for name, vnodes in kinds.items() if vnodes}


def _is_a_place(name: str) -> bool:
    return any(place in name for place in _PLACES)


def _split(kinds: Dict[str, VnodeSet], resource: str, by_value: ByValue) -> Dict[str, VnodeSet]:
    finer = {}
    for name, vnodes in kinds.items():
        for text, having in by_value.items():
            if vnodes & having == vnodes:
                finer[name] = vnodes
            elif vnodes & having:
                finer[f"{name}, {resource}={text}"] = vnodes & having
    return finer


def _by_value(inventory: Inventory, resource: Resource) -> ByValue:
    """Return the vnodes that have each value. As in PBS, an unset number is 0, and an unset boolean false."""
    index = inventory.index(resource)
    if resource.type is ResourceType.SIZE:
        return {format_size(run[0]): index.equal(run) for run in size_runs(index.buckets)}
    by_value = {str(value): index.equal([value]) for value in sorted(index.buckets)}
    unset = inventory.all & ~union(by_value.values())
    return {**by_value, "": unset} if unset else by_value


def size_runs(sizes: Iterable[float]) -> List[List[float]]:
    """Group sizes that are so close that they count as one kind. The groups are in ascending order.

    >>> size_runs([128, 64, 127])
    [[64], [127, 128]]
    """
    return runs(sizes, lambda last: last * _SIZE_GAP)
