"""What one job that has ended has used of nodefilter, from its stored request and plan."""

import functools
import re
from typing import FrozenSet, Iterator, Tuple

from nodefilter import parse
from nodefilter.conditions import NAMING_RESOURCES
from nodefilter.patterns import read_pattern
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
# One of those topics, and a name under it.
Use = Tuple[str, str]

# A longer range is a choice of hardware, and no sign of a broken host.
_MOST_HOSTS = 64
_OF_ONE_JOB = re.compile(r"[&/](?:wait|start|refusals|since|was)=[0-9a-f]+(?=[&/]|$)")
_VNODE_OF_A_HOST = re.compile(r"[^\[]*\[[0-9]+\]")


def uses_of(job: EndedJob) -> FrozenSet[Use]:
    """Empty for a plain job. Raises `Error` if what it has stored is damaged."""
    if not job.request:
        return frozenset()
    uses = _uses(_OF_ONE_JOB.sub("", job.request), _OF_ONE_JOB.sub("", job.plan))
    return uses | {(KEYS, WAIT_KEY)} if job.holds_out else uses


@functools.lru_cache(maxsize=8192)
def _uses(request_text: str, plan_text: str) -> FrozenSet[Use]:
    request = StoredRequest.decode(request_text).request
    return frozenset([*_asked(request), *(_got(request, StoredPlan.decode(plan_text)) if plan_text else ())])


def _asked(request: Request) -> Iterator[Use]:
    if request.alternatives:
        yield KEYS, "select2"
    for each in request.each_alternative():
        for chunk in each.chunks():
            yield from ((KEYS, field.key) for field in chunk.fields if field.key in LAYOUT_KEYS)
            for parsed in map(parse, (*chunk.filters, *each.filters)):
                yield FILTERS, str(parsed)
                yield from ((EXCLUDED, host) for node in alternatives(parsed) for host in _excluded(node))


def _got(request: Request, plan: StoredPlan) -> Iterator[Use]:
    if request.alternatives:
        yield CHOICES, f"select{plan.alternative + 1}" if plan.alternative else "select"
    yield from ((CHOICES, f"{name}={value}") for name, value in plan.same)
    for source, chunk_filter in enumerate(request.chunk_filters()):
        for picks in (each.picks for each in plan.chosen if each.source == source):
            for parsed, pick in zip(map(parse, chunk_filter.filters), picks):
                if len(alternatives(parsed)) > 1 and pick != OPEN:
                    yield CHOICES, f"alternative {pick + 1} of {parsed}"


def _excluded(node: Node, is_negated: bool = False) -> Iterator[str]:
    if isinstance(node, Negation):
        yield from _excluded(node.operand, not is_negated)
    elif isinstance(node, Comparison):
        subject = node.subject.text.lower()
        if subject in NAMING_RESOURCES and node.operator == ("==" if is_negated else "!="):
            yield from (name for word in node.choices for name in _names(subject, word.text))
    elif isinstance(node, (Both, Either)):
        yield from (name for operand in node.operands for name in _excluded(operand, is_negated))


def _names(subject: str, text: str) -> Iterator[str]:
    """A host has its short name."""
    if subject == "vnode" and _VNODE_OF_A_HOST.fullmatch(text):
        return iter([text])
    pattern = read_pattern(text.lower().partition(".")[0] if subject == "host" else text, ranges=True)
    return pattern.names() if pattern.finite and pattern.count() <= _MOST_HOSTS else iter(())
