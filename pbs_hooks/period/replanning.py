"""Going through the waiting jobs in their order, each judged against the demand of those before it."""

import collections
import contextlib
from typing import Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error
from pbs_hooks.job.job import Job, JobChunks, hold_out_seconds
from placement.capacity.cluster import Cluster
from placement.capacity.load import CORES, Demand, Load, demand_of, total
from placement.planner.chunks import PlannedChunk, has_choices
from placement.planner.moves import could_improve, should_move
from placement.planner.plan import assess, need_of, plan
from placement.planner.search import Context
from placement.request.chunk_filter import ChunkFilter
from placement.request.select import parse_select

# So that a period stays short, only this many jobs of each state are planned again in it. The oldest go first.
MOST_PLANNED = 500
# A job that could start, and has not within this many periods, is kept back by something that we cannot see.
_STARTING_PERIODS = 2
_SETTLING_PERIODS = 10


class Rebinder:
    """`load` gathers the demand of the jobs that have been visited."""

    def __init__(self, cluster: Cluster, load: Load, period: int, now: int) -> None:
        self.load = load
        self._cluster, self._period, self._now = cluster, period, now
        self._planned: collections.Counter[str] = collections.Counter()

    def visit(self, job: Job, job_chunks: Optional[JobChunks]) -> Optional[Tuple[PlannedChunk, ...]]:
        """The job's new binding, if it should move."""
        queue = self._cluster.queue(job.queue)
        context = Context.of(self._cluster, queue, job.resources.get("place", ""), self.load)
        moved = None
        if job_chunks and job.alterable and not job_chunks.reshaped and has_choices(job_chunks.specs, self._cluster):
            self._planned[job.state] += 1
            moved = self._better(job, job_chunks, context) if self._planned[job.state] <= MOST_PLANNED else None
        if _eligible(job) and not queue.reserved:
            since = self._now if moved else max(job.eligible_since or 0, job_chunks.binding.since if job_chunks else 0)
            with contextlib.suppress(Error):  # A plain job's select is not ours to judge.
                self._count(moved or (job_chunks.planned_chunks if job_chunks else _plain_chunks(job)), context, since)
        return moved

    def _better(self, job: Job, job_chunks: JobChunks, context: Context) -> Optional[Tuple[PlannedChunk, ...]]:
        current = assess(job_chunks.planned_chunks, job_chunks.specs, context) if job_chunks.binding.chosen else None
        if not could_improve(job_chunks.specs, current, _eligible(job)):
            return None
        specs = job_chunks.reopened(self._cluster)
        waited = self._now - job.eligible_since if job.eligible_since else 0
        best = plan(specs, job_chunks.request.filters, context, hold_out=waited < hold_out_seconds(job.resources))
        settled = self._now - job_chunks.binding.since >= _SETTLING_PERIODS * self._period
        return best.planned_chunks if should_move(specs, current, best, _eligible(job), settled) else None

    def _count(self, planned_chunks: Sequence[PlannedChunk], context: Context, since: int) -> None:
        demands = [
            demand_of(need_of(planned, context), context.place, self._cluster.inventory) for planned in planned_chunks
        ]
        recent = self._now - since <= _STARTING_PERIODS * self._period
        starting = recent and all(self._within_free(demand) for demand in demands)
        self.load = self.load.with_demands(attr.evolve(demand, starting=starting) for demand in demands)

    def _within_free(self, demand: Demand) -> bool:
        return demand.cores <= total(self.load.free, CORES, demand.vnodes)


def _eligible(job: Job) -> bool:
    return job.state in "QB"


def _plain_chunks(job: Job) -> Tuple[PlannedChunk, ...]:
    return tuple(
        PlannedChunk(number, chunk, ChunkFilter(())) for number, chunk in enumerate(parse_select(job.schedselect))
    )
