"""Deciding when the vnodes are written, and noticing those that take no writes."""

import collections
import time
from typing import AbstractSet, Counter, Dict, Optional

from nodefilter.errors import excerpt
from placement.tags.tagging import Tagging
from placement.vnodes.bitset import VnodeSet, union

from .allocation import Allocation
from .pace import Pace
from .reading import View
from .writes import Write, Writes, order_for

# A vnode that has missed so many writes in a row is taken to accept none.
_MOST_TRIES = 4
# In place of a user, for vnodes that have no tag yet.
_THE_SITE = ""


class Tagger:
    """Orders the writer to put tags on the vnodes, no faster than the pace allows, and checks that they arrive."""

    def __init__(self, writes: Writes, pace: Pace) -> None:
        self._writes = writes
        self._pace = pace
        self._wanted = Tagging()
        self._users: AbstractSet[str] = frozenset()
        self._misses: Counter[str] = collections.Counter()

    def unwritable(self, view: View) -> VnodeSet:
        """Return the vnodes that have missed so many writes in a row that they are taken to accept none."""
        return view.cluster.inventory.with_names(self.problems)

    @property
    def problems(self) -> Dict[str, str]:
        """A message for each vnode that takes no tags, by its name."""
        names = [name for name, misses in self._misses.items() if misses >= _MOST_TRIES]
        return {name: f"{excerpt(name)} takes no tags, so some filters keep off it." for name in names}

    def order(self, view: View, allocation: Allocation) -> Optional[float]:
        """Order a write if any vnode's tags differ from those wanted.

        If that must wait, return the time until which.
        """
        wrong = view.tagging.differences(allocation.wanted) & ~self.unwritable(view)
        if not wrong:
            return None
        users = set(allocation.waiting_users)
        if wrong & ~union(view.tagging.tags.values()):
            users.add(_THE_SITE)
        allowed_at = self._pace.next_time(users)
        if allowed_at > time.time():
            return allowed_at
        self._writes.place(order_for(view.tagging, allocation.wanted, view.cluster.inventory))
        self._wanted = allocation.wanted
        self._users = users
        return None

    def check(self, write: Write, view: View) -> None:
        """Count how long a write has stalled the server, and which vnodes missed it. `view` shows them afterwards."""
        self._pace.spend(write.stall, self._users, time.time())
        missed = set(view.cluster.inventory.named(view.tagging.differences(self._wanted)))
        for name in write.ordered:
            if name in missed:
                self._misses[name] += 1
            else:
                del self._misses[name]
