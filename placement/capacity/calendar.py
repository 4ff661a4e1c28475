"""The calendar: when hosts come free, and for whom they are then held."""

from typing import List, Optional, Tuple

import attr

from placement.vnodes.bitset import NO_VNODES, VnodeSet, union

from .timeline import Timeline

# The priority of a reservation. No queue's comes near.
RESERVATION = 2**31


@attr.frozen
class Hold:
    """Vnodes that a reservation, a top job or a job that is about to start will have.

    Only a job of a higher `priority` can take them first. A top job's hold has the id of that `job`.
    """

    vnodes: VnodeSet
    start: int
    end: int
    priority: int
    job: str = ""


@attr.frozen
class Calendar:
    """Only vnodes that are `up` ever come free. A job in a queue of the priority `express` may take the `preemptible`.

    A hold is for whole hosts, so a small job only adds to the fraction of a host that is `owed`.
    """

    timeline: Timeline = attr.Factory(Timeline)
    up: VnodeSet = NO_VNODES
    preemptible: VnodeSet = NO_VNODES
    express: Optional[int] = None
    holds: Tuple[Hold, ...] = ()
    owed: float = 0.0

    def holds_against(self, priority: int) -> List[Hold]:
        return [hold for hold in self.holds if hold.priority >= priority]

    def held(self, priority: int, start: int, end: int) -> VnodeSet:
        """The vnodes that are held against a job of that priority at any time from `start` to `end`."""
        return union(hold.vnodes for hold in self.holds_against(priority) if hold.start < end and start < hold.end)
