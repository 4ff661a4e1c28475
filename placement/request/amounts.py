"""The numbers and sizes in a chunk, and what layout keys make of them."""

import math
import re
from typing import Mapping, Optional

from nodefilter.errors import Error, excerpt
from nodefilter.values import read_size

from .select import Chunk

_WHOLE = re.compile(r"[0-9]{1,9}")
_LARGEST_SIZE = 2**62


def whole_number(chunk: Chunk, key: str, defaults: Mapping[str, str]) -> Optional[int]:
    """Return the chunk's value of `key` as a whole number, or else its value in `defaults`, or else None."""
    text = chunk.get(key)
    text = defaults.get(key) if text is None else text
    if text is not None and not _WHOLE.fullmatch(text):
        raise Error(f"{key}={excerpt(text)} is not a whole number.")
    return None if text is None else int(text)


def count_in(layout: Mapping[str, str], key: str) -> int:
    """Return the value of a layout key that must be a number from 1 up, or 0 if the key is not given."""
    if key in layout and not (_WHOLE.fullmatch(layout[key]) and int(layout[key])):
        raise Error(f"{key}={excerpt(layout[key])} is not a number from 1 up.")
    return int(layout.get(key, 0))


def size_in(layout: Mapping[str, str], key: str) -> float:
    """Return the value of a layout key that must be a size with its unit, in bytes, or 0 if the key is not given."""
    if key not in layout:
        return 0
    size = read_size(layout[key])
    if not size or layout[key][-1].isdigit():
        raise Error(f"{key}={excerpt(layout[key])} is not a size with its unit. Write it like {key}=2gb.")
    return size


def whole_size(size: float) -> str:
    """Write a number of bytes as a size that PBS takes.

    PBS refuses a decimal point and counts in kilobytes, so this rounds up to those.

    >>> whole_size(1.5 * 2**30)
    '1536mb'
    """
    if size > _LARGEST_SIZE:
        raise Error("that much memory is more than PBS can count.")
    number = math.ceil(size / 1024)
    for unit in ("kb", "mb", "gb"):
        if number % 1024 or not number:
            return f"{number}{unit}"
        number //= 1024
    return f"{number}tb"
