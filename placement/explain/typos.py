"""Values in a filter that no vnode has. In an exclusion, such a value keeps the job off nothing."""

import functools
import re
from typing import Dict, Iterable, Iterator, List, Tuple

import attr

from nodefilter import conditions as c
from nodefilter.errors import Error, excerpt
from nodefilter.patterns import Pattern
from nodefilter.values import ResourceType
from placement.capacity.cluster import Cluster
from placement.request.request import Request
from placement.vnodes.folding import abridged
from placement.vnodes.inventory import Inventory

# Of one job's host ranges. A range starts with its shortest numbers, which are those that lack zeros.
_MOST_NAMES = 20_000
_MOST_NAMES_OF_A_RANGE = 2_000
_LEADING_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")


@attr.frozen
class Unknown:
    """No vnode has the `values`. Those that are `meant` differ from them only by case or leading zeros."""

    resource: str
    values: Tuple[str, ...]
    meant: Tuple[str, ...]

    def __str__(self) -> str:
        fact = f"no vnode has {self.resource} {_listed(self.values)}"
        return f"{fact}. Did you mean {_listed(self.meant)}?" if self.meant else f"{fact}."


def refuse_typos(leaves: Iterable[c.Leaf], inventory: Inventory) -> None:
    for unknown in unknown_values(leaves, inventory):
        if unknown.meant:
            raise Error(f"{unknown} Case and leading zeros count.")


def own_leaves(request: Request, cluster: Cluster) -> List[c.Leaf]:
    """Each comparison in the owner's filters."""
    filters = dict.fromkeys(each for alternative in request.each_alternative() for each in alternative.chunk_filters())
    tests = (test for each in filters for test in cluster.own_tests(each))
    return list(dict.fromkeys(leaf for test in tests for leaf in c.leaves(test)))


def unknown_values(leaves: Iterable[c.Leaf], inventory: Inventory) -> Iterator[Unknown]:
    names_left = _MOST_NAMES
    for leaf in leaves:
        subject = leaf.subject
        if not isinstance(subject, c.Resource) or subject.type not in (ResourceType.STRING, ResourceType.ARRAY):
            continue
        if isinstance(leaf, c.Equals):
            yield from _among(subject, list(map(str, leaf.choices)), inventory)
        elif isinstance(leaf, c.Matches) and leaf.pattern.finite:
            names = list(leaf.pattern.names(most=min(names_left, _MOST_NAMES_OF_A_RANGE)))
            names_left -= len(names)
            yield from _among(subject, names, inventory)
        elif isinstance(leaf, c.Matches) and not inventory.mask(leaf):
            yield _unmatched(subject, leaf.pattern, inventory)


def _among(resource: c.Resource, values: List[str], inventory: Inventory) -> Iterator[Unknown]:
    present = inventory.index(resource).buckets
    missing = [value for value in values if value not in present]
    if not missing:
        return
    by_gist = _by_gist(inventory, resource)
    named = set(values)
    near = {value: by_gist.get(_gist(value)) for value in missing}
    # One who names both spellings has missed nothing.
    meant = {value: right for value, right in near.items() if right and right not in named}
    yield Unknown(resource.name, tuple(meant or missing), tuple(meant.values()))


def _unmatched(resource: c.Resource, pattern: Pattern, inventory: Inventory) -> Unknown:
    """For a pattern with a star."""
    by_gist = _by_gist(inventory, resource)
    meant = [by_gist[gist] for gist in pattern.loosened(_gist).among(by_gist)]
    return Unknown(resource.name, (str(pattern),), tuple(meant))


def _gist(value: str) -> str:
    return _LEADING_ZEROS.sub("", value.lower())


@functools.lru_cache(maxsize=4)
def _by_gist(inventory: Inventory, resource: c.Resource) -> Dict[str, str]:
    return {_gist(value): value for value in inventory.index(resource).buckets}


def _listed(values: Tuple[str, ...]) -> str:
    return f"'{excerpt(values[0]) if len(values) == 1 else abridged(values)}'"
