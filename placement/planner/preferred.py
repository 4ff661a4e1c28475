"""The binding that a job prefers: by its owner's order first, and then off the vnodes with GPUs."""

import contextlib
import itertools
from typing import Sequence, Tuple

from placement.capacity.fit import GaveUp

from .chunks import ChunkSpec, PlannedChunk, binding_key, has_choices, has_preferences
from .context import Context
from .gpus import off_gpus
from .moves import rank_of
from .partial import EVER, Goal
from .plan import Plan, assess, plan
from .search import Search


def first_to_start(
    specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, hold_out: bool = False
) -> Plan:
    """Like `plan`, but it also says when a job without choices would start."""
    found = plan(specs, job_wide, context, hold_out)
    if found.never or has_choices(specs, context.cluster) or binding_key(found.planned_chunks) in context.tried:
        return found
    return assess(found.planned_chunks, specs, context) or found


def best_binding(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context, hold_out: bool) -> Plan:
    """Plan the job off the vnodes with GPUs, unless those start it sooner or without preempting, or are preferred."""
    cluster = context.cluster
    narrowed = off_gpus(specs, context)
    spared = first_to_start(narrowed, job_wide, context, hold_out)
    is_good_enough = not spared.never and (hold_out or has_room(spared))
    if narrowed == tuple(specs) or (is_good_enough and not has_preferences(specs, cluster)):
        return spared
    best = first_to_start(specs, job_wide, context, hold_out)
    if spared.never or best.never or rank_of(best, cluster) < rank_of(spared, cluster):
        return best
    if hold_out:
        return spared
    is_sooner = best.start is not None and (spared.start is None or best.start < spared.start)
    return best if is_sooner or (has_room(best) and not has_room(spared)) else spared


def has_room(found: Plan) -> bool:
    """Whether the job can start now, without preempting another."""
    return found.startable and not found.preempts


def only_binding(specs: Sequence[ChunkSpec], job_wide: Sequence[str], context: Context) -> Tuple[PlannedChunk, ...]:
    """What the scheduler must choose, as nothing else has room now, or could ever. Empty if it has a choice."""
    search = Search(specs, job_wide, context)
    with contextlib.suppress(GaveUp):
        for goal in (Goal(at_once=True), EVER):
            found = list(itertools.islice(search.bindings(goal, search.root), 2))
            if found:
                return search.planned_chunks(found[0]) if len(found) == 1 else ()
    return ()
