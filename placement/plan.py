"""Deciding how each chunk tells the scheduler its filter, and whether the job could ever run."""

from typing import Dict, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, excerpt

from .cluster import Cluster
from .criteria import Criteria
from .explain import explain
from .fit import Fit, GaveUp, Need
from .request import in_chunk
from .select import FILTER_KEYS, TAG_KEY, Chunk

# What one job's patterns and ratios may cost, in values examined. The whole server waits meanwhile.
MIN_MATCH_STEPS = 200_000
MATCH_STEPS_PER_VNODE = 20


@attr.frozen
class Planned:
    """A chunk without its filters. `plain` is what to add in their place, or None if only a tag will do."""

    chunk: Chunk
    criteria: Criteria
    matched: int
    plain: Optional[Dict[str, str]]
    need: Need


def plan(chunks: Sequence[Chunk], criteria: Sequence[Criteria], cluster: Cluster) -> Tuple[Planned, ...]:
    conditions = {}
    for number, (chunk, each) in enumerate(zip(chunks, criteria), 1):
        try:
            _check_fields(chunk.without(*FILTER_KEYS))
            conditions[each] = cluster.condition(each)
            cluster.need(chunk, 0)
        except Error as error:
            raise in_chunk(error, number, len(chunks)) from None
    allowed = max(MIN_MATCH_STEPS, MATCH_STEPS_PER_VNODE * cluster.inventory.size)
    if cluster.inventory.cost(conditions.values()) > allowed:
        raise Error(
            f"the patterns and ratios would take more than the {allowed:,} steps that a job may use. Use fewer."
        )
    matched = {each: cluster.matched(each) for each in conditions}
    return tuple(
        _plan_chunk(chunk.without(*FILTER_KEYS), each, matched[each], cluster) for chunk, each in zip(chunks, criteria)
    )


def _check_fields(chunk: Chunk) -> None:
    for field in chunk.fields:
        if field.key == TAG_KEY:
            raise Error(f"{TAG_KEY} is set by nodefilter. Remove it and give a node_filter.")
        # A carriage return in a select has stopped a server.
        if not all(" " <= char <= "~" for char in field.text):
            raise Error(f"'{excerpt(field.text)}' has a character that cannot be in a select. Retype it.")


def _plan_chunk(chunk: Chunk, criteria: Criteria, matched: int, cluster: Cluster) -> Planned:
    plain = cluster.plain_form(criteria)
    if plain is None or any(chunk.get(key) is not None for key in plain):
        plain = {} if matches_all(matched, cluster) else None
    return Planned(chunk, criteria, matched, plain, cluster.need(chunk, matched))


def matches_all(matched: int, cluster: Cluster) -> bool:
    # With no vnodes yet, "all of them" would let the job onto any that come.
    return matched == cluster.inventory.all and matched != 0


def why_never(planned: Sequence[Planned], place: str, cluster: Cluster) -> Optional[str]:
    """Why the job can never run, or None if it may."""
    try:
        shortage = Fit(cluster.inventory, place).shortage([each.need for each in planned])
    except GaveUp:
        return None
    if shortage is None:
        return None
    short = [(number + 1, planned[number]) for number in shortage.needs]
    return explain([(number, each.chunk, each.criteria, each.matched) for number, each in short], shortage.room, place)
