"""Whether and when a queued job can start, without the explanation. This is quick enough to ask about every job."""

import contextlib
from typing import Dict, Hashable, Iterable, Optional

import attr

from pbs_hooks.codec import plan_fields
from pbs_hooks.job.decide import Desired, Never, decide
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import Record
from pbs_hooks.names import PLAN_KEY, WAIT_KEY
from pbs_hooks.state.site import Site
from placement.planner.chunks import check_cost
from placement.planner.plan import Plan

from .held_back import held_back
from .timing import when
from .verdict import how_it_stands


@attr.frozen
class Prospect:
    """What a job can expect. It agrees with the job's `Verdict`.

    `cause` says in a sentence why the job can `never` run, or why it has to wait. `start` is None if there is no
    telling. `desired` is what was decided for the job, and `plan` is the one on which it would start first.
    """

    cause: str
    never: bool = False
    startable: bool = False
    start: Optional[int] = None
    desired: Optional[Desired] = None
    plan: Optional[Plan] = None


def prospect_of(job: Job, site: Site, now: int) -> Prospect:
    """Judge a job as the next period will. Raises `Error` if its request cannot be read."""
    record = _record(job, site)
    outcome = decide(record, site, now)
    if not isinstance(outcome, Desired):
        return Prospect(outcome.reason, never=isinstance(outcome, Never), desired=outcome.meanwhile)
    unmet = held_back(job, site.cluster)
    if unmet:
        return Prospect(unmet, never=True, desired=outcome)
    plan = how_it_stands(outcome)
    if plan.unsure_of_now:
        return Prospect("It took too long to tell whether there is room now.", desired=outcome)
    expected = when(record, plan, outcome.option.context, site)
    startable = plan.startable and not plan.preempts and expected.start == now
    return Prospect(expected.cause, startable=startable, start=expected.start, desired=outcome, plan=plan)


def stranded(jobs: Iterable[Job], site: Site, now: int) -> Dict[str, str]:
    """Find the waiting jobs that the site's vnodes can never run, and give the reason under each one's id.

    A job whose request cannot be read is not among them.
    """
    reasons: Dict[Hashable, Optional[str]] = {}
    found = {}
    for job in jobs:
        if not job.alterable:
            continue
        key = likeness(job)
        if key not in reasons:
            reasons[key] = _why_never(job, site, now)
        reason = reasons[key]
        if reason:
            found[job.id] = reason
    return found


def likeness(job: Job) -> Hashable:
    """Give a key that is equal for jobs which have the same prospect, as those of a parameter sweep do."""
    plan = job.resources.get(PLAN_KEY)
    resources = {**job.resources, PLAN_KEY: plan and plan_fields(plan).with_values(since=None, was=None).text}
    # When a job became eligible matters only if it holds out for its first choice.
    since = job.eligible_since if WAIT_KEY in resources else None
    times = (job.execution_time, job.estimated_start, since)
    return (job.owner, job.state, job.queue, job.copies, times, *resources.items())


def _record(job: Job, site: Site) -> Record:
    record = Record.of(job, site.cluster, site.config.aliases)
    check_cost(record.specs, site.cluster)
    return record


def _why_never(job: Job, site: Site, now: int) -> Optional[str]:
    # A damaged plan can fail in any way. `doctor` names that job, and the others are still to be judged.
    with contextlib.suppress(Exception):
        outcome = decide(_record(job, site), site, now)
        if isinstance(outcome, Never):
            return outcome.reason
    return None
