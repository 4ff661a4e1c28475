"""Deciding for each waiting job. A decision stands until the job, the cluster or what it rests on has changed."""

import math
import traceback
from typing import Dict, Hashable, List, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, printable
from pbs_hooks.job.decide import Desired, Outcome, decide, desired_in, keep
from pbs_hooks.job.job import Job, hold_out_seconds
from pbs_hooks.job.record import Record, digest
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.planner.chunks import has_choices
from placement.planner.plan import with_room_taken
from placement.planner.single_ranks import has_a_range

from .evidence import SECONDS_FOR_A_CYCLE, Evidence
from .fairness import in_turns

# Users share this equally. What is left over is done in the next period, which then comes soon.
_SECONDS = 1.0
# Estimates age, so a job that we have bound is weighed again after so many intervals, even if nothing has changed.
_INTERVALS_OF_A_DECISION = 10
# In one interval. Thousands of jobs may wait for a dependency, and all would be altered at each turn of the load.
_MOST_HELD_JOBS_NARROWED = 16


@attr.frozen
class Decision:
    """The `outcome` that was decided for one job. It holds while the job and the site are as in its `key`.

    Without a `load`, the job has only kept what it had.
    """

    key: Hashable
    record: Record
    outcome: Outcome
    load: Optional[Load] = None
    made_at: int = 0

    @property
    def desired(self) -> Desired:
        """What the job is to have, whether or not it can run."""
        return desired_in(self.outcome)

    @property
    def review_at(self) -> float:
        """When the job is to be weighed again, without waiting for the end of the interval."""
        job = self.record.job
        if not job.is_eligible or not self.record.is_bound:
            return math.inf
        if self.load is None:
            return 0
        held_out_until = (job.eligible_since or 0) + hold_out_seconds(job.resources)
        times = (self.record.plan.since + SECONDS_FOR_A_CYCLE, held_out_until)
        return min((time for time in times if time > self.made_at), default=math.inf)


class Decisions:
    """Keeps a decision for each waiting job from one period to the next.

    `current` has the jobs that are decided as they are now, and `problems` those that could not be, and why.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._failed: Dict[str, Hashable] = {}
        self._narrowed_at: List[int] = []
        self.current: Dict[str, Decision] = {}
        self.problems: Dict[str, str] = {}

    def update(self, jobs: Sequence[Job], site: Site, now: int, is_load_new: bool) -> bool:
        """Decide for the jobs that are due, as far as time allows, and say whether it has got through all.

        Unless the load is new, jobs keep what was chosen for them.
        """
        keys = {job.id: self._key(job, site, now) for job in jobs}
        earlier = self.current
        self.current = {name: each for name, each in earlier.items() if keys.get(name) == each.key}
        self._failed = {name: key for name, key in self._failed.items() if keys.get(name) == key}
        self.problems = {
            name: problem for name, problem in self.problems.items() if name in keys and name not in earlier
        }
        self._evidence.keep_only(keys)

        due = [job for job in jobs if job.id not in self._failed and self._is_due(job, site, now, is_load_new)]
        due.sort(key=lambda job: (*urgency(job, site.cluster), _made_at(earlier.get(job.id))))
        load = site.load
        for job in in_turns(due, lambda job: job.owner, _SECONDS):
            try:
                self.current[job.id] = self._decide(job, keys[job.id], site, now, load if is_load_new else None)
                self.problems.pop(job.id, None)
                site = _after(self.current[job.id], site)
            except Exception as error:
                self.fail(job, keys[job.id], error)
        return len(self.current) + len(self._failed) == len(jobs)

    def fail(self, job: Job, key: Hashable, error: Exception) -> None:
        """Note that deciding for a job has failed. It is left alone until it or the cluster changes."""
        self.current.pop(job.id, None)
        self._failed[job.id] = key
        self.problems[job.id] = describe(error)

    def review_at(self, among: Sequence[Job]) -> float:
        """Return the earliest time at which one of these jobs is to be weighed again, or infinity."""
        decisions: List[Decision] = [self.current[job.id] for job in among if job.id in self.current]
        return min((each.review_at for each in decisions), default=math.inf)

    def unweighed(self, among: Sequence[Job]) -> List[Decision]:
        """Return the decisions of eligible jobs that have kept a binding which no fresh load has confirmed."""
        decisions = [self.current[job.id] for job in among if job.id in self.current and job.is_eligible]
        return [each for each in decisions if each.load is None and each.record.is_bound]

    def _key(self, job: Job, site: Site, now: int) -> Hashable:
        derived = tuple(site.tagging.derived.items())
        return digest(job), job.state, job.exec_vnode, self._evidence.is_passed_over(job, now), site.cluster, derived

    def _is_due(self, job: Job, site: Site, now: int, is_load_new: bool) -> bool:
        decision = self.current.get(job.id)
        if decision is None or not is_load_new or job.is_reservation:
            return decision is None
        if decision.load is None:
            return True
        # When there is room again, a held job gets its first choice back, and a range of ranks grows.
        specs = decision.record.specs
        may_be_narrowed = has_a_range(specs) or (not job.is_eligible and has_choices(specs, site.cluster))
        if decision.record.is_fixed or (decision.desired.is_open and not may_be_narrowed):
            return False
        has_aged = now >= min(decision.review_at, decision.made_at + _INTERVALS_OF_A_DECISION * site.config.period)
        return has_aged or decision.load is not site.load or decision.desired.plan.startable

    def _decide(self, job: Job, key: Hashable, site: Site, now: int, load: Optional[Load]) -> Decision:
        record = Record.of(job, site.cluster, site.config.aliases)
        # Raises `Error` for a bad node_filter_wait, which `review_at` reads later.
        hold_out_seconds(job.resources)
        if load is None or job.is_reservation:
            return Decision(key, record, keep(record, site, now))
        record = self._evidence.added_to(record, now)
        outcome = decide(record, site, now)
        if _narrows_a_held_job(record, outcome) and not self._may_narrow_another(site, now):
            outcome = keep(record, site, now)
        self._evidence.weigh(record, desired_in(outcome), now)
        return Decision(key, record, outcome, load, now)

    def _may_narrow_another(self, site: Site, now: int) -> bool:
        self._narrowed_at = [time for time in self._narrowed_at if now - time < site.config.period]
        if len(self._narrowed_at) >= _MOST_HELD_JOBS_NARROWED:
            return False
        self._narrowed_at.append(now)
        return True


def _narrows_a_held_job(record: Record, outcome: Outcome) -> bool:
    is_held_and_open = not record.job.is_eligible and not record.job.is_in_our_wait and not record.is_bound
    return is_held_and_open and isinstance(outcome, Desired) and not outcome.is_open


def urgency(job: Job, cluster: Cluster) -> Tuple[bool, int]:
    """Return a key that sorts jobs as the scheduler would take them: held ones last, and the rest by their queues."""
    return not job.is_eligible, -cluster.queue(job.queue).priority


def _made_at(decision: Optional[Decision]) -> int:
    return decision.made_at if decision else 0


def _after(decision: Decision, site: Site) -> Site:
    """A job that is about to start leaves less room for those after it. So they do not all move to the same vnodes."""
    desired = decision.desired
    is_fresh = desired.reason or decision.made_at - decision.record.plan.since <= site.config.period
    if not (is_fresh and desired.plan.startable and decision.record.job.is_eligible) or decision.record.queue.reserved:
        return site
    return attr.evolve(site, load=with_room_taken(desired.plan, desired.option.context))


def describe(error: Exception) -> str:
    """Describe an error on one line. One that is not ours is a fault of our code, so this says where it arose."""
    if isinstance(error, Error):
        return printable(str(error).partition("\n")[0])
    place = traceback.extract_tb(error.__traceback__)[-1]
    return printable(f"an internal error: {error!r:.200} in {place.name}, line {place.lineno}.")
