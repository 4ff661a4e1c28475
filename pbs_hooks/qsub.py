"""What qsub does to its arguments before any hook sees them."""

import getopt
import html
import itertools
import re
import shlex
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, excerpt

_OPTIONS = "a:A:c:C:e:fhIj:J:k:l:m:M:N:o:p:q:r:R:S:u:v:VW:XzP:"
_ARGUMENT = re.compile(r"<jsdl-hpcpa:Argument>([^<]*)</")
_NAME = re.compile(r"\s*(([^=,\s]*)[^=,]*)(=\s*)?")
_FIRST_QUOTE = re.compile(r"""[^,\s"']*(["']?)""")
_VALUES = {
    "": re.compile(r"[^,\s]*"),
    '"': re.compile(r"""(?:"[^"]*"|[^,\s"])*"""),
    "'": re.compile(r"""(?:'[^']*'|[^,\s'])*"""),
}
_ILLEGAL = re.compile(r"[^ -~\t\r\n\v\f]|&")


@attr.frozen
class Piece:
    """One resource that qsub finds in a `-l` value, with the offsets of its name, its value and its end."""

    name: str
    value: Optional[str]
    start: int
    value_start: int
    end: int


@attr.frozen
class Submission:
    """A job as the queuejob hook sees it. `unknown` is the text of the resources that the server lacks."""

    resources: Dict[str, str]
    unknown: str = ""
    arguments: Tuple[str, ...] = ()
    user: str = ""
    execution_time: Optional[int] = None
    queue: str = ""


def decode_arguments(submit_arguments: str) -> Tuple[str, ...]:
    return tuple(map(html.unescape, _ARGUMENT.findall(submit_arguments)))


def read_options(arguments: Sequence[str]) -> Tuple[List[Tuple[str, str]], List[str]]:
    """The options with their values, and what follows them."""
    try:
        return getopt.getopt(list(arguments), _OPTIONS)
    except getopt.GetoptError as error:
        raise Error(f"qsub would refuse this: {excerpt(error.msg)}.") from None


def requested_resources(arguments: Sequence[str], script: str) -> Dict[str, str]:
    """What qsub sends. The command line wins over the script; on it the last value wins, and in a script the first."""
    options, _ = read_options(arguments)
    typed = [piece for option, value in options if option == "-l" for piece in split_resources(value)]
    found = {piece.name.lower(): piece.value or "" for piece in typed}
    for value in _directives(script, dict(options).get("-C", "#PBS")):
        for piece in split_resources(value):
            found.setdefault(piece.name.lower(), piece.value or "")
    return found


def _directives(script: str, prefix: str) -> Iterator[str]:
    """The -l values in a script's #PBS lines. qsub stops looking at the first command."""
    for line in script.replace("\\\n", "").splitlines():
        text = line.strip()
        if prefix and text.startswith(prefix):
            options, _ = read_options(_words(text[len(prefix) :]))
            yield from (value for option, value in options if option == "-l")
        elif text and not text.startswith(("#", ":")):
            return


def _words(directive: str) -> List[str]:
    """As a shell would split them, except that a backslash means nothing inside quotes."""
    lexer = shlex.shlex(directive, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escapedquotes = True, "", ""
    try:
        return list(itertools.takewhile(lambda word: not word.startswith("#"), lexer))
    except ValueError:
        raise Error(f"qsub would refuse a directive, as a quote is not closed: {excerpt(directive, 200)}") from None


def stripped_quote(value: str) -> str:
    """qsub strips the kind of quote that it meets first in a value, and keeps the other kind."""
    return next((char for char in value if char in "\"'"), "")


def split_resources(text: str) -> List[Piece]:
    """A value ends at an unprotected space or comma. A name ends at a space, and loses what follows up to its `=`."""
    pieces: List[Piece] = []
    position = 0
    while position < len(text):
        pieces.append(_piece(text, position))
        position = pieces[-1].end + text.startswith(",", pieces[-1].end)
    if text.endswith(","):
        raise _illegal(text, "it ends in a comma")
    return pieces


def _piece(text: str, position: int) -> Piece:
    head = _NAME.match(text, position)
    if not head or not head.group(1):
        raise _illegal(text, "it has a space or comma where qsub expects a resource's name")
    if not head.group(3):
        return Piece(head.group(2), None, head.start(1), head.end(), head.end())
    if head.group(2) == "preempt_targets":
        return Piece(head.group(2), text[head.end() :], head.start(1), head.end(), len(text))
    value, end = _value(text, head.end())
    return Piece(head.group(2), value, head.start(1), head.end(), end)


def _value(text: str, start: int) -> Tuple[str, int]:
    opening = _FIRST_QUOTE.match(text, start)
    quote = opening.group(1) if opening else ""
    found = _VALUES[quote].match(text, start)
    end = found.end() if found else start
    if quote and text.startswith(quote, end):
        raise _illegal(text, "a quote is not closed")
    if _ILLEGAL.search(text, start, end):
        raise _illegal(text, "it has & or a character outside ASCII. Write 'and' for &, and type straight quotes")
    return text[start:end].replace(quote, ""), end


def _illegal(text: str, reason: str) -> Error:
    return Error(
        f"qsub would refuse -l {excerpt(text, 200)}: {reason}.\n"
        "A filter is safe in two pairs of quotes: -l 'select=1:node_filter=\"mem>=64gb and ncpus>=20\"'"
    )
