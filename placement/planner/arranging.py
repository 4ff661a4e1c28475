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
    return _first_with_any([idle.first_fit(least), idle.searched(least)])


def for_now(now: Arranger, idle: Arranger, specs: Sequence[ChunkSpec], is_greedy: bool) -> Iterator[Layouts]:
    """Give the layouts that can start at once. If it `is_greedy`, a range gets as many ranks as can.

    Load alone never makes us name hosts, nor mix shapes where `now` forbids that. We go only as far as we would have
    to on the `idle` cluster.
    """
    least = _least(now)
    for ways in _ways(now, idle, least):
        found = ways(least)
        first = next(found, None)
        if first:
            yield from _grown(ways, now, specs) if is_greedy else ()
            yield from itertools.chain([first], found)
            return


def _least(arranger: Arranger) -> List[int]:
    return [maker.need.count for maker in arranger.makers]


def _first_with_any(sources: Sequence[Iterator[Layouts]]) -> Iterator[Layouts]:
    for source in sources:
        first = next(source, None)
        if first:
            return itertools.chain([first], source)
    return iter(())


def _ways(now: Arranger, idle: Arranger, least: Sequence[int]) -> Iterator[Ways]:
    """Each is a last resort after the one before."""
    yield now.first_fit
    if now.is_short(least):
        return
    if not now.choosy.may_mix:
        if any(attr.evolve(idle, choosy=Choosy(may_mix=False)).first_fit(least)):
            return
        now = attr.evolve(now, choosy=Choosy())
        yield now.first_fit
    if not any(idle.first_fit(least)):
        yield now.searched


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
