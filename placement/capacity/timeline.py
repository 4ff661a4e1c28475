"""When hosts come free, if whatever runs on them now takes its whole walltime."""

import bisect
import collections
import functools
import math
from typing import Counter, DefaultDict, Dict, Iterable, List, Mapping, Optional, Sequence, Set, Tuple

import attr

from nodefilter.conditions import Resource
from nodefilter.values import Number, ResourceType
from placement.vnodes.bitset import NO_VNODES, VnodeSet, mask_of
from placement.vnodes.index import Index
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Column

# How long PBS takes a job without a walltime to run.
FOREVER = 5 * 365 * 24 * 3600
# A time that is further off than this rests on such a job.
HORIZON = FOREVER // 5
_MOST_STEPS = 48
# Equal nodes report unequal memory, so what is left of it is rounded up to this many bits.
_BITS_OF_A_SIZE = 7

Amounts = Mapping[str, Number]


@attr.frozen
class Booking:
    """What a running job or a reservation takes, and until when.

    `takes` has the position of each of its vnodes, with the amounts that it has there. `end` is None if it is unknown.
    """

    end: Optional[int]
    takes: Sequence[Tuple[int, Amounts]]


@attr.frozen
class Step:
    """The state of the hosts from one `time` until the next step.

    The `idle` hosts run nothing. `left` has what is free on each partly busy host that has changed in this step.
    """

    time: int
    idle: VnodeSet
    left: Dict[str, Column]


class Timeline:
    """The state of the hosts from now on, as `steps` of which the first is the present.

    `left(number, resource)` gives what is free of a resource on partly busy hosts at the step of that number.
    """

    def __init__(self, steps: Sequence[Step] = ()) -> None:
        self.steps = steps
        self.times = [step.time for step in steps]
        self.left = functools.lru_cache(maxsize=3 * _MOST_STEPS)(self._left)

    def number_at(self, time: int) -> int:
        """Return the number of the step that is in force at that time."""
        return bisect.bisect_right(self.times, time) - 1

    def idle_at(self, time: int) -> VnodeSet:
        """Return the hosts that run nothing at that time. An empty timeline knows of none."""
        return self.steps[self.number_at(time)].idle if self.steps else NO_VNODES

    def _left(self, number: int, resource: str) -> Index:
        """Index what is free on the hosts that have been partly busy up to a step. Some of them may be idle by then."""
        latest: Dict[int, str] = {}
        for step in self.steps[: number + 1]:
            for text, hosts in step.left.get(resource, {}).items():
                latest.update(dict.fromkeys(hosts, text))
        column: Column = {}
        for host, text in latest.items():
            column.setdefault(text, []).append(host)
        return Index({float(text): hosts for text, hosts in column.items()}, max(latest, default=0) + 1)


def timeline_of(inventory: Inventory, bookings: Sequence[Booking], now: int) -> Timeline:
    """Build the timeline in which each booking gives back what it has at its end.

    Where there are many ends, those that are close together share a step, which is at the last of them.
    """
    hosts = _Hosts(inventory)
    for booking in bookings:
        hosts.count(booking, 1)
    steps = [hosts.step(0)]
    ends = sorted({max(now + 1, booking.end) for booking in bookings if booking.end is not None})
    times = _step_times(ends, now)
    ending: List[List[Booking]] = [[] for _ in times]
    for booking in bookings:
        if booking.end is not None:
            ending[bisect.bisect_left(times, booking.end)].append(booking)
    for time, ended in zip(times, ending):
        for booking in ended:
            hosts.count(booking, -1)
        steps.append(hosts.step(time))
    return Timeline(steps)


def _step_times(ends: Sequence[int], now: int) -> List[int]:
    """Ends that are about equally far off share a step, which is at the last of them."""
    near = [end for end in ends if end - now <= HORIZON]
    far = ends[len(near) :]
    if len(near) > _MOST_STEPS:
        nearest = near[0] - now
        width = math.log((near[-1] - now) / nearest) / _MOST_STEPS
        last_of_each = {int(math.log((end - now) / nearest) / width): end for end in near}
        near = list(last_of_each.values())
    return [*near, *far[-1:]]


class _Hosts:
    """What is taken of each host, while bookings come and go."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._resources = [
            Resource(name, definition.type, whole_host=True)
            for name, definition in inventory.table.definitions.items()
            if definition.consumable and name in inventory.table.columns
        ]
        self._taken: DefaultDict[Tuple[int, str], Number] = collections.defaultdict(int)
        self._bookings: Counter[int] = collections.Counter()
        self._changed: Set[int] = set()
        self._idle = inventory.hosts.all

    def count(self, booking: Booking, sign: int) -> None:
        for position, amounts in booking.takes:
            host = self._inventory.hosts.around(position)[-1]
            self._bookings[host] += sign
            self._changed.add(host)
            for name, amount in amounts.items():
                self._taken[host, name] += sign * amount

    def step(self, time: int) -> Step:
        size = self._inventory.size
        busy = sorted(host for host in self._changed if self._bookings[host])
        self._idle = (self._idle | mask_of(self._changed, size)) & ~mask_of(busy, size)
        self._changed.clear()
        cores = next((each for each in self._resources if each.name == "ncpus"), None)
        roomy = [host for host in busy if cores and self._free(host, cores)]
        return Step(time, self._idle, {each.name: self._column(roomy, each) for each in self._resources if roomy})

    def _free(self, host: int, resource: Resource) -> Number:
        has = self._inventory.values(resource)[host]
        return max(0, has - self._taken[host, resource.name]) if isinstance(has, (int, float)) else 0

    def _column(self, hosts: Iterable[int], resource: Resource) -> Column:
        column: Column = {}
        for host in hosts:
            free = self._free(host, resource)
            if resource.type is ResourceType.SIZE:
                unit = 2 ** max(0, int(free).bit_length() - _BITS_OF_A_SIZE)
                free = math.ceil(free / unit) * unit
            column.setdefault(str(free), []).append(host)
        return column
