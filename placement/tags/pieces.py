"""Chunks for a reservation whose vnodes have no tag of their own.

PBS denies a reservation that it cannot place at once, so it cannot wait for a write. It is cut into pieces, each of
which keeps to a tag that is on some of its vnodes, or else to one host.
"""

import itertools
import math
from typing import Iterator, List, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error
from placement.capacity.fit import Budget, Fit, Need, room_in
from placement.planner.chunks import PlannedChunk
from placement.planner.context import Context
from placement.planner.defaults import need_of
from placement.planner.gpus import gpu_vnodes
from placement.planner.placed import HOST
from placement.request.select import MAX_CHUNKS, Chunk
from placement.vnodes.bitset import VnodeSet, count, first_position, lowest

from .compiler import CompiledChunk
from .tagging import Members, exact_tag


@attr.frozen
class Piece:
    """Some or all of a spec's chunks. One that is bound to a host has no tag."""

    planned: PlannedChunk
    compiled: CompiledChunk
    tag: Optional[str]


def cut(
    planned_chunks: Sequence[PlannedChunk], chunks: Sequence[CompiledChunk], tags: Members, context: Context
) -> List[Piece]:
    """Cut a reservation's specs into pieces that need no new tag. Raises `Error` if there is no room.

    A spec stays whole if it needs no tag, or if there is one for it.
    """
    cutter = _Cutter(tags, context)
    pieces = []
    for planned, compiled in zip(planned_chunks, chunks):
        tag = exact_tag(compiled, tags) if compiled.needs_tag else None
        is_whole = tag or not compiled.needs_tag or not compiled.chunk.count
        pieces += [Piece(planned, compiled, tag)] if is_whole else cutter.cut(planned, compiled)
    return pieces


class _Cutter:
    """For the specs of one reservation. Each keeps off the hosts that those before it have taken."""

    def __init__(self, tags: Members, context: Context) -> None:
        self._tags = tags
        self._context = context
        self._inventory = context.cluster.inventory
        # The number of pieces bounds the work.
        self._fit = Fit(context.load.free, context.place, Budget())
        self._open = context.open_now

    def cut(self, planned: PlannedChunk, compiled: CompiledChunk) -> List[Piece]:
        need = need_of(planned, self._context)
        pieces: List[Piece] = []
        for vnodes, tag in itertools.chain(self._tags_within(compiled, need), self._hosts(need)):
            taken = self._take(need.within(vnodes & self._open))
            if taken:
                chunk = self._chunk(compiled.chunk, taken, None if tag else vnodes)
                pieces.append(Piece(attr.evolve(planned, chunk=chunk), attr.evolve(compiled, chunk=chunk), tag))
                need = attr.evolve(need, count=need.count - taken)
            if not need.count:
                return pieces
            if len(pieces) >= MAX_CHUNKS:
                raise Error(
                    f"the reservation would have to name over {MAX_CHUNKS:,} hosts. "
                    "Submit a job with this filter first, so that its vnodes get a tag."
                )
        raise Error("the reservation would be denied: too few of the vnodes that match are free in its window.")

    def _tags_within(self, compiled: CompiledChunk, need: Need) -> List[Tuple[VnodeSet, Optional[str]]]:
        """Those without GPUs first, and then those with the most free vnodes."""
        gpus = gpu_vnodes(self._inventory)
        safe = [(vnodes, tag) for tag, vnodes in self._tags.items() if compiled.is_safe(vnodes)]
        return sorted(safe, key=lambda each: (bool(each[0] & gpus), -count(each[0] & need.eligible & self._open)))

    def _hosts(self, need: Need) -> Iterator[Tuple[VnodeSet, Optional[str]]]:
        """Those on which the chunk may use every vnode that has anything for it."""
        hosts = self._inventory.hosts
        excluded = self._fit.usable(attr.evolve(need, eligible=self._inventory.all)) & ~need.eligible
        left = hosts.of(self._fit.usable(need.within(self._open))) & ~hosts.of(excluded)
        while left:
            host = lowest(left, 1)
            left ^= host
            yield hosts.vnodes(host), None

    def _take(self, need: Need) -> int:
        """How many of the chunks fit."""
        levels = self._fit.capacity(self._fit.placed(need))
        taken = min(need.count, room_in(levels, self._context.place))
        if self._context.place.arrangement == "pack" and taken < need.count:
            return 0
        rest = taken
        for times, hosts in sorted(levels):
            used = lowest(hosts, math.ceil(rest / times))
            self._open &= ~self._inventory.hosts.vnodes(used)
            rest = max(0, rest - times * count(used))
        return taken

    def _chunk(self, whole: Chunk, chunks: int, on_host: Optional[VnodeSet]) -> Chunk:
        chunk = attr.evolve(whole, written_count=str(chunks))
        if on_host is None:
            return chunk
        return chunk.with_values({HOST.name: str(self._inventory.values(HOST)[first_position(on_host)])})
