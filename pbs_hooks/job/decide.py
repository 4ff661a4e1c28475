"""What a job should become. Admission, the period and the dry run all ask `decide`. No I/O.

The scheduler gets all of a job's choices wherever PBS has a way to say them. We narrow the job to what it prefers, such
as its first alternative or vnodes without GPUs, only while that can start it or while its owner holds out for it.
"""

from typing import Optional, Sequence

import attr

from pbs_hooks.state.site import Site
from placement.capacity.derived import DerivedGroup
from placement.planner.chunks import ChunkSpec, binding_key, has_choices, has_preferences, unbound
from placement.planner.gpus import off_gpus
from placement.planner.grouping import leave_open
from placement.planner.plan import Plan, plan
from placement.planner.single_ranks import as_single_ranks, has_a_range
from placement.request.place import parse_place
from placement.tags.compiler import compile_chunks

from .alternatives import Option, options_of
from .asking import asking_for_machines
from .bound import bound
from .desired import Desired, Never, Outcome, Undecided, as_it_is, can_start_now, desired_in, is_denied
from .record import Record, is_select_made_by_pbs

__all__ = ["Desired", "Never", "Outcome", "Undecided", "decide", "desired_in", "keep"]


def decide(record: Record, site: Site, now: int) -> Outcome:
    """Work out what the job should become. Raises `Error` for whatever is wrong with the request itself."""
    options = options_of(record, site, now)
    desired = _choose(record, options, site, now)
    found = desired.plan
    asking = asking_for_machines(record, options, found, site, now) if _needs_machines(desired, record, site) else None
    if asking:
        desired = asking
    elif found.never and not record.is_new and record.plan.grouping is None:
        # A job that cannot run keeps its chunks, unless the scheduler would then offer it several groups.
        desired = as_it_is(record, options[record.alternative])
    desired = _compiled(desired, record)
    if found.never:
        return Undecided(found.never, desired) if found.gave_up else Never(found.never, desired, found.short)
    return desired


def keep(record: Record, site: Site, now: int) -> Desired:
    """Like `decide`, for a job that is to keep what was chosen for it."""
    desired = as_it_is(record, options_of(record, site, now)[record.alternative])
    return _compiled(attr.evolve(desired, is_asking=record.plan.is_asking), record)


def _needs_machines(desired: Desired, record: Record, site: Site) -> bool:
    """Whether the job is to wait for vnodes that are yet to come, and an autoscaler could not read it as it is."""
    found = desired.plan
    if site.config.no_match != "queue" or found.gave_up:
        return False
    if not found.never and (not site.config.autoscaler or can_start_now(desired)):
        return False
    has_tags = any(chunk.needs_tag for chunk in _compiled(desired, record).chunks)
    return has_tags or has_choices(desired.option.specs, site.cluster) or bool(record.request.alternatives)


def _choose(record: Record, options: Sequence[Option], site: Site, now: int) -> Desired:
    option = options[record.alternative]
    if record.is_fixed:
        return as_it_is(record, option)
    opened = _open(record, option, option.specs, site) if len(options) == 1 else None
    if opened is None or opened.wants:
        return attr.evolve(bound(record, options, site, now), wants=opened.wants if opened else None)

    holds_out = record.holds_out(now)
    if not holds_out and not _may_narrow(record, option):
        return opened
    is_ranked = has_preferences(option.specs, site.cluster) or any(spec.has_layout for spec in option.specs)
    narrowed = bound(record, options, site, now) if is_ranked else _open_off_gpus(record, option, site)
    if narrowed is None or not (holds_out or _can_start(narrowed, record)):
        return opened
    # PBS lets nobody unset a place. So a job keeps our group=, by which we still know its place for a default.
    return attr.evolve(narrowed, group=opened.group) if record.plan.grouping else narrowed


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
    return can_start_now(narrowed)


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
    if is_denied(desired, record):
        return None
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


def _compiled(desired: Desired, record: Record) -> Desired:
    cluster = desired.option.context.cluster
    if desired.is_asking:
        chunks = compile_chunks(desired.plan.planned_chunks, cluster, add_plain=False)
        return attr.evolve(desired, chunks=tuple(attr.evolve(chunk, needs_tag=False) for chunk in chunks))
    # A job without a select of its own is planned again through its tag alone.
    add_plain = bool(desired.option.request.select) or not has_choices(record.specs, cluster)
    return attr.evolve(desired, chunks=compile_chunks(desired.plan.planned_chunks, cluster, add_plain))
