"""In one sentence, why a job can never run."""

import contextlib
from typing import Dict, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Rule, Same
from nodefilter.errors import plural
from placement.capacity.fit import Budget, Fit, GaveUp, Need, Shortage, alike_merged
from placement.request.same import resource_name

from .chunks import ChunkSpec, rules_used, uses_else
from .context import Context
from .multinode import closed_to
from .partial import EVER
from .search import Search
from .spreads import Distinct, roomiest_first

_ARRANGED = {
    "free": "",
    "scatter": ", one to a host (place=scatter)",
    "vscatter": ", one to a vnode (place=vscatter)",
    "pack": " on one host (place=pack)",
}
_LIMITS = {
    Rule.SAME: "one value of pbs.same",
    Rule.HIGHEST: "one value of pbs.highest",
    Rule.LOWEST: "one value of pbs.lowest",
    Rule.ATMOST: "choice of values for pbs.atmost",
    Rule.DISTINCT: "choice of values for pbs.distinct",
}


@attr.frozen
class Obstacle:
    """What keeps a job from ever running. `specs` has the numbers of those that are to blame, if that is known."""

    cause: str
    specs: Tuple[int, ...] = ()

    @property
    def reason(self) -> str:
        """The cause as a whole sentence."""
        return f"the job can never run: {self.cause}."


def why_never(search: Search) -> Obstacle:
    """Find the obstacle of a job for which the search has found no binding."""
    specs, context = search.specs, search.context
    search.begin(EVER, Budget())
    arranged = _ARRANGED[context.place.arrangement]
    for number, spec in enumerate(specs):
        if not spec.has_layout:
            continue
        room = search.spreader(search.root, number).room()
        least, unit = (spec.ranks.least, "rank") if spec.ranks else (spec.chunk.count, "whole node")
        if room < least:
            packed = arranged if context.place.arrangement == "pack" else ""
            cause = f"it asks for {plural(least, unit)}, and there is room for {room:,}{packed}"
            return Obstacle(cause, (number,))
    shortage = search.shortage(search.root)
    if shortage:
        return short_of_room(specs, shortage, context)
    for same, numbers in search.sames(search.root).items():
        needs = search.needs_by_spec(search.root, numbers)
        too_few = None if same.is_one_value else _short_of_values(same, needs, context)
        if too_few:
            return Obstacle(too_few + arranged, tuple(numbers))
    rules = rules_used(specs, context.cluster)
    limits = [limit for rule, limit in _LIMITS.items() if rule in rules]
    if uses_else(specs, context.cluster):
        limits.append("one alternative")
    limited = f" on any {' and '.join(limits)}" if limits else ""
    return Obstacle(f"the chunks do not all fit{limited}{arranged}")


def _short_of_values(same: Same, needs: Dict[int, Need], context: Context) -> Optional[str]:
    inventory = context.cluster.inventory
    fit = Fit(inventory, context.place)
    name = resource_name(same.resource)
    with contextlib.suppress(GaveUp):
        if same.rule is Rule.DISTINCT:
            distinct = Distinct(same.resource, needs, context.cluster, fit)
            values = distinct.value_count()
            there_are = f"there {'is' if values == 1 else 'are'} {_counted(values, name)} with room for one"
            return (
                f"{distinct.chunks:,} chunks each need their own {name}, and {there_are}"
                if values < distinct.chunks
                else None
            )
        for need in alike_merged(needs.values()):
            roomiest = roomiest_first(same.resource, [need], inventory, fit)[: same.most]
            room = sum(value.rooms[0] for value in roomiest)
            if room < need.count:
                hold = "holds" if same.most == 1 else "hold"
                return f"{_counted(same.most, name)} {hold} {room:,} of these chunks, and it asks for {need.count:,}"
    return None


def _counted(number: int, name: str) -> str:
    return f"{number:,} {name}es" if number != 1 and name.endswith(("ch", "sh", "x")) else plural(number, name)


def short_of_room(specs: Sequence[ChunkSpec], shortage: Shortage, context: Context) -> Obstacle:
    """Put a shortage into words."""
    short = [specs[number] for number in shortage.needs]
    arranged = _ARRANGED[context.place.arrangement]
    matched = context.cluster.matched(short[0].filter)
    if not matched:
        cause = "no vnode matches"
    elif not matched & context.queue.vnodes:
        cause = f"no vnode {context.whose_vnodes} matches"
    elif not matched & context.queue.vnodes & ~closed_to(specs, context):
        cause = "the vnodes that match take only jobs of one chunk (no_multinode_jobs)"
    elif shortage.room is None or any(spec.has_layout for spec in short):
        cause = f"these chunks need the same vnodes, and do not fit together{arranged}"
    elif shortage.room == 0:
        cause = "no host has what one chunk asks for"
    else:
        asked = plural(sum(spec.chunk.count for spec in short), "chunk")
        cause = f"it asks for {asked}, and there is room for {shortage.room:,}{arranged}"
    return Obstacle(cause, shortage.needs)
