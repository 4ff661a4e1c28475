"""`pbsnodes -av` as text, JSON or dsv, and `qmgr -c 'print node @default'`."""

import json
import re
from typing import Any, Dict, Iterator, List, Mapping, Tuple

from nodefilter.errors import Error, excerpt

from .qmgr import read_printed

AVAILABLE = "resources_available."

# For each vnode, its attributes under names such as `state` and `resources_available.mem`.
Nodes = Dict[str, Dict[str, str]]

_JSON_START = re.compile(r"^[ \t]*\{", re.MULTILINE)
_ATTRIBUTE = re.compile(r"([\w.-]+) =(?: (.*))?")
# dsv does not escape its delimiter, so only one that a name follows counts.
_DSV_DELIMITER = re.compile(r"\|(?=[A-Za-z_][\w.-]*=)")
# From a comment up to the next attribute of those that pbsnodes prints after it, with the same indent.
_LONG_COMMENT = re.compile(
    r"^([ \t]+)comment = .*(?:\n(?!\1[\w.-]+ = ).*){1,200}?(?=\n\1(?:resv_enable|no_multinode_jobs|sharing) = )", re.M
)
_ASK = "Save the output of: pbsnodes -av"


def read_nodes(text: str) -> Nodes:
    """Lines that are no part of the listing, such as a pasted prompt, are passed over."""
    lines = [line.strip() for line in _without_comment_breaks(text).splitlines()]
    if is_json(text):
        nodes = _from_json(text)
    elif any(line.startswith("Name=") for line in lines):
        nodes = _from_dsv(lines)
    elif any(line.startswith(("create node ", "set node ")) for line in lines):
        nodes = read_printed(text)["node"]
    else:
        nodes = _from_text(lines)
    if not any(key.startswith(AVAILABLE) for attributes in nodes.values() for key in attributes):
        raise Error(f"no vnode with resources_available is listed. {_ASK}")
    for name, attributes in nodes.items():
        if "<various>" in attributes.values():
            raise Error(f"{excerpt(name)} shows <various>, so this lists hosts and not vnodes. {_ASK}")
    return nodes


def is_json(text: str) -> bool:
    return bool(_JSON_START.search(text, 0, 1000))


def list_items(text: str) -> Tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def is_on(attributes: Mapping[str, str], key: str) -> bool:
    return attributes.get(key, "").lower() == "true"


def section(attributes: Mapping[str, str], prefix: str) -> Dict[str, str]:
    return {key[len(prefix) :].lower(): value for key, value in attributes.items() if key.startswith(prefix)}


def _without_comment_breaks(text: str) -> str:
    """pbsnodes prints a comment's later lines as they are, so they could pass for names or attributes."""
    return _LONG_COMMENT.sub(lambda found: " ".join(found.group().splitlines()), text)


def _from_text(lines: List[str]) -> Nodes:
    nodes: Nodes = {}
    name = ""
    for number, (before, line) in enumerate(zip(["", *lines], lines), 1):
        found = _ATTRIBUTE.fullmatch(line)
        if found and name:
            if found.group(1) in nodes.setdefault(name, {}):
                raise Error(f"line {number}: {excerpt(name)} has {excerpt(found.group(1))} twice. {_ASK}")
            nodes[name][found.group(1)] = (found.group(2) or "").strip()
        # A comment can run on over lines.
        elif len(line.split()) == 1 and not before.startswith("comment ="):
            name = line
    return nodes


def _from_dsv(lines: List[str]) -> Nodes:
    nodes: Nodes = {}
    for line in lines:
        if line.startswith("Name="):
            fields = (field.partition("=") for field in _DSV_DELIMITER.split(line))
            attributes = {key: value for key, _, value in fields}
            nodes[attributes.pop("Name")] = attributes
    return nodes


def _from_json(text: str) -> Nodes:
    start = text.index("{", _JSON_START.search(text).start())  # type: ignore[union-attr]
    try:
        data, _ = json.JSONDecoder(parse_float=str, parse_int=str, strict=False).raw_decode(text, start)
    except (ValueError, RecursionError) as error:
        raise Error(f"not valid JSON ({error}), as older servers print. {_ASK}") from None
    listed = data.get("nodes")
    if not isinstance(listed, dict) or not all(isinstance(node, dict) for node in listed.values()):
        raise Error(f"this JSON has no 'nodes' with attributes. {_ASK}")
    return {name: dict(_flattened(node)) for name, node in listed.items()}


def _flattened(node: Dict[str, Any]) -> Iterator[Tuple[str, str]]:
    for key, value in node.items():
        inner = {f"{key}.{name}": each for name, each in value.items()} if isinstance(value, dict) else {key: value}
        for name, each in inner.items():
            if each is not None:
                yield name, ",".join(map(str, each)) if isinstance(each, list) else str(each)
