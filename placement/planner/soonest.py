"""Of the bindings on which a job would have to wait, the one that starts first."""

import contextlib
import itertools
from typing import Optional, Tuple

import attr

from placement.capacity.fit import GaveUp
from placement.capacity.outlook import Outlook

from .partial import Goal, Partial
from .search import Search

_COMPARED = 8
_MOST_ROUNDS = 6


def soonest(search: Search, goal: Goal, root: Partial, outlook: Outlook) -> Optional[Partial]:
    """Find the binding that is expected to start first. Of those that tie, it is the one that the search prefers.

    There may be hundreds, so only a few are compared. It then bisects the time before the best of them, each round
    among the vnodes that are free by then.
    """
    best, compared = _improved(None, search, goal, root, outlook)
    if best is None:
        return None
    is_spread = not all(same.is_one_value for same, _ in best.values)
    # A layout would be made to suit the fewer vnodes, and might then mix shapes.
    times = outlook.times_before(best.start) if (is_spread or compared == _COMPARED) and not best.layouts else []
    for _ in range(_MOST_ROUNDS):
        if not times:
            break
        middle = times[len(times) // 2]
        earlier = root.narrowed(range(len(root.open_to)), outlook.open_at(middle))
        best = _improved(best, search, goal, earlier, outlook)[0] or best
        times = [time for time in times if best.start is None or time < best.start]
        if best.start is None or best.start > middle:
            times = [time for time in times if time > middle]
    return best


def _improved(
    best: Optional[Partial], search: Search, goal: Goal, root: Partial, outlook: Outlook
) -> Tuple[Optional[Partial], int]:
    """And how many were compared."""
    compared = 0
    with contextlib.suppress(GaveUp):
        for found in itertools.islice(search.bindings(goal, root), _COMPARED):
            compared += 1
            best = best or found
            start = outlook.earliest(search.needs(found), before=best.start)
            if start is not None:
                best = attr.evolve(found, start=start)
    return best, compared
