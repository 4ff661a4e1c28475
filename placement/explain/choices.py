"""How each alternative and each value of `pbs.same` fares, with the job's other choices left open."""

import itertools
import math
from typing import Iterator, List, Sequence

import attr

from nodefilter import parse
from nodefilter.conditions import Same
from nodefilter.errors import excerpt, plural
from nodefilter.syntax import alternatives
from placement.capacity.fit import Budget
from placement.capacity.timeline import FOREVER
from placement.planner.choices import Choice
from placement.planner.partial import EVER, Goal, Partial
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


@attr.frozen
class _Fate:
    """How one choice fares, as a cell of the table. The lowest `rank` is the best."""

    rank: float
    cell: Cell


@attr.frozen
class ChoiceTables:
    """Builds the tables that show whether a job fits with each alternative, and with each value of a `pbs.same`."""

    search: Search
    budget: Budget
    _calendar_budget: Budget = attr.field(init=False, factory=lambda: Budget(CALENDAR_BUDGET))

    def sections(self) -> Iterator[Section]:
        """Give a section for each `pbs.same` or its kin that takes one value, then for each filter with `else`."""
        for same, numbers in self.search.sames(self.search.root).items():
            if same.is_one_value:
                yield self._values(same, sorted(numbers))
        yield from map(self._alternatives, self.search.with_else)

    def _alternatives(self, choice: Choice) -> Section:
        names = list(map(str, alternatives(parse(choice.text))))
        if len(names) != len(choice.alternatives):  # An alias has brought some of its own.
            names = [f"alternative {number}" for number in range(1, len(choice.alternatives) + 1)]
        rows: List[Row] = []
        for name, alternative in zip(names, choice.alternatives[:_MOST_ROWS]):
            vnodes = self.search.context.cluster.inventory.mask(alternative.condition)
            rows.append([excerpt(name), self._fate(choice.specs, vnodes).cell])
        where = "the job" if len(choice.specs) > 1 else f"chunk {choice.specs[0] + 1}"
        return Section(f"else, in {where}", (rows,))

    def _values(self, same: Same, numbers: List[int]) -> Section:
        among = union(self._supply(number).eligible for number in numbers[:_MOST_SPECS])
        inventory = self.search.context.cluster.inventory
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
        return Supply(self.search.specs[number], self.search.context, self.budget)

    def _fate(self, numbers: Sequence[int], vnodes: VnodeSet) -> _Fate:
        root = self.search.root.narrowed(numbers, vnodes)
        self.search.begin(EVER, self.budget)
        if not self.search.shortage(root):
            is_busy = self.search.shortage(root, Goal(at_once=True))
            return self._when_busy(root) if is_busy else _Fate(-1, Cell("fits now", "good"))
        supplies = {number: self._supply(number) for number in numbers}
        short = hosts_short(list(supplies.values()), vnodes)
        if short is not None:
            return _Fate(short, Cell(f"{plural(short, 'node')} short", "bad"))
        empty = next(number for number, supply in supplies.items() if not supply.room(supply.eligible & vnodes))
        return _Fate(math.inf, Cell(f"no node for chunk {empty + 1}", "bad"))

    def _when_busy(self, root: Partial) -> _Fate:
        """Describe a choice that fits but is busy.

        It ranks after one that fits now, and before any that does not fit.
        """
        context = self.search.context
        has_steps = self._calendar_budget.steps > 0
        found = soonest(self.search, EVER, root, context.outlook(self._calendar_budget)) if has_steps else None
        wait = wait_until(found.start if found else None, context.run.now)
        if wait is None:
            return _Fate(0, Cell("fits, but is busy", "busy"))
        return _Fate(wait / FOREVER - 1, Cell(f"fits in about {roughly(wait)}", "busy"))
