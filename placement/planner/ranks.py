"""The ways to spread `ranks=` over hosts."""

import itertools
import math
from typing import Callable, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Resource
from nodefilter.values import Number, ResourceType
from placement.capacity.bisection import first_passing
from placement.capacity.fit import Fit, Levels, Need, least_of, room_in
from placement.capacity.load import CORES
from placement.request.chunk_filter import Pairs
from placement.request.gpu_keys import GpuKeys
from placement.request.layout import Ranks
from placement.request.place import FREE
from placement.request.same import candidates, resource_name
from placement.request.select import Chunk
from placement.vnodes.bitset import NO_VNODES, VnodeSet, count, union

from .context import Context
from .gpu_vnodes import GpuVnodes

SHAPE = Resource("ncpus", ResourceType.LONG, whole_host=True)


@attr.frozen
class Shape:
    """Hosts of one number of `cores`, of which `hosts` hold `holds` ranks or more. `vnodes` are those of all of them.

    `usable` is the most cores that one of them has on vnodes that the chunk may use. A chunk is `bound` to
    these values to get it.
    """

    cores: int
    vnodes: VnodeSet
    holds: int
    hosts: int
    usable: int
    bound: Pairs


@attr.frozen
class Share:
    """`count` hosts with `ranks` ranks each. Without a `shape` they may be any hosts that hold that many."""

    count: int
    ranks: int
    shape: Optional[Shape] = None


Layout = Tuple[Share, ...]
Test = Callable[[Layout], bool]


def total_ranks(layout: Layout) -> int:
    return sum(share.count * share.ranks for share in layout)


def amounts_of_each(ranks: Ranks, one: Need) -> Tuple[Tuple[Resource, Number], ...]:
    """What each rank takes for itself. `one` is the need of a chunk of one rank.

    A consumable that the chunk names itself, such as ngpus, is for each node. A shared GPU is not a rank's own either.
    """
    alone = ranks if ranks.gpu_keys.ranks == 1 else attr.evolve(ranks, gpu_keys=GpuKeys())
    return _among(one, alone.taken_by(1))


def _among(one: Need, taken: Mapping[str, int]) -> Tuple[Tuple[Resource, Number], ...]:
    """A select gives memory in whole kilobytes."""
    rounded = {**taken, "mem": math.ceil(taken["mem"] / 1024) * 1024}
    return tuple((resource, rounded[resource.name]) for resource, _ in one.amounts if rounded.get(resource.name))


def ranks_held(ranks: Ranks, one: Need, most: int, fit: Fit) -> Levels:
    """How many ranks each host holds on the vnodes of `one`, up to `most`."""
    most = min(most, ranks.room or most)
    levels = fit.capacity(Need(most, one.eligible, amounts_of_each(ranks, one)))
    sharing = ranks.gpu_keys.ranks
    if sharing == 1:
        return levels
    of_a_gpu = attr.evolve(ranks, threads=0, mem=0).taken_by(sharing)
    gpus = fit.capacity(Need(math.ceil(most / sharing), one.eligible, _among(one, of_a_gpu)))
    return least_of(levels, [(times * sharing, hosts) for times, hosts in gpus])


def _could_pass_ceiling(ranks: Ranks, one: Need, fit: Fit) -> bool:
    return any(times > ranks.ceiling for times, _ in ranks_held(ranks, one, ranks.ceiling + 1, fit))


class Spreader:
    """For one specification with `ranks=`, on the vnodes in `allowed`."""

    def __init__(self, template: Chunk, ranks: Ranks, allowed: VnodeSet, context: Context, fit: Fit) -> None:
        self._template = template
        self._ranks = ranks
        self._inventory = context.cluster.inventory
        self._fit = fit
        self._place = context.place
        one = context.cluster.need(ranks.chunk(template, 1, 1), context.queue).within(allowed)
        per_rank = amounts_of_each(ranks, one)
        self._divisible = per_rank == one.amounts
        hosts = self._inventory.hosts
        one = one.within(hosts.vnodes(hosts.of(fit.usable(one))))
        self._one = Need(ranks.ceiling, one.eligible, per_rank)
        self._levels = sorted(ranks_held(ranks, one, ranks.ceiling, fit), reverse=True)
        self._needs_ceiling = not ranks.gpu_keys.gpus or _could_pass_ceiling(ranks, one, fit)
        self._sockets = GpuVnodes(ranks, one, self._inventory)

    def relaxed(self) -> Need:
        """A need that is met whenever some layout is."""
        ranks = self._ranks
        if self.room() < ranks.least:
            return attr.evolve(self._one, count=1, eligible=NO_VNODES)
        if not self._place.is_scattered:
            return attr.evolve(self._one, count=ranks.least)
        most_on_a_host, _ = self._levels[0]
        return attr.evolve(self._one, count=math.ceil(ranks.least / most_on_a_host))

    def room(self) -> int:
        """For how many ranks."""
        return room_in(self._levels, self._place)

    def chunks(self, layout: Layout) -> Iterator[Tuple[Chunk, Optional[Shape]]]:
        """Under a ceiling, chunks ask for so many cores that no two of them fit on one host.

        Only place=scatter says that directly, and that is not ours to add.
        """
        ranks = self._ranks
        limited = ranks.ceiling < total_ranks(layout) and self._place.arrangement != "scatter"
        limited &= self._needs_ceiling
        is_one_chunk = limited or self._place.arrangement == "scatter"
        smallest: Dict[int, int] = {}
        for share in layout:
            shape = share.shape
            vnodes = self._vnodes_for(share) if ranks.gpu_keys.gpus else NO_VNODES
            pieces = [] if is_one_chunk else self._sockets.pieces(share.ranks, vnodes)
            if pieces:
                yield from ((ranks.chunk(self._template, share.count * times, each), shape) for times, each in pieces)
                continue
            cores = max(ranks.cores(share.ranks), self._sockets.cores_to_span(share.ranks, vnodes))
            if limited and shape and (ranks.ceiling + 1) * ranks.threads <= shape.usable:
                beside = smallest.get(shape.cores, shape.usable)
                cores = max(cores, shape.usable - beside + 1, shape.usable // 2 + 1 if share.count > 1 else 0)
                smallest[shape.cores] = min(beside, cores)
            yield ranks.chunk(self._template, share.count, share.ranks, cores), shape

    def _vnodes_for(self, share: Share) -> VnodeSet:
        vnodes = self._inventory.hosts.vnodes(union(hosts for times, hosts in self._levels if times >= share.ranks))
        return vnodes & share.shape.vnodes if share.shape else vnodes

    def _shapes(self) -> List[Shape]:
        inventory = self._inventory
        shapes = []
        cores = self._fit.capacity(Need(2**20, self._one.eligible, ((CORES, 1),)))
        for text, vnodes in candidates(inventory, SHAPE, self._one.eligible):
            self._fit.spend(len(cores) + len(self._levels))
            usable = max((times for times, hosts in cores if hosts & vnodes), default=0)
            hosts = 0
            for times, these in self._levels:
                if these & vnodes:
                    hosts += count(these & vnodes)
                    shapes.append(Shape(int(text), vnodes, times, hosts, usable, ((resource_name(SHAPE), text),)))
        return sorted(shapes, key=lambda shape: (-shape.holds, shape.cores))

    def layouts(self, passes: Test, possible: Test, greedy: bool) -> Iterator[Layout]:
        """Those that pass, best first. Shapes are mixed only if no one shape is `possible` on an empty cluster.

        A range gets as many ranks as pass if `greedy`, and else the fewest, since those can start soonest.
        """
        least = self._ranks.least
        most = self._ranks.most if greedy else self._ranks.least
        shapes = self._shapes()
        uniform = (self._uniform_up_to(shape, most, passes) for shape in shapes)
        found = dict.fromkeys(layout for layout in uniform if layout)
        yield from sorted(found, key=_preference)
        if any(self._uniform_up_to(shape, least, possible) for shape in shapes):
            return
        mixed = mixed_layout(shapes, most, passes)
        fewer = next((each for each in self._ranks.counts if each <= total_ranks(mixed)), None)
        if fewer and fewer < total_ranks(mixed):
            mixed = mixed_layout(shapes, fewer, passes)
        if self._ranks.allows(total_ranks(mixed)):
            yield mixed
        # As a last resort, single ranks fit into whatever the job's other chunks leave over.
        loose = self._divisible and self._ranks.ceiling >= least and self._place.arrangement in ("free", "pack")
        if loose and total_ranks(mixed_layout(shapes, least, possible)) < least and passes((Share(least, 1),)):
            yield (Share(least, 1),)

    def _uniform_up_to(self, shape: Shape, most: int, passes: Test) -> Layout:
        def layout(ranks: int) -> Layout:
            full, rest = divmod(ranks, shape.holds)
            if ranks <= shape.holds:
                return (Share(1, ranks),)
            return (Share(full, shape.holds, shape), *([Share(1, rest, shape)] if rest else []))

        most = min(most, shape.holds * shape.hosts)
        if self._ranks.counts:
            ranks = next((each for each in self._ranks.counts if each <= most and passes(layout(each))), 0)
        else:
            ranks = _largest(self._ranks.least, most, lambda each: passes(layout(each)))
        return layout(ranks) if ranks else ()


def mixed_layout(shapes: Sequence[Shape], wanted: int, passes: Test) -> Layout:
    """Fills the shapes in their order with up to `wanted` ranks, leaving to the job's other chunks what they need."""
    layout: Layout = ()
    for shape in shapes:
        taken = sum(share.count for share in layout if share.shape and share.shape.bound == shape.bound)
        layout = _topped_up(layout, shape, shape.hosts - taken, wanted - total_ranks(layout), passes)
    return layout


def _topped_up(layout: Layout, shape: Shape, hosts: int, left: int, passes: Test) -> Layout:
    full = _largest(1, min(hosts, left // shape.holds), lambda n: passes((*layout, Share(n, shape.holds, shape))))
    if full:
        layout += (Share(full, shape.holds, shape),)
    rest = left - full * shape.holds
    with_rest = (*layout, Share(1, rest, shape))
    if 0 < rest < shape.holds and full < hosts and passes(with_rest):
        return with_rest
    return layout


def keeps_ceiling(chunks: Sequence[Chunk], ranks: Ranks, allowed: VnodeSet, context: Context) -> bool:
    """Whether no host could get more than `ranks_per_node`. Chunks that were laid out for place=scatter may fail."""
    each = [chunk for chunk in chunks for _ in range(min(2, chunk.count))]
    if context.place.arrangement == "scatter" or ranks.ceiling >= ranks.most:
        return True
    fit = Fit(context.cluster.inventory, FREE)
    if ranks.gpu_keys.gpus:
        one = context.cluster.need(ranks.chunk(Chunk("", ()), 1, 1), context.queue).within(allowed)
        if not _could_pass_ceiling(ranks, one, fit):
            return True
    for pair in itertools.combinations(each, 2):
        if sum(int(chunk.get("mpiprocs") or 1) for chunk in pair) <= ranks.ceiling:
            continue
        cores = sum(int(chunk.get("ncpus") or 1) for chunk in pair)
        if fit.capacity(Need(1, allowed, ((CORES, cores),))):
            return False
    return True


def _preference(layout: Layout) -> Tuple[int, ...]:
    """The most ranks on the fewest hosts, and then the smallest hosts."""
    shape = layout[0].shape
    return -total_ranks(layout), sum(share.count for share in layout), shape.cores if shape else 0


def _largest(low: int, high: int, passes: Callable[[int], bool]) -> int:
    """The largest number from `low` to `high` that passes, or 0. All below it are taken to pass too."""
    if low > high:
        return 0
    if passes(high):
        return high
    if low == high or not passes(low):
        return 0
    return low + first_passing(range(low + 1, high), lambda number: not passes(number))
