"""The search for a binding: an alternative for each `else`, a value for each `pbs.same`, a layout for each `ranks`.

It goes depth first, best child first, and leaves a branch as soon as the chunks no longer fit together.
"""

import itertools
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Same
from placement.capacity.fit import STEP_BUDGET, Budget, Fit, GaveUp, Need, Shortage
from placement.capacity.load import Demand, demand_of, richness
from placement.request.chunk_filter import OPEN, ChunkFilter, Pairs
from placement.request.place import FREE
from placement.request.same import candidates, resource_name
from placement.vnodes.bitset import VnodeSet

from .choices import Choice, choices
from .chunks import ChunkSpec, PlannedChunk
from .context import Context
from .ranks import SHAPE, Layout, Spreader

# Values are compared this many at a time, so a resource with thousands of them is not walked to its end.
_COMPARED = 32
# What a test or a comparison costs for each need, besides the steps that `Fit` counts.
_STEPS_PER_NEED = 12
_STEPS_PER_VALUE = 4
_UNLIMITED = 2**62


@attr.frozen
class Goal:
    """What a binding must allow: to start `at_once`, and to stay within one of the scheduler's groups."""

    at_once: bool = False
    in_a_group: bool = False


# That the job can run at all.
EVER = Goal()


@attr.frozen
class Partial:
    """Choices made so far. `open_to` has the vnodes that are still open to each spec.

    The scheduler picks its own group. So once one has been tried, `before_group` has the vnodes that will count.
    """

    open_to: Tuple[VnodeSet, ...]
    picks: Tuple[int, ...] = ()
    values: Tuple[Tuple[Same, str], ...] = ()
    before_group: Tuple[VnodeSet, ...] = ()
    layouts: Tuple[Layout, ...] = ()

    def narrowed(self, numbers: Sequence[int], vnodes: VnodeSet) -> "Partial":
        open_to = list(self.open_to)
        for number in numbers:
            open_to[number] &= vnodes
        return attr.evolve(self, open_to=tuple(open_to))


class Search:
    """Specs go by their `number`, which is their position in the request."""

    def __init__(
        self, specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, bound: bool = False
    ) -> None:
        """The filters of specs that are `bound` leave nothing to choose."""
        self._specs = specs
        self._context = context
        self._cluster = context.cluster
        self._inventory = context.cluster.inventory
        self._budget = Budget(0)
        self._goal = EVER
        self._fixed_picks: Tuple[int, ...] = ()
        self._spreaders: Dict[Tuple[int, VnodeSet], Spreader] = {}
        self._with_ranks = [number for number, spec in enumerate(specs) if spec.ranks]
        self._plain_needs = {
            number: self._cluster.need(spec.chunk, context.queue) for number, spec in enumerate(specs) if not spec.ranks
        }
        every = [] if bound else list(choices(specs, job_wide, self._cluster))
        self._without_else = [choice for choice in every if len(choice.alternatives) == 1]
        self._with_else = [choice for choice in every if len(choice.alternatives) > 1]
        self.root = Partial(tuple(self._cluster.matched(spec.filter) for spec in specs))
        # Whether a layout may have been missed, so that finding nothing proves nothing.
        self.unsure = False

    def run(self, budget: Budget, goal: Goal, picks: Tuple[int, ...] = ()) -> Optional[Partial]:
        """`picks` fixes the alternatives. Raises `GaveUp`."""
        self._budget = budget
        self._goal = goal
        self._fixed_picks = picks
        self._spreaders.clear()
        stack: List[Iterator[Partial]] = [filter(self._passes, [self.root])]
        while stack:
            partial = next(stack[-1], None)
            if partial is None:
                stack.pop()
                continue
            children = self._children(partial)
            if children is not None:
                stack.append(children)
            elif not (goal.at_once and self._are_others_first(partial)):
                return partial
        return None

    def fits(self, numbers: Sequence[int], vnodes: VnodeSet, at_once: bool, budget: Budget) -> bool:
        """Whether the job might fit if these specs kept to `vnodes`, with every other choice left open."""
        self._budget = budget
        return self.shortage(self.root.narrowed(numbers, vnodes), at_once) is None

    def unlimit(self) -> None:
        """For looking at a result, after the budget of its search may have run out."""
        self._budget = Budget(_UNLIMITED)
        self._spreaders.clear()

    def _are_others_first(self, partial: Partial) -> bool:
        return self._context.load.pressure(self.demands(partial), self._inventory).crowded

    def _children(self, partial: Partial) -> Optional[Iterator[Partial]]:
        """None if nothing is left to choose."""
        if len(partial.picks) < len(self._with_else):
            return filter(self._passes, self._alternatives(partial))
        sames = list(self._sames(partial).items())
        if len(partial.values) < len(sames):
            same, numbers = sames[len(partial.values)]
            return self._values(partial, same, numbers)
        if self._goal.in_a_group and not partial.before_group:
            return filter(self._passes, self._groups(partial))
        if len(partial.layouts) < len(self._with_ranks):
            return self._layouts(partial)
        return None

    def _alternatives(self, partial: Partial) -> Iterator[Partial]:
        depth = len(partial.picks)
        choice = self._with_else[depth]
        for pick in self._fixed_picks[depth : depth + 1] or range(len(choice.alternatives)):
            vnodes = self._inventory.mask(choice.alternatives[pick].condition)
            yield attr.evolve(partial.narrowed(choice.specs, vnodes), picks=(*partial.picks, pick))

    def _sames(self, partial: Partial) -> Dict[Same, List[int]]:
        """Each `pbs.same` of the chosen alternatives, with the specs that name it."""
        chosen: List[Tuple[Choice, int]] = [(choice, 0) for choice in self._without_else]
        chosen += zip(self._with_else, partial.picks)
        named: Dict[Same, List[int]] = {}
        for choice, pick in chosen:
            for same in choice.alternatives[pick].same:
                named.setdefault(same, []).extend(choice.specs)
        return named

    def _values(self, partial: Partial, same: Same, numbers: List[int]) -> Iterator[Partial]:
        found = self._candidates(partial, numbers, same)
        while True:
            batch = []
            for text, vnodes in itertools.islice(found, _COMPARED):
                batch.append(attr.evolve(partial.narrowed(numbers, vnodes), values=(*partial.values, (same, text))))
            if not batch:
                return
            # Rating costs far less than the test, which the best one usually passes.
            batch.sort(key=lambda child: self._rating(child, numbers))
            yield from filter(self._passes, batch)

    def _candidates(self, partial: Partial, numbers: Sequence[int], same: Same) -> Iterator[Tuple[str, VnodeSet]]:
        """The values that the first of these specs with any chunks could use."""
        among = self._inventory.all
        first = next((number for number in numbers if self._specs[number].chunk.count), None)
        if first is not None:
            at_once = self._goal.at_once
            need = self._as_of(self._needs_of(partial, first)[0], at_once)
            among = self._fit(at_once, self._budget).usable(need)
        for text, vnodes in candidates(self._inventory, same.resource, among):
            self._budget.spend(_STEPS_PER_VALUE)
            if vnodes & among:
                yield text, vnodes

    def _groups(self, partial: Partial) -> Iterator[Partial]:
        everyone = range(len(self._specs))
        for name in self._context.groups:
            resource = self._inventory.schema.find(name)
            if resource is None:
                continue
            for _, vnodes in self._candidates(partial, everyone, Same(resource)):
                yield attr.evolve(partial.narrowed(everyone, vnodes), before_group=partial.open_to)

    def _layouts(self, partial: Partial) -> Iterator[Partial]:
        def child(layout: Layout) -> Partial:
            return attr.evolve(partial, layouts=(*partial.layouts, layout))

        # Filling the roomiest hosts first is the best there is for a lone chunk, or for one to a host.
        has_hosts_to_itself = len(self._with_ranks) == 1 and self._context.place.arrangement == "scatter"
        if self._goal == EVER and len(self._specs) > 1 and not has_hosts_to_itself:
            self.unsure = True
        spreader = self.spreader(partial, self._with_ranks[len(partial.layouts)])
        found = spreader.layouts(
            passes=lambda layout: self._passes(child(layout)),
            possible=lambda layout: self.shortage(child(layout)) is None,
            greedy=self._goal.at_once,
        )
        return map(child, found)

    def spreader(self, partial: Partial, number: int) -> Spreader:
        """For a spec with `ranks=`."""
        spec = self._specs[number]
        vnodes = partial.open_to[number]
        if (number, vnodes) not in self._spreaders and spec.ranks:
            self._budget.spend(_STEPS_PER_NEED)
            fit = Fit(self._inventory, FREE, self._budget)
            self._spreaders[number, vnodes] = Spreader(spec.chunk, spec.ranks, vnodes, self._context, fit)
        return self._spreaders[number, vnodes]

    def _layout_of(self, partial: Partial, number: int) -> Optional[Layout]:
        return dict(zip(self._with_ranks, partial.layouts)).get(number)

    def _needs_of(self, partial: Partial, number: int) -> List[Need]:
        vnodes = partial.open_to[number]
        if number in self._plain_needs:
            return [self._plain_needs[number].within(vnodes)]
        spreader = self.spreader(partial, number)
        layout = self._layout_of(partial, number)
        if layout is None:
            return [spreader.relaxed()]
        needs = []
        for chunk, shape in spreader.chunks(layout):
            need = self._cluster.need(chunk, self._context.queue).within(vnodes)
            needs.append(need.within(shape.vnodes) if shape else need)
        return needs

    def _fit(self, at_once: bool, budget: Budget) -> Fit:
        return Fit(self._context.load.free if at_once else self._inventory, self._context.place, budget)

    def _as_of(self, need: Need, at_once: bool) -> Need:
        return need.within(self._context.open_now) if at_once else need

    def _passes(self, partial: Partial) -> bool:
        return self.shortage(partial, self._goal.at_once) is None

    def shortage(self, partial: Partial, at_once: bool = False) -> Optional[Shortage]:
        """A test that is too long to finish counts as passed: only a certain shortage rules a choice out."""
        needs = []
        for number in range(len(self._specs)):
            needs += [self._as_of(need, at_once) for need in self._needs_of(partial, number)]
        budget = Budget(STEP_BUDGET)
        try:
            shortage = self._fit(at_once, budget).shortage(needs)
        except GaveUp:
            shortage = None
        self._budget.spend(STEP_BUDGET - budget.steps + _STEPS_PER_NEED * len(needs))
        return shortage

    def demands(self, partial: Partial, numbers: Optional[Sequence[int]] = None) -> List[Demand]:
        """Of these specs, or of all. A range of ranks that has no layout yet counts with its most."""
        if numbers is None:
            numbers = range(len(self._specs))
        found = []
        for number in dict.fromkeys(numbers):
            ranks = self._specs[number].ranks
            needs = self._needs_of(partial, number)
            if ranks and self._layout_of(partial, number) is None:
                found.append(Demand(needs[0].eligible, ranks.most * ranks.threads, starting=True))
            else:
                found += [demand_of(need, self._context.place, self._inventory) for need in needs]
        return found

    def _rating(self, partial: Partial, numbers: Sequence[int]) -> Tuple[float, ...]:
        """The shortest queue first, and then the plainest vnodes, so that rare ones stay free."""
        demands = self.demands(partial, numbers)
        self._budget.spend(_STEPS_PER_NEED * len(demands) + len(self._context.load.waiting[:_COMPARED]))
        pressure = self._context.load.pressure(demands, self._inventory)
        largest = max(demands, key=lambda demand: demand.cores)
        return (pressure.crowded, pressure.backlog, *richness(self._inventory, largest.vnodes))

    def planned_chunks(self, partial: Partial) -> Tuple[PlannedChunk, ...]:
        planned = []
        for number, chunk_filter in enumerate(self._bound_filters(partial)):
            layout = self._layout_of(partial, number)
            if not layout:
                planned.append(PlannedChunk(number, self._specs[number].chunk, chunk_filter))
                continue
            for chunk, shape in self.spreader(partial, number).chunks(layout):
                bound = chunk_filter.bound
                if shape and self._cluster.matched(chunk_filter) & ~shape.vnodes:
                    bound += ((resource_name(SHAPE), shape.cores),)
                planned.append(PlannedChunk(number, chunk, attr.evolve(chunk_filter, bound=bound)))
        return tuple(planned)

    def _bound_filters(self, partial: Partial) -> Iterator[ChunkFilter]:
        """Each spec's filter, with the alternatives and the values that were chosen."""
        picks = {}
        for choice, pick in zip(self._with_else, partial.picks):
            picks.update({(choice.text, number): pick for number in choice.specs})
        bound: List[Pairs] = [spec.filter.bound for spec in self._specs]
        for (same, text), numbers in zip(partial.values, self._sames(partial).values()):
            for number in set(numbers):
                bound[number] += ((resource_name(same.resource), text),)
        for number, spec in enumerate(self._specs):
            own = tuple(picks.get((text, number), OPEN) for text in spec.filter.filters)
            has_else = any(pick != OPEN for pick in own)
            yield attr.evolve(spec.filter, picks=own if has_else else (), bound=bound[number])
