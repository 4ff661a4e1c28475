"""How busy the cluster is: what is free, and what waiting jobs are after."""

import functools
from typing import Dict, Iterable, List, Mapping, Sequence, Tuple

import attr

from nodefilter.conditions import Resource
from nodefilter.values import ResourceType
from placement.request.place import Place
from placement.vnodes.bitset import VnodeSet, count
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Column

from .fit import Need

CORES = Resource("ncpus", ResourceType.LONG)
_MEMORY = Resource("mem", ResourceType.SIZE)
_GPUS = Resource("ngpus", ResourceType.LONG)
# Memory counts in coarse units, so that equal nodes compare equal.
_MEMORY_UNIT = 7 * 2**30
_MOST_UNITS = 4096
# Only the largest demands and needs are weighed, which bounds the cost of a choice.
_KEPT = 128
_DEMANDS = 32
_NEEDS = 4


@attr.frozen
class Demand:
    """Cores that waiting jobs want from `vnodes`. Those that are `starting` are about to be taken."""

    vnodes: VnodeSet
    cores: int
    starting: bool


@attr.frozen
class Pressure:
    """`backlog` is how often the job's vnodes must turn over before it starts. If `crowded`, others are first."""

    backlog: float
    crowded: bool


@attr.frozen
class Load:
    """`free` has the same vnodes as the inventory, with what is left of each consumable. `idle` ones run nothing."""

    free: Inventory
    available: VnodeSet
    idle: VnodeSet
    waiting: Tuple[Demand, ...] = ()

    @classmethod
    def empty(cls, inventory: Inventory) -> "Load":
        return cls(inventory, inventory.all, inventory.all)

    @classmethod
    def reserved(cls, inventory: Inventory, shares: Mapping[str, Column]) -> "Load":
        """Inside a reservation, which is taken to be idle. Of a resource that it does not name, it has all."""
        free = Inventory(attr.evolve(inventory.table, columns={**inventory.table.columns, **shares}))
        return cls(free, inventory.all, inventory.all)

    def with_demands(self, demands: Iterable[Demand]) -> "Load":
        return attr.evolve(self, waiting=merged([*self.waiting, *demands]))

    def pressure(self, demands: Sequence[Demand], inventory: Inventory) -> Pressure:
        """On a job with these demands. Another job's demand is spread evenly over the vnodes that it can use."""
        backlog = 0.0
        crowded = False
        for pool in dict.fromkeys(each.vnodes for each in sorted(demands, key=lambda each: -each.cores)[:_NEEDS]):
            spare = total(self.free, CORES, pool) - sum(each.cores for each in demands if not each.vnodes & ~pool)
            others = [each for each in self.waiting if each.vnodes & pool][:_DEMANDS]
            shares = [(each.cores * count(each.vnodes & pool) / count(each.vnodes), each.starting) for each in others]
            backlog = max(backlog, (sum(cores for cores, _ in shares) - spare) / max(1, total(inventory, CORES, pool)))
            crowded = crowded or sum(cores for cores, starting in shares if starting) > max(0, spare)
        return Pressure(backlog, crowded)


def merged(demands: Iterable[Demand]) -> Tuple[Demand, ...]:
    """Largest first, and only so many."""
    cores: Dict[Tuple[VnodeSet, bool], int] = {}
    for demand in demands:
        cores[demand.vnodes, demand.starting] = cores.get((demand.vnodes, demand.starting), 0) + demand.cores
    sums = (Demand(vnodes, each, starting) for (vnodes, starting), each in cores.items() if vnodes and each)
    return tuple(sorted(sums, key=lambda demand: -demand.cores)[:_KEPT])


def demand_of(need: Need, place: Place, inventory: Inventory) -> Demand:
    cores = float(dict(need.amounts).get(CORES, 0))
    if place.is_exclusive and need.eligible and cores:
        per_vnode = total(inventory, CORES, need.eligible) / count(need.eligible)
        chunks_per_vnode = 1 if place.is_scattered else max(1, per_vnode // cores)
        cores = max(cores, per_vnode / chunks_per_vnode)
    return Demand(need.eligible, round(need.count * cores), starting=True)


def richness(inventory: Inventory, vnodes: VnodeSet) -> Tuple[float, ...]:
    """Orders pools of vnodes so that the plainest come first, and of equally plain ones the largest."""
    hosts = max(1, count(inventory.hosts.of(vnodes)))
    sums = (total(inventory, _GPUS, vnodes), total(inventory, CORES, vnodes), total(inventory, _MEMORY, vnodes))
    return (*(each / hosts for each in sums), -hosts)


def total(inventory: Inventory, resource: Resource, vnodes: VnodeSet) -> int:
    return sum(times * count(these & vnodes) for times, these in _levels(inventory, resource))


@functools.lru_cache(maxsize=8)
def _levels(inventory: Inventory, resource: Resource) -> List[Tuple[int, VnodeSet]]:
    if inventory.schema.types.get(resource.name) is not resource.type:
        return []
    return list(inventory.index(resource).multiples(_MEMORY_UNIT if resource is _MEMORY else 1, _MOST_UNITS))
