"""Sharing out the few resources that derived groups are written to."""

from typing import AbstractSet, Dict, Iterable, Mapping, Sequence

from placement.capacity.derived import DerivedGroup, values_of
from placement.vnodes.inventory import Inventory

from .marking import Marking

GROUPS = tuple(f"nf_g{number}" for number in range(1, 5))


def share_out(
    names: Sequence[str], known: Mapping[str, DerivedGroup], used: AbstractSet[str], wanted: Iterable[DerivedGroup]
) -> Dict[str, DerivedGroup]:
    """A resource keeps its meaning until it is needed for another, and as long as a job has it `used`."""
    groups = {name: group for name, group in known.items() if name in names}
    wanted = list(wanted)
    for group in wanted:
        spare = [name for name in names if name not in used and groups.get(name) not in wanted]
        if spare and group not in groups.values():
            groups[min(spare, key=lambda name: name in groups)] = group
    return groups


def usable(groups: Mapping[str, DerivedGroup], inventory: Inventory) -> Dict[str, DerivedGroup]:
    return {name: group for name, group in groups.items() if values_of(group, inventory)}


def written(groups: Mapping[str, DerivedGroup], actual: Marking, inventory: Inventory) -> Dict[str, DerivedGroup]:
    """Those that are on the vnodes. All get theirs in one write, so it is enough to find one value."""
    return {
        name: group
        for name, group in groups.items()
        if not actual.groups.get(name, {}).keys().isdisjoint(values_of(group, inventory) or ())
    }
