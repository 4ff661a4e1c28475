"""Recovering a request that qsub cut at a space or a comma, or showing how to quote it."""

import re
import shlex
from typing import Container, Dict, Iterator, List, Mapping, Optional, Set, Tuple

import attr

from nodefilter import Error, parse
from nodefilter.errors import excerpt, printable
from nodefilter.grammar import KEYWORDS
from nodefilter.values import ResourceType
from placement.capacity.cluster import Cluster
from placement.request.select import (
    FILTER_KEYS,
    LATER_SELECTS,
    RESOURCE_NAME,
    Field,
    format_select,
    has_filter,
    parse_select,
    unquoted,
)
from placement.vnodes.definitions import Definition

from .options import ListedResource, Submission, read_options, split_resources, stripped_quote

# Reading more than this would hold up the server, and no request within our limits needs it.
_MAX_ARGUMENTS = 2_000
_MAX_CHARACTERS = 80_000
_UNFINISHED = re.compile(r"(?:^|[^A-Za-z0-9_])not$", re.IGNORECASE)
_SAFE = re.compile(r"""[^\s,"'()]*""")
_COMMA_LIST = re.compile(r"=[\w.*-]{1,255}(?:, ?[\w.*-]{1,255})+")
_SELECTS = ("select", *LATER_SELECTS)
_CUT = "qsub cut the filter at a space or a comma"
_HOW = "Put the filter in double quotes and the whole value in single quotes, in a #PBS line too:"


@attr.frozen
class Recovered:
    """A job's resources as its owner meant them, before qsub cut a filter.

    The job-wide filters are in `filters`, and not among the `resources`. `dropped` names the stray resources that qsub
    made out of the rest of a filter, which must be taken off the job.
    """

    resources: Dict[str, str]
    filters: Tuple[str, ...]
    dropped: Tuple[str, ...]


@attr.frozen
class _Typed:
    """A resource on the command line: its whole text, what qsub kept of it, and the strays made of the rest."""

    name: str
    text: str
    kept: str
    strays: Tuple[str, ...] = ()

    @property
    def filtered(self) -> bool:
        return _filtered(self.name, self.kept)

    @property
    def whole_value(self) -> str:
        """The value as it was typed. Quotes inside a filter stay, and any others go, as qsub would have it."""
        if self.name not in _SELECTS:
            return unquoted(self.text)
        if self.text[0] in "\"'" and not self.strays:
            return self.kept
        quote = stripped_quote(self.text)
        return format_select(
            attr.evolve(chunk, fields=tuple(_stripped(field, quote) for field in chunk.fields))
            for chunk in parse_select(self.text)
        )


def _stripped(field: Field, quote: str) -> Field:
    return field if field.key in FILTER_KEYS else Field(field.text.replace(quote, ""))


def _filtered(name: str, value: str) -> bool:
    return name in FILTER_KEYS or (name in _SELECTS and has_filter(value))


def recover(submission: Submission, cluster: Cluster) -> Recovered:
    """Put back together the filters that qsub has cut at a space or a comma, from the job's command line.

    Where that cannot be done safely, as for a filter on a #PBS line, it raises an `Error` that shows how to quote it.
    """
    seen = submission.resources
    definitions = cluster.inventory.table.definitions
    typed = list(_command_line(submission.arguments))
    last = {each.name: each for each in typed}
    # The rest came from a #PBS line, which no hook can read, or were changed by an earlier hook.
    explained = {name for name, each in last.items() if each.filtered and seen.get(name) == each.kept}
    unexplained = {name: value for name, value in seen.items() if _filtered(name, value) and name not in explained}
    cut = [each for each in typed if each.filtered and each.strays]
    dropped = {stray for each in cut for stray in each.strays}
    # With a filter from elsewhere, a stray of the command line could be hiding one of that filter's.
    if cut and (unexplained or submission.unknown or not dropped <= _droppable(seen, definitions) - set(last)):
        raise _cut_error(cut[0].name, cut[0].whole_value, definitions)
    resources = {name: value for name, value in seen.items() if name not in dropped}
    _refuse_strays(resources, submission.unknown, unexplained, definitions)
    for name in explained.intersection(_SELECTS):
        resources[name] = _permitted(last[name], cluster)
    filters = [each.whole_value for each in typed if each.name in explained and each.name in FILTER_KEYS]
    filters += [unquoted(value) for name, value in unexplained.items() if name in FILTER_KEYS]
    others = {name: value for name, value in resources.items() if name not in FILTER_KEYS}
    return Recovered(others, tuple(dict.fromkeys(filters)), tuple(sorted(dropped.intersection(seen))))


def _command_line(arguments: Tuple[str, ...]) -> Iterator[_Typed]:
    try:
        options, _ = read_options(arguments[:_MAX_ARGUMENTS])
        values = [value for option, value in options if option == "-l"]
        if sum(map(len, values)) > _MAX_CHARACTERS:
            return
        split = [(value, split_resources(value)) for value in values]
    except Error:
        return  # Not from a qsub that we know. Strays are still refused.
    for text, pieces in split:
        yield from _rejoined(text, pieces)


def _rejoined(text: str, pieces: List[ListedResource]) -> Iterator[_Typed]:
    groups: List[List[ListedResource]] = []
    filtered = False
    for piece in pieces:
        if filtered and _continues(text[groups[-1][-1].start : groups[-1][-1].end], piece):
            groups[-1].append(piece)
        else:
            groups.append([piece])
            filtered = _filtered(piece.name.lower(), piece.value or "")
    for head, *strays in groups:
        whole = text[head.value_start : (strays or [head])[-1].end]
        yield _Typed(head.name.lower(), whole, head.value or "", tuple(stray.name.lower() for stray in strays))


def _continues(before: str, piece: ListedResource) -> bool:
    """Say whether `piece` is more of the filter, and not the next resource as in `...,walltime=1:00:00`."""
    ordinary = RESOURCE_NAME.fullmatch(piece.name) and piece.value and not piece.value.startswith("=")
    return not ordinary or piece.name.lower() in KEYWORDS or bool(_UNFINISHED.search(before))


def _droppable(seen: Mapping[str, str], definitions: Mapping[str, Definition]) -> Set[str]:
    """Return the names of the strays that can be taken off the job, as they cannot have displaced a real request.

    A real one could be on a #PBS line. Beside a select, though, a job cannot ask for a vnode's resource job-wide. Whole
    numbers are left out, because no hook can unset one.
    """
    types = set(ResourceType) - {ResourceType.LONG} if "select" in seen else {ResourceType.BOOLEAN}
    harmless = (name for name, each in definitions.items() if each.type in types)
    return {*KEYWORDS, *harmless}


def _refuse_strays(
    resources: Mapping[str, str], unknown: str, unexplained: Mapping[str, str], definitions: Mapping[str, Definition]
) -> None:
    keywords = [name for name in KEYWORDS if name in resources]
    valueless = any(value[:1] in ("", "=") for name, value in resources.items() if name in definitions)
    if unexplained and (keywords or unknown or valueless or any(map(_UNFINISHED.search, unexplained.values()))):
        name, value = min(unexplained.items(), key=lambda item: item[0] not in _SELECTS)
        doubt = f", or '{excerpt(unknown.partition('=')[0])}' is a misspelt resource" if unknown else ""
        raise Error(f"{_CUT}{doubt}. {_HOW}\n    {_quoted(name, value, ' ...')}")
    if keywords or (unknown and any(map(_filtered, resources, resources.values()))):
        name = excerpt(keywords[0] if keywords else unknown.partition("=")[0])
        raise Error(f"'{name}' is not a resource that a job can ask for. Check the spelling and the quotes of -l.")


def _permitted(select: _Typed, cluster: Cluster) -> str:
    """Return the whole select, or raise `Error` if it has a resource that users may not ask for.

    PBS has checked permissions only in the part that qsub kept, so what we put back must pass the same check.
    """
    whole_value = select.whole_value
    for chunk in parse_select(whole_value):
        for field in chunk.fields:
            if cluster.forbids(field.key):
                raise Error(f"users may not ask for '{field.key}' in a select. Remove it.")
    return whole_value


def protected_options(text: str) -> Iterator[str]:
    """Rewrite a value of -l as one option for each resource, quoted to survive the shell and qsub.

    Raises `Error` if a filter in it is malformed.

    >>> print(*protected_options("node_filter=not bigmem,walltime=1:00:00"))
    -l 'node_filter="not bigmem"' -l walltime=1:00:00
    """
    for each in _rejoined(text, split_resources(text)):
        if not each.filtered:
            yield _option(f"{each.name}={each.text}")
            continue
        for written in _filters_in(each.name, each.whole_value):
            parse(written)
        yield _quoted(each.name, each.whole_value)


def _filters_in(name: str, whole_value: str) -> List[str]:
    return (
        [text for chunk in parse_select(whole_value) for text in chunk.filters] if name in _SELECTS else [whole_value]
    )


def _cut_error(name: str, whole_value: str, resources: Container[str]) -> Error:
    """Build the error for a filter that qsub has cut. It suggests a line only if the filters in that line parse."""
    error = _malformed(name, whole_value)
    if error is None:
        return Error(f"{_CUT}. {_HOW}\n    {_quoted(name, whole_value)}")
    mended = _COMMA_LIST.sub(lambda found: _as_choices(found.group(), resources), whole_value)
    if _malformed(name, mended) is None:
        return Error(f"{_CUT}. Put | between values. {_HOW}\n    {_quoted(name, mended)}")
    return Error(
        f"{error}\nAlso, {_CUT}. Once it is mended, put it in double quotes and the whole value in single quotes."
    )


def _malformed(name: str, whole_value: str) -> Optional[Error]:
    try:
        for text in _filters_in(name, whole_value):
            parse(text)
    except Error as error:
        return error
    return None


def _as_choices(values: str, resources: Container[str]) -> str:
    """Turn =a,b into =a|b, unless a resource's name follows a comma: that is more likely a condition of its own."""
    items = [item.strip() for item in values.split(",")]
    return values if any(item.lower() in resources for item in items[1:]) else "|".join(items)


def as_option(name: str, value: str) -> str:
    """Write a resource as a -l option that survives the shell or a #PBS line, and then qsub.

    >>> print(as_option("node_filter", "not bigmem"))
    -l 'node_filter="not bigmem"'
    """
    is_safe = _SAFE.fullmatch(value) is not None
    return "-l " + printable(shlex.quote(f"{name}={value}" if is_safe else _for_qsub(name, value, "")))


def _quoted(name: str, value: str, more: str = "") -> str:
    """Write a resource as a quoted -l option for a message. A very long one is cut short."""
    return _option(_for_qsub(name, value, more))


def _for_qsub(name: str, value: str, more: str) -> str:
    if name not in _SELECTS:
        return f"{name}={_protected(value + more)}"
    chunks = parse_select(value)
    # There is none if what looks like a filter is inside another resource's quotes.
    filters = [field for chunk in chunks for field in chunk.fields if field.key in FILTER_KEYS]

    def protect(field: Field) -> Field:
        if field.key not in FILTER_KEYS:
            return Field(f"{field.key}={_protected(field.value)}") if "," in field.value else field
        # qsub refuses a `)` in the middle of a select, and braces mean the same.
        text = field.value.replace("(", "{").replace(")", "}")
        return Field(f"{field.key}={_protected(text + more if field is filters[-1] else text)}")

    protected = (attr.evolve(chunk, fields=tuple(map(protect, chunk.fields))) for chunk in chunks)
    return f"{name}={format_select(protected)}"


def _protected(text: str) -> str:
    return '"' + text.replace('"', "'") + '"'


def _option(value: str) -> str:
    return f"-l {excerpt(shlex.quote(value), 1500)}"
