"""Of the bindings on which a job would have to wait, the one that starts first."""

import contextlib
import itertools
from typing import Iterator, Optional

import attr

from placement.capacity.fit import Budget, GaveUp
from placement.capacity.outlook import Outlook
from placement.vnodes.bitset import EVERY_VNODE

from .search import Goal, Partial, Search

_COMPARED = 8
_MOST_ROUNDS = 6
_STEPS_PER_ROUND = 10_000


@attr.frozen
class Timed:
    """`start` is None if there is no telling."""

    found: Partial
    start: Optional[int]


def soonest(search: Search, goal: Goal, root: Partial, outlook: Outlook) -> Optional[Timed]:
    """Of those that start together, the one that the search prefers.

    There may be hundreds. So each round compares a few, and the next keeps to vnodes that come free before the best.
    """
    best: Optional[Timed] = None
    earlier = EVERY_VNODE
    for _ in range(_MOST_ROUNDS):
        before = best
        compared = 0
        with contextlib.suppress(GaveUp):
            for found in _few(search, goal, root.narrowed(range(len(root.open_to)), earlier)):
                compared += 1
                best = best or Timed(found, None)
                start = outlook.earliest(search.needs(found), before=best.start)
                if start is not None:
                    best = Timed(found, start)
        # A layout would be made to suit the fewer vnodes, and might then mix shapes.
        if best is None or best is before or compared < _COMPARED or best.found.layouts:
            break
        earlier = outlook.open_before(best.start)
    return best


def _few(search: Search, goal: Goal, root: Partial) -> Iterator[Partial]:
    return itertools.islice(search.bindings(Budget(_STEPS_PER_ROUND), goal, root), _COMPARED)
