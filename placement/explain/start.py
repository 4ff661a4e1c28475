"""When a job is expected to start, and what that rests on."""

import time
from typing import Optional

import attr

from nodefilter.errors import excerpt, plural
from placement.capacity.calendar import RESERVATION
from placement.capacity.limits import allowance, exceeded
from placement.capacity.timeline import HORIZON
from placement.planner.context import Context
from placement.planner.plan import Plan

_UNITS = (("day", 24 * 3600), ("hour", 3600), ("minute", 60))


@attr.frozen
class Expected:
    """When a job is expected to `start`, which is None if there is no telling.

    `text` explains that, and is empty for a job that has room now. `cause` says it in one sentence. For a job that
    has no room, `vnodes_are` is the word for its vnodes, such as busy or offline.
    """

    start: Optional[int]
    text: str = ""
    cause: str = "Its vnodes are busy."
    vnodes_are: str = "busy"


def no_telling(reason: str) -> Expected:
    """Say that the start is unknown, for this reason."""
    return Expected(None, f"There is no telling when it would start, as {reason}.", f"{reason[0].upper()}{reason[1:]}.")


def not_before(start: int, now: int, basis: str) -> Expected:
    """Say that a job would not start before this time, and on what `basis`."""
    return Expected(start, f"It would not start before {time.ctime(start)}, in about {roughly(start - now)}, {basis}.")


def estimated(start: int, now: int) -> Expected:
    """Give the scheduler's own plan for a top job. It moves if a job ends early, or one of higher priority comes."""
    return Expected(start, f"The scheduler plans to start it at {time.ctime(start)}, in about {roughly(start - now)}.")


def expected_start(found: Plan, context: Context) -> Expected:
    """Say when a job with this plan would start, given its queue and the limits on it."""
    now = context.run.now
    queue = context.queue
    allowed = allowance(queue, context.run.user, context.load.usage)
    limited = exceeded((planned.chunk for planned in found.planned_chunks), queue, allowed)
    if not queue.started:
        return no_telling("its queue is not started")
    if limited:
        return no_telling(f"it would exceed a limit on running {excerpt(limited)}")
    if queue.begins > now:
        return attr.evolve(
            not_before(queue.begins, now, "when its reservation begins"), cause="Its reservation has not begun."
        )
    if found.preempts:
        return Expected(
            now,
            "It could start now, if the scheduler preempts other jobs for this queue.",
            "It has to preempt other jobs.",
        )
    if found.startable:
        return Expected(now)
    if queue.reserved:
        return no_telling("it waits for other jobs in its reservation")
    if found.start is None:
        return no_telling("it is not known when its vnodes come free")
    if wait_until(found.start, now) is None:
        return no_telling("it waits for jobs that have no walltime")
    return not_before(found.start, now, _unless(context))


def after_holding_out(first_choice: Expected, until: int, any_choice: Expected, now: int) -> Expected:
    """Say when a job would start that has no room now, and keeps to its first choice `until` a time."""
    fact = f"It keeps to its first choice for another {roughly(until - now)} (node_filter_wait)."
    then = None if any_choice.start is None else max(until, any_choice.start)
    if then is None or (first_choice.start is not None and first_choice.start <= then):
        return Expected(first_choice.start, f"{fact}\n{first_choice.text}")
    if then == until:
        return Expected(then, f"{fact} Another choice could start it then, at {time.ctime(then)}.", fact)
    return Expected(then, f"{fact}\n{any_choice.text}")


def _unless(context: Context) -> str:
    has_top_jobs = any(hold.priority != RESERVATION for hold in context.load.calendar.holds_against(context.priority))
    return "unless running jobs end early" + (
        ", or the scheduler's plans for other jobs change" if has_top_jobs else ""
    )


def wait_until(start: Optional[int], now: int) -> Optional[int]:
    """Give the seconds until a start, or None if there is no telling."""
    return start - now if start is not None and start - now <= HORIZON else None


def roughly(seconds: int) -> str:
    """Write a duration in round days, hours, minutes or seconds."""
    for name, length in _UNITS:
        if seconds >= 2 * length:
            return plural(round(seconds / length), name)
    return plural(seconds, "second")
