"""Reading and writing `select`. Whatever is not changed is written back exactly as it came."""

import functools
import re
from typing import Iterable, Iterator, Mapping, Optional, Pattern, Tuple

import attr

from nodefilter.errors import Error, excerpt

MAX_LENGTH = 65_536
MAX_CHUNKS = 1_000
FILTER_KEYS = ("node_filter", "nfilter")
# The job-wide resources for whole alternatives.
LATER_SELECTS = ("select2", "select3", "select4")
LATER_WALLTIMES = ("walltime2", "walltime3", "walltime4")

_QUOTED = r""""[^"]*"|'[^']*'"""
_CHUNK = re.compile(rf"(?:{_QUOTED}|[^+])*")
# As in PBS, quotes hide a colon only at the start of a value. In a filter they do so anywhere.
_FIELD = re.compile(rf"\s*(?:{'|'.join(FILTER_KEYS)})\s*=(?:{_QUOTED}|[^:])*|[^:=]*(?:=\s*(?:{_QUOTED})?[^:]*)?", re.I)
_FILTER_KEY = re.compile(rf"(?:^|[:+(])\s*(?:{'|'.join(FILTER_KEYS)})\s*=", re.I)
QUOTED_TEXT = re.compile(_QUOTED)
_COUNT = re.compile(r"\s*[0-9]+\s*")
RESOURCE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_COMPARISON = re.compile(r"\s*[A-Za-z][A-Za-z0-9_-]*\s*(?:!=|==|[<>])")
_MAX_COUNT_DIGITS = 9


def unquoted(text: str) -> str:
    """Return the text without the spaces and quotes that enclose all of it."""
    text = text.strip()
    while QUOTED_TEXT.fullmatch(text):
        text = text[1:-1].strip()
    return text


@attr.frozen
class Field:
    """One `key=value` of a chunk, as it was written. `key` is in lower case."""

    text: str
    key: str = attr.field(init=False, eq=False, repr=False)

    @key.default
    def _key(self) -> str:
        return self.text.partition("=")[0].strip().lower()

    @property
    def value(self) -> str:
        """What follows the `=`, without any quotes around it."""
        return unquoted(self.text.partition("=")[2])


@attr.frozen
class Chunk:
    """One chunk specification: what stands between two `+`."""

    written_count: str
    fields: Tuple[Field, ...]
    bracketed: bool = False

    @property
    def count(self) -> int:
        """How many chunks it stands for, which is 1 if no count is written."""
        return int(self.written_count.strip() or 1)

    @property
    def filters(self) -> Tuple[str, ...]:
        """The text of each filter in it."""
        return tuple(field.value for field in self.fields if field.key in FILTER_KEYS)

    def get(self, key: str) -> Optional[str]:
        """Return the first value of a key, which must be in lower case, or None if the chunk lacks it."""
        return next((field.value for field in self.fields if field.key == key), None)

    def without(self, *keys: str) -> "Chunk":
        """Return a copy that lacks these keys."""
        return Chunk(self.written_count, tuple([each for each in self.fields if each.key not in keys]), self.bracketed)

    def with_values(self, values: Mapping[str, str]) -> "Chunk":
        """Return a copy that has these values at its end, in place of any that it has for the same keys."""
        added = tuple(Field(f"{key}={value}") for key, value in values.items())
        return Chunk(self.written_count, self.without(*values).fields + added, self.bracketed) if added else self

    def __str__(self) -> str:
        text = ":".join(filter(None, [self.written_count, *(field.text for field in self.fields)])) or "1"
        return f"({text})" if self.bracketed else text


@functools.lru_cache(maxsize=4)
def parse_select(text: str) -> Tuple[Chunk, ...]:
    """Split a select into its chunk specifications, or raise `Error` if it is malformed or too long.

    >>> first, second = parse_select("2:ncpus=4:node_filter=model!=san+ngpus=1")
    >>> first.count, first.get("ncpus"), first.filters
    (2, '4', ('model!=san',))
    """
    if len(text) > MAX_LENGTH:
        raise Error(f"a select may have at most {MAX_LENGTH:,} characters, and this one has {len(text):,}.")
    pieces = list(_split(_CHUNK, text))
    if len(pieces) > MAX_CHUNKS:
        raise Error(f"a select may have at most {MAX_CHUNKS:,} chunk specifications, and this one has {len(pieces):,}.")
    return tuple(_parse_chunk(number, piece) for number, piece in enumerate(pieces, 1))


def has_open_quote(text: str) -> bool:
    """Say whether the text has a quote that is not closed."""
    return not set(QUOTED_TEXT.sub("", text)).isdisjoint("\"'")


def has_filter(text: str) -> bool:
    """Say whether a select has a filter.

    It takes any text, so a select that is none of our business is never refused.
    """
    return bool(_FILTER_KEY.search(text))


def format_select(chunks: Iterable[Chunk]) -> str:
    """Write chunk specifications as a select."""
    return "+".join(map(str, chunks))


def _split(piece: Pattern[str], text: str) -> Iterator[str]:
    """`piece` matches up to the next separator, which is one character."""
    start = 0
    while start <= len(text):
        found = piece.match(text, start)
        end = found.end() if found else len(text)
        yield text[start:end]
        start = end + 1


def _parse_chunk(number: int, text: str) -> Chunk:
    if not text.strip():
        raise Error(f"chunk {number} of the select is empty. Remove the extra '+'.")
    bracketed = text.startswith("(") and text.endswith(")")
    pieces = list(_split(_FIELD, text[1:-1] if bracketed else text))
    count = pieces.pop(0) if _COUNT.fullmatch(pieces[0]) else ""
    if len(count.strip()) > _MAX_COUNT_DIGITS:
        raise Error(f"chunk {number}: a count may have at most {_MAX_COUNT_DIGITS} digits.")
    # PBS lets a chunk end in a colon.
    fields = tuple(map(Field, pieces[:-1] if pieces and not pieces[-1].strip() else pieces))
    for field in fields:
        if _COMPARISON.match(field.text):
            text = excerpt(field.text.strip())
            fault = "would never start the job" if field.value.startswith("=") else "is not resource=value"
            raise Error(f"chunk {number}: '{text}' {fault}. To compare, write node_filter={text}")
        if "=" not in field.text or not RESOURCE_NAME.fullmatch(field.key):
            raise Error(f"chunk {number}: '{excerpt(field.text)}' is not resource=value. Write it like 2:ncpus=4.")
    return Chunk(count, fields, bracketed)
