"""What `decide` gives, and what can be asked of it."""

from typing import Optional, Tuple, Union

import attr

from placement.capacity.derived import DerivedGroup
from placement.capacity.limits import summed
from placement.planner.chunks import ChunkSpec, PlannedChunk
from placement.planner.plan import Plan, plan_at_once
from placement.tags.compiler import CompiledChunk

from .alternatives import Option
from .record import Record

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
class Undecided:
    """The search has reached its limit, which proves nothing."""

    reason: str
    meanwhile: Desired


Outcome = Union[Desired, Never, Undecided]


def desired_in(outcome: Outcome) -> Desired:
    """Return what the job is to have, whether or not it can run."""
    return outcome if isinstance(outcome, Desired) else outcome.meanwhile


def as_it_is(record: Record, option: Option) -> Desired:
    """Return the chunks that the job has, with the site's filters as they are now."""
    planned_chunks = []
    for position, planned in enumerate(record.present):
        spec = option.specs[position if record.is_fixed else planned.source]
        chunk_filter = attr.evolve(spec.filter, picks=planned.filter.picks, bound=planned.filter.bound)
        planned_chunks.append(PlannedChunk(planned.source, planned.chunk, chunk_filter))
    grouping = record.plan.grouping
    return Desired(
        option, Plan(tuple(planned_chunks), alternative=option.number), group=grouping.group if grouping else None
    )


def can_start_now(desired: Desired) -> bool:
    """Whether the load leaves the job room at once, or jobs that it could preempt."""
    if desired.plan.needs or desired.plan.never:
        return desired.plan.startable
    option = desired.option
    specs = [ChunkSpec(planned.chunk, planned.filter) for planned in desired.plan.planned_chunks]
    return plan_at_once(specs, option.request.filters, option.context) is not None


def is_larger(desired: Desired, record: Record) -> bool:
    """Whether the job would get another whole alternative, or more of anything. Only its owner may ask for that."""
    before = [planned.chunk for planned in record.present]
    after = [planned.chunk for planned in desired.plan.planned_chunks]
    grows = any(summed(after, name) > summed(before, name) for name in _SIZES)
    return grows or desired.option.number != record.alternative


def is_denied(desired: Desired, record: Record) -> bool:
    """Whether the job would grow, although PBS has refused its owner that."""
    return bool(record.job.stored_request().kept) and is_larger(desired, record)
