"""In one sentence, why a job can never run."""

from typing import Sequence, Tuple

import attr

from nodefilter.errors import plural
from placement.capacity.fit import Shortage

from .chunks import ChunkSpec, uses_else, uses_same
from .context import Context
from .search import Search

_ARRANGED = {
    "free": "",
    "scatter": ", one to a host (place=scatter)",
    "vscatter": ", one to a vnode (place=vscatter)",
    "pack": " on one host (place=pack)",
}


@attr.frozen
class Never:
    """`specs` has the numbers of those that are to blame, if that is known."""

    cause: str
    specs: Tuple[int, ...] = ()

    @property
    def reason(self) -> str:
        return f"the job can never run: {self.cause}."


def why_never(search: Search, specs: Sequence[ChunkSpec], context: Context) -> Never:
    """For a search that has found nothing."""
    search.unlimit()
    arranged = _ARRANGED[context.place.arrangement]
    for number, spec in enumerate(specs):
        if spec.ranks is None:
            continue
        room = search.spreader(search.root, number).room()
        if room < spec.ranks.least:
            packed = arranged if context.place.arrangement == "pack" else ""
            cause = f"it asks for {plural(spec.ranks.least, 'rank')}, and there is room for {room:,}{packed}"
            return Never(cause, (number,))
    shortage = search.shortage(search.root)
    if shortage:
        return short_of_room(specs, shortage, context)
    limits = []
    if uses_same(specs, context.cluster):
        limits.append("one value of pbs.same")
    if uses_else(specs, context.cluster):
        limits.append("one alternative")
    limited = f" on any {' and '.join(limits)}" if limits else ""
    return Never(f"the chunks do not all fit{limited}{arranged}")


def short_of_room(specs: Sequence[ChunkSpec], shortage: Shortage, context: Context) -> Never:
    short = [specs[number] for number in shortage.needs]
    arranged = _ARRANGED[context.place.arrangement]
    matched = context.cluster.matched(short[0].filter)
    if not matched:
        cause = "no vnode matches"
    elif not matched & context.queue.vnodes:
        cause = f"no vnode of the queue {context.queue.name} matches"
    elif shortage.room is None or any(spec.ranks for spec in short):
        cause = f"these chunks need the same vnodes, and do not fit together{arranged}"
    elif shortage.room == 0:
        cause = "no host has what one chunk asks for"
    else:
        asked = plural(sum(spec.chunk.count for spec in short), "chunk")
        cause = f"it asks for {asked}, and there is room for {shortage.room:,}{arranged}"
    return Never(cause, shortage.needs)
