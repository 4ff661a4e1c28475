"""What the cluster has for one specification: the vnodes that each clause leaves, and the room on them."""

import math
from typing import Any, Iterator, List, Optional, Sequence

import attr

from nodefilter import Filter, parse
from nodefilter import conditions as c
from nodefilter.resolver import resolve
from nodefilter.syntax import Both, alternatives
from nodefilter.values import Number, ResourceType, format_size
from placement.capacity.fit import Budget, Fit, Levels, Need, room_in
from placement.capacity.queues import Queue
from placement.planner.chunks import ChunkSpec
from placement.planner.context import Context
from placement.planner.multinode import closed_to
from placement.planner.ranks import amounts_of_each, ranks_held
from placement.request.place import FREE, Place
from placement.vnodes.bitset import NO_VNODES, VnodeSet, count, intersection, positions_of, union
from placement.vnodes.inventory import Inventory

_MOST_CLAUSES = 8
_WHOLE_HOSTS = Place("scatter", is_exclusive=True)
# Room is counted up to this many on a host, which bounds the levels that it takes.
_MOST_ON_A_HOST = 512


@attr.frozen
class Clause:
    """A part of a filter or, if `in_chunk`, a resource of the chunk. `vnodes` are those that it allows by itself."""

    text: str
    vnodes: VnodeSet
    condition: Optional[c.Condition] = None
    in_chunk: bool = False


def shown(resource: c.Resource, amount: Number) -> str:
    """Write an amount of a resource for people."""
    return format_size(amount) if resource.type is ResourceType.SIZE else f"{amount:,.12g}"


def _anded(parsed: Filter) -> List[Filter]:
    first, *others = alternatives(parsed)
    if isinstance(first, Both) and not others:
        return [Filter((node,)) for node in first.operands]
    return [parsed]


def _title(context: Context) -> str:
    return f"queue {context.queue.name}" if context.run.reserved_from is None else "reservable"


def amount_on(inventory: Inventory, resource: c.Resource, vnodes: VnodeSet) -> Number:
    """Sum a resource over some vnodes, counting a shared one once."""
    values: List[Any] = inventory.values(resource)
    repeats = set(inventory.table.repeats.get(resource.name, ()))
    return sum(values[position] or 0 for position in positions_of(vnodes) if position not in repeats)


class Supply:
    """What the cluster has for one specification.

    For `ranks=` the unit is a rank, and otherwise a chunk. Counting may raise `GaveUp`.
    """

    def __init__(self, spec: ChunkSpec, context: Context, budget: Budget) -> None:
        self.spec = spec
        self._closed = closed_to([spec], context)
        if spec.whole_node:
            context = attr.evolve(context, place=_WHOLE_HOSTS)
        self._context = context
        self._budget = budget
        self._cluster = context.cluster
        self._inventory = context.cluster.inventory
        self._one = spec.ranks.chunk(spec.chunk, 1, 1) if spec.ranks else spec.chunk
        self.unit = "rank" if spec.ranks else "chunk"
        self.asked = spec.ranks.least if spec.ranks else spec.chunk.count
        need = self._cluster.need(self._one, context.queue)
        self.amounts = amounts_of_each(spec.ranks, need) if spec.ranks else need.amounts
        self._per_chunk = need.amounts
        self.eligible = need.eligible & self._cluster.matched(spec.filter) & ~self._closed

    def in_queue(self, queue: Queue) -> "Supply":
        """Give the supply for the same specification in another queue."""
        return Supply(self.spec, attr.evolve(self._context, queue=queue), self._budget)

    def clauses(self) -> List[Clause]:
        """Give its clauses, in the order in which they narrow the vnodes."""
        queue = self._context.queue
        inventory = self._inventory
        own = [] if queue.vnodes == inventory.all else [Clause(_title(self._context), queue.vnodes)]
        own += [Clause("no_multinode_jobs", inventory.all & ~self._closed)] if self._closed else []
        filters = list(self._filter_clauses())
        if len(filters) > _MOST_CLAUSES:
            rest = intersection(clause.vnodes for clause in filters[_MOST_CLAUSES - 1 :])
            filters[_MOST_CLAUSES - 1 :] = [Clause("the rest of the filter", rest)]
        return [*own, *filters, *self._chunk_clauses()]

    def _filter_clauses(self) -> Iterator[Clause]:
        chunk_filter = self.spec.filter
        schema = self._inventory.schema
        for parsed in map(parse, chunk_filter.filters):
            for part in _anded(parsed):
                self._budget.spend(4)
                resolved = resolve(part, schema, dict(chunk_filter.aliases))
                condition = c.any_of([each.condition for each in resolved])
                yield Clause(str(part), self._inventory.mask(condition), condition)

    def _chunk_clauses(self) -> Iterator[Clause]:
        chunk = self._context.queue.filled(self._one)
        for resource, value in self._cluster.asked(chunk):
            condition = self._cluster.meeting(resource, value)
            vnodes = self._inventory.mask(condition)
            if self.spec.chunk.get(resource.name) or vnodes != self._inventory.all:
                yield Clause(f"{resource.name}={chunk.get(resource.name)}", vnodes, condition, in_chunk=True)

    def levels(self, vnodes: VnodeSet, at_once: bool = False) -> Levels:
        """How many units each host holds on `vnodes`."""
        inventory = self._inventory
        if at_once:
            inventory = self._context.load.free
            vnodes &= self._context.open_now
        ranks = self.spec.ranks
        fit = Fit(inventory, FREE if ranks else self._context.place, self._budget)
        most = max(self.asked, _MOST_ON_A_HOST)
        if ranks:
            most = ranks.ceiling if ranks.ceiling < ranks.most else most
            return ranks_held(ranks, Need(1, vnodes, self._per_chunk), most, fit)
        return fit.capacity(fit.placed(Need(most, vnodes, self.amounts)))

    def room(self, vnodes: VnodeSet, at_once: bool = False) -> int:
        """Count the units that these vnodes hold when idle, or `at_once`."""
        return room_in(self.levels(vnodes, at_once), self._context.place)


def hosts_short(supplies: Sequence[Supply], vnodes: VnodeSet) -> Optional[int]:
    """How many more hosts like their own these would need on `vnodes`. None if one has no host at all."""
    needed = 0.0
    pool = NO_VNODES
    short = 1
    for supply in supplies:
        levels = supply.levels(supply.eligible & vnodes)
        if not levels:
            return None
        hosts = union(these for _, these in levels)
        own = supply.asked * count(hosts) / room_in(levels, FREE)
        needed += own
        pool |= hosts
        short = max(short, math.ceil(own) - count(hosts))
    return max(short, math.ceil(needed) - count(pool))
