"""Sharing out the few resources that derived groups are written to."""

from typing import AbstractSet, Dict, Mapping, Sequence

from placement.capacity.cluster import Cluster
from placement.capacity.derived import DerivedGroup, values_of

from .tagging import Tagging

GROUPS = tuple(f"nf_g{number}" for number in range(1, 5))


def share_out(
    known: Mapping[str, DerivedGroup], used: AbstractSet[str], wanted: Sequence[DerivedGroup]
) -> Dict[str, DerivedGroup]:
    """Give each `wanted` derived group one of our resources, while there are any, and return what each stands for.

    A resource keeps its meaning until it is needed for another, and as long as a job has it `used`.
    """
    groups = dict(known)
    for group in wanted:
        spare = [name for name in GROUPS if name not in used and groups.get(name) not in wanted]
        if spare and group not in groups.values():
            groups[min(spare, key=lambda name: name in groups)] = group
    return groups


def written(groups: Mapping[str, DerivedGroup], actual: Tagging, cluster: Cluster) -> Dict[str, DerivedGroup]:
    """Return those of the derived groups that are on the vnodes.

    All vnodes get their values in one write, so it is enough to find one value.
    """
    return {
        name: group
        for name, group in groups.items()
        if not actual.groups.get(name, {}).keys().isdisjoint(values_of(group, cluster) or ())
    }
