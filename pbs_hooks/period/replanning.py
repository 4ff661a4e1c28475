"""Planning waiting jobs again. They are taken in their order, each against the demand of those before it."""

import collections
import contextlib
import re
import time
from typing import DefaultDict, Dict, Iterator, Optional, Sequence, Set, Tuple

import attr

from pbs_hooks.job.job import Job, JobChunks, hold_out_seconds
from placement.capacity.load import CORES, Load, demand_of, total
from placement.explain.unplaced import why_unplaced
from placement.planner.chunks import PlannedChunk, has_choices
from placement.planner.context import Context
from placement.planner.moves import Waiting, could_improve, should_move
from placement.planner.plan import assess, need_of, plan
from placement.request.chunk_filter import ChunkFilter
from placement.request.select import parse_select

from .fairness import in_turns
from .reading import View
from .reviews import Reviews

# For planning, and as much again for counting demand. Each user gets an equal part.
_SECONDS = 1.0
# A job that could start, and has not within this many periods, is kept back by something that we cannot see.
_STARTING_PERIODS = 2
_SETTLING_PERIODS = 10
_SECONDS_FOR_ADVICE = 0.25
_NO_ROOM = re.compile("Insufficient amount of resource|Not enough (free|total) nodes")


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


class Replanner:
    """When a user's share of time runs out, the next period goes on with the jobs that have not had their turn."""

    def __init__(self, period: int) -> None:
        self._period = period
        self._had_turn: Set[str] = set()
        self.advice: Dict[Tuple[str, str], str] = {}

    def replan(self, view: View, reviews: Reviews, now: int) -> Load:
        """Notes in `reviews` which jobs should move. Gives the load with the demand of the waiting jobs."""
        choosing = {job.id: job for job in view.jobs if _can_choose(job, view, reviews)}
        planning = _Shares(list(choosing.values()))
        counting = _Shares([job for job in view.jobs if job.is_eligible])
        load = view.load
        self._advise(view, reviews, now)
        for job in view.jobs:
            if job.id in choosing and job.id not in self._had_turn and planning.has_left(job.owner):
                self._had_turn.add(job.id)
                with planning.spending(job.owner):
                    self._plan_again(job, _context(job, view, load), reviews, now)
            if job.is_eligible and counting.has_left(job.owner):
                # A select that cannot be read has no demand. A plain job's is not ours to judge.
                with counting.spending(job.owner), contextlib.suppress(Exception):
                    load = self._with_demand(job, _context(job, view, load), load, reviews, now)
        behind = {job.owner for job in choosing.values() if job.id not in self._had_turn}
        self._had_turn &= {job.id for job in choosing.values() if job.owner in behind}
        return load

    def _advise(self, view: View, reviews: Reviews, now: int) -> None:
        """For jobs that the scheduler has long been saying there is no room for. Its comment would mislead."""
        passed_over = [job for job in view.jobs if job.id in reviews.current and self._is_passed_over(job, now)]
        self.advice = {}
        for job in in_turns(passed_over, lambda job: job.owner, _SECONDS_FOR_ADVICE):
            chunks = reviews.current[job.id].chunks
            try:
                advice = why_unplaced(chunks.planned_chunks, chunks.specs, _context(job, view, view.load))
            except Exception as error:
                reviews.fail(job, error)
                continue
            if advice:
                self.advice[job.id, job.digest] = advice

    def _is_passed_over(self, job: Job, now: int) -> bool:
        has_waited = job.is_eligible and now - (job.eligible_since or now) >= _SETTLING_PERIODS * self._period
        return has_waited and (bool(_NO_ROOM.search(job.comment)) or (job.id, job.digest) in self.advice)

    def _plan_again(self, job: Job, context: Context, reviews: Reviews, now: int) -> None:
        try:
            reviews.move(job, self._better(job, reviews.current[job.id].chunks, context, now))
        except Exception as error:
            reviews.fail(job, error)

    def _better(self, job: Job, chunks: JobChunks, context: Context, now: int) -> Optional[Tuple[PlannedChunk, ...]]:
        current = assess(chunks.planned_chunks, chunks.specs, context) if chunks.stored_plan.chosen else None
        settled = now - chunks.stored_plan.since >= _SETTLING_PERIODS * self._period
        waiting = Waiting(chunks.specs, current, job.is_eligible, settled)
        if not could_improve(waiting):
            return None
        waited = now - job.eligible_since if job.eligible_since else 0
        hold_out = waited < hold_out_seconds(job.resources)
        best = plan(chunks.reopened(context.cluster), chunks.request.filters, context, hold_out)
        return best.planned_chunks if should_move(waiting, best) else None

    def _with_demand(self, job: Job, context: Context, load: Load, reviews: Reviews, now: int) -> Load:
        if context.queue.reserved:
            return load
        review = reviews.current.get(job.id)
        since = job.eligible_since or 0
        if review is None:
            planned_chunks = _plain_chunks(job)
        elif review.moved:
            planned_chunks = review.moved
            since = now
        else:
            planned_chunks = review.chunks.planned_chunks
            since = max(since, review.chunks.stored_plan.since)
        inventory = context.cluster.inventory
        demands = [demand_of(need_of(planned, context), context.place, inventory) for planned in planned_chunks]
        is_recent = now - since <= _STARTING_PERIODS * self._period
        starting = is_recent and all(each.cores <= total(load.free, CORES, each.vnodes) for each in demands)
        return load.with_demands(attr.evolve(each, starting=starting) for each in demands)


def _can_choose(job: Job, view: View, reviews: Reviews) -> bool:
    review = reviews.current.get(job.id)
    if review is None or not job.alterable or review.chunks.reshaped:
        return False
    return has_choices(review.chunks.specs, view.cluster)


def _context(job: Job, view: View, load: Load) -> Context:
    return Context.of(view.cluster, view.cluster.queue(job.queue), job.resources.get("place", ""), load)


def _plain_chunks(job: Job) -> Tuple[PlannedChunk, ...]:
    chunks = parse_select(job.schedselect)
    return tuple(PlannedChunk(number, chunk, ChunkFilter(())) for number, chunk in enumerate(chunks))
