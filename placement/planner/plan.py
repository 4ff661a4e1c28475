"""Planning a job: the best binding of its choices, or why there is none."""

import contextlib
from typing import Dict, Iterable, Iterator, Optional, Sequence, Tuple

import attr

from nodefilter.errors import plural
from placement.capacity.fit import Budget, Fit, GaveUp, Need, Shortage, arrangement
from placement.capacity.load import Demand
from placement.request.chunk_filter import NOWHERE
from placement.request.same import label, shown_value

from .chunks import ChunkSpec, PlannedChunk, has_choices, uses_else, uses_same
from .search import Context, Partial, Search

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
    """`never` says why the job cannot run, and `short` which specs are to blame. Its chunks then keep it waiting.

    If it `gave_up`, `never` says that instead, and proves nothing.
    """

    planned_chunks: Tuple[PlannedChunk, ...]
    never: Optional[str] = None
    short: Tuple[int, ...] = ()
    gave_up: bool = False
    startable: bool = False
    backlog: float = 0.0
    same: Dict[str, str] = attr.Factory(dict)
    demands: Tuple[Demand, ...] = ()


def plan(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, hold_out: bool = False) -> Plan:
    """On the vnodes of the job's queue. With `hold_out`, on the earliest alternatives that could ever run."""
    if not has_choices(specs, context.cluster):
        return _without_choices(specs, context)
    search, attempts = Search(specs, job_wide, context), _attempts(specs, context)
    # The best kind of binding is usually to be had, and shows by itself that the job can run.
    best = None if hold_out else _improved(search, [next(attempts)], (), context)
    if best:
        return best
    try:
        found = search.run(Budget(SEARCH_BUDGET), now=False, grouped=False)
    except GaveUp:
        reason = f"the search for vnodes gave up at its limit of {SEARCH_BUDGET:,} steps"
        return _gave_up(specs, f"{reason}. The job may be possible. Use fewer pbs.same, else or ranks.")
    if found:
        improved = _improved(search, attempts, found.picks if hold_out else (), context)
        return improved or _plan_of(search, found, context)
    if search.unsure:
        return _gave_up(
            specs, "gave up on laying out the ranks beside the other chunks. Try place=scatter, or mpiprocs=."
        )
    never, short = _why_never(search, specs, context)
    return Plan(_parked(specs, uses_same([spec.filter for spec in specs], context.cluster)), never, short)


def plan_on_arrival(
    specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, hold_out: bool
) -> Tuple[Plan, Context]:
    """A later hook or a qmove may yet take a job to another queue. So a refusal must hold in any of them."""
    cluster = context.cluster
    if has_choices(specs, cluster):
        planned = plan(specs, job_wide, context, hold_out)
        if not planned.never or planned.gave_up:
            return planned, context
    anywhere = attr.evolve(context, queue=cluster.any_queue, place=context.own_place)
    return plan(specs, job_wide, anywhere, hold_out), anywhere


def assess(planned_chunks: Sequence[PlannedChunk], specs: Sequence[ChunkSpec], context: Context) -> Optional[Plan]:
    """How a binding stands now, or None if it cannot run in the job's queue."""
    cluster = context.cluster
    search = Search([ChunkSpec(planned.chunk, planned.filter) for planned in planned_chunks], (), context, bound=True)
    for now, grouped in _attempts(specs, context):
        with contextlib.suppress(GaveUp):
            found = search.run(Budget(SEARCH_BUDGET), now, grouped)
            if found:
                demands = tuple(search.demands(search.root))
                backlog = context.load.pressure(demands, cluster.inventory).backlog
                return Plan(tuple(planned_chunks), startable=now, backlog=backlog, demands=demands)
    return None


def _attempts(specs: Sequence[ChunkSpec], context: Context) -> Iterator[Tuple[bool, bool]]:
    """(now, grouped), best first. If a job could fit in one group, the scheduler waits for one."""
    chunk_filter = [spec.filter for spec in specs]
    ranged = any(spec.ranks and spec.ranks.least < spec.ranks.most for spec in specs)
    suited = uses_same(chunk_filter, context.cluster) or not has_choices(specs, context.cluster)
    if suited and not ranged and context.queue.grouping(context.place):
        yield True, True
        # An alternative that can start outranks a later one that would fit in a group some day.
        if uses_else(chunk_filter, context.cluster):
            yield True, False
        yield False, True
    yield True, False
    yield False, False


def _improved(
    search: Search, attempts: Iterable[Tuple[bool, bool]], picks: Tuple[int, ...], context: Context
) -> Optional[Plan]:
    for now, grouped in attempts:
        with contextlib.suppress(GaveUp):
            found = (now or grouped) and search.run(Budget(IMPROVEMENT_BUDGET), now, grouped, picks)
            if found:
                return _plan_of(search, found, context, now)
    return None


def _plan_of(search: Search, found: Partial, context: Context, startable: bool = False) -> Plan:
    search.unlimit()
    demands = tuple(search.demands(attr.evolve(found, masks=found.before_group or found.masks)))
    backlog = context.load.pressure(demands, context.cluster.inventory).backlog
    same = {label(same): shown_value(same, text) for same, text in found.values}
    return Plan(search.planned_chunks(found), startable=startable, backlog=backlog, same=same, demands=demands)


def _without_choices(specs: Sequence[ChunkSpec], context: Context) -> Plan:
    planned_chunks = tuple(PlannedChunk(number, spec.chunk, spec.filter) for number, spec in enumerate(specs))
    alike = {spec: need_of(planned, context) for spec, planned in dict(zip(specs, planned_chunks)).items()}
    needs = [alike[spec] for spec in specs]
    try:
        shortage = Fit(context.cluster.inventory, context.place).shortage(needs)
    except GaveUp:
        shortage = None
    return (
        Plan(planned_chunks, _shortage(specs, shortage, context), shortage.needs) if shortage else Plan(planned_chunks)
    )


def need_of(planned: PlannedChunk, context: Context) -> Need:
    need = context.cluster.need(planned.chunk, context.queue)
    return Need(need.count, need.eligible & context.cluster.matched(planned.filter), need.amounts)


def _shortage(specs: Sequence[ChunkSpec], shortage: Shortage, context: Context) -> str:
    short = [specs[number] for number in shortage.needs]
    how, matched = _MEANINGS[arrangement(context.place)], context.cluster.matched(short[0].filter)
    if not matched & context.queue.vnodes:
        return f"{_NEVER}no vnode {f'of the queue {context.queue.name} ' if matched else ''}matches."
    if shortage.room is None or any(spec.ranks for spec in short):
        return f"{_NEVER}these chunks need the same vnodes, and do not fit together{how}."
    if shortage.room == 0:
        return f"{_NEVER}no host has what one chunk asks for."
    asked = plural(sum(spec.chunk.count for spec in short), "chunk")
    return f"{_NEVER}it asks for {asked}, and there is room for {shortage.room:,}{how}."


def _why_never(search: Search, specs: Sequence[ChunkSpec], context: Context) -> Tuple[str, Tuple[int, ...]]:
    search.unlimit()
    how = _MEANINGS[arrangement(context.place)]
    for number, spec in enumerate(specs):
        room = search.spreader(search.root, number).room() if spec.ranks else None
        if spec.ranks and room is not None and room < spec.ranks.least:
            packed = how if arrangement(context.place) == "pack" else ""
            return f"{_NEVER}it asks for {plural(spec.ranks.least, 'rank')}, and there is room for {room:,}{packed}.", (
                number,
            )
    shortage = search.shortage(search.root)
    if shortage:
        return _shortage(specs, shortage, context), shortage.needs
    chunk_filter = [spec.filter for spec in specs]
    uses = {"one value of pbs.same": uses_same, "one alternative": uses_else}
    limits = " and ".join(name for name, used in uses.items() if used(chunk_filter, context.cluster))
    return f"{_NEVER}the chunks do not all fit{f' on any {limits}' if limits else ''}{how}.", ()


def _gave_up(specs: Sequence[ChunkSpec], reason: str) -> Plan:
    return Plan(_parked(specs, True), reason, gave_up=True)


def _parked(specs: Sequence[ChunkSpec], unbound: bool) -> Tuple[PlannedChunk, ...]:
    """Parts for a job with no binding. If starting on them could break the request, they match no vnode."""
    nowhere = (NOWHERE,) if unbound or any(spec.ranks for spec in specs) else ()
    return tuple(
        PlannedChunk(
            number,
            spec.ranks.chunk(spec.chunk, spec.ranks.least, 1) if spec.ranks else spec.chunk,
            attr.evolve(spec.filter, picks=(0,) * len(spec.filter.filters), bound=nowhere),
        )
        for number, spec in enumerate(specs)
    )
