"""Keeping a job from the scheduler for a while.

That is done by Execution_Time and not by a hold, as nobody could tell our hold from someone else's.
"""

from typing import Dict

import attr

from nodefilter.errors import Error
from pbs_hooks.names import REQUEST_KEY

from .job import Job

# Each refusal makes the server save every vnode, so each is followed by a longer wait. The launcher has the last too.
SECONDS_AFTER_REFUSAL = (2, 8, 32, 128, 512, 1800)
# PBS keeps the timer of a wait that is cut short, and queues the job again if that runs out while the job is exiting.
# So a wait that is meant to be cut short ends long after the job.
_SECONDS_FOR_A_SET = 30 * 24 * 3600


@attr.frozen
class Wait:
    """`resources` note on the job that the Execution_Time `until` is ours. It has been refused `refusals` times."""

    until: int
    resources: Dict[str, str]
    refusals: int = 0


def wait_after_refusal(job: Job, now: int) -> Wait:
    try:
        stored = job.request_to_store()
    except Error:
        return Wait(now + SECONDS_AFTER_REFUSAL[-1], {})
    refusals = min(stored.refusals + 1, len(SECONDS_AFTER_REFUSAL))
    until = now + SECONDS_AFTER_REFUSAL[refusals - 1]
    return Wait(until, {REQUEST_KEY: attr.evolve(stored, wait=until, start=None, refusals=refusals).encode()}, refusals)


def wait_for_a_set(job: Job, now: int) -> Wait:
    until = now + _SECONDS_FOR_A_SET
    stored = attr.evolve(job.request_to_store(), wait=until, start=None, refusals=0)
    return Wait(until, {REQUEST_KEY: stored.encode()})


def refused_at(job: Job) -> int:
    """When the guard refused a job that is in our wait, or 0 if that wait has another cause."""
    stored = job.stored_request()
    if not stored.refusals or not stored.wait:
        return 0
    return stored.wait - SECONDS_AFTER_REFUSAL[: stored.refusals][-1]
