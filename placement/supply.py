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
from nodefilter.values import Kind, Number, format_size

from .bitset import count, positions_of
from .fit import Budget, Fit, Levels, Need, arrangement
from .inventory import Inventory
from .load import exclusive
from .queues import Queue
from .search import Situation
from .wish import Wish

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
    return format_size(amount) if resource.kind is Kind.SIZE else f"{amount:,.12g}"


def amount_on(inventory: Inventory, resource: c.Resource, vnodes: int) -> Number:
    values: List[Any] = inventory.values(resource)
    repeats = set(inventory.table.repeats.get(resource.name, ()))
    return sum(values[position] or 0 for position in positions_of(vnodes) if position not in repeats)


def intersection(masks: Iterator[int]) -> int:
    return functools.reduce(operator.and_, masks, -1)


class Supply:
    """For `ranks=` the unit is a rank, and otherwise a chunk. Counting may raise `GaveUp`."""

    def __init__(self, wish: Wish, situation: Situation, budget: Budget) -> None:
        self.wish, self._situation, self._budget = wish, situation, budget
        self._cluster, self._inventory = situation.cluster, situation.cluster.inventory
        self._one = wish.ranks.chunk(wish.chunk, 1, 1) if wish.ranks else wish.chunk
        self.unit, self.asked = ("rank", wish.ranks.least) if wish.ranks else ("chunk", wish.chunk.count)
        need = self._cluster.need(self._one, situation.queue)
        per_rank = ("ncpus", "mem") if wish.ranks and wish.ranks.mem else ("ncpus",)
        self.amounts = tuple(each for each in need.amounts if not wish.ranks or each[0].name in per_rank)
        self._per_chunk = need.amounts
        self.eligible = need.eligible & self._cluster.matched(wish.criteria)

    def in_queue(self, queue: Queue) -> "Supply":
        return Supply(self.wish, attr.evolve(self._situation, queue=queue), self._budget)

    def clauses(self) -> List[Clause]:
        """In the order in which they narrow the vnodes."""
        queue, inventory = self._situation.queue, self._inventory
        own = [] if queue.vnodes == inventory.all else [Clause(f"queue {queue.name}", queue.vnodes)]
        filters = list(self._filter_clauses())
        if len(filters) > _MOST_CLAUSES:
            rest = intersection(clause.vnodes for clause in filters[_MOST_CLAUSES - 1 :])
            filters[_MOST_CLAUSES - 1 :] = [Clause("the rest of the filter", rest)]
        return [*own, *filters, *self._chunk_clauses()]

    def _filter_clauses(self) -> Iterator[Clause]:
        criteria, schema = self.wish.criteria, self._inventory.schema
        for parsed in map(parse, criteria.filters):
            first, *others = alternatives(parsed)
            parts = [Filter((node,)) for node in first.operands] if isinstance(first, Both) and not others else [parsed]
            for part in parts:
                self._budget.spend(4)
                allowed = [each.condition for each in resolve(part, schema, dict(criteria.aliases))]
                condition = allowed[0] if len(allowed) == 1 else c.AnyOf(tuple(allowed))
                yield Clause(str(part), self._inventory.mask(condition), condition)

    def _chunk_clauses(self) -> Iterator[Clause]:
        chunk = self._situation.queue.filled(self._one)
        for resource, value in self._cluster.asked(chunk):
            condition: c.Condition = (
                c.Equals(resource, (value,))
                if isinstance(value, (str, bool))
                else c.Ordered(attr.evolve(resource, whole_host=True), ">=", value)
            )
            vnodes = self._inventory.mask(condition)
            if self.wish.chunk.get(resource.name) or vnodes != self._inventory.all:
                yield Clause(f"{resource.name}={chunk.get(resource.name)}", vnodes, condition, in_chunk=True)

    def open_now(self) -> int:
        load = self._situation.load
        return load.idle if exclusive(self._situation.place) else load.available

    def levels(self, vnodes: int, now: bool = False) -> Levels:
        """How many units each host holds on `vnodes`."""
        ranks, inventory = self.wish.ranks, self._situation.load.free if now else self._inventory
        fit = Fit(inventory, "free" if ranks else self._situation.place, self._budget)
        vnodes &= self.open_now() if now else -1
        if ranks:
            vnodes &= inventory.hosts.vnodes(inventory.hosts.of(fit.usable(Need(1, vnodes, self._per_chunk))))
        most = ranks.ceiling if ranks and ranks.ceiling < ranks.most else max(self.asked, _MOST_ON_A_HOST)
        return fit.capacity(fit.placed(Need(most, vnodes, self.amounts)))

    def room(self, vnodes: int, now: bool = False) -> int:
        levels = self.levels(vnodes, now)
        if arrangement(self._situation.place) == "pack":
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
