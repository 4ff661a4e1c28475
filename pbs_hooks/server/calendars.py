"""The calendar of running jobs, reservations and top jobs, from what PBS says of them."""

import collections
import functools
import itertools
from typing import DefaultDict, Dict, FrozenSet, Iterator, List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Resource
from nodefilter.values import Number, Value, read_size
from placement.capacity.calendar import RESERVATION, Calendar, Hold
from placement.capacity.cluster import Cluster
from placement.capacity.load import CORES
from placement.capacity.timeline import FOREVER, Amounts, Booking, timeline_of
from placement.request.exec_vnode import parse_exec_vnode
from placement.request.place import parse_place
from placement.vnodes.bitset import VnodeSet, mask_of
from placement.vnodes.inventory import Inventory

from .pbsnodes import Nodes
from .qmgr import Objects
from .times import read_duration, read_time

OUT_OF_USE = {"down", "offline", "stale", "state-unknown", "unresolvable", "maintenance"}
_FREE_OR_OUT_OF_USE = {"free", *OUT_OF_USE}
_EXCLUSIVE = {"job-exclusive", "resv-exclusive"}
_TAKES_ALL = {"Resource_List.place": "excl"}
# Of reservations, and of top jobs. That bounds the cost of a choice.
_MOST_HOLDS = 48
# The scheduler's defaults.
_EXPRESS_PRIORITY = "150"
_EXPRESS_QUEUE = "express_queue"


@attr.frozen
class Work:
    """The server's `jobs`, running subjobs among them, at the time `now`. Unless it `is_all`, PBS may hide some."""

    jobs: Objects = attr.Factory(dict)
    reservations: Objects = attr.Factory(dict)
    schedulers: Objects = attr.Factory(dict)
    now: int = 0
    is_all: bool = False

    @property
    def running(self) -> List[Dict[str, str]]:
        """The jobs that have vnodes at present."""
        return [job for job in self.jobs.values() if job.get("job_state") in ("R", "E") and job.get("exec_vnode")]


NO_WORK = Work()


def calendar_of(nodes: Nodes, cluster: Cluster, work: Work) -> Calendar:
    """Work out when the hosts come free, and for whom they are then held."""
    inventory = cluster.inventory
    vnodes = _Vnodes(nodes, inventory)
    express = express_priority(work.schedulers)
    reserved_queues = {each.get("queue") for each in work.reservations.values()}
    preemptible: List[Booking] = []
    others: List[Booking] = []
    for job in work.running:
        if job.get("queue") in reserved_queues:
            continue
        is_ordinary = express is not None and cluster.queue(job.get("queue", "")).priority < express
        (preemptible if is_ordinary else others).append(vnodes.booking(job["exec_vnode"], _end_of(job, work.now)))
    for start, end, reservation in confirmed(work.reservations):
        if start <= work.now:
            others.append(vnodes.booking(reservation["resv_nodes"], end))
    # If we see every job, any other has ended since the vnodes were read.
    unseen = vnodes.beyond([*preemptible, *others], work.now if work.is_all else None)
    others += [unseen] if unseen.takes else []
    kept = mask_of((position for booking in others for position, _ in booking.takes), inventory.size)
    timeline = timeline_of(inventory, [*preemptible, *others], work.now)
    return Calendar(timeline, vnodes.up, vnodes.up & ~kept, express, holds_of(work, cluster))


def holds_of(work: Work, cluster: Cluster, however_small: bool = False) -> Tuple[Hold, ...]:
    """List the vnodes that the scheduler keeps for reservations, and for top jobs.

    Top jobs go by the scheduler's own estimates, as nobody can tell in which order it will take the other waiting jobs.
    A vnode of which they take only a small part is left to other jobs, unless that counts `however_small` it is.
    """

    def held(exec_vnode: str, attributes: Mapping[str, str]) -> VnodeSet:
        return mostly_taken(exec_vnode, _TAKES_ALL if however_small else attributes, cluster.inventory)

    later = [(start, end, each) for start, end, each in confirmed(work.reservations) if start > work.now]
    holds = [Hold(held(each["resv_nodes"], each), start, end, RESERVATION) for start, end, each in later[:_MOST_HOLDS]]
    for name, start, job in itertools.islice(_top_jobs(work), _MOST_HOLDS):
        priority = cluster.queue(job.get("queue", "")).priority
        holds.append(Hold(held(job["estimated.exec_vnode"], job), start, start + _walltime(job), priority, name))
    return tuple(holds)


def _top_jobs(work: Work) -> Iterator[Tuple[str, int, Mapping[str, str]]]:
    for name, job in work.jobs.items():
        if "estimated.exec_vnode" in job and job.get("job_state") in ("Q", "B"):
            start = read_time(job.get("estimated.start_time"))
            if start and start >= work.now:
                yield name, start, job


def mostly_taken(exec_vnode: str, attributes: Mapping[str, str], inventory: Inventory) -> VnodeSet:
    """Find the vnodes of which a job or a reservation leaves less than half of the cores to others."""
    is_exclusive = parse_place(attributes.get("Resource_List.place", "")).is_exclusive
    cores: DefaultDict[int, Number] = collections.defaultdict(int)
    for position, amounts in takes_of(exec_vnode, inventory):
        cores[position] += amounts.get(CORES.name, 0)
    has = [value if isinstance(value, int) else 0 for value in inventory.values(CORES)]
    return mask_of((each for each, taken in cores.items() if is_exclusive or 2 * taken > has[each]), inventory.size)


def express_priority(schedulers: Objects) -> Optional[int]:
    """Return the priority from which a queue's jobs preempt others, or None if no queue's do."""
    default = schedulers.get("default")
    if default is None or _EXPRESS_QUEUE not in default.get("preempt_prio", _EXPRESS_QUEUE):
        return None
    return int(default.get("preempt_queue_prio", _EXPRESS_PRIORITY))


def _end_of(job: Mapping[str, str], now: int) -> int:
    if job["job_state"] == "E":
        return now
    return (read_time(job.get("stime")) or now) + _walltime(job)


def _walltime(job: Mapping[str, str]) -> int:
    walltime = read_duration(job.get("Resource_List.walltime", ""))
    return FOREVER if walltime is None else walltime


def confirmed(reservations: Objects) -> List[Tuple[int, int, Dict[str, str]]]:
    """List the reservations that have vnodes, each with its start and its end, and the nearest first.

    Of a standing reservation PBS shows the next occurrence.
    """
    found = []
    for each in reservations.values():
        start = read_time(each.get("reserve_start"))
        end = read_time(each.get("reserve_end"))
        if start and end and each.get("resv_nodes"):
            found.append((start, end, each))
    return sorted(found, key=lambda each: each[0])


@functools.lru_cache(maxsize=64)
def states_in(text: str) -> FrozenSet[str]:
    """Split a vnode's state, which may be several, as in `down,offline`."""
    return frozenset(text.lower().split(","))


@functools.lru_cache(maxsize=1024)
def amount_in(text: str) -> Number:
    """Read a number or a size. Another vnode's, which is written as @owner, counts as 0."""
    return read_size(text) or 0


def consumables(inventory: Inventory) -> Dict[str, Sequence[Optional[Value]]]:
    """Give what each vnode has of each consumable resource."""
    definitions = inventory.table.definitions
    names = [name for name in inventory.table.columns if definitions[name].consumable]
    return {name: inventory.values(Resource(name, definitions[name].type)) for name in names}


def takes_of(exec_vnode: str, inventory: Inventory) -> Iterator[Tuple[int, Amounts]]:
    """Give the position of each vnode in an `exec_vnode`, with what is taken of it."""
    for chunk in parse_exec_vnode(exec_vnode):
        for allotment in chunk:
            position = inventory.position_of(allotment.vnode)
            if position is not None:
                yield position, {name: amount_in(text) for name, text in allotment.resources.items()}


class _Vnodes:
    def __init__(self, nodes: Nodes, inventory: Inventory) -> None:
        self._inventory = inventory
        self._attributes = [nodes[name] for name in inventory.table.names]
        self._states = [states_in(each.get("state", "free")) for each in self._attributes]
        self._has = consumables(inventory)
        up = (position for position, states in enumerate(self._states) if states.isdisjoint(OUT_OF_USE))
        self.up = mask_of(up, inventory.size)

    def booking(self, exec_vnode: str, end: int) -> Booking:
        takes = []
        for position, amounts in takes_of(exec_vnode, self._inventory):
            is_shared = self._states[position].isdisjoint(_EXCLUSIVE)
            takes.append((position, amounts if is_shared else self._all_of(position)))
        return Booking(end, takes)

    def beyond(self, bookings: Sequence[Booking], end: Optional[int]) -> Booking:
        """What is assigned on the vnodes, and to none of the bookings."""
        booked: DefaultDict[int, Number] = collections.defaultdict(int)
        for booking in bookings:
            for position, amounts in booking.takes:
                booked[position] += amounts.get(CORES.name, 0)
        takes: List[Tuple[int, Amounts]] = []
        for position, attributes in enumerate(self._attributes):
            cores = amount_in(attributes.get("resources_assigned.ncpus", "0")) - booked.get(position, 0)
            is_closed = self._states[position].isdisjoint(_FREE_OR_OUT_OF_USE)
            if is_closed and position not in booked:
                takes.append((position, self._all_of(position)))
            elif cores > 0:
                takes.append((position, {CORES.name: cores}))
        return Booking(end, takes)

    def _all_of(self, position: int) -> Amounts:
        has = {name: values[position] for name, values in self._has.items()}
        return {name: amount for name, amount in has.items() if isinstance(amount, (int, float))}
