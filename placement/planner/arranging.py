"""Which layouts a job gets for a goal: how readily shapes are mixed, and how many ranks of a range."""

import contextlib
import functools
import itertools
from typing import Callable, Iterator, List, Optional, Sequence

import attr

from placement.capacity.bisection import first_passing
from placement.capacity.fit import GaveUp

from .chunks import ChunkSpec
from .layouts import Arranger
from .pieces import Choosy, Layouts
from .ranks import Spreader

# Gives the layouts for a number of units for each specification, the best first.
Ways = Callable[[Sequence[int]], Iterator[Layouts]]


def for_ever(idle: Arranger) -> Iterator[Layouts]:
    """Give the layouts for an idle cluster. A range gets its fewest ranks, since those can start soonest."""
    least = _least(idle)
    found = idle.first_fit(least)
    first = next(found, None)
    yield from itertools.chain([first], found) if first else idle.searched(least)


def for_now(now: Arranger, idle: Arranger, specs: Sequence[ChunkSpec], is_greedy: bool) -> Iterator[Layouts]:
    """Give the layouts that can start at once. If it `is_greedy`, a range gets as many ranks as can.

    A search may name hosts, and mix the shapes of whole nodes. Load alone is no reason for that, so there is one only
    if the `idle` cluster would need it too.
    """
    least = _least(now)
    ways: Ways = now.first_fit
    found = ways(least)
    first = next(found, None)
    if not first and now.choosy.may_mix and not now.is_short(least) and not any(idle.first_fit(least)):
        ways = now.searched
        first = next(ways(least), None)
    if first:
        yield from _grown(ways, now, specs) if is_greedy else ()
        yield from itertools.chain([first], found)


def has_one_shape(idle: Arranger) -> bool:
    """Tell whether each specification could ever have hosts of one shape."""
    return any(attr.evolve(idle, choosy=Choosy(may_mix=False)).first_fit(_least(idle)))


def _least(arranger: Arranger) -> List[int]:
    return [maker.need.count for maker in arranger.makers]


def _grown(ways: Ways, arranger: Arranger, specs: Sequence[ChunkSpec]) -> Iterator[Layouts]:
    """With more than the fewest ranks, the first range first. Only the fewest may be beyond the owner's limits."""
    units = _least(arranger)
    best: Optional[Layouts] = None

    def allowed(units: Sequence[int]) -> Iterator[Layouts]:
        for layouts in ways(units):
            if arranger.context.is_within_limits([piece.chunk for layout in layouts for piece in layout]):
                yield layouts

    def fails(number: int, ranks: int) -> bool:
        nonlocal best, units
        more = [*units[:number], ranks, *units[number + 1 :]]
        found = next(allowed(more), None)
        if found:
            best, units = found, more
        return not found

    larger = [_larger_counts(spec, maker) for spec, maker in zip(specs, arranger.makers)]
    if not any(larger):
        return
    # What was found before the steps ran out still holds.
    with contextlib.suppress(GaveUp):
        best = next(allowed([counts[-1] if counts else least for counts, least in zip(larger, units)]), None)
        for number, counts in enumerate(() if best else larger):
            first_passing(counts, functools.partial(fails, number))
    if best:
        yield best


def _larger_counts(spec: ChunkSpec, maker: object) -> Sequence[int]:
    """In ascending order, as far as an idle cluster has room."""
    ranks = spec.ranks
    if ranks is None or ranks.least == ranks.most or not isinstance(maker, Spreader):
        return ()
    most = min(ranks.most, maker.room())
    if ranks.counts:
        return [each for each in reversed(ranks.counts) if ranks.least < each <= most]
    return range(ranks.least + 1, most + 1)
