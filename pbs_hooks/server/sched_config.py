"""The lists of resources in a scheduler's sched_config."""

import re
from typing import Iterator, List, Match, Optional, Set

# The scheduler adds up all such lines. A value is in either kind of quote or in none, and may go on after a backslash.
_LIST = re.compile(
    r"""^[ \t]*(?P<key>\w+)[ \t]*:[ \t]*(?:"""
    r"""(?P<quote>["'])(?P<quoted>(?:(?!(?P=quote)).|(?<=\\)\n)*)(?P=quote)?|(?P<bare>\S*))""",
    re.MULTILINE,
)
_AFTER_A_VALUE = re.compile(r"(all|prime|non_prime|none)?\s*(#|$)", re.IGNORECASE)
_NAME = re.compile(r"[\w-]+")


def _lines(text: str, key: str) -> Iterator[Match[str]]:
    return (found for found in _LIST.finditer(text) if found.group("key") == key)


def _value(line: Match[str]) -> str:
    return line.group("quoted") or line.group("bare") or ""


def _listed(text: str, key: str) -> List[str]:
    return [name for line in _lines(text, key) for name in _NAME.findall(_value(line))]


def checked_resources(text: str) -> Optional[Set[str]]:
    """Those that the scheduler compares. It silently ignores any other in a chunk. With none listed it checks all."""
    listed = _listed(text, "resources")
    if not listed:
        return None
    return {"host", "vnode", *listed}


def unset_infinite(text: str) -> Set[str]:
    """The resources for which the scheduler takes a vnode that has no value to have whatever is asked."""
    return set(_listed(text, "resource_unset_infinite"))


def checks(text: str, name: str) -> bool:
    checked = checked_resources(text)
    return (checked is None or name in checked) and name not in unset_infinite(text)


def garbled_line(text: str) -> Optional[str]:
    """A `resources:` line that the scheduler misreads. Release 0.1.0 made one out of a line in single quotes."""
    for line in _lines(text, "resources"):
        rest = text[line.end() :].partition("\n")[0].strip()
        if not {"'", '"'}.isdisjoint(_value(line)) or not _AFTER_A_VALUE.match(rest):
            return f"{line.group().strip()} {rest}".strip()
    return None


def with_resource(text: str, name: str) -> str:
    """A config that lists no resource stays as it is. A new line would make the scheduler ignore all the others."""
    listed = _listed(text, "resources")
    if not listed or name in listed:
        return text
    line = next(each for each in _lines(text, "resources") if _NAME.search(_value(each)))
    return _with_value(text, line, f"{_value(line).rstrip()}, {name}")


def without_resource(text: str, name: str) -> str:
    for line in reversed(list(_lines(text, "resources"))):
        items = _value(line).split(",")
        kept = [item for item in items if _NAME.findall(item) != [name]]
        if kept != items:
            text = _with_value(text, line, ",".join(kept).strip())
    return text


def _with_value(text: str, line: Match[str], value: str) -> str:
    if line.group("quote"):
        return text[: line.start("quoted")] + value + text[line.end("quoted") :]
    return f'{text[: line.start("bare")]}"{value}"{text[line.end("bare") :]}'
