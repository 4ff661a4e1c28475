"""Errors, and the way they show a user's text."""

from typing import Iterable, NamedTuple, Optional

_CONTEXT = 60


class Error(Exception):
    """Root of all our errors. Its text is written for the person who will read it."""


class Span(NamedTuple):
    """A place in a filter's text. This module also runs on execution hosts, which get no attrs."""

    source: str
    start: int
    end: int

    def underlined(self) -> str:
        end = min(self.end, self.start + _CONTEXT)
        first = max(0, self.start - _CONTEXT)
        last = end + _CONTEXT
        before = ("..." if first else "") + printable(self.source[first : self.start])
        marked = printable(self.source[self.start : end])
        after = printable(self.source[end:last]) + ("..." if last < len(self.source) else "")
        return f"    {before}{marked}{after}\n    {' ' * len(before)}{'^' * max(1, len(marked))}"


class FilterError(Error):
    """A filter is malformed, or does not fit the resources that it names."""

    def __init__(self, problem: str, span: Span) -> None:
        super().__init__(problem, span)
        self._problem = problem
        self._span = span

    def __str__(self) -> str:
        return f"{self._problem}\n{self._span.underlined()}"


def printable(text: str) -> str:
    """`text` as one line of ASCII, so that it cannot forge a log line or drive a terminal."""
    return "".join(map(_printable_char, text))


def _printable_char(char: str) -> str:
    if " " <= char <= "~":
        return char
    return " " if char.isspace() else "?"


def excerpt(text: str, limit: int = _CONTEXT) -> str:
    """A user's text, cut to a size that fits in a message."""
    return printable(text[:limit]) + ("..." if len(text) > limit else "")


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def closest(word: str, choices: Iterable[str]) -> Optional[str]:
    """The choice that `word` may be a misspelling of. Case counts for nothing."""
    import difflib  # Only a failure pays for the import.

    known = {choice.lower(): choice for choice in sorted(choices)}
    typed = word[:_CONTEXT].lower()
    close = [each for each in known if sorted(each) == sorted(typed)] or difflib.get_close_matches(typed, known, n=1)
    close = [typed] if typed in known else close
    return known[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest of `choices`, or lists them when none is close."""
    known = sorted(choices)
    close = closest(word, known)
    return f"Did you mean '{close}'?" if close else f"Choose from: {excerpt(', '.join(known), 600)}."
