"""The terms that we add to a chunk, so that the scheduler keeps it to its filter."""

import re
from typing import Dict, Optional, Set, Tuple

import attr

from .select import Chunk
from .select_text import keys_in, split_select

TAG_KEY = "nf_set"
READY_KEY = "nf_ready"
_MARK = re.compile(r"nf_m[0-9]{2}")
_GROUP = re.compile(r"nf_g[0-9]")


def is_mark(name: str) -> bool:
    return bool(_MARK.fullmatch(name))


def is_group(name: str) -> bool:
    """Whether it is one of our resources for derived groups, which go in `place` and not in a chunk."""
    return bool(_GROUP.fullmatch(name))


def is_term(name: str) -> bool:
    return name.startswith("nf_") and (name in (TAG_KEY, READY_KEY) or is_mark(name))


def terms_in(select: str) -> Set[str]:
    """The names of the terms in any chunk. This and the next two take any text."""
    return set(filter(is_term, keys_in(select)))


def marks_in(select: str) -> Set[str]:
    return set(filter(is_mark, keys_in(select)))


def tags_in(select: str) -> Set[str]:
    return {resources[TAG_KEY].strip(")") for _, resources in split_select(select) if TAG_KEY in resources}


def without_terms(chunk: Chunk) -> Chunk:
    keys = [field.key for field in chunk.fields if is_term(field.key)]
    return chunk.without(*keys) if keys else chunk


@attr.frozen
class Terms:
    """A chunk keeps off the vnodes that have any of `marks`, and to those that have `tag`.

    A new vnode has no marks yet. So a chunk that relies on marks also asks for vnodes that are `ready`.
    """

    marks: Tuple[str, ...] = ()
    ready: bool = False
    tag: Optional[str] = None

    @classmethod
    def of(cls, chunk: Chunk) -> "Terms":
        marks = tuple(field.key for field in chunk.fields if is_mark(field.key))
        return cls(marks, chunk.get(READY_KEY) is not None, chunk.get(TAG_KEY))

    def resources(self) -> Dict[str, str]:
        resources = dict.fromkeys(self.marks, "False")
        if self.ready:
            resources[READY_KEY] = "True"
        if self.tag:
            resources[TAG_KEY] = self.tag
        return resources

    def put_in(self, chunk: Chunk) -> Chunk:
        """In place of the terms that the chunk has."""
        return without_terms(chunk).with_values(self.resources())


NO_TERMS = Terms()
