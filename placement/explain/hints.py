"""The nearest request that would work."""

import bisect
from typing import Any, Iterator, List, Optional

from nodefilter import conditions as c
from nodefilter.errors import closest, excerpt
from nodefilter.values import ResourceType, format_size
from placement.request.same import resource_name
from placement.vnodes.inventory import Inventory

from .supply import Clause, Supply, intersection, shown

# Nodes report a few percent less memory than is fitted.
_NEARLY = 0.93
_MOST_VALUES = 200
_LISTED = 12
_AMONG = " among the vnodes that the rest allows"
_PER_CORE = c.Ratio(c.Product((c.Resource("mem", ResourceType.SIZE),), (c.Resource("ncpus", ResourceType.LONG),)))


def misspelt(clause: Clause, inventory: Inventory) -> Iterator[str]:
    """For each string that no vnode has."""
    for leaf in c.leaves(clause.condition) if clause.condition else ():
        if isinstance(leaf, c.Equals) and isinstance(leaf.subject, c.Resource) and isinstance(leaf.choices[0], str):
            known = inventory.index(leaf.subject).buckets
            for value in (str(value) for value in leaf.choices if value not in known):
                near = closest(value, _neighbours(sorted(known), value))
                listed = excerpt(", ".join(sorted(known)), 200) if 0 < len(known) <= _LISTED else ""
                advice = f" Did you mean '{excerpt(near)}'?" if near else f" There are: {listed}." if listed else ""
                yield f"No vnode has {leaf.subject.name} '{excerpt(value)}'.{advice}"


def _neighbours(known: List[str], value: str) -> List[str]:
    """Of thousands of host names, only those that sort near it are compared."""
    start = max(0, bisect.bisect(known, value) - _MOST_VALUES // 2) if len(known) > _MOST_VALUES else 0
    return known[start : start + _MOST_VALUES]


def relaxations(supply: Supply, clauses: List[Clause], inventory: Inventory) -> Iterator[str]:
    """For a specification that has too little room by itself."""
    for clause in clauses:
        others = inventory.all & intersection(other.vnodes for other in clauses if other is not clause)
        leaf, among = clause.condition, others or (0 if clause.vnodes else inventory.all)
        if isinstance(leaf, (c.Ordered, c.Equals)) and among & ~clause.vnodes:
            hint = _nearest_number(supply, clause, leaf, among, inventory)
            yield from [hint] if hint else []


def _nearest_number(supply: Supply, clause: Clause, leaf: Any, among: int, inventory: Inventory) -> Optional[str]:
    operator = getattr(leaf, "operator", "==")
    bound = leaf.choices[0] if operator == "==" else leaf.bound
    measure = _measure(leaf.subject)
    if measure is None:
        return None
    index = inventory.index(leaf.subject)
    values = sorted(index.buckets)
    is_filter = not clause.in_chunk
    name = resource_name(measure) if is_filter else measure.name
    if operator in ("<", "<="):
        smallest = _first(values, lambda value: index.compare("<=", value) & among)
        where = _AMONG * (smallest != values[0])
        return None if clause.vnodes & among else f"The smallest {name}{where} is {shown(measure, smallest)}."
    top = bound / _NEARLY if operator == "==" else bound
    band = among & index.compare(">=", bound * _NEARLY) & index.compare("<", top)
    if measure.type is ResourceType.SIZE and band & ~clause.vnodes:
        least = _first(values, lambda value: index.compare("<=", value) & band)
        write = f"{name}>={format_size(least)}" if is_filter else f"{name}={int(least) >> 20}mb"
        return f"Your {format_size(bound)} nodes report {format_size(least)}. Write {write}."
    if not clause.vnodes & among and not index.compare(">", bound) & among:
        largest = _first(values[::-1], lambda value: index.compare(">=", value) & among)
        where = _AMONG * (largest != values[-1])
        return f"The largest {name}{'' if is_filter else ' on one host'}{where} is {shown(measure, largest)}."
    if not is_filter or operator == "==":
        return None
    enough = _first(values[::-1], lambda value: supply.room(index.compare(">=", value) & among) >= supply.asked)
    return None if enough is None else f"With {name}>={shown(measure, enough).replace(',', '')} there would be room."


def _measure(subject: c.Subject) -> Optional[c.Resource]:
    """A resource that names the subject and has its type, if that is a number or a size."""
    if isinstance(subject, c.Resource):
        return subject if subject.type.numeric else None
    return c.Resource("mem_per_core", ResourceType.SIZE) if subject == _PER_CORE else None


def _first(values: List[Any], test: Any) -> Any:
    """The first value that passes, where all after it pass too."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if test(values[middle]) else (middle + 1, high)
    return values[low] if low < len(values) else None
