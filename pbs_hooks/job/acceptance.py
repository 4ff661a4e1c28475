"""PBS's own checks of a job: its chunks, and the limits of its queue."""

import operator
import re
from typing import Iterator, Mapping, Optional, Sequence

from nodefilter.errors import Error, did_you_mean, excerpt
from nodefilter.values import Number, ResourceType, format_size, read_size
from pbs_hooks.server.times import read_duration
from placement.capacity.cluster import LAYOUT_RESOURCES, Cluster
from placement.capacity.queues import Queue
from placement.request.layout import LAYOUT_KEYS
from placement.request.select import FILTER_KEYS, Chunk
from placement.request.terms import without_terms

from .owners import groups_of, is_on_list

MOST_HOPS = 10
_PBS_SIZE = re.compile(r"[0-9]+[kmgtp]?[bw]?", re.IGNORECASE)
_TIMES = ("walltime", "cput", "pcput", "soft_walltime", "min_walltime", "max_walltime")


def check_chunks(chunks: Sequence[Chunk], cluster: Cluster) -> None:
    if not any(chunk.count for chunk in chunks):
        raise Error("PBS would refuse a select of no chunks.")
    types = {**cluster.inventory.schema.types, **dict.fromkeys(LAYOUT_RESOURCES, ResourceType.LONG)}
    for chunk in chunks:
        keys = [field.key for field in chunk.fields]
        for field in without_terms(chunk).fields:
            if field.key not in types:
                advice = did_you_mean(field.key, [*types, *FILTER_KEYS, *LAYOUT_KEYS])
                raise Error(f"PBS would refuse the unknown resource '{excerpt(field.key)}'. {advice}")
            if keys.count(field.key) > 1:
                raise Error(f"PBS would refuse '{field.key}' twice in one chunk.")
            if types[field.key] is ResourceType.SIZE and not _PBS_SIZE.fullmatch(field.value):
                raise Error(f"PBS would refuse {excerpt(field.text)}. Write a whole number, such as 1536mb.")
            if types[field.key] is ResourceType.LONG and not field.value.lstrip("+-").isdigit():
                raise Error(f"PBS would refuse {excerpt(field.text)}. Write a whole number.")


def turned_away(user: str, queue: Queue) -> Optional[str]:
    """Why the queue takes no job of this user's at all. A user without a name is taken to be on every list."""
    if not queue.enabled:
        return "it is not enabled"
    if user and queue.users is not None and not is_on_list(user, queue.users):
        return f"{excerpt(user)} is not in its acl_users"
    if user and queue.user_groups is not None and set(queue.user_groups).isdisjoint(groups_of(user)):
        return f"no group of {excerpt(user)} is in its acl_groups"
    return None


def likely_destination(
    resources: Mapping[str, str], chunks: Sequence[Chunk], user: str, queue: Queue, cluster: Cluster
) -> Queue:
    """Where PBS will route a job. If no destination seems to take it, that is the routing queue itself."""

    def takes(each: Queue) -> bool:
        return not turned_away(user, each) and not any(over_limits(resources, chunks, each, cluster))

    for _ in range(MOST_HOPS if queue.routes else 0):
        queue = next(filter(takes, (cluster.queues[name] for name in queue.routes if name in cluster.queues)), queue)
    return queue


def _amount(name: str, text: str) -> Optional[Number]:
    return read_duration(text) if name in _TIMES else read_size(text)


def over_limits(resources: Mapping[str, str], chunks: Sequence[Chunk], queue: Queue, cluster: Cluster) -> Iterator[str]:
    filled = [queue.filled(chunk) for chunk in chunks]
    for word, limits, is_beyond in (("most", queue.most, operator.gt), ("least", queue.least, operator.lt)):
        # The limits on walltime also hold for both ends of a job that shrinks to fit.
        ends = dict.fromkeys(("min_walltime", "max_walltime"), limits.get("walltime", ""))
        for name, text in {**limits, **ends}.items():
            asked = _asked(name, resources, filled, cluster)
            limit = _amount(name, text)
            if asked is not None and limit is not None and is_beyond(asked, limit):
                written = resources[name] if name in _TIMES else _shown_like(text, asked)
                yield f"its {name} is {excerpt(written)}, and must be at {word} {text}"


def _asked(name: str, resources: Mapping[str, str], chunks: Sequence[Chunk], cluster: Cluster) -> Optional[Number]:
    """By the whole job. PBS sums a consumable resource over the chunks."""
    if name == "nodect":
        return sum(chunk.count for chunk in chunks)
    definition = cluster.inventory.table.definitions.get(name)
    is_summed = name == "mpiprocs" or (definition is not None and definition.consumable)
    asking = [chunk for chunk in chunks if chunk.get(name)]
    if is_summed and asking:
        return sum(chunk.count * (read_size(chunk.get(name) or "0") or 0) for chunk in asking)
    return _amount(name, resources.get(name, ""))


def _shown_like(limit: str, amount: Number) -> str:
    return format_size(amount) if limit[-1].isalpha() else f"{amount:,}"
