"""The ways to give a specification with `whole_node=true` its hosts."""

import collections
from typing import Dict, Iterator, List, Sequence, Tuple

import attr

from nodefilter.conditions import Resource
from nodefilter.values import read_size
from placement.capacity.first_fit import ByHost, FirstFit
from placement.capacity.fit import Fit, Need
from placement.capacity.load import CORES, richness
from placement.capacity.packing import Demand
from placement.request.chunk_filter import Pairs
from placement.request.layout import WHOLE_NODE_TAKES, whole_chunk
from placement.request.same import candidates, resource_name
from placement.request.select import Chunk
from placement.vnodes.bitset import NO_VNODES, VnodeSet, count, union

from .context import Context
from .pieces import Choosy, Layout, Maker, Piece

_STEPS_PER_SHAPE = 12


class WholeNodes(Maker):
    """Makes the pieces of a specification with `whole_node`, on the vnodes in `allowed`. `fit` has the idle cluster.

    Here a shape is hosts of equal cores, GPUs and memory. It is known by the piece that takes one of them.
    """

    def __init__(self, template: Chunk, allowed: VnodeSet, context: Context, fit: Fit) -> None:
        self._template = template
        self._context = context
        self._inventory = context.cluster.inventory
        self._fit = fit
        self._one = context.cluster.need(template.with_values({"ncpus": "1"}), context.queue).within(allowed)
        self._hosts: Dict[Piece, VnodeSet] = {}
        for bound, vnodes in self._divided():
            self._add_shape(bound, vnodes)
        self._shapes = sorted(self._hosts, key=lambda shape: richness(self._inventory, shape.need.eligible))
        eligible = self._one.eligible & self._inventory.hosts.vnodes(union(self._hosts.values()))
        self.need = Need(template.count, eligible, ((CORES, 1),))

    def room(self) -> int:
        """Count the nodes that an idle cluster has."""
        hosts = count(union(self._hosts.values()))
        return min(1, hosts) if self._context.place.arrangement == "pack" else hosts

    def relaxed(self) -> List[Need]:
        return [self.need if self.room() >= self.need.count else self.need.within(NO_VNODES)]

    def layouts(self, units: int, room: FirstFit, choosy: Choosy) -> Iterator[Layout]:
        """Give the layouts of so many nodes.

        The plainest shape comes first. Shapes are mixed only if none has enough hosts, free or not.
        """
        large_enough = [shape for shape in self._shapes if count(self._hosts[shape]) >= units]
        yield from ((_times(shape, units),) for shape in large_enough if count(_left(shape, room)) >= units)
        if large_enough:
            return
        mixed: List[Piece] = []
        counted = NO_VNODES
        for shape in self._shapes:
            # The bands of memory can overlap.
            hosts = _left(shape, room) & ~counted
            counted |= hosts
            number = min(units, count(hosts))
            mixed += [_times(shape, number)] if number else []
            units -= number
        if not units:
            yield tuple(mixed)

    def demands(self, units: int, room: FirstFit) -> List[Demand]:
        hosts = union(_left(shape, room) for shape in self._shapes)
        return [Demand(self.need, [(1, hosts)], lambda host, _: self._shape_of(host).need)]

    def on_hosts(self, dealt: Sequence[ByHost]) -> Layout:
        numbers = collections.Counter(map(self._shape_of, dealt[0]))
        return tuple(_times(shape, numbers[shape]) for shape in self._shapes if numbers[shape])

    def on_one_host(self, demand: int, host: int, units: int) -> Layout:
        return (attr.evolve(self._shape_of(host), bound=()),)

    def _shape_of(self, host: int) -> Piece:
        return next(shape for shape in self._shapes if self._hosts[shape] >> host & 1)

    def _divided(self) -> List[Tuple[Pairs, VnodeSet]]:
        """A host that lacks a resource counts as having none."""
        parts: List[Tuple[Pairs, VnodeSet]] = [((), self._one.eligible)]
        for name in WHOLE_NODE_TAKES:
            definition = self._inventory.table.definitions.get(name)
            if definition and definition.consumable and name in self._inventory.table.columns:
                resource = Resource(name, definition.type, whole_host=True)
                parts = [each for bound, vnodes in parts for each in self._by(resource, bound, vnodes)]
        return parts

    def _by(self, resource: Resource, bound: Pairs, among: VnodeSet) -> Iterator[Tuple[Pairs, VnodeSet]]:
        without = among
        for text, vnodes in candidates(self._inventory, resource, among):
            self._fit.spend()
            if vnodes & among and read_size(text):
                without &= ~vnodes
                yield (*bound, (resource_name(resource), text)), vnodes & among
        if without and resource.name != CORES.name:
            yield (*bound, (resource_name(resource), "0")), without

    def _add_shape(self, bound: Pairs, vnodes: VnodeSet) -> None:
        self._fit.spend(_STEPS_PER_SHAPE)
        amounts = {name[len("host_") :]: read_size(text) or 0 for name, text in bound}
        chunk = attr.evolve(whole_chunk(self._template, amounts), written_count="1")
        cores = int(chunk.get("ncpus") or 0)
        if not 0 < int(chunk.get("mpiprocs") or 0) * int(chunk.get("ompthreads") or 1) <= cores:
            return
        need = self._context.cluster.need(chunk, self._context.queue).within(vnodes)
        hosts = union(these for _, these in self._fit.capacity(need))
        if hosts:
            self._hosts[Piece(chunk, need, bound)] = hosts


def _left(shape: Piece, room: FirstFit) -> VnodeSet:
    """The hosts of a shape that are still whole."""
    return union(hosts for _, hosts in room.capacity(shape.need))


def _times(shape: Piece, number: int) -> Piece:
    chunk = attr.evolve(shape.chunk, written_count=str(number))
    return Piece(chunk, attr.evolve(shape.need, count=number), shape.bound)
