"""One resource's buckets: for each distinct value, the vnodes that have it."""

import bisect
import functools
import itertools
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Tuple

from sortedcontainers import SortedList

from .bitset import NO_VNODES, VnodeSet, mask_of

# Where every value differs, as `mem` can, a bitset for each would take memory quadratic in the vnodes.
# So only about this many are kept, and an answer is completed from at most 1/_KEPT of the vnodes.
_KEPT = 256


def positions_by_value(values: Iterable[Any]) -> Dict[Any, List[int]]:
    """Return the positions at which each value stands, given a value for each vnode."""
    positions: Dict[Any, List[int]] = {}
    for position, value in enumerate(values):
        positions.setdefault(value, []).append(position)
    return positions


class Index:
    """Finds the vnodes that have a value, or one above or below it. Values are ordered by their `key`."""

    def __init__(self, buckets: Dict[Any, List[int]], size: int, key: Optional[Callable[[Any], Any]] = None) -> None:
        self.buckets = buckets
        self._size = size
        self._key = key
        self._stride = size // _KEPT + 1
        self._large: Dict[Any, VnodeSet] = {}
        self._order: Optional[SortedList[Any]] = None
        # The positions in the order of their values, and where each value's end among them.
        self._positions: List[int] = []
        self._ends = [0]
        # Some of those ends, and for each the vnodes before it.
        self._kept = [0]
        self._prefixes = [NO_VNODES]
        self._prefix = functools.lru_cache(maxsize=128)(self._lowest)

    def equal(self, values: Iterable[Any]) -> VnodeSet:
        """Return the vnodes that have any of the values."""
        mask = NO_VNODES
        scattered: List[int] = []
        for value in values:
            positions = self.buckets.get(value, ())
            if len(positions) < self._stride:
                scattered.extend(positions)
                continue
            if value not in self._large:
                self._large[value] = mask_of(positions, self._size)
            mask |= self._large[value]
        return mask | mask_of(scattered, self._size) if scattered else mask

    def compare(self, operator: str, bound: Any) -> VnodeSet:
        """Return the vnodes whose value passes a comparison with `bound`. The `operator` is <, <=, > or >=."""
        order = self._sorted()
        rank = order.bisect_left(bound) if operator in ("<", ">=") else order.bisect_right(bound)
        below = self._prefix(rank)
        return below if operator in ("<", "<=") else self._prefixes[-1] ^ below

    def multiples(self, unit: float, most: int) -> Iterator[Tuple[int, VnodeSet]]:
        """Group the vnodes by how many times `unit` fits in their value, and give each count with its vnodes.

        The counts ascend from 1 and skip those that no vnode has. `most` also stands for any higher count.
        """
        order = self._sorted()
        rank = order.bisect_left(unit)
        while rank < len(order):
            times = min(most, max(1, int(order[rank] // unit)))
            following = len(order) if times == most else max(rank + 1, order.bisect_left((times + 1) * unit))
            yield times, self._prefix(following) ^ self._prefix(rank)
            rank = following

    def in_order(self, descending: bool) -> Iterator[Any]:
        """Give the distinct values in ascending or descending order."""
        return self._sorted().islice(reverse=descending)

    def _sorted(self) -> "SortedList[Any]":
        if self._order is None:
            order = SortedList(self.buckets, key=self._key)
            in_order = list(map(self.buckets.__getitem__, order))
            positions = list(itertools.chain.from_iterable(in_order))
            ends = [0, *itertools.accumulate(map(len, in_order))]
            kept = [0]
            prefixes = [NO_VNODES]
            while kept[-1] < len(positions):
                end = ends[bisect.bisect_left(ends, min(kept[-1] + self._stride, len(positions)))]
                prefixes.append(prefixes[-1] | mask_of(positions[kept[-1] : end], self._size))
                kept.append(end)
            self._positions, self._ends, self._kept, self._prefixes = positions, ends, kept, prefixes
            # Assigned last, since a hook's alarm can interrupt us at any line.
            self._order = order
        return self._order

    def _lowest(self, rank: int) -> VnodeSet:
        """Return the vnodes of the `rank` lowest values."""
        end = self._ends[rank]
        nearest = bisect.bisect_right(self._kept, end) - 1
        rest = self._positions[self._kept[nearest] : end]
        return self._prefixes[nearest] | mask_of(rest, self._size) if rest else self._prefixes[nearest]
