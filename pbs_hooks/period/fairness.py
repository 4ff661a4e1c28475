"""Sharing a period's work between users."""

import heapq
import itertools
import time
from typing import Callable, Dict, Iterable, Iterator, List, TypeVar

T = TypeVar("T")


def in_turns(items: Iterable[T], user_of: Callable[[T], str], seconds: float) -> Iterator[T]:
    """Give the items so that their users share the caller's time equally, and stop after `seconds`.

    Each user's items keep their order. The user whose items have taken the least time so far is next.
    """
    queues: Dict[str, List[T]] = {}
    for item in items:
        queues.setdefault(user_of(item), []).append(item)
    # The second member keeps users who have taken equal time in the order of their first items.
    turns = [(0.0, position, iter(queue)) for position, queue in enumerate(queues.values())]
    deadline = time.monotonic() + seconds
    while turns and time.monotonic() < deadline:
        taken, position, queue = heapq.heappop(turns)
        for item in itertools.islice(queue, 1):
            began = time.monotonic()
            yield item
            heapq.heappush(turns, (taken + time.monotonic() - began, position, queue))
