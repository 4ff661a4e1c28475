"""When a job is expected to start, and what that rests on."""

import time
from typing import Optional

import attr

from nodefilter.errors import excerpt, plural
from placement.capacity.limits import exceeded
from placement.capacity.timeline import HORIZON
from placement.planner.context import Context
from placement.planner.plan import Plan

_UNITS = (("day", 24 * 3600), ("hour", 3600), ("minute", 60))


@attr.frozen
class Expected:
    """`start` is None if there is no telling. A job that has room now needs no `text`."""

    start: Optional[int]
    text: str = ""


def no_telling(reason: str) -> Expected:
    return Expected(None, f"There is no telling when it would start, as {reason}.")


def not_before(start: int, now: int, basis: str) -> Expected:
    return Expected(start, f"It would not start before {time.ctime(start)}, in about {roughly(start - now)}, {basis}.")


def expected_start(found: Plan, context: Context) -> Expected:
    now = context.run.now
    limited = exceeded((planned.chunk for planned in found.planned_chunks), context.queue, context.allowance)
    if limited:
        return no_telling(f"it would exceed a limit on running {excerpt(limited)}")
    if context.queue.reserved:
        return no_telling("that depends on its reservation")
    if found.preempts:
        return Expected(now, "Expected start: now, if the scheduler preempts other jobs for this queue.")
    if found.startable:
        return Expected(now)
    if found.start is None:
        return no_telling("it is not known when its vnodes come free")
    if wait_until(found.start, now) is None:
        return no_telling("it waits for jobs that have no walltime")
    return not_before(found.start, now, "unless running jobs end early")


def wait_until(start: Optional[int], now: int) -> Optional[int]:
    """None if there is no telling."""
    return start - now if start is not None and start - now <= HORIZON else None


def roughly(seconds: int) -> str:
    for name, length in _UNITS:
        if seconds >= 2 * length:
            return plural(round(seconds / length), name)
    return plural(seconds, "second")
