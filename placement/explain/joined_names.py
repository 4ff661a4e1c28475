"""Full host names that are joined by another sign than `|`, as in `host!=n1.example.org+n2.example.org`.

A domain that PBS does not know is ignored, and all that follows the first dot passes for one. So such a filter would
keep the job off the first host alone.
"""

from typing import Iterable, Iterator

from nodefilter import Error, parse
from nodefilter.conditions import NAMING_RESOURCES
from nodefilter.errors import excerpt
from nodefilter.names import as_a_range, split_name
from nodefilter.schema import resource_name
from nodefilter.syntax import alternatives, comparisons
from placement.vnodes.inventory import Inventory

_JOINING_SIGNS = frozenset("+/:;& ")


def refuse_joined_names(filters: Iterable[str], inventory: Inventory) -> None:
    """Raise `Error` if what these filters give as the domain of a host has a further name in it."""
    for text in filters:
        for name in _names_in(text):
            short, domain, _ = split_name(as_a_range(name.lower().rstrip(".")))
            if domain and _has_a_name(domain, inventory):
                raise Error(
                    f"'{excerpt(name)}' names only {excerpt(short)}, as all after its first dot is taken for a domain. "
                    "Join several names with |, or write a range as in n[01-10]."
                )


def _names_in(text: str) -> Iterator[str]:
    """Give the values with which a filter compares `host` or `vnode`."""
    lower = text.lower()
    if "." not in lower or not any(resource in lower for resource in NAMING_RESOURCES):
        return
    for alternative in alternatives(parse(text)):
        for comparison in comparisons(alternative):
            if resource_name(comparison.subject) in NAMING_RESOURCES:
                yield from (word.text for word in comparison.choices)


def _has_a_name(domain: str, inventory: Inventory) -> bool:
    """A host that has no number may well be named as a part of the domain is, such as the cluster's server."""
    if not _JOINING_SIGNS.isdisjoint(domain):
        return True
    labels = domain.split(".")
    after_a_dash = [label.partition("-")[2] for label in labels]
    numbered = [each for each in labels + after_a_dash if any(map(str.isdigit, each))]
    return bool(numbered) and bool(inventory.with_names(numbered))
