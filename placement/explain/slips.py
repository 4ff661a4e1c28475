"""What someone may have meant by a value that no vnode has."""

import bisect
import functools
import re
import string
from typing import Iterable, Iterator, List, Optional, Set

from nodefilter.conditions import NAMING_RESOURCES, Resource
from placement.vnodes.inventory import Inventory

_DIGITS = re.compile(r"[0-9]+")
_ANY_DIGIT = str.maketrans(string.digits, "0" * len(string.digits))
_AFTER_THE_DIGITS = chr(ord("9") + 1)
_PADDED = re.compile(r"(?<![0-9])0[0-9]")
_RANGE = re.compile(r"(.*?)([0-9]+)(?:-|\.\.)(?:\1)?([0-9]+)")
_SEPARATORS = re.compile(r"[+,;/:& ]+")
# No more of a value is looked at.
_LONGEST = 64
# A shorter value occurs inside others by chance.
_SHORTEST_PART = 3


class Values:
    """The values that the vnodes have of one string resource, indexed for finding those that are nearly some text."""

    def __init__(self, values: Iterable[str], takes_ranges: bool) -> None:
        self._takes_ranges = takes_ranges
        self._by_lower = {value.lower(): value for value in values}
        self._sorted = sorted(self._by_lower)
        self._characters = set("".join(self._sorted))
        self._forms = {value.translate(_ANY_DIGIT) for value in self._sorted}
        # Where numbers have no leading zeros, they may have any length.
        padded = {_DIGITS.sub("0", value) for value in filter(_PADDED.search, self._sorted)}
        self._unpadded = {_DIGITS.sub("0", form) for form in self._forms} - padded

    def is_numbered_alike(self, text: str) -> bool:
        """Tell whether it differs from some value only by its numbers, as a retired host does."""
        text = text.lower()
        if self._is_a_stem(text):
            return False
        if text.translate(_ANY_DIGIT) in self._forms:
            return True
        return _DIGITS.sub("0", text) in self._unpadded

    def _is_a_stem(self, text: str) -> bool:
        """Tell whether some value goes on from the text with anything but a digit, as a100-40g does from a100."""
        # In the sorted values, those come just before and just after the ones that go on with a digit.
        starts = (bisect.bisect_right(self._sorted, text), bisect.bisect_left(self._sorted, text + _AFTER_THE_DIGITS))
        nearest = (value for start in starts for value in self._sorted[start : start + 1])
        return any(value.startswith(text) and not value[len(text)].isdigit() for value in nearest)

    def meant(self, text: str) -> Optional[str]:
        """Give what to write in a filter in place of the text, or None if it is like no value."""
        text = text.lower()[:_LONGEST]
        ways = (self._as_a_range, self._as_a_list, self._as_a_beginning, self._one_edit_away, self._inside)
        return next(filter(None, (way(text) for way in ways)), None)

    def meant_by_pattern(self, beginning: str) -> Optional[str]:
        """Do the same for a pattern that has this `beginning` and then a star."""
        near = (each for each in self._edits(beginning.lower()[:_LONGEST]) if len(each) >= len(beginning))
        return next(filter(None, map(self._as_a_beginning, near)), None) if len(beginning) >= _SHORTEST_PART else None

    def odd_character(self, text: str) -> Optional[str]:
        """Give a character of the text that is no letter or digit, and that no value has."""
        return next((char for char in text if not char.isalnum() and char not in self._characters), None)

    def _as_a_range(self, text: str) -> Optional[str]:
        """Such as n01-n10 or n01-10."""
        found = _RANGE.fullmatch(text) if self._takes_ranges else None
        if found is None:
            return None
        stem, low, high = found.groups()
        first, last = sorted((low, high.zfill(len(low))), key=int)
        return f"{stem}[{first}-{last}]" if {stem + first, stem + last} & self._by_lower.keys() else None

    def _as_a_list(self, text: str) -> Optional[str]:
        """Such as san+ivy, or san-ivy if each piece is a value."""
        pieces = list(filter(None, _SEPARATORS.split(text)))
        if len(pieces) == 1 and self._by_lower.keys() >= set(text.split("-")):
            pieces = text.split("-")
        if self._by_lower.keys().isdisjoint(pieces):
            return None
        return "|".join(_quoted(self._by_lower.get(piece, piece)) for piece in pieces)

    def _as_a_beginning(self, text: str) -> Optional[str]:
        start = bisect.bisect_left(self._sorted, text)
        begun = [self._by_lower[value] for value in self._sorted[start : start + 2] if value.startswith(text)]
        if not text or not begun:
            return None
        return _quoted(begun[0] if len(begun) == 1 else begun[0][: len(text)] + "*")

    def _one_edit_away(self, text: str) -> Optional[str]:
        return next((_quoted(self._by_lower[each]) for each in self._edits(text) if each in self._by_lower), None)

    def _edits(self, text: str) -> Iterator[str]:
        """With two characters swapped, or with one less, more or changed."""
        splits = [(text[:cut], text[cut:]) for cut in range(len(text) + 1)]
        yield from (head + tail[1] + tail[0] + tail[2:] for head, tail in splits if len(tail) > 1)
        if len(text) < _SHORTEST_PART - 1:
            return
        characters = sorted(self._characters)
        yield from (head + tail[1:] for head, tail in splits if tail)
        yield from (head + char + tail for head, tail in splits for char in characters)
        # One letter before a number names another product, as in p100 and v100.
        changeable = splits[1:-1] if text[1].isdigit() else splits[:-1]
        yield from (head + char + tail[1:] for head, tail in changeable for char in characters)

    def _inside(self, text: str) -> Optional[str]:
        """The values in the text, the longest first, and none of them inside another."""
        found: List[str] = []
        covered: Set[int] = set()
        for length in range(len(text) - 1, _SHORTEST_PART - 1, -1):
            for start in range(len(text) - length + 1):
                places = range(start, start + length)
                value = self._by_lower.get(text[start : start + length])
                if value and covered.isdisjoint(places):
                    found.append(_quoted(value))
                    covered.update(places)
        return "|".join(found) or None


@functools.lru_cache(maxsize=4)
def values_of(inventory: Inventory, resource: Resource) -> Values:
    """Give the values of a string or an array, with each name that a host goes by."""
    return Values(inventory.index(resource).buckets, takes_ranges=resource.name in NAMING_RESOURCES)


def _quoted(value: str) -> str:
    return f"'{value}'" if " " in value or "," in value else value
