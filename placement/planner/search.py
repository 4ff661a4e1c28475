"""The search for a binding: an alternative for each `else`, a value for each `pbs.same`, a layout for each `ranks`.

It goes depth first, best child first, and leaves a branch as soon as the chunks no longer fit together.
"""

import contextlib
import itertools
from typing import Dict, Iterator, List, Optional, Sequence, Tuple, Union

import attr

from nodefilter.conditions import Alternative, Rule, Same
from placement.capacity.fit import STEP_BUDGET, Budget, Fit, GaveUp, Need, Shortage, alike_merged
from placement.capacity.load import CORES, richness
from placement.request.chunk_filter import ONE_OF, UNLIKE, ChunkFilter, Pairs
from placement.request.place import FREE
from placement.request.same import candidates, preferred_first, resource_name
from placement.request.select import Chunk
from placement.vnodes.bitset import VnodeSet, count, union

from .choices import choices, with_picks
from .chunks import ChunkSpec, PlannedChunk, binding_key
from .context import Context
from .defaults import contested, need_of, without_defaults
from .multinode import closed_to
from .partial import EVER, Goal, Partial
from .ranks import Layout, Spreader, total_ranks
from .spreads import FEW_CHUNKS, Distinct, Slots, roomiest_first, subsets
from .whole import WholeNodes

# Steps for one attempt at a goal.
_ATTEMPT_BUDGET = 10_000
# Values are compared this many at a time, so a resource with thousands of them is not walked to its end.
_COMPARED = 32
# What a test or a comparison costs for each need, besides the steps that `Fit` counts.
_STEPS_PER_NEED = 12
_STEPS_PER_VALUE = 4
# Beyond so many, the chunks of a pbs.distinct are tested as one need.
_MOST_SLOTS_APART = 16


class Search:
    """Specs go by their `number`, which is their position in the request.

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
        self._spreaders: Dict[Tuple[int, VnodeSet], Union[Spreader, WholeNodes]] = {}
        self._with_layouts = [number for number, spec in enumerate(specs) if spec.has_layout]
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
        # Whether a layout may have been missed, so that finding nothing proves nothing.
        self.unsure = False

    def attempt(self, goal: Goal) -> Optional[Partial]:
        """The best binding, or None if a short search finds none."""
        with contextlib.suppress(GaveUp):
            return next(self.bindings(goal, self.root), None)
        return None

    def bindings(self, goal: Goal, root: Partial, steps: int = _ATTEMPT_BUDGET) -> Iterator[Partial]:
        """Best first. Raises `GaveUp`."""
        self.begin(goal, Budget(steps))
        stack: List[Iterator[Partial]] = [filter(self._passes, [root])]
        while stack:
            partial = next(stack[-1], None)
            if partial is None:
                stack.pop()
                continue
            children = self._children(partial)
            if children is not None:
                stack.append(children)
            elif not self._has_been_tried(partial) and self._fits_with_defaults(partial):
                yield partial

    def begin(self, goal: Goal, budget: Budget) -> None:
        """What it is asked from now on is for this goal, and is paid from this budget."""
        self._goal = goal
        self._budget = budget
        self._spreaders.clear()

    def _has_been_tried(self, partial: Partial) -> bool:
        tried = self.context.tried
        return self._goal.at_once and bool(tried) and binding_key(self.planned_chunks(partial)) in tried

    def _fits_with_defaults(self, partial: Partial) -> bool:
        return not self._contested or self._shortage_of(self.needs(partial), self._goal) is None

    def _children(self, partial: Partial) -> Optional[Iterator[Partial]]:
        """None if nothing is left to choose."""
        if len(partial.picks) < len(self.with_else):
            return filter(self._passes, self._alternatives(partial))
        sames = list(self.sames(partial).items())
        if len(partial.values) < len(sames):
            same, numbers = sames[len(partial.values)]
            if same.rule is Rule.ATMOST:
                return filter(self._passes, self._few_values(partial, same, numbers))
            if same.rule is Rule.DISTINCT:
                return filter(self._passes, self._distinct_values(partial, same, numbers))
            return self._values(partial, same, numbers)
        if self._goal.in_a_group and not partial.has_group:
            return filter(self._passes, self._groups(partial))
        if len(partial.layouts) < len(self._with_layouts):
            return self._layouts(partial, self._with_layouts[len(partial.layouts)])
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
            yield from filter(self._passes, batch)

    def needs_by_spec(self, partial: Partial, numbers: Sequence[int]) -> Dict[int, Need]:
        """Of specs that have neither a layout nor slots yet."""
        return {number: self._as_of(self._needs_of(partial, number)[0], self._goal) for number in numbers}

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
            need = self._as_of(self._needs_of(partial, first)[0], self._goal)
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

    def _layouts(self, partial: Partial, number: int) -> Iterator[Partial]:
        def child(layout: Layout) -> Partial:
            return attr.evolve(partial, layouts={**partial.layouts, number: layout})

        # Filling the roomiest hosts first is the best there is for a lone chunk, or for one to a host.
        has_hosts_to_itself = len(self._with_layouts) == 1 and self.context.place.arrangement == "scatter"
        if self._goal == EVER and len(self.specs) > 1 and not has_hosts_to_itself:
            self.unsure = True
        found = self.spreader(partial, number).layouts(
            passes=lambda layout: self._is_within_limits(child(layout), number) and self._passes(child(layout)),
            possible=lambda layout: self.shortage(child(layout)) is None,
            greedy=self._goal.at_once and not self.context.tried,
        )
        return map(child, found)

    def _is_within_limits(self, partial: Partial, number: int) -> bool:
        """A range takes no more than the limits allow. For its lower end the job has to wait like any other."""
        ranks = self.specs[number].ranks
        if ranks is None or total_ranks(partial.layouts[number]) <= ranks.least:
            return True
        return self.context.is_within_limits(list(self._chunks(partial)))

    def _chunks(self, partial: Partial) -> Iterator[Chunk]:
        """A range that has no layout yet counts with its least."""
        for number, spec in enumerate(self.specs):
            if number in partial.layouts:
                yield from (chunk for chunk, _ in self.spreader(partial, number).chunks(partial.layouts[number]))
            else:
                yield spec.ranks.chunk(spec.chunk, 1, spec.ranks.least) if spec.ranks else spec.chunk

    def spreader(self, partial: Partial, number: int) -> Union[Spreader, WholeNodes]:
        """For a spec that has a layout."""
        spec = self.specs[number]
        key = (number, partial.open_to[number])
        if key not in self._spreaders:
            self._budget.spend(_STEPS_PER_NEED)
            fit = Fit(self._inventory, FREE, self._budget)
            if spec.ranks:
                self._spreaders[key] = Spreader(spec.chunk, spec.ranks, key[1], self.context, fit)
            else:
                self._spreaders[key] = WholeNodes(spec.chunk, key[1], self.context, fit)
        return self._spreaders[key]

    def _needs_of(self, partial: Partial, number: int) -> List[Need]:
        vnodes = partial.open_to[number]
        if number in self._plain_needs:
            need = self._plain_needs[number].within(vnodes)
            slots = partial.slots.get(number)
            if slots and len(slots) <= _MOST_SLOTS_APART:
                return [attr.evolve(need.within(slot.vnodes), count=1) for slot in slots]
            return [need.within(union(slot.vnodes for slot in slots)) if slots else need]
        spreader = self.spreader(partial, number)
        if number not in partial.layouts:
            return [spreader.relaxed()]
        needs = []
        for chunk, shape in spreader.chunks(partial.layouts[number]):
            need = self._cluster.need(chunk, self.context.queue).within(vnodes)
            needs.append(need.within(shape.vnodes) if shape else need)
        return needs

    def needs(self, partial: Partial) -> List[Need]:
        """Of a whole binding."""
        if not self._contested:
            return self._all_needs(partial)
        planned_chunks = self.planned_chunks(partial)
        return [need_of(each, self._with_defaults).within(partial.open_to[each.source]) for each in planned_chunks]

    def _all_needs(self, partial: Partial) -> List[Need]:
        return [need for number in range(len(self.specs)) for need in self._needs_of(partial, number)]

    def _fit(self, goal: Goal, budget: Budget) -> Fit:
        only_what_is_free = goal.at_once and not goal.preempting
        return Fit(self.context.load.free if only_what_is_free else self._inventory, self.context.place, budget)

    def _as_of(self, need: Need, goal: Goal) -> Need:
        if not goal.at_once:
            return need
        return need.within(self.context.preemptible if goal.preempting else self._open_now)

    def _passes(self, partial: Partial) -> bool:
        return self.shortage(partial, self._goal) is None

    def shortage(self, partial: Partial, goal: Goal = EVER) -> Optional[Shortage]:
        """A test that is too long to finish counts as passed: only a certain shortage rules a choice out."""
        may_be_one_chunk = len(self.specs) == 1 and self.specs[0].ranks is not None and not partial.layouts
        return self._shortage_of(self._all_needs(partial), goal, may_be_one_chunk)

    def _shortage_of(self, needs: List[Need], goal: Goal, may_be_one_chunk: bool = False) -> Optional[Shortage]:
        needs = [self._as_of(need, goal) for need in needs]
        budget = Budget(STEP_BUDGET)
        try:
            shortage = self._fit(goal, budget).shortage(needs, may_be_one_chunk)
        except GaveUp:
            shortage = None
        self._budget.spend(STEP_BUDGET - budget.steps + _STEPS_PER_NEED * len(needs))
        return shortage

    def _rating(self, partial: Partial, numbers: Sequence[int]) -> Tuple[float, ...]:
        """The plainest vnodes first, so that rare ones stay free."""
        needs = [need for number in numbers for need in self._needs_of(partial, number)]
        self._budget.spend(_STEPS_PER_NEED * len(needs))
        largest = max(needs, key=lambda need: need.count * dict(need.amounts).get(CORES, 0))
        return richness(self._inventory, largest.eligible)

    def planned_chunks(self, partial: Partial) -> Tuple[PlannedChunk, ...]:
        planned = []
        for number, chunk_filter in enumerate(self._bound_filters(partial)):
            if number in partial.slots:
                one = attr.evolve(self.specs[number].chunk, written_count="1")
                for slot in partial.slots[number]:
                    planned.append(
                        PlannedChunk(number, one, attr.evolve(chunk_filter, bound=chunk_filter.bound + slot.bound))
                    )
            elif number in partial.layouts:
                for chunk, shape in self.spreader(partial, number).chunks(partial.layouts[number]):
                    bound = chunk_filter.bound
                    if shape and self._cluster.matched(chunk_filter) & ~shape.vnodes:
                        bound += shape.bound
                    planned.append(PlannedChunk(number, chunk, attr.evolve(chunk_filter, bound=bound)))
            else:
                planned.append(PlannedChunk(number, self.specs[number].chunk, chunk_filter))
        return tuple(planned)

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
