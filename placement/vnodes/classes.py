"""The kinds of node in a cluster."""

import functools
from typing import Any, Dict, List, Sequence, Tuple

from nodefilter.conditions import NAMING_RESOURCES, Resource, items_of
from nodefilter.values import ResourceType, format_size

from .index import positions_by_value
from .inventory import Inventory
from .kinds import size_runs

_ALWAYS = ("ncpus", "mem")
_MOST_VALUES = 12
_MOST_CLASSES = 24

# The values that make a class, with "" for unset, and the positions of its vnodes.
Classes = Dict[Tuple[str, ...], List[int]]


@functools.lru_cache(maxsize=32)
def texts(inventory: Inventory, resource: Resource) -> List[str]:
    """Write each vnode's value for people. A size is the smallest of its kind, so that >= finds them all."""
    values: List[Any] = inventory.values(resource)
    names: Dict[Any, str] = {}
    if resource.type is ResourceType.SIZE:
        for run in size_runs(set(values) - {None}):
            names.update(dict.fromkeys(run, format_size(run[0])))
    else:
        names = {value: ",".join(map(str, items_of(value))) for value in set(values)}
    return [names.get(value, "") for value in values]


def classes(inventory: Inventory, resources: Sequence[Resource]) -> Classes:
    """Group the vnodes that have the same values of these resources."""
    columns = [texts(inventory, resource) for resource in resources]
    return positions_by_value(zip(*columns))


def telling(inventory: Inventory) -> List[Resource]:
    """Pick cores, memory, and the resources with few values that tell nodes apart, while the classes stay few."""
    types = inventory.schema.types
    chosen = [Resource(name, types[name]) for name in _ALWAYS]
    others = (
        Resource(name, types[name])
        for name in sorted(inventory.table.columns)
        if name not in _ALWAYS + NAMING_RESOURCES
    )
    spreads = {resource: len(set(texts(inventory, resource))) for resource in others}
    for resource in sorted(spreads, key=spreads.__getitem__):
        if not 1 < spreads[resource] <= _MOST_VALUES:
            continue
        most = max(_MOST_CLASSES, len(classes(inventory, chosen)))
        if len(classes(inventory, [*chosen, resource])) <= most:
            chosen.append(resource)
    return [*chosen[:2], *sorted(chosen[2:], key=lambda resource: resource.name)]
