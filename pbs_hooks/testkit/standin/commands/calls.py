"""A command line, and the attributes that its options give."""

import calendar
import getopt
import html
import os
import re
import shlex
import time
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Mapping, Sequence, Tuple

import attr

from pbs_hooks.qsub.options import read_options, read_request, split_resources

from ...errors import NotModelled
from ...names import words
from .. import accounts, texts
from ..database import HOST, Attributes, Refused

Options = Sequence[Tuple[str, str]]

# What -W can give a job or a reservation.
_ADDITIONAL = words(
    "depend comment run_count group_list umask sandbox tolerate_node_failures release_nodes_on_stageout "
    "topjob_ineligible no_stdio_sockets stagein stageout max_run_subjobs create_resv_from_job block"
)
_BOOLEANS = ("release_nodes_on_stageout", "topjob_ineligible", "no_stdio_sockets", "create_resv_from_job", "block")
_ASSIGNMENT = re.compile(r"""\s*([^=,]+)(=(?:"[^"]*"|'[^']*'|[^,])*)?(?:,|$)""")
_MOMENT = re.compile(r"(?:(?:(?:(\d\d)?(\d\d))?(0[1-9]|1[0-2]))?([0-3]\d))?([01]\d|2[0-3])([0-5]\d)(?:\.([0-5]\d))?")
# These say how qsub itself works, and are no attributes of the job.
_OF_QSUB = ("-C", "-f", "-V", "-X", "-z")
_RANGE = "array_indices_submitted"
_COPIED = ("LANG", "PATH", "MAIL", "TZ")


@attr.frozen
class Call:
    """One call of a PBS command. `given` is the command's input, and `folder` its working directory."""

    arguments: List[str]
    user: str
    given: str
    folder: Path
    environment: Mapping[str, str]

    @property
    def clock(self) -> Callable[[float], time.struct_time]:
        return time.gmtime if self.environment.get("TZ") == "UTC" else time.localtime

    def options(self, letters: str) -> Tuple[Options, List[str]]:
        try:
            return getopt.getopt(self.arguments, letters)
        except getopt.GetoptError as error:
            raise NotModelled(f"this command line ({error.msg})") from None

    def attributes(self, options: Options, letters: Mapping[str, str]) -> Attributes:
        """Return the attributes that these options set, leaving out resources and variables.

        `letters` has the option for each attribute.
        """
        names = {letter: name for name, letter in letters.items()}
        attributes = {}
        for option, value in options:
            if option in ("-l", "-v"):
                continue
            for name, text in _additional(value) if option == "-W" else [(names.get(option, option), value)]:
                if name not in letters and name not in _ADDITIONAL:
                    raise NotModelled(f"the option {name}")
                attributes[name] = self._value(name, text)
                if not texts.suits(name, attributes[name]):
                    raise Refused(f"illegal {option} value")
        return attributes

    def _value(self, name: str, text: str) -> str:
        readers: Dict[str, Callable[[str], str]] = {
            **dict.fromkeys(("Execution_Time", "reserve_start", "reserve_end"), self._moment),
            **dict.fromkeys(("Output_Path", "Error_Path"), self._path),
            **dict.fromkeys(_BOOLEANS, lambda text: texts.normal("boolean", text)),
            "reserve_duration": lambda text: str(texts.seconds(text)),
            **dict.fromkeys(("umask", "run_count", "max_run_subjobs"), lambda text: str(int(text))),
            "Hold_Types": lambda text: text or "u",
            "interactive": lambda _: "True",
            "Rerunable": lambda text: str(text == "y"),
        }
        try:
            return readers.get(name, str)(text)
        except ValueError:
            raise Refused(f"Illegal attribute or resource value {name}") from None

    def _moment(self, text: str) -> str:
        """Convert a time of the form [[[[CC]YY]MM]DD]hhmm[.SS] to seconds since the epoch.

        What is left out is filled in to give the soonest time that is not past.
        """
        found = _MOMENT.fullmatch(text)
        if not found:
            raise NotModelled(f"the time {text}")
        numbers: List[Any] = [part and int(part) for part in found.groups()]
        century, year, month, day, hour, minute, second = numbers
        now = self.clock(time.time())
        if year is None:
            year = now.tm_year + (month is not None and month < now.tm_mon)
        else:
            year += 100 * (century or (19 if year > 68 else 20))
        if month is None:
            month = now.tm_mon + (day is not None and day < now.tm_mday)
        if day is None:
            day = now.tm_mday + ((hour, minute) <= (now.tm_hour, now.tm_min))
        parts = (year + (month > 12), (month - 1) % 12 + 1, day, hour, minute, second or 0, 0, 0, -1)
        return str(int(calendar.timegm(parts) if self.clock is time.gmtime else time.mktime(parts)))

    def _path(self, text: str) -> str:
        host, _, path = text.rpartition(":")
        return f"{host}:{path}" if host else f"{HOST}:{os.path.join(str(self.folder), path)}"


def _additional(text: str) -> Iterator[Tuple[str, str]]:
    for piece in re.split(r",\s*(?=\w+=)", text):
        name, _, value = piece.partition("=")
        yield name.strip(), value.strip().strip("\"'")


def asked_resources(options: Options) -> Dict[str, str]:
    """Collect the resources of all the `-l` options."""
    pieces = (piece for option, value in options if option == "-l" for piece in split_resources(value))
    return {piece.name: piece.value or "" for piece in pieces}


@attr.frozen
class Submission:
    """What qsub sends to the server."""

    resources: Attributes
    attributes: Attributes
    script: str
    is_quiet: bool


def read_submission(call: Call, letters: Mapping[str, str], server_defaults: str) -> Submission:
    """Read a request from the command line, the script's directives and the server's default arguments."""
    typed, rest = read_options(call.arguments)
    is_executable = call.arguments[: len(call.arguments) - len(rest)][-1:] == ["--"]
    script = " ".join(map(shlex.quote, rest)) if is_executable else _script(call, rest)
    request = read_request(call.arguments, script, server_defaults)
    attributes = {"Job_Name": Path(rest[0]).name} if rest and not is_executable else {}
    # All are checked. Of any other option the last wins, but each -W adds to the others.
    call.attributes([each for each in request.checked if each[0] not in _OF_QSUB], letters)
    options = [each for each in request.options.items() if each[0] not in (*_OF_QSUB, "-W")]
    options += [each for each in [*request.checked, *typed] if each[0] == "-W"]
    attributes.update(call.attributes(options, letters))
    if attributes.pop("block", "") == "True":
        raise NotModelled("a qsub that waits for the job's end")
    if "%" in attributes.get(_RANGE, ""):
        attributes[_RANGE], attributes["max_run_subjobs"] = attributes[_RANGE].split("%")
    if "-X" in request.options:
        attributes.update(_forwarding(call, "interactive" in attributes, "-X" in dict(typed)))
    if "interactive" in attributes:
        attributes["Rerunable"] = "False"
    attributes["Submit_arguments"] = _as_xml(call.arguments)
    attributes["Variable_List"] = texts.variable_list(_variables(call, request.options))
    if is_executable:
        attributes.update(executable=rest[0], argument_list=_as_xml(rest[1:]))
    sent = {name: text for name, text in attributes.items() if text}
    return Submission(request.resources, sent, script, "-z" in request.options)


def _forwarding(call: Call, is_interactive: bool, is_typed: bool) -> Attributes:
    """Check qsub's -X, and return the attribute that it gives an interactive job.

    The port stands for the one on which qsub would listen.
    """
    if "DISPLAY" not in call.environment:
        raise Refused("DISPLAY not set")
    if is_typed and not is_interactive:
        raise Refused("X11 Forwarding possible only for interactive jobs")
    return {"forward_x11_port": "1"} if is_interactive else {}


def _script(call: Call, rest: List[str]) -> str:
    if len(rest) > 1 or (rest and not (call.folder / rest[0]).is_file()):
        raise Refused("script file:: No such file or directory")
    script = (call.folder / rest[0]).read_bytes().decode(errors="replace") if rest else call.given
    if "\r\n" in script:
        raise Refused("script contains cr, lf")
    return script


def _as_xml(words: Sequence[str]) -> str:
    escaped = (html.escape(word).replace("&#x27;", "&apos;") for word in words)
    return "".join(f"<jsdl-hpcpa:Argument>{text}</jsdl-hpcpa:Argument>" for text in escaped)


def _variables(call: Call, options: Mapping[str, str]) -> Attributes:
    """Return the variables that qsub sends with a job, which are the PBS_O_ ones and those of -v.

    The qsub of OpenPBS v23.06.06 takes -V, and sends nothing more for it.
    """
    environment = call.environment
    variables = {"PBS_O_HOME": accounts.account_of(call.user).pw_dir, "PBS_O_LOGNAME": call.user}
    variables.update({f"PBS_O_{name}": environment[name] for name in (*_COPIED, "SHELL") if name in environment})
    variables.update(PBS_O_WORKDIR=str(call.folder), PBS_O_SYSTEM="Linux")
    if "\\" in options.get("-v", ""):
        raise NotModelled("a backslash in -v")
    for name, value in _ASSIGNMENT.findall(options.get("-v", "")):
        if not value and name not in environment:
            raise Refused("cannot send environment with the job")
        variables[name] = _unquoted(value[1:]) if value else environment[name]
    return {name: texts.escaped(value) for name, value in variables.items()}


def _unquoted(text: str) -> str:
    return text[1:-1] if text[:1] in ("'", '"') and text.endswith(text[0]) else text
