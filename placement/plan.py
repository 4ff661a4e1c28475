"""Planning a job: the best binding of its choices, or why there is none."""

import contextlib
from typing import Dict, Iterator, Optional, Sequence, Tuple

import attr

from nodefilter.values import Kind, format_size, read_size

from .criteria import NOWHERE
from .explain import explain_choices, explain_ranks, explain_shortage
from .fit import Budget, Fit, GaveUp, Need
from .load import Demand, Load
from .same import label
from .search import Partial, Search, Situation
from .wish import Part, Wish, has_choices, uses_else, uses_same

# Steps for showing that a job can run at all, and for each attempt to do better than that.
SEARCH_BUDGET = 40_000
IMPROVEMENT_BUDGET = 10_000


@attr.frozen
class Plan:
    """`never` says why the job cannot run. Its `parts` then keep it waiting for vnodes to be added.

    If it `gave_up`, `never` says that instead, and proves nothing.
    """

    parts: Tuple[Part, ...]
    never: Optional[str] = None
    gave_up: bool = False
    startable: bool = False
    backlog: float = 0.0
    picks: Tuple[int, ...] = ()
    same: Dict[str, str] = attr.Factory(dict)
    demands: Tuple[Demand, ...] = ()
    in_queue: bool = True


def plan(wishes: Sequence[Wish], job_wide: Sequence[str], situation: Situation, hold_out: bool = False) -> Plan:
    """With `hold_out` only the earliest alternatives that could ever run are considered."""
    cluster = situation.cluster
    anywhere = attr.evolve(situation, queue=cluster.any_queue, load=Load.empty(cluster.inventory))
    if not has_choices(wishes, cluster):
        return _without_choices(wishes, anywhere)
    load = anywhere.load if situation.queue.reserved else situation.load
    situation = attr.evolve(situation, place=situation.place or situation.queue.place, load=load)
    try:
        search = Search(wishes, job_wide, situation)
        found = search.run(Budget(SEARCH_BUDGET), now=False, grouped=False)
        if found:
            return _improved(search, found, wishes, situation, hold_out)
        # Nothing suits the job's queue, but a later hook or a qmove may yet take it to another.
        search = Search(wishes, job_wide, anywhere)
        found = search.run(Budget(SEARCH_BUDGET), now=False, grouped=False)
        if found:
            return attr.evolve(_plan_of(search, found, anywhere), in_queue=False)
    except GaveUp:
        reason = f"the search for vnodes gave up at its limit of {SEARCH_BUDGET:,} steps"
        return _gave_up(wishes, f"{reason}. The job may be possible. Use fewer pbs.same, else or ranks.")
    if search.unsure:
        return _gave_up(
            wishes, "gave up on laying out the ranks beside the other chunks. Try place=scatter, or mpiprocs=."
        )
    return Plan(
        _parked(wishes, uses_same([wish.criteria for wish in wishes], cluster)), _why_never(search, wishes, anywhere)
    )


def assess(parts: Sequence[Part], wishes: Sequence[Wish], situation: Situation) -> Optional[Plan]:
    """How a binding stands now, or None if it cannot run in the job's queue."""
    cluster = situation.cluster
    search = Search([Wish(part.chunk, part.criteria) for part in parts], (), situation, bound=True)
    for now, grouped in _attempts(wishes, situation):
        with contextlib.suppress(GaveUp):
            found = search.run(Budget(SEARCH_BUDGET), now, grouped)
            if found:
                demands = tuple(search.demands(search.root))
                backlog = situation.load.pressure(demands, cluster.inventory).backlog
                return Plan(tuple(parts), startable=now, backlog=backlog, demands=demands)
    return None


def _attempts(wishes: Sequence[Wish], situation: Situation) -> Iterator[Tuple[bool, bool]]:
    """(now, grouped), best first. If a job could fit in one group, the scheduler waits for one."""
    criteria = [wish.criteria for wish in wishes]
    ranged = any(wish.ranks and wish.ranks.least < wish.ranks.most for wish in wishes)
    if not ranged and situation.queue.grouping(situation.place) and uses_same(criteria, situation.cluster):
        yield True, True
        # An alternative that can start outranks a later one that would fit in a group some day.
        if uses_else(criteria, situation.cluster):
            yield True, False
        yield False, True
    yield True, False
    yield False, False


def _improved(search: Search, possible: Partial, wishes: Sequence[Wish], situation: Situation, hold_out: bool) -> Plan:
    for now, grouped in _attempts(wishes, situation):
        with contextlib.suppress(GaveUp):
            found = (now or grouped) and search.run(
                Budget(IMPROVEMENT_BUDGET), now, grouped, possible.picks if hold_out else ()
            )
            if found:
                return _plan_of(search, found, situation, now)
    return _plan_of(search, possible, situation)


def _plan_of(search: Search, found: Partial, situation: Situation, startable: bool = False) -> Plan:
    search.unlimit()
    demands = tuple(search.demands(attr.evolve(found, masks=found.before_group or found.masks)))
    backlog = situation.load.pressure(demands, situation.cluster.inventory).backlog
    same = {
        label(same): format_size(read_size(text) or 0) if same.resource.kind is Kind.SIZE else text
        for same, text in found.values
    }
    return Plan(search.parts(found), None, False, startable, backlog, found.picks, same, demands)


def _without_choices(wishes: Sequence[Wish], situation: Situation) -> Plan:
    cluster = situation.cluster
    parts = tuple(Part(number, wish.chunk, wish.criteria) for number, wish in enumerate(wishes))
    needs = [need_of(part, situation) for part in parts]
    try:
        shortage = Fit(cluster.inventory, situation.place).shortage(needs)
    except GaveUp:
        shortage = None
    return Plan(parts, explain_shortage(wishes, shortage, situation) if shortage else None)


def need_of(part: Part, situation: Situation) -> Need:
    need = situation.cluster.need(part.chunk, situation.queue)
    return attr.evolve(need, eligible=need.eligible & situation.cluster.matched(part.criteria))


def _why_never(search: Search, wishes: Sequence[Wish], situation: Situation) -> str:
    search.unlimit()
    shortage = search.shortage(search.root)
    for number, wish in enumerate(wishes):
        room = search.spreader(search.root, number).room() if wish.ranks else None
        if wish.ranks and room is not None and room < wish.ranks.least:
            return explain_ranks(wishes, number, wish.ranks.least, room, situation)
    return explain_shortage(wishes, shortage, situation) if shortage else explain_choices(wishes, situation)


def _gave_up(wishes: Sequence[Wish], reason: str) -> Plan:
    return Plan(_parked(wishes, True), reason, gave_up=True)


def _parked(wishes: Sequence[Wish], unbound: bool) -> Tuple[Part, ...]:
    """Parts for a job with no binding. If starting on them could break the request, they match no vnode."""
    nowhere = (NOWHERE,) if unbound or any(wish.ranks for wish in wishes) else ()
    return tuple(
        Part(
            number,
            wish.ranks.chunk(wish.chunk, wish.ranks.least, 1) if wish.ranks else wish.chunk,
            attr.evolve(wish.criteria, picks=(0,) * len(wish.criteria.filters), bound=nowhere),
        )
        for number, wish in enumerate(wishes)
    )
