"""How busy the cluster is: what is free now, and what comes free when."""

import functools
from typing import List, Mapping, Tuple

import attr

from nodefilter.conditions import Resource
from nodefilter.values import ResourceType
from placement.vnodes.bitset import VnodeSet, count
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Column

from .calendar import Calendar
from .limits import Usage
from .timeline import Step, Timeline

CORES = Resource("ncpus", ResourceType.LONG)
_MEMORY = Resource("mem", ResourceType.SIZE)
_GPUS = Resource("ngpus", ResourceType.LONG)
# Memory counts in coarse units, so that equal nodes compare equal.
_MEMORY_UNIT = 7 * 2**30
_MOST_UNITS = 4096
# The state of an `Outage` that ends with a reservation.
RESERVED = "reserved"


@attr.frozen
class Outage:
    """Vnodes that take no job because they are in one `state`: offline, down or reserved.

    `note` is the comment that they share, or the name of their reservation.
    """

    state: str
    note: str
    vnodes: VnodeSet


@attr.frozen
class Load:
    """How busy the cluster is.

    `free` has the same vnodes as the inventory, with what is left of each consumable, and the `idle` ones run nothing.
    The `outages` are only for explanations, so a snapshot does not store them.
    """

    free: Inventory
    available: VnodeSet
    idle: VnodeSet
    calendar: Calendar = attr.Factory(Calendar)
    usage: Usage = attr.Factory(dict)
    outages: Tuple[Outage, ...] = attr.field(default=(), eq=False)

    @classmethod
    def empty(cls, inventory: Inventory) -> "Load":
        """Make the load of a cluster that runs nothing."""
        timeline = Timeline([Step(0, inventory.hosts.all, {})])
        return cls(inventory, inventory.all, inventory.all, Calendar(timeline, inventory.all))

    @classmethod
    def reserved(cls, inventory: Inventory, shares: Mapping[str, Column]) -> "Load":
        """Make the load inside an idle reservation. Of a resource that it does not name, it has all."""
        free = Inventory(attr.evolve(inventory.table, columns={**inventory.table.columns, **shares}))
        return cls(free, inventory.all, inventory.all)

    def for_job(self, job_id: str) -> "Load":
        """Give the load that this job meets. A top job does not stand in its own way."""
        others = tuple(hold for hold in self.calendar.holds if not job_id or hold.job != job_id)
        if len(others) == len(self.calendar.holds):
            return self
        return attr.evolve(self, calendar=attr.evolve(self.calendar, holds=others))

    def at(self, time: int, inventory: Inventory) -> "Load":
        """Give the load at a later time, in which only the hosts that will be idle by then have room."""
        idle = inventory.hosts.vnodes(self.calendar.timeline.idle_at(time)) & self.calendar.up
        return Load(inventory, idle, idle, self.calendar)


def richness(inventory: Inventory, vnodes: VnodeSet) -> Tuple[float, ...]:
    """Give a key that sorts pools of vnodes with the plainest first, and of equally plain ones the largest."""
    hosts = max(1, count(inventory.hosts.of(vnodes)))
    sums = (total(inventory, _GPUS, vnodes), total(inventory, CORES, vnodes), total(inventory, _MEMORY, vnodes))
    return (*(each / hosts for each in sums), -hosts)


def total(inventory: Inventory, resource: Resource, vnodes: VnodeSet) -> int:
    """Add up a resource over some vnodes. Memory counts in coarse units."""
    return sum(times * count(these & vnodes) for times, these in _levels(inventory, resource))


@functools.lru_cache(maxsize=8)
def _levels(inventory: Inventory, resource: Resource) -> List[Tuple[int, VnodeSet]]:
    if inventory.schema.types.get(resource.name) is not resource.type:
        return []
    return list(inventory.index(resource).multiples(_MEMORY_UNIT if resource is _MEMORY else 1, _MOST_UNITS))
