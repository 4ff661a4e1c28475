"""When the calendar has room for a job, and which hosts it would take.

It counts whole hosts and fills them greedily. So it gives an estimate, and no job is ever refused for it.
"""

import math
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

import attr

from placement.request.place import FREE, Place
from placement.vnodes.bitset import NO_VNODES, VnodeSet, count, lowest, union
from placement.vnodes.inventory import Inventory

from .bisection import first_passing
from .calendar import Calendar, Hold
from .fit import Budget, Fit, Levels, Need, alike_merged, least_of
from .timeline import FOREVER

_MOST_CHUNKS_ON_A_HOST = 256
# Beyond so many different needs there is no telling.
_MOST_NEEDS = 16
# So many of the nearest times are tried, and as many again of the rest.
_TRIED = 16
_STEPS_PER_LEVEL = 4


@attr.frozen
class Run:
    """The run of a job that is being planned: whose it is, what time it is `now`, and how long it would last.

    For a reservation, `reserved_from` is its start. For an array, `copies` is the number of its subjobs.
    """

    user: str = ""
    now: int = 0
    walltime: int = FOREVER
    reserved_from: Optional[int] = None
    copies: int = 1


@attr.frozen
class _Taken:
    """The first `number` of the `hosts`, which get some chunks. Those use up as much as `used` whole hosts."""

    hosts: VnodeSet
    number: int
    used: float


@attr.frozen
class Outlook:
    """Estimates from the calendar when one job could start, and which hosts it would take.

    Holds of a lower `priority` than the job's are ignored. The methods raise `GaveUp` when the `budget` runs out.
    """

    inventory: Inventory
    calendar: Calendar
    place: Place
    run: Run
    priority: int
    budget: Budget
    _on_idle_hosts: Dict[Need, Levels] = attr.field(init=False, factory=dict)

    def earliest(self, needs: Sequence[Need], before: Optional[int] = None) -> Optional[int]:
        """Estimate when a job that cannot start now could start.

        Return None if no such time is known before `before`.
        """
        needs = self._merged(needs)
        times = self.times_before(before)
        if len(needs) > _MOST_NEEDS or not times or self._take(needs, times[-1], NO_VNODES) is None:
            return None
        # Once running jobs leave room, they do from then on. Only holds can take it away again.
        later = times[first_passing(times[:-1], lambda time: self._take(needs, time, NO_VNODES) is not None) :]
        stride = max(1, math.ceil(len(later) / _TRIED) - 1)
        for time in dict.fromkeys([*later[:_TRIED], *later[_TRIED::stride], *later[-1:]]):
            if self._take(needs, time, self._held(time)) is not None:
                return time
        return None

    def times_before(self, before: Optional[int]) -> List[int]:
        """Return the times that are worth trying, in order: the next second, and each at which something comes free."""
        if not self.calendar.timeline.steps:
            return []
        soon = self.run.now + 1
        holds = self.calendar.holds_against(self.priority)
        times = {soon, *self.calendar.timeline.times, *(hold.end for hold in holds)}
        return sorted(time for time in times if time >= soon and (before is None or time < before))

    def open_at(self, time: int) -> VnodeSet:
        """Return the vnodes of the hosts that have cores free for the job at that time, less those held against it."""
        timeline = self.calendar.timeline
        hosts = timeline.idle_at(time)
        if not self.place.is_exclusive:
            hosts |= timeline.left(timeline.number_at(time), "ncpus").compare(">", 0)
        return self.inventory.hosts.vnodes(hosts) & ~self._held(time)

    def holding(self, needs: Sequence[Need]) -> Calendar:
        """Return the calendar with a hold added for the hosts that the job would fill if it started now."""
        start = self.run.now
        end = start + self.run.walltime
        needs = self._merged(needs)[:_MOST_NEEDS] if self.calendar.timeline.steps else []
        hosts = NO_VNODES
        owed = self.calendar.owed
        for taken in self._take(needs, start, self._held(start)) or ():
            whole, owed = divmod(round(owed + taken.used, 9), 1)
            hosts |= lowest(taken.hosts & ~hosts, int(whole))
        holds = [Hold(self.inventory.hosts.vnodes(hosts), start, end, self.priority)] if hosts else []
        return attr.evolve(self.calendar, holds=(*self.calendar.holds, *holds), owed=owed)

    def _held(self, start: int) -> VnodeSet:
        return self.calendar.held(self.priority, start, start + self.run.walltime)

    def _merged(self, needs: Sequence[Need]) -> List[Need]:
        """Merge the needs that are alike, and put first those with the fewest vnodes to choose from."""
        merged = alike_merged(need.within(self.calendar.up) for need in needs if need.count)
        return sorted(merged, key=lambda need: count(need.eligible)) if len(merged) > 1 else merged

    def _take(self, needs: Sequence[Need], time: int, blocked: VnodeSet) -> Optional[List[_Taken]]:
        """Choose hosts for all the needs at that time, or return None if there is no room."""
        hosts = ~self.inventory.hosts.of(blocked)
        every: List[_Taken] = []
        for need in needs:
            taken = self._fill(need, [(times, these & hosts) for times, these in self._levels(need, time)])
            if taken is None:
                return None
            every += taken
            if need is not needs[-1]:
                hosts &= ~union(lowest(each.hosts, self._closed_to_others(each)) for each in taken)
        return every

    def _closed_to_others(self, taken: _Taken) -> int:
        return taken.number if self.place.arrangement == "scatter" else int(taken.used)

    def _fill(self, need: Need, levels: Levels) -> Optional[List[_Taken]]:
        rest = need.count
        taken = []
        for times, hosts in sorted(levels):
            if not hosts or (self.place.arrangement == "pack" and times < min(need.count, _MOST_CHUNKS_ON_A_HOST)):
                continue
            self.budget.spend(_STEPS_PER_LEVEL)
            each = 1 if self.place.arrangement == "scatter" else times
            number = min(count(hosts), math.ceil(rest / each))
            chunks = min(rest, number * each)
            taken.append(_Taken(hosts, number, number if self.place.is_exclusive else chunks / times))
            rest -= chunks
            if not rest:
                return taken
        return None

    def _levels(self, need: Need, time: int) -> Iterator[Tuple[int, VnodeSet]]:
        """Give sets of hosts, each with how many of the need's chunks one of its hosts holds at that time."""
        timeline = self.calendar.timeline
        number = timeline.number_at(time)
        idle = timeline.steps[number].idle
        whole = self._capacity(need)
        self.budget.spend(_STEPS_PER_LEVEL + len(whole))
        yield from ((times, hosts & idle) for times, hosts in whole)
        if self.place.is_exclusive:
            return
        partly = [(times, hosts & ~idle) for times, hosts in whole]
        for resource, amount in need.amounts:
            if partly:
                left = list(timeline.left(number, resource.name).multiples(amount, _MOST_CHUNKS_ON_A_HOST))
                self.budget.spend(len(left) * len(partly))
                partly = least_of(partly, left)
        yield from partly

    def _capacity(self, need: Need) -> Levels:
        if need not in self._on_idle_hosts:
            placed = Fit(self.inventory, self.place).placed(attr.evolve(need, count=_MOST_CHUNKS_ON_A_HOST))
            self._on_idle_hosts[need] = Fit(self.inventory, FREE, self.budget).capacity(placed)
        return self._on_idle_hosts[need]
