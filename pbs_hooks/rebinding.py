"""Going through the waiting jobs in their order, each judged against the demand of those before it."""

import collections
import contextlib
from typing import Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error
from placement.cluster import Cluster
from placement.criteria import Criteria
from placement.load import CORES, Demand, Load, demand_of, total
from placement.plan import assess, need_of, plan
from placement.rebind import could_improve, should_move
from placement.search import Situation
from placement.select import parse_select
from placement.wish import Part, has_choices

from .jobs import Job, Standing, hold_out_seconds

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

    def visit(self, job: Job, standing: Optional[Standing]) -> Optional[Tuple[Part, ...]]:
        """The job's new binding, if it should move."""
        queue = self._cluster.queue(job.queue)
        situation = Situation.of(self._cluster, queue, job.resources.get("place", ""), self.load)
        moved = None
        if standing and job.alterable and not standing.reshaped and has_choices(standing.wishes, self._cluster):
            self._planned[job.state] += 1
            moved = self._better(job, standing, situation) if self._planned[job.state] <= MOST_PLANNED else None
        if _eligible(job) and not queue.reserved:
            since = self._now if moved else max(job.eligible_since or 0, standing.binding.since if standing else 0)
            with contextlib.suppress(Error):  # A plain job's select is not ours to judge.
                self._count(moved or (standing.parts if standing else _plain_parts(job)), situation, since)
        return moved

    def _better(self, job: Job, standing: Standing, situation: Situation) -> Optional[Tuple[Part, ...]]:
        current = assess(standing.parts, standing.wishes, situation) if standing.binding.chosen else None
        if not could_improve(standing.wishes, current, _eligible(job)):
            return None
        wishes = standing.open_wishes(self._cluster)
        waited = self._now - job.eligible_since if job.eligible_since else 0
        best = plan(wishes, standing.request.filters, situation, hold_out=waited < hold_out_seconds(job.resources))
        settled = self._now - standing.binding.since >= _SETTLING_PERIODS * self._period
        return best.parts if should_move(wishes, current, best, _eligible(job), settled) else None

    def _count(self, parts: Sequence[Part], situation: Situation, since: int) -> None:
        demands = [demand_of(need_of(part, situation), situation.place, self._cluster.inventory) for part in parts]
        recent = self._now - since <= _STARTING_PERIODS * self._period
        starting = recent and all(self._within_free(demand) for demand in demands)
        self.load = self.load.with_demands(attr.evolve(demand, starting=starting) for demand in demands)

    def _within_free(self, demand: Demand) -> bool:
        return demand.cores <= total(self.load.free, CORES, demand.vnodes)


def _eligible(job: Job) -> bool:
    return job.state in "QB"


def _plain_parts(job: Job) -> Tuple[Part, ...]:
    return tuple(Part(number, chunk, Criteria(())) for number, chunk in enumerate(parse_select(job.schedselect)))
