"""The ways to give a specification with `whole_node=true` its hosts."""

from typing import Dict, Iterator, List, Optional, Tuple

import attr

from nodefilter.conditions import Resource
from nodefilter.values import read_size
from placement.capacity.fit import Fit, Need
from placement.capacity.load import CORES, richness
from placement.request.chunk_filter import Pairs
from placement.request.layout import WHOLE_NODE_TAKES, whole_chunk
from placement.request.same import candidates, resource_name
from placement.request.select import Chunk
from placement.vnodes.bitset import NO_VNODES, VnodeSet, count, union

from .context import Context
from .ranks import Layout, Shape, Share, Test, mixed_layout, total_ranks

_STEPS_PER_SHAPE = 12


class WholeNodes:
    """On the vnodes in `allowed`. Here a shape is hosts of equal cores, GPUs and memory, and a host is one rank."""

    def __init__(self, template: Chunk, allowed: VnodeSet, context: Context, fit: Fit) -> None:
        self._template = template
        self._context = context
        self._inventory = context.cluster.inventory
        self._fit = fit
        self._one = context.cluster.need(template.with_values({"ncpus": "1"}), context.queue).within(allowed)
        self._hosts: Dict[Shape, VnodeSet] = {}
        for bound, vnodes in self._divided():
            self._add_shape(bound, vnodes)
        self._shapes = sorted(self._hosts, key=lambda shape: richness(self._inventory, shape.vnodes))

    def room(self) -> int:
        """For how many nodes."""
        hosts = count(union(self._hosts.values()))
        return min(1, hosts) if self._context.place.arrangement == "pack" else hosts

    def relaxed(self) -> Need:
        """A need that is met whenever some layout is."""
        hosts = union(self._hosts.values()) if self.room() >= self._template.count else NO_VNODES
        return Need(self._template.count, self._one.eligible & self._inventory.hosts.vnodes(hosts), ((CORES, 1),))

    def chunks(self, layout: Layout) -> Iterator[Tuple[Chunk, Optional[Shape]]]:
        for share in layout:
            if share.shape:
                yield attr.evolve(self._chunk(share.shape.bound), written_count=str(share.count)), share.shape

    def layouts(self, passes: Test, possible: Test, greedy: bool) -> Iterator[Layout]:
        """Those that pass, the plainest first. Shapes are mixed only if no one shape is `possible`."""
        wanted = self._template.count
        uniform = [(Share(wanted, 1, shape),) for shape in self._shapes if shape.hosts >= wanted]
        yield from filter(passes, uniform)
        if any(map(possible, uniform)):
            return
        layout = mixed_layout(self._shapes, wanted, passes)
        if total_ranks(layout) == wanted:
            yield layout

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
        chunk = self._chunk(bound)
        cores = int(chunk.get("ncpus") or 0)
        if not 0 < int(chunk.get("mpiprocs") or 0) * int(chunk.get("ompthreads") or 1) <= cores:
            return
        need = self._context.cluster.need(chunk, self._context.queue).within(vnodes)
        hosts = union(these for _, these in self._fit.capacity(attr.evolve(need, count=1)))
        if hosts:
            self._hosts[Shape(cores, vnodes, 1, count(hosts), cores, bound)] = hosts

    def _chunk(self, bound: Pairs) -> Chunk:
        return whole_chunk(self._template, {name[len("host_") :]: read_size(text) or 0 for name, text in bound})
