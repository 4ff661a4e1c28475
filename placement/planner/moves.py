"""Whether a waiting job should get another binding."""

from typing import Optional, Sequence, Tuple

from .chunks import ChunkSpec, PlannedChunk
from .plan import Plan

# A binding that cannot start either must be ahead by this many turnovers of its vnodes.
CLEARLY_SOONER = 1.0


def could_improve(specs: Sequence[ChunkSpec], current: Optional[Plan], eligible: bool) -> bool:
    """Whether planning again is worth its cost."""
    if current is None or (eligible and not current.startable):
        return True
    picks, ranks = _wantedness(specs, current.planned_chunks)
    return any(map(any, picks)) or -ranks < sum(spec.ranks.most for spec in specs if spec.ranks)


def should_move(specs: Sequence[ChunkSpec], current: Optional[Plan], best: Plan, eligible: bool, settled: bool) -> bool:
    """`current` is None if the job cannot run as it is bound. Only an `eligible` job could start at all.

    Estimates waver, so they move only a job that has `settled`: one whose binding has stood for a while.
    """
    if best.never:
        return False
    if current is None:
        return True
    spec, wanted = _wantedness(specs, current.planned_chunks), _wantedness(specs, best.planned_chunks)
    if best.startable:
        return wanted < spec or (eligible and not current.startable)
    sooner = best.backlog + CLEARLY_SOONER <= current.backlog and wanted[0] <= spec[0]
    fewer = wanted[1] > spec[1]
    return eligible and not current.startable and (fewer or (settled and sooner))


def _wantedness(
    specs: Sequence[ChunkSpec], planned_chunks: Sequence[PlannedChunk]
) -> Tuple[Tuple[Tuple[int, ...], ...], int]:
    """Lower is what the owner prefers: earlier alternatives, and then more ranks."""
    # A job-wide filter comes last in its criteria, and outranks the others.
    picks = {
        planned.source: tuple(max(0, pick) for pick in reversed(planned.filter.picks)) for planned in planned_chunks
    }
    ranks = sum(
        planned.chunk.count * int(planned.chunk.get("mpiprocs") or 0)
        for planned in planned_chunks
        if specs[planned.source].ranks
    )
    return tuple(picks.values()), -ranks
