"""What a waiting job is told when the scheduler's own comment would mislead its owner."""

from typing import Dict, Mapping, Optional, Sequence, Set, Tuple

import attr

from pbs_hooks.config import Config
from pbs_hooks.job.decide import Never
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import digest
from pbs_hooks.state.site import Site
from placement.explain.unplaced import why_unplaced
from placement.planner.plan import plan

from .decisions import Decision
from .evidence import has_no_room
from .fairness import in_turns

_SECONDS = 0.25
_INTERVALS_TO_WAIT = 10


def never_runs(decision: Decision, config: Config) -> Optional[str]:
    outcome = decision.outcome
    if not isinstance(outcome, Never) or config.no_match == "queue":
        return None
    where = f"in the queue {decision.record.job.queue}"
    return f"{where}, {outcome.reason} Change it with qalter, or its queue with qmove. To see more: nodefilter why"


class Advice:
    """For jobs that the scheduler has long been saying there is no room for, although there is."""

    def __init__(self) -> None:
        self.texts: Dict[str, str] = {}
        # While a job has our comment, the scheduler's cannot be seen.
        self._advised: Set[Tuple[str, str]] = set()

    def update(self, jobs: Sequence[Job], decisions: Mapping[str, Decision], site: Site, now: int) -> None:
        oldest = now - _INTERVALS_TO_WAIT * site.config.period
        waiting = [job for job in jobs if job.is_eligible and (job.eligible_since or now) <= oldest]
        passed_over = [job for job in waiting if has_no_room(job) or (job.id, digest(job)) in self._advised]
        self.texts = {}
        for job in in_turns(passed_over, lambda job: job.owner, _SECONDS):
            text = _advice(decisions[job.id], site, now) if job.id in decisions else None
            if text:
                self.texts[job.id] = text
        self._advised = {(job.id, digest(job)) for job in passed_over if job.id in self.texts}


def _advice(decision: Decision, site: Site, now: int) -> Optional[str]:
    desired = decision.desired
    option = desired.option
    if option.context.queue.reserved or (len(desired.chunks) == 1 and option.context.place.arrangement != "vscatter"):
        return None
    context = attr.evolve(option.context, load=site.load, run=attr.evolve(option.context.run, now=now))
    found = plan(option.specs, option.request.filters, context) if desired.group else desired.plan
    return why_unplaced(found.planned_chunks, option.specs, context)
