"""`pbsnodes -av` as text, JSON or dsv, and `qmgr -c 'print node @default'`."""

import functools
import json
import re
import sys
from typing import Any, Dict, Iterable, Iterator, Mapping, Tuple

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
_DEEPEST_INDENT = 200
_BLOCK = 1 << 16
_ASK = "Save the output of: pbsnodes -av"


def read_nodes(text: str) -> Nodes:
    """Read a listing of vnodes in any of its forms. Foreign lines, such as a pasted prompt, are passed over."""
    text = _without_comment_breaks(text)
    if is_json(text):
        nodes = _from_json(text)
    elif _has_line_starting(text, "Name="):
        nodes = _from_dsv(map(str.strip, _lines(text)))
    elif _has_line_starting(text, "create node ") or _has_line_starting(text, "set node "):
        nodes = read_printed(text)["node"]
    else:
        nodes = _from_text(_lines(text))
    if not any(key.startswith(AVAILABLE) for attributes in nodes.values() for key in attributes):
        raise Error(f"no vnode with resources_available is listed. {_ASK}")
    for name, attributes in nodes.items():
        if "<various>" in attributes.values():
            raise Error(f"{excerpt(name)} shows <various>, so this lists hosts and not vnodes. {_ASK}")
    return nodes


def is_json(text: str) -> bool:
    """Tell whether a listing is JSON, which may follow a pasted prompt."""
    return bool(_JSON_START.search(text, 0, 1000))


def list_items(text: str) -> Tuple[str, ...]:
    """Split an attribute's value at its commas."""
    return tuple(filter(None, map(str.strip, text.split(","))))


def is_on(attributes: Mapping[str, str], key: str) -> bool:
    """Tell whether a boolean attribute is set to true."""
    return attributes.get(key, "").lower() == "true"


def section(attributes: Mapping[str, str], prefix: str) -> Dict[str, str]:
    """Give the attributes whose keys have this prefix, under the rest of their keys in lower case."""
    return {name: attributes[key] for key, name in _keys_under(prefix, tuple(attributes))}


@functools.lru_cache(maxsize=256)
def _keys_under(prefix: str, keys: Tuple[str, ...]) -> Tuple[Tuple[str, str], ...]:
    """Thousands of vnodes, or of jobs, have the same keys."""
    return tuple((key, key[len(prefix) :].lower()) for key in keys if key.startswith(prefix))


def _lines_starting(text: str, start: str) -> Iterator[int]:
    """Find where each line begins that has this `start` after its indent. A regex would take ten times as long."""
    position = text.find(start)
    while position >= 0:
        before = text[max(0, position - _DEEPEST_INDENT) : position]
        indent = len(before) - len(before.rstrip(" \t"))
        if indent == position or text[position - indent - 1] in "\r\n":
            yield position - indent
        position = text.find(start, position + 1)


def _has_line_starting(text: str, start: str) -> bool:
    return next(_lines_starting(text, start), None) is not None


def _without_comment_breaks(text: str) -> str:
    """pbsnodes prints a comment's later lines as they are, so they could pass for names or attributes."""
    pieces = []
    done = 0
    for start in _lines_starting(text, "comment = "):
        found = _LONG_COMMENT.match(text, start) if start >= done else None
        if found:
            pieces += [text[done:start], " ".join(found.group().splitlines())]
            done = found.end()
    return "".join([*pieces, text[done:]])


def _lines(text: str) -> Iterator[str]:
    """Split a text a block at a time, as all its lines together would take several times its memory."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        yield from text[start:end].splitlines()
        start = end


def _from_text(lines: Iterable[str]) -> Nodes:
    nodes: Nodes = {}
    name = ""
    attributes: Dict[str, str] = {}
    before = None
    # Most lines come again for every vnode. They are read once, and the vnodes then share their strings.
    read_line = functools.lru_cache(maxsize=4096)(_read_line)
    for number, (key, value) in enumerate(map(read_line, lines), 1):
        if key and name:
            if key in attributes:
                raise Error(f"line {number}: {excerpt(name)} has {excerpt(key)} twice. {_ASK}")
            if not attributes:
                nodes[name] = attributes
            attributes[key] = value
        # A comment can run on over lines.
        elif value and not key and before != "comment":
            name = value
            attributes = nodes.get(name, {})
        before = key
    return nodes


def _read_line(line: str) -> Tuple[str, str]:
    """Give an attribute's key and value. A possible name of a vnode has only a value, and any other line neither."""
    found = _ATTRIBUTE.fullmatch(line.strip())
    if found:
        return sys.intern(found.group(1)), (found.group(2) or "").strip()
    return "", line.strip() if len(line.split()) == 1 else ""


def _from_dsv(lines: Iterable[str]) -> Nodes:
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
