"""How each alternative and each value of `pbs.same` fares, with the job's other choices left open."""

import itertools
import math
from typing import Dict, Iterator, List, Sequence

import attr

from nodefilter import parse
from nodefilter.conditions import Same
from nodefilter.errors import excerpt, plural
from nodefilter.syntax import alternatives
from placement.capacity.fit import Budget
from placement.capacity.timeline import FOREVER
from placement.planner.choices import Choice, choices
from placement.planner.chunks import ChunkSpec
from placement.planner.context import Context
from placement.planner.defaults import contested, without_defaults
from placement.planner.partial import EVER, Partial
from placement.planner.plan import CALENDAR_BUDGET
from placement.planner.search import Search
from placement.planner.soonest import soonest
from placement.request.same import candidates, label, preferred_first, shown_value
from placement.vnodes.bitset import VnodeSet, union

from .start import roughly, wait_until
from .supply import Supply, hosts_short
from .tables import Cell, Row, Section

_MOST_SPECS = 6
_MOST_TRIED = 24
_MOST_ROWS = 8
_STEPS_PER_SPEC = 8


@attr.frozen
class _Fate:
    """The lowest `rank` is the best."""

    rank: float
    cell: Cell


@attr.frozen
class ChoiceTables:
    specs: Sequence[ChunkSpec]
    job_wide: Sequence[str]
    context: Context
    budget: Budget
    _calendar_budget: Budget = attr.field(init=False, factory=lambda: Budget(CALENDAR_BUDGET))

    def sections(self) -> Iterator[Section]:
        with_else = []
        named: Dict[Same, List[int]] = {}
        for choice in choices(self.specs, self.job_wide, self.context.cluster):
            if len(choice.alternatives) > 1:
                with_else.append(choice)
                continue
            for same in (each for each in choice.alternatives[0].same if each.is_one_value):
                named.setdefault(same, []).extend(choice.specs)
        for same, numbers in named.items():
            yield self._values(same, sorted(set(numbers)))
        for choice in with_else:
            yield self._alternatives(choice)

    def _alternatives(self, choice: Choice) -> Section:
        names = list(map(str, alternatives(parse(choice.text))))
        if len(names) != len(choice.alternatives):  # An alias has brought some of its own.
            names = [f"alternative {number}" for number in range(1, len(choice.alternatives) + 1)]
        rows: List[Row] = []
        for name, alternative in zip(names, choice.alternatives[:_MOST_ROWS]):
            vnodes = self.context.cluster.inventory.mask(alternative.condition)
            rows.append([excerpt(name), self._fate(choice.specs, vnodes).cell])
        where = "the job" if len(choice.specs) > 1 else f"chunk {choice.specs[0] + 1}"
        return Section(f"else, in {where}", (rows,))

    def _values(self, same: Same, numbers: List[int]) -> Section:
        among = union(self._supply(number).eligible for number in numbers[:_MOST_SPECS])
        inventory = self.context.cluster.inventory
        every = (
            preferred_first(inventory, same, among) if same.is_ordered else candidates(inventory, same.resource, among)
        )
        usable = ((text, vnodes) for text, vnodes in every if vnodes & among)
        fates = {text: self._fate(numbers, vnodes) for text, vnodes in itertools.islice(usable, _MOST_TRIED)}
        best_first = list(fates) if same.is_ordered else sorted(fates, key=lambda text: fates[text].rank)
        rows: List[Row] = [[excerpt(shown_value(same, text)), fates[text].cell] for text in best_first[:_MOST_ROWS]]
        if len(fates) > _MOST_ROWS:
            rows.append(["..."])
        return Section(f"pbs.{same.rule.value} {excerpt(label(same))}", (rows,))

    def _supply(self, number: int) -> Supply:
        context = without_defaults(contested(self.specs, self.context), self.context)
        return Supply(self.specs[number], context, self.budget)

    def _fate(self, numbers: Sequence[int], vnodes: VnodeSet) -> _Fate:
        self.budget.spend(_STEPS_PER_SPEC * len(self.specs))
        search = Search(self.specs, self.job_wide, self.context)
        if search.fits(numbers, vnodes, at_once=False, budget=self.budget):
            if search.fits(numbers, vnodes, at_once=True, budget=self.budget):
                return _Fate(-1, Cell("fits now", "good"))
            return self._when_busy(search, search.root.narrowed(numbers, vnodes))
        supplies = {number: self._supply(number) for number in numbers}
        short = hosts_short(list(supplies.values()), vnodes)
        if short is not None:
            return _Fate(short, Cell(f"{plural(short, 'node')} short", "bad"))
        empty = next(number for number, supply in supplies.items() if not supply.room(supply.eligible & vnodes))
        return _Fate(math.inf, Cell(f"no node for chunk {empty + 1}", "bad"))

    def _when_busy(self, search: Search, root: Partial) -> _Fate:
        """Its rank lies between that of one that fits now, and that of any that does not fit."""
        has_steps = self._calendar_budget.steps > 0
        timed = soonest(search, EVER, root, self.context.outlook(self._calendar_budget)) if has_steps else None
        wait = wait_until(timed.start if timed else None, self.context.run.now)
        if wait is None:
            return _Fate(0, Cell("fits, but is busy", "busy"))
        return _Fate(wait / FOREVER - 1, Cell(f"fits in about {roughly(wait)}", "busy"))
