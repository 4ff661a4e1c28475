"""Saying why a job can run or cannot. qsub's messages and the command show the same."""

import contextlib
import functools
import itertools
import operator
from typing import Any, Dict, Iterator, List, Optional, Sequence, Tuple

import attr

from nodefilter import parse
from nodefilter.conditions import Same
from nodefilter.errors import Error, excerpt, plural
from nodefilter.syntax import alternatives
from placement.capacity.fit import Budget, GaveUp
from placement.planner.chunks import ChunkSpec
from placement.planner.search import Context, Search, choices
from placement.request.same import candidates, label, shown_value
from placement.vnodes.bitset import count
from placement.vnodes.folding import abridged

from .hints import misspelt, relaxations
from .supply import Supply, amount_on, hosts_short, shown
from .tables import PLAIN, Bar, Cell, Row, Section, Style, number

# An explanation is made inside the server too, so it has a budget, and lists only so much.
_BUDGET = 20_000
_CHUNKS, _VALUES, _TRIED, _CHOICES, _HINTS = 6, 8, 24, 3, 4


@attr.frozen
class Explanation:
    """What matters most comes first, since PBS cuts a message."""

    summary: str
    sections: Tuple[Section, ...] = ()

    def text(self, style: Style = PLAIN) -> str:
        return "\n".join([self.summary, *(line for section in self.sections for line in section.lines(style))])


class CannotRun(Error):
    def __init__(self, explanation: Explanation) -> None:
        super().__init__(explanation.text())
        self.explanation = explanation


def explain(
    specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, short: Sequence[int] = ()
) -> Tuple[Section, ...]:
    """`short` has the wishes that are known not to fit. With any, the others are left out."""
    budget = Budget(_BUDGET)
    supplies = {n: Supply(specs[n], context, budget) for n in list(short or range(len(specs)))[:_CHUNKS]}
    hints: List[str] = []
    sections: List[Section] = []
    with contextlib.suppress(GaveUp):
        for position, supply in supplies.items():
            sections.append(_chunk(position, supply, context))
            own = itertools.islice(_hints(supply, context), _HINTS)
            hints += [f"Chunk {position + 1}: {hint}" if len(specs) > 1 else hint for hint in own]
        hints += _rivalry(supplies, context) if len(short) > 1 else []
        sections += itertools.islice(_Choices(specs, job_wide, context, budget).sections(), _CHOICES)
    more = [Section(f"... and {plural(len(short or specs) - _CHUNKS, 'more chunk')}")]
    return (*map(Section, hints[: 2 * _HINTS]), *sections, *more * (len(short or specs) > _CHUNKS))


def _chunk(position: int, supply: Supply, context: Context) -> Section:
    spec, inventory = supply.spec, context.cluster.inventory
    left = inventory.all
    funnel: List[Row] = [["all vnodes", number(inventory.size)]]
    for clause in supply.clauses():
        left &= clause.vnodes
        funnel.append([excerpt(clause.text), number(count(left), "" if left else "bad")])
    funnel[-1] = [*funnel[-1], Cell(abridged(inventory.named(left)), "faint")]
    ranked = attr.evolve(spec.chunk, written_count="").with_values({"ranks": str(spec.ranks)})
    chunk = ranked if spec.ranks else spec.chunk
    tables = (funnel, list(_amounts(supply, left, context))) if left else (funnel,)
    return Section(f"chunk {position + 1} ({excerpt(str(chunk), 100)})", tables)


def _amounts(supply: Supply, vnodes: int, context: Context) -> Iterator[Row]:
    yield ["", *(number(heading, "faint") for heading in ("needed", "exist", "free"))]
    rows: List[Any] = [
        (supply.unit + "s", supply.asked, supply.room(vnodes), supply.room(vnodes, now=True), "{:,}".format)
    ]
    for resource, each in supply.amounts:
        exist = amount_on(context.cluster.inventory, resource, vnodes)
        free = amount_on(context.load.free, resource, vnodes & supply.open_now())
        rows.append((resource.name, each * supply.asked, exist, free, functools.partial(shown, resource)))
    for name, needed, exist, free, write in rows:
        tones = ("", "bad" if exist < needed else "", "busy" if free < needed else "good")
        cells = (number(write(amount), tone) for amount, tone in zip((needed, exist, free), tones))
        yield [name, *cells, Bar(max(0, 1 - free / exist) if exist else 0)]


def _hints(supply: Supply, context: Context) -> Iterator[str]:
    inventory, clauses = context.cluster.inventory, supply.clauses()
    yield from (hint for clause in clauses for hint in misspelt(clause, inventory))
    room = supply.room(supply.eligible)
    if room < supply.asked:
        yield from relaxations(supply, clauses, inventory)
        yield from [f"{plural(room, supply.unit)} would fit."] if room else []
        elsewhere = (name for name, queue in context.cluster.queues.items() if name == queue.name and not queue.routes)
        for name in itertools.islice(elsewhere, _TRIED) if context.queue.vnodes != inventory.all else ():
            other = supply.in_queue(context.cluster.queues[name])
            if not context.cluster.queues[name].reserved and other.room(other.eligible) >= other.asked:
                yield f"The vnodes of the queue {excerpt(name)} have room."


def _rivalry(supplies: Dict[int, Supply], context: Context) -> List[str]:
    pairs = itertools.combinations(supplies.items(), 2)
    shared = {(a, b): first.eligible & second.eligible for (a, first), (b, second) in pairs}
    inventory = context.cluster.inventory
    return [
        f"Chunks {a + 1} and {b + 1} compete for {plural(count(vnodes), 'vnode')}: {abridged(inventory.named(vnodes))}"
        for (a, b), vnodes in shared.items()
        if vnodes
    ][:_CHOICES]


class _Choices:
    """How each alternative and each value of `pbs.same` fares, with the job's other choices left open."""

    def __init__(self, specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, budget: Budget) -> None:
        self._specs, self._job_wide, self._context, self._budget = specs, job_wide, context, budget
        self._inventory = context.cluster.inventory

    def sections(self) -> Iterator[Section]:
        every = list(choices(self._specs, self._job_wide, self._context.cluster))
        named: Dict[Same, List[int]] = {}
        for choice in every:
            for same in choice.alternatives[0].same if len(choice.alternatives) == 1 else ():
                named.setdefault(same, []).extend(choice.specs)
        for same, numbers in named.items():
            yield self._values(same, sorted(set(numbers)))
        for choice in (choice for choice in every if len(choice.alternatives) > 1):
            written = list(map(str, alternatives(parse(choice.text))))
            names = written if len(written) == len(choice.alternatives) else map("alternative {}".format, range(1, 99))
            masks = (self._inventory.mask(each.condition) for each in choice.alternatives[:_VALUES])
            rows: List[Row] = [
                [excerpt(name), self._fate(choice.specs, vnodes)[1]] for name, vnodes in zip(names, masks)
            ]
            yield Section(f"else, in {'the job' if len(choice.specs) > 1 else f'chunk {choice.specs[0] + 1}'}", (rows,))

    def _values(self, same: Same, numbers: List[int]) -> Section:
        among = functools.reduce(operator.or_, (self._supply(each).eligible for each in numbers[:_CHUNKS]))
        found = ((text, vnodes) for text, vnodes in candidates(self._inventory, same.resource, among) if vnodes & among)
        tried = list(itertools.islice(found, _TRIED))
        fates = sorted(((*self._fate(numbers, vnodes), text) for text, vnodes in tried), key=lambda fate: fate[0])
        rows: List[Row] = [[excerpt(shown_value(same, text)), cell] for _, cell, text in fates[:_VALUES]]
        return Section(f"pbs.same {excerpt(label(same))}", (rows + [["..."]] * (len(fates) > _VALUES),))

    def _supply(self, position: int) -> Supply:
        return Supply(self._specs[position], self._context, self._budget)

    def _fate(self, numbers: Sequence[int], vnodes: int) -> Tuple[float, Cell]:
        """With a key that sorts the best first."""
        self._budget.spend(8 * len(self._specs))
        search = Search(self._specs, self._job_wide, self._context)
        if search.fits(numbers, vnodes, False, self._budget):
            now = search.fits(numbers, vnodes, True, self._budget)
            return (-1, Cell("fits now", "good")) if now else (0, Cell("fits, but is busy", "busy"))
        supplies = [(self._supply(each), vnodes) for each in numbers]
        short: Optional[int] = hosts_short(supplies)
        if short is None:
            empty = next(n for n, (supply, _) in zip(numbers, supplies) if not supply.room(supply.eligible & vnodes))
            return float("inf"), Cell(f"no node for chunk {empty + 1}", "bad")
        return short, Cell(f"{plural(short, 'node')} short", "bad")
