"""Remembering results whose size a user chooses."""

from typing import Callable, Dict, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

# In characters of filters. The largest job fits, so none is worked out more than twice.
_CAPACITY = 200_000
_PER_ENTRY = 32


class Memo(Generic[K, V]):
    """A function that remembers its results, and forgets them all when it has been asked too much.

    Unlike `lru_cache`, it is bounded by the total `length` of its keys, and not by their number.
    """

    def __init__(self, work: Callable[[K], V], length: Callable[[K], int]) -> None:
        self._work = work
        self._length = length
        self._known: Dict[K, V] = {}
        self._used = 0

    def __call__(self, key: K) -> V:
        known = self._known.get(key)
        if known is None:
            known = self._work(key)
            self._used = self._used + self._length(key) + _PER_ENTRY
            if self._used > _CAPACITY:
                self._known = {}
                self._used = self._length(key)
            self._known[key] = known
        return known
