"""The nearest request that would work."""

import math
from typing import Any, Iterator, List, Optional

import attr

from nodefilter import conditions as c
from nodefilter.errors import excerpt
from nodefilter.values import ResourceType, format_size
from placement.capacity.bisection import first_passing
from placement.request.same import resource_name
from placement.vnodes.bitset import VnodeSet, intersection
from placement.vnodes.inventory import Inventory

from .slips import values_of
from .supply import Clause, Supply, shown

# Nodes report a few percent less memory than is fitted.
_NEARLY = 0.93
_LISTED = 12
_AMONG = " among the vnodes that the rest allows"
_PER_CORE = c.Ratio(c.Product((c.Resource("mem", ResourceType.SIZE),), (c.Resource("ncpus", ResourceType.LONG),)))


def misspelt(clause: Clause, inventory: Inventory) -> Iterator[str]:
    """Give a hint for each string in the clause that no vnode has."""
    if clause.condition is None:
        return
    for leaf in c.leaves(clause.condition):
        if not isinstance(leaf, c.Equals) or not isinstance(leaf.subject, c.Resource):
            continue
        known = inventory.index(leaf.subject).buckets
        for value in leaf.choices:
            if isinstance(value, str) and value not in known:
                ours = as_a_filter(leaf.subject.name, value) if clause.in_chunk else None
                advice = f" {ours}" if ours else _advice(value, leaf.subject, inventory)
                yield f"No vnode has {leaf.subject.name} '{excerpt(value)}'.{advice}"


def as_a_filter(name: str, value: str) -> Optional[str]:
    """Give the filter for a chunk's value that is written as other sites say "not", "or" and "any"."""
    if value.startswith(("^", "!", "~")):
        return f"To keep off it, write node_filter={name}!={excerpt(value[1:])}"
    if value.startswith("=") or "|" in value or "*" in value:
        return f"Write node_filter={name}=={excerpt(value.lstrip('='))}"
    return None


def _advice(value: str, resource: c.Resource, inventory: Inventory) -> str:
    known = inventory.index(resource).buckets
    meant = values_of(inventory, resource).meant(value)
    if meant and meant in known:
        return f" Did you mean '{excerpt(meant)}'?"
    if meant:
        return f" Write node_filter={resource.name}=={excerpt(meant, 200)}"
    return f" There are: {excerpt(', '.join(sorted(known)), 200)}." if 0 < len(known) <= _LISTED else ""


def relaxations(supply: Supply, clauses: List[Clause], inventory: Inventory) -> Iterator[str]:
    """Give hints at other numbers, for a specification that has too little room by itself."""
    for clause in clauses:
        others = inventory.all & intersection(other.vnodes for other in clauses if other is not clause)
        # If this clause and the others are each too much, it is judged by itself.
        among = others if others or clause.vnodes else inventory.all
        if isinstance(clause.condition, (c.Ordered, c.Equals)) and among & ~clause.vnodes:
            hint = _nearest_number(supply, clause, clause.condition, among, inventory)
            if hint:
                yield hint


def _nearest_number(supply: Supply, clause: Clause, leaf: Any, among: VnodeSet, inventory: Inventory) -> Optional[str]:
    operator = getattr(leaf, "operator", "==")
    bound = leaf.choices[0] if operator == "==" else leaf.bound
    measure = _measure(leaf.subject)
    if measure is None:
        return None
    index = inventory.index(leaf.subject)
    # A vnode without cores has no mem_per_core.
    among &= index.compare("<", math.inf)
    if not among:
        return None
    values = sorted(index.buckets)
    is_filter = not clause.in_chunk
    name = resource_name(measure) if is_filter else measure.name
    if operator in ("<", "<="):
        smallest = _first(values, lambda value: index.compare("<=", value) & among)
        where = "" if smallest == values[0] else _AMONG
        return None if clause.vnodes & among else f"The smallest {name}{where} is {shown(measure, smallest)}."
    top = bound / _NEARLY if operator == "==" else bound
    band = among & index.compare(">=", bound * _NEARLY) & index.compare("<", top)
    if measure.type is ResourceType.SIZE and band & ~clause.vnodes:
        least = _first(values, lambda value: index.compare("<=", value) & band)
        write = f"{name}>={format_size(least)}" if is_filter else f"{name}={int(least) >> 20}mb"
        return f"Your {format_size(bound)} nodes report {format_size(least)}. Write {write}."
    if not clause.vnodes & among and not index.compare(">", bound) & among:
        largest = _first(values[::-1], lambda value: index.compare(">=", value) & among)
        where = "" if largest == values[-1] else _AMONG
        fact = f"The largest {name}{'' if is_filter else ' on one host'}{where} is {shown(measure, largest)}."
        return fact + (_by_host(leaf, f"{operator}{shown(measure, bound)}", among, inventory) if is_filter else "")
    if not is_filter or operator == "==":
        return None
    enough = _first(values[::-1], lambda value: supply.room(index.compare(">=", value) & among) >= supply.asked)
    return None if enough is None else f"With {name}>={shown(measure, enough).replace(',', '')} there would be room."


def _by_host(leaf: Any, comparison: str, among: VnodeSet, inventory: Inventory) -> str:
    """For a comparison that no vnode passes, and a host of several vnodes would."""
    subject = leaf.subject
    if not isinstance(subject, c.Resource) or not inventory.table.definitions[subject.name].consumable:
        return ""
    if not inventory.mask(attr.evolve(leaf, subject=attr.evolve(subject, whole_host=True))) & among:
        return ""
    return f" That is on one vnode. For the sum over a host, write host_{subject.name}{comparison.replace(',', '')}."


def _measure(subject: c.Subject) -> Optional[c.Resource]:
    """A resource that names the subject and has its type, if that is a number or a size."""
    if isinstance(subject, c.Resource):
        return subject if subject.type.numeric else None
    return c.Resource("mem_per_core", ResourceType.SIZE) if subject == _PER_CORE else None


def _first(values: List[Any], test: Any) -> Any:
    """The first value that passes, where all after it pass too."""
    position = first_passing(values, test)
    return values[position] if position < len(values) else None
