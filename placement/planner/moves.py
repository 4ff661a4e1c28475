"""Whether a waiting job should get another binding."""

from typing import Optional, Sequence, Tuple

import attr

from placement.capacity.cluster import Cluster
from placement.capacity.timeline import HORIZON
from placement.request.same import better_than
from placement.vnodes.bitset import count

from .chunks import ChunkSpec
from .plan import Plan

# A binding that cannot start either must save this share of the wait.
_CLEARLY_SOONER = 0.1
# Estimates waver. So a binding stands for this share of the wait that another offers, up to its job's `settling` time.
_STANDS_FOR = 0.25


@attr.frozen
class Waiting:
    """A waiting job. `current` is how its binding stands, or None if it cannot run as it is bound.

    Only an `eligible` job could start at all. It has been bound so `since` that time.
    """

    specs: Sequence[ChunkSpec]
    current: Optional[Plan]
    eligible: bool
    since: int
    settling: int
    cluster: Cluster


@attr.frozen
class _Choices:
    """The ranks of a binding, and its `alternatives`, where lower is preferred.

    Those are the whole alternative, each spec's for `else`, and for each `pbs.highest` how many vnodes are better.
    """

    alternatives: Tuple[Tuple[int, ...], ...]
    ranks: int

    @classmethod
    def of(cls, found: Plan, specs: Sequence[ChunkSpec], cluster: Cluster) -> "_Choices":
        picks = {}
        better = {}
        ranks = 0
        for planned in found.planned_chunks:
            # A job-wide filter comes last among a chunk's, and outranks the others.
            picks[planned.source] = tuple(max(0, pick) for pick in reversed(planned.filter.picks))
            for same, text in cluster.bound_values(planned.filter):
                if same.is_ordered:
                    better[same] = count(better_than(text, same, cluster.inventory))
            if planned.source < len(specs) and specs[planned.source].ranks:
                ranks += planned.chunk.count * int(planned.chunk.get("mpiprocs") or 0)
        return cls(((found.alternative,), *picks.values(), tuple(better.values())), ranks)

    def is_preferred_to(self, other: "_Choices") -> bool:
        if self.alternatives != other.alternatives:
            return self.alternatives < other.alternatives
        return self.ranks > other.ranks


def could_improve(job: Waiting) -> bool:
    """Whether planning again is worth its cost."""
    if job.current is None:
        return True
    if job.eligible and (job.current.preempts or not job.current.startable):
        return True
    choices = _Choices.of(job.current, job.specs, job.cluster)
    has_later_alternative = any(any(picks) for picks in choices.alternatives)
    most_ranks = sum(spec.ranks.most for spec in job.specs if spec.ranks)
    return has_later_alternative or choices.ranks < most_ranks


def should_move(job: Waiting, best: Plan, now: int) -> bool:
    if best.never:
        return False
    if job.current is None:
        return True
    present = _Choices.of(job.current, job.specs, job.cluster)
    offered = _Choices.of(best, job.specs, job.cluster)
    is_stuck = job.eligible and not job.current.startable
    if best.startable:
        if best.preempts != job.current.preempts and job.current.startable:
            return job.current.preempts
        return is_stuck or offered.is_preferred_to(present)
    if not is_stuck:
        return False
    if best.start is None:
        return offered.alternatives == present.alternatives and offered.ranks < present.ranks
    wait = best.start - now
    if now - job.since < min(job.settling, _STANDS_FOR * wait):
        return False
    if job.current.start is None:
        return True
    present_wait = job.current.start - now
    if wait > HORIZON and offered.alternatives == present.alternatives and offered.ranks < present.ranks:
        return True
    if offered.is_preferred_to(present):
        return wait <= present_wait
    return wait < (1 - _CLEARLY_SOONER) * present_wait
