"""A filter as it was written, before anything is known about the resources that it names."""

import re
from typing import Iterator, Tuple, Union

import attr

from .errors import Span
from .grammar import WORD

MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

_PLAIN = re.compile(WORD, re.IGNORECASE)


@attr.frozen
class Word:
    """A name, a value, a pattern or a ratio, with its place in the filter's text.

    Quotes only keep a word together. They mean nothing more, because qsub may have stripped them.
    """

    text: str
    span: Span = attr.field(eq=False, repr=False)

    def __str__(self) -> str:
        if _PLAIN.fullmatch(self.text) and not self.text.lower().startswith("not."):
            return self.text
        return f'"{self.text}"' if "'" in self.text else f"'{self.text}'"


@attr.frozen
class Comparison:
    """A comparison such as `mem>=64gb`. It has several `choices` for a list, as in `model==bro|has`."""

    subject: Word
    operator: str
    choices: Tuple[Word, ...]

    def __str__(self) -> str:
        return f"{self.subject}{self.operator}{'|'.join(map(str, self.choices))}"


@attr.frozen
class Negation:
    """A `not` with its operand."""

    operand: "Node"

    def __str__(self) -> str:
        return f"not {_grouped(self.operand, (Both, Either))}"


@attr.frozen
class Both:
    """Two or more operands that are joined with `and`."""

    operands: Tuple["Node", ...]

    def __str__(self) -> str:
        return " and ".join(_grouped(operand, (Both, Either)) for operand in self.operands)


@attr.frozen
class Either:
    """Two or more operands that are joined with `or`."""

    operands: Tuple["Node", ...]

    def __str__(self) -> str:
        return " or ".join(_grouped(operand, (Either,)) for operand in self.operands)


# A word that stands alone is a boolean resource or a site alias.
Node = Union[Word, Comparison, Negation, Both, Either]


@attr.frozen
class Filter:
    """A parsed filter. `str()` gives text that parses back to an equal one."""

    _alternatives: Tuple[Node, ...]

    def __str__(self) -> str:
        return " else ".join(map(str, self._alternatives))


def alternatives(parsed: Filter) -> Tuple[Node, ...]:
    """Return the parts of a filter between its `else`s."""
    return parsed._alternatives


def comparisons(node: Node) -> Iterator[Comparison]:
    """Give each comparison in the node, from left to right."""
    if isinstance(node, Comparison):
        yield node
    elif isinstance(node, Negation):
        yield from comparisons(node.operand)
    elif isinstance(node, (Both, Either)):
        for operand in node.operands:
            yield from comparisons(operand)


def bare_names(node: Node) -> Iterator[Word]:
    """Give each word that stands alone and not in a comparison. Such a word is a boolean resource or an alias."""
    if isinstance(node, Word):
        yield node
    elif isinstance(node, Negation):
        yield from bare_names(node.operand)
    elif not isinstance(node, Comparison):
        for operand in node.operands:
            yield from bare_names(operand)


def _grouped(node: Node, looser: Tuple[type, ...]) -> str:
    # Braces, because qsub refuses a `)` in the middle of a select.
    return f"{{{node}}}" if isinstance(node, looser) else str(node)
