"""Which waiting jobs get their tags, when together they need more sets of vnodes than the limits allow. No I/O."""

import contextlib
from typing import Dict, Hashable, List, Sequence, Tuple

import attr

from nodefilter.errors import Error
from placement.capacity.fit import Fit, GaveUp
from placement.capacity.load import Load
from placement.planner.defaults import need_of
from placement.tags.ahead import Sets
from placement.tags.allocator import Limits
from placement.tags.quota import Quota

from .decisions import Decision, urgency


@attr.frozen
class Turns:
    """The jobs that get their tags `now`, and those that keep their state and their place until `later`."""

    now: List[Decision]
    later: List[Decision]


def take_turns(waiting: Sequence[Decision], ahead: Sets, limits: Limits, load: Load, now: int) -> Turns:
    """Give the sets to the jobs that the scheduler would start first.

    Within one priority those are its top jobs, then the jobs that have room, and then the oldest.
    """
    turns = _within_limits(waiting, ahead, limits)
    if not turns.later:
        return turns
    rooms = _Rooms(load, now)

    def order(decision: Decision) -> Tuple[object, ...]:
        job = decision.record.job
        cluster = decision.desired.option.context.cluster
        return (*urgency(job, cluster), job.estimated_start is None, not rooms.has_room(decision), job.number)

    return _within_limits(sorted(waiting, key=order), ahead, limits)


def _within_limits(waiting: Sequence[Decision], ahead: Sets, limits: Limits) -> Turns:
    quota = Quota(ahead, limits)
    turns = Turns([], [])
    refused: List[Decision] = []
    for decision in waiting:
        (turns.now if quota.take(decision.desired.chunks, decision.record.job.owner) else refused).append(decision)
    # A later job of another user may have paid for the same set.
    for decision in refused:
        (turns.now if quota.take(decision.desired.chunks, decision.record.job.owner) else turns.later).append(decision)
    return turns


class _Rooms:
    """A quick estimate of which jobs could start `now`, under this `load`. Jobs that ask for the same share one."""

    def __init__(self, load: Load, now: int) -> None:
        self._load = load
        self._now = now
        self._known: Dict[Hashable, bool] = {}

    def has_room(self, decision: Decision) -> bool:
        context = decision.desired.option.context
        key = (decision.desired.chunks, context.queue.name, context.place, context.run.walltime)
        if key not in self._known:
            self._known[key] = self._estimate(decision)
        return self._known[key]

    def _estimate(self, decision: Decision) -> bool:
        when_decided = decision.desired.option.context
        context = attr.evolve(when_decided, load=self._load, run=attr.evolve(when_decided.run, now=self._now))
        open_now = context.open_now
        with contextlib.suppress(GaveUp, Error):
            needs = [need_of(planned, context).within(open_now) for planned in decision.desired.plan.planned_chunks]
            return Fit(self._load.free, context.place).shortage(needs) is None
        return False
