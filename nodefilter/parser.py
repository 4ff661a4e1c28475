"""Parsing a filter's text into a syntax tree, within the limits of the language."""

import contextlib
import re
from typing import Any, Iterator, List, Sequence, Tuple

import lark

from .errors import FilterError, Span
from .grammar import GRAMMAR, JOINTS, SIMPLE_TEST
from .memo import Memo
from .syntax import MIRRORED, Both, Comparison, Either, Filter, Negation, Node, Word, bare_names
from .syntax_errors import check_characters, misplaced_word, unexpected

MAX_LENGTH = 4096
MAX_DEPTH = 32

_PARSER: List[lark.Lark] = []
_SIMPLE_TEST = re.compile(SIMPLE_TEST, re.IGNORECASE)
_JOINTS = re.compile(JOINTS, re.IGNORECASE)
_ANY_TEST = "x"
_SPELLINGS = {"=": "==", ".eq.": "==", ".ne.": "!=", ".lt.": "<", ".le.": "<=", ".gt.": ">", ".ge.": ">="}


def parse(text: str) -> Filter:
    """Parse a filter, or raise `FilterError`. Its resources are checked only when it is matched.

    >>> print(parse("model in [bro,has] AND 16<=ncpus"))
    model==bro|has and 16<=ncpus
    """
    if len(text) > MAX_LENGTH:
        problem = f"a filter may have at most {MAX_LENGTH:,} characters, and this one has {len(text):,}."
        raise FilterError(problem, Span(text, MAX_LENGTH, len(text)))
    return _parsed(text)


def _parse(text: str) -> Filter:
    """Parse a text that has not been seen before.

    Lark is slow for each token. Most filters differ only in their simple tests, so it parses each outline once.
    """
    check_characters(text)
    pieces = _SIMPLE_TEST.split(text)
    outline = _outlined(tuple(pieces[::4]))
    if not outline:
        return Filter(_alternatives(text))
    tests = iter(_simple_tests(text, pieces))
    return Filter(tuple([_filled(node, tests) for node in outline]))


def _alternatives(text: str) -> Tuple[Node, ...]:
    tree = _read(text)
    parts = tree.children if tree.data == "start" else [tree]
    return tuple(map(_Builder(text).node, parts))


def _outline(joints: Tuple[str, ...]) -> Tuple[Node, ...]:
    """The alternatives of a filter that has any test between these `joints`. Empty if there is no such filter."""
    if all(map(_JOINTS.fullmatch, joints)):
        with contextlib.suppress(FilterError):
            found = _alternatives(_ANY_TEST.join(joints))
            if [word.text for node in found for word in bare_names(node)] == [_ANY_TEST] * (len(joints) - 1):
                return found
    return ()


_parsed = Memo(_parse, len)
_outlined = Memo(_outline, lambda joints: sum(map(len, joints)) + len(joints))


def _simple_tests(text: str, pieces: Sequence[str]) -> List[Node]:
    """`pieces` has what comes before each test, and then its name, operator and value."""
    tests: List[Node] = []
    end = 0
    for joint, name, operator, value in zip(*[iter(pieces)] * 4):
        start = end + len(joint)
        end = start + len(name)
        word = Word(name, Span(text, start, end))
        if operator is None:
            tests.append(word)
            continue
        start = end + len(operator)
        end = start + len(value)
        choice = Word(value, Span(text, start, end))
        tests.append(Comparison(word, _SPELLINGS.get(operator.lower(), operator), (choice,)))
    return tests


def _filled(node: Node, tests: Iterator[Node]) -> Node:
    """A node of an outline, with the next of the `tests` in the place of each word."""
    if isinstance(node, (Word, Comparison)):
        return next(tests)
    if isinstance(node, Negation):
        return Negation(_filled(node.operand, tests))
    return type(node)(tuple([_filled(operand, tests) for operand in node.operands]))


def _lark() -> lark.Lark:
    if not _PARSER:
        # Never `cache=True`: that unpickles a predictable file in the temp folder, and we run as root.
        _PARSER.append(lark.Lark(GRAMMAR, parser="lalr", lexer="contextual"))
    return _PARSER[0]


def tables() -> Any:
    """Return the parser as plain data, from which `adopt` makes it much faster than from the grammar."""
    data, memo = _lark().memo_serialize([lark.lexer.TerminalDef, lark.grammar.Rule])
    return _plain({"data": data, "memo": memo})


def _plain(data: Any) -> Any:
    """Lark leaves its own subclass of `str` in there."""
    if isinstance(data, dict):
        return {_plain(key): _plain(value) for key, value in data.items()}
    if isinstance(data, (list, tuple)):
        return type(data)(map(_plain, data))
    return str(data) if isinstance(data, str) else data


def adopt(data: Any) -> None:
    """Load the parser from what `tables` has returned, and use it from now on."""
    _PARSER[:] = [lark.Lark.load(data)]


def _read(text: str) -> Any:
    parser: Any = _lark().parse_interactive(text)
    pending: List[str] = []
    try:
        for token in parser.iter_parse():
            _follow_nesting(pending, token.type)
            if len(pending) > MAX_DEPTH:
                raise FilterError(f"a filter may nest at most {MAX_DEPTH} deep.", _span(text, token, token))
        return parser.feed_eof()
    except lark.UnexpectedInput as error:
        raise unexpected(text, error) from None


def _follow_nesting(pending: List[str], token_type: str) -> None:
    """`pending` has the open groups and `not`s. They are counted as tokens arrive, so nothing deep is ever built."""
    if token_type in ("LPAR", "LBRACE", "_NOT"):
        pending.append(token_type)
    if token_type in ("RPAR", "RBRACE"):
        del pending[-1:]
    if token_type in ("RPAR", "RBRACE", "WORD", "QUOTED"):
        while pending[-1:] == ["_NOT"]:
            pending.pop()


def _span(text: str, first: Any, last: Any) -> Span:
    return Span(text, first.start_pos, last.end_pos)


class _Builder:
    """Turns lark's tree into ours. Each method after `node` is named after a part of the grammar."""

    def __init__(self, text: str) -> None:
        self._text = text

    def node(self, tree: Any) -> Any:
        return getattr(self, tree.data)(*tree.children)

    def either(self, *operands: Any) -> Node:
        return Either(tuple(map(self.node, operands)))

    def both(self, *operands: Any) -> Node:
        return Both(tuple(map(self.node, operands)))

    def negation(self, operand: Any) -> Node:
        return Negation(self.node(operand))

    def member(self, subject: Any, items: Any) -> Node:
        return Comparison(self.node(subject), "==", self.node(items))

    def non_member(self, subject: Any, items: Any) -> Node:
        return Comparison(self.node(subject), "!=", self.node(items))

    def comparison(self, first: Any, *rest: Any) -> Node:
        left = self.node(first)
        operators = [_SPELLINGS.get(token.lower(), str(token)) for token in rest[::2]]
        sides = [self.node(choices) for choices in rest[1::2]]
        if len(operators) == 1:
            return Comparison(left, operators[0], sides[0])
        if [operator[0] for operator in operators] not in (["<", "<"], [">", ">"]) or len(sides[0]) > 1:
            problem = "join comparisons with 'and' or 'or'. Only a range chains, as in 16<=ncpus<=32."
            raise FilterError(problem, _span(self._text, rest[2], rest[2]))
        middle = sides[0][0]
        return Both((Comparison(middle, MIRRORED[operators[0]], (left,)), Comparison(middle, operators[1], sides[1])))

    def choices(self, *operands: Any) -> Tuple[Word, ...]:
        return tuple(map(self.node, operands))

    items = choices

    def operand(self, *tokens: Any) -> Word:
        """Tokens in a row are one ratio with spaces in it, or a mistake."""
        for before, token in zip(tokens, tokens[1:]):
            if "QUOTED" in (before.type, token.type) or (before[-1] not in "*/" and token[0] not in "*/"):
                raise misplaced_word(str(before), _span(self._text, token, token))
        text = "".join(token[1:-1] if token.type == "QUOTED" else token for token in tokens)
        return Word(text, _span(self._text, tokens[0], tokens[-1]))
