"""How much of each resource a job may ask for, and still start under the limits of its queue and the server."""

from typing import Dict, Iterable, Iterator, Mapping, Optional, Sequence

from nodefilter.values import Number, read_size
from placement.request.select import Chunk
from placement.vnodes.table import Column

from .queues import Limit, Queue

EVERYONE = "o:PBS_ALL"
ON_QUEUED = ("max_queued_res", "queued_jobs_threshold_res")
_ANY_USER = "u:PBS_GENERIC"

# What jobs have of each limited resource, under `usage_key`, and of a reservation's vnodes, under `reserved_key`.
Usage = Mapping[str, Mapping[str, Number]]


def usage_key(queue: str, whose: str, attribute: str = "") -> str:
    """Return the key in a `Usage` for the jobs of one owner in one queue.

    `queue` is empty for the whole server, and `whose` is spelt as in a PBS limit. The key is for running jobs, unless
    `attribute` is one of `ON_QUEUED`: then it is for the jobs that this attribute counts.

    >>> usage_key("long", "u:ann", "max_queued_res")
    'long u:ann max_queued_res'
    """
    return f"{queue} {whose} {attribute if attribute in ON_QUEUED else ''}".rstrip()


def reserved_key(queue: str, resource: str) -> str:
    """Return the key in a `Usage` for what a reservation's jobs have of a resource, by each vnode's position."""
    return f"{queue} in {resource}"


def left_in_reservation(queue: Queue, usage: Usage) -> Dict[str, Column]:
    """Return what a reservation holds of each resource on each vnode, less what its running jobs have."""
    columns: Dict[str, Column] = {}
    for name, shares in queue.shares.items():
        used = usage.get(reserved_key(queue.name, name), {})
        for text, positions in shares.items():
            for position in positions:
                left = max(0, (read_size(text) or 0) - used.get(str(position), 0))
                columns.setdefault(name, {}).setdefault(str(left), []).append(position)
    return columns


def applying(limits: Sequence[Limit], user: str) -> Iterator[Limit]:
    """Give the limits that apply to a user's job. A limit that names the user replaces the generic one for users.

    A job's group and project are not known, so of their limits only the generic ones count.
    """
    own = f"u:{user}"
    with_own = {(limit.queue, limit.resource, limit.attribute) for limit in limits if limit.whose == own}
    for limit in limits:
        if limit.whose == _ANY_USER and (limit.queue, limit.resource, limit.attribute) in with_own:
            continue
        if limit.whose in (own, EVERYONE) or limit.whose.endswith(":PBS_GENERIC"):
            yield limit


def allowance(queue: Queue, user: str, usage: Usage) -> Dict[str, Number]:
    """Return how much of each limited resource a user's job may have and still start now.

    The limits of groups and projects are counted as if nothing ran under them.
    """
    allowed = {name: read_size(text) for name, text in queue.most.items() if name not in queue.types}
    return _left(queue.limits, user, usage, {name: amount for name, amount in allowed.items() if amount is not None})


def queued_allowance(queue: Queue, user: str, usage: Usage, present: Sequence[Chunk], copies: int) -> Dict[str, Number]:
    """Return how much of each limited resource a job may have and still be let into the queue.

    An array's subjobs are its `copies`, and the amounts are for each of them. If the job is in the queue already,
    `present` has the chunks for which `usage` counts it.
    """
    in_all = _left(queue.queued_limits, user, {}, {})
    left = _left(queue.queued_limits, user, usage, {})
    return {name: min(in_all[name] / copies, amount / copies + summed(present, name)) for name, amount in left.items()}


def _left(limits: Sequence[Limit], user: str, usage: Usage, most: Dict[str, Number]) -> Dict[str, Number]:
    for limit in applying(limits, user):
        whose = f"u:{user}" if limit.whose == _ANY_USER else limit.whose
        left = limit.amount - usage.get(usage_key(limit.queue, whose, limit.attribute), {}).get(limit.resource, 0)
        most[limit.resource] = min(left, most.get(limit.resource, left))
    return most


def exceeded(chunks: Iterable[Chunk], queue: Queue, most: Mapping[str, Number]) -> Optional[str]:
    """Name a resource of which the chunks together ask for more than the `most`, or return None if there is none."""
    filled = [queue.filled(chunk) for chunk in chunks] if most else []
    return next((name for name, amount in most.items() if summed(filled, name) > max(0, amount)), None)


def summed(chunks: Sequence[Chunk], name: str) -> Number:
    """Return how much of a resource the chunks ask for together. For `nodect`, that is the number of chunks.

    >>> from placement.request.select import parse_select
    >>> summed(parse_select("2:ncpus=8+1:ncpus=4"), "ncpus")
    20
    """
    if name == "nodect":
        return sum(chunk.count for chunk in chunks)
    return sum(chunk.count * (read_size(chunk.get(name) or "0") or 0) for chunk in chunks)
