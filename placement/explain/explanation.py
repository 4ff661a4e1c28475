"""Saying why a job can run or cannot. qsub's messages and the command show the same."""

import contextlib
import functools
import itertools
from typing import Callable, Dict, Iterator, List, Sequence, Tuple

import attr

from nodefilter.errors import Error, excerpt, plural
from nodefilter.values import Number
from placement.capacity.fit import Budget, GaveUp
from placement.planner.chunks import ChunkSpec, has_choices
from placement.planner.context import Context
from placement.planner.defaults import contested, without_defaults
from placement.planner.search import Search
from placement.vnodes.bitset import VnodeSet, count
from placement.vnodes.folding import abridged

from .choices import ChoiceTables
from .hints import misspelt, relaxations
from .supply import Supply, amount_on, shown
from .tables import PLAIN, Bar, Cell, Row, Section, Style, number

# An explanation is made inside the server too, so it has a budget, and lists only so much.
_BUDGET = 20_000
_MOST_CHUNKS = 6
_MOST_CHOICES = 3
_MOST_RIVALS = 3
_MOST_QUEUES = 24
_HINTS_PER_CHUNK = 4
_MOST_HINTS = 8


@attr.frozen
class Explanation:
    """Why a job can run or cannot, as a summary and the sections that bear it out.

    What matters most comes first, since PBS cuts a long message.
    """

    summary: str
    sections: Tuple[Section, ...] = ()

    def text(self, style: Style = PLAIN) -> str:
        """Return the summary and all the sections as lines of text."""
        return "\n".join([self.summary, *(line for section in self.sections for line in section.lines(style))])


class CannotRun(Error):
    """The error for a job that cannot run. It keeps its `explanation`, so that the command can print it in colour."""

    def __init__(self, explanation: Explanation) -> None:
        super().__init__(explanation.text())
        self.explanation = explanation


def explain(
    specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, short: Sequence[int] = ()
) -> Tuple[Section, ...]:
    """Return hints and tables that show what each chunk needs, and how many vnodes each part of its filter leaves.

    `short` has the numbers of the specs that are known not to fit. If it has any, the other specs are left out.
    """
    budget = Budget(_BUDGET)
    uncontested = without_defaults(contested(specs, context), context)
    numbers = short or range(len(specs))
    supplies = {each: Supply(specs[each], uncontested, budget) for each in numbers[:_MOST_CHUNKS]}
    hints: List[str] = []
    sections: List[Section] = []
    with contextlib.suppress(GaveUp):
        for position, supply in supplies.items():
            sections.append(_chunk(position, supply, context))
            prefix = f"Chunk {position + 1}: " if len(specs) > 1 else ""
            hints += [prefix + hint for hint in itertools.islice(_hints(supply, context), _HINTS_PER_CHUNK)]
        if len(short) > 1:
            hints += itertools.islice(_rivalry(supplies, context), _MOST_RIVALS)
        if has_choices(specs, context.cluster):
            tables = ChoiceTables(Search(specs, job_wide, context), budget)
            sections += itertools.islice(tables.sections(), _MOST_CHOICES)
    if len(numbers) > _MOST_CHUNKS:
        sections.append(Section(f"... and {plural(len(numbers) - _MOST_CHUNKS, 'more chunk')}"))
    return (*map(Section, hints[:_MOST_HINTS]), *sections)


def _chunk(position: int, supply: Supply, context: Context) -> Section:
    inventory = context.cluster.inventory
    left = inventory.all
    funnel: List[Row] = [["all vnodes", number(inventory.size)]]
    for clause in supply.clauses():
        left &= clause.vnodes
        funnel.append([excerpt(clause.text), number(count(left), "" if left else "bad")])
    funnel[-1] = [*funnel[-1], Cell(abridged(inventory.named(left)), "faint")]
    chunk = supply.spec.as_written or supply.spec.chunk
    tables = [funnel]
    if left:
        tables.append(list(_amounts(supply, left, context)))
    return Section(f"chunk {position + 1} ({excerpt(str(chunk), 100)})", tuple(tables))


def _amounts(supply: Supply, vnodes: VnodeSet, context: Context) -> Iterator[Row]:
    yield ["", *(number(heading, "faint") for heading in ("needed", "exist", "free"))]
    room = supply.room(vnodes)
    room_now = supply.room(vnodes, at_once=True)
    yield _amount_row(supply.unit + "s", supply.asked, room, room_now, "{:,}".format)
    for resource, each in supply.amounts:
        exist = amount_on(context.cluster.inventory, resource, vnodes)
        free = amount_on(context.load.free, resource, vnodes & context.open_now)
        yield _amount_row(resource.name, each * supply.asked, exist, free, functools.partial(shown, resource))


def _amount_row(name: str, needed: Number, exist: Number, free: Number, write: Callable[[Number], str]) -> Row:
    used = max(0, 1 - free / exist) if exist else 0
    return [
        name,
        number(write(needed)),
        number(write(exist), "bad" if exist < needed else ""),
        number(write(free), "busy" if free < needed else "good"),
        Bar(used),
    ]


def _hints(supply: Supply, context: Context) -> Iterator[str]:
    inventory = context.cluster.inventory
    clauses = supply.clauses()
    for clause in clauses:
        yield from misspelt(clause, inventory)
    room = supply.room(supply.eligible)
    if room >= supply.asked:
        return
    yield from relaxations(supply, clauses, inventory)
    if room:
        yield f"{plural(room, supply.unit)} would fit."
    if context.queue.vnodes != inventory.all and context.run.reserved_from is None:
        yield from _other_queues(supply, context)


def _other_queues(supply: Supply, context: Context) -> Iterator[str]:
    queues = [queue for name, queue in context.cluster.queues.items() if name == queue.name and not queue.routes]
    for queue in queues[:_MOST_QUEUES]:
        there = supply.in_queue(queue)
        if not queue.reserved and there.room(there.eligible) >= there.asked:
            yield f"The vnodes of the queue {excerpt(queue.name)} have room."


def _rivalry(supplies: Dict[int, Supply], context: Context) -> Iterator[str]:
    for first, second in itertools.combinations(supplies, 2):
        vnodes = supplies[first].eligible & supplies[second].eligible
        if vnodes:
            names = abridged(context.cluster.inventory.named(vnodes))
            yield f"Chunks {first + 1} and {second + 1} compete for {plural(count(vnodes), 'vnode')}: {names}"
