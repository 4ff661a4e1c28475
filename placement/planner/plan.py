"""Planning a job: the best binding of its choices, or why there is none."""

import contextlib
import itertools
from typing import Dict, Iterable, Iterator, List, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Rule
from placement.capacity.fit import STEP_BUDGET, Budget, GaveUp, Need
from placement.capacity.load import Load
from placement.capacity.packing import shortage
from placement.request.chunk_filter import NOWHERE, ChunkFilter

from .chunks import ChunkSpec, PlannedChunk, has_choices, has_preferences, rules_used, unbound, uses_same
from .context import Context
from .defaults import contested, default_in_the_way, need_of, without_defaults
from .never import Obstacle, short_of_room, why_never
from .partial import EVER, Goal, Partial
from .ranks import keeps_ceiling
from .search import Search
from .soonest import soonest

# Steps for showing that a job can run at all.
SEARCH_BUDGET = 40_000
# And for looking up all of one job's starts in the calendar.
CALENDAR_BUDGET = 20_000

_OUT_OF_STEPS = (
    f"the search for vnodes gave up at its limit of {SEARCH_BUDGET:,} steps. "
    "The job may be possible. Use fewer pbs.same, else or ranks."
)
_NO_VALUES = "gave up on finding values for pbs.distinct beside its other chunks. The job may be possible."


@attr.frozen
class Plan:
    """A job's binding with its chunks, or the reason why it has none.

    `never` says why the job cannot run, and `short` which specs are to blame. Its chunks then keep it waiting.

    If it `gave_up`, `never` says that instead, and proves nothing. Otherwise the job has these `needs` from the time
    `start`, which is None if there is no telling. If it is `startable` that is now, though it may be only because it
    `preempts`. For a job with `select2`, `alternative` counts from 0. If it is `unsure_of_now`, the search for room at
    once gave up, so the job may be able to start though it is not `startable`.
    """

    planned_chunks: Tuple[PlannedChunk, ...]
    never: Optional[str] = None
    short: Tuple[int, ...] = ()
    gave_up: bool = False
    startable: bool = False
    preempts: bool = False
    start: Optional[int] = None
    needs: Tuple[Need, ...] = ()
    alternative: int = 0
    unsure_of_now: bool = False


def plan(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, hold_out: bool = False) -> Plan:
    """Find the job's best binding on the vnodes of its queue, or say why there is none.

    With `hold_out`, it keeps to the earliest alternatives that could ever run, and to one shape if that could.
    """
    found = _plan(specs, job_wide, context, hold_out)
    names = contested(specs, context) if found.never else set()
    if names and not _plan(specs, job_wide, without_defaults(names, context), hold_out=False).never:
        return attr.evolve(found, never=Obstacle(default_in_the_way(names, context)).reason)
    return found


def plan_at_once(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context) -> Optional[Plan]:
    """The best binding that can start the job now, or None. It costs far less than `plan`, as it reads no calendar."""
    search = Search(specs, job_wide, context)
    for goal in _goals(specs, context):
        found = None if goal == EVER else search.attempt(goal)
        if found:
            return _plan_of(search, found, goal) if goal.at_once else None
    return None


def could_ever_run(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context) -> bool:
    """Tell quickly whether the job could run on an idle cluster. In doubt it says no."""
    if not has_choices(specs, context.cluster):
        return not _without_choices(specs, context).never
    return Search(specs, job_wide, context).attempt(EVER) is not None


def _plan(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, hold_out: bool) -> Plan:
    if not has_choices(specs, context.cluster):
        return _without_choices(specs, context)
    search = Search(specs, job_wide, context)
    goals = list(_goals(specs, context))
    if not hold_out:
        # A binding that starts at once is usually to be had, and shows by itself that the job can run.
        at_once = list(itertools.takewhile(lambda goal: goal.at_once, goals))
        best = _first_reached(search, at_once)
        if best:
            return best
        goals = goals[len(at_once) :]
    try:
        found = next(search.bindings(EVER, search.root, SEARCH_BUDGET), None)
    except GaveUp:
        return _gave_up(specs, _OUT_OF_STEPS)
    if found:
        if hold_out:
            mixed = search.must_mix(found)
            held = (attr.evolve(goal, picks=found.picks, values=found.values, mixed=mixed) for goal in goals)
            goals = list(dict.fromkeys(held))
        return _first_reached(search, goals) or _plan_of(search, found, EVER)
    if search.unsure:
        return _gave_up(specs, _NO_VALUES)
    never = why_never(search)
    return Plan(_parked(specs, uses_same(specs, context.cluster)), never.reason, never.specs)


def assess(planned_chunks: Sequence[PlannedChunk], specs: Sequence[ChunkSpec], context: Context) -> Optional[Plan]:
    """How a binding stands now, or None if it cannot run in the job's queue."""
    if not _keeps_ceilings(planned_chunks, specs, context):
        return None
    as_bound = [ChunkSpec(planned.chunk, planned.filter) for planned in planned_chunks]
    search = Search(as_bound, (), attr.evolve(context, tried=frozenset()), bound=True)
    found = _first_reached(search, _goals(specs, context))
    return attr.evolve(found, planned_chunks=tuple(planned_chunks)) if found else None


def with_room_taken(found: Plan, context: Context) -> Load:
    """The load that later jobs find, once this one has started."""
    with contextlib.suppress(GaveUp):
        return attr.evolve(context.load, calendar=context.outlook(Budget(CALENDAR_BUDGET)).holding(found.needs))
    return context.load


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
    ways_at_once = [False, True] if context.preemptible else [False]
    at_once = [Goal(at_once=True, preempting=preempting) for preempting in ways_at_once]
    if any(spec.has_layout for spec in specs):
        # The owner's own order of preference outranks ours for one shape.
        ways_to_mix = [True] if has_preferences(specs, context.cluster) else [False, True]
        at_once = [attr.evolve(goal, mixed=mixed) for goal in at_once for mixed in ways_to_mix]
    if _could_suit_a_group(specs, context):
        for goal in at_once:
            yield attr.evolve(goal, in_a_group=True)
            # An alternative that can start outranks a later one that would fit in a group some day.
            if has_preferences(specs, context.cluster):
                yield goal
        yield Goal(in_a_group=True)
    yield from at_once
    yield EVER


def _could_suit_a_group(specs: Sequence[ChunkSpec], context: Context) -> bool:
    has_range = any(spec.ranks and spec.ranks.least < spec.ranks.most for spec in specs)
    if has_range or not context.groups or Rule.DISTINCT in rules_used(specs, context.cluster):
        return False
    return uses_same(specs, context.cluster) or not has_choices(specs, context.cluster)


def _first_reached(search: Search, goals: Iterable[Goal]) -> Optional[Plan]:
    for goal in goals:
        if goal.at_once:
            found = search.attempt(goal)
        else:
            found = soonest(search, goal, search.root, search.context.outlook(Budget(CALENDAR_BUDGET)))
        if found:
            return _plan_of(search, found, goal)
    return None


def _plan_of(search: Search, found: Partial, goal: Goal) -> Plan:
    # The budget of the search may have run out.
    search.begin(goal, Budget())
    return Plan(
        search.planned_chunks(found),
        startable=goal.at_once,
        preempts=goal.preempting,
        start=search.context.run.now if goal.at_once else found.start,
        needs=tuple(search.needs(found)),
        unsure_of_now=search.unsure_of_now and not goal.at_once,
    )


def _without_choices(specs: Sequence[ChunkSpec], context: Context) -> Plan:
    planned_chunks = unbound(specs)
    # A select may have a thousand specs that are all alike.
    alike = dict(zip(specs, planned_chunks))
    needs = {spec: need_of(planned, context) for spec, planned in alike.items()}
    try:
        found = shortage(context.cluster.inventory, context.place, [needs[spec] for spec in specs], Budget(STEP_BUDGET))
    except GaveUp:
        found = None
    if found is None:
        return Plan(planned_chunks)
    never = short_of_room(specs, found, context)
    return Plan(planned_chunks, never.reason, never.specs)


def _gave_up(specs: Sequence[ChunkSpec], reason: str) -> Plan:
    return Plan(_parked(specs, lacks_values=True), reason, gave_up=True)


def _parked(specs: Sequence[ChunkSpec], lacks_values: bool) -> Tuple[PlannedChunk, ...]:
    """Chunks for a job with no binding. If starting on them could break the request, they match no vnode."""
    must_not_start = lacks_values or any(spec.has_layout for spec in specs)
    bound = (NOWHERE,) if must_not_start else ()
    parked = []
    for number, spec in enumerate(specs):
        chunk = spec.ranks.chunk(spec.chunk, spec.ranks.least, 1) if spec.ranks else spec.chunk
        first_alternatives = (0,) * len(spec.filter.filters)
        parked.append(PlannedChunk(number, chunk, attr.evolve(spec.filter, picks=first_alternatives, bound=bound)))
    return tuple(parked)
