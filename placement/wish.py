"""A chunk specification before and after the planner has made its choices."""

import itertools
from typing import Dict, Optional, Sequence, Set, Tuple

import attr

from nodefilter.errors import Error, excerpt

from .cluster import Cluster
from .criteria import Criteria
from .layout import LAYOUT_KEYS, Ranks, lay_out
from .queues import Queue
from .request import in_chunk
from .same import label, shown_value
from .select import FILTER_KEYS, TAG_KEY, Chunk, has_open_quote

# What one job's patterns and ratios may cost, in values examined. The whole server waits meanwhile.
MIN_MATCH_STEPS = 200_000
MATCH_STEPS_PER_VNODE = 20


@attr.frozen
class Wish:
    """One specification of the request. Its chunk has only resources of PBS's."""

    chunk: Chunk
    criteria: Criteria
    ranks: Optional[Ranks] = None


@attr.frozen
class Part:
    """One specification of the rewritten select. `source` is the position of the wish that it serves."""

    source: int
    chunk: Chunk
    criteria: Criteria


def layout_keys(cluster: Cluster) -> Tuple[str, ...]:
    """A resource that the site has defined under one of these names stays the site's."""
    return tuple(key for key in LAYOUT_KEYS if key not in cluster.inventory.schema.kinds)


def uses_layout(chunk: Chunk, cluster: Cluster) -> bool:
    return any(chunk.get(key) is not None for key in layout_keys(cluster))


def read_wishes(
    chunks: Sequence[Chunk],
    criteria: Sequence[Criteria],
    cluster: Cluster,
    queue: Queue,
    oversubscription: str = "allow",
    laid_out: bool = True,
) -> Tuple[Wish, ...]:
    """Raises `Error` for whatever is wrong with a specification. Unless `laid_out`, chunks stay as written."""
    wishes: Dict[Tuple[Chunk, Criteria], Wish] = {}
    keys = layout_keys(cluster)
    for number, (written, each) in enumerate(zip(chunks, criteria), 1):
        if (written, each) in wishes:
            continue
        try:
            chunk = written.without(*FILTER_KEYS)
            _check_fields(chunk)
            chunk, ranks = lay_out(chunk, keys, queue.default_chunk, oversubscription) if laid_out else (chunk, None)
            cluster.condition(each)
            cluster.need(chunk, queue)
        except Error as error:
            raise in_chunk(error, number, len(chunks)) from None
        wishes[written, each] = Wish(chunk, each, ranks)
    return tuple(wishes[pair] for pair in zip(chunks, criteria))


def check_cost(wishes: Sequence[Wish], cluster: Cluster) -> None:
    allowed = max(MIN_MATCH_STEPS, MATCH_STEPS_PER_VNODE * cluster.inventory.size)
    if cluster.inventory.cost(map(cluster.condition, {wish.criteria for wish in wishes})) > allowed:
        raise Error(
            f"the patterns and ratios would take more than the {allowed:,} steps that a job may use. Use fewer."
        )


def _check_fields(chunk: Chunk) -> None:
    if chunk.get(TAG_KEY) is not None:
        raise Error(f"{TAG_KEY} is set by nodefilter. Remove it and give a node_filter.")
    for text in (chunk.written_count, *(field.text for field in chunk.fields)):
        # A carriage return in a select has stopped a server.
        if not all(" " <= char <= "~" for char in text):
            raise Error(f"'{excerpt(text)}' has a character that cannot be in a select. Retype it.")
        # It would swallow whatever is written after it.
        if has_open_quote(text):
            raise Error(f"'{excerpt(text)}' has a quote that is not closed.")


def uses_same(criteria: Sequence[Criteria], cluster: Cluster) -> bool:
    return any(one.same for each in set(criteria) for alternatives in cluster.resolved(each) for one in alternatives)


def same_labels(criteria: Sequence[Criteria], cluster: Cluster) -> Set[str]:
    """Such as `model` and `switch.a`, for each `pbs.same` in any alternative."""
    labels: Set[str] = set()
    for each in set(criteria):
        for alternative in itertools.chain.from_iterable(cluster.resolved(each)):
            labels.update(map(label, alternative.same))
    return labels


def same_values(parts: Sequence[Part], cluster: Cluster) -> Dict[str, str]:
    bound = (
        each for criteria in dict.fromkeys(part.criteria for part in parts) for each in cluster.bound_values(criteria)
    )
    return {label(same): shown_value(same, text) for same, text in bound}


def uses_else(criteria: Sequence[Criteria], cluster: Cluster) -> bool:
    return any(len(alternatives) > 1 for each in set(criteria) for alternatives in cluster.resolved(each))


def has_choices(wishes: Sequence[Wish], cluster: Cluster) -> bool:
    criteria = [wish.criteria for wish in wishes]
    return any(wish.ranks for wish in wishes) or uses_same(criteria, cluster) or uses_else(criteria, cluster)
