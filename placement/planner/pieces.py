"""What a specification of the request becomes in the select, and what `layouts` asks of each kind of them."""

import abc
from typing import Iterable, Iterator, List, Sequence, Tuple

import attr

from placement.capacity.first_fit import ByHost, FirstFit
from placement.capacity.fit import Levels, Need
from placement.capacity.packing import Demand
from placement.request.chunk_filter import Pairs
from placement.request.select import Chunk
from placement.vnodes.bitset import EVERY_VNODE, VnodeSet


@attr.frozen
class Piece:
    """One specification of the rewritten select. Its `need` is kept to the vnodes that it is `bound` to.

    Each of its chunks serves so many `units` of what was asked for: ranks, whole nodes or plain chunks.
    """

    chunk: Chunk
    need: Need
    bound: Pairs = ()
    units: int = 1

    def narrowed(self, bound: Pairs, vnodes: VnodeSet) -> "Piece":
        """Bind it to further values, which these vnodes have."""
        return Piece(self.chunk, self.need.within(vnodes), self.bound + bound, self.units)


# The pieces of one specification, and those of each specification of a job.
Layout = Tuple[Piece, ...]
Layouts = Tuple[Layout, ...]


@attr.frozen
class Choosy:
    """Which layouts will do. Shapes are mixed only if it `may_mix`, and full nodes are taken from the `whole` vnodes.

    If it `wants_all`, mixed layouts are offered even where one shape would do.
    """

    may_mix: bool = True
    wants_all: bool = False
    whole: VnodeSet = EVERY_VNODE


class Maker(abc.ABC):
    """Makes the pieces of one specification. Its `need` counts the fewest units, and has the least that each takes."""

    need: Need

    @abc.abstractmethod
    def relaxed(self) -> List[Need]:
        """Give needs that are met whenever some layout is."""

    @abc.abstractmethod
    def layouts(self, units: int, room: FirstFit, choosy: Choosy) -> Iterator[Layout]:
        """Give the layouts of so many units in what `room` has left, the best first."""

    @abc.abstractmethod
    def demands(self, units: int, room: FirstFit) -> List[Demand]:
        """Say what so many units ask of the search that tries every way."""

    @abc.abstractmethod
    def on_hosts(self, dealt: Sequence[ByHost]) -> Layout:
        """Give a layout that those hosts could hold. `dealt` has the units of each of its demands."""

    @abc.abstractmethod
    def on_one_host(self, demand: int, host: int, units: int) -> Layout:
        """Give the pieces for some units of one of its demands, to be bound to a host."""


class AsWritten(Maker):
    """Keeps a specification as it is, as it has no layout to choose. With `pbs.distinct` it has several `pieces`."""

    def __init__(self, pieces: Layout, need: Need) -> None:
        self._pieces = pieces
        self.need = need

    def relaxed(self) -> List[Need]:
        return [piece.need for piece in self._pieces]

    def layouts(self, units: int, room: FirstFit, choosy: Choosy) -> Iterator[Layout]:
        yield self._pieces

    def demands(self, units: int, room: FirstFit) -> List[Demand]:
        return [Demand.of(piece.need, room) for piece in self._pieces]

    def on_hosts(self, dealt: Sequence[ByHost]) -> Layout:
        return self._pieces

    def on_one_host(self, demand: int, host: int, units: int) -> Layout:
        piece = self._pieces[demand]
        chunk = attr.evolve(piece.chunk, written_count=str(units))
        return (Piece(chunk, attr.evolve(piece.need, count=units), piece.bound),)


def needs_of(layouts: Iterable[Layout]) -> List[Need]:
    """Give the need of each piece, in the order of the select."""
    return [piece.need for layout in layouts for piece in layout]


def among(levels: Levels, hosts: VnodeSet) -> Levels:
    """Keep only these hosts."""
    return [(times, these & hosts) for times, these in levels if these & hosts]
