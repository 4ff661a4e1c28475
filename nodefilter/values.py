"""PBS's types of resource, and how their values are read, ordered and shown."""

import enum
import re
from typing import Any, Collection, List, Optional, Tuple, Union

from .errors import Error, excerpt

Number = Union[int, float]
Value = Union[bool, int, float, str, Tuple[str, ...]]

_UNITS = ("", "k", "m", "g", "t", "p")
_SHIFTS = {unit: 10 * power for power, unit in enumerate(_UNITS)}
_WORD_BYTES = 8
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,2})?")
_WHOLE_SIZE = re.compile(r"[0-9]{1,18}[kmgt]b")
_KILOBYTES = re.compile(r"[0-9]{1,18}kb")
_SIZE = re.compile(r"([0-9]{0,24})(?:\.([0-9]{1,24}))?(?:([kmgtp])(?:i(?=b))?)?([bw]?)")
_RUNS = re.compile(r"([0-9]+)|([^0-9]+)")
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "1", "y", "yes"), True),
    **dict.fromkeys(("false", "f", "0", "n", "no"), False),
}


class ResourceType(enum.Enum):
    """A resource's type, under the name that qmgr gives it."""

    LONG = "long"
    FLOAT = "float"
    SIZE = "size"
    BOOLEAN = "boolean"
    STRING = "string"
    ARRAY = "string_array"

    # Enum's own is written in Python, and a type is hashed for every value that is read.
    __hash__ = object.__hash__

    def __init__(self, name: str) -> None:
        self.numeric = name in ("long", "float", "size")


DESCRIPTIONS = {
    ResourceType.LONG: "a whole number",
    ResourceType.FLOAT: "a number",
    ResourceType.SIZE: "a size",
    ResourceType.BOOLEAN: "true or false",
    ResourceType.STRING: "a string",
    ResourceType.ARRAY: "a list of strings",
}


def read_number(text: str) -> Optional[Number]:
    """Read a whole or decimal number, or return None if the text is not one."""
    if not _NUMBER.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def read_size(text: str) -> Optional[Number]:
    """Read a size as a number of bytes, or return None if the text is not one.

    As in PBS, a unit is a power of 1024 and a bare number is bytes.

    >>> read_size("1.5kb")
    1536
    """
    if _WHOLE_SIZE.fullmatch(text):  # As every vnode reports its memory, and as most people write a size.
        return int(text[:-2]) << _SHIFTS[text[-2]]
    found = _SIZE.fullmatch(text.lower())
    if not found or not (found.group(1) or found.group(2)):
        return None
    whole, fraction, unit, suffix = found.groups("")
    scaled = (int(whole + fraction) << _SHIFTS[unit]) * (_WORD_BYTES if suffix == "w" else 1)
    divisor: int = 10 ** len(fraction)
    return scaled / divisor if scaled % divisor else scaled // divisor


def _read_long(text: str) -> Optional[int]:
    number = read_number(text)
    return int(number) if number is not None and number == int(number) else None


def _read_boolean(text: str) -> Optional[bool]:
    return _BOOLEANS.get(text.lower())


def _read_array(text: str) -> Tuple[str, ...]:
    items = (item.strip().strip("\"'") for item in text.split(","))
    return tuple(item for item in items if item)


_READERS: Any = {
    ResourceType.LONG: _read_long,
    ResourceType.FLOAT: read_number,
    ResourceType.SIZE: read_size,
    ResourceType.BOOLEAN: _read_boolean,
    ResourceType.STRING: str,
    ResourceType.ARRAY: _read_array,
}


def read(resource_type: ResourceType, text: str) -> Value:
    """Read a text as a value of the type, or raise `Error`.

    >>> read(ResourceType.ARRAY, "avx, avx2")
    ('avx', 'avx2')
    """
    value: Optional[Value] = _READERS[resource_type](text)
    if value is None:
        raise Error(f"'{excerpt(text)}' is not {DESCRIPTIONS[resource_type]}")
    return value


def read_all(resource_type: ResourceType, texts: Collection[str]) -> List[Optional[Value]]:
    """Read many values at once, giving None for one that is not of the type."""
    # No two vnodes need report the same memory, so there may be a size for each.
    if resource_type is ResourceType.SIZE and all(map(_KILOBYTES.fullmatch, texts)):
        return [int(text[:-2]) << _SHIFTS["k"] for text in texts]
    return list(map(_READERS[resource_type], texts))


def version_key(text: str) -> Tuple[Any, str]:
    """Return a key that sorts strings as versions, with each run of digits ordered by its value.

    >>> sorted(["8.10", "8.6"], key=version_key)
    ['8.6', '8.10']
    """
    runs = ((other, digits.lstrip("0")) for digits, other in _RUNS.findall(text))
    return tuple((other, len(digits), digits) for other, digits in runs), text


def format_size(size: Number) -> str:
    """Write a size for people, rounded down so that it never promises more than there is.

    >>> format_size(64 * 2**30 - 1)
    '63.9gb'
    """
    power = min(max(0, int(size).bit_length() - 1) // 10, len(_UNITS) - 1)
    tenths = int(size * 10) >> 10 * power
    return f"{tenths // 10}{f'.{tenths % 10}' if tenths % 10 else ''}{_UNITS[power]}b"
