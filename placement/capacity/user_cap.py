"""How many cores one user may have running, given what everybody wants."""

from typing import Dict, Iterable, Mapping, Optional, Sequence

import attr

# A smaller change than this share of the cluster is not worth making.
_STEP = 0.05


@attr.frozen
class CapRules:
    """The site's settings for the user cap: whether it is on, and its bounds in percent of the cluster's cores."""

    enabled: bool = False
    floor_percent: int = 25
    ceiling_percent: int = 90


@attr.frozen
class Use:
    """A job, or the subjobs of an array: how many of them run and wait, and the cores of each."""

    user: str
    cores: int
    running: int
    waiting: int


@attr.frozen
class PresentCap:
    """The cap that we have set, if any. It has `settled` once it has stood for a while."""

    cores: Optional[int]
    settled: bool


def next_cap(rules: CapRules, total: int, uses: Iterable[Use], named: Mapping[str, int], cap: PresentCap) -> int:
    """Return how many of the `total` cores one user may now have running.

    `named` has the users with limits of their own. The cap falls at once, and rises only once it has settled. Here two
    users each want the whole cluster, so each gets half:

    >>> uses = [Use("ann", cores=1, running=900, waiting=100), Use("bob", cores=1, running=0, waiting=1000)]
    >>> next_cap(CapRules(), 1000, uses, {}, PresentCap(900, settled=False))
    500
    """
    present = cap.cores
    floor, ceiling = (max(1, total * percent // 100) for percent in (rules.floor_percent, rules.ceiling_percent))
    wants: Dict[str, int] = {}
    for use in uses:
        can_start = use.waiting and use.cores <= named.get(use.user, ceiling)
        wants[use.user] = wants.get(use.user, 0) + use.cores * (use.running + (use.waiting if can_start else 0))
        # Under a lower cap this job could never start.
        if can_start and use.user not in named:
            floor = max(floor, use.cores)
    spare = total - sum(min(limit, wants.pop(user, 0)) for user, limit in named.items())
    target = min(ceiling, max(floor, _level(sorted(wants.values()), spare, ceiling)))
    if present is None or not floor <= present <= ceiling:
        return target
    worthwhile = abs(target - present) >= _STEP * total or target == ceiling
    return target if worthwhile and (target < present or cap.settled) else present


def _level(wants: Sequence[int], cores: int, otherwise: int) -> int:
    """Return the cap at which the cores just go round, when those who want less get all that they want."""
    for served, want in enumerate(wants):
        share = cores // (len(wants) - served)
        if want > share:
            return share
        cores -= want
    return otherwise
