"""What the search is after, and how far it has come."""

from typing import Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Same
from placement.vnodes.bitset import VnodeSet

from .pieces import Layouts
from .spreads import Slots

# For each group, its one value, or the several of a pbs.atmost.
Values = Tuple[Tuple[Same, Tuple[str, ...]], ...]


@attr.frozen
class Goal:
    """What a binding must allow: to start `at_once`, if need be by `preempting`, and to stay within one of the
    scheduler's groups. `picks` fixes its alternatives, and `values` those of `pbs.highest` and `pbs.lowest`.

    If it is `mixed`, ranks may have hosts of several shapes, or partly used ones, even if full nodes of one would do.
    """

    at_once: bool = False
    in_a_group: bool = False
    preempting: bool = False
    picks: Tuple[int, ...] = ()
    values: Values = ()
    mixed: bool = False


# That the job can run at all.
EVER = Goal()


@attr.frozen
class Partial:
    """Choices made so far. `open_to` has the vnodes that are still open to each spec.

    If it `has_group`, those are all in one of the scheduler's groups. A spec with `pbs.distinct` has `slots`. If any
    spec has a layout to be worked out, a whole binding has `layouts` for all. It has a `start` once the calendar has
    told that.
    """

    open_to: Tuple[VnodeSet, ...]
    picks: Tuple[int, ...] = ()
    values: Values = ()
    slots: Slots = attr.Factory(dict)
    has_group: bool = False
    layouts: Layouts = ()
    start: Optional[int] = None

    def narrowed(self, numbers: Sequence[int], vnodes: VnodeSet) -> "Partial":
        """Keep the specs of these `numbers` to these vnodes."""
        open_to = list(self.open_to)
        for number in numbers:
            open_to[number] &= vnodes
        return attr.evolve(self, open_to=tuple(open_to))
