"""How much of each resource a job may ask for, and still start under the limits of its queue and the server."""

from typing import Dict, Iterable, Mapping, Optional, Sequence

from nodefilter.values import Number, read_size
from placement.request.select import Chunk

from .queues import Queue, RunLimit

EVERYONE = "o:PBS_ALL"
_ANY_USER = "u:PBS_GENERIC"

# What running jobs have of each limited resource, under `usage_key`.
Usage = Mapping[str, Mapping[str, Number]]


def usage_key(queue: str, whose: str) -> str:
    """`queue` is empty for the whole server. `whose` is spelt as in a limit."""
    return f"{queue} {whose}"


def allowance(queue: Queue, user: str, usage: Usage) -> Dict[str, Number]:
    """A job's group and project are not known. So only their generic limits count, and as if nothing ran under them."""
    allowed = {name: read_size(text) for name, text in queue.most.items()}
    most = {name: amount for name, amount in allowed.items() if amount is not None}
    own = f"u:{user}"
    with_own = {(limit.queue, limit.resource) for limit in queue.limits if limit.whose == own}
    for limit in queue.limits:
        if limit.whose == _ANY_USER and (limit.queue, limit.resource) in with_own:
            continue
        if limit.whose in (own, EVERYONE) or limit.whose.endswith(":PBS_GENERIC"):
            left = limit.amount - _used(limit, own, usage)
            most[limit.resource] = min(left, most.get(limit.resource, left))
    return most


def _used(limit: RunLimit, own: str, usage: Usage) -> Number:
    whose = own if limit.whose == _ANY_USER else limit.whose
    return usage.get(usage_key(limit.queue, whose), {}).get(limit.resource, 0)


def exceeded(chunks: Iterable[Chunk], queue: Queue, most: Mapping[str, Number]) -> Optional[str]:
    """A resource of which the chunks together ask for more than the `most`."""
    filled = [queue.filled(chunk) for chunk in chunks] if most else []
    return next((name for name, amount in most.items() if summed(filled, name) > max(0, amount)), None)


def summed(chunks: Sequence[Chunk], name: str) -> Number:
    """What the chunks ask for together."""
    if name == "nodect":
        return sum(chunk.count for chunk in chunks)
    return sum(chunk.count * (read_size(chunk.get(name) or "0") or 0) for chunk in chunks)
