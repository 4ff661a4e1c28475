"""The names of a host or a vnode: short, full, and those of its MoM."""

import collections
import itertools
from typing import Callable, Iterable, Mapping, Sequence, Tuple

from .patterns import read_pattern

# Gives the names that a host or a vnode goes by, from the one that PBS has for it.
Naming = Callable[[str], Tuple[str, ...]]

_MOST_DOMAINS_GUESSED = 8


def split_name(name: str) -> Tuple[str, str, str]:
    """Split a name into its short name, its domain and its index. A name without a domain stays whole.

    >>> split_name("gpu01.example.org[0]")
    ('gpu01', 'example.org', '[0]')
    >>> split_name("10.0.0.1")
    ('10.0.0.1', '', '')
    """
    short, _, rest = name.partition(".")
    inner, dot, last = rest.rpartition(".")
    ends_as_a_domain = last[:1].isalpha() or (last.startswith("*") and not short.isdigit())
    if not short or not ends_as_a_domain:
        return name, "", ""
    last, bracket, index = last.partition("[")
    return short, inner + dot + last, bracket + index


def short_name(name: str) -> str:
    """Return the name without its domain.

    >>> short_name("gpu01.example.org[0]")
    'gpu01[0]'
    """
    if "." not in name:
        return name
    short, _, index = split_name(name)
    return short + index


class Names:
    """All the names by which a filter may call the hosts, or the vnodes, of a cluster.

    `own` has the names that PBS gives them, and `others` the further names of some of those.
    """

    def __init__(self, own: Iterable[str], others: Mapping[str, Sequence[str]]) -> None:
        self._others = others
        self._owners: Mapping[str, str] = {}
        every = itertools.chain(own, *others.values())
        domains = collections.Counter(split_name(name)[1] for name in every if "." in name)
        self._domains = [domain for domain, _ in domains.most_common() if domain]

    def known(self, name: str) -> Tuple[str, ...]:
        """Return the names that PBS knows for a host or vnode, each also without its domain."""
        names = (name, *self._others.get(name, ()))
        shortened = [short_name(each) for each in names if "." in each]
        return tuple(dict.fromkeys((*names, *shortened))) if shortened else names

    def every(self, name: str) -> Tuple[str, ...]:
        """Return the `known` names, and guess full ones for those that PBS knows only without a domain.

        Such a name may be in any of the cluster's domains, of which the most common are tried.
        """
        names = self.known(name)
        if not self._domains:
            return names
        in_full = {each.partition(".")[0] for each in names if "." in each}
        guessed = []
        for each in names:
            short, bracket, index = each.partition("[")
            if short not in in_full and "." not in each:
                guessed += [f"{short}.{domain}{bracket}{index}" for domain in self._domains[:_MOST_DOMAINS_GUESSED]]
        return (*names, *guessed)

    def for_equality(self, text: str) -> Tuple[Naming, str]:
        """Prepare `==` with a name or a pattern: return which names to look at, and the text to compare them with.

        A domain that PBS does not know tells no hosts apart, so it is dropped.
        """
        text = as_a_range(text.rstrip(".") or text)
        short, domain, index = split_name(text)
        if not short.strip("*"):
            return self.known, text  # It asks for nothing but the domain.
        if domain and not any(read_pattern(domain, ranges=True).among(self._domains)):
            return self.every, short + index
        return self.every, text

    def for_order(self, text: str) -> Tuple[Naming, str]:
        """Prepare `<` or `>` with a name, as `for_equality` does for `==`. Hosts are ordered by their short names."""
        short = short_name(text.rstrip(".") or text)
        if not self._owners:
            self._owners = {short_name(other): name for name, each in self._others.items() for other in each}
        return _only_short, short_name(self._owners.get(short, short))


def as_a_range(text: str) -> str:
    """Read two names with `..` between them as a range. The second would otherwise pass for a domain, and be dropped.

    >>> as_a_range("san001..san010")
    'san[001-010]'
    """
    first, dots, last = text.partition("..")
    stem = first.rstrip("0123456789")
    is_a_range = dots and stem not in ("", first) and last.startswith(stem) and last[len(stem) :].isdecimal()
    return f"{stem}[{first[len(stem) :]}-{last[len(stem) :]}]" if is_a_range else text


def _only_short(name: str) -> Tuple[str, ...]:
    return (short_name(name),)
