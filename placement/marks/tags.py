"""The tags in `nf_set`: the filter that each follows, and how many may be in use."""

import collections
import contextlib
from typing import DefaultDict, Dict, Mapping, Optional, Set

import attr

from nodefilter.errors import Error
from placement.capacity.cluster import Cluster
from placement.request.chunk_filter import ChunkFilter
from placement.vnodes.bitset import VnodeSet

# Every tag on a vnode slows the scheduler, for plain jobs too.
_MOST_IDLE = 8


@attr.frozen
class Limits:
    sets: int = 256
    sets_per_user: int = 32


@attr.frozen
class Tag:
    """It is on the vnodes that its filter matches, however those change."""

    filter: ChunkFilter
    idle_since: Optional[int] = None


class Tags:
    """A tag is idle until `use` is called for it."""

    def __init__(self, tags: Mapping[str, Tag], cluster: Cluster, limits: Limits) -> None:
        self._cluster = cluster
        self._limits = limits
        self._used: Set[str] = set()
        self._used_by: DefaultDict[str, Set[str]] = collections.defaultdict(set)
        self.tags: Dict[str, Tag] = {}
        self.members: Dict[str, VnodeSet] = {}
        for name, tag in tags.items():
            # If a resource that it names is gone, its jobs report that.
            with contextlib.suppress(Error):
                self.add(name, tag)

    def add(self, name: str, tag: Tag) -> None:
        self.members[name] = self._cluster.matched(tag.filter)
        self.tags[name] = tag

    def limit_reached(self, name: str, user: str) -> Optional[str]:
        """The limit that `use` would pass, in words. A tag that others use costs nothing more."""
        limits = self._limits
        if name in self._used:
            return None
        if len(self._used_by[user]) >= limits.sets_per_user:
            return f"one user's jobs may use {limits.sets_per_user} sets of vnodes at a time (limits.sets_per_user)"
        if len(self._used) >= limits.sets:
            return f"the site allows {limits.sets} sets of vnodes at a time (limits.sets)"
        return None

    def use(self, name: str, user: str) -> None:
        self._used.add(name)
        # A tag that is on no vnode costs nobody anything.
        if self.members.get(name):
            self._used_by[user].add(name)

    def retire(self, now: int, idle_seconds: int) -> None:
        """Forgets the tags that have been idle for long, and the oldest idle ones if there are many."""
        for name, tag in self.tags.items():
            idle_since = None if name in self._used else tag.idle_since or now
            self.tags[name] = Tag(tag.filter, idle_since)
        idle = {name: tag.idle_since for name, tag in self.tags.items() if tag.idle_since}
        newest_first = sorted(idle, key=idle.__getitem__, reverse=True)
        for position, name in enumerate(newest_first):
            if position >= _MOST_IDLE or now - idle[name] >= idle_seconds:
                del self.tags[name], self.members[name]
