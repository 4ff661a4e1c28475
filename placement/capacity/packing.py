"""Whether chunks can be placed together in any order, by trying every way where nothing quicker tells."""

import contextlib
import functools
import itertools
import operator
import random
from typing import Callable, Dict, Iterator, List, Optional, Sequence, Set, Tuple

import attr

from nodefilter.values import Number
from placement.request.place import FREE, Place
from placement.vnodes.bitset import EVERY_VNODE, VnodeSet, count, positions_of, union
from placement.vnodes.inventory import Inventory

from .first_fit import ByHost, FirstFit
from .fit import Budget, Fit, GaveUp, Levels, Need, Shortage, alike_merged, unit_of
from .sharing import for_one_chunk_only

# With more different needs, placing them is quicker than looking for a shortage.
_FEW_NEEDS = 4
# The search recurses once for each demand.
_MOST_DEMANDS = 64
# Steps for the first order of hosts and demands. Each later one has half as many again.
_FIRST_TRY = 300

# An amount of each resource, and at the end a number of chunks.
_Vector = Tuple[Number, ...]
# A number of units for each demand.
_Counts = Tuple[int, ...]


@attr.frozen
class Demand:
    """Chunks, ranks or whole nodes to be dealt out. Its `need` counts them, and has the least that each one takes.

    `levels` says how many each host holds by itself. `on_host` gives what a number of them take of one host.
    """

    need: Need
    levels: Levels
    on_host: Callable[[int, int], Need]

    @classmethod
    def of(cls, need: Need, room: FirstFit) -> "Demand":
        """Make the demand for plain chunks."""
        return cls(need, room.capacity(need), lambda _, chunks: Need(chunks, need.eligible, need.amounts))


def likely_shortage(inventory: Inventory, place: Place, needs: Sequence[Need], budget: Budget) -> Optional[Shortage]:
    """Find a shortage quickly. One that is found is certain, but some are missed. Raises `GaveUp`."""
    if len(needs) > _FEW_NEEDS and place.arrangement != "pack":
        merged = _merged(inventory, place, needs)
        if len(merged) > _FEW_NEEDS and FirstFit(inventory, place, budget).fits(merged):
            return None
    return Fit(inventory, place, budget).shortage(needs, may_be_one_chunk=True)


def shortage(inventory: Inventory, place: Place, needs: Sequence[Need], budget: Budget) -> Optional[Shortage]:
    """Find the needs that cannot be met together in any order, or None if all can. Raises `GaveUp`."""
    merged = _merged(inventory, place, needs)
    are_rivals = len(merged) > 1 and place.arrangement != "pack"
    if are_rivals and FirstFit(inventory, place, budget).fits(merged):
        return None
    found = Fit(inventory, place, budget).shortage(needs)
    if found or not are_rivals:
        return found
    scarcest_first = sorted(merged, key=lambda need: (count(need.eligible), [-each for _, each in need.amounts]))
    if FirstFit(inventory, place, budget).fits(scarcest_first):
        return None
    room = FirstFit(inventory, FREE, budget)
    if dealt_out([Demand.of(need, room) for need in merged], inventory, place, budget):
        return None
    return Shortage(tuple(position for position, need in enumerate(needs) if need.count))


def _merged(inventory: Inventory, place: Place, needs: Sequence[Need]) -> List[Need]:
    """For a job of several chunks."""
    closed = for_one_chunk_only(inventory, place)
    return [need.within(~closed) for need in alike_merged(needs) if need.count]


def dealt_out(
    demands: Sequence[Demand], inventory: Inventory, place: Place, budget: Budget, open_to: VnodeSet = EVERY_VNODE
) -> Optional[List[ByHost]]:
    """Give each demand its hosts. None proves that there is no way. Raises `GaveUp`.

    A search that starts badly can take very long. So it is begun again in other orders, with more steps each time.
    """
    if len(demands) > _MOST_DEMANDS:
        raise GaveUp
    hosts = _hosts(demands, inventory, place, budget, open_to)
    order = list(range(len(demands)))
    shuffler = random.Random(0)  # noqa: S311 (the same request must get the same answer)
    steps = _FIRST_TRY + 4 * len(hosts) * len(demands)
    while True:
        own = Budget(min(steps, budget.steps))
        granted = own.steps
        with contextlib.suppress(GaveUp):
            found = _Dealer(demands, order, hosts, own).deal()
            budget.spend(granted - own.steps)
            return found
        budget.spend(granted + 1)
        shuffler.shuffle(order)
        shuffler.shuffle(hosts)
        steps += steps // 8


@attr.frozen
class _Host:
    """It `has` so much, and `holds` so many units of each demand. `taken` gives what those of a demand take."""

    position: int
    has: _Vector
    holds: _Counts
    taken: Callable[[int, int], _Vector]
    least: Sequence[_Vector]


def _hosts(
    demands: Sequence[Demand], inventory: Inventory, place: Place, budget: Budget, open_to: VnodeSet
) -> List[_Host]:
    """The roomiest first. A host's vnodes count as one, which can only make more fit."""
    usable = union(hosts for demand in demands for _, hosts in demand.levels)
    budget.spend(count(usable) * len(demands))
    positions = list(positions_of(usable))
    holds = [{host: times for times, hosts in each.levels for host in positions_of(hosts)} for each in demands]
    # A host's first unit may also take what the others do not, such as a GPU for each node.
    firsts = [demand.on_host(host, 1) for demand, own in zip(demands, holds) for host in itertools.islice(own, 1)]
    resources = list(dict.fromkeys(resource for need in firsts for resource, _ in need.amounts))
    eligible = union(demand.need.eligible for demand in demands) & open_to
    room = FirstFit(inventory, FREE, budget)
    supplies = [room.supply(resource, positions, eligible) for resource in resources]
    every_unit = sum(demand.need.count for demand in demands)
    if place.arrangement == "vscatter":
        supplies.append([len(inventory.hosts.around(host)) for host in positions])
    else:
        supplies.append([1 if place.is_scattered else every_unit] * len(positions))

    def vector(need: Need) -> _Vector:
        amounts = dict(need.amounts)
        return (*(unit_of(each, need.count * amounts.get(each, 0)) for each in resources), need.count)

    @functools.lru_cache(maxsize=None)
    def taken(host: int, number: int, units: int) -> _Vector:
        budget.spend()
        return vector(demands[number].on_host(host, units)) if units else vector(Need(0, eligible, ()))

    least = [(*vector(attr.evolve(demand.need, count=1))[:-1], 0) for demand in demands]
    found = [
        _Host(host, has, tuple(each.get(host, 0) for each in holds), functools.partial(taken, host), least)
        for host, has in zip(positions, zip(*supplies))
    ]
    return sorted(found, key=lambda host: -sum(host.holds))


class _Dealer:
    """Fills one host after another, each as full as it can be, and goes back when the rest cannot fit."""

    def __init__(self, demands: Sequence[Demand], order: Sequence[int], hosts: Sequence[_Host], budget: Budget) -> None:
        self._counts = tuple(demand.need.count for demand in demands)
        self._order = order
        self._hosts = hosts
        self._budget = budget
        self._has_after = _sums_after([host.has for host in hosts])
        self._holds_after = _sums_after([host.holds for host in hosts])

    def deal(self) -> Optional[List[ByHost]]:
        path = [self._counts]
        ways = [self._rests(0, self._counts)] if self._hosts else []
        seen: Set[Tuple[int, _Counts]] = set()
        while ways:
            rest = next(ways[-1], None)
            if rest is None:
                ways.pop()
                path.pop()
            elif not any(rest):
                return self._by_host([*path, rest])
            elif (len(path), rest) not in seen:
                seen.add((len(path), rest))
                ways.append(self._rests(len(path), rest))
                path.append(rest)
        return None

    def _by_host(self, path: Sequence[_Counts]) -> List[ByHost]:
        dealt: List[ByHost] = [{} for _ in self._counts]
        for host, before, after in zip(self._hosts, path, path[1:]):
            for own, units in zip(dealt, map(operator.sub, before, after)):
                if units:
                    own[host.position] = units
        return dealt

    def _rests(self, number: int, rest: _Counts) -> Iterator[_Counts]:
        """What is still to be dealt out after each way to fill the host of that `number`."""
        host = self._hosts[number]
        wanted = [sum(map(operator.mul, rest, each)) for each in zip(*host.least)]
        # What the later hosts cannot give, this one has to.
        owed = tuple(map(operator.sub, wanted, self._has_after[number]))
        fewest = [max(0, int(each)) for each in map(operator.sub, rest, self._holds_after[number])]
        most = list(map(min, rest, host.holds))
        given: Dict[int, int] = {}
        order = [each for each in self._order if rest[each]]

        def fill(turn: int, left: _Vector, owed: _Vector) -> Iterator[_Counts]:
            self._budget.spend()
            if any(map(operator.gt, owed, left)):
                return
            if turn == len(order):
                if not any(each > 0 for each in owed):
                    yield tuple(units - given.get(demand, 0) for demand, units in enumerate(rest))
                return
            demand = order[turn]
            for units in range(_most_that_fit(host, demand, most[demand], left), fewest[demand] - 1, -1):
                given[demand] = units
                still_owed = tuple(each - units * least for each, least in zip(owed, host.least[demand]))
                yield from fill(turn + 1, tuple(map(operator.sub, left, host.taken(demand, units))), still_owed)
                if turn == len(order) - 1:
                    return

        return fill(0, host.has, owed)


def _most_that_fit(host: _Host, demand: int, most: int, left: _Vector) -> int:
    units = min([most, *(int(has // each) for has, each in zip(left, host.least[demand]) if each)])
    while units > 0 and any(map(operator.gt, host.taken(demand, units), left)):
        units -= 1
    return units


def _sums_after(rows: Sequence[_Vector]) -> List[_Vector]:
    """For each row, the sum of all later ones."""
    nothing = (0,) * len(rows[0]) if rows else ()
    sums = itertools.accumulate([nothing, *rows[:0:-1]], lambda first, second: tuple(map(operator.add, first, second)))
    return list(sums)[::-1]
