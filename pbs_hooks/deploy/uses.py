"""What one job that has ended has used of nodefilter, from its stored request and plan.

Parsing a request costs ten times as much as reading its record, and most requests differ only in their values: another
host, another size. So each is parsed as a template, with a placeholder for every value, and that is remembered.
"""

import functools
import itertools
import re
from typing import Iterable, Iterator, List, NamedTuple, Sequence, Set, Tuple

from nodefilter import Filter, parse
from nodefilter.conditions import NAMING_RESOURCES
from nodefilter.names import as_a_range, short_name
from nodefilter.patterns import read_pattern
from nodefilter.schema import resource_name
from nodefilter.syntax import Both, Comparison, Either, Negation, Node, alternatives
from pbs_hooks.job.stored import StoredPlan, StoredRequest
from pbs_hooks.names import WAIT_KEY
from placement.request.chunk_filter import OPEN
from placement.request.layout import LAYOUT_KEYS
from placement.request.request import Request

from .accounting import EndedJob

FILTERS = "filters"
KEYS = "keys"
CHOICES = "choices"
EXCLUDED = "excluded_hosts"
TOPICS = (FILTERS, KEYS, CHOICES, EXCLUDED)
# One of those topics, and a name under it.
Use = Tuple[str, str]

# A longer range is a choice of hardware, and no sign of a broken host.
_MOST_HOSTS = 64
_OF_ONE_JOB = re.compile(r"/(?:since|was)=[0-9a-f]+(?=/|$)")
_VNODE_OF_A_HOST = re.compile(r"[^\[]*\[[0-9]+\]")
# A number in a stored request, but for those of its format: the version, a key such as select2, and a code such as %2C.
_NUMBER = r"[0-9](?<!^v=.)(?<!&select.)(?<!&walltime.)(?<!%.)(?<!%..)[0-9]*"
# A word that a resource is compared with, up to its first dot or bracket.
_COMPARED = r"(?<=[=!]=)[A-Za-z][A-Za-z0-9_-]*"
_VALUE = re.compile(f"({_NUMBER}|{_COMPARED})")
_PLACEHOLDER = re.compile(r"[0-9]+")


class _Template(NamedTuple):
    """What a request uses. Its texts are for `str.format`, which is given the request's values.

    `excluded` has the resource and the word of each comparison that keeps off hosts. `chunks` has each chunk's filters.
    """

    keys: List[Use]
    filters: List[str]
    excluded: List[Tuple[str, str]]
    chunks: List[List[str]]


def uses_of(job: EndedJob) -> Set[Use]:
    """Give all that a job has used, which is nothing for a plain one. Raises `Error` if its request is damaged."""
    if not job.request:
        return set()
    pieces = _VALUE.split(job.request)
    values = pieces[1::2]
    template = _template(tuple(pieces[::2]))
    uses = set(template.keys)
    for text in template.filters:
        uses.add((FILTERS, text.format(*values)))
    for resource, word in template.excluded:
        for name in _names(resource, word.format(*values)):
            uses.add((EXCLUDED, name))
    if job.plan:
        uses.update(_got(_plan(_OF_ONE_JOB.sub("", job.plan)), template, values))
    if job.holds_out:
        uses.add((KEYS, WAIT_KEY))
    return uses


_plan = functools.lru_cache(maxsize=4096)(StoredPlan.decode)


@functools.lru_cache(maxsize=8192)
def _template(pieces: Tuple[str, ...]) -> _Template:
    """Read the request that has these `pieces` between its values. Each value's placeholder is its position."""
    text = "".join(f"{piece}{position}" for position, piece in enumerate(pieces[:-1])) + pieces[-1]
    request = StoredRequest.decode(text).request
    filters = list(dict.fromkeys(_filters(request)))
    excluded = [pair for parsed in filters for node in alternatives(parsed) for pair in _excluded(node)]
    chunks = [[_as_format(parse(each)) for each in (*chunk.filters, *request.filters)] for chunk in request.chunks()]
    return _Template(
        list(_keys(request)),
        list(map(_as_format, filters)),
        [(resource, _as_format(word)) for resource, word in excluded],
        chunks,
    )


def _as_format(text: object) -> str:
    escaped = str(text).replace("{", "{{").replace("}", "}}")
    return _PLACEHOLDER.sub(r"{\g<0>}", escaped)


def _keys(request: Request) -> Iterator[Use]:
    if request.alternatives:
        yield KEYS, "select2"
    for each in request.each_alternative():
        yield from ((KEYS, field.key) for chunk in each.chunks() for field in chunk.fields if field.key in LAYOUT_KEYS)


def _filters(request: Request) -> Iterator[Filter]:
    in_chunks = (text for each in request.each_alternative() for chunk in each.chunks() for text in chunk.filters)
    return map(parse, itertools.chain(in_chunks, request.filters))


def _got(plan: StoredPlan, template: _Template, values: Sequence[str]) -> Iterator[Use]:
    if (KEYS, "select2") in template.keys:
        yield CHOICES, f"select{plan.alternative + 1}" if plan.alternative else "select"
    for name, value in plan.same:
        yield CHOICES, f"{name}={value}"
    for chosen in plan.chosen:
        if chosen.picks and 0 <= chosen.source < len(template.chunks):
            filters = dict.fromkeys([text.format(*values) for text in template.chunks[chosen.source]])
            for text, pick in zip(filters, chosen.picks):
                if " else " in text and pick != OPEN:
                    yield CHOICES, f"alternative {pick + 1} of {text}"


def _excluded(node: Node, is_negated: bool = False) -> Iterator[Tuple[str, str]]:
    if isinstance(node, Negation):
        yield from _excluded(node.operand, not is_negated)
    elif isinstance(node, Comparison):
        resource = resource_name(node.subject)
        if resource in NAMING_RESOURCES and node.operator == ("==" if is_negated else "!="):
            yield from ((resource, word.text) for word in node.choices)
    elif isinstance(node, (Both, Either)):
        yield from (pair for operand in node.operands for pair in _excluded(operand, is_negated))


def _names(resource: str, word: str) -> Iterable[str]:
    """Give the names that a word spells. A host has its short name, and an IP address stays whole."""
    word = as_a_range(word)
    if resource == "host":
        word = short_name(word.lower().rstrip("."))
    if "*" in word:
        return ()
    if "[" not in word or (resource == "vnode" and _VNODE_OF_A_HOST.fullmatch(word)):
        return [word]
    pattern = read_pattern(word, ranges=True)
    return pattern.names() if pattern.count() <= _MOST_HOSTS else ()
