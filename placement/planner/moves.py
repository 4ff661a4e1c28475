"""Whether a waiting job that we have bound should get another binding."""

from typing import Optional, Sequence, Tuple

import attr

from placement.capacity.cluster import Cluster
from placement.capacity.limits import summed
from placement.request.same import better_than
from placement.vnodes.bitset import count

from .chunks import ChunkSpec
from .gpus import is_off_gpus
from .plan import Plan

# A binding that cannot start either must save this share of the wait.
_CLEARLY_SOONER = 0.1
# Estimates waver. So a binding stands for this share of the wait that another offers, up to its job's `settling` time.
_STANDS_FOR = 0.25

Rank = Tuple[Tuple[int, ...], ...]


@attr.frozen
class Waiting:
    """A waiting job. `current` is how its binding stands, or None if it cannot run as it is bound.

    It `has_failed` if the scheduler did not start it where there seemed to be room. Only an `eligible` job could start
    at all. It has had its binding for `settled_for` seconds, and keeps it for up to `settling` against estimates.
    """

    specs: Sequence[ChunkSpec]
    current: Optional[Plan]
    has_failed: bool
    eligible: bool
    settled_for: int
    settling: int


def rank_of(found: Plan, cluster: Cluster) -> Rank:
    """Return a key that sorts plans in their owner's order of preference, where lower is preferred.

    It has the whole alternative, each spec's for `else`, and for each `pbs.highest` how many vnodes are better.
    """
    picks = {}
    better = {}
    for planned in found.planned_chunks:
        # A job-wide filter comes last among a chunk's, and outranks the others.
        picks[planned.source] = tuple(max(0, pick) for pick in reversed(planned.filter.picks))
        for same, text in cluster.bound_values(planned.filter):
            if same.is_ordered:
                better[same] = count(better_than(text, same, cluster.inventory))
    return ((found.alternative,), *picks.values(), tuple(better.values()))


def reason_to_move(job: Waiting, best: Plan, cluster: Cluster, now: int) -> Optional[str]:
    """Say why a waiting job should move to the `best` plan, or return None if it is to stay as it is."""
    current = job.current
    if current is None:
        return "it could not run as it was"
    if job.has_failed and best.startable:
        return "the scheduler did not start it where there seemed to be room"
    is_preferred = _preference(best, job.specs, cluster) < _preference(current, job.specs, cluster)
    is_stuck = job.eligible and not current.startable
    if best.startable and current.startable and best.preempts != current.preempts:
        return "another choice can start without preempting" if current.preempts else None
    if best.startable and is_stuck:
        return "another choice can start now"
    if best.startable:
        return "a choice that it prefers can start now" if is_preferred else None
    if not is_stuck:
        return None
    if rank_of(best, cluster) == rank_of(current, cluster) and _ranks(best, job.specs) < _ranks(current, job.specs):
        return "it waits for its least number of ranks"
    return "another choice is expected to start sooner" if _is_sooner(job, best, is_preferred, now) else None


def _is_sooner(job: Waiting, best: Plan, is_preferred: bool, now: int) -> bool:
    if best.start is None:
        return False
    if job.current is None or job.current.start is None:
        return True
    if job.settled_for < min(job.settling, _STANDS_FOR * (best.start - now)):
        return False
    if is_preferred:
        return best.start <= job.current.start
    return best.start - now < (1 - _CLEARLY_SOONER) * (job.current.start - now)


def _preference(found: Plan, specs: Sequence[ChunkSpec], cluster: Cluster) -> Tuple[Rank, bool, float]:
    may_take_gpus = not any(is_off_gpus(planned.filter) for planned in found.planned_chunks)
    return rank_of(found, cluster), may_take_gpus, -_ranks(found, specs)


def _ranks(found: Plan, specs: Sequence[ChunkSpec]) -> float:
    laid_out = [each.chunk for each in found.planned_chunks if each.source < len(specs) and specs[each.source].ranks]
    return summed(laid_out, "mpiprocs")
