"""`ranks=` with all its choices: one chunk for each rank, which the scheduler may put wherever a rank has room."""

from typing import Optional, Sequence, Tuple

from placement.capacity.first_fit import FirstFit
from placement.capacity.fit import Budget, GaveUp
from placement.capacity.queues import Queue

from .chunks import ChunkSpec, unbound
from .context import Context
from .defaults import need_of
from .in_order import goes_by_buckets
from .multinode import closed_to
from .ranks import SHAPE, amounts_of_each

# Each chunk is an entry in the job's exec_vnode, which the guard and every host of the job have to read.
MOST_SINGLE_RANKS = 4096
# The resource in which PBS counts a job's chunks.
_CHUNKS = "nodect"
_STEPS_FOR_THE_ORDER = 20_000


def as_single_ranks(specs: Sequence[ChunkSpec], context: Context) -> Optional[Tuple[ChunkSpec, ...]]:
    """Write each `ranks=N` as N chunks of one rank, and a range as its lower end.

    Gives None if that would break the request, or could keep the job from a start that a layout of ours allows.
    """
    if not any(spec.has_layout for spec in specs):
        return tuple(specs)
    if context.place.arrangement != "free" or context.queue.routes or _counts_chunks(context.queue):
        return None
    if not all(_can_be_split(spec, context) for spec in specs if spec.has_layout):
        return None
    single = tuple(_split(spec) for spec in specs)
    if sum(spec.ranks.least for spec in specs if spec.ranks) > MOST_SINGLE_RANKS:
        return None
    if closed_to(single, context) != closed_to(specs, context) or not _fits_in_its_order(single, context):
        return None
    return single


def has_a_range(specs: Sequence[ChunkSpec]) -> bool:
    """Whether the number of ranks is left to choose, as in `ranks=64-256`."""
    return any(spec.ranks and spec.ranks.least < spec.ranks.most for spec in specs)


def _counts_chunks(queue: Queue) -> bool:
    """Whether the queue has a limit on the number of chunks."""
    limited = {*queue.most, *queue.least, *(limit.resource for limit in (*queue.limits, *queue.queued_limits))}
    return _CHUNKS in limited


def _can_be_split(spec: ChunkSpec, context: Context) -> bool:
    """It cannot if it has a ceiling, takes anything for each node, or insists on one shape by `ncpus==pbs.same`."""
    ranks = spec.ranks
    if ranks is None or ranks.ceiling < ranks.least:
        return False
    cluster = context.cluster
    alternatives = (each for own in cluster.resolved(spec.filter) for each in own)
    if any(same.resource.name == SHAPE.name for each in alternatives for same in each.same):
        return False
    one = cluster.need(ranks.chunk(spec.chunk, 1, 1), context.queue)
    return amounts_of_each(ranks, one) == one.amounts


def _split(spec: ChunkSpec) -> ChunkSpec:
    return ChunkSpec(spec.ranks.chunk(spec.chunk, spec.ranks.least, 1), spec.filter) if spec.ranks else spec


def _fits_in_its_order(specs: Sequence[ChunkSpec], context: Context) -> bool:
    """Single ranks fill the first hosts, and may leave no room there for a later chunk that needs those."""
    if len(specs) == 1:
        return True
    planned_chunks = unbound(specs)
    by_buckets = goes_by_buckets(planned_chunks, context)
    first_fit = FirstFit(context.cluster.inventory, context.place, Budget(_STEPS_FOR_THE_ORDER), by_buckets=by_buckets)
    try:
        return first_fit.fits([need_of(planned, context) for planned in planned_chunks])
    except GaveUp:
        return False
