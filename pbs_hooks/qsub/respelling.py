"""Spellings that qsub refuses before any hook sees them, and what to write in their place."""

import re
import shlex
from typing import Iterator, Match, Optional

import attr

from nodefilter.errors import Error
from nodefilter.values import read_size
from placement.request.amounts import whole_size
from placement.request.select import QUOTED_TEXT, format_select, has_filter, parse_select

from .options import CURLY_QUOTES, Illegal, split_resources
from .quoting import protected_options

_EARLY_BRACKET = re.compile(r"\)(?!\+|:|$)")
_RANGE = r"([0-9]{1,9})-([0-9]{1,9})"
_CORE_RANGE = re.compile(rf"(?:^|:|\+)(?:ncpus|mpiprocs)={_RANGE}(?=$|[:+])", re.IGNORECASE)
_COUNT_RANGE = re.compile(rf"(?:^|\+){_RANGE}(?=$|[:+])")
_CHUNK = re.compile(r"""(?:"[^"]*"|'[^']*'|[^+,])+""")
_OPERATORS = ((re.compile(r"\s*&&?\s*"), " and "), (re.compile(r"\s*\|\|\s*"), " or "))


def check_spelling(text: str) -> None:
    """Raise `Illegal` if qsub would refuse this value of -l, as for a range of cores or a `)` inside a select."""
    for piece in split_resources(text):
        value = piece.value or ""
        if piece.name.lower() == "select" and has_filter(value) and _EARLY_BRACKET.search(QUOTED_TEXT.sub("", value)):
            raise Illegal(text, "it has a ')' in the middle of the select. Group with { } there")
        written = value if piece.name.lower() == "select" else f"{piece.name}={value}"
        if _CORE_RANGE.search(written) or _COUNT_RANGE.search(written):
            raise Illegal(text, "it has a range where PBS takes one number. Only ranks= takes a range")


def respelt(text: str) -> Optional[str]:
    """Rewrite a value of -l that qsub refuses as options that it takes. Return None if the meaning is not clear.

    >>> print(respelt("node_filter=bigmem&&ncpus>16"))
    -l 'node_filter="bigmem and ncpus>16"'
    """
    mended = text.translate(CURLY_QUOTES)
    for pattern, word in _OPERATORS:
        mended = pattern.sub(word, mended)
    try:
        mended = re.sub(rf"(?i)^(?:ncpus|mpiprocs)={_RANGE}$", r"select=ranks=\1-\2,place=pack", mended)
        if mended.lower().startswith("select="):
            mended = "select=" + _CHUNK.sub(_without_ranges, mended[len("select=") :])
        return " ".join(_checked(protected_options(mended)))
    except (Error, ValueError, ZeroDivisionError):
        return None


def _checked(options: Iterator[str]) -> Iterator[str]:
    for option in options:
        for value in shlex.split(option)[1:]:
            check_spelling(value)
        yield option


def _without_ranges(found: Match[str]) -> str:
    """Rewrite a chunk that has a range of cores or of chunks as one with a range of ranks."""
    text = found.group()
    counts = _COUNT_RANGE.match(text)
    cores = _CORE_RANGE.search(text)
    if bool(counts) == bool(cores):
        return text
    (chunk,) = parse_select("1" + text[counts.end() :] if counts else text)
    if cores:
        low, high = (chunk.count * int(each) for each in cores.groups())
        keys = {"ranks": f"{low}-{high}"}
        each = int(cores.group(1))
    elif counts:
        each = int(chunk.get("mpiprocs") or chunk.get("ncpus") or 1)
        threads = int(chunk.get("ncpus") or each) // each
        keys = {"ranks": "-".join(str(each * int(n)) for n in counts.groups()), "ranks_per_node": str(each)}
        keys.update({"ompthreads": str(threads)} if threads > 1 else {})
    memory = read_size(chunk.get("mem") or "")
    keys.update({"mem_per_rank": whole_size(memory / each)} if memory else {})
    return format_select([attr.evolve(chunk.without("ncpus", "mpiprocs", "mem").with_values(keys), written_count="")])
