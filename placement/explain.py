"""Saying why a job can never run."""

from typing import Iterable, Sequence

from nodefilter.errors import excerpt

from .bitset import count
from .fit import Shortage, arrangement
from .search import Situation
from .wish import Wish, uses_else, uses_same

_LISTED = 6
_MEANINGS = {
    "free": "",
    "scatter": ", one to a host (place=scatter)",
    "vscatter": ", one to a vnode (place=vscatter)",
    "pack": " on one host (place=pack)",
}


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def explain_shortage(wishes: Sequence[Wish], shortage: Shortage, situation: Situation) -> str:
    short = [wishes[number] for number in shortage.needs]
    how = _MEANINGS[arrangement(situation.place)]
    if not situation.cluster.matched(short[0].criteria):
        summary = "no vnode matches."
    elif shortage.room is None or any(wish.ranks for wish in short):
        summary = f"these chunks need the same vnodes, and do not fit together{how}."
    elif shortage.room == 0:
        summary = "no host has what one chunk asks for among the vnodes that match."
    else:
        asked = plural(sum(wish.chunk.count for wish in short), "chunk")
        summary = f"it asks for {asked}, and there is room for {shortage.room:,}{how}."
    return _explanation(summary, wishes, shortage.needs, situation)


def explain_ranks(wishes: Sequence[Wish], number: int, asked: int, room: int, situation: Situation) -> str:
    how = _MEANINGS["pack"] if arrangement(situation.place) == "pack" else ""
    return _explanation(
        f"it asks for {plural(asked, 'rank')}, and there is room for {room:,}{how}.", wishes, [number], situation
    )


def explain_choices(wishes: Sequence[Wish], situation: Situation) -> str:
    """For a job that would fit if it could mix all that it allows."""
    criteria = [wish.criteria for wish in wishes]
    uses = {"one value of pbs.same": uses_same, "one alternative": uses_else}
    limits = " and ".join(name for name, used in uses.items() if used(criteria, situation.cluster))
    summary = (
        f"the chunks do not all fit{f' on any {limits}' if limits else ''}{_MEANINGS[arrangement(situation.place)]}."
    )
    return _explanation(summary, wishes, range(len(wishes)), situation)


def _explanation(summary: str, wishes: Sequence[Wish], numbers: Iterable[int], situation: Situation) -> str:
    listed = list(numbers)
    lines = [_line(number, wishes[number], situation) for number in listed[:_LISTED]]
    return "\n".join([f"the job can never run: {summary}", *lines, *["  ..."] * (len(listed) > _LISTED)])


def _line(number: int, wish: Wish, situation: Situation) -> str:
    found = plural(count(situation.cluster.matched(wish.criteria)), "vnode")
    verdict = f"{excerpt(str(wish.criteria), 200)} matches {found}" if wish.criteria.filters else f"no filter, {found}"
    chunk = wish.chunk.with_values({"ranks": str(wish.ranks.least)}) if wish.ranks else wish.chunk
    return f"  chunk {number + 1} ({excerpt(str(chunk), 120)}): {verdict}"
