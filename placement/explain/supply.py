"""What the cluster has for one specification: the vnodes that each clause leaves, and the room on them."""

import functools
import math
import operator
from typing import Any, Iterator, List, Optional, Sequence, Tuple

import attr

from nodefilter import Filter, parse
from nodefilter import conditions as c
from nodefilter.resolver import resolve
from nodefilter.syntax import Both, alternatives
from nodefilter.values import Number, ResourceType, format_size
from placement.capacity.fit import Budget, Fit, Levels, Need, arrangement
from placement.capacity.load import exclusive
from placement.capacity.queues import Queue
from placement.planner.chunks import ChunkSpec
from placement.planner.search import Context
from placement.vnodes.bitset import count, positions_of
from placement.vnodes.inventory import Inventory

_MOST_CLAUSES = 8
# Room is counted up to this many on a host, which bounds the levels that it takes.
_MOST_ON_A_HOST = 512


@attr.frozen
class Clause:
    """A part of a filter or, if `in_chunk`, a resource of the chunk. `vnodes` are those that it allows by itself."""

    text: str
    vnodes: int
    condition: Optional[c.Condition] = None
    in_chunk: bool = False


def shown(resource: c.Resource, amount: Number) -> str:
    return format_size(amount) if resource.type is ResourceType.SIZE else f"{amount:,.12g}"


def amount_on(inventory: Inventory, resource: c.Resource, vnodes: int) -> Number:
    values: List[Any] = inventory.values(resource)
    repeats = set(inventory.table.repeats.get(resource.name, ()))
    return sum(values[position] or 0 for position in positions_of(vnodes) if position not in repeats)


def intersection(masks: Iterator[int]) -> int:
    return functools.reduce(operator.and_, masks, -1)


class Supply:
    """For `ranks=` the unit is a rank, and otherwise a chunk. Counting may raise `GaveUp`."""

    def __init__(self, spec: ChunkSpec, context: Context, budget: Budget) -> None:
        self.spec, self._context, self._budget = spec, context, budget
        self._cluster, self._inventory = context.cluster, context.cluster.inventory
        self._one = spec.ranks.chunk(spec.chunk, 1, 1) if spec.ranks else spec.chunk
        self.unit, self.asked = ("rank", spec.ranks.least) if spec.ranks else ("chunk", spec.chunk.count)
        need = self._cluster.need(self._one, context.queue)
        per_rank = ("ncpus", "mem") if spec.ranks and spec.ranks.mem else ("ncpus",)
        self.amounts = tuple(each for each in need.amounts if not spec.ranks or each[0].name in per_rank)
        self._per_chunk = need.amounts
        self.eligible = need.eligible & self._cluster.matched(spec.filter)

    def in_queue(self, queue: Queue) -> "Supply":
        return Supply(self.spec, attr.evolve(self._context, queue=queue), self._budget)

    def clauses(self) -> List[Clause]:
        """In the order in which they narrow the vnodes."""
        queue, inventory = self._context.queue, self._inventory
        own = [] if queue.vnodes == inventory.all else [Clause(f"queue {queue.name}", queue.vnodes)]
        filters = list(self._filter_clauses())
        if len(filters) > _MOST_CLAUSES:
            rest = intersection(clause.vnodes for clause in filters[_MOST_CLAUSES - 1 :])
            filters[_MOST_CLAUSES - 1 :] = [Clause("the rest of the filter", rest)]
        return [*own, *filters, *self._chunk_clauses()]

    def _filter_clauses(self) -> Iterator[Clause]:
        chunk_filter, schema = self.spec.filter, self._inventory.schema
        for parsed in map(parse, chunk_filter.filters):
            first, *others = alternatives(parsed)
            parts = [Filter((node,)) for node in first.operands] if isinstance(first, Both) and not others else [parsed]
            for part in parts:
                self._budget.spend(4)
                allowed = [each.condition for each in resolve(part, schema, dict(chunk_filter.aliases))]
                condition = allowed[0] if len(allowed) == 1 else c.AnyOf(tuple(allowed))
                yield Clause(str(part), self._inventory.mask(condition), condition)

    def _chunk_clauses(self) -> Iterator[Clause]:
        chunk = self._context.queue.filled(self._one)
        for resource, value in self._cluster.asked(chunk):
            condition: c.Condition = (
                c.Equals(resource, (value,))
                if isinstance(value, (str, bool))
                else c.Ordered(attr.evolve(resource, whole_host=True), ">=", value)
            )
            vnodes = self._inventory.mask(condition)
            if self.spec.chunk.get(resource.name) or vnodes != self._inventory.all:
                yield Clause(f"{resource.name}={chunk.get(resource.name)}", vnodes, condition, in_chunk=True)

    def open_now(self) -> int:
        load = self._context.load
        return load.idle if exclusive(self._context.place) else load.available

    def levels(self, vnodes: int, now: bool = False) -> Levels:
        """How many units each host holds on `vnodes`."""
        ranks, inventory = self.spec.ranks, self._context.load.free if now else self._inventory
        fit = Fit(inventory, "free" if ranks else self._context.place, self._budget)
        vnodes &= self.open_now() if now else -1
        if ranks:
            vnodes &= inventory.hosts.vnodes(inventory.hosts.of(fit.usable(Need(1, vnodes, self._per_chunk))))
        most = ranks.ceiling if ranks and ranks.ceiling < ranks.most else max(self.asked, _MOST_ON_A_HOST)
        return fit.capacity(fit.placed(Need(most, vnodes, self.amounts)))

    def room(self, vnodes: int, now: bool = False) -> int:
        levels = self.levels(vnodes, now)
        if arrangement(self._context.place) == "pack":
            return max((times for times, _ in levels), default=0)
        return sum(times * count(hosts) for times, hosts in levels)


def hosts_short(supplies: Sequence[Tuple[Supply, int]]) -> Optional[int]:
    """How many more hosts like their own these would need, each on its vnodes. None if one has no host at all."""
    needed, pool, short = 0.0, 0, 1
    for supply, vnodes in supplies:
        levels = supply.levels(supply.eligible & vnodes)
        if not levels:
            return None
        hosts = functools.reduce(operator.or_, (these for _, these in levels))
        own = supply.asked * count(hosts) / sum(times * count(these) for times, these in levels)
        needed, pool, short = needed + own, pool | hosts, max(short, math.ceil(own) - count(hosts))
    return max(short, math.ceil(needed) - count(pool))
