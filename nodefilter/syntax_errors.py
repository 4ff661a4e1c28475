"""What to tell someone whose filter does not parse."""

import re
from typing import Any

from .errors import FilterError, Span, excerpt
from .grammar import KEYWORDS
from .values import read_size

_FOREIGN = re.compile(r"[^ -~\t\r\n]")
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"
_CLOSERS = {"(": ")", "{": "}", "[": "]"}
_MISSPELT = {"&&": "and", "||": "or", "&": "and", "=>": ">=", "=<": "<=", "<>": "!=", "===": "=="}
_EXAMPLE = "mem>=64gb and model!=san"


def check_characters(text: str) -> None:
    """Raise `FilterError` if the filter is empty, or has a character outside plain ASCII."""
    if not text.strip():
        raise FilterError(f"the filter is empty. Write a condition such as {_EXAMPLE}.", Span(text, 0, 0))
    found = _FOREIGN.search(text)
    if found:
        curly = found.group() in _CURLY_QUOTES
        advice = "Type a straight quote" if curly else "Retype it in plain ASCII"
        problem = f"the character U+{ord(found.group()):04X} cannot be in a filter. {advice}."
        raise FilterError(problem, Span(text, *found.span()))


def misplaced_word(before: str, span: Span) -> FilterError:
    """Build the error for a word that follows the word `before` with no operator between them, as in `64 gb`."""
    word = span.source[span.start : span.end]
    if before[-1].isdigit() and read_size("1" + word) is not None and word.isalpha():
        return FilterError(f"a size has no space in it. Write {excerpt(before + word)}.", span)
    if word[0] in "+-":
        return FilterError("only * and / can be used in a ratio.", span)
    return FilterError(f"expected 'and' or 'or' before '{excerpt(word)}'. Put a value with spaces in quotes.", span)


def unexpected(text: str, error: Any) -> FilterError:
    """Turn one of lark's errors into a `FilterError` that says what to write."""
    token = getattr(error, "token", None)
    if token is not None and token.type == "$END":
        return _ends_early(text, error.expected)
    start = error.pos_in_stream
    for wrong, right in _MISSPELT.items():
        at = text.find(wrong, max(0, start - len(wrong) + 1), start + len(wrong))
        if at >= 0:
            return FilterError(f"write '{right}' in place of '{wrong}'.", Span(text, at, at + len(wrong)))
    found = text[start] if token is None else str(token)
    problem = f"unexpected '{excerpt(found)}'. {_advice(found, text[:start].rstrip().lower())}"
    return FilterError(problem, Span(text, start, start + len(found)))


def _ends_early(text: str, expected: Any) -> FilterError:
    unclosed = _unclosed(text)
    if unclosed and {"RPAR", "RBRACE", "RSQB"} & set(expected):
        problem = f"a bracket is still open. Add '{_CLOSERS[unclosed]}'."
    else:
        problem = f"the filter stops too early. Complete it, as in {_EXAMPLE}."
    return FilterError(problem, Span(text, len(text), len(text)))


def _unclosed(text: str) -> str:
    opened = []
    for char in text:
        if char in _CLOSERS:
            opened.append(char)
        elif char in _CLOSERS.values():
            del opened[-1:]
    return "".join(opened[-1:])


def _advice(found: str, before: str) -> str:
    after_operator = before.endswith(("=", "<", ">", ".eq.", ".ne."))
    if found in ("'", '"'):
        return "Close the quote."
    if found == "," or (after_operator and found in _CLOSERS):
        return "Write a list as in model in [bro,has] or model==bro|has."
    if found == "[":
        return "Close the bracket, as in host==n[001-004]."
    if found == "|":
        return "It only separates values, as in model==bro|has. Join conditions with 'or'."
    if found.lower().strip(".") == "else" and _unclosed(before):
        return "It cannot be inside brackets: it separates whole alternatives."
    if after_operator:
        return "A value belongs here" + ("; put it in quotes if this is one." if found.lower() in KEYWORDS else ".")
    if before.split()[-1:] == ["in"]:
        return "A list belongs here, as in model in [bro,has]."
    if found in _CLOSERS.values():
        return "Check that the brackets pair up and are not empty."
    if before.endswith((")", "}")):
        return "Only 'and' or 'or' can follow a bracket. A ratio takes none: mem/ncpus>=2gb."
    return f"Write conditions as in {_EXAMPLE}."
