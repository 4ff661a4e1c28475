"""The job-wide filter in which `nodefilter exclude` keeps a job's hosts.

It is an ordinary filter in a spelling of its own. By that, a qalter tells it from the owner's other filters.
"""

from typing import Iterable, Sequence, Set, Tuple

from nodefilter import parse
from nodefilter.errors import Span
from nodefilter.patterns import read_pattern
from nodefilter.syntax import Comparison, Word, alternatives
from nodefilter.values import version_key
from placement.vnodes.folding import fold

_START = "node.host!="
# qalter sends no empty filter, so this stands for an empty exclusion.
_NO_HOSTS = "node.host==pbs.any"


def exclusion_of(hosts: Set[str]) -> str:
    """Write the filter that keeps a job off these hosts.

    >>> exclusion_of({"n1", "n2", "n3"})
    'node.host!=n[1-3]'
    """
    words = (Word(text, Span(text, 0, 0)) for text in fold(sorted(hosts, key=version_key)))
    return _START + "|".join(map(str, words)) if hosts else _NO_HOSTS


def is_exclusion(text: str) -> bool:
    """Say whether a filter is spelt as `exclusion_of` writes one."""
    if not text.startswith(_START):
        return text == _NO_HOSTS
    first, *others = alternatives(parse(text))
    return isinstance(first, Comparison) and not others and "*" not in text


def excluded_by(filters: Iterable[str]) -> Set[str]:
    """Return the hosts in the exclusion among a job's filters."""
    hosts: Set[str] = set()
    for node in (alternatives(parse(text))[0] for text in filters if text.startswith(_START) and is_exclusion(text)):
        for word in node.choices if isinstance(node, Comparison) else ():
            hosts.update(read_pattern(word.text, ranges=True).names())
    return hosts


def after_qalter(before: Sequence[str], given: Sequence[str]) -> Tuple[str, ...]:
    """Return a job's filters after a qalter has `given` it some.

    An exclusion takes the place only of the exclusion, and other filters only of the others.
    """
    others = [text for text in given if not is_exclusion(text)] or [text for text in before if not is_exclusion(text)]
    exclusion = list(filter(is_exclusion, given)) or list(filter(is_exclusion, before))
    return tuple(text for text in (*others, *exclusion) if text != _NO_HOSTS)
