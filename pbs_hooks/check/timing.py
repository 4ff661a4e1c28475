"""When a job may start, given its own holds and waits."""

from pbs_hooks.job.alternatives import options_of
from pbs_hooks.job.job import hold_out_seconds
from pbs_hooks.job.record import Record
from pbs_hooks.state.site import Site
from placement.explain.start import (
    Expected,
    after_holding_out,
    estimated,
    expected_start,
    no_telling,
    not_before,
    wait_until,
)
from placement.planner.context import Context
from placement.planner.plan import Plan
from placement.planner.preferred import first_to_start


def when(record: Record, found: Plan, context: Context, site: Site) -> Expected:
    """`found` is how the job stands with the choices that it has."""
    job = record.job
    now = context.run.now
    if job.state == "H":
        return no_telling("it is held")
    expected = expected_start(found, context)
    if job.estimated_start and not found.startable and (wait_until(job.estimated_start, now) or 0) > 0:
        expected = estimated(job.estimated_start, now)
    told = 0 if job.is_in_our_wait else job.execution_time or 0
    hold_out = hold_out_seconds(job.resources) if job.is_guarded else 0
    until = max(job.eligible_since or now, told) + hold_out
    if hold_out and until > now and not found.startable:
        expected = after_holding_out(expected, until, _on_any_choice(record, site, now), now)
    if expected.start is not None and told > expected.start:
        return not_before(told, now, "the time that it was told to wait for")
    return expected


def _on_any_choice(record: Record, site: Site, now: int) -> Expected:
    starts = [no_telling("none of its choices can run")]
    for option in options_of(record, site, now):
        found = first_to_start(option.specs, option.request.filters, option.context)
        if not found.never and not any(option.faults(found)):
            starts.append(expected_start(found, option.context))
    return min(starts, key=lambda each: (each.start is None, each.start))
