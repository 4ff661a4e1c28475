"""Keeping a job from the scheduler for a while.

That is done by Execution_Time and not by a hold, as nobody could tell our hold from someone else's.
"""

from typing import Dict

import attr

from nodefilter.errors import Error, excerpt
from pbs_hooks.names import REQUEST_KEY

from .job import Job
from .record import request_to_store

# The scheduler keeps other jobs off the vnodes of a start that we refuse, so each refusal is followed by a longer wait.
SECONDS_AFTER_REFUSAL = (2, 8, 32, 128, 512, 1800)
MOST_REFUSALS = len(SECONDS_AFTER_REFUSAL)
LONGEST_WAIT = SECONDS_AFTER_REFUSAL[-1]


@attr.frozen
class Wait:
    """A time `until` which we keep a job from the scheduler, and the `reason`.

    `resources` note on the job that this Execution_Time is ours.
    """

    until: int
    reason: str
    resources: Dict[str, str]


def wait_after_refusal(job: Job, reason: str, now: int) -> Wait:
    """The wait for a job whose start the guard has just refused.

    PBS forgets a job's comment when the server restarts, so the reason is stored too.
    """
    try:
        stored = request_to_store(job)
    except Error:
        return Wait(now + LONGEST_WAIT, reason, {})
    refusals = min(stored.refusals + 1, MOST_REFUSALS)
    until = now + SECONDS_AFTER_REFUSAL[refusals - 1]
    stored = attr.evolve(stored, wait=until, start=None, refusals=refusals, reason=excerpt(reason, 400))
    return Wait(until, reason, {REQUEST_KEY: stored.encode()})


def refused_at(job: Job) -> int:
    """When the guard refused a job that is in our wait, or 0 if an earlier release made it wait for a tag."""
    stored = job.stored_request()
    if not stored.refusals or not stored.wait:
        return 0
    return stored.wait - SECONDS_AFTER_REFUSAL[: stored.refusals][-1]
