"""Whether chunks could ever be placed together.

Each test here is a necessary condition, so a shortage is certain. Finding none proves nothing.
"""

import functools
import math
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Ordered, Resource
from nodefilter.values import Number, ResourceType
from placement.request.place import Place
from placement.vnodes.bitset import EVERY_VNODE, NO_VNODES, VnodeSet, count, mask_of, positions_of, union
from placement.vnodes.inventory import ONE_PER_VNODE, Inventory

from .flow import rivals
from .sharing import for_one_chunk_only

STEP_BUDGET = 20_000
# Beyond this many hosts that match only in part, each is taken to match whole.
_MAX_SPLIT_HOSTS = 256
_MAX_UNITS = 4
_FINEST_SHARE = 32
_VNODES = Resource(ONE_PER_VNODE, ResourceType.LONG)

# Disjoint sets of hosts, each with how many of something fit on one of its hosts.
Levels = List[Tuple[int, VnodeSet]]


class GaveUp(Exception):
    """The step budget ran out. That says nothing about the job."""


@attr.define
class Budget:
    """The `steps` that a search may still take. Without a number it never runs out."""

    steps: int = 2**62

    def spend(self, steps: int = 1) -> None:
        """Take so many steps. Raises `GaveUp` if that is more than are left."""
        self.steps -= steps
        if self.steps < 0:
            raise GaveUp


@attr.frozen
class Need:
    """`count` chunks, each taking `amounts` from the `eligible` vnodes of one host."""

    count: int
    eligible: VnodeSet
    amounts: Tuple[Tuple[Resource, Number], ...]

    def within(self, vnodes: VnodeSet) -> "Need":
        """Give the same need on only these of its vnodes."""
        return Need(self.count, self.eligible & vnodes, self.amounts)


@attr.frozen
class Shortage:
    """The positions of needs that cannot all be met. If they are alike, `room` is how many chunks fit."""

    needs: Tuple[int, ...]
    room: Optional[int] = None


def alike_merged(needs: Iterable[Need]) -> List[Need]:
    """Make one need of those that differ only in their counts."""
    counts: Dict[Need, int] = {}
    for need in needs:
        shape = Need(0, need.eligible, need.amounts)
        counts[shape] = counts.get(shape, 0) + need.count
    return [attr.evolve(shape, count=number) for shape, number in counts.items()]


def room_in(levels: Levels, place: Place) -> int:
    """Count what the hosts hold together or, under place=pack, what the roomiest holds."""
    if place.arrangement == "pack":
        return max((times for times, _ in levels), default=0)
    return sum(times * count(hosts) for times, hosts in levels)


def least_of(first: Levels, second: Levels) -> Levels:
    """Give each host that is in both the smaller of its two numbers. The highest level comes first."""
    reached = [NO_VNODES, NO_VNODES]
    every = [(times, side, hosts) for side, levels in enumerate((first, second)) for times, hosts in levels]
    lesser: Dict[int, VnodeSet] = {}
    for times, side, hosts in sorted(every, reverse=True):
        reached[side] |= hosts
        # These have been seen on the other side already, with a number that is no smaller.
        in_both = hosts & reached[1 - side]
        if in_both:
            lesser[times] = lesser.get(times, NO_VNODES) | in_both
    return list(lesser.items())


def unit_of(resource: Resource, amount: Number) -> Number:
    """Give the amount to divide a supply by. A float's sum or quotient can fall just short of the true one."""
    return amount * (1 - 1e-9) if resource.type is ResourceType.FLOAT else amount


class Fit:
    """Counts the room for chunks on whole classes of hosts at once, and pays for that from a `budget`."""

    def __init__(self, inventory: Inventory, place: Place, budget: Optional[Budget] = None) -> None:
        self._inventory = inventory
        self._place = place
        self.spend = (budget or Budget(STEP_BUDGET)).spend

    def shortage(self, needs: Sequence[Need], may_be_one_chunk: bool = False) -> Optional[Shortage]:
        """Find needs that cannot all be met. It may miss some, and raises `GaveUp`.

        Ranks that have no layout yet count as many chunks, though they `may_be_one_chunk`.
        """
        closed = for_one_chunk_only(self._inventory, self._place)
        if closed and not may_be_one_chunk and sum(need.count for need in needs) > 1:
            needs = [need.within(~closed) for need in needs]
        alike: Dict[Need, List[int]] = {}
        for position, need in enumerate(needs):
            if need.count:
                alike.setdefault(Need(0, need.eligible, self.placed(need).amounts), []).append(position)
        groups = list(alike.values())
        merged = []
        capacities = []
        for shape, group in alike.items():
            need = attr.evolve(shape, count=sum(needs[position].count for position in group))
            capacity = self.capacity(need)
            room = room_in(capacity, self._place)
            if room < need.count:
                return Shortage(tuple(group), room)
            merged.append(need)
            capacities.append(capacity)
        if len(merged) < 2:
            return None
        short = [position for rival in self._rivals(merged, capacities) for position in groups[rival]]
        return Shortage(tuple(sorted(short))) if short else None

    def usable(self, need: Need) -> VnodeSet:
        """The vnodes that could give something to one chunk of `need`."""
        hosts = union(hosts for _, hosts in self.capacity(attr.evolve(need, count=1)))
        giving = union(self._having(resource) for resource, _ in need.amounts) if need.amounts else EVERY_VNODE
        return need.eligible & self._inventory.hosts.vnodes(hosts) & giving

    def placed(self, need: Need) -> Need:
        """Give the need as `place` has it. With vscatter, each chunk also uses up a vnode."""
        if self._place.arrangement == "vscatter":
            return attr.evolve(need, amounts=(*need.amounts, (_VNODES, 1)))
        return need

    def capacity(self, need: Need) -> Levels:
        """How many chunks of `need` each host holds, up to its count."""
        most = 1 if self._place.arrangement == "scatter" else need.count
        hosts = self._inventory.hosts.of(need.eligible)
        levels = [(most, hosts)] if hosts else []
        # Cores go first. They have the fewest values, and so bound the levels of the rest.
        for resource, amount in sorted(need.amounts, key=lambda each: each[0].name != "ncpus"):
            if levels:
                levels = least_of(levels, self._shares(resource, need.eligible, amount, most=levels[0][0]))
        return levels

    def large_enough(self, need: Need) -> VnodeSet:
        """Give the hosts whose vnodes together have what one chunk of `need` takes."""
        hosts = self._inventory.hosts.all
        for resource, amount in need.amounts:
            index = self._inventory.index(Resource(resource.name, resource.type, whole_host=True))
            hosts &= index.compare(">=", unit_of(resource, amount))
        return hosts

    def _having(self, resource: Resource) -> VnodeSet:
        return self._inventory.mask(Ordered(resource, ">", 0))

    def _shares(self, resource: Resource, eligible: VnodeSet, unit: Number, most: int) -> Levels:
        """How often `unit` fits in the sum over each host's eligible vnodes, up to `most`."""
        inventory = self._inventory
        unit = unit_of(resource, unit)
        hosts = inventory.hosts.of(eligible)
        split = hosts & inventory.hosts.of(self._having(resource) & ~eligible)
        levels: Levels = []
        if split and count(split) <= _MAX_SPLIT_HOSTS:
            levels = self._split_shares(resource, eligible, split, unit, most)
        else:
            split = NO_VNODES
        for times, vnodes in inventory.index(Resource(resource.name, resource.type, True)).multiples(unit, most):
            self.spend(4)
            levels.append((times, vnodes & hosts & ~split))
        return [(times, hosts) for times, hosts in levels if times and hosts]

    def _split_shares(self, resource: Resource, eligible: VnodeSet, split: VnodeSet, unit: Number, most: int) -> Levels:
        inventory = self._inventory
        values: List[Any] = inventory.values(resource)
        sums: Dict[int, Number] = {}
        for position in positions_of(eligible & inventory.hosts.vnodes(split)):
            self.spend()
            host = inventory.hosts.around(position)[-1]
            sums[host] = sums.get(host, 0) + (values[position] or 0)
        by_times: Dict[int, List[int]] = {}
        for host, total in sums.items():
            by_times.setdefault(min(most, max(0, int(total // unit))), []).append(host)
        return [(times, mask_of(hosts, inventory.size)) for times, hosts in by_times.items()]

    def _rivals(self, needs: List[Need], capacities: List[Levels]) -> List[int]:
        if self._place.arrangement == "pack":
            return [] if self._packs(needs, capacities) else list(range(len(needs)))
        for weights, supply in self._measures(needs):
            short = self._compete(needs, capacities, weights, supply)
            if short:
                return short
        return []

    def _packs(self, needs: List[Need], capacities: List[Levels]) -> bool:
        hosts = self._inventory.hosts.all
        for need, capacity in zip(needs, capacities):
            hosts &= union(these for times, these in capacity if times == need.count)
        eligible = union(need.eligible for need in needs)
        for resource, amounts in _amounts(needs).items():
            total = sum(need.count * amount for need, amount in zip(needs, amounts))
            hosts &= union(these for _, these in self._shares(resource, eligible, total, 1))
        return bool(hosts)

    def _measures(self, needs: List[Need]) -> Iterator[Tuple[List[int], Levels]]:
        """Ways to count in whole units: how many a chunk of each need takes, and how many a host has."""
        if self._place.arrangement == "scatter":
            yield [1] * len(needs), [(1, self._inventory.hosts.all)]
            return
        for resource, amounts in _amounts(needs).items():
            eligible = union(need.eligible for need, amount in zip(needs, amounts) if amount)
            for unit in _units(amounts):
                weights = [int(amount // unit) for amount in amounts]
                most = sum(need.count * weight for need, weight in zip(needs, weights))
                yield weights, self._shares(resource, eligible, unit, most)

    def _compete(self, needs: List[Need], capacities: List[Levels], weights: List[int], supply: Levels) -> List[int]:
        buckets = [_Bucket(hosts, units, ()) for units, hosts in supply]
        for capacity in capacities:
            elsewhere = ~union(hosts for _, hosts in capacity)
            levels = [*capacity, (0, elsewhere)]
            self.spend(len(buckets) * len(levels))
            buckets = list(_split(buckets, levels))
        sizes = [count(bucket.hosts) for bucket in buckets]
        reach = []
        for position, weight in enumerate(weights):
            holds = [bucket.chunks[position] for bucket in buckets]
            reach.append({number: chunks * weight * sizes[number] for number, chunks in enumerate(holds) if chunks})
        demands = [need.count * weight for need, weight in zip(needs, weights)]
        supplies = [bucket.units * size for bucket, size in zip(buckets, sizes)]
        return rivals(demands, supplies, reach, self.spend)


class _Bucket(NamedTuple):
    """Hosts that are alike for one request. Each has so many `units`, and holds so many `chunks` of each need."""

    hosts: VnodeSet
    units: int
    chunks: Tuple[int, ...]


def _split(buckets: List[_Bucket], levels: Levels) -> Iterator[_Bucket]:
    for bucket in buckets:
        for chunks, hosts in levels:
            if bucket.hosts & hosts:
                yield _Bucket(bucket.hosts & hosts, bucket.units, (*bucket.chunks, chunks))


def _amounts(needs: List[Need]) -> Dict[Resource, List[Number]]:
    """For each resource, what one chunk of each need takes."""
    taken = [dict(need.amounts) for need in needs]
    resources = dict.fromkeys(resource for amounts in taken for resource in amounts)
    return {resource: [amounts.get(resource, 0) for amounts in taken] for resource in resources}


def _units(amounts: List[Number]) -> List[Number]:
    """The largest amounts show that big chunks cannot share a host; the common divisor checks the total."""
    units = sorted({amount for amount in amounts if amount}, reverse=True)[:_MAX_UNITS]
    whole = [amount for amount in amounts if isinstance(amount, int)]
    if len(whole) == len(amounts):
        # A finer unit would tell apart each of the slightly unequal sizes that vnodes report.
        units.append(max(functools.reduce(math.gcd, whole), min(filter(None, whole)) // _FINEST_SHARE))
    return list(dict.fromkeys(units))
