"""What qsub does to its arguments before any hook sees them."""

import getopt
import html
import itertools
import os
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
CURLY_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019\u00a0", "\"\"'' ")


class Illegal(Error):
    """A value of -l that qsub would refuse. `text` is the whole value."""

    def __init__(self, text: str, reason: str) -> None:
        super().__init__(f"qsub would refuse -l {excerpt(text, 200)}: {reason}.")
        self.text = text


@attr.frozen
class QsubRequest:
    """What qsub sends to the server, once it has merged its command line, the script and the server's defaults.

    `resources` has the value that wins for each resource, `lists` each value of -l as it was written, and `options` the
    value that wins for each other option.

    PBS also checks some values that a later one replaces. `checked` has every option that it checks, and
    `checked_resources` every resource, of which the first `typed` come from the command line. `unsent` has the script's
    resources that qsub passes over, because it has another value for them.
    """

    resources: Dict[str, str]
    options: Dict[str, str]
    lists: List[str]
    checked: List[Tuple[str, str]]
    checked_resources: List[Tuple[str, str]]
    typed: int
    unsent: List[Tuple[str, str]]


@attr.frozen
class ListedResource:
    """One resource that qsub finds in a `-l` value, with the offsets of its name, its value and its end."""

    name: str
    value: Optional[str]
    start: int
    value_start: int
    end: int


@attr.frozen
class Submission:
    """A job as the queuejob hook sees it. `unknown` is the text of the resources that the server lacks.

    `check` is the value of node_filter_check, if this is a dry run. A reservation has a `window`: its start, and its
    length if that is not given as a walltime. An array has its subjobs as `copies`.
    """

    resources: Dict[str, str]
    unknown: str = ""
    arguments: Tuple[str, ...] = ()
    user: str = ""
    execution_time: Optional[int] = None
    queue: str = ""
    check: Optional[str] = None
    window: Optional[Tuple[int, Optional[int]]] = None
    copies: int = 1


def decode_arguments(submit_arguments: str) -> Tuple[str, ...]:
    """Split a job's Submit_arguments, which PBS keeps as XML, into the words of qsub's command line."""
    return tuple(map(html.unescape, _ARGUMENT.findall(submit_arguments)))


def read_options(arguments: Sequence[str]) -> Tuple[List[Tuple[str, str]], List[str]]:
    """Split qsub's arguments into the options with their values, and the words that follow them.

    >>> read_options(["-q", "debug", "-V", "job.sh"])
    ([('-q', 'debug'), ('-V', '')], ['job.sh'])
    """
    try:
        return getopt.getopt(list(_rejoined(arguments)), _OPTIONS)
    except getopt.GetoptError as error:
        raise Error(f"qsub would refuse this: {excerpt(error.msg)}.") from None


def _rejoined(words: Sequence[str]) -> Iterator[str]:
    """Join the words that the shell has split inside curly quotes.

    qsub refuses curly quotes anyway, but with the whole text we can say what works.
    """
    pending: List[str] = []
    for word in words:
        pending.append(word)
        text = " ".join(pending)
        if text.count("\u201c") <= text.count("\u201d") and text.count("\u2018") <= text.count("\u2019"):
            pending = []
            yield text
    yield from pending


def read_request(arguments: Sequence[str], script: str, server_defaults: str = "") -> QsubRequest:
    """Work out what qsub would send for these arguments and this script.

    The command line wins over the script, and the script over the server's default_qsub_arguments. Within each the last
    value wins, except that the first value of a resource wins in the script and the defaults.

    >>> read_request(["-l", "ncpus=4"], "#PBS -l ncpus=2,mem=8gb").resources
    {'ncpus': '4', 'mem': '8gb'}
    """
    typed, _ = read_options(arguments)
    prefix = dict(typed).get("-C", os.environ.get("PBS_DPREFIX", "#PBS"))
    scripted = []
    for text in _directives(script, prefix):
        scripted += _read_directive(text, prefix)
    defaults, _ = read_options(_words(server_defaults))
    typed_lists = [value for option, value in typed if option == "-l"]
    other_lists = [value for option, value in scripted + defaults if option == "-l"]
    checked_resources = list(_resources_in(typed_lists))
    resources = dict(checked_resources)
    number_typed = len(checked_resources)
    for name, value in _resources_in(other_lists):
        if name not in resources:
            resources[name] = value
            checked_resources.append((name, value))
    checked: List[Tuple[str, str]] = []
    for source in (typed, scripted, defaults):
        replaced = {option for option, _ in checked} - {"-W"}
        checked += [(option, value) for option, value in source if option not in replaced and option != "-l"]
    in_script = _resources_in([value for option, value in scripted if option == "-l"])
    unsent = [pair for pair in in_script if pair not in checked_resources]
    options = dict(checked)
    return QsubRequest(resources, options, typed_lists + other_lists, checked, checked_resources, number_typed, unsent)


def _resources_in(lists: Sequence[str]) -> Iterator[Tuple[str, str]]:
    for piece in itertools.chain.from_iterable(map(split_resources, lists)):
        yield piece.name.lower(), piece.value or ""


def _read_directive(text: str, prefix: str) -> List[Tuple[str, str]]:
    options, rest = read_options(_words(text))
    if rest:
        is_comment = rest[0].startswith("#")
        advice = "Put the comment on a line of its own." if is_comment else "Put a value with spaces in quotes."
        line = excerpt(prefix + text, 200)
        raise Error(
            f"qsub would refuse '{line}' with a directive error, as '{excerpt(rest[0])}' is no option. {advice}"
        )
    return options


def unread_directives(script: str) -> List[int]:
    """Return the numbers of the #PBS lines that qsub ignores, because they come after the script's first command."""
    lines = script.splitlines()
    first = _first_command(lines, "#PBS")
    return [number for number, line in enumerate(lines[first:], first + 1) if line.lstrip().startswith("#PBS")]


def _first_command(lines: Sequence[str], prefix: str) -> int:
    """Return the index of the line at which qsub stops looking for directives."""
    for number, (before, line) in enumerate(zip(["", *lines], lines)):
        if line.strip() and not line.strip().startswith(("#", ":", prefix)) and not before.endswith("\\"):
            return number
    return len(lines)


def _directives(script: str, prefix: str) -> List[str]:
    lines = script.replace("\\\n", "").splitlines() if prefix else []
    texts = (line.strip() for line in lines[: _first_command(lines, prefix)])
    return [text[len(prefix) :] for text in texts if text.startswith(prefix)]


def _words(directive: str) -> List[str]:
    """Split a directive into words as a shell would, except that a backslash means nothing inside quotes."""
    lexer = shlex.shlex(directive, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escapedquotes = ""
    try:
        return list(lexer)
    except ValueError:
        raise Error(f"qsub would refuse a directive, as a quote is not closed: {excerpt(directive, 200)}") from None


def stripped_quote(value: str) -> str:
    """Return the kind of quote that qsub strips from a value, which is the first that it meets, or "" if none."""
    return next((char for char in value if char in "\"'"), "")


def split_resources(text: str) -> List[ListedResource]:
    """Split a value of -l into resources as qsub does, or raise `Illegal` where qsub would refuse it.

    A value ends at a space or comma outside quotes. A name ends at a space, and loses what follows up to its `=`. That
    is how qsub cuts a filter that is not in quotes:

    >>> [(each.name, each.value) for each in split_resources("node_filter=bigmem or ncpus=28,mem=8gb")]
    [('node_filter', 'bigmem'), ('or', '28'), ('mem', '8gb')]
    """
    pieces: List[ListedResource] = []
    position = 0
    while position < len(text):
        pieces.append(_piece(text, position))
        position = pieces[-1].end + text.startswith(",", pieces[-1].end)
    if text.endswith(","):
        raise Illegal(text, "it ends in a comma")
    return pieces


def _piece(text: str, position: int) -> ListedResource:
    head = _NAME.match(text, position)
    if not head or not head.group(1):
        raise Illegal(text, "it has a space or comma where qsub expects a resource's name")
    if not head.group(3):
        return ListedResource(head.group(2), None, head.start(1), head.end(), head.end())
    if head.group(2) == "preempt_targets":
        return ListedResource(head.group(2), text[head.end() :], head.start(1), head.end(), len(text))
    value, end = _value(text, head.end())
    return ListedResource(head.group(2), value, head.start(1), head.end(), end)


def _value(text: str, start: int) -> Tuple[str, int]:
    opening = _FIRST_QUOTE.match(text, start)
    quote = opening.group(1) if opening else ""
    found = _VALUES[quote].match(text, start)
    end = found.end() if found else start
    if quote and text.startswith(quote, end):
        raise Illegal(text, "a quote is not closed")
    illegal = _ILLEGAL.search(text, start, end)
    if illegal:
        raise Illegal(text, "it has &" if illegal.group() == "&" else "it has curly quotes or other text outside ASCII")
    return text[start:end].replace(quote, ""), end
