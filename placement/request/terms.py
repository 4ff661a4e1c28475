"""The term that we add to a chunk, so that the scheduler keeps it to its filter."""

import re
from typing import Optional, Set

from .select import Chunk
from .select_text import keys_in, split_select

TAG_KEY = "nf_set"
_GROUP = re.compile(r"nf_g[0-9]")
# The booleans that stored jobs and reservations may name in place of a tag. See `pbs_hooks/job/migration.py`.
_MARK = re.compile(r"nf_m[0-9]{2}|nf_ready")


def is_mark(name: str) -> bool:
    """Say whether a resource is one of the booleans that a job of an earlier release may name in place of a tag."""
    return bool(_MARK.fullmatch(name))


def is_group(name: str) -> bool:
    """Say whether a resource is one of ours for derived groups, which go in `place` and not in a chunk."""
    return bool(_GROUP.fullmatch(name))


def is_term(name: str) -> bool:
    """Say whether a resource is one that we add to a chunk in place of its filter."""
    return name.startswith("nf_") and (name == TAG_KEY or is_mark(name))


def terms_in(select: str) -> Set[str]:
    """Return the names of our terms in any chunk of a select. It takes any text."""
    return set(filter(is_term, keys_in(select)))


def tags_in(select: str) -> Set[str]:
    """Return the tags that the chunks of a select ask for. It takes any text.

    >>> tags_in("2:ncpus=4:nf_set=s5fb4b5e+1:ncpus=1")
    {'s5fb4b5e'}
    """
    return {resources[TAG_KEY] for _, resources in split_select(select) if TAG_KEY in resources}


def without_terms(chunk: Chunk) -> Chunk:
    """Return the chunk without the terms that we have added to it."""
    keys = [field.key for field in chunk.fields if is_term(field.key)]
    return chunk.without(*keys) if keys else chunk


def with_tag(chunk: Chunk, tag: Optional[str]) -> Chunk:
    """Return the chunk with the term for a tag, or unchanged if there is no tag. It must have no terms yet."""
    return chunk.with_values({TAG_KEY: tag}) if tag else chunk
