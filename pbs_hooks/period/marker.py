"""Deciding when the vnodes are written, and noticing those that take no writes."""

import collections
import time
from typing import AbstractSet, Counter, Dict, Optional

import attr

from nodefilter.errors import excerpt
from placement.marks.marking import Marking
from placement.vnodes.bitset import VnodeSet

from .allocation import Allocation
from .pace import Pace
from .reading import View
from .writes import Write, Writes, order_for

# A vnode that is newer than the writers' children misses one write of each.
_MOST_TRIES = 4
# In place of a user, for new vnodes and for a stray that the guard has refused.
_THE_SITE = ""


class Marker:
    def __init__(self, writes: Writes, pace: Pace) -> None:
        self._writes = writes
        self._pace = pace
        self._wanted: Optional[Marking] = None
        self._users: AbstractSet[str] = frozenset()
        self._misses: Counter[str] = collections.Counter()

    def unwritable(self, view: View) -> VnodeSet:
        return view.cluster.inventory.with_names(self.problems)

    @property
    def problems(self) -> Dict[str, str]:
        names = [name for name, misses in self._misses.items() if misses >= _MOST_TRIES]
        return {name: f"{excerpt(name)} takes no marks or tags, so some filters keep off it." for name in names}

    def order(self, view: View, allocation: Allocation, urgent: bool) -> Optional[float]:
        """Orders what is due. If that has to wait, it gives the time until which."""
        actual = view.marking
        wanted = allocation.marking
        # A free mark that is left on vnodes does no harm. It goes with the next write.
        wrong = actual.only(wanted.marks, actual.tags).differences(wanted) & ~self.unwritable(view)
        if not wrong:
            return None
        users = set(allocation.waiting_users)
        if wrong & wanted.ready & ~actual.ready:
            users.add(_THE_SITE)
        allowed_at = self._pace.next_time(users)
        if allowed_at > time.time() and not urgent:
            return allowed_at
        if not urgent and self._can_tags_wait(users, allocation.users_waiting_for_tags):
            wanted = attr.evolve(wanted, tags=actual.tags)
            users -= allocation.users_waiting_for_tags
        self._writes.place(order_for(actual, wanted, view.cluster.inventory))
        self._wanted = wanted
        self._users = users
        return None

    def _can_tags_wait(self, users: AbstractSet[str], waiting_for_tags: AbstractSet[str]) -> bool:
        """Tags go onto many vnodes, which takes long. So a flood's tags are not added to another user's one mark."""
        if _THE_SITE in users or not waiting_for_tags:
            return False
        return self._pace.next_time(waiting_for_tags) > time.time()

    def check(self, write: Write, view: View) -> None:
        """`view` shows the vnodes after the write."""
        self._pace.spend(write.stall, self._users, time.time())
        missed = set(view.cluster.inventory.named(view.marking.differences(self._wanted or Marking())))
        for name in write.ordered:
            if name in missed:
                self._misses[name] += 1
            else:
                del self._misses[name]
