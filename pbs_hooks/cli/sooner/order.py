"""Whether the scheduler finds the room that a job has. It places chunks in their order and never goes back."""

from typing import Sequence

from placement.capacity.first_fit import FirstFit
from placement.capacity.fit import Budget, Fit, Need, room_in
from placement.planner.context import Context
from placement.planner.in_order import goes_by_buckets
from placement.planner.plan import Plan
from placement.request.place import FREE
from placement.vnodes.bitset import EVERY_VNODE, count, union


def is_placed_in_order(plan: Plan, context: Context) -> bool:
    """Follow the scheduler through the vnodes that are free, or for a job that cannot start now through all."""
    place = context.place
    if place.arrangement == "pack" or (len(plan.needs) < 2 and place.arrangement != "vscatter"):
        return True
    by_buckets = goes_by_buckets(plan.planned_chunks, context)
    if not plan.startable:
        return FirstFit(context.cluster.inventory, place, Budget(), EVERY_VNODE, by_buckets).fits(plan.needs)
    if by_buckets:
        return _fits_in_any_order_of_hosts([need.within(context.open_now) for need in plan.needs], context)
    return FirstFit(context.load.free, place, Budget(), context.open_now).fits(plan.needs)


def _fits_in_any_order_of_hosts(needs: Sequence[Need], context: Context) -> bool:
    """We cannot know the order of the scheduler's buckets. So each chunk may take the best host of any later one."""
    fit = Fit(context.load.free, context.place, Budget())
    capacities = [fit.capacity(need) for need in needs]
    hosts = [union(these for _, these in levels) for levels in capacities]
    for position, (need, levels) in enumerate(zip(needs, capacities)):
        earlier = zip(needs[:position], hosts)
        lost = sum(min(other.count, count(theirs & hosts[position])) for other, theirs in earlier)
        most_on_a_host = max((times for times, _ in levels), default=0)
        if room_in(levels, FREE) - lost * most_on_a_host < need.count:
            return False
    return True
