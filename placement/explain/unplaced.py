"""Why the scheduler leaves a job waiting although there is room for it."""

import contextlib
from typing import Optional, Sequence

from nodefilter.conditions import Ordered
from placement.capacity.first_fit import FirstFit
from placement.capacity.fit import STEP_BUDGET, Budget, GaveUp, Need
from placement.planner.chunks import ChunkSpec, PlannedChunk
from placement.planner.context import Context
from placement.planner.defaults import need_of
from placement.planner.in_order import goes_by_buckets
from placement.planner.plan import assess
from placement.vnodes.bitset import count
from placement.vnodes.inventory import Inventory

_IN_ORDER = (
    "there is room, but the scheduler fills chunks in their order and never goes back. An early one may be taking the "
    "vnodes that a later one needs. Put the most demanding chunk first, or filter the others off its vnodes."
)


def why_unplaced(planned_chunks: Sequence[PlannedChunk], specs: Sequence[ChunkSpec], context: Context) -> Optional[str]:
    """Say why, and what to do about it. None if the job has to wait anyway, or if we know no reason."""
    is_vscatter = context.place.arrangement == "vscatter"
    current = assess(planned_chunks, specs, context)
    if current is None or not current.startable:
        return None
    for planned in planned_chunks:
        if is_vscatter and _must_span(need_of(planned, context), context.cluster.inventory):
            return (
                f"chunk {planned.source + 1} needs several vnodes of a host, and with place=vscatter the scheduler "
                "gives it only one. Use qalter to give the job place=scatter."
            )
    if current.preempts or context.place.arrangement == "pack":
        return None
    by_buckets = goes_by_buckets(planned_chunks, context)
    first_fit = FirstFit(context.load.free, context.place, Budget(STEP_BUDGET), context.open_now, by_buckets)
    with contextlib.suppress(GaveUp):
        return None if len(planned_chunks) == 1 or first_fit.fits(current.needs) else _IN_ORDER
    return None


def _must_span(need: Need, inventory: Inventory) -> bool:
    large_enough = need.eligible
    for resource, amount in need.amounts:
        large_enough &= inventory.mask(Ordered(resource, ">=", amount))
    return count(large_enough) < need.count
