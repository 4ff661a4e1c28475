"""What a waiting job is told when the scheduler's own comment would mislead its owner."""

from typing import Dict, Mapping, Optional, Sequence

import attr

from pbs_hooks.config import Config
from pbs_hooks.job.decide import Never
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import digest
from pbs_hooks.state.site import Site
from placement.capacity.load import Load
from placement.explain.unplaced import why_unplaced
from placement.planner.plan import plan

from .decisions import Decision
from .evidence import has_no_room
from .fairness import in_turns

_SECONDS = 0.25
_INTERVALS_TO_WAIT = 10
NO_MACHINE = (
    "no machine will be started for this job, as plain resources cannot say its filter to an autoscaler. "
    "It waits until vnodes that match are added. To ask for machines, name them, as in model==a or model==b."
)


def never_runs(decision: Decision, config: Config) -> Optional[str]:
    """Return the comment for a job that today's vnodes cannot hold, or None if it needs none."""
    outcome = decision.outcome
    if not isinstance(outcome, Never):
        return None
    if config.no_match == "queue":
        return NO_MACHINE if any(chunk.needs_tag for chunk in decision.desired.chunks) else None
    where = f"in the queue {decision.record.job.queue}"
    return f"{where}, {outcome.reason} Change it with qalter, or its queue with qmove. To see more: nodefilter why"


@attr.frozen
class _Advised:
    """The `text` holds for the job with this `digest`, under this `load`."""

    digest: str
    load: Load
    made_at: int
    text: Optional[str]


class Advice:
    """Keeps comments for jobs that the scheduler has long been saying there is no room for, although there is."""

    def __init__(self) -> None:
        self._advised: Dict[str, _Advised] = {}

    @property
    def texts(self) -> Dict[str, str]:
        """The comment for each job that has one, by its id."""
        return {name: each.text for name, each in self._advised.items() if each.text}

    def update(self, jobs: Sequence[Job], decisions: Mapping[str, Decision], site: Site, now: int) -> None:
        """Work out the comments that are missing or outdated. What there is no time for is left to the next period."""
        oldest = now - _INTERVALS_TO_WAIT * site.config.period
        waiting = [job for job in jobs if job.is_eligible and (job.eligible_since or now) <= oldest]
        advised = {job.id: self._advised[job.id] for job in waiting if self._still_holds(job)}
        new = [job for job in waiting if job.id not in advised and has_no_room(job)]
        outdated = [job for job in waiting if job.id in advised and advised[job.id].load is not site.load]
        outdated.sort(key=lambda job: advised[job.id].made_at)
        for job in in_turns([*new, *outdated], lambda job: job.owner, _SECONDS):
            if job.id in decisions:
                advised[job.id] = _Advised(digest(job), site.load, now, _advice(decisions[job.id], site, now))
        self._advised = advised

    def _still_holds(self, job: Job) -> bool:
        """While a job has our comment, the scheduler's cannot be seen."""
        advised = self._advised.get(job.id)
        return advised is not None and advised.digest == digest(job) and (bool(advised.text) or has_no_room(job))


def _advice(decision: Decision, site: Site, now: int) -> Optional[str]:
    desired = decision.desired
    option = desired.option
    if option.context.queue.reserved or (len(desired.chunks) == 1 and option.context.place.arrangement != "vscatter"):
        return None
    context = attr.evolve(option.context, load=site.load, run=attr.evolve(option.context.run, now=now))
    found = plan(option.specs, option.request.filters, context) if desired.group else desired.plan
    return why_unplaced(found.planned_chunks, option.specs, context)
