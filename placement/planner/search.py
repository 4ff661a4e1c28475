"""The search for a binding: an alternative for each `else`, a value for each `pbs.same`, a layout for each `ranks`.

It goes depth first, best child first, and leaves a branch as soon as the chunks no longer fit together.
"""

import itertools
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Alternative, Same
from placement.capacity.cluster import Cluster
from placement.capacity.fit import STEP_BUDGET, Budget, Fit, GaveUp, Need, Shortage, arrangement
from placement.capacity.load import Demand, Load, demand_of, exclusive, richness
from placement.capacity.queues import Queue
from placement.request.chunk_filter import OPEN, Pairs
from placement.request.same import candidates, resource_name

from .chunks import ChunkSpec, PlannedChunk
from .ranks import SHAPE, Layout, Spreader

# Values are compared this many at a time, so a resource with thousands of them is not walked to its end.
_COMPARED = 32
# What a test or a comparison costs for each need, besides the steps that `Fit` counts.
_STEPS_PER_NEED = 12


@attr.frozen
class Context:
    """`place` is the job's `own_place`, or else its queue's."""

    cluster: Cluster
    queue: Queue
    place: str
    own_place: str
    load: Load

    @classmethod
    def of(cls, cluster: Cluster, queue: Queue, place: str, load: Load) -> "Context":
        load = Load.reserved(cluster.inventory, queue.shares) if queue.reserved else load
        return cls(cluster, queue, place or queue.place, place, load)


@attr.frozen
class Choice:
    """A filter, and the wishes that it applies to. All of them get the same alternative."""

    text: str
    alternatives: Tuple[Alternative, ...]
    specs: Tuple[int, ...]


@attr.frozen
class Partial:
    """Choices made so far. `masks` has the vnodes that are still open to each wish.

    The scheduler picks its own group. So once one has been tried, `before_group` has the masks that will count.
    """

    masks: Tuple[int, ...]
    picks: Tuple[int, ...] = ()
    values: Tuple[Tuple[Same, str], ...] = ()
    before_group: Tuple[int, ...] = ()
    layouts: Tuple[Layout, ...] = ()

    def narrowed(self, specs: Sequence[int], vnodes: int) -> Tuple[int, ...]:
        masks = list(self.masks)
        for spec in specs:
            masks[spec] &= vnodes
        return tuple(masks)


class Search:
    def __init__(
        self, specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, bound: bool = False
    ) -> None:
        """The criteria of wishes that are `bound` leave nothing to choose."""
        self._specs, self._context = specs, context
        self._cluster, self._inventory = context.cluster, context.cluster.inventory
        self._budget = Budget(0)
        self._now = self._grouped = False
        self._picks: Tuple[int, ...] = ()
        self._spreaders: Dict[Tuple[int, int], Spreader] = {}
        self._plain = [None if spec.ranks else self._cluster.need(spec.chunk, context.queue) for spec in specs]
        self._ranked = [number for number, spec in enumerate(specs) if spec.ranks]
        every = [] if bound else list(choices(specs, job_wide, self._cluster))
        self._fixed = [choice for choice in every if len(choice.alternatives) == 1]
        self._open = [choice for choice in every if len(choice.alternatives) > 1]
        self.root = Partial(tuple(self._cluster.matched(spec.filter) for spec in specs))
        # Whether a layout may have been missed, so that finding nothing proves nothing.
        self.unsure = False

    def run(self, budget: Budget, now: bool, grouped: bool, picks: Tuple[int, ...] = ()) -> Optional[Partial]:
        """With `now` the job must be able to start at once, and with `grouped` within one of the scheduler's groups.

        `picks` fixes the alternatives. Raises `GaveUp`.
        """
        self._budget, self._now, self._grouped, self._picks = budget, now, grouped, picks
        self._spreaders.clear()
        stack: List[Iterator[Partial]] = [filter(self._passes, [self.root])]
        while stack:
            partial = next(stack[-1], None)
            children = None if partial is None else self._children(partial)
            if children is not None:
                stack.append(children)
            elif partial is None:
                stack.pop()
            elif not (now and self._context.load.pressure(self.demands(partial), self._inventory).crowded):
                return partial
        return None

    def fits(self, specs: Sequence[int], vnodes: int, now: bool, budget: Budget) -> bool:
        """Whether the job might fit if `specs` kept to `vnodes`, with every other choice left open."""
        self._budget = budget
        return self.shortage(Partial(self.root.narrowed(specs, vnodes)), now) is None

    def unlimit(self) -> None:
        """For looking at a result, after the budget of its search may have run out."""
        self._budget = Budget(2**62)
        self._spreaders.clear()

    def _children(self, partial: Partial) -> Optional[Iterator[Partial]]:
        """None if nothing is left to choose."""
        if len(partial.picks) < len(self._open):
            return filter(self._passes, self._alternatives(partial))
        sames = self._sames(partial)
        if len(partial.values) < len(sames):
            return self._values(partial, *list(sames.items())[len(partial.values)])
        if self._grouped and not partial.before_group:
            return filter(self._passes, self._groups(partial))
        if len(partial.layouts) < len(self._ranked):
            return self._layouts(partial)
        return None

    def _alternatives(self, partial: Partial) -> Iterator[Partial]:
        choice = self._open[len(partial.picks)]
        for pick in self._picks[len(partial.picks) :][:1] or range(len(choice.alternatives)):
            masks = partial.narrowed(choice.specs, self._inventory.mask(choice.alternatives[pick].condition))
            yield attr.evolve(partial, masks=masks, picks=(*partial.picks, pick))

    def _sames(self, partial: Partial) -> Dict[Same, List[int]]:
        """Each `pbs.same` of the chosen alternatives, with the wishes that name it."""
        named: Dict[Same, List[int]] = {}
        for choice, pick in [*zip(self._fixed, itertools.repeat(0)), *zip(self._open, partial.picks)]:
            for same in choice.alternatives[pick].same:
                named.setdefault(same, []).extend(choice.specs)
        return named

    def _values(self, partial: Partial, same: Same, specs: List[int]) -> Iterator[Partial]:
        children = (
            attr.evolve(partial, masks=partial.narrowed(specs, vnodes), values=(*partial.values, (same, text)))
            for text, vnodes in self._candidates(partial, specs, same)
        )
        while True:
            batch = list(itertools.islice(children, _COMPARED))
            if not batch:
                return
            # Rating costs far less than the test, which the best one usually passes.
            yield from filter(self._passes, sorted(batch, key=lambda child: self._rating(child, specs)))

    def _candidates(self, partial: Partial, specs: Sequence[int], same: Same) -> Iterator[Tuple[str, int]]:
        busy = [number for number in specs if self._specs[number].chunk.count]
        among = self._inventory.all
        if busy:
            need = self._needs_of(partial, busy[0])[0]
            among = self._fit(self._now, self._budget).usable(self._as_of(need, self._now))
        for text, vnodes in candidates(self._inventory, same.resource, among):
            self._budget.spend(4)
            if vnodes & among:
                yield text, vnodes

    def _groups(self, partial: Partial) -> Iterator[Partial]:
        everyone = range(len(self._specs))
        for name in self._context.queue.grouping(self._context.place):
            resource = self._inventory.schema.find(name)
            for _, vnodes in self._candidates(partial, everyone, Same(resource)) if resource else ():
                yield attr.evolve(partial, masks=partial.narrowed(everyone, vnodes), before_group=partial.masks)

    def _layouts(self, partial: Partial) -> Iterator[Partial]:
        def child(layout: Layout) -> Partial:
            return attr.evolve(partial, layouts=(*partial.layouts, layout))

        # Filling the roomiest hosts first is the best there is for a lone chunk, or for one to a host.
        alone = len(self._ranked) == 1 and arrangement(self._context.place) == "scatter"
        self.unsure = self.unsure or not (self._now or self._grouped or alone or len(self._specs) == 1)
        spreader = self.spreader(partial, self._ranked[len(partial.layouts)])
        found = spreader.layouts(
            lambda layout: self._passes(child(layout)), lambda layout: not self.shortage(child(layout)), self._now
        )
        return map(child, found)

    def spreader(self, partial: Partial, number: int) -> Spreader:
        key, spec, context = (number, partial.masks[number]), self._specs[number], self._context
        if key not in self._spreaders and spec.ranks:
            self._budget.spend(_STEPS_PER_NEED)
            fit = Fit(self._inventory, "free", self._budget)
            self._spreaders[key] = Spreader(
                spec.chunk, spec.ranks, key[1], self._cluster, context.queue, context.place, fit
            )
        return self._spreaders[key]

    def _layout_of(self, partial: Partial, number: int) -> Optional[Layout]:
        return dict(zip(self._ranked, partial.layouts)).get(number)

    def _needs_of(self, partial: Partial, number: int) -> List[Need]:
        plain, mask, layout = self._plain[number], partial.masks[number], self._layout_of(partial, number)
        if plain is not None:
            return [Need(plain.count, plain.eligible & mask, plain.amounts)]
        spreader = self.spreader(partial, number)
        if layout is None:
            return [spreader.relaxed()]
        needs = ((self._cluster.need(chunk, self._context.queue), shape) for chunk, shape in spreader.chunks(layout))
        return [Need(n.count, n.eligible & mask & (shape.vnodes if shape else -1), n.amounts) for n, shape in needs]

    def _needs(self, partial: Partial) -> List[Need]:
        return [need for number in range(len(self._specs)) for need in self._needs_of(partial, number)]

    def _fit(self, now: bool, budget: Budget) -> Fit:
        return Fit(self._context.load.free if now else self._inventory, self._context.place, budget)

    def _as_of(self, need: Need, now: bool) -> Need:
        load = self._context.load
        open_now = load.idle if exclusive(self._context.place) else load.available
        return Need(need.count, need.eligible & open_now, need.amounts) if now else need

    def _passes(self, partial: Partial) -> bool:
        return self.shortage(partial, self._now) is None

    def shortage(self, partial: Partial, now: bool = False) -> Optional[Shortage]:
        """A test that is too long to finish counts as passed: only a certain shortage rules a choice out."""
        needs = [self._as_of(need, now) for need in self._needs(partial)]
        budget = Budget(STEP_BUDGET)
        try:
            shortage = self._fit(now, budget).shortage(needs)
        except GaveUp:
            shortage = None
        self._budget.spend(STEP_BUDGET - budget.steps + _STEPS_PER_NEED * len(needs))
        return shortage

    def demands(self, partial: Partial, specs: Optional[Sequence[int]] = None) -> List[Demand]:
        """A range of ranks that has no layout yet counts with its most."""
        found = []
        for number in range(len(self._specs)) if specs is None else dict.fromkeys(specs):
            ranks, needs = self._specs[number].ranks, self._needs_of(partial, number)
            if ranks and self._layout_of(partial, number) is None:
                found.append(Demand(needs[0].eligible, ranks.most * ranks.threads, True))
            else:
                found += [demand_of(need, self._context.place, self._inventory) for need in needs]
        return found

    def _rating(self, partial: Partial, specs: Sequence[int]) -> Tuple[float, ...]:
        """The shortest queue first, and then the plainest vnodes, so that rare ones stay free."""
        demands = self.demands(partial, specs)
        self._budget.spend(_STEPS_PER_NEED * len(demands) + len(self._context.load.waiting[:_COMPARED]))
        pressure = self._context.load.pressure(demands, self._inventory)
        largest = max(demands, key=lambda demand: demand.cores)
        return (pressure.crowded, pressure.backlog, *richness(self._inventory, largest.vnodes))

    def planned_chunks(self, partial: Partial) -> Tuple[PlannedChunk, ...]:
        picks = {(choice.text, n): pick for choice, pick in zip(self._open, partial.picks) for n in choice.specs}
        bound: List[Pairs] = [spec.filter.bound for spec in self._specs]
        for (same, text), specs in zip(partial.values, self._sames(partial).values()):
            for number in set(specs):
                bound[number] += ((resource_name(same.resource), text),)
        planned_chunks = []
        for number, spec in enumerate(self._specs):
            chosen = tuple(picks.get((text, number), OPEN) for text in spec.filter.filters)
            chunk_filter = attr.evolve(spec.filter, picks=chosen if set(chosen) - {OPEN} else (), bound=bound[number])
            layout = self._layout_of(partial, number)
            for chunk, shape in self.spreader(partial, number).chunks(layout) if layout else [(spec.chunk, None)]:
                narrower = shape is not None and self._cluster.matched(chunk_filter) & ~shape.vnodes
                extra = ((resource_name(SHAPE), shape.cores),) if shape and narrower else ()
                planned_chunks.append(
                    PlannedChunk(number, chunk, attr.evolve(chunk_filter, bound=chunk_filter.bound + extra))
                )
        return tuple(planned_chunks)


def choices(specs: Sequence[ChunkSpec], job_wide: Sequence[str], cluster: Cluster) -> Iterator[Choice]:
    """The job-wide filters first, since their alternatives outrank a chunk's."""
    everyone = tuple(range(len(specs)))
    for text in dict.fromkeys(job_wide):
        yield Choice(text, cluster.alternatives(text, specs[0].filter.aliases), everyone)
    for number, spec in enumerate(specs):
        for text, alternatives in zip(spec.filter.filters, cluster.resolved(spec.filter)):
            if text not in job_wide:
                yield Choice(text, alternatives, (number,))
