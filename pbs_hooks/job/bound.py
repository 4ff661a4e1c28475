"""Making all of a job's choices ourselves, and moving a waiting job to better ones."""

from typing import Optional, Sequence

import attr

from pbs_hooks.state.site import Site
from placement.planner.chunks import binding_key
from placement.planner.moves import Waiting, reason_to_move
from placement.planner.plan import Plan, assess
from placement.planner.preferred import best_binding, has_room

from .alternatives import Option
from .desired import Desired, as_it_is, is_denied
from .record import Record

# For so many intervals a binding stands against one that is only expected to start sooner.
_SETTLING_INTERVALS = 10


def bound(record: Record, options: Sequence[Option], site: Site, now: int) -> Desired:
    """Make every choice for the job. A waiting job moves only if that is clearly better."""
    best = _best_option(record, options, site, now)
    if record.is_new or best.plan.never:
        return best
    present = as_it_is(record, options[record.alternative])
    reason: Optional[str] = "that is the best of its choices"
    if record.is_bound and not record.plan.is_asking:
        specs = present.option.specs
        current = assess(present.plan.planned_chunks, specs, present.option.context)
        if current:
            present = attr.evolve(present, plan=attr.evolve(current, alternative=record.alternative))
        waiting = Waiting(
            specs,
            present.plan if current else None,
            has_failed=(record.alternative, binding_key(record.present)) in record.tried,
            eligible=record.job.is_eligible,
            settled_for=now - record.plan.since,
            # A binding that the period has never touched was made from a snapshot, so it has no claim to stand.
            settling=_SETTLING_INTERVALS * site.config.period if record.plan.was else 0,
        )
        reason = reason_to_move(waiting, best.plan, site.cluster, now)
    return attr.evolve(best, reason=reason) if reason and not is_denied(best, record) else present


def _best_option(record: Record, options: Sequence[Option], site: Site, now: int) -> Desired:
    """The first that has room, or else the one that starts first. If the job holds out, the first that could ever."""
    # A route may take only some of a new job's whole alternatives.
    is_to_be_routed = len(options) > 1 and record.is_new and bool(record.queue.routes)
    holds_out = record.holds_out(now) or is_to_be_routed
    planned = []
    for option in options:
        found = _plan_option(option, holds_out)
        if not found.never and (holds_out or has_room(found)):
            return Desired(option, found)
        planned.append(Desired(option, found))
    return min(planned, key=lambda each: (bool(each.plan.never), each.plan.start is None, each.plan.start))


def _plan_option(option: Option, holds_out: bool) -> Plan:
    found = best_binding(option.specs, option.request.filters, option.context, holds_out)
    found = attr.evolve(found, alternative=option.number)
    fault = next(option.faults(found), None) if option.request.alternatives and not found.never else None
    return attr.evolve(found, never=f"it is beyond the limits of its queue: {fault}.") if fault else found
