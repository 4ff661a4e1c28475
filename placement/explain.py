"""Saying why a job can never run."""

from typing import Optional, Sequence, Tuple

from nodefilter.errors import excerpt

from .bitset import count
from .criteria import Criteria
from .fit import arrangement
from .select import Chunk

_LISTED = 6
_MEANINGS = {
    "free": "",
    "scatter": ", one to a host (place=scatter)",
    "vscatter": ", one to a vnode (place=vscatter)",
    "pack": " on one host (place=pack)",
}


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def explain(short: Sequence[Tuple[int, Chunk, Criteria, int]], room: Optional[int], place: str) -> str:
    """`short` has the number, chunk, criteria and matched vnodes of each specification at fault."""
    how = _MEANINGS[arrangement(place)]
    asked = plural(sum(chunk.count for _, chunk, _, _ in short), "chunk")
    if not short[0][3]:
        summary = "no vnode matches."
    elif room is None:
        summary = f"these chunks need the same vnodes, and do not fit together{how}."
    elif room == 0:
        summary = "no host has what one chunk asks for among the vnodes that match."
    else:
        summary = f"it asks for {asked}, and there is room for {room:,}{how}."
    lines = [_line(*each) for each in short[:_LISTED]] + ["  ..."] * (len(short) > _LISTED)
    return "\n".join([f"the job can never run: {summary}", *lines])


def _line(number: int, chunk: Chunk, criteria: Criteria, matched: int) -> str:
    found = plural(count(matched), "vnode")
    verdict = f"{excerpt(str(criteria), 200)} matches {found}" if criteria.filters else f"no filter, {found}"
    return f"  chunk {number} ({excerpt(str(chunk), 120)}): {verdict}"
