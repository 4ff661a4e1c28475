"""How the scheduler fills a cluster: chunks in their order, each on the first host with room."""

import functools
import itertools
from typing import Any, Dict, List, Optional, Sequence

import attr

from nodefilter.conditions import Resource
from nodefilter.values import Number
from placement.request.place import FREE, Place
from placement.vnodes.bitset import EVERY_VNODE, NO_VNODES, VnodeSet, mask_of, positions_of
from placement.vnodes.index import positions_by_value
from placement.vnodes.inventory import Inventory

from .fit import Budget, Fit, Levels, Need, room_in, unit_of
from .load import CORES

# Hosts are looked at so many at a time, which is much quicker than one by one.
_BATCH = 32
_HOSTS_PER_STEP = 8

# How many of something each host gets. A host goes by the position of its last vnode.
ByHost = Dict[int, int]


class FirstFit:
    """The vnodes in `open_to`, and what is left of them while one job's chunks are placed.

    It follows any `place` but pack. With vscatter each vnode counts as a host, so no chunk spans several. If the
    scheduler goes `by_buckets`, a host serves only one chunk specification. Its methods may raise `GaveUp`.
    """

    def __init__(
        self,
        inventory: Inventory,
        place: Place,
        budget: Budget,
        open_to: VnodeSet = EVERY_VNODE,
        by_buckets: bool = False,
    ) -> None:
        self._inventory = _each_vnode_a_host(inventory) if place.arrangement == "vscatter" else inventory
        self._budget = budget
        self._open = open_to
        self._is_scattered = place.is_scattered
        self._closes_hosts = place.is_scattered or by_buckets
        self._fit = Fit(self._inventory, FREE, budget)
        self._divided = _divided_hosts(self._inventory)
        self._left: Dict[Resource, List[Number]] = {}
        self._used = NO_VNODES
        self._out_of_cores = NO_VNODES

    def fits(self, needs: Sequence[Need]) -> bool:
        """Tell whether all these chunks are placed, in this order. Nothing more can be asked afterwards."""
        if not needs:
            return True
        *earlier, last = needs
        if any(self.take(need) is None for need in earlier):
            return False
        # Counting is quicker than taking.
        levels = self.capacity(attr.evolve(last, count=1) if self._is_scattered else last)
        return room_in(levels, FREE) >= last.count

    def capacity(self, need: Need) -> Levels:
        """Count how often the amounts of `need` fit in what each host has left, up to its count."""
        need = need.within(self._open)
        hosts = self._inventory.hosts
        in_part = hosts.of(need.eligible) & hosts.of(self._inventory.all & ~need.eligible)
        singly = self._used | in_part
        levels = self._fit.capacity(need.within(~hosts.vnodes(singly)))
        others = list(positions_of(singly & self._with_cores(need)))
        for times, numbers in positions_by_value(self._times(need, others, need.count)).items():
            if times:
                levels.append((times, mask_of((others[number] for number in numbers), self._inventory.size)))
        return levels

    def take(self, need: Need) -> Optional[ByHost]:
        """Place the chunks of `need`, and give their hosts. After None, for no room, nothing more can be asked."""
        need = need.within(self._open)
        candidates = positions_of(self._with_cores(need) & self._fit.large_enough(need))
        taken: ByHost = {}
        rest = need.count
        while rest:
            batch = list(itertools.islice(candidates, _BATCH))
            if not batch:
                return None
            for host, times in zip(batch, self._times(need, batch, 1 if self._is_scattered else rest)):
                if times and rest:
                    taken[host] = min(times, rest)
                    rest -= taken[host]
        self._subtract(need, taken)
        return taken

    def supply(self, resource: Resource, hosts: Sequence[int], eligible: VnodeSet) -> List[Number]:
        """Give what is left of a resource on the `eligible` vnodes of each of the hosts."""
        left = self._column(resource)
        return [
            sum(left[each] for each in self._sources(resource, host, eligible)) if host in self._divided else left[host]
            for host in hosts
        ]

    def _with_cores(self, need: Need) -> VnodeSet:
        """The hosts of its vnodes, without those that are known to be full."""
        hosts = self._inventory.hosts.of(need.eligible)
        return hosts & ~self._out_of_cores if CORES in dict(need.amounts) else hosts

    def _times(self, need: Need, hosts: Sequence[int], most: int) -> List[int]:
        self._budget.spend(1 + len(hosts) // _HOSTS_PER_STEP)
        times = [most] * len(hosts)
        for resource, amount in need.amounts:
            unit = unit_of(resource, amount)
            supplies = self.supply(resource, hosts, need.eligible)
            times = [each if has >= each * unit else int(has // unit) for each, has in zip(times, supplies)]
        return times

    def _subtract(self, need: Need, taken: ByHost) -> None:
        for resource, amount in need.amounts:
            left = self._column(resource)
            for host, chunks in taken.items():
                if host in self._divided:
                    _take_from(left, self._sources(resource, host, need.eligible), amount, chunks)
                else:
                    left[host] = max(0, left[host] - amount * chunks)
        size = self._inventory.size
        hosts = mask_of(taken, size)
        if self._closes_hosts:
            self._open &= ~self._inventory.hosts.vnodes(hosts)
            return
        self._used |= hosts
        cores = self.supply(CORES, list(taken), EVERY_VNODE)
        self._out_of_cores |= mask_of((host for host, left in zip(taken, cores) if not left), size)

    def _sources(self, resource: Resource, host: int, eligible: VnodeSet) -> Sequence[int]:
        """A resource that vnodes share with `@` is counted on only one of them, so it is the whole host's."""
        vnodes = self._divided[host]
        if resource.name in self._inventory.table.repeats:
            return vnodes
        own = eligible >> vnodes.start & (1 << len(vnodes)) - 1
        return [position for offset, position in enumerate(vnodes) if own >> offset & 1]

    def _column(self, resource: Resource) -> List[Number]:
        if resource not in self._left:
            self._left[resource] = list(_amounts(self._inventory, resource))
        return self._left[resource]


def _take_from(left: List[Number], vnodes: Sequence[int], amount: Number, chunks: int) -> None:
    """The scheduler keeps a chunk on one vnode if it can, and otherwise takes from the host's vnodes in turn."""
    for position in vnodes:
        whole = min(chunks, int(left[position] // amount))
        left[position] -= whole * amount
        chunks -= whole
    owed = chunks * amount
    for position in vnodes:
        share = min(owed, left[position])
        left[position] -= share
        owed -= share


@functools.lru_cache(maxsize=8)
def _amounts(inventory: Inventory, resource: Resource) -> Sequence[Number]:
    values: List[Any] = inventory.values(resource)
    amounts = [max(0, value or 0) for value in values]
    for position in inventory.table.repeats.get(resource.name, ()):
        amounts[position] = 0
    return amounts


@functools.lru_cache(maxsize=4)
def _divided_hosts(inventory: Inventory) -> Dict[int, range]:
    """The vnodes of each host that has several."""
    return {vnodes[-1]: vnodes for vnodes in inventory.hosts if len(vnodes) > 1}


@functools.lru_cache(maxsize=2)
def _each_vnode_a_host(inventory: Inventory) -> Inventory:
    if not _divided_hosts(inventory):
        return inventory
    return Inventory(attr.evolve(inventory.table, host_ends=list(range(1, inventory.size + 1)), repeats={}))
