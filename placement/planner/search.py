"""The search for a binding: an alternative for each `else`, a value for each `pbs.same`, and then the layouts.

It goes depth first, best child first, and leaves a branch as soon as the chunks no longer fit together.
"""

import itertools
from typing import Callable, Dict, Iterator, List, Optional, Sequence, Tuple, Union

import attr

from nodefilter.conditions import Alternative, Rule, Same
from placement.capacity.fit import STEP_BUDGET, Budget, Fit, GaveUp, Need, Shortage, alike_merged, room_in
from placement.capacity.load import CORES, richness
from placement.capacity.packing import likely_shortage, shortage
from placement.request.chunk_filter import ONE_OF, UNLIKE, ChunkFilter, Pairs
from placement.request.place import FREE, Place
from placement.request.same import candidates, preferred_first, resource_name
from placement.vnodes.bitset import EVERY_VNODE, VnodeSet, count, union
from placement.vnodes.inventory import Inventory

from .arranging import for_ever, for_now, has_one_shape
from .choices import choices, with_picks
from .chunks import ChunkSpec, PlannedChunk, binding_key
from .context import Context
from .defaults import contested, need_of, without_defaults
from .layouts import Arranger
from .multinode import closed_to
from .partial import EVER, Goal, Partial
from .pieces import AsWritten, Choosy, Layout, Maker, Piece, needs_of
from .ranks import Spreader
from .spreads import FEW_CHUNKS, Distinct, Slots, roomiest_first, subsets
from .steering import names_a_host
from .whole import WholeNodes

# Steps for one attempt at a goal.
_ATTEMPT_BUDGET = 10_000
# Further steps, so that no job runs out of them only by being large.
_STEPS_PER_SPEC = 500
_MOST_STEPS_FOR_SPECS = 25_000
# Values are compared this many at a time, so a resource with thousands of them is not walked to its end.
_COMPARED = 32
# What a test or a comparison costs for each need, besides the steps that `Fit` counts.
_STEPS_PER_NEED = 12
_STEPS_PER_VALUE = 4
# Beyond so many, the chunks of a pbs.distinct are tested as one need.
_MOST_SLOTS_APART = 16

_Test = Callable[[Inventory, Place, Sequence[Need], Budget], Optional[Shortage]]


class _TooLong(Exception):
    """One test has run out of its own steps. The search still has some."""


class Search:
    """Finds the bindings of a job. Specs go by their `number`, which is their position in the request.

    Its `context` lacks the queue's defaults for the resources that the job's filters name.
    """

    def __init__(
        self, specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, bound: bool = False
    ) -> None:
        """The filters of specs that are `bound` leave nothing to choose."""
        self.specs = specs
        # Whether a filter wins over the queue's default for a resource shows only once all is chosen.
        self._contested = contested(specs, context)
        self._with_defaults = context
        self.context = context = without_defaults(self._contested, context)
        self._open_now = context.open_now
        self._cluster = context.cluster
        self._inventory = context.cluster.inventory
        self._budget = Budget(0)
        self._goal = EVER
        self._spreaders: Dict[Tuple[ChunkSpec, VnodeSet], Union[Spreader, WholeNodes]] = {}
        self._has_layouts = any(spec.has_layout for spec in specs)
        self._plain_needs = {
            number: self._cluster.need(spec.chunk, context.queue)
            for number, spec in enumerate(specs)
            if not spec.has_layout
        }
        every = [] if bound else list(choices(specs, job_wide, self._cluster))
        self._without_else = [choice for choice in every if len(choice.alternatives) == 1]
        self.with_else = [choice for choice in every if len(choice.alternatives) > 1]
        closed = closed_to(specs, context)
        self.root = Partial(tuple(self._cluster.matched(spec.filter) & ~closed for spec in specs))
        # Whether a binding may have been missed, so that finding nothing proves nothing.
        self.unsure = False
        # The same for one that starts at once.
        self.unsure_of_now = False

    def attempt(self, goal: Goal) -> Optional[Partial]:
        """Give the best binding, or None if a short search finds none."""
        try:
            return next(self.bindings(goal, self.root), None)
        except GaveUp:
            self.unsure_of_now |= goal.at_once
            return None

    def bindings(self, goal: Goal, root: Partial, steps: int = _ATTEMPT_BUDGET) -> Iterator[Partial]:
        """Give the bindings that reach the goal, the best first. Raises `GaveUp`."""
        steps += min(_STEPS_PER_SPEC * len(self.specs), _MOST_STEPS_FOR_SPECS)
        self.begin(goal, Budget(steps + (self._inventory.size if self._has_layouts else 0)))
        stack: List[Iterator[Partial]] = [iter([root])]
        while stack:
            partial = next(stack[-1], None)
            if partial is None:
                stack.pop()
                continue
            children = self._children(partial)
            if children is None:
                yield from itertools.filterfalse(self._has_been_tried, self._completed(partial))
            elif self.shortage(partial, goal) is None:
                stack.append(children)

    def begin(self, goal: Goal, budget: Budget) -> None:
        """Set the goal of all that it is asked from now on, and the budget that pays for that."""
        self._goal = goal
        self._budget = budget
        self._spreaders.clear()

    def must_mix(self, found: Partial) -> bool:
        """Tell whether a binding has layouts that could never each keep to one shape."""
        self.begin(EVER, Budget())
        return self._has_layouts and not has_one_shape(self._arranger(found, EVER))

    def _has_been_tried(self, partial: Partial) -> bool:
        tried = self.context.tried
        return self._goal.at_once and bool(tried) and binding_key(self.planned_chunks(partial)) in tried

    def _completed(self, partial: Partial) -> Iterator[Partial]:
        """The whole bindings, once only the layouts are left to choose."""
        if not self._has_layouts:
            return filter(self._fits, [partial])
        if len(self.specs) > 1 and self._lacks_cores(partial):
            return iter(())
        idle = self._arranger(partial, Goal(mixed=self._goal.mixed))
        if self._goal.at_once:
            found = for_now(self._arranger(partial, self._goal), idle, self.specs, is_greedy=not self.context.tried)
        else:
            found = for_ever(idle)
        laid_out = (attr.evolve(partial, layouts=layouts) for layouts in found)
        return filter(self._fits, laid_out) if self._contested else laid_out

    def _lacks_cores(self, partial: Partial) -> bool:
        """For the whole job. This is far quicker than laying out its parts until one has no room."""
        needs = [self._least_need(partial, number) for number in range(len(self.specs))]
        self._budget.spend(len(needs))
        cores = int(sum(need.count * dict(need.amounts).get(CORES, 0) for need in needs))
        vnodes = union(need.eligible for need in needs) & self._open(self._goal)
        fit = Fit(self._supply(self._goal), FREE, self._budget)
        return cores > 0 and room_in(fit.capacity(Need(cores, vnodes, ((CORES, 1),))), FREE) < cores

    def _fits(self, partial: Partial) -> bool:
        """In some order. If that takes too long to tell, the job may fit some day, but is not said to fit now."""
        try:
            return self._tested(shortage, self.needs(partial), self._goal) is None
        except _TooLong:
            self.unsure_of_now |= self._goal.at_once
            return not self._goal.at_once

    def _arranger(self, partial: Partial, goal: Goal) -> Arranger:
        makers = [self._maker(partial, number) for number in range(len(self.specs))]
        choosy = Choosy(wants_all=goal.mixed)
        if goal.at_once and not goal.mixed:
            hosts = self._inventory.hosts
            busy = hosts.vnodes(hosts.of(self._inventory.all & ~self.context.load.idle))
            choosy = Choosy(may_mix=False, whole=EVERY_VNODE if goal.preempting else ~busy)
        return Arranger(makers, self.context, self._supply(goal), self._open(goal), choosy, self._budget)

    def _children(self, partial: Partial) -> Optional[Iterator[Partial]]:
        """None if nothing but the layouts is left to choose. They are worked out only when they are asked for."""
        if len(partial.picks) < len(self.with_else):
            return self._alternatives(partial)
        sames = list(self.sames(partial).items())
        if len(partial.values) < len(sames):
            same, numbers = sames[len(partial.values)]
            if same.rule is Rule.ATMOST:
                return self._few_values(partial, same, numbers)
            if same.rule is Rule.DISTINCT:
                return self._distinct_values(partial, same, numbers)
            return self._values(partial, same, numbers)
        if self._goal.in_a_group and not partial.has_group:
            return self._groups(partial)
        return None

    def _alternatives(self, partial: Partial) -> Iterator[Partial]:
        depth = len(partial.picks)
        choice = self.with_else[depth]
        for pick in self._goal.picks[depth : depth + 1] or range(len(choice.alternatives)):
            vnodes = self._inventory.mask(choice.alternatives[pick].condition)
            yield attr.evolve(partial.narrowed(choice.specs, vnodes), picks=(*partial.picks, pick))

    def _chosen(self, partial: Partial) -> Iterator[Tuple[Alternative, Tuple[int, ...]]]:
        """The alternatives so far, each with the specs that it applies to."""
        for choice in self._without_else:
            yield choice.alternatives[0], choice.specs
        for choice, pick in zip(self.with_else, partial.picks):
            yield choice.alternatives[pick], choice.specs

    def sames(self, partial: Partial) -> Dict[Same, List[int]]:
        """Each `pbs.same` of the chosen alternatives, with the specs that name it. A preference is settled first."""
        named: Dict[Same, List[int]] = {}
        for alternative, numbers in self._chosen(partial):
            for same in alternative.same:
                named.setdefault(same, []).extend(numbers)
        in_turn = sorted(
            named, key=lambda same: (not same.is_ordered, not same.is_one_value, same.rule is Rule.DISTINCT)
        )
        return {same: list(dict.fromkeys(named[same])) for same in in_turn}

    def _unlike(self, partial: Partial, same: Same) -> List[int]:
        """The specs that must keep off the value of a group."""
        other = Same(same.resource, same.group)
        return [number for each, numbers in self._chosen(partial) if other in each.unlike for number in numbers]

    def _values(self, partial: Partial, same: Same, numbers: List[int]) -> Iterator[Partial]:
        found = self._candidates(partial, numbers, same)
        others = self._unlike(partial, same)
        fixed = dict(self._goal.values).get(same) if same.is_ordered else None
        if fixed:
            found = ((text, vnodes) for text, vnodes in found if text in fixed)
        while True:
            batch = []
            for text, vnodes in itertools.islice(found, _COMPARED):
                child = partial.narrowed(numbers, vnodes).narrowed(others, ~vnodes)
                batch.append(attr.evolve(child, values=(*partial.values, (same, (text,)))))
            if not batch:
                return
            if not same.is_ordered:
                # Rating costs far less than the test, which the best one usually passes.
                batch.sort(key=lambda child: self._rating(child, numbers))
            yield from batch

    def needs_by_spec(self, partial: Partial, numbers: Sequence[int]) -> Dict[int, Need]:
        """Give the need of each of these specs, before it has a layout or slots."""
        return {number: self._needs_of(partial, number)[0].within(self._open(self._goal)) for number in numbers}

    def _few_values(self, partial: Partial, same: Same, numbers: List[int]) -> Iterator[Partial]:
        fit = self._fit(self._goal, self._budget)
        needs = alike_merged(self.needs_by_spec(partial, numbers).values())
        values = roomiest_first(same.resource, needs, self._inventory, fit)
        for chosen in subsets(values, same.most, needs, fit):
            child = partial.narrowed(numbers, union(value.vnodes for value in chosen))
            yield attr.evolve(child, values=(*partial.values, (same, tuple(sorted(value.text for value in chosen)))))

    def _distinct_values(self, partial: Partial, same: Same, numbers: List[int]) -> Iterator[Partial]:
        def child(slots: Slots) -> Partial:
            return attr.evolve(partial, values=(*partial.values, (same, ())), slots={**partial.slots, **slots})

        fit = self._fit(self._goal, self._budget)
        distinct = Distinct(same.resource, self.needs_by_spec(partial, numbers), self._cluster, fit)
        own = count(partial.open_to[numbers[0]])
        others = {vnodes for number, vnodes in enumerate(partial.open_to) if number not in numbers}
        first = distinct.first(precious=union(vnodes for vnodes in others if count(vnodes) < own))
        if first is None:
            return
        yield child(first)
        if distinct.chunks <= FEW_CHUNKS:
            yield from map(child, distinct.every())
        elif self._goal == EVER:
            self.unsure = True

    def _candidates(self, partial: Partial, numbers: Sequence[int], same: Same) -> Iterator[Tuple[str, VnodeSet]]:
        """The values that the first of these specs with any chunks could use."""
        among = self._inventory.all
        first = next((number for number in numbers if self.specs[number].chunk.count), None)
        if first is not None:
            need = self._least_need(partial, first).within(self._open(self._goal))
            among = self._fit(self._goal, self._budget).usable(need)
        found = candidates(self._inventory, same.resource, among)
        for text, vnodes in preferred_first(self._inventory, same, among) if same.is_ordered else found:
            self._budget.spend(_STEPS_PER_VALUE)
            if vnodes & among:
                yield text, vnodes

    def _groups(self, partial: Partial) -> Iterator[Partial]:
        everyone = range(len(self.specs))
        for resource in filter(None, map(self._inventory.schema.find, self.context.groups)):
            for _, vnodes in self._candidates(partial, everyone, Same(resource)):
                yield attr.evolve(partial.narrowed(everyone, vnodes), has_group=True)

    def spreader(self, partial: Partial, number: int) -> Union[Spreader, WholeNodes]:
        """Give the maker of pieces for a spec that has a layout."""
        spec = self.specs[number]
        key = (spec, partial.open_to[number])
        if key not in self._spreaders:
            self._budget.spend(_STEPS_PER_NEED)
            fit = Fit(self._inventory, FREE, self._budget)
            if spec.ranks:
                self._spreaders[key] = Spreader(spec.chunk, spec.ranks, key[1], self.context, fit)
            else:
                self._spreaders[key] = WholeNodes(spec.chunk, key[1], self.context, fit)
        return self._spreaders[key]

    def _maker(self, partial: Partial, number: int) -> Maker:
        if number not in self._plain_needs:
            return self.spreader(partial, number)
        return AsWritten(self._as_written(partial, number), self._least_need(partial, number))

    def _as_written(self, partial: Partial, number: int) -> Layout:
        """For a spec without a layout. With `pbs.distinct`, each of its chunks is a piece."""
        chunk = self.specs[number].chunk
        need = self._least_need(partial, number)
        if number not in partial.slots:
            return (Piece(chunk, need),)
        one = Piece(attr.evolve(chunk, written_count="1"), attr.evolve(need, count=1))
        return tuple(one.narrowed(slot.bound, slot.vnodes) for slot in partial.slots[number])

    def _least_need(self, partial: Partial, number: int) -> Need:
        """The spec's fewest chunks, ranks or nodes, with the least that each takes."""
        need = self._plain_needs.get(number) or self.spreader(self.root, number).need
        return need.within(partial.open_to[number])

    def _needs_of(self, partial: Partial, number: int) -> List[Need]:
        slots = partial.slots.get(number, ())
        if len(slots) > _MOST_SLOTS_APART:
            return [self._least_need(partial, number).within(union(slot.vnodes for slot in slots))]
        return self._maker(partial, number).relaxed()

    def needs(self, partial: Partial) -> List[Need]:
        """Give the needs of a whole binding."""
        if not self._contested:
            return needs_of(partial.layouts) or self._all_needs(partial)
        planned_chunks = self.planned_chunks(partial)
        return [need_of(each, self._with_defaults).within(partial.open_to[each.source]) for each in planned_chunks]

    def _all_needs(self, partial: Partial) -> List[Need]:
        return [need for number in range(len(self.specs)) for need in self._needs_of(partial, number)]

    def _supply(self, goal: Goal) -> Inventory:
        return self.context.load.free if goal.at_once and not goal.preempting else self._inventory

    def _open(self, goal: Goal) -> VnodeSet:
        if not goal.at_once:
            return EVERY_VNODE
        return self.context.preemptible if goal.preempting else self._open_now

    def _fit(self, goal: Goal, budget: Budget) -> Fit:
        return Fit(self._supply(goal), self.context.place, budget)

    def shortage(self, partial: Partial, goal: Goal = EVER) -> Optional[Shortage]:
        """Find a shortage that no further choice could mend. A test that is too long to finish finds none."""
        try:
            return self._tested(likely_shortage, self._all_needs(partial), goal)
        except _TooLong:
            return None

    def _tested(self, test: _Test, needs: List[Need], goal: Goal) -> Optional[Shortage]:
        open_to = self._open(goal)
        self._budget.spend(_STEPS_PER_NEED * len(needs))
        budget = Budget(STEP_BUDGET)
        try:
            return test(self._supply(goal), self.context.place, [need.within(open_to) for need in needs], budget)
        except GaveUp:
            raise _TooLong from None
        finally:
            # The answer is not thrown away if it took the last steps. The next step then gives up.
            self._budget.steps -= STEP_BUDGET - budget.steps

    def _rating(self, partial: Partial, numbers: Sequence[int]) -> Tuple[float, ...]:
        """The plainest vnodes first, so that rare ones stay free."""
        needs = [self._least_need(partial, number) for number in numbers]
        self._budget.spend(_STEPS_PER_NEED + len(needs))
        largest = max(needs, key=lambda need: need.count * dict(need.amounts).get(CORES, 0))
        return richness(self._inventory, largest.eligible)

    def planned_chunks(self, partial: Partial) -> Tuple[PlannedChunk, ...]:
        """Give the chunks of a whole binding, each with the filter that binds it."""
        planned = []
        for number, chunk_filter in enumerate(self._bound_filters(partial)):
            for piece in partial.layouts[number] if partial.layouts else self._as_written(partial, number):
                bound = attr.evolve(chunk_filter, bound=chunk_filter.bound + piece.bound)
                # A host's name also keeps the scheduler from going by buckets, so that always stays.
                stays = number in partial.slots or names_a_host([(piece,)])
                is_needless = not stays and self._is_implied(bound, chunk_filter)
                planned.append(PlannedChunk(number, piece.chunk, chunk_filter if is_needless else bound))
        return tuple(planned)

    def _is_implied(self, narrower: ChunkFilter, chunk_filter: ChunkFilter) -> bool:
        return self._cluster.matched(narrower) == self._cluster.matched(chunk_filter)

    def _bound_filters(self, partial: Partial) -> Iterator[ChunkFilter]:
        """Each spec's filter, with the alternatives and the values that were chosen."""
        picks = {}
        for choice, pick in zip(self.with_else, partial.picks):
            picks.update({(choice.text, number): pick for number in choice.specs})
        bound: List[Pairs] = [spec.filter.bound for spec in self.specs]
        for (same, texts), numbers in zip(partial.values, self.sames(partial).values()):
            name = resource_name(same.resource)
            for number in numbers:
                bound[number] += tuple((name if same.is_one_value else ONE_OF + name, text) for text in texts)
            for number in set(self._unlike(partial, same)):
                bound[number] += tuple((UNLIKE + name, text) for text in texts)
        for number, spec in enumerate(self.specs):
            yield attr.evolve(with_picks(spec.filter, number, picks), bound=bound[number])
