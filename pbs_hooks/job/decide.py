"""What a job should become. Admission, the period and the dry run all ask `decide`. No I/O.

The scheduler gets all of a job's choices wherever PBS has a way to say them. We narrow the job to what it prefers, such
as its first alternative or vnodes without GPUs, only while that can start it or while its owner holds out for it.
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
from placement.planner.plan import Plan, assess, plan, plan_at_once
from placement.planner.preferred import best_binding, has_room
from placement.planner.single_ranks import as_single_ranks, has_a_range
from placement.request.place import parse_place
from placement.tags.compiler import CompiledChunk, compile_chunks

from .alternatives import Option, options_of
from .asking import way_to_ask
from .job import hold_out_seconds
from .record import Record, is_select_made_by_pbs

# For so many intervals a binding stands against one that is only expected to start sooner.
_SETTLING_INTERVALS = 10
_SIZES = ("nodect", "ncpus", "mpiprocs", "mem", "ngpus")


@attr.frozen
class Desired:
    """The job is to have the `chunks` of this `plan`, for this `option`. `reason` says why those are new.

    If it `is_open`, the scheduler has all its choices, and keeps them apart by the `group`. That could be so
    for a bound job too, if the vnodes had the derived group that it `wants`. A job that `is_asking` an autoscaler for
    machines has no tag.
    """

    option: Option
    plan: Plan
    reason: str = ""
    is_open: bool = False
    group: Optional[str] = None
    wants: Optional[DerivedGroup] = None
    is_asking: bool = False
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
    asking = _asking(record, options, found, site, now) if _needs_machines(desired, record, site) else None
    if asking:
        desired = asking
    elif found.never and not record.is_new and record.plan.grouping is None:
        # A job that cannot run keeps its chunks, unless the scheduler would then offer it several groups.
        desired = _as_it_is(record, options[record.alternative])
    desired = _compiled(desired, record)
    if found.never:
        return GaveUp(found.never, desired) if found.gave_up else Never(found.never, desired, found.short)
    return desired


def keep(record: Record, site: Site, now: int) -> Desired:
    """Like `decide`, for a job that is to keep what was chosen for it."""
    desired = _as_it_is(record, options_of(record, site, now)[record.alternative])
    return _compiled(attr.evolve(desired, is_asking=record.plan.is_asking), record)


def desired_in(outcome: Outcome) -> Desired:
    return outcome if isinstance(outcome, Desired) else outcome.meanwhile


def _needs_machines(desired: Desired, record: Record, site: Site) -> bool:
    """Whether the job is to wait for vnodes that are yet to come, and an autoscaler could not read it as it is."""
    found = desired.plan
    if site.config.no_match != "queue" or found.gave_up:
        return False
    if not found.never and (not site.config.autoscaler or _has_room_or_preempts(desired)):
        return False
    has_tags = any(chunk.needs_tag for chunk in _compiled(desired, record).chunks)
    return has_tags or has_choices(desired.option.specs, site.cluster) or bool(record.request.alternatives)


def _asking(record: Record, options: Sequence[Option], found: Plan, site: Site, now: int) -> Optional[Desired]:
    """The job as an autoscaler can read it. `found` is its plan on the vnodes that there are."""
    way = way_to_ask(record, options, site, now, _holds_out(record, now))
    if way is None:
        return None
    option, binding = way
    asked = Plan(binding, found.never, alternative=option.number)
    desired = Desired(option, asked, "it asks for machines of that kind", is_asking=True)
    return None if not record.is_new and _is_denied(desired, record) else desired


def _choose(record: Record, options: Sequence[Option], site: Site, now: int) -> Desired:
    option = options[record.alternative]
    if record.is_fixed:
        return _as_it_is(record, option)
    opened = _open(record, option, option.specs, site) if len(options) == 1 else None
    if opened is None or opened.wants:
        return attr.evolve(_bound(record, options, site, now), wants=opened.wants if opened else None)

    holds_out = _holds_out(record, now)
    if not holds_out and not _may_narrow(record, option):
        return opened
    is_ranked = has_preferences(option.specs, site.cluster) or any(spec.has_layout for spec in option.specs)
    narrowed = _bound(record, options, site, now) if is_ranked else _open_off_gpus(record, option, site)
    if narrowed is None or not (holds_out or _can_start(narrowed, record)):
        return opened
    # PBS lets nobody unset a place. So a job keeps our group=, by which we still know its place for a default.
    return attr.evolve(narrowed, group=opened.group) if record.plan.grouping else narrowed


def _holds_out(record: Record, now: int) -> bool:
    """Whether the job keeps to its first choice, busy or not, as its `node_filter_wait` is not over."""
    job = record.job
    waited = now - (job.eligible_since or now) if job.is_eligible else 0
    return not record.is_reservation and waited < hold_out_seconds(job.resources)


def _may_narrow(record: Record, option: Option) -> bool:
    """A job that could preempt would do so for its first choice, if that had filled up since we looked.

    A job that waits with all its choices keeps them, as the scheduler starts it as soon as any has room. The
    exception is a range of ranks, which waits as its lower end and can grow only through us.
    """
    if option.context.could_preempt or record.is_reservation:
        return False
    could_grow = has_a_range(option.specs) and not record.tried
    return record.is_new or record.is_bound or could_grow or not record.job.is_eligible


def _can_start(narrowed: Desired, record: Record) -> bool:
    """Whether there is room for the job now, going by the load and by what the scheduler has said."""
    planned_chunks = narrowed.plan.planned_chunks
    if record.is_passed_over and binding_key(planned_chunks) == binding_key(record.present):
        return False
    return _has_room_or_preempts(narrowed)


def _has_room_or_preempts(desired: Desired) -> bool:
    if desired.plan.needs or desired.plan.never:
        return desired.plan.startable
    option = desired.option
    specs = [ChunkSpec(planned.chunk, planned.filter) for planned in desired.plan.planned_chunks]
    return plan_at_once(specs, option.request.filters, option.context) is not None


def _open_off_gpus(record: Record, option: Option, site: Site) -> Optional[Desired]:
    """For a job whose only preference is to leave the GPUs to others. None if it cannot, or need not."""
    specs = off_gpus(option.specs, option.context)
    desired = _open(record, option, specs, site) if specs != option.specs else None
    if desired is None or desired.wants or desired.plan.never:
        return None
    return attr.evolve(desired, is_open=False, reason="")


def _open(record: Record, option: Option, specs: Sequence[ChunkSpec], site: Site) -> Optional[Desired]:
    """With every choice left to the scheduler. None if single ranks and a `group=` cannot say them."""
    filters = option.request.filters
    reason = "it is to start on whichever of its vnodes come free first"
    if not has_choices(specs, site.cluster):
        return Desired(option, plan(specs, filters, option.context), reason, is_open=True)
    if record.is_reservation or record.job.stored_request().refusals or _has_lost_group(record):
        return None
    # An autoscaler may start a machine for each chunk.
    if site.config.no_match == "queue" and any(spec.has_layout for spec in specs):
        return None
    single = as_single_ranks(specs, option.context)
    if single is None or (option.context.could_preempt and has_a_range(specs)):
        return None
    opened = leave_open(single, filters, option.context)
    # PBS takes no place= from a job without a select.
    if opened is None or (opened.group and is_select_made_by_pbs(record.job)):
        return None
    desired = Desired(option, Plan(unbound(single)), reason, is_open=True)
    if _is_denied(desired, record):
        return None
    if not isinstance(opened.group, DerivedGroup):
        return attr.evolve(desired, group=opened.group)
    name = next((name for name, each in site.tagging.derived.items() if each == opened.group), None)
    return attr.evolve(desired, group=name, wants=None if name else opened.group)


def _is_denied(desired: Desired, record: Record) -> bool:
    """Whether the job would grow, although PBS has refused its owner that."""
    return bool(record.job.stored_request().kept) and is_larger(desired, record)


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
    return attr.evolve(best, reason=reason) if reason and not _is_denied(best, record) else present


def _best_option(record: Record, options: Sequence[Option], site: Site, now: int) -> Desired:
    """The first that has room, or else the one that starts first. If the job holds out, the first that could ever."""
    # A route may take only some of a new job's whole alternatives.
    is_to_be_routed = len(options) > 1 and record.is_new and bool(record.queue.routes)
    holds_out = _holds_out(record, now) or is_to_be_routed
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
    if desired.is_asking:
        chunks = compile_chunks(desired.plan.planned_chunks, cluster, add_plain=False)
        return attr.evolve(desired, chunks=tuple(attr.evolve(chunk, needs_tag=False) for chunk in chunks))
    # A job without a select of its own is planned again through its tag alone.
    add_plain = bool(desired.option.request.select) or not has_choices(record.specs, cluster)
    return attr.evolve(desired, chunks=compile_chunks(desired.plan.planned_chunks, cluster, add_plain))


def is_larger(desired: Desired, record: Record) -> bool:
    """Whether the job would get another whole alternative, or more of anything. Only its owner may ask for that."""
    before = [planned.chunk for planned in record.present]
    after = [planned.chunk for planned in desired.plan.planned_chunks]
    grows = any(summed(after, name) > summed(before, name) for name in _SIZES)
    return grows or desired.option.number != record.alternative
