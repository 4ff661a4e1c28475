"""Which vnodes have each tag and each value of a derived group, and finding the tag for a chunk."""

import hashlib
import itertools
from typing import Container, Mapping, Optional

import attr

from placement.capacity.derived import DerivedGroup
from placement.vnodes.bitset import NO_VNODES, VnodeSet, union

from .compiler import CompiledChunk

# The vnodes that have each tag, or each value of a group.
Members = Mapping[str, VnodeSet]


@attr.frozen
class Tagging:
    """Which vnodes have each tag, and each value of a derived group.

    `groups` has the members of each of our resources for derived groups, and `derived` what those stand for.
    """

    tags: Members = attr.Factory(dict)
    groups: Mapping[str, Members] = attr.Factory(dict)
    derived: Mapping[str, DerivedGroup] = attr.Factory(dict)

    def tag_for(self, chunk: CompiledChunk) -> Optional[str]:
        """Return a tag for the chunk, or None if it needs none.

        That is one that is on the right vnodes if there is one, and otherwise a new one, which admits no vnode yet.
        """
        if not chunk.needs_tag:
            return None
        return exact_tag(chunk, self.tags) or self.unwritten_tag(chunk)

    def unwritten_tag(self, chunk: CompiledChunk) -> str:
        """A new tag for the chunk, which no vnode has."""
        return new_tag(attr.astuple(chunk.filter), taken=self.tags)

    def differences(self, other: "Tagging") -> VnodeSet:
        """The vnodes on which the two disagree."""
        vnodes = unlike(self.tags, other.tags)
        for name in {*self.groups, *other.groups}:
            vnodes |= unlike(self.groups.get(name, {}), other.groups.get(name, {}))
        return vnodes


def exact_tag(chunk: CompiledChunk, tags: Members) -> Optional[str]:
    """Return a tag that lets the chunk use exactly the vnodes that its filter matches, or None if there is none.

    Filters that match nothing today are unlikely to agree tomorrow, so those share no tag.
    """
    wanted = chunk.matched & chunk.allowed
    if not wanted:
        return None
    return next((tag for tag, vnodes in tags.items() if vnodes & chunk.allowed == wanted), None)


def new_tag(meaning: object, taken: Container[str]) -> str:
    """Make a name for a tag, such as s5fb4b5e, that is not `taken`.

    Equal meanings give the same name, so that jobs which come together share one write.
    """
    digests = (hashlib.sha256(ascii([salt, meaning]).encode()).hexdigest() for salt in itertools.count())
    return next(tag for tag in ("s" + digest[:7] for digest in digests) if tag not in taken)


def unlike(first: Members, second: Members) -> VnodeSet:
    """The vnodes that are under a name in only one of the two."""
    return union(first.get(name, NO_VNODES) ^ second.get(name, NO_VNODES) for name in {*first, *second})
