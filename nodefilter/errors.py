"""Errors, and the way they show a user's text."""

from typing import Iterable, NamedTuple, Optional

_CONTEXT = 60
# Slurm's, LSF's and Torque's names for what PBS and we call otherwise. No spelling would lead from one to the other.
_OTHER_NAMES = {
    "ranks": "ntasks tasks np nprocs slots",
    "ranks_per_node": "ntasks_per_node tasks_per_node ptile",
    "ranks_per_gpu": "ntasks_per_gpu tasks_per_gpu",
    "mpiprocs": "ppn",
    "ompthreads": "cpus_per_task threads",
    "gpus_per_rank": "gpus_per_task",
    "cores_per_gpu": "cpus_per_gpu",
    "mem_per_core": "mem_per_cpu mem_per_slot",
    "mem_per_rank": "mem_per_task",
    "whole_node": "exclusive",
    "node_filter": "constraint exclude nodelist",
    "ngpus": "gres gpu gpus gpus_per_node",
    "ncpus": "cpus cores mincpus",
    "mem": "maxmem memory",
    "host": "hname hostname",
    "walltime": "time runlimit",
}


class Error(Exception):
    """The root of all our errors. Its text is written for the person who will read it."""


class Span(NamedTuple):
    """A place in a filter's text. This module also runs on execution hosts, which get no attrs."""

    source: str
    start: int
    end: int

    def underlined(self) -> str:
        """Return two lines for a message: the text around this place, and carets under it."""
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
    """Return the text as one line of ASCII, so that it cannot forge a log line or drive a terminal."""
    return "".join(map(_printable_char, text))


def _printable_char(char: str) -> str:
    if " " <= char <= "~":
        return char
    return " " if char.isspace() else "?"


def excerpt(text: str, limit: int = _CONTEXT) -> str:
    """Return a user's text as it may stand in a message: printable, and cut after `limit` characters."""
    return printable(text[:limit]) + ("..." if len(text) > limit else "")


def plural(number: int, noun: str) -> str:
    """Write a number with its noun, which gets an s unless the number is 1.

    >>> plural(1, "vnode"), plural(1200, "vnode")
    ('1 vnode', '1,200 vnodes')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def our_name_for(word: str) -> Optional[str]:
    """Give our name, or PBS's, for one of another batch system's: `mem_per_core` for `mem-per-cpu`."""
    typed = word.lower().replace("-", "_")
    return next((ours for ours, others in _OTHER_NAMES.items() if typed in others.split()), None)


def closest(word: str, choices: Iterable[str]) -> Optional[str]:
    """Give the choice that `word` may be a misspelling of, or another system's name for. Case counts for nothing."""
    import difflib  # Only a failure pays for the import.

    known = {choice.lower(): choice for choice in sorted(choices)}
    typed = word[:_CONTEXT].lower()
    close = [each for each in (typed, our_name_for(typed)) if each and each in known]
    close = close or [each for each in known if sorted(each) == sorted(typed)]
    close = close or difflib.get_close_matches(typed, known, n=1)
    return known[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Write a sentence that offers the closest of the `choices`, or lists them all when none is close.

    >>> did_you_mean("modle", ["mem", "model"])
    "Did you mean 'model'?"
    """
    known = sorted(choices)
    close = closest(word, known)
    return f"Did you mean '{close}'?" if close else f"Choose from: {excerpt(', '.join(known), 600)}."
