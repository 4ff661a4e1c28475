"""The values that `pbs.same` can take, and whether vnodes agree on one."""

import bisect
import functools
from typing import Any, Iterable, Iterator, List, Optional, Sequence, Tuple

from nodefilter import conditions as c
from nodefilter.errors import excerpt
from nodefilter.values import ResourceType, format_size, read_size
from placement.vnodes.bitset import VnodeSet, first_position
from placement.vnodes.inventory import Inventory

from .chunk_filter import SAME_SIZE, bound_to


def resource_name(resource: c.Resource) -> str:
    """Return a resource's name as a filter spells it, which has `host_` before it for a sum over the host."""
    return f"host_{resource.name}" if resource.whole_host else resource.name


def label(same: c.Same) -> str:
    """Return the resource and any group of a rule, such as `switch.a` for `switch==pbs.same.a`."""
    return resource_name(same.resource) + (f".{same.group}" if same.group else "")


def spelt(same: c.Same) -> str:
    """Write a rule as it stands in a filter, such as `rack==pbs.atmost.2`."""
    most = [str(same.most)] if same.rule is c.Rule.ATMOST else []
    return f"{resource_name(same.resource)}==" + ".".join(filter(None, ["pbs", same.rule.value, *most, same.group]))


def shown_value(same: c.Same, text: str) -> str:
    """Write a chosen value for people. Only a size changes: it gets a handy unit."""
    return format_size(read_size(text) or 0) if same.resource.type is ResourceType.SIZE else text


def candidates(inventory: Inventory, resource: c.Resource, among: VnodeSet) -> Iterator[Tuple[str, VnodeSet]]:
    """Give the values that a resource could be bound to, as text, each with all the vnodes that have it.

    They cover every value that a vnode in `among` has, and there may be others.
    """
    if resource.type in (ResourceType.SIZE, ResourceType.ARRAY):
        is_size = resource.type is ResourceType.SIZE
        for text in _band_starts(inventory, resource) if is_size else inventory.index(resource).buckets:
            yield text, inventory.mask(bound_to(resource, text))
        return
    values = inventory.values(resource)
    among &= inventory.mask(c.IsSet(resource))
    while among:
        value = values[first_position(among)]
        vnodes = inventory.index(resource).equal([value])
        among &= ~vnodes
        yield str(value), vnodes


def preferred_first(inventory: Inventory, same: c.Same, among: VnodeSet) -> Iterator[Tuple[str, VnodeSet]]:
    """Give values and their vnodes as `candidates` does, in the order that `pbs.highest` or `pbs.lowest` asks for."""
    resource = same.resource
    is_descending = same.rule is c.Rule.HIGHEST
    if resource.type is ResourceType.SIZE:
        starts = _band_starts(inventory, resource)
        texts: Iterable[str] = reversed(starts) if is_descending else starts
    else:
        texts = map(str, inventory.index(resource).in_order(is_descending))
    is_set = inventory.mask(c.IsSet(resource))
    for text in texts:
        vnodes = inventory.mask(bound_to(resource, text)) & is_set
        yield text, vnodes
        among &= ~vnodes
        if not among:
            return


def better_than(text: str, same: c.Same, inventory: Inventory) -> VnodeSet:
    """Return the vnodes with a value that `pbs.highest` or `pbs.lowest` prefers to this one."""
    operator = ">" if same.rule is c.Rule.HIGHEST else "<"
    beyond = inventory.mask(c.Ordered(same.resource, operator, same.resource.read(text)))
    alike = inventory.mask(bound_to(same.resource, text))
    return beyond & ~alike & inventory.mask(c.IsSet(same.resource))


@functools.lru_cache(maxsize=8)
def _band_starts(inventory: Inventory, resource: c.Resource) -> List[str]:
    """The lowest size of each band that no other band contains, in ascending order."""
    sizes = sorted(inventory.index(resource).buckets)
    ends = [bisect.bisect_right(sizes, size * SAME_SIZE) for size in sizes]
    return [f"{int(size)}b" for size, end, before in zip(sizes, ends, [0, *ends]) if end > before]


def agree(resource: c.Resource, values: Sequence[Any]) -> bool:
    """Say whether vnodes with these values satisfy `pbs.same`.

    Sizes may differ by the factor `SAME_SIZE`, and string arrays need one item in common. An unset value never agrees.
    """
    if None in values or not values:
        return not values
    if resource.type is ResourceType.SIZE:
        return bool(max(values) <= min(values) * SAME_SIZE)
    if resource.type is ResourceType.ARRAY:
        return bool(set(values[0]).intersection(*values))
    return len(set(values)) == 1


def breach(same: c.Same, chunks: Sequence[Sequence[Any]], others: Sequence[Any]) -> Optional[str]:
    """Say how vnodes break a rule such as `pbs.same`, or return None if they keep to it.

    `chunks` has the values on the vnodes of each chunk of the group. `others` has those on the vnodes of the chunks
    with `!=pbs.same`, which must differ from the group's one value.
    """
    values = [value for chunk in chunks for value in chunk]
    name = excerpt(label(same))
    if same.rule is c.Rule.DISTINCT:
        is_distinct = all(len(set(chunk)) == 1 for chunk in chunks) and len(set(values)) == len(chunks)
        return None if is_distinct else f"the chunks do not each have a {name} of their own."
    if same.rule is c.Rule.ATMOST:
        used = len(set(values))
        return None if used <= same.most else f"the vnodes have {used} values of {name}, and may have {same.most}."
    if not agree(same.resource, values):
        return f"the vnodes differ in {name}, which the job asks to be the same."
    if values and not _differ(same.resource, values, [other for other in others if other is not None]):
        return f"a chunk would share the {name} that it asks to keep off."
    return None


def _differ(resource: c.Resource, values: Sequence[Any], others: Sequence[Any]) -> bool:
    """Say whether the `others` keep off the group's value.

    A size stands for a band, which may start below the lowest of the `values`. So only what lies between counts.
    """
    if resource.type is ResourceType.ARRAY:
        return bool(set(values[0]).intersection(*values).difference(*others))
    if resource.type is ResourceType.SIZE:
        return not any(min(values) <= other <= max(values) for other in others)
    return values[0] not in others
