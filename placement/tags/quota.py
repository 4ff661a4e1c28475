"""How many sets of vnodes the waiting jobs may use at a time."""

import collections
from typing import DefaultDict, Dict, Sequence, Set, Tuple

from placement.vnodes.bitset import VnodeSet

from .ahead import Sets
from .allocator import Limits
from .compiler import CompiledChunk


class Quota:
    """Counts the sets that jobs use, in the order in which it is asked.

    A set costs nothing if it is written ahead, if an earlier job uses it, or if it has no vnode.
    """

    def __init__(self, ahead: Sets, limits: Limits) -> None:
        self._ahead = ahead
        self._limits = limits
        self._used: Set[VnodeSet] = set()
        self._used_by: DefaultDict[str, Set[VnodeSet]] = collections.defaultdict(set)
        self._is_ahead: Dict[Tuple[VnodeSet, VnodeSet], bool] = {}

    def take(self, chunks: Sequence[CompiledChunk], user: str) -> bool:
        """Count the sets of one job if they are within the limits, and say whether they are."""
        sets = {chunk.matched & chunk.allowed for chunk in chunks if self._costs(chunk)}
        added = len(sets - self._used)
        own = self._used_by[user]
        limits = self._limits
        if added and not (_fits(own, added, limits.sets_per_user) and _fits(self._used, added, limits.sets)):
            return False
        own.update(sets)
        self._used.update(sets)
        return True

    def _costs(self, chunk: CompiledChunk) -> bool:
        if not chunk.needs_tag or not chunk.matched & chunk.allowed:
            return False
        key = (chunk.matched, chunk.allowed)
        if key not in self._is_ahead:
            self._is_ahead[key] = chunk.matched in self._ahead or any(map(chunk.is_exact, self._ahead))
        return not self._is_ahead[key]


def _fits(used: Set[VnodeSet], added: int, most: int) -> bool:
    """The first job always does. It was within the limit at its qsub, and may have come to need more since."""
    return not used or len(used) + added <= most
