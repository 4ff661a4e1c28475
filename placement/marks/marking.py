"""Which vnodes have each mark and each tag, and so which vnodes a chunk's terms admit."""

from typing import Container, List, Mapping, Optional, Tuple

import attr

from placement.capacity.derived import DerivedGroup
from placement.request.terms import Terms
from placement.vnodes.bitset import EVERY_VNODE, NO_VNODES, VnodeSet, count, union


@attr.frozen
class Cover:
    """`marks` keep a chunk off the vnodes that it excludes, except for those that are `left`."""

    marks: Tuple[str, ...]
    left: VnodeSet


@attr.frozen
class Marking:
    """A vnode is `ready` once it has been given its marks.

    `groups` has the vnodes of each value of each resource for derived groups, and `derived` what those stand for.
    """

    ready: VnodeSet = NO_VNODES
    marks: Mapping[str, VnodeSet] = attr.Factory(dict)
    tags: Mapping[str, VnodeSet] = attr.Factory(dict)
    groups: Mapping[str, Mapping[str, VnodeSet]] = attr.Factory(dict)
    derived: Mapping[str, DerivedGroup] = attr.Factory(dict)
    _largest_first: List[str] = attr.field(init=False, eq=False, repr=False)

    @_largest_first.default
    def _sort_marks(self) -> List[str]:
        return sorted(self.marks, key=lambda name: (-count(self.marks[name]), name))

    def admits(self, terms: Terms) -> VnodeSet:
        vnodes = self.ready if terms.ready else EVERY_VNODE
        for name in terms.marks:
            vnodes &= ~self.marks.get(name, NO_VNODES)
        if terms.tag:
            vnodes &= self.tags.get(terms.tag, NO_VNODES)
        return vnodes

    def cover(self, wanted: VnodeSet, excluded: VnodeSet) -> Cover:
        """Few marks that are on as many of the `excluded` vnodes as can be, and on none that is `wanted`."""
        excluded &= self.ready
        left = excluded
        taken: List[str] = []
        for name in self._largest_first:
            vnodes = self.marks[name]
            if vnodes & left and not vnodes & wanted:
                taken.append(name)
                left &= ~vnodes
        return Cover(tuple(sorted(self._needed(taken, excluded))), left)

    def _needed(self, taken: List[str], excluded: VnodeSet) -> List[str]:
        """Smaller marks that were taken later may together cover all that a large one does."""
        needed = list(taken)
        for name in taken:
            others = union(self.marks[other] for other in needed if other != name)
            if not self.marks[name] & excluded & ~others:
                needed.remove(name)
        return needed

    def tag_on(self, vnodes: VnodeSet) -> Optional[str]:
        """A tag that is on exactly these vnodes. Filters that match nothing today are unlikely to agree tomorrow."""
        if not vnodes:
            return None
        return next((tag for tag, members in self.tags.items() if members == vnodes), None)

    def only(self, marks: Container[str], tags: Container[str]) -> "Marking":
        return Marking(
            self.ready,
            {name: vnodes for name, vnodes in self.marks.items() if name in marks},
            {name: vnodes for name, vnodes in self.tags.items() if name in tags},
            self.groups,
        )

    def differences(self, other: "Marking") -> VnodeSet:
        """The vnodes on which the two disagree."""
        vnodes = self.ready ^ other.ready
        vnodes |= unlike(self.marks, other.marks) | unlike(self.tags, other.tags)
        for name in self.groups.keys() | other.groups.keys():
            vnodes |= unlike(self.groups.get(name, {}), other.groups.get(name, {}))
        return vnodes


def unlike(first: Mapping[str, VnodeSet], second: Mapping[str, VnodeSet]) -> VnodeSet:
    """The vnodes that are under a name in only one of the two."""
    return union(first.get(name, NO_VNODES) ^ second.get(name, NO_VNODES) for name in first.keys() | second.keys())
