"""The vnodes that each of a job's chunks may be placed on."""

import contextlib
from typing import List, Optional, Sequence

import attr

from pbs_hooks.job.decide import Desired
from placement.capacity.fit import Fit, GaveUp
from placement.planner.chunks import ChunkSpec, PlannedChunk, has_choices
from placement.planner.defaults import need_of
from placement.planner.gpus import with_gpus
from placement.planner.partial import EVER, Goal
from placement.planner.plan import SEARCH_BUDGET
from placement.planner.search import Search
from placement.request.place import FREE
from placement.vnodes.bitset import EVERY_VNODE, VnodeSet, union


def usable_vnodes(desired: Desired) -> List[VnodeSet]:
    """Give the vnodes of each planned chunk. Those with GPUs count, as the job gets them if no others can start it."""
    context = desired.option.context
    planned_chunks = [_with_gpus(planned, desired) for planned in desired.plan.planned_chunks]
    chosen = _choices_that_fit(planned_chunks, desired) if desired.group else None
    found = []
    for planned, vnodes in zip(planned_chunks, chosen or [EVERY_VNODE] * len(planned_chunks)):
        need = need_of(planned, context).within(vnodes)
        try:
            found.append(Fit(context.cluster.inventory, FREE).usable(need))
        except GaveUp:
            found.append(need.eligible)
    return found


def _with_gpus(planned: PlannedChunk, desired: Desired) -> PlannedChunk:
    """A whole node's chunk was made for one shape, so on a host with GPUs it would be another chunk."""
    specs = desired.option.specs
    if planned.source < len(specs) and specs[planned.source].whole_node:
        return planned
    return attr.evolve(planned, filter=with_gpus(planned.filter))


def _choices_that_fit(planned_chunks: Sequence[PlannedChunk], desired: Desired) -> Optional[List[VnodeSet]]:
    """Where the scheduler chooses a group, it takes only one that holds the whole job. None if there is no telling."""
    context = desired.option.context
    specs = [ChunkSpec(planned.chunk, planned.filter) for planned in planned_chunks]
    if not has_choices(specs, context.cluster):
        return None
    search = Search(specs, desired.option.request.filters, context)
    with contextlib.suppress(GaveUp):
        for goal in (Goal(in_a_group=True), EVER):
            bindings = [found.open_to for found in search.bindings(goal, search.root, SEARCH_BUDGET)]
            if bindings:
                return [union(vnodes) for vnodes in zip(*bindings)]
    return None
