"""Giving each rank on a host its processors and GPUs.

A rank's cores lie in one NUMA node where they fit, and next to its GPU where they can.
"""

import bisect
import itertools
from typing import Dict, Iterable, List, NamedTuple, Sequence, Set, Tuple

from .topology import Cpu, Gpu, Topology, grouped


class Demand(NamedTuple):
    """One chunk. It is best placed in the NUMA nodes of its `home`, if it has one."""

    ncpus: int
    ranks: int
    threads: int
    ngpus: int = 0
    home: Tuple[int, ...] = ()


class Binding(NamedTuple):
    """What one rank gets. In a chunk without `ncpus` it has no processors of its own."""

    threads: int
    cpus: Tuple[int, ...]
    gpus: Tuple[Gpu, ...]


class HostMap(NamedTuple):
    """The ranks in the order of their chunks. `cpus` and `gpus` are all the job's, with those that no rank has."""

    ranks: Tuple[Binding, ...]
    cpus: Tuple[int, ...]
    gpus: Tuple[Gpu, ...]


def map_host(allowed: Topology, demands: Sequence[Demand], counts_threads: bool = False) -> HostMap:
    """`ncpus` are whole cores where there are that many, and otherwise hardware threads.

    On a shared host that `counts_threads` they are always threads, of as few cores as can be.
    If there are too few even of those, the widest ranks get fewer. Only ranks of one processor ever share it.
    """
    wanted = sum(demand.ncpus for demand in demands)
    is_short_of_cores = wanted > len(allowed.cores())
    pool = _Pool(allowed, wanted, as_threads=counts_threads or is_short_of_cores)
    widest = _widest(demands, pool.size)
    chunks = [_seats(demand, widest) for demand in demands]
    _Placer(pool, allowed.gpus).place(demands, chunks)
    seats = list(itertools.chain.from_iterable(chunks))
    left_over = pool.take(min(wanted - sum(seat.width for seat in seats), pool.room(pool.nodes)), pool.nodes)
    if is_short_of_cores and not counts_threads:
        moved = _spread(allowed, {*left_over, *(cpu for seat in seats for cpu in seat.cpus)})
        left_over = [moved[cpu] for cpu in left_over]
        for seat in seats:
            seat.cpus = [moved[cpu] for cpu in seat.cpus]
    ranks = [rank for demand, own in zip(demands, chunks) for rank in _bindings(demand, own)]
    cpus = {*left_over, *(cpu for seat in seats for cpu in seat.cpus)}
    return HostMap(tuple(ranks), tuple(sorted(cpus)), tuple(sorted({gpu for seat in seats for gpu in seat.gpus})))


def home_of(vnodes: Iterable[str], topology: Topology, is_by_socket: bool) -> Tuple[int, ...]:
    """Give the NUMA nodes of vnodes such as `n1[1]`.

    The number is that of a NUMA node, as PBS's cgroups hook makes them, unless the host has a vnode for each socket.
    """
    texts = [name.rstrip("]").rpartition("[")[2] for name in vnodes if name.endswith("]")]
    indices = [int(text) for text in texts if text.isdecimal()]
    sockets = grouped(topology.cpus, "socket")
    if is_by_socket:
        cpus = [cpu for index in indices if index < len(sockets) for cpu in sockets[index]]
    else:
        cpus = [cpu for cpu in topology.cpus if cpu.node in indices]
    return tuple({cpu.node: None for cpu in cpus})


class _Seat:
    """One rank while it is being placed. With a `width` of 0 it shares the processor of the rank before it."""

    def __init__(self, width: int, home: Tuple[int, ...]) -> None:
        self.width = width
        self.home = home
        self.cpus: List[int] = []
        self.gpus: List[Gpu] = []


def _width(demand: Demand) -> int:
    return max(1, demand.ncpus // max(1, demand.ranks))


def _widest(demands: Sequence[Demand], size: int) -> int:
    """The most that a rank may take of a pool of that `size`, if all are to have their own."""

    def taken(limit: int) -> int:
        return sum(min(each.ncpus, max(1, each.ranks)) * min(limit, _width(each)) for each in demands)

    limits = range(1, min(size, max(map(_width, demands), default=1)) + 1)
    return max(1, bisect.bisect_right([taken(limit) for limit in limits], size))


def _seats(demand: Demand, widest: int) -> List[_Seat]:
    """A chunk without ranks has one too, so that it keeps its cores and GPUs from the others."""
    number = max(1, demand.ranks)
    owners = min(number, demand.ncpus)
    firsts = {-(-owner * number // owners) for owner in range(owners)}
    width = min(widest, _width(demand))
    return [_Seat(width if rank in firsts else 0, demand.home) for rank in range(number)]


def _bindings(demand: Demand, seats: Sequence[_Seat]) -> List[Binding]:
    bindings = []
    cpus: List[int] = []
    for seat in seats[: demand.ranks]:
        cpus = seat.cpus or cpus
        bindings.append(Binding(demand.threads, tuple(sorted(cpus)), tuple(sorted(seat.gpus))))
    return bindings


def _spread(allowed: Topology, taken: Set[int]) -> Dict[int, int]:
    """A new place in its NUMA node for each hardware thread, so that no core is idle while another has two."""
    moved: Dict[int, int] = {}
    for node in grouped(allowed.cpus, "node"):
        old = [cpu.number for cpu in node if cpu.number in taken]
        cores = grouped(node, "core")
        new: Set[int] = set()
        for thread in range(max(map(len, cores))):
            layer = [core[thread].number for core in cores if thread < len(core)]
            more = min(len(layer), len(old) - len(new))
            new.update(layer[step * len(layer) // more] for step in range(more))
        moved.update(zip(old, (cpu.number for cpu in node if cpu.number in new)))
    return moved


class _Pool:
    """The cores, or hardware threads, that are still free in each NUMA node. `nodes` are in the order of their use."""

    def __init__(self, allowed: Topology, wanted: int, as_threads: bool) -> None:
        # A core that lacks some of its threads is another job's too, or the system's.
        cores = sorted(allowed.cores(), key=len, reverse=True)
        self._units: List[Tuple[Cpu, ...]] = [(cpu,) for core in cores for cpu in core] if as_threads else cores
        self._sockets = {cpu.node: cpu.socket for cpu in allowed.cpus}
        self._node_of = {cpu.number: cpu.node for cpu in allowed.cpus}
        self._free: Dict[int, List[Tuple[Cpu, ...]]] = {node: [] for node in self._sockets}
        self._refill()
        self.size = len(self._units)
        self.largest_node = max(map(len, self._free.values()))
        first = self._fewest_nodes(wanted)
        self.nodes = sorted(self._free, key=lambda node: node not in first)

    def _refill(self) -> None:
        for unit in self._units:
            self._free[unit[0].node].append(unit)

    def _fewest_nodes(self, wanted: int) -> List[int]:
        """The tightest that holds the whole job, which leaves the others to later jobs. Or else the roomiest."""
        roomy = [node for node in self._free if self.room([node]) >= wanted]
        if roomy:
            return [min(roomy, key=lambda node: self.room([node]))]
        nodes: List[int] = []
        for node in sorted(self._free, key=lambda node: -self.room([node])):
            if self.room(nodes) < wanted:
                nodes.append(node)
        return nodes

    def room(self, nodes: Iterable[int]) -> int:
        return sum(len(self._free[node]) for node in nodes)

    def near(self, gpu: Gpu) -> List[int]:
        nodes = {self._node_of[number] for number in gpu.near if number in self._node_of}
        return [node for node in self.nodes if node in nodes]

    def around(self, nodes: Sequence[int]) -> List[int]:
        """All NUMA nodes: these, then the rest of their sockets, then the others."""
        sockets = {self._sockets[node] for node in nodes}
        return sorted(self.nodes, key=lambda node: (node not in nodes, self._sockets[node] not in sockets))

    def take_together(self, width: int, nodes: Sequence[int]) -> List[int]:
        """From the first of `nodes` that has them all. Failing that from one socket, and failing that from anywhere."""
        if self.room(nodes) < width:
            self._refill()
        singles = ([node] for node in nodes)
        sockets = ([node for node in nodes if self._sockets[node] == self._sockets[first]] for first in nodes)
        roomy = (group for group in itertools.chain(singles, sockets) if self.room(group) >= width)
        return self.take(width, next(roomy, nodes))

    def take(self, width: int, nodes: Iterable[int]) -> List[int]:
        units: List[Tuple[Cpu, ...]] = []
        for node in nodes:
            more = max(0, width - len(units))
            units += self._free[node][:more]
            del self._free[node][:more]
        return [cpu.number for unit in units for cpu in unit]


class _Placer:
    """Ranks that can lie next to their GPUs go first, so that no other takes their cores. Then the widest."""

    def __init__(self, pool: _Pool, gpus: Sequence[Gpu]) -> None:
        self._pool = pool
        self._near = {gpu.address: pool.near(gpu) for gpu in gpus}
        self._gpus = sorted(gpus, key=lambda gpu: [pool.nodes.index(node) for node in self._near[gpu.address]])
        self._free = list(self._gpus)

    def place(self, demands: Sequence[Demand], chunks: Sequence[List[_Seat]]) -> None:
        teams = [team for demand, seats in zip(demands, chunks) for team in _teams(seats, demand.ngpus)]
        for seats, number in sorted(teams, key=lambda team: -team[0][0].width):
            gpus = self._take_gpus(seats, min(number, len(self._gpus)))
            for seat in seats:
                seat.gpus = gpus
                self._seat_beside_gpus(seat)
        waiting = [seat for seats in chunks for seat in seats if seat.width and not seat.cpus]
        for seat in sorted(waiting, key=lambda seat: (-seat.width, not seat.gpus)):
            self._seat(seat)

    def _nodes_of(self, gpus: Iterable[Gpu]) -> List[int]:
        return [node for gpu in gpus for node in self._near[gpu.address]]

    def _seat(self, seat: _Seat) -> None:
        nodes = self._pool.around(self._nodes_of(seat.gpus) or [node for node in self._pool.nodes if node in seat.home])
        seat.cpus = self._pool.take_together(seat.width, nodes)

    def _seat_beside_gpus(self, seat: _Seat) -> None:
        fits = any(self._pool.room([node]) >= seat.width for node in self._nodes_of(seat.gpus))
        if seat.width and (fits or seat.width > self._pool.largest_node):
            self._seat(seat)

    def _take_gpus(self, seats: Sequence[_Seat], number: int) -> List[Gpu]:
        """The one beside which most of the ranks fit, and then its neighbours."""
        if not number:
            return []
        if len(self._free) < number:
            self._free = list(self._gpus)
        first = min(self._free, key=lambda gpu: self._drawbacks(gpu, seats, number))
        near = self._near[first.address]
        order = self._pool.around(near)
        by_distance = sorted(self._free, key=lambda gpu: min(map(order.index, self._near[gpu.address] or order[-1:])))
        gpus = [first, *(gpu for gpu in by_distance if gpu != first)][:number]
        self._free = [gpu for gpu in self._free if gpu not in gpus]
        return gpus

    def _drawbacks(self, gpu: Gpu, seats: Sequence[_Seat], number: int) -> Tuple[int, ...]:
        near = self._near[gpu.address]
        owners = sum(seat.width > 0 for seat in seats)
        fitting = sum(self._pool.room([node]) // max(1, seats[0].width) for node in near)
        neighbours = sum(self._near[other.address] == near for other in self._free)
        home: Set[int] = set(seats[0].home)
        is_away = bool(home) and home.isdisjoint(near)
        return -min(owners, fitting), -min(number, neighbours), is_away, 0 if fitting else -self._pool.room(near)


def _teams(seats: List[_Seat], ngpus: int) -> List[Tuple[List[_Seat], int]]:
    """The ranks that have the same GPUs, and how many they have. Neighbours share one, and no GPU is left out."""
    teams = min(len(seats), ngpus)

    def bound(team: int, total: int) -> int:
        return -(-team * total // teams)

    return [
        (seats[bound(team, len(seats)) : bound(team + 1, len(seats))], bound(team + 1, ngpus) - bound(team, ngpus))
        for team in range(teams)
    ]
