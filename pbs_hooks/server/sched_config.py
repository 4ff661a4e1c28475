"""The lists of resources in a scheduler's sched_config."""

import re
from typing import Iterator, List, Match, Set

from nodefilter.errors import Error

# The scheduler adds up all such lines. One may go on after a backslash.
_LIST = re.compile(r'^[ \t]*(\w+)[ \t]*:[ \t]*("(?:[^"\n]|(?<=\\)\n)*"|[^\s"]*)', re.MULTILINE)
_NAME = re.compile(r"[\w-]+")


def _lines(text: str, key: str) -> Iterator[Match[str]]:
    return (found for found in _LIST.finditer(text) if found.group(1) == key)


def _listed(text: str, key: str) -> List[str]:
    return [name for found in _lines(text, key) for name in _NAME.findall(found.group(2))]


def checked_resources(text: str) -> Set[str]:
    """Those that the scheduler insists on. It silently ignores any other in a chunk."""
    return {"host", "vnode", *_listed(text, "resources")} - set(_listed(text, "resource_unset_infinite"))


def with_resource(text: str, name: str) -> str:
    if name in _listed(text, "resources"):
        return text
    line = next(_lines(text, "resources"), None)
    if line is None:
        # Without the line the scheduler checks nothing, and adding one would change how every job is placed.
        raise Error('it has no resources: line. Add one, such as resources: "ncpus, mem, host, vnode".')
    names = line.group(2).strip('"')
    return f'{text[: line.start(2)]}"{names}{", " if names else ""}{name}"{text[line.end(2) :]}'


def without_resource(text: str, name: str) -> str:
    for line in reversed(list(_lines(text, "resources"))):
        items = line.group(2).strip('"').split(",")
        kept = [item for item in items if _NAME.findall(item) != [name]]
        if kept != items:
            text = f'{text[: line.start(2)]}"{",".join(kept).strip()}"{text[line.end(2) :]}'
    return text
