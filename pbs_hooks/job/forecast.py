"""Entering waiting jobs in the calendar, each at the earliest time that those before it leave."""

import contextlib
from typing import Iterable, List, Optional

import attr

from pbs_hooks.server.calendars import mostly_taken
from placement.capacity.calendar import Hold
from placement.capacity.cluster import Cluster
from placement.capacity.limits import exceeded
from placement.capacity.load import Load
from placement.planner.chunks import ChunkSpec
from placement.planner.context import Context
from placement.planner.grouping import unbound
from placement.planner.plan import Plan, assess, hold_for, plan
from placement.request.chunk_filter import ChunkFilter
from placement.request.select import parse_select
from placement.vnodes.bitset import union

from .job import Job, JobChunks

# A job that could start, and has not within this many periods, is kept back by something that we cannot see.
STARTING_PERIODS = 2
# Of one array. Each takes as long to enter as a job.
_MOST_SUBJOBS = 16


def in_scheduler_order(jobs: Iterable[Job], cluster: Cluster) -> List[Job]:
    """As far as we know it: by the priority of their queues, then top jobs, and otherwise as they came."""
    return sorted(jobs, key=lambda job: (-cluster.queue(job.queue).priority, job.estimate is None))


def outcome(job: Job, chunks: Optional[JobChunks], context: Context) -> Optional[Plan]:
    """When and where the job would start as it is. A plain job has no `chunks`."""
    if chunks is None:
        specs = [ChunkSpec(chunk, ChunkFilter(())) for chunk in parse_select(job.schedselect)]
        return assess(unbound(specs), specs, context)
    if chunks.stored_plan.grouping:
        found = plan(chunks.reopened(context.cluster), chunks.request.filters, context)
        return None if found.never else found
    return as_it_stands(chunks, context)


def as_it_stands(chunks: JobChunks, context: Context) -> Optional[Plan]:
    """For a job that we have bound. None if it cannot run so."""
    found = assess(chunks.planned_chunks, chunks.specs, context)
    return attr.evolve(found, alternative=chunks.stored_plan.alternative or 0) if found else None


class Forecast:
    """`load` has the jobs that were entered so far."""

    def __init__(self, cluster: Cluster, load: Load, now: int, period: int) -> None:
        self._cluster = cluster
        self._now = now
        self._period = period
        self.load = load

    def context(self, job: Job, chunks: Optional[JobChunks]) -> Context:
        return job.context(chunks, self._cluster, self.load, self._now)

    def enter(self, job: Job, chunks: Optional[JobChunks], known: Optional[Plan] = None) -> None:
        """Give the job's `outcome` if it is `known`."""
        # A select that cannot be read takes nothing. A plain job's is not ours to judge.
        with contextlib.suppress(Exception):
            for number in range(min(job.waiting_copies, _MOST_SUBJOBS)):
                context = self.context(job, chunks)
                found = known if known and not number else outcome(job, chunks, context)
                if found is None or context.queue.reserved or self._is_kept_back(job, chunks, found, context):
                    return
                estimated = None if number else self._as_estimated(job, found, context)
                held = (estimated, self.load.calendar.owed) if estimated else hold_for(found, context)
                if held:
                    self.load = self.load.with_holds([held[0]], held[1])

    def leave_out(self) -> None:
        """A job for which there was no time."""
        self.load = attr.evolve(self.load, calendar=attr.evolve(self.load.calendar, complete=False))

    def _is_kept_back(self, job: Job, chunks: Optional[JobChunks], found: Plan, context: Context) -> bool:
        if exceeded((planned.chunk for planned in found.planned_chunks), context.queue, context.allowance):
            return True
        since = max(job.eligible_since or 0, chunks.stored_plan.since if chunks else 0)
        return found.startable and job.estimate is None and self._now - since > STARTING_PERIODS * self._period

    def _as_estimated(self, job: Job, found: Plan, context: Context) -> Optional[Hold]:
        """For a top job. The scheduler's estimate may be left from before the job was altered."""
        if job.estimate is None or job.estimate.start < self._now:
            return None
        vnodes = mostly_taken(job.estimate.exec_vnode, context.place.is_exclusive, self._cluster.inventory)
        is_bound = found.planned_chunks and job.is_ours and "group=" not in job.resources.get("place", "")
        allowed = union(self._cluster.matched(planned.filter) for planned in found.planned_chunks)
        if is_bound and vnodes & ~allowed:
            return None
        return Hold(vnodes, job.estimate.start, job.estimate.start + context.run.walltime, context.priority, firm=True)
