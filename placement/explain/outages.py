"""Telling a job that its vnodes are offline, down or reserved, when it is that and not other jobs that it waits for."""

from typing import Iterator, List, Sequence

import attr

from nodefilter.errors import excerpt, plural
from placement.capacity.calendar import RESERVATION
from placement.capacity.fit import Budget
from placement.capacity.load import RESERVED, Outage
from placement.planner.chunks import ChunkSpec
from placement.planner.context import Context
from placement.planner.plan import could_ever_run
from placement.vnodes.bitset import VnodeSet, count, intersection, union
from placement.vnodes.folding import abridged

from .start import Expected
from .supply import Supply

_MOST_LINES = 5


def outages_for(context: Context) -> List[Outage]:
    """List the outages that a job can meet, among them the reservations that would begin before it has ended."""
    if context.queue.reserved:
        return []
    load = context.load
    inventory = context.cluster.inventory
    named = union(outage.vnodes for outage in load.outages)
    # A snapshot tells only that a vnode is not up.
    not_up = inventory.all & ~load.calendar.up & ~load.available & ~named
    ahead = load.calendar.held(RESERVATION, context.run.now, context.run.now + context.run.walltime)
    others = [Outage("down or offline", "", not_up), Outage(RESERVED, "", ahead & ~named & ~not_up)]
    return [outage for outage in (*load.outages, *others) if outage.vnodes]


def in_the_way(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context) -> List[Outage]:
    """List the outages of a job's vnodes that keep it from running. There are none if the other vnodes would do."""
    usable = _usable(specs, context)
    own = [attr.evolve(each, vnodes=each.vnodes & usable) for each in outages_for(context) if each.vnodes & usable]
    unreserved = [each for each in own if each.state != RESERVED]
    for outages in (unreserved, own):
        others = context.queue.vnodes & ~union(each.vnodes for each in outages)
        narrowed = attr.evolve(context, queue=attr.evolve(context.queue, vnodes=others))
        if outages and not could_ever_run(specs, job_wide, narrowed):
            return sorted(outages, key=lambda each: -count(each.vnodes))
    return []


def with_outages(
    expected: Expected, outages: Sequence[Outage], specs: Sequence[ChunkSpec], context: Context
) -> Expected:
    """Add to what is `expected` of a job that the `outages` are its cause."""
    states = " or ".join(dict.fromkeys(each.state for each in outages))
    if _usable(specs, context) & ~union(each.vnodes for each in outages):
        states = f"partly {states}"
    note = next((f" ({excerpt(each.note)})" for each in outages if each.note), "")
    text = "\n".join([*_lines(outages, context), expected.text])
    return attr.evolve(expected, text=text, cause=f"Its vnodes are {states}{note}.", vnodes_are=states)


def _usable(specs: Sequence[ChunkSpec], context: Context) -> VnodeSet:
    """The vnodes that pass every clause of some chunk."""
    supplies = (Supply(spec, context, Budget()) for spec in dict.fromkeys(specs))
    return union(each.eligible & intersection(clause.vnodes for clause in each.clauses()) for each in supplies)


def _lines(outages: Sequence[Outage], context: Context) -> Iterator[str]:
    for outage in outages[:_MOST_LINES]:
        names = abridged(context.cluster.inventory.named(outage.vnodes))
        note = f" ({excerpt(outage.note, 200)})" if outage.note else ""
        yield f"{outage.state.capitalize()}: {names}{note}"
    rest = union(outage.vnodes for outage in outages[_MOST_LINES:])
    if rest:
        yield f"... and {plural(count(rest), 'more vnode')}"
