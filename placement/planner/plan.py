"""Planning a job: the best binding of its choices, or why there is none."""

import contextlib
from typing import Dict, Iterable, Iterator, List, Optional, Sequence, Tuple

import attr

from placement.capacity.fit import Budget, Fit, GaveUp, Need
from placement.capacity.load import Demand
from placement.request.chunk_filter import NOWHERE, ChunkFilter

from .chunks import ChunkSpec, PlannedChunk, has_choices, uses_else, uses_same
from .context import Context
from .never import short_of_room, why_never
from .ranks import keeps_ceiling
from .search import EVER, Goal, Partial, Search

# Steps for showing that a job can run at all, and for each attempt to do better than that.
SEARCH_BUDGET = 40_000
IMPROVEMENT_BUDGET = 10_000

_OUT_OF_STEPS = (
    f"the search for vnodes gave up at its limit of {SEARCH_BUDGET:,} steps. "
    "The job may be possible. Use fewer pbs.same, else or ranks."
)
_NO_LAYOUT = "gave up on laying out the ranks beside the other chunks. Try place=scatter, or mpiprocs=."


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
    demands: Tuple[Demand, ...] = ()


def plan(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, hold_out: bool = False) -> Plan:
    """On the vnodes of the job's queue. With `hold_out`, on the earliest alternatives that could ever run."""
    if not has_choices(specs, context.cluster):
        return _without_choices(specs, context)
    search = Search(specs, job_wide, context)
    goals = _goals(specs, context)
    if not hold_out:
        # The best kind of binding is usually to be had, and shows by itself that the job can run.
        best = _first_reached(search, [next(goals)], (), context)
        if best:
            return best
    try:
        found = search.run(Budget(SEARCH_BUDGET), EVER)
    except GaveUp:
        return _gave_up(specs, _OUT_OF_STEPS)
    if found:
        picks = found.picks if hold_out else ()
        return _first_reached(search, goals, picks, context) or _plan_of(search, found, context, startable=False)
    if search.unsure:
        return _gave_up(specs, _NO_LAYOUT)
    never = why_never(search, specs, context)
    return Plan(_parked(specs, unbound=uses_same(specs, context.cluster)), never.reason, never.specs)


def plan_on_arrival(
    specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, hold_out: bool
) -> Tuple[Plan, Context]:
    """A later hook or a qmove may yet take a job to another queue. So a refusal must hold in any of them."""
    if has_choices(specs, context.cluster):
        in_its_queue = plan(specs, job_wide, context, hold_out)
        if not in_its_queue.never or in_its_queue.gave_up:
            return in_its_queue, context
    anywhere = context.in_any_queue()
    return plan(specs, job_wide, anywhere, hold_out), anywhere


def assess(planned_chunks: Sequence[PlannedChunk], specs: Sequence[ChunkSpec], context: Context) -> Optional[Plan]:
    """How a binding stands now, or None if it cannot run in the job's queue."""
    if not _keeps_ceilings(planned_chunks, specs, context):
        return None
    as_bound = [ChunkSpec(planned.chunk, planned.filter) for planned in planned_chunks]
    search = Search(as_bound, (), context, bound=True)
    for goal in _goals(specs, context):
        with contextlib.suppress(GaveUp):
            if search.run(Budget(SEARCH_BUDGET), goal):
                demands = tuple(search.demands(search.root))
                backlog = context.load.pressure(demands, context.cluster.inventory).backlog
                return Plan(tuple(planned_chunks), startable=goal.at_once, backlog=backlog, demands=demands)
    return None


def need_of(planned: PlannedChunk, context: Context) -> Need:
    return context.cluster.need(planned.chunk, context.queue).within(context.cluster.matched(planned.filter))


def _keeps_ceilings(planned_chunks: Sequence[PlannedChunk], specs: Sequence[ChunkSpec], context: Context) -> bool:
    """A qalter or a qmove may have changed `place`. Chunks of different shapes never share a host."""
    alike: Dict[Tuple[int, ChunkFilter], List[PlannedChunk]] = {}
    for planned in planned_chunks:
        alike.setdefault((planned.source, planned.filter), []).append(planned)
    for (source, _), own in alike.items():
        ranks = specs[source].ranks
        if ranks and not keeps_ceiling([each.chunk for each in own], ranks, need_of(own[0], context).eligible, context):
            return False
    return True


def _goals(specs: Sequence[ChunkSpec], context: Context) -> Iterator[Goal]:
    """Best first. If a job could fit in one group, the scheduler waits for one."""
    if _could_suit_a_group(specs, context):
        yield Goal(at_once=True, in_a_group=True)
        # An alternative that can start outranks a later one that would fit in a group some day.
        if uses_else(specs, context.cluster):
            yield Goal(at_once=True)
        yield Goal(in_a_group=True)
    yield Goal(at_once=True)
    yield EVER


def _could_suit_a_group(specs: Sequence[ChunkSpec], context: Context) -> bool:
    has_range = any(spec.ranks and spec.ranks.least < spec.ranks.most for spec in specs)
    if has_range or not context.groups:
        return False
    return uses_same(specs, context.cluster) or not has_choices(specs, context.cluster)


def _first_reached(search: Search, goals: Iterable[Goal], picks: Tuple[int, ...], context: Context) -> Optional[Plan]:
    """For the first of the goals that is better than `EVER`, and can be reached."""
    for goal in goals:
        if goal == EVER:
            continue
        with contextlib.suppress(GaveUp):
            found = search.run(Budget(IMPROVEMENT_BUDGET), goal, picks)
            if found:
                return _plan_of(search, found, context, startable=goal.at_once)
    return None


def _plan_of(search: Search, found: Partial, context: Context, startable: bool) -> Plan:
    search.unlimit()
    ungrouped = attr.evolve(found, open_to=found.before_group or found.open_to)
    demands = tuple(search.demands(ungrouped))
    backlog = context.load.pressure(demands, context.cluster.inventory).backlog
    return Plan(search.planned_chunks(found), startable=startable, backlog=backlog, demands=demands)


def _without_choices(specs: Sequence[ChunkSpec], context: Context) -> Plan:
    planned_chunks = tuple(PlannedChunk(number, spec.chunk, spec.filter) for number, spec in enumerate(specs))
    # A select may have a thousand specs that are all alike.
    alike = dict(zip(specs, planned_chunks))
    needs = {spec: need_of(planned, context) for spec, planned in alike.items()}
    try:
        shortage = Fit(context.cluster.inventory, context.place).shortage([needs[spec] for spec in specs])
    except GaveUp:
        shortage = None
    if shortage is None:
        return Plan(planned_chunks)
    never = short_of_room(specs, shortage, context)
    return Plan(planned_chunks, never.reason, never.specs)


def _gave_up(specs: Sequence[ChunkSpec], reason: str) -> Plan:
    return Plan(_parked(specs, unbound=True), reason, gave_up=True)


def _parked(specs: Sequence[ChunkSpec], unbound: bool) -> Tuple[PlannedChunk, ...]:
    """Chunks for a job with no binding. If starting on them could break the request, they match no vnode."""
    must_not_start = unbound or any(spec.ranks for spec in specs)
    bound = (NOWHERE,) if must_not_start else ()
    parked = []
    for number, spec in enumerate(specs):
        chunk = spec.ranks.chunk(spec.chunk, spec.ranks.least, 1) if spec.ranks else spec.chunk
        first_alternatives = (0,) * len(spec.filter.filters)
        parked.append(PlannedChunk(number, chunk, attr.evolve(spec.filter, picks=first_alternatives, bound=bound)))
    return tuple(parked)
