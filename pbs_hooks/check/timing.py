"""When a job may start, given its own holds and waits."""

from pbs_hooks.job.alternatives import options_of
from pbs_hooks.job.job import hold_out_seconds
from pbs_hooks.job.record import Record
from pbs_hooks.state.site import Site
from placement.capacity.load import RESERVED
from placement.explain.outages import in_the_way, outages_for, with_outages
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
    """Say when a job is expected to start, and what it waits for. `found` is how it stands with its choices."""
    expected = _expected(record, found, context, site)
    if found.startable or not _meets_an_outage(found, context):
        return expected
    options = options_of(record, site, context.run.now)
    outages = [in_the_way(option.specs, option.request.filters, option.context) for option in options]
    if not all(outages):
        return expected
    return with_outages(expected, outages[record.alternative], options[record.alternative].specs, context)


def _meets_an_outage(found: Plan, context: Context) -> bool:
    """A quick test. If the calendar has a start for the job, enough of its vnodes are up."""
    outages = [each for each in outages_for(context) if found.start is None or each.state == RESERVED]
    return any(outage.vnodes & need.eligible for outage in outages for need in found.needs)


def _expected(record: Record, found: Plan, context: Context, site: Site) -> Expected:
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
