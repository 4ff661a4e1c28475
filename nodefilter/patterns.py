"""Name patterns such as `a100*` and `san[001-004,009]`.

They are matched by hand because a user's text must never become a regular expression.
"""

import itertools
import re
from typing import Callable, Iterable, Iterator, List, Set, Tuple, Union

import attr

from .errors import Error, excerpt

MAX_RANGE_NAMES = 100_000
_MAX_DIGITS = 18
_STARS = re.compile(r"(\*)\**")
_STARS_AND_RANGES = re.compile(r"(\*)\**|(\[[^\[\]]*\])")
_INTERVAL = re.compile(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?")
_DIGITS = re.compile(r"[0-9]*")


@attr.frozen
class Numbers:
    """The numbers inside one pair of brackets, as intervals of (lowest, highest, zero-padded width)."""

    intervals: Tuple[Tuple[int, int, int], ...]

    def count(self) -> int:
        return sum(high - low + 1 for low, high, _ in self.intervals)

    def spellings(self) -> Iterator[str]:
        """Give each number as it stands in a name, padded with zeros."""
        return (str(n).zfill(width) for low, high, width in self.intervals for n in range(low, high + 1))

    def holds(self, digits: str) -> bool:
        """Say whether the digits spell one of the numbers, with the right padding."""
        number = int(digits)
        return any(low <= number <= high and str(number).zfill(width) == digits for low, high, width in self.intervals)


Part = Union[str, Numbers]


@attr.frozen
class Pattern:
    """A pattern for names. `parts` has its literal texts, stars and ranges in order, and `text` spells them."""

    parts: Tuple[Part, ...]
    text: str

    @property
    def has_ranges(self) -> bool:
        return any(isinstance(part, Numbers) for part in self.parts)

    @property
    def finite(self) -> bool:
        """Whether it has no `*`, so that its names can be listed."""
        return "*" not in self.parts

    @property
    def weight(self) -> int:
        """A rough measure of what `among` costs for each name."""
        if not self.has_ranges:
            return 1
        return sum(1 if isinstance(part, str) else 1 + len(part.intervals) for part in self.parts)

    def __str__(self) -> str:
        return self.text

    def loosened(self, loosen: Callable[[str], str]) -> "Pattern":
        """Return the pattern with its text changed by `loosen`, in the ranges too."""
        return read_pattern(loosen(self.text), self.has_ranges)

    def count(self) -> int:
        """Return how many names the ranges spell."""
        total = 1
        for part in self.parts:
            total *= 1 if isinstance(part, str) else part.count()
        return total

    def names(self, most: int = MAX_RANGE_NAMES) -> Iterator[str]:
        """Give the names of a finite pattern, or the first `most` of them."""
        # `product` reads all of each range before it gives anything.
        choices = ([part] if isinstance(part, str) else itertools.islice(part.spellings(), most) for part in self.parts)
        names = map("".join, itertools.product(*choices))
        return itertools.islice(names, most)

    def among(self, names: Iterable[str]) -> Iterable[str]:
        """Give those of the names that match."""
        literals = [part for part in self.parts if isinstance(part, str) and part != "*"]
        longest = max(literals, key=len, default="")
        names = [name for name in names if longest in name]
        if self.finite or self.has_ranges:
            return filter(self.matches, names)
        first, *middle, last = self.text.split("*")
        return (name for name in names if _in_order(name, first, middle, last))

    def matches(self, name: str) -> bool:
        """Say whether the whole name matches."""
        # Tracking every place that the parts so far can end at leaves nothing to backtrack over.
        ends = {0}
        for part in self.parts:
            ends = _advance(part, name, ends)
            if not ends:
                return False
        return len(name) in ends


def _in_order(name: str, first: str, middle: List[str], last: str) -> bool:
    """Between stars, the earliest place for each literal is the best."""
    start = len(first)
    end = len(name) - len(last)
    if start > end or not name.startswith(first) or not name.endswith(last):
        return False
    for literal in middle:
        start = name.find(literal, start, end)
        if start < 0:
            return False
        start += len(literal)
    return True


def _advance(part: Part, name: str, starts: Set[int]) -> Set[int]:
    if isinstance(part, Numbers):
        return {end for start in starts for end in _digit_ends(name, start) if part.holds(name[start:end])}
    if part == "*":
        return set(range(min(starts), len(name) + 1))
    return {start + len(part) for start in starts if name.startswith(part, start)}


def _digit_ends(name: str, start: int) -> range:
    run = _DIGITS.match(name, start, start + _MAX_DIGITS)
    return range(start + 1, run.end() + 1 if run else start)


def read_pattern(text: str, ranges: bool) -> Pattern:
    """Read a pattern, or raise `Error`. Brackets are ranges only if `ranges` is true, and otherwise plain text.

    >>> list(read_pattern("n[08-10]", ranges=True).names())
    ['n08', 'n09', 'n10']
    >>> read_pattern("a100*", ranges=False).matches("a100-80g")
    True
    """
    pieces = list(filter(None, (_STARS_AND_RANGES if ranges else _STARS).split(text)))
    pattern = Pattern(tuple(_read_part(piece) if ranges else piece for piece in pieces), "".join(pieces))
    if pattern.count() > MAX_RANGE_NAMES:
        raise Error(f"a host range may hold at most {MAX_RANGE_NAMES:,} names. Use * for the rest")
    return pattern


def _read_part(piece: str) -> Part:
    if piece.startswith("[") and piece.endswith("]"):
        return Numbers(tuple(_read_interval(item) for item in piece[1:-1].split(",")))
    if "[" in piece or "]" in piece:
        raise Error("the brackets do not pair up. Write a range as in n[001-004,009]")
    return piece


def _read_interval(item: str) -> Tuple[int, int, int]:
    found = _INTERVAL.fullmatch(item)
    if not found:
        raise Error(f"'{excerpt(item)}' is not a number or a range. Write a range as in n[001-004,009]")
    low = found.group(1)
    high = found.group(2) or found.group(1)
    if int(low) > int(high):
        raise Error(f"the range {low}-{high} runs backwards. Write {high}-{low}")
    return int(low), int(high), len(low)
