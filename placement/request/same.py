"""The values that `pbs.same` can take, and whether vnodes agree on one."""

import bisect
import functools
from typing import Any, Iterator, List, Sequence, Tuple

from nodefilter import conditions as c
from nodefilter.values import ResourceType, format_size, read_size
from placement.vnodes.bitset import VnodeSet, first_position
from placement.vnodes.inventory import Inventory

from .chunk_filter import SAME_SIZE, bound_to


def resource_name(resource: c.Resource) -> str:
    return f"host_{resource.name}" if resource.whole_host else resource.name


def label(same: c.Same) -> str:
    return resource_name(same.resource) + (f".{same.group}" if same.group else "")


def shown_value(same: c.Same, text: str) -> str:
    return format_size(read_size(text) or 0) if same.resource.type is ResourceType.SIZE else text


def candidates(inventory: Inventory, resource: c.Resource, among: VnodeSet) -> Iterator[Tuple[str, VnodeSet]]:
    """Values as text, each with its vnodes. It has every value that a vnode in `among` has, and maybe others."""
    if resource.type in (ResourceType.SIZE, ResourceType.ARRAY):
        texts = (
            _band_starts(inventory, resource)
            if resource.type is ResourceType.SIZE
            else inventory.index(resource).buckets
        )
        for text in texts:
            yield text, inventory.mask(bound_to(resource_name(resource), text, inventory.schema))
        return
    values = inventory.values(resource)
    among &= inventory.mask(c.IsSet(resource))
    while among:
        value = values[first_position(among)]
        vnodes = inventory.index(resource).equal([value])
        among &= ~vnodes
        yield str(value), vnodes


@functools.lru_cache(maxsize=8)
def _band_starts(inventory: Inventory, resource: c.Resource) -> List[str]:
    """The lowest size of each band that no other band contains."""
    sizes = sorted(inventory.index(resource).buckets)
    ends = [bisect.bisect_right(sizes, size * SAME_SIZE) for size in sizes]
    return [f"{int(size)}b" for size, end, before in zip(sizes, ends, [0, *ends]) if end > before]


def agree(resource: c.Resource, values: Sequence[Any]) -> bool:
    if None in values or not values:
        return not values
    if resource.type is ResourceType.SIZE:
        return bool(max(values) <= min(values) * SAME_SIZE)
    if resource.type is ResourceType.ARRAY:
        return bool(set(values[0]).intersection(*values))
    return len(set(values)) == 1
