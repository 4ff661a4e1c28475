"""What a job should become. Admission, the period and the dry run all ask `decide`. No I/O.

A job first keeps to what it prefers: its first alternative, the highest value, vnodes without GPUs. Once that cannot
start it, the scheduler gets all its choices. Only what `group=` cannot say stays bound by us.
"""

from typing import Optional, Sequence, Tuple, Union

import attr

from pbs_hooks.state.site import Site
from placement.capacity.derived import DerivedGroup
from placement.capacity.limits import summed
from placement.planner.chunks import (
    ChunkSpec,
    PlannedChunk,
    binding_key,
    has_choices,
    has_preferences,
    unbound,
)
from placement.planner.gpus import off_gpus
from placement.planner.grouping import leave_open
from placement.planner.moves import Waiting, reason_to_move
from placement.planner.plan import Plan, assess, plan
from placement.planner.preferred import best_binding, first_to_start
from placement.request.place import parse_place
from placement.tags.compiler import CompiledChunk, compile_chunks

from .alternatives import Option, options_of
from .job import hold_out_seconds
from .record import Record, is_select_made_by_pbs

# For so many intervals a binding stands against one that is only expected to start sooner.
_SETTLING_INTERVALS = 10
_SIZES = ("nodect", "ncpus", "mpiprocs", "mem", "ngpus")


@attr.frozen
class Desired:
    """The job is to have the `chunks` of this `plan`, for this `option`. `reason` says why those are new.

    If it `is_open`, the scheduler has all its choices for good, and keeps them apart by the `group`. That could be so
    for a bound job too, if the vnodes had the derived group that it `wants`.
    """

    option: Option
    plan: Plan
    reason: str = ""
    is_open: bool = False
    group: Optional[str] = None
    wants: Optional[DerivedGroup] = None
    chunks: Tuple[CompiledChunk, ...] = ()


@attr.frozen
class Never:
    """The job cannot run in its queue. If it is to wait for other vnodes, it has the chunks of `meanwhile`.

    `short` has the numbers of the specs that are to blame.
    """

    reason: str
    meanwhile: Desired
    short: Tuple[int, ...] = ()


@attr.frozen
class GaveUp:
    """The search has reached its limit, which proves nothing."""

    reason: str
    meanwhile: Desired


Outcome = Union[Desired, Never, GaveUp]


def decide(record: Record, site: Site, now: int) -> Outcome:
    """Raises `Error` for whatever is wrong with the request itself."""
    options = options_of(record, site, now)
    desired = _choose(record, options, site, now)
    found = desired.plan
    # A job that cannot run keeps its chunks, unless the scheduler would then offer it several groups.
    if found.never and not record.is_new and record.plan.grouping is None:
        desired = _as_it_is(record, options[record.alternative])
    desired = _compiled(desired, record)
    if found.never:
        return GaveUp(found.never, desired) if found.gave_up else Never(found.never, desired, found.short)
    return desired


def keep(record: Record, site: Site, now: int) -> Desired:
    """Like `decide`, for a job that is to keep what was chosen for it."""
    return _compiled(_as_it_is(record, options_of(record, site, now)[record.alternative]), record)


def desired_in(outcome: Outcome) -> Desired:
    return outcome if isinstance(outcome, Desired) else outcome.meanwhile


def _choose(record: Record, options: Sequence[Option], site: Site, now: int) -> Desired:
    option = options[record.alternative]
    if record.is_fixed:
        return _as_it_is(record, option)
    holds_out = _holds_out(record, now)
    is_ranked = has_preferences(option.specs, site.cluster)
    if len(options) > 1 or (is_ranked and holds_out and _is_narrow(record)):
        return _bound(record, options, site, now)

    spared = None if is_ranked else _open_off_gpus(record, option, site, holds_out)
    if spared:
        return spared
    widened = _open(record, option, option.specs, site)
    if widened is None or widened.wants:
        return attr.evolve(_bound(record, options, site, now), wants=widened.wants if widened else None)
    if is_ranked and _is_narrow(record):
        return _preferred(record, option) or widened
    return widened


def _is_narrow(record: Record) -> bool:
    """A job that has been given all its choices keeps them, so that waiting jobs are not altered again and again."""
    return record.is_new or record.is_bound


def _holds_out(record: Record, now: int) -> bool:
    """Whether the job keeps to its first choice, busy or not.

    A new one does, as the snapshot may be old. If it does not start, the period looks again within a second.
    """
    job = record.job
    if record.is_reservation:
        return False
    waited = now - (job.eligible_since or now)
    return record.is_new or not job.is_eligible or waited < hold_out_seconds(job.resources)


def _open_off_gpus(record: Record, option: Option, site: Site, holds_out: bool) -> Optional[Desired]:
    """For a job whose only preference is to leave the GPUs to others. None if that cannot start it."""
    if not _is_narrow(record) or (record.is_passed_over and not holds_out):
        return None
    specs = off_gpus(option.specs, option.context)
    desired = _open(record, option, specs, site) if specs != option.specs and not record.is_reservation else None
    if desired is None or desired.wants or desired.plan.never:
        return None
    can_start = holds_out or first_to_start(specs, option.request.filters, option.context).startable
    return attr.evolve(desired, is_open=False, reason="") if can_start else None


def _preferred(record: Record, option: Option) -> Optional[Desired]:
    """The best choice that can start the job now, unless the scheduler has shown that it cannot."""
    best = best_binding(option.specs, option.request.filters, option.context, hold_out=False)
    is_present = binding_key(best.planned_chunks) == binding_key(record.present)
    if not best.startable or (is_present and record.is_passed_over):
        return None
    return Desired(option, best, "that choice can start now")


def _open(record: Record, option: Option, specs: Sequence[ChunkSpec], site: Site) -> Optional[Desired]:
    """With every choice left to the scheduler. None if `group=` cannot say them."""
    filters = option.request.filters
    reason = "it is to start on whichever of its vnodes come free first"
    if not has_choices(specs, site.cluster):
        return Desired(option, plan(specs, filters, option.context), reason, is_open=True)
    is_trusted = not record.is_reservation and not record.job.stored_request().refusals and not _has_lost_group(record)
    opened = leave_open(specs, filters, option.context) if is_trusted else None
    # PBS takes no place= from a job without a select.
    if opened is None or (opened.group and is_select_made_by_pbs(record.job)):
        return None
    desired = Desired(option, Plan(unbound(specs)), reason, is_open=True)
    if not isinstance(opened.group, DerivedGroup):
        return attr.evolve(desired, group=opened.group)
    name = next((name for name, each in site.tagging.derived.items() if each == opened.group), None)
    return attr.evolve(desired, group=name, wants=None if name else opened.group)


def _has_lost_group(record: Record) -> bool:
    """Another hook has taken our group= away, as it would do again."""
    grouping = record.plan.grouping
    if grouping is None or grouping.place is None:
        return False
    return grouping.group.lower() not in parse_place(record.job.resources.get("place", "")).groups


def _bound(record: Record, options: Sequence[Option], site: Site, now: int) -> Desired:
    """With every choice made by us. A waiting job moves only if that is clearly better."""
    best = _best_option(record, options, site, now)
    if record.is_new or best.plan.never:
        return best
    present = _as_it_is(record, options[record.alternative])
    specs = present.option.specs
    current = assess(present.plan.planned_chunks, specs, present.option.context) if record.is_bound else None
    if current:
        present = attr.evolve(present, plan=attr.evolve(current, alternative=record.alternative))
    waiting = Waiting(
        specs,
        present.plan if current else None,
        has_failed=(record.alternative, binding_key(record.present)) in record.tried,
        eligible=record.job.is_eligible,
        settled_for=now - record.plan.since,
        settling=_SETTLING_INTERVALS * site.config.period,
    )
    reason = reason_to_move(waiting, best.plan, site.cluster, now)
    may_move = not (record.job.stored_request().kept and is_larger(best, record))
    return attr.evolve(best, reason=reason) if reason and may_move else present


def _best_option(record: Record, options: Sequence[Option], site: Site, now: int) -> Desired:
    """The first that can start, or else the one that starts first. If the job holds out, the first that could ever."""
    holds_out = _holds_out(record, now)
    if len(options) > 1 and record.is_new:
        # It may never get another, as that is a change by its owner. A route may take only some of them.
        holds_out = hold_out_seconds(record.job.resources) > 0 or bool(record.queue.routes)
    planned = []
    for option in options:
        found = _plan_option(option, holds_out)
        if not found.never and (holds_out or found.startable):
            return Desired(option, found)
        planned.append(Desired(option, found))
    return min(planned, key=lambda each: (bool(each.plan.never), each.plan.start is None, each.plan.start))


def _plan_option(option: Option, holds_out: bool) -> Plan:
    found = best_binding(option.specs, option.request.filters, option.context, holds_out)
    found = attr.evolve(found, alternative=option.number)
    fault = next(option.faults(found), None) if option.request.alternatives and not found.never else None
    return attr.evolve(found, never=f"it is beyond the limits of its queue: {fault}.") if fault else found


def _as_it_is(record: Record, option: Option) -> Desired:
    """The chunks that the job has, with the site's filters as they are now."""
    planned_chunks = []
    for position, planned in enumerate(record.present):
        spec = option.specs[position if record.is_fixed else planned.source]
        chunk_filter = attr.evolve(spec.filter, picks=planned.filter.picks, bound=planned.filter.bound)
        planned_chunks.append(PlannedChunk(planned.source, planned.chunk, chunk_filter))
    grouping = record.plan.grouping
    return Desired(
        option, Plan(tuple(planned_chunks), alternative=option.number), group=grouping.group if grouping else None
    )


def _compiled(desired: Desired, record: Record) -> Desired:
    cluster = desired.option.context.cluster
    # A job without a select of its own is planned again through its tag alone.
    add_plain = bool(desired.option.request.select) or not has_choices(record.specs, cluster)
    return attr.evolve(desired, chunks=compile_chunks(desired.plan.planned_chunks, cluster, add_plain))


def is_larger(desired: Desired, record: Record) -> bool:
    """Whether the job would get another whole alternative, or more of anything. Only its owner may ask for that."""
    before = [planned.chunk for planned in record.present]
    after = [planned.chunk for planned in desired.plan.planned_chunks]
    grows = any(summed(after, name) > summed(before, name) for name in _SIZES)
    return grows or desired.option.number != record.alternative
