"""Laying out a whole job, so that the scheduler can place it.

Each specification is laid out in what those before it have left, and is then placed as the scheduler would place it.
That placement is the proof. Only where it fails is there a search.
"""

import collections
import itertools
from typing import Iterator, List, Optional, Sequence, Tuple

import attr

from placement.capacity.first_fit import ByHost, FirstFit
from placement.capacity.fit import Budget, GaveUp
from placement.capacity.packing import dealt_out, likely_shortage, shortage
from placement.capacity.sharing import may_go_by_buckets
from placement.request.place import FREE
from placement.vnodes.bitset import VnodeSet, count
from placement.vnodes.inventory import Inventory

from .context import Context
from .pieces import AsWritten, Choosy, Layout, Layouts, Maker, needs_of
from .ranks import Spreader
from .steering import Dealt, names_a_host, steered

# So many layouts are tried, for all of a job's specifications together.
_MOST_TRIES = 24
_STEPS_PER_SPEC = 20


@attr.frozen
class _Filled:
    """`hosts` has, for each piece of each layout, how many of its chunks each host gets."""

    layouts: Layouts
    hosts: Sequence[Sequence[ByHost]]


@attr.frozen
class Arranger:
    """Lays out the specifications of the `makers` on the vnodes in `open_to`, which have what `supply` says.

    Its methods take the number of units for each specification, and may raise `GaveUp`.
    """

    makers: Sequence[Maker]
    context: Context
    supply: Inventory
    open_to: VnodeSet
    choosy: Choosy
    budget: Budget

    def first_fit(self, units: Sequence[int]) -> Iterator[Layouts]:
        """Give the layouts that need no search and name no host, the best first."""
        in_order = range(len(self.makers))
        seen: List[Layouts] = []
        for turn in range(max(1, _MOST_TRIES // len(self.makers))):
            filled, has_more = self._fill(units, in_order, turn)
            if filled and filled.layouts not in seen:
                seen.append(filled.layouts)
                yield filled.layouts
            if not has_more:
                break
        filled = None if seen else self._fill_scarcest_first(units)
        if filled and self._is_placed(filled.layouts):
            yield filled.layouts

    def searched(self, units: Sequence[int]) -> Iterator[Layouts]:
        """Search for a layout where `first_fit` has none. If it gives none either, the job cannot fit."""
        dealt = None if self.context.place.arrangement == "pack" else self._dealt(units)
        if dealt is None:
            return
        tries = list(steered(self.makers, dealt, self.context.cluster.inventory))
        placed = next(filter(self._is_placed, tries), None)
        # Otherwise the scheduler may miss the placement, as it may for a plain job. `check` then warns.
        fitting = placed or next(filter(self._fits_in_some_order, tries), None)
        if fitting is None:
            raise GaveUp
        yield fitting

    def is_short(self, units: Sequence[int]) -> bool:
        """Tell quickly whether no layout can fit. It may miss that."""
        needs = []
        for maker, number in zip(self.makers, units):
            is_grown = number > maker.need.count and not self.context.place.is_scattered
            needs += [attr.evolve(maker.need, count=number)] if is_grown else maker.relaxed()
        needs = [need.within(self.open_to) for need in needs]
        return likely_shortage(self.supply, self.context.place, needs, self.budget) is not None

    def _room(self, names_a_host: bool = False) -> FirstFit:
        place = self.context.place
        by_buckets = may_go_by_buckets(self.supply, place) and not names_a_host and not self.context.queue.reserved
        return FirstFit(self.supply, place, self.budget, self.open_to, by_buckets)

    def _fill(self, units: Sequence[int], order: Sequence[int], turn: int) -> Tuple[Optional[_Filled], bool]:
        """Each specification takes its layout of that `turn`, or else its last. Also whether any may have more."""
        room = self._room()
        is_packed = self.context.place.arrangement == "pack"
        layouts: List[Layout] = [()] * len(order)
        hosts: List[List[ByHost]] = [[] for _ in order]
        has_more = False
        for number in order:
            self.budget.spend(_STEPS_PER_SPEC)
            maker = self.makers[number]
            offered = list(itertools.islice(maker.layouts(units[number], room, self.choosy), turn + 1))
            if not offered:
                return None, has_more
            has_more |= len(offered) > turn and not isinstance(maker, AsWritten)
            layouts[number] = offered[-1]
            for piece in () if is_packed else offered[-1]:
                taken = room.take(piece.need)
                if taken is None:
                    return None, has_more
                hosts[number].append(taken)
        is_placed = not is_packed or self._is_placed(layouts)
        return (_Filled(tuple(layouts), hosts) if is_placed else None), has_more

    def _fill_scarcest_first(self, units: Sequence[int]) -> Optional[_Filled]:
        """Ranks come last, as they can take whatever is left. None also if that is the order of the select."""

        def scarcity(number: int) -> Tuple[bool, int]:
            maker = self.makers[number]
            return isinstance(maker, Spreader), count(maker.need.eligible)

        order = sorted(range(len(self.makers)), key=scarcity)
        return None if order == sorted(order) else self._fill(units, order, turn=0)[0]

    def _is_placed(self, layouts: Sequence[Layout]) -> bool:
        if self.context.place.arrangement == "pack":
            return self._fits_in_some_order(layouts)
        return self._room(names_a_host(layouts)).fits(needs_of(layouts))

    def _fits_in_some_order(self, layouts: Sequence[Layout]) -> bool:
        needs = [need.within(self.open_to) for need in needs_of(layouts)]
        return shortage(self.supply, self.context.place, needs, self.budget) is None

    def _dealt(self, units: Sequence[int]) -> Optional[Dealt]:
        """Any placement, or None if there is none."""
        filled = None if self.context.place.arrangement == "vscatter" else self._fill_scarcest_first(units)
        if filled:
            return list(map(_by_demand, self.makers, filled.layouts, filled.hosts))
        if self.is_short(units):
            return None
        room = FirstFit(self.supply, FREE, self.budget, self.open_to)
        demands = [maker.demands(number, room) for maker, number in zip(self.makers, units)]
        every = [demand for own in demands for demand in own]
        found = dealt_out(every, self.supply, self.context.place, self.budget, self.open_to)
        if found is None:
            return None
        dealt = iter(found)
        return [[next(dealt) for _ in own] for own in demands]


def _by_demand(maker: Maker, layout: Layout, hosts: Sequence[ByHost]) -> Sequence[ByHost]:
    """From the chunks of each piece to the units of each demand. All pieces that we lay out serve one."""
    if isinstance(maker, AsWritten):
        return hosts
    units: ByHost = collections.Counter()
    for piece, own in zip(layout, hosts):
        for host, chunks in own.items():
            units[host] += chunks * piece.units
    return [units]
