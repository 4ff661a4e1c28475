"""Whether a waiting job should get another binding."""

from typing import Optional, Sequence, Tuple

from .plan import Plan
from .wish import Part, Wish

# A binding that cannot start either must be ahead by this many turnovers of its vnodes.
CLEARLY_SOONER = 1.0


def could_improve(wishes: Sequence[Wish], current: Optional[Plan], eligible: bool) -> bool:
    """Whether planning again is worth its cost."""
    if current is None or (eligible and not current.startable):
        return True
    picks, ranks = _wantedness(wishes, current.parts)
    return any(map(any, picks)) or -ranks < sum(wish.ranks.most for wish in wishes if wish.ranks)


def should_move(wishes: Sequence[Wish], current: Optional[Plan], best: Plan, eligible: bool, settled: bool) -> bool:
    """`current` is None if the job cannot run as it is bound. Only an `eligible` job could start at all.

    Estimates waver, so they move only a job that has `settled`: one whose binding has stood for a while.
    """
    if best.never:
        return False
    if current is None:
        return True
    wish, wanted = _wantedness(wishes, current.parts), _wantedness(wishes, best.parts)
    if best.startable:
        return wanted < wish or (eligible and not current.startable)
    sooner = best.backlog + CLEARLY_SOONER <= current.backlog and wanted[0] <= wish[0]
    fewer = wanted[1] > wish[1]
    return eligible and not current.startable and (fewer or (settled and sooner))


def _wantedness(wishes: Sequence[Wish], parts: Sequence[Part]) -> Tuple[Tuple[Tuple[int, ...], ...], int]:
    """Lower is what the owner prefers: earlier alternatives, and then more ranks."""
    # A job-wide filter comes last in its criteria, and outranks the others.
    picks = {part.source: tuple(max(0, pick) for pick in reversed(part.criteria.picks)) for part in parts}
    ranks = sum(part.chunk.count * int(part.chunk.get("mpiprocs") or 0) for part in parts if wishes[part.source].ranks)
    return tuple(picks.values()), -ranks
