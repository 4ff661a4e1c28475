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
    """Return the resources that the scheduler compares with vnodes, or None if it compares all of them.

    It compares all only if the config lists none. Otherwise it silently ignores any unlisted resource in a chunk.

    >>> sorted(checked_resources('resources: "ncpus, mem"'))
    ['host', 'mem', 'ncpus', 'vnode']
    """
    listed = _listed(text, "resources")
    if not listed:
        return None
    return {"host", "vnode", *listed}


def unset_infinite(text: str) -> Set[str]:
    """Return the resources under `resource_unset_infinite`. A vnode that lacks one satisfies any request for it."""
    return set(_listed(text, "resource_unset_infinite"))


def checks(text: str, name: str) -> bool:
    """Say whether a request for the resource keeps a chunk off every vnode that does not have what it asks for."""
    checked = checked_resources(text)
    return (checked is None or name in checked) and name not in unset_infinite(text)


def garbled_line(text: str) -> Optional[str]:
    """Return the first `resources:` line that the scheduler misreads, or None if there is none.

    Release 0.1.0 made such a line out of one in single quotes.
    """
    for line in _lines(text, "resources"):
        rest = text[line.end() :].partition("\n")[0].strip()
        if not {"'", '"'}.isdisjoint(_value(line)) or not _AFTER_A_VALUE.match(rest):
            return f"{line.group().strip()} {rest}".strip()
    return None


def with_resource(text: str, name: str) -> str:
    """Return the config with a resource added to its `resources:` line.

    A config that lists no resource stays as it is, as a new line would make the scheduler ignore all the others.

    >>> with_resource('resources: "ncpus, mem"', "nf_set")
    'resources: "ncpus, mem, nf_set"'
    """
    listed = _listed(text, "resources")
    if not listed or name in listed:
        return text
    line = next(each for each in _lines(text, "resources") if _NAME.search(_value(each)))
    return _with_value(text, line, f"{_value(line).rstrip()}, {name}")


def without_resource(text: str, name: str) -> str:
    """Return the config with a resource taken off each of its `resources:` lines.

    >>> without_resource('resources: "ncpus, nf_set, mem"', "nf_set")
    'resources: "ncpus, mem"'
    """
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
