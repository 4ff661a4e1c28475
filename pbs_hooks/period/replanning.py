"""Planning waiting jobs again. They are taken in the scheduler's order, each against a calendar of those before it."""

import collections
import contextlib
import time
from typing import DefaultDict, Dict, Iterator, Mapping, Optional, Sequence, Set, Tuple

import attr

from pbs_hooks.job.alternatives import Options, best_of, with_walltime_kept
from pbs_hooks.job.forecast import Forecast, as_it_stands, in_scheduler_order
from pbs_hooks.job.job import Job, JobChunks, hold_out_seconds
from pbs_hooks.job.stored import Grouping
from placement.capacity.derived import DerivedGroup, values_of
from placement.capacity.load import Load
from placement.explain.unplaced import why_unplaced
from placement.planner.chunks import has_choices
from placement.planner.context import Context
from placement.planner.grouping import group_for, resource_for, unbound
from placement.planner.moves import Waiting, could_improve, should_move
from placement.planner.plan import Plan, plan
from placement.request.place import parse_place

from .evidence import Evidence, has_no_room
from .fairness import in_turns
from .reading import View
from .reviews import Move, Reviews

# For planning, and as much again for entering jobs in the calendar. Each user gets an equal part.
_SECONDS = 1.0
_SETTLING_PERIODS = 10
_SECONDS_FOR_ADVICE = 0.25


class _Shares:
    """Of time."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._each = _SECONDS / max(1, len({job.owner for job in jobs}))
        self._spent: DefaultDict[str, float] = collections.defaultdict(float)

    def has_left(self, user: str) -> bool:
        return self._spent[user] < self._each

    @contextlib.contextmanager
    def spending(self, user: str) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self._spent[user] += time.monotonic() - began


@attr.frozen
class _Verdict:
    """The `outcome` is that of the job after the `move`, if it has been worked out."""

    move: Optional[Move] = None
    outcome: Optional[Plan] = None


class Replanner:
    """When a user's share of time runs out, the next period goes on with the jobs that have not had their turn."""

    def __init__(self, period: int) -> None:
        self._period = period
        self._had_turn: Set[str] = set()
        self._evidence = Evidence(period)
        self._derived: Mapping[str, DerivedGroup] = {}
        # In the order of the jobs that want them.
        self.wanted_groups: Dict[DerivedGroup, None] = {}
        self.advice: Dict[Tuple[str, str], str] = {}

    def replan(self, view: View, reviews: Reviews, derived: Mapping[str, DerivedGroup], now: int) -> Load:
        """Notes in `reviews` which jobs should move. Gives the load with the waiting jobs in its calendar."""
        choosing = {job.id: job for job in view.jobs if _can_choose(job, view, reviews)}
        planning = _Shares(list(choosing.values()))
        entering = _Shares([job for job in view.jobs if job.is_eligible])
        forecast = Forecast(view.cluster, view.load, now, self._period)
        self._derived = derived
        self.wanted_groups = {}
        self._evidence.keep_only(choosing)
        self._advise(view, reviews, now)
        for job in in_scheduler_order(view.jobs, view.cluster):
            outcome = None
            if job.id in choosing and job.id not in self._had_turn and planning.has_left(job.owner):
                self._had_turn.add(job.id)
                with planning.spending(job.owner):
                    outcome = self._plan_again(job, forecast, reviews)
            if job.is_eligible and entering.has_left(job.owner):
                with entering.spending(job.owner):
                    review = reviews.current.get(job.id)
                    forecast.enter(job, review.chunks_to_be(now) if review else None, outcome)
            elif job.is_eligible and forecast.load.calendar.complete:
                forecast.leave_out()
        behind = {job.owner for job in choosing.values() if job.id not in self._had_turn}
        self._had_turn &= {job.id for job in choosing.values() if job.owner in behind}
        return forecast.load

    def _advise(self, view: View, reviews: Reviews, now: int) -> None:
        """For jobs that the scheduler has long been saying there is no room for. Its comment would mislead."""
        passed_over = [job for job in view.jobs if job.id in reviews.current and self._is_passed_over(job, now)]
        self.advice = {}
        for job in in_turns(passed_over, lambda job: job.owner, _SECONDS_FOR_ADVICE):
            chunks = reviews.current[job.id].chunks
            try:
                advice = _advice(chunks, job.context(chunks, view.cluster, view.load, now))
            except Exception as error:
                reviews.fail(job, error)
                continue
            if advice:
                self.advice[job.id, job.digest] = advice

    def _is_passed_over(self, job: Job, now: int) -> bool:
        has_waited = job.is_eligible and now - (job.eligible_since or now) >= _SETTLING_PERIODS * self._period
        return has_waited and (has_no_room(job) or (job.id, job.digest) in self.advice)

    def _plan_again(self, job: Job, forecast: Forecast, reviews: Reviews) -> Optional[Plan]:
        chunks = reviews.current[job.id].chunks
        try:
            context = forecast.context(job, chunks)
            verdict = self._grouped(job, chunks, context) or self._bound(job, chunks, context)
            reviews.move(job, verdict.move)
        except Exception as error:
            reviews.fail(job, error)
            return None
        return verdict.outcome

    def _grouped(self, job: Job, chunks: JobChunks, context: Context) -> Optional[_Verdict]:
        """None if the scheduler cannot be left to choose, or if the guard has had to refuse the job."""
        if not chunks.request.select or chunks.request.alternatives or job.stored_request().refusals:
            return None
        specs = chunks.reopened(context.cluster)
        wanted = group_for(specs, chunks.request.filters, context)
        if isinstance(wanted, DerivedGroup) and values_of(wanted, context.cluster.inventory):
            self.wanted_groups[wanted] = None
        group = resource_for(wanted, self._derived)
        if group is None:
            return None
        present = chunks.stored_plan.grouping
        if present and present.group == group and present.fits(context.queue):
            # Unless another hook has taken it away, as it would do again.
            return _Verdict() if group.lower() in parse_place(job.resources.get("place", "")).groups else None
        grouping = Grouping.of(group, job.own_place(chunks, context.queue), context.queue)
        return _Verdict(Move(unbound(specs), "the scheduler can choose for it", grouping, grouping.place_with_group))

    def _bound(self, job: Job, chunks: JobChunks, context: Context) -> _Verdict:
        stored = chunks.stored_plan
        now = context.run.now
        is_bound = stored.chosen and not stored.grouping
        current = as_it_stands(chunks, context) if is_bound else None
        tried = self._evidence.weigh(job, current, now)
        if current and self._evidence.has_failed(job, current):
            current = attr.evolve(current, startable=False, preempts=False, start=now)
        waiting = Waiting(
            chunks.specs, current, job.is_eligible, stored.since, _SETTLING_PERIODS * self._period, context.cluster
        )
        if not could_improve(waiting):
            return _Verdict(outcome=current)
        waited = now - job.eligible_since if job.eligible_since else 0
        hold_out = waited < hold_out_seconds(job.resources)
        specs = chunks.reopened(context.cluster)
        option = None
        if chunks.request.alternatives:
            request = with_walltime_kept(chunks.request, stored.alternative or 0, job.resources)
            present = {stored.alternative or 0: specs}
            option = best_of(Options(request, context, hold_out, present, tried, chunks.spare), hold_out)
            if option is None:
                return _Verdict(outcome=current)
            best = option.plan
        else:
            best = plan(specs, chunks.request.filters, attr.evolve(context, tried={key for _, key in tried}), hold_out)
        # If it fits no group, the scheduler would offer it several. With these chunks it offers nothing.
        must_leave_group = stored.grouping is not None
        if not must_leave_group and not should_move(waiting, best, now):
            return _Verdict(outcome=None if tried else current)
        place = job.place_without_ours(chunks, context.queue) if stored.grouping else None
        reason = _why_moved(stored.grouping is not None, current, best, bool(tried))
        return _Verdict(Move(best.planned_chunks, reason, place=place, option=option), best)


def _why_moved(was_grouped: bool, current: Optional[Plan], best: Plan, has_been_tried: bool) -> str:
    if was_grouped:
        return "the scheduler can no longer choose for it"
    if current is None:
        return "it could not run as it was bound"
    if has_been_tried:
        return "the scheduler did not start it where there seemed to be room"
    if best.startable:
        return "a choice that it prefers can start now" if current.startable else "another choice can start now"
    return "another choice is expected to start sooner"


def _advice(chunks: JobChunks, context: Context) -> Optional[str]:
    planned_chunks = chunks.planned_chunks
    if chunks.stored_plan.grouping:
        planned_chunks = plan(chunks.reopened(context.cluster), chunks.request.filters, context).planned_chunks
    return why_unplaced(planned_chunks, chunks.specs, context)


def _can_choose(job: Job, view: View, reviews: Reviews) -> bool:
    review = reviews.current.get(job.id)
    if review is None or not job.alterable or review.chunks.reshaped:
        return False
    return bool(review.chunks.request.alternatives) or has_choices(review.chunks.specs, view.cluster)
