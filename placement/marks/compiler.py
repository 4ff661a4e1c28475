"""Compiling a chunk's filter to what the scheduler understands: plain resources, or else marks, or else a tag."""

import hashlib
import itertools
import json
from typing import Container

import attr

from placement.capacity.cluster import Cluster
from placement.request.chunk_filter import ChunkFilter
from placement.request.select import Chunk
from placement.request.terms import NO_TERMS, Terms, without_terms
from placement.vnodes.bitset import VnodeSet

from .marking import Marking


@attr.frozen
class MatchedChunk:
    """A chunk with the `terms` that it has, and the vnodes that its filter matches.

    Of the vnodes that the chunk's own resources allow, its terms must admit the `wanted` and no `excluded` one.
    If it `is_plain`, those resources already say the whole filter.
    """

    chunk: Chunk
    filter: ChunkFilter
    matched: VnodeSet
    wanted: VnodeSet
    excluded: VnodeSet
    is_plain: bool
    terms: Terms

    def is_safe(self, terms: Terms, marking: Marking) -> bool:
        if terms == NO_TERMS:
            return self.is_plain
        return not marking.admits(terms) & self.excluded

    def lost(self, terms: Terms, marking: Marking) -> VnodeSet:
        """The wanted vnodes that the terms keep it from."""
        return self.wanted & ~marking.admits(terms)

    def is_exact(self, terms: Terms, marking: Marking) -> bool:
        return self.is_safe(terms, marking) and not self.lost(terms, marking)


def match_chunk(chunk: Chunk, chunk_filter: ChunkFilter, cluster: Cluster, add_plain: bool) -> MatchedChunk:
    """With `add_plain` the chunk gets the plain resources that say part or all of its filter."""
    plain = cluster.plain_resources(without_terms(chunk), chunk_filter)
    says_all = plain.say_all and (add_plain or not plain.added)
    if add_plain:
        chunk = chunk.with_values({cluster.spelling(name): text for name, text in plain.added.items()})
    matched = cluster.matched(chunk_filter)
    allowed = cluster.allowed_by(chunk)
    excluded = allowed & ~matched
    # The rest of the filter may exclude nothing more today. While no vnode is allowed, nobody can tell.
    is_plain = says_all or (bool(allowed) and not excluded)
    return MatchedChunk(chunk, chunk_filter, matched, allowed & matched, excluded, is_plain, Terms.of(chunk))


def compile_chunk(matched: MatchedChunk, marking: Marking) -> Chunk:
    """With terms that are on the vnodes if there are any. Otherwise with a new tag, which admits no vnode yet."""
    return _terms(matched, marking).put_in(matched.chunk)


def _terms(matched: MatchedChunk, marking: Marking) -> Terms:
    if matched.is_plain:
        return NO_TERMS
    if matched.wanted & marking.ready:
        cover = marking.cover(matched.wanted, matched.excluded)
        if not cover.left:
            return Terms(cover.marks, ready=True)
    return Terms(tag=marking.tag_on(matched.matched) or own_tag(matched.filter))


def own_tag(chunk_filter: ChunkFilter, taken: Container[str] = ()) -> str:
    for salt in itertools.count():
        text = json.dumps([salt, attr.astuple(chunk_filter)])
        tag = "s" + hashlib.sha256(text.encode()).hexdigest()[:7]
        if tag not in taken:
            break
    return tag
