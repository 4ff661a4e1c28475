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
    """`queue` is empty for the whole server. `whose` is spelt as in a limit.

    It is for running jobs, or for those that an `attribute` of `ON_QUEUED` counts.
    """
    return f"{queue} {whose} {attribute if attribute in ON_QUEUED else ''}".rstrip()


def reserved_key(queue: str, resource: str) -> str:
    """What stands under it are amounts by the positions of vnodes."""
    return f"{queue} in {resource}"


def left_in_reservation(queue: Queue, usage: Usage) -> Dict[str, Column]:
    """Its `shares`, less what its running jobs have."""
    columns: Dict[str, Column] = {}
    for name, shares in queue.shares.items():
        used = usage.get(reserved_key(queue.name, name), {})
        for text, positions in shares.items():
            for position in positions:
                left = max(0, (read_size(text) or 0) - used.get(str(position), 0))
                columns.setdefault(name, {}).setdefault(str(left), []).append(position)
    return columns


def applying(limits: Sequence[Limit], user: str) -> Iterator[Limit]:
    """A job's group and project are not known. So of theirs only the generic limits count."""
    own = f"u:{user}"
    with_own = {(limit.queue, limit.resource, limit.attribute) for limit in limits if limit.whose == own}
    for limit in limits:
        if limit.whose == _ANY_USER and (limit.queue, limit.resource, limit.attribute) in with_own:
            continue
        if limit.whose in (own, EVERYONE) or limit.whose.endswith(":PBS_GENERIC"):
            yield limit


def allowance(queue: Queue, user: str, usage: Usage) -> Dict[str, Number]:
    """What a job may have and start now. It is as if nothing ran under the limits of groups and projects."""
    allowed = {name: read_size(text) for name, text in queue.most.items() if name not in queue.types}
    return _left(queue.limits, user, usage, {name: amount for name, amount in allowed.items() if amount is not None})


def queued_allowance(queue: Queue, user: str, usage: Usage, present: Sequence[Chunk], copies: int) -> Dict[str, Number]:
    """What each of so many `copies` of a job may have, and all be let into the queue.

    If they are there already, `usage` counts their `present` chunks.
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
    """A resource of which the chunks together ask for more than the `most`."""
    filled = [queue.filled(chunk) for chunk in chunks] if most else []
    return next((name for name, amount in most.items() if summed(filled, name) > max(0, amount)), None)


def summed(chunks: Sequence[Chunk], name: str) -> Number:
    """What the chunks ask for together."""
    if name == "nodect":
        return sum(chunk.count for chunk in chunks)
    return sum(chunk.count * (read_size(chunk.get(name) or "0") or 0) for chunk in chunks)
