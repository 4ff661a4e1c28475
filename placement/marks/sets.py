"""Sets: the vnodes that a filter matches, under a tag that the scheduler can ask for."""

import hashlib
import itertools
import json
import re
from typing import Dict, FrozenSet, Iterable, List, Mapping, Optional, Tuple

import attr

from nodefilter.errors import Error, excerpt
from placement.request.chunk_filter import ChunkFilter
from placement.request.select import TAG_KEY, Chunk

TAG = re.compile(r"s[0-9a-f]{7}")


@attr.frozen
class Limits:
    sets: int = 256
    sets_per_user: int = 32


@attr.frozen
class NodeSet:
    """A set follows its `chunk_filter` as vnodes change. It is in use while it has `users`."""

    filter: ChunkFilter
    members: int
    users: FrozenSet[str] = frozenset()
    published: bool = False
    idle_since: Optional[int] = None


class Sets:
    """`granted` has each (tag, user) that `tag_for` has newly given out."""

    def __init__(self, known: Mapping[str, NodeSet], limits: Limits) -> None:
        self.by_tag: Dict[str, NodeSet] = dict(known)
        self.granted: List[Tuple[str, str]] = []
        self._limits = limits

    def tag_for(self, chunk_filter: ChunkFilter, members: int, user: str, share: bool = True) -> str:
        """The tag of a set with these members, new if need be. Without `share` the criteria must be its own."""
        # Two filters that match nothing today are unlikely to agree tomorrow.
        shared = members if share and members else None
        fitting = [tag for tag, known in self.by_tag.items() if known.members == shared or known.filter == chunk_filter]
        tag = (
            min(fitting, key=lambda tag: self._preference(tag, chunk_filter, user))
            if fitting
            else self._new_tag(chunk_filter)
        )
        known = self.by_tag.get(tag, NodeSet(chunk_filter, members))
        if user not in known.users:
            self._check_limits(known, user)
            self.use(tag, known, user)
            self.granted.append((tag, user))
        return tag

    def use(self, tag: str, otherwise: NodeSet, user: str) -> None:
        """Count `user` as needing the set. If the tag is unknown, it now stands for `otherwise`."""
        known = self.by_tag.get(tag, otherwise)
        if user not in known.users:
            self.by_tag[tag] = attr.evolve(known, users=known.users | {user}, idle_since=None)

    def published(self, chunks: Iterable[Chunk]) -> bool:
        """Whether the tags that the chunks ask for are on their vnodes yet."""
        known = (self.by_tag.get(chunk.get(TAG_KEY) or "") for chunk in chunks)
        return all(each.published for each in known if each)

    def retire(self, now: int, idle_seconds: int) -> None:
        """Forget the sets that have been idle for long, and as many more idle ones as the limit needs."""
        idle = {tag: known.idle_since or now for tag, known in self.by_tag.items() if not known.users}
        for tag in sorted(idle, key=idle.__getitem__):
            if now - idle[tag] >= idle_seconds or len(self.by_tag) > self._limits.sets:
                del self.by_tag[tag]
            else:
                self.by_tag[tag] = attr.evolve(self.by_tag[tag], idle_since=idle[tag])

    def _preference(self, tag: str, chunk_filter: ChunkFilter, user: str) -> Tuple[bool, ...]:
        known = self.by_tag[tag]
        return user not in known.users, not known.published, known.filter != chunk_filter

    def _new_tag(self, chunk_filter: ChunkFilter) -> str:
        texts = (json.dumps([salt, attr.astuple(chunk_filter)]) for salt in itertools.count())
        tags = ("s" + hashlib.sha256(text.encode()).hexdigest()[:7] for text in texts)
        return next(tag for tag in tags if tag not in self.by_tag)

    def _check_limits(self, wanted: NodeSet, user: str) -> None:
        limits, known = self._limits, self.by_tag.values()
        advice = "Reuse a filter of a queued job, or wait for jobs to end."
        if sum(user in each.users for each in known) >= limits.sets_per_user:
            raise Error(
                f"{excerpt(user)} may use at most {limits.sets_per_user} different sets of vnodes at a time "
                f"(limits.sets_per_user). {advice}"
            )
        if not wanted.users and sum(bool(each.users) for each in known) >= limits.sets:
            raise Error(f"the site allows {limits.sets} different sets of vnodes at a time (limits.sets). {advice}")
