"""Planning a job: the best binding of its choices, or why there is none."""

import contextlib
from typing import Dict, Iterable, Iterator, Optional, Sequence, Tuple

import attr

from nodefilter.errors import plural

from .criteria import NOWHERE
from .fit import Budget, Fit, GaveUp, Need, Shortage, arrangement
from .load import Demand
from .same import label, shown_value
from .search import Partial, Search, Situation
from .wish import Part, Wish, has_choices, uses_else, uses_same

# Steps for showing that a job can run at all, and for each attempt to do better than that.
SEARCH_BUDGET = 40_000
IMPROVEMENT_BUDGET = 10_000

_NEVER = "the job can never run: "
_MEANINGS = {
    "free": "",
    "scatter": ", one to a host (place=scatter)",
    "vscatter": ", one to a vnode (place=vscatter)",
    "pack": " on one host (place=pack)",
}


@attr.frozen
class Plan:
    """`never` says why the job cannot run, and `short` which wishes are to blame. Its `parts` then keep it waiting.

    If it `gave_up`, `never` says that instead, and proves nothing.
    """

    parts: Tuple[Part, ...]
    never: Optional[str] = None
    short: Tuple[int, ...] = ()
    gave_up: bool = False
    startable: bool = False
    backlog: float = 0.0
    same: Dict[str, str] = attr.Factory(dict)
    demands: Tuple[Demand, ...] = ()


def plan(wishes: Sequence[Wish], job_wide: Sequence[str], situation: Situation, hold_out: bool = False) -> Plan:
    """On the vnodes of the job's queue. With `hold_out`, on the earliest alternatives that could ever run."""
    if not has_choices(wishes, situation.cluster):
        return _without_choices(wishes, situation)
    search, attempts = Search(wishes, job_wide, situation), _attempts(wishes, situation)
    # The best kind of binding is usually to be had, and shows by itself that the job can run.
    best = None if hold_out else _improved(search, [next(attempts)], (), situation)
    if best:
        return best
    try:
        found = search.run(Budget(SEARCH_BUDGET), now=False, grouped=False)
    except GaveUp:
        reason = f"the search for vnodes gave up at its limit of {SEARCH_BUDGET:,} steps"
        return _gave_up(wishes, f"{reason}. The job may be possible. Use fewer pbs.same, else or ranks.")
    if found:
        improved = _improved(search, attempts, found.picks if hold_out else (), situation)
        return improved or _plan_of(search, found, situation)
    if search.unsure:
        return _gave_up(
            wishes, "gave up on laying out the ranks beside the other chunks. Try place=scatter, or mpiprocs=."
        )
    never, short = _why_never(search, wishes, situation)
    return Plan(_parked(wishes, uses_same([wish.criteria for wish in wishes], situation.cluster)), never, short)


def plan_on_arrival(
    wishes: Sequence[Wish], job_wide: Sequence[str], situation: Situation, hold_out: bool
) -> Tuple[Plan, Situation]:
    """A later hook or a qmove may yet take a job to another queue. So a refusal must hold in any of them."""
    cluster = situation.cluster
    if has_choices(wishes, cluster):
        planned = plan(wishes, job_wide, situation, hold_out)
        if not planned.never or planned.gave_up:
            return planned, situation
    anywhere = attr.evolve(situation, queue=cluster.any_queue, place=situation.own_place)
    return plan(wishes, job_wide, anywhere, hold_out), anywhere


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
    suited = uses_same(criteria, situation.cluster) or not has_choices(wishes, situation.cluster)
    if suited and not ranged and situation.queue.grouping(situation.place):
        yield True, True
        # An alternative that can start outranks a later one that would fit in a group some day.
        if uses_else(criteria, situation.cluster):
            yield True, False
        yield False, True
    yield True, False
    yield False, False


def _improved(
    search: Search, attempts: Iterable[Tuple[bool, bool]], picks: Tuple[int, ...], situation: Situation
) -> Optional[Plan]:
    for now, grouped in attempts:
        with contextlib.suppress(GaveUp):
            found = (now or grouped) and search.run(Budget(IMPROVEMENT_BUDGET), now, grouped, picks)
            if found:
                return _plan_of(search, found, situation, now)
    return None


def _plan_of(search: Search, found: Partial, situation: Situation, startable: bool = False) -> Plan:
    search.unlimit()
    demands = tuple(search.demands(attr.evolve(found, masks=found.before_group or found.masks)))
    backlog = situation.load.pressure(demands, situation.cluster.inventory).backlog
    same = {label(same): shown_value(same, text) for same, text in found.values}
    return Plan(search.parts(found), startable=startable, backlog=backlog, same=same, demands=demands)


def _without_choices(wishes: Sequence[Wish], situation: Situation) -> Plan:
    parts = tuple(Part(number, wish.chunk, wish.criteria) for number, wish in enumerate(wishes))
    alike = {wish: need_of(part, situation) for wish, part in dict(zip(wishes, parts)).items()}
    needs = [alike[wish] for wish in wishes]
    try:
        shortage = Fit(situation.cluster.inventory, situation.place).shortage(needs)
    except GaveUp:
        shortage = None
    return Plan(parts, _shortage(wishes, shortage, situation), shortage.needs) if shortage else Plan(parts)


def need_of(part: Part, situation: Situation) -> Need:
    need = situation.cluster.need(part.chunk, situation.queue)
    return Need(need.count, need.eligible & situation.cluster.matched(part.criteria), need.amounts)


def _shortage(wishes: Sequence[Wish], shortage: Shortage, situation: Situation) -> str:
    short = [wishes[number] for number in shortage.needs]
    how, matched = _MEANINGS[arrangement(situation.place)], situation.cluster.matched(short[0].criteria)
    if not matched & situation.queue.vnodes:
        return f"{_NEVER}no vnode {f'of the queue {situation.queue.name} ' if matched else ''}matches."
    if shortage.room is None or any(wish.ranks for wish in short):
        return f"{_NEVER}these chunks need the same vnodes, and do not fit together{how}."
    if shortage.room == 0:
        return f"{_NEVER}no host has what one chunk asks for."
    asked = plural(sum(wish.chunk.count for wish in short), "chunk")
    return f"{_NEVER}it asks for {asked}, and there is room for {shortage.room:,}{how}."


def _why_never(search: Search, wishes: Sequence[Wish], situation: Situation) -> Tuple[str, Tuple[int, ...]]:
    search.unlimit()
    how = _MEANINGS[arrangement(situation.place)]
    for number, wish in enumerate(wishes):
        room = search.spreader(search.root, number).room() if wish.ranks else None
        if wish.ranks and room is not None and room < wish.ranks.least:
            packed = how if arrangement(situation.place) == "pack" else ""
            return f"{_NEVER}it asks for {plural(wish.ranks.least, 'rank')}, and there is room for {room:,}{packed}.", (
                number,
            )
    shortage = search.shortage(search.root)
    if shortage:
        return _shortage(wishes, shortage, situation), shortage.needs
    criteria = [wish.criteria for wish in wishes]
    uses = {"one value of pbs.same": uses_same, "one alternative": uses_else}
    limits = " and ".join(name for name, used in uses.items() if used(criteria, situation.cluster))
    return f"{_NEVER}the chunks do not all fit{f' on any {limits}' if limits else ''}{how}.", ()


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
