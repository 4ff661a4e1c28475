"""Giving out tags. Only the period does this.

A tag has no meaning of its own: it belongs on the vnodes that the chunks which name it ask for. So nothing has to be
remembered of it, and filters can share a tag for as long as they match the same vnodes.
"""

from typing import Dict, Iterable, Optional

import attr

from placement.vnodes.bitset import NO_VNODES, VnodeSet

from .ahead import Sets
from .compiler import CompiledChunk
from .tagging import Members, exact_tag, new_tag


@attr.frozen
class Limits:
    """The most sets for all waiting jobs together, and for those of one user."""

    sets: int = 256
    sets_per_user: int = 32


class Allocator:
    """Gives each chunk a tag during one period, and collects which vnodes are to have each tag.

    `actual` is what the vnodes have, and `tags` what they are to have. A tag in `tags` stays as it is there.
    """

    def __init__(self, actual: Members, ahead: Sets) -> None:
        self._actual = actual
        self._ahead = ahead
        self.tags: Dict[str, VnodeSet] = {}

    def keep(self, tags: Iterable[str]) -> None:
        """Leave these tags on the vnodes that have them, unless they have been given other vnodes already."""
        for tag in tags:
            self.tags.setdefault(tag, self._actual.get(tag, NO_VNODES))

    def insist(self, chunk: CompiledChunk, tag: str) -> None:
        """Make a tag serve a chunk that cannot be given another. If two such chunks share one, it is safe for both."""
        if tag in self.tags:
            self.tags[tag] &= chunk.matched | ~chunk.allowed
        elif tag in self._actual and chunk.is_exact(self._actual[tag]):
            self.keep([tag])
        else:
            self.tags[tag] = chunk.matched

    def is_safe(self, chunk: CompiledChunk, tag: str) -> bool:
        """Say whether the tag, where it is now, keeps the chunk off all vnodes that its filter excludes."""
        return chunk.is_safe(self._actual.get(tag, NO_VNODES))

    def is_written(self, tag: str) -> bool:
        """Say whether the tag is on the vnodes already."""
        return tag in self._actual

    def is_ahead(self, tag: str) -> bool:
        """Say whether the tag is on one of the sets that are written before any job asks for them."""
        return self._actual.get(tag) in self._ahead

    def is_right(self, chunk: CompiledChunk, tag: Optional[str]) -> bool:
        """Say whether the tag that a chunk has will do, where it is."""
        if tag is None or not chunk.needs_tag:
            return not chunk.needs_tag
        return chunk.is_exact(self.tags.get(tag, self._actual.get(tag, NO_VNODES)))

    def give(self, chunk: CompiledChunk, tag: Optional[str]) -> Optional[str]:
        """Return the tag for a chunk that has this `tag` so far, or None if it needs none."""
        if not chunk.needs_tag:
            return None
        if tag and self.is_right(chunk, tag):
            self.keep([tag])
            return tag
        is_free = tag is not None and tag not in self.tags and not self.is_ahead(tag)
        shared = None if is_free and tag in self._actual else exact_tag(chunk, {**self._actual, **self.tags})
        if shared:
            self.keep([shared])
            return shared
        # Moving the tag to other vnodes takes one write, however many jobs name it.
        name = tag if tag and is_free else new_tag(attr.astuple(chunk.filter), taken=self.tags)
        self.tags[name] = chunk.matched
        return name

    def withhold(self, chunk: CompiledChunk, tag: Optional[str]) -> Optional[str]:
        """Like `give`, for a chunk that must wait for its turn. Call it when all other tags have been given out.

        The chunk keeps its `tag` unless that will be on other vnodes than its own. No vnode gets a tag for it.
        """
        if not chunk.needs_tag:
            return None
        if tag and (tag not in self.tags or self.is_right(chunk, tag)):
            return tag
        return new_tag(attr.astuple(chunk.filter), taken=self.tags)

    def write_ahead(self) -> None:
        """Give a tag to each set that is written before any job asks for it.

        Call it when all chunks have been served.
        """
        names = {vnodes: tag for tag, vnodes in self._actual.items() if tag not in self.tags}
        self.keep(names[vnodes] for vnodes in self._ahead.keys() - self.tags.values() if vnodes in names)
        for vnodes in sorted(self._ahead.keys() - self.tags.values()):
            self.tags[new_tag(self._ahead[vnodes], taken=self.tags)] = vnodes
