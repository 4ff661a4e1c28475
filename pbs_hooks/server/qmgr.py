"""What qmgr prints about the server: `print server`, and `list` of any kind of object."""

import re
from typing import Dict, Pattern

import attr

from nodefilter.errors import Error, excerpt
from nodefilter.values import ResourceType
from placement.request.select import unquoted

Objects = Dict[str, Dict[str, str]]

_CREATE = re.compile(r"create (resource|queue|node) (\S+)\s*(.*)")
_SET = re.compile(r"set (?:(resource|queue|node) (\S+)|server) ([\w.-]+)\s*(\+?=)\s*(.*)")
_HEADING = re.compile(r"[A-Z][a-z]+ (\S+)")


@attr.frozen
class ServerSettings:
    """What `print server` lists. Each resource and queue has its attributes as text."""

    resources: Objects = attr.Factory(dict)
    queues: Objects = attr.Factory(dict)
    server: Dict[str, str] = attr.Factory(dict)


def read_printed(text: str) -> Dict[str, Objects]:
    """Read the objects of each kind that `print` lists. The server is of the kind "", and has that name."""
    kinds: Dict[str, Objects] = {"resource": {}, "queue": {}, "node": {}, "": {"": {}}}
    for line in map(str.strip, text.splitlines()):
        created = _CREATE.fullmatch(line)
        changed = _SET.fullmatch(line)
        if created:
            pairs = (pair.partition("=") for pair in created.group(3).split(",") if pair)
            kinds[created.group(1)][created.group(2)] = {key.strip(): value.strip() for key, _, value in pairs}
        elif changed:
            kind, name, key, operator, value = changed.groups("")
            attributes = kinds[kind].setdefault(name, {})
            # qmgr prints any value with commas, even a plain string, as one line for each part.
            before = attributes[key] + "," if operator == "+=" and key in attributes else ""
            attributes[key] = before + (value[1:-1] if unquoted(value) != value else value)
    return kinds


def read_server(text: str) -> ServerSettings:
    """Read the output of `print server`. Raises `Error` if the text is something else."""
    kinds = read_printed(text)
    settings = ServerSettings(kinds["resource"], kinds["queue"], kinds[""][""])
    if not (settings.resources or settings.queues or settings.server):
        raise Error("no resource or server setting is listed. Save the output of: qmgr -c 'print server'")
    for name, attributes in settings.resources.items():
        if attributes.setdefault("type", "string") not in (kind.value for kind in ResourceType):
            raise Error(f"the resource {excerpt(name)} has the unknown type '{excerpt(attributes['type'])}'.")
    return settings


def read_listing(text: str, heading: Pattern[str] = _HEADING) -> Objects:
    """Read objects that each have a `heading`, and below it a line for each attribute.

    A long value goes on in lines that start with a tab. Limits take a line each, under one key.
    """
    objects: Objects = {}
    attributes: Dict[str, str] = {}
    for line in text.replace("\n\t", "").splitlines():
        named = heading.fullmatch(line)
        key, equals, value = line.partition(" = ")
        if named:
            attributes = objects.setdefault(named.group(1), {})
        elif equals:
            attributes[key.strip()] = ",".join(filter(None, [attributes.get(key.strip()), value.strip()]))
    return objects
