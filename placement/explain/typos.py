"""Values in a filter that no vnode has. In an exclusion, such a value keeps the job off nothing."""

import functools
import itertools
import re
from typing import Dict, Iterable, Iterator, List, Optional, Tuple

import attr

from nodefilter import conditions as c
from nodefilter.errors import Error, excerpt
from nodefilter.patterns import Pattern
from nodefilter.values import ResourceType
from placement.capacity.cluster import Cluster
from placement.request.request import Request
from placement.vnodes.folding import abridged, fold
from placement.vnodes.inventory import Inventory

from .slips import Values, values_of

# Of one job's host ranges. A range starts with its shortest numbers, which are those that lack zeros.
_MOST_NAMES = 20_000
_MOST_NAMES_OF_A_RANGE = 2_000
# So many of one job's excluded values are compared with those that exist.
_MOST_COMPARED = 64
_LEADING_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")


@attr.frozen
class Unknown:
    """No vnode has the `values`. Those that are `meant` differ from them only by case or leading zeros.

    An excluded value that looks like any other slip has `advice`.
    """

    resource: str
    values: Tuple[str, ...]
    meant: Tuple[str, ...] = ()
    advice: str = ""

    @property
    def is_a_slip(self) -> bool:
        """Whether its owner surely meant something else. A retired host is no slip."""
        return bool(self.meant or self.advice)

    def __str__(self) -> str:
        fact = f"no vnode has {self.resource} {_listed(self.values)}"
        if self.advice:
            return f"{fact}, so that keeps the job off nothing. {self.advice}"
        return f"{fact}. Did you mean {_listed(self.meant)}?" if self.meant else f"{fact}."


def refuse_typos(literals: Iterable[c.Condition], inventory: Inventory, may_be_added: bool = False) -> None:
    """Raise `Error` for the first value that is a slip. If vnodes `may_be_added`, only case and zeros show one."""
    for unknown in unknown_values(literals, inventory):
        if unknown.meant:
            raise Error(f"{unknown} Case and leading zeros count.")
        if unknown.advice and not may_be_added:
            raise Error(str(unknown))


def own_literals(request: Request, cluster: Cluster) -> List[c.Condition]:
    """Give each comparison in the owner's filters, inside a `Not` if it is an exclusion that the owner has typed."""
    filters = dict.fromkeys(each for alternative in request.each_alternative() for each in alternative.chunk_filters())
    tests = (test for each in filters for test in cluster.own_tests(each))
    of_the_site = {
        leaf
        for name, _ in request.aliases
        for alternative in cluster.alternatives(name, request.aliases)
        for leaf in c.leaves(alternative.condition)
    }
    found = dict.fromkeys(literal for test in tests for literal in c.literals(test))
    return [each.operand if isinstance(each, c.Not) and each.operand in of_the_site else each for each in found]


def unknown_values(literals: Iterable[c.Condition], inventory: Inventory) -> Iterator[Unknown]:
    """Give the strings of each comparison that no vnode has. One inside a `Not` is judged as an exclusion."""
    names_left = _MOST_NAMES
    turns = iter(range(_MOST_COMPARED))
    for literal in literals:
        leaf = literal.operand if isinstance(literal, c.Not) else literal
        if not isinstance(leaf, (c.Equals, c.Matches)) or not isinstance(leaf.subject, c.Resource):
            continue
        subject = leaf.subject
        if subject.type not in (ResourceType.STRING, ResourceType.ARRAY):
            continue
        if isinstance(leaf, c.Equals):
            unknown = _among(subject, list(map(str, leaf.choices)), inventory)
        elif leaf.pattern.finite:
            names = list(leaf.pattern.names(most=min(names_left, _MOST_NAMES_OF_A_RANGE)))
            names_left -= len(names)
            unknown = _among(subject, names, inventory)
        else:
            unknown = None if inventory.mask(leaf) else _unmatched(subject, leaf.pattern, inventory)
        if unknown and not unknown.meant and isinstance(literal, c.Not):
            is_a_range = isinstance(leaf, c.Matches) and leaf.pattern.finite
            unknown = _as_an_exclusion(unknown, subject, inventory, is_a_range, turns)
        if unknown:
            yield unknown


def _as_an_exclusion(
    unknown: Unknown, resource: c.Resource, inventory: Inventory, is_a_range: bool, turns: Iterator[int]
) -> Unknown:
    """Each value that is compared takes one of the `turns`. One that is there in its right spelling too is no slip."""
    values = values_of(inventory, resource)
    by_gist = _by_gist(inventory, resource)
    suspects = itertools.filterfalse(values.is_numbered_alike, unknown.values[:1] if is_a_range else unknown.values)
    for text, _ in zip((each for each in suspects if _gist(each) not in by_gist), turns):
        meant = None if "$" in text else _meant(text, values)
        if meant and is_a_range:
            meant = _with_stem_of(meant, unknown.values)
        advice = f"Write {unknown.resource}!={excerpt(meant, 200)}" if meant else _about_characters(text, values)
        if advice:
            return Unknown(unknown.resource, unknown.values if is_a_range else (text,), advice=advice)
    return unknown


def _meant(text: str, values: Values) -> Optional[str]:
    beginning, star, rest = text.partition("*")
    if star:
        return None if rest else values.meant_by_pattern(beginning)
    return values.meant(text)


def _with_stem_of(meant: str, names: Tuple[str, ...]) -> str:
    """The range of `names`, with what stands before their numbers taken from the one that is `meant`."""
    stem = names[0].rstrip("0123456789")
    number = names[0][len(stem) :]
    if not number or not meant.endswith(number):
        return meant
    return "|".join(fold(meant[: -len(number)] + name[len(stem) :] for name in names))


def _about_characters(text: str, values: Values) -> str:
    odd = values.odd_character(re.sub(r"\*|\[[0-9,-]*\]", "", text))
    if odd == "$":
        return "A #PBS line does not expand variables. Write the names, or give the filter on qsub's command line."
    return f"No value has '{excerpt(odd)}' in it. Join several with |, or remove it." if odd else ""


def _among(resource: c.Resource, values: List[str], inventory: Inventory) -> Optional[Unknown]:
    present = inventory.index(resource).buckets
    missing = [value for value in values if value not in present]
    if not missing:
        return None
    by_gist = _by_gist(inventory, resource)
    named = set(values)
    near = {value: by_gist.get(_gist(value)) for value in missing}
    # One who names both spellings has missed nothing.
    meant = {value: right for value, right in near.items() if right and right not in named}
    return Unknown(resource.name, tuple(meant or missing), tuple(meant.values()))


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
