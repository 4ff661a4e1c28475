"""The ways to spread `ranks=` over hosts."""

import collections
import functools
import itertools
import math
from typing import Dict, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Tuple, Union

import attr

from nodefilter.conditions import Resource
from nodefilter.values import Number, ResourceType
from placement.capacity.first_fit import ByHost, FirstFit
from placement.capacity.fit import Fit, Levels, Need, least_of, room_in
from placement.capacity.load import CORES
from placement.capacity.packing import Demand
from placement.capacity.sharing import for_one_chunk_only
from placement.request.gpu_keys import GpuKeys
from placement.request.layout import Ranks
from placement.request.place import FREE
from placement.request.same import candidates, resource_name
from placement.request.select import Chunk
from placement.vnodes.bitset import EVERY_VNODE, NO_VNODES, VnodeSet, count, union
from placement.vnodes.inventory import Inventory

from .context import Context
from .gpu_vnodes import GpuVnodes
from .pieces import Choosy, Layout, Maker, Piece, among

SHAPE = Resource("ncpus", ResourceType.LONG, whole_host=True)
_MOST_CORES = 2**20
_STEPS_PER_PIECE = 12


class _Shape(NamedTuple):
    """The `vnodes` of all hosts that have one number of `cores`."""

    cores: int
    vnodes: VnodeSet


_ANY_SHAPE = _Shape(0, EVERY_VNODE)


class _Share(NamedTuple):
    """So many `hosts` of a `shape`, with so many `ranks` each."""

    hosts: int
    ranks: int
    shape: _Shape = _ANY_SHAPE


_Shares = Tuple[_Share, ...]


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


def ranks_held(ranks: Ranks, one: Need, most: int, fit: Union[Fit, FirstFit]) -> Levels:
    """Count how many ranks each host holds, up to `most`. `one` is the need of a chunk of one rank."""
    most = min(most, ranks.room or most)
    each = amounts_of_each(ranks, one)
    levels = fit.capacity(Need(most, one.eligible, each))
    if each != one.amounts:
        levels = among(levels, _holding(one, fit))
    sharing = ranks.gpu_keys.ranks
    if sharing == 1:
        return levels
    of_a_gpu = attr.evolve(ranks, threads=0, mem=0).taken_by(sharing)
    gpus = fit.capacity(Need(math.ceil(most / sharing), one.eligible, _among(one, of_a_gpu)))
    return least_of(levels, [(times * sharing, hosts) for times, hosts in gpus])


def _holding(need: Need, fit: Union[Fit, FirstFit]) -> VnodeSet:
    return union(hosts for _, hosts in fit.capacity(Need(1, need.eligible, need.amounts)))


def _could_pass_ceiling(ranks: Ranks, one: Need, fit: Fit) -> bool:
    return any(times > ranks.ceiling for times, _ in ranks_held(ranks, one, ranks.ceiling + 1, fit))


class Spreader(Maker):
    """Makes the pieces of a specification with `ranks=`, on the vnodes in `allowed`. `fit` has the idle cluster."""

    def __init__(self, template: Chunk, ranks: Ranks, allowed: VnodeSet, context: Context, fit: Fit) -> None:
        self._template = template
        self._ranks = ranks
        self._context = context
        self._inventory = context.cluster.inventory
        self._fit = fit
        self._place = context.place
        self._one = context.cluster.need(ranks.chunk(template, 1, 1), context.queue).within(allowed)
        self.need = Need(ranks.least, self._one.eligible, amounts_of_each(ranks, self._one))
        self._sockets = GpuVnodes(ranks, self._one, self._inventory)
        self._pieces: Dict[Tuple[_Share, bool], Layout] = {}
        self._half_cores: Dict[int, int] = {}
        self._idle: Optional[Levels] = None

    def room(self) -> int:
        """Count the ranks that an idle cluster holds."""
        return room_in(self._idle_levels(), self._place)

    def relaxed(self) -> List[Need]:
        if self.room() < self._ranks.least:
            return [Need(1, NO_VNODES, ())]
        levels = self._idle_levels()
        need = self.need.within(self._inventory.hosts.vnodes(union(hosts for _, hosts in levels)))
        if not self._place.is_scattered:
            return [need]
        return [attr.evolve(need, count=math.ceil(need.count / max(times for times, _ in levels)))]

    def layouts(self, units: int, room: FirstFit, choosy: Choosy) -> Iterator[Layout]:
        return (self._layout(shares, units) for shares in self._best_first(units, room, choosy))

    def demands(self, units: int, room: FirstFit) -> List[Demand]:
        @functools.lru_cache(maxsize=None)
        def need_of(ranks: int) -> Need:
            return self._piece(self._ranks.chunk(self._template, 1, ranks), ranks).need

        levels = ranks_held(self._ranks, self._one, min(units, self._ranks.ceiling), room)
        return [Demand(attr.evolve(self.need, count=units), self._for_several(levels), lambda _, ranks: need_of(ranks))]

    def on_hosts(self, dealt: Sequence[ByHost]) -> Layout:
        (by_host,) = dealt
        hosts = collections.Counter((ranks, self._shape_of(host)) for host, ranks in by_host.items())
        shares = [_Share(number, ranks, shape) for (ranks, shape), number in sorted(hosts.items(), reverse=True)]
        return self._layout(shares, sum(by_host.values()))

    def on_one_host(self, demand: int, host: int, units: int) -> Layout:
        return self._pieces_of(_Share(1, units), is_limited=False)

    def _idle_levels(self) -> Levels:
        if self._idle is None:
            self._idle = ranks_held(self._ranks, self._one, self._ranks.ceiling, self._fit)
        return self._idle

    def _shape_of(self, host: int) -> _Shape:
        return next(shape for shape in _shapes(self._inventory) if shape.vnodes >> host & 1)

    def _best_first(self, total: int, room: FirstFit, choosy: Choosy) -> Iterator[_Shares]:
        """One host, then hosts of one shape, and then any. Of each kind the fewest and smallest hosts are best."""
        levels = sorted(ranks_held(self._ranks, self._one, min(total, self._ranks.ceiling), room), reverse=True)
        fits_one_host = bool(levels) and levels[0][0] == total
        if fits_one_host:
            yield (_Share(1, total),)
        if self._place.arrangement == "pack":
            return
        levels = self._for_several(levels)
        by_shape = self._by_shape(levels, total, room)
        found: Dict[_Shares, None] = {}
        for shape, own in by_shape.items():
            own = among(own, choosy.whole)
            self._fit.spend(len(own))
            even = list(_evenly(own, total, shape))
            found.update(dict.fromkeys(even))
            if choosy.wants_all or not even:
                found[_roomiest_first({shape: own}, total)] = None
        one_shape = [shares for shares in found if _hosts_in(shares) > 1]
        yield from sorted(one_shape, key=lambda shares: (_hosts_in(shares), shares[0].shape.cores))
        if choosy.may_mix and (choosy.wants_all or not (one_shape or fits_one_host)):
            # Only a ceiling and the sockets of GPUs depend on the host, so other chunks may go anywhere.
            is_bound = self._is_limited(total) or self._ranks.gpu_keys.gpus
            mixed = _roomiest_first(by_shape if is_bound else {_ANY_SHAPE: levels}, total)
            if _hosts_in(mixed) > 1 and mixed not in found:
                yield mixed

    def _for_several(self, levels: Levels) -> Levels:
        """Without the vnodes that take only jobs of one chunk."""
        return among(levels, ~for_one_chunk_only(self._inventory, self._place))

    def _by_shape(self, levels: Levels, total: int, room: FirstFit) -> Dict[_Shape, Levels]:
        hosts = union(these for _, these in levels)
        by_shape = {shape: among(levels, shape.vnodes) for shape in _shapes(self._inventory) if shape.vnodes & hosts}
        if not self._is_limited(total):
            return by_shape
        least = {shape: self._pieces_of(_Share(1, 1, shape), is_limited=True)[0].need for shape in by_shape}
        return {shape: among(own, _holding(least[shape], room)) for shape, own in by_shape.items()}

    def _is_limited(self, total: int) -> bool:
        """Whether two chunks on one host could pass `ranks_per_node`."""
        ranks = self._ranks
        if total <= ranks.ceiling or self._place.arrangement == "scatter":
            return False
        return not ranks.gpu_keys.gpus or _could_pass_ceiling(ranks, self._one, self._fit)

    def _layout(self, shares: Sequence[_Share], total: int) -> Layout:
        is_limited = self._is_limited(total)
        return tuple(piece for share in shares for piece in self._pieces_of(share, is_limited))

    def _pieces_of(self, share: _Share, is_limited: bool) -> Layout:
        if (share, is_limited) not in self._pieces:
            pieces = [self._piece(chunk, ranks) for chunk, ranks in self._chunks(share, is_limited)]
            if share.shape.cores:
                bound = ((resource_name(SHAPE), str(share.shape.cores)),)
                pieces = [piece.narrowed(bound, share.shape.vnodes) for piece in pieces]
            self._pieces[share, is_limited] = tuple(pieces)
        return self._pieces[share, is_limited]

    def _piece(self, chunk: Chunk, ranks: int) -> Piece:
        self._fit.spend(_STEPS_PER_PIECE)
        need = self._context.cluster.need(chunk, self._context.queue)
        return Piece(chunk, need.within(self._one.eligible), units=ranks)

    def _chunks(self, share: _Share, is_limited: bool) -> List[Tuple[Chunk, int]]:
        """Each with its number of ranks."""
        ranks = self._ranks
        vnodes = NO_VNODES
        if ranks.gpu_keys.gpus:
            hosts = union(these for times, these in self._idle_levels() if times >= share.ranks)
            vnodes = self._inventory.hosts.vnodes(hosts) & share.shape.vnodes
        is_one_chunk = is_limited or self._place.arrangement == "scatter"
        by_socket = [] if is_one_chunk else self._sockets.pieces(share.ranks, vnodes)
        if by_socket:
            return [(ranks.chunk(self._template, share.hosts * times, each), each) for times, each in by_socket]
        cores = self._sockets.cores_to_span(share.ranks, vnodes, self._fit)
        if is_limited:
            cores = max(cores, self._over_half(share.shape))
        return [(ranks.chunk(self._template, share.hosts, share.ranks, cores), share.ranks)]

    def _over_half(self, shape: _Shape) -> int:
        """So many cores that no two chunks fit on one host, or 0 if its cores alone keep to the ceiling.

        Only place=scatter says that directly, and that is not ours to add.
        """
        if shape.cores not in self._half_cores:
            cores = self._fit.capacity(Need(_MOST_CORES, self._one.eligible & shape.vnodes, ((CORES, 1),)))
            usable = max((times for times, _ in cores), default=0)
            could_pass = (self._ranks.ceiling + 1) * self._ranks.threads <= usable
            self._half_cores[shape.cores] = usable // 2 + 1 if could_pass else 0
        return self._half_cores[shape.cores]


@functools.lru_cache(maxsize=2)
def _shapes(inventory: Inventory) -> List[_Shape]:
    """The smallest first."""
    return sorted(_Shape(int(text), vnodes) for text, vnodes in candidates(inventory, SHAPE, inventory.all))


def _hosts_in(shares: _Shares) -> int:
    return sum(share.hosts for share in shares)


def _evenly(levels: Levels, total: int, shape: _Shape) -> Iterator[_Shares]:
    """Equal chunks and then one for the remainder, for each size of which there are enough hosts."""
    hosts = 0
    for ranks, these in levels:
        hosts += count(these)
        full, rest = divmod(total, ranks)
        if hosts < full:
            continue
        if not rest:
            yield (_Share(full, ranks, shape),)
        elif hosts > full or any(rest <= times < ranks for times, _ in levels):
            yield _Share(full, ranks, shape), _Share(1, rest, shape)


def _roomiest_first(by_shape: Mapping[_Shape, Levels], total: int) -> _Shares:
    """Each host as full as it can be. Empty if there is no room."""
    every = [(ranks, shape, count(hosts)) for shape, levels in by_shape.items() for ranks, hosts in levels]
    hosts: Dict[Tuple[int, _Shape], int] = collections.Counter()
    for ranks, shape, number in sorted(every, key=lambda each: -each[0]):
        full = min(number, total // ranks)
        hosts[ranks, shape] += full
        total -= full * ranks
        if total and full < number:
            hosts[total, shape] += 1
            total = 0
    shares = tuple(_Share(number, ranks, shape) for (ranks, shape), number in hosts.items() if number)
    return () if total else shares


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
