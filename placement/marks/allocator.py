"""Giving a chunk exact terms, with a new mark or tag if it needs one. Only the period does this."""

from nodefilter.errors import Error
from placement.request.terms import NO_TERMS, Terms
from placement.vnodes.bitset import VnodeSet, count

from .compiler import MatchedChunk, own_tag
from .marking import Marking
from .pool import Pool
from .tags import Tag, Tags


class OverLimit(Error):
    """The chunk needs a tag, and must wait until other jobs no longer need theirs."""


class Allocator:
    """`marking` is what the vnodes are to have. Those that are `unwritable` cannot be given a mark."""

    def __init__(self, pool: Pool, tags: Tags, ready: VnodeSet, unwritable: VnodeSet) -> None:
        self._pool = pool
        self._tags = tags
        self._ready = ready
        self._unwritable = unwritable
        self.marking = self._marking()

    def is_exact(self, matched: MatchedChunk) -> bool:
        """Whether the terms that the chunk has will do."""
        return self.is_known(matched.terms) and matched.is_exact(matched.terms, self.marking)

    def is_known(self, terms: Terms) -> bool:
        return terms.tag is None or terms.tag in self._tags.tags

    def keep(self, matched: MatchedChunk, user: str, within_limits: bool) -> Terms:
        terms = matched.terms
        if terms.tag:
            self._use_tag(terms.tag, user, within_limits)
        return terms

    def terms(self, matched: MatchedChunk, user: str, within_limits: bool) -> Terms:
        """The terms that take the fewest writes. Raises `OverLimit`."""
        if self.is_exact(matched):
            return self.keep(matched, user, within_limits)
        if matched.is_plain:
            return NO_TERMS
        if matched.wanted & self._ready:
            cover = self.marking.cover(matched.wanted, matched.excluded)
            if cover.left and self._is_worth_a_mark(matched, cover.left) and self._pool.take(cover.left, user):
                self.marking = self._marking()
                cover = self.marking.cover(matched.wanted, matched.excluded)
            if not cover.left:
                self._pool.use(cover.marks, user)
                return Terms(cover.marks, ready=True)
        shared = self.marking.tag_on(matched.matched)
        if shared is None:
            return self.own_terms(matched, user, within_limits)
        self._use_tag(shared, user, within_limits)
        return Terms(tag=shared)

    def own_terms(self, matched: MatchedChunk, user: str, within_limits: bool) -> Terms:
        """A tag that follows the chunk's filter. If it is the one that the chunk has, no job has to be altered."""
        known = self._tags.tags
        name = matched.terms.tag
        if name is None or name in known:
            taken = {each for each, tag in known.items() if tag.filter != matched.filter}
            name = own_tag(matched.filter, taken)
        self._check_limits(name, user, within_limits and bool(matched.matched))
        if name not in known:
            self._tags.add(name, Tag(matched.filter))
        self._tags.use(name, user)
        return Terms(tag=name)

    def shut_out_strays(self, matched: MatchedChunk) -> None:
        """For a reservation's chunk: one of its marks goes onto the excluded vnodes that its terms now admit."""
        strays = self.marking.admits(matched.terms) & matched.excluded
        marks = [name for name in matched.terms.marks if name in self._pool.marks]
        if strays and marks:
            self._pool.widen(marks[-1], strays)
            self.marking = self._marking()

    def _is_worth_a_mark(self, matched: MatchedChunk, vnodes: VnodeSet) -> bool:
        if vnodes & self._unwritable or self.marking.tag_on(matched.matched):
            return False
        return count(vnodes) < count(matched.matched)

    def _use_tag(self, name: str, user: str, within_limits: bool) -> None:
        self._check_limits(name, user, within_limits)
        self._tags.use(name, user)

    def _check_limits(self, name: str, user: str, applies: bool) -> None:
        limit = self._tags.limit_reached(name, user) if applies else None
        if limit:
            raise OverLimit(limit)

    def _marking(self) -> Marking:
        """It sees tags that are added later."""
        return Marking(self._ready, dict(self._pool.members), self._tags.members)
