"""Giving out tags. Only the period does this.

A tag has no meaning of its own: it belongs on the vnodes that the chunks which name it ask for. So nothing has to be
remembered of it, and filters can share a tag for as long as they match the same vnodes.
"""

import collections
from typing import DefaultDict, Dict, Iterable, Optional, Set

import attr

from nodefilter.errors import Error
from placement.vnodes.bitset import NO_VNODES, VnodeSet

from .ahead import Sets
from .compiler import CompiledChunk
from .tagging import Members, exact_tag, new_tag


@attr.frozen
class Limits:
    sets: int = 256
    sets_per_user: int = 32


class OverLimit(Error):
    """The chunk needs a tag, and must wait until other jobs no longer need theirs."""


class Allocator:
    """`actual` is what the vnodes have, and `tags` what they are to have. A tag in `tags` stays as it is there."""

    def __init__(self, actual: Members, ahead: Sets, limits: Limits) -> None:
        self._actual = actual
        self._ahead = ahead
        self._limits = limits
        self._used_by: DefaultDict[str, Set[str]] = collections.defaultdict(set)
        self._used: Set[str] = set()
        self.tags: Dict[str, VnodeSet] = {}

    def keep(self, tags: Iterable[str]) -> None:
        """Leaves these where they are."""
        for tag in tags:
            self.tags.setdefault(tag, self._actual.get(tag, NO_VNODES))

    def insist(self, chunk: CompiledChunk, tag: str) -> None:
        """For a chunk that cannot be given another tag. If two of those share one, it is safe for both."""
        if tag in self.tags:
            self.tags[tag] &= chunk.matched | ~chunk.allowed
        elif tag in self._actual and chunk.is_exact(self._actual[tag]):
            self.keep([tag])
        else:
            self.tags[tag] = chunk.matched

    def is_safe(self, chunk: CompiledChunk, tag: str) -> bool:
        return chunk.is_safe(self._actual.get(tag, NO_VNODES))

    def is_written(self, tag: str) -> bool:
        return tag in self._actual

    def is_ahead(self, tag: str) -> bool:
        return self._actual.get(tag) in self._ahead

    def is_right(self, chunk: CompiledChunk, tag: Optional[str]) -> bool:
        """Whether the tag that a chunk has will do, where it is."""
        if tag is None or not chunk.needs_tag:
            return not chunk.needs_tag
        return chunk.is_exact(self.tags.get(tag, self._actual.get(tag, NO_VNODES)))

    def give(self, chunk: CompiledChunk, tag: Optional[str], user: str, within_limits: bool) -> Optional[str]:
        """The tag for a chunk that has this `tag` so far. Raises `OverLimit`."""
        if not chunk.needs_tag:
            return None
        known = {**self._actual, **self.tags}
        if tag and self.is_right(chunk, tag):
            return self._use(tag, known.get(tag, NO_VNODES), user, within_limits)
        is_free = tag is not None and tag not in self.tags and not self.is_ahead(tag)
        shared = None if is_free and tag in self._actual else exact_tag(chunk, known)
        if shared:
            return self._use(shared, known[shared], user, within_limits)
        # Moving the tag to other vnodes takes one write, however many jobs name it.
        name = tag if tag and is_free else new_tag(attr.astuple(chunk.filter), taken=self.tags)
        return self._use(name, chunk.matched, user, within_limits)

    def write_ahead(self) -> None:
        """Call it when all chunks have been served."""
        names = {vnodes: tag for tag, vnodes in self._actual.items() if tag not in self.tags}
        self.keep(names[vnodes] for vnodes in self._ahead.keys() - self.tags.values() if vnodes in names)
        for vnodes in sorted(self._ahead.keys() - self.tags.values()):
            self.tags[new_tag(self._ahead[vnodes], taken=self.tags)] = vnodes

    def _use(self, tag: str, vnodes: VnodeSet, user: str, within_limits: bool) -> str:
        """A tag costs nothing more if it is written ahead, if others use it, or if it is on no vnode."""
        if vnodes and vnodes not in self._ahead:
            if within_limits and tag not in self._used:
                self._check_limits(user)
            self._used.add(tag)
            self._used_by[user].add(tag)
        self.tags[tag] = vnodes
        return tag

    def _check_limits(self, user: str) -> None:
        limits = self._limits
        if len(self._used_by[user]) >= limits.sets_per_user:
            raise OverLimit(
                f"one user's jobs may use {limits.sets_per_user} sets of vnodes at a time (limits.sets_per_user)"
            )
        if len(self._used) >= limits.sets:
            raise OverLimit(f"the site allows {limits.sets} sets of vnodes at a time (limits.sets)")
