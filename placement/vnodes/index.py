"""One resource's buckets: for each distinct value, the vnodes that have it."""

import bisect
import functools
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Tuple

from sortedcontainers import SortedDict

from .bitset import NO_VNODES, VnodeSet, mask_of

# Where every value differs, as `mem` can, a bitset for each would take memory quadratic in the vnodes.
# So only about this many are kept, and an answer is completed from at most 1/_KEPT of the vnodes.
_KEPT = 256


def positions_by_value(values: Iterable[Any]) -> Dict[Any, List[int]]:
    """From a value for each vnode."""
    positions: Dict[Any, List[int]] = {}
    for position, value in enumerate(values):
        positions.setdefault(value, []).append(position)
    return positions


class Index:
    def __init__(self, buckets: Dict[Any, List[int]], size: int, key: Optional[Callable[[Any], Any]] = None) -> None:
        self.buckets = buckets
        self._size = size
        self._key = key
        self._stride = size // _KEPT + 1
        self._large: Dict[Any, VnodeSet] = {}
        self._order: Optional[SortedDict[Any, List[int]]] = None
        self._ranks = [0]
        self._prefixes = [NO_VNODES]
        self._prefix = functools.lru_cache(maxsize=128)(self._lowest)

    def equal(self, values: Iterable[Any]) -> VnodeSet:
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
        order = self._sorted()
        rank = order.bisect_left(bound) if operator in ("<", ">=") else order.bisect_right(bound)
        below = self._prefix(rank)
        return below if operator in ("<", "<=") else self._prefixes[-1] ^ below

    def multiples(self, unit: float, most: int) -> Iterator[Tuple[int, VnodeSet]]:
        """(n, the vnodes whose value holds `unit` n times), for n from 1 up. `most` stands for any more."""
        order = self._sorted()
        rank = order.bisect_left(unit)
        while rank < len(order):
            times = min(most, max(1, int(order.peekitem(rank)[0] // unit)))
            following = len(order) if times == most else max(rank + 1, order.bisect_left((times + 1) * unit))
            yield times, self._prefix(following) ^ self._prefix(rank)
            rank = following

    def in_order(self, descending: bool) -> Iterator[Any]:
        """The values."""
        return self._sorted().islice(reverse=descending)

    def _sorted(self) -> "SortedDict[Any, List[int]]":
        if self._order is None:
            order = SortedDict(self._key, self.buckets) if self._key else SortedDict(self.buckets)
            ranks = [0]
            prefixes = [NO_VNODES]
            pending: List[int] = []
            for rank, positions in enumerate(order.values(), 1):
                pending.extend(positions)
                if len(pending) >= self._stride or rank == len(order):
                    ranks.append(rank)
                    prefixes.append(prefixes[-1] | mask_of(pending, self._size))
                    pending = []
            # Assigned together at the end, since a hook's alarm can interrupt us at any line.
            self._ranks, self._prefixes, self._order = ranks, prefixes, order
        return self._order

    def _lowest(self, rank: int) -> VnodeSet:
        """The vnodes of the `rank` lowest values."""
        kept = bisect.bisect_right(self._ranks, rank) - 1
        rest = self._sorted().islice(self._ranks[kept], rank)
        return self._prefixes[kept] | self.equal(rest)
