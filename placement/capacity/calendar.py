"""The calendar: when hosts come free, and for whom they are then held."""

from typing import Iterable, List, Optional, Tuple

import attr

from placement.vnodes.bitset import NO_VNODES, VnodeSet, union

from .timeline import Timeline

# The priority of a reservation. No queue's comes near.
RESERVATION = 2**31
_MOST_HOLDS = 96


@attr.frozen
class Hold:
    """Vnodes that a waiting job or a reservation will have. Only jobs of a higher `priority` can take them first.

    A `firm` hold keeps a job from starting now, if it would still run then. It is that of a reservation, a top job, or
    a job that is about to start. Any other is our own guess, which the scheduler knows nothing of.
    """

    vnodes: VnodeSet
    start: int
    end: int
    priority: int
    firm: bool


@attr.frozen
class Calendar:
    """Only vnodes that are `up` ever come free. A job in a queue of the priority `express` may take the `preemptible`.

    A hold is for whole hosts, so a small job only adds to the fraction of a host that is `owed`. If the calendar is not
    `complete`, there was no time to enter every waiting job.
    """

    timeline: Timeline = attr.Factory(Timeline)
    up: VnodeSet = NO_VNODES
    preemptible: VnodeSet = NO_VNODES
    express: Optional[int] = None
    holds: Tuple[Hold, ...] = ()
    owed: float = 0.0
    complete: bool = True

    def with_holds(self, holds: Iterable[Hold], owed: float) -> "Calendar":
        return attr.evolve(self, holds=fewer([*self.holds, *holds]), owed=owed)

    def holds_against(self, priority: int) -> List[Hold]:
        return [hold for hold in self.holds if hold.priority >= priority]


def held(holds: Iterable[Hold], start: int, end: int) -> VnodeSet:
    """The vnodes that are held at any time from `start` to `end`."""
    return union(hold.vnodes for hold in holds if hold.start < end and start < hold.end)


def fewer(holds: Iterable[Hold], most: int = _MOST_HOLDS) -> Tuple[Hold, ...]:
    """Beyond the `most`, which bounds the cost of a choice, those of jobs that end closest together become one."""
    kept = sorted((hold for hold in holds if hold.vnodes), key=lambda hold: (hold.priority, hold.firm, hold.end))
    while len(kept) > most:
        gaps = [
            (second.end - first.end, position)
            for position, (first, second) in enumerate(zip(kept, kept[1:]))
            if (first.priority, first.firm) == (second.priority, second.firm) and first.priority != RESERVATION
        ]
        if not gaps:
            break
        _, position = min(gaps)
        first = kept.pop(position)
        second = kept[position]
        kept[position] = attr.evolve(second, vnodes=first.vnodes | second.vnodes, start=min(first.start, second.start))
    return tuple(kept)
