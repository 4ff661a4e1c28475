"""PBS's commands, each as a method that takes its arguments and gives its output."""

import calendar
import getopt
import html
import shlex
import time
from pathlib import Path
from typing import Callable, Dict, List, Mapping, Sequence, Tuple

import attr

from nodefilter.errors import Error
from pbs_hooks.qsub.options import read_request, split_resources

from ..backend import Result
from ..errors import NotModelled
from ..names import ROOT_USER
from ..requests import JOB_OPTIONS, RESERVATION_OPTIONS
from . import listings, texts
from .admission import Admission, authorize
from .database import Attributes, Database, Record, Refused
from .lifecycle import Lifecycle
from .qmgr import Qmgr

NAMES = "qsub qalter qdel qhold qrls qmove qrun qrerun qstat qselect qmgr pbsnodes pbs_rsub pbs_rstat pbs_rdel"
Options = Sequence[Tuple[str, str]]


@attr.frozen
class Call:
    arguments: List[str]
    user: str
    given: str
    in_utc: bool

    def options(self, letters: str) -> Tuple[Options, List[str]]:
        try:
            return getopt.getopt(self.arguments, letters)
        except getopt.GetoptError as error:
            raise NotModelled(f"this command line ({error.msg})") from None

    def moment(self, text: str) -> str:
        try:
            parts = time.strptime(text, "%Y%m%d%H%M.%S")
        except ValueError:
            raise NotModelled(f"the time {text}, which is not in the full form CCYYMMDDhhmm.SS") from None
        return str(int(calendar.timegm(parts) if self.in_utc else time.mktime(parts)))

    def attributes(self, options: Options, letters: Mapping[str, str]) -> Attributes:
        names = {letter: name for name, letter in letters.items()}
        attributes = {}
        for option, value in options:
            name, _, value = value.partition("=") if option == "-W" else (names.get(option, option), "", value)
            if name not in (*letters, "depend", "comment", "-l"):
                raise NotModelled(f"the option {name}")
            readers: Dict[str, Callable[[str], str]] = {
                **dict.fromkeys(("Execution_Time", "reserve_start", "reserve_end"), self.moment),
                "reserve_duration": lambda text: str(texts.seconds(text)),
                "Hold_Types": lambda text: text or "u",
                "interactive": lambda _: "True",
                "Rerunable": lambda text: str(text == "y"),
            }
            attributes[name] = readers.get(name, str)(value)
        attributes.pop("-l", None)
        return attributes


def _asked(options: Options) -> Dict[str, str]:
    pieces = (piece for option, value in options if option == "-l" for piece in split_resources(value))
    return {piece.name: piece.value or "" for piece in pieces}


class Commands:
    def __init__(self, database: Database, admission: Admission, lifecycle: Lifecycle) -> None:
        self._database = database
        self._admission = admission
        self._lifecycle = lifecycle
        self.manager = Qmgr(database)

    def run(self, name: str, call: Call) -> Result:
        if name not in NAMES.split():
            raise NotModelled(f"the command {name}")
        try:
            done = getattr(self, name)(call)
        except (Refused, Error) as reason:
            return Result(1, "", f"{name}: {reason}\n")
        return done if isinstance(done, Result) else Result(0, done or "")

    def _each(self, names: Sequence[str], call: Call, action: Callable[[Record], None], check: bool = True) -> None:
        """Goes on after a job that fails."""
        failures = []
        for name in names:
            try:
                job = self._database.find_job(name)
                authorize(job, call.user if check else ROOT_USER)
                action(job)
            except Refused as reason:
                failures.append(f"{reason} {name}")
        if failures:
            raise Refused("\n".join(failures))

    def qsub(self, call: Call) -> str:
        options, rest = call.options("a:A:C:e:fhIj:J:l:N:o:p:P:q:r:v:W:")
        executable = call.arguments[: len(call.arguments) - len(rest)][-1:] == ["--"]
        script = " ".join(map(shlex.quote, rest)) if executable else self._script(rest, call)
        request = read_request(call.arguments, script, self._database.server.get("default_qsub_arguments", ""))
        attributes = call.attributes(
            [each for each in request.options.items() if each[0] not in ("-C", "-f")], JOB_OPTIONS
        )
        escaped = (html.escape(argument).replace("&#x27;", "&apos;") for argument in call.arguments)
        own = f"PBS_O_LOGNAME={call.user},PBS_O_WORKDIR={self._database.workdir},{attributes.get('Variable_List', '')}"
        attributes = {
            **({"Job_Name": Path(rest[0]).name} if rest and not executable else {}),
            **attributes,
            "Submit_arguments": "".join(f"<jsdl-hpcpa:Argument>{text}</jsdl-hpcpa:Argument>" for text in escaped),
            "Variable_List": own.strip(","),
        }
        return self._admission.submit(request.resources, attributes, script, call.user).id + "\n"

    def _script(self, rest: List[str], call: Call) -> str:
        if len(rest) > 1 or (rest and not (self._database.workdir / rest[0]).is_file()):
            raise Refused("script file:: No such file or directory")
        script = (self._database.workdir / rest[0]).read_bytes().decode() if rest else call.given
        if "\r\n" in script:
            raise Refused("script contains cr, lf")
        return script

    def qalter(self, call: Call) -> None:
        options, jobs = call.options("a:A:h:l:N:p:P:r:W:")
        asked = _asked(options)
        attributes = call.attributes(options, JOB_OPTIONS)
        # Hooks run before PBS checks whose job it is.
        self._each(jobs, call, lambda job: self._admission.alter(job, asked, attributes, call.user), check=False)

    def qdel(self, call: Call) -> None:
        self._each(call.options("W:")[1], call, self._lifecycle.end)

    def _hold(self, call: Call, change: Callable[[str, str], str]) -> None:
        options, jobs = call.options("h:")

        def apply(job: Record) -> None:
            holds = change(job.attributes["Hold_Types"].strip("n"), dict(options).get("-h", "u"))
            job.change({"Hold_Types": "".join(letter for letter in "uos" if letter in holds) or "n"})
            self._admission.settle(job)

        self._each(jobs, call, apply)

    def qhold(self, call: Call) -> None:
        self._hold(call, str.__add__)

    def qrls(self, call: Call) -> None:
        self._hold(call, lambda held, released: "".join(set(held) - set(released)))

    def qmove(self, call: Call) -> None:
        destination, *jobs = call.arguments
        self._each(jobs, call, lambda job: self._admission.move(job, destination, call.user), check=False)

    def qrerun(self, call: Call) -> None:
        self._each(call.options("W:")[1], call, self._lifecycle.requeue)

    def qrun(self, call: Call) -> None:
        options, jobs = call.options("H:")

        def start(job: Record) -> None:
            if job.state != "Q":
                raise Refused("Request invalid for state of job")
            if options:
                self._lifecycle.start(job, options[0][1], call.user)
            else:
                self._lifecycle.schedule(job)

        self._each(jobs, call, start)

    def qstat(self, call: Call) -> str:
        options, names = call.options("ftx")
        flags = dict(options)
        if "-f" not in flags:
            raise NotModelled("qstat without -f")
        jobs = list(map(self._database.find_job, names)) or list(self._database.jobs.values())
        shown = [
            job for job in jobs if (names or "-t" in flags or not job.parent) and ("-x" in flags or job.state != "F")
        ]
        if names and not shown:
            raise Refused(f"{names[0]} Job has finished, use -x or -H to obtain historical job information")
        return listings.status("Job Id: ", shown, time.gmtime if call.in_utc else time.localtime)

    def qselect(self, call: Call) -> str:
        call.options("")
        return "".join(job.id + "\n" for job in self._database.jobs.values() if not job.parent and job.state != "F")

    def pbsnodes(self, call: Call) -> str:
        if call.arguments != ["-av"]:
            raise NotModelled("pbsnodes without -av")
        return listings.blocks("", listings.node_attributes(self._database, self._database.nodes))

    def qmgr(self, call: Call) -> Result:
        """Reading from a pipe, it goes on after a line that fails and ends with 0."""
        options, _ = call.options("c:")
        printed = []
        failures = []
        for line in map(str.strip, [options[0][1]] if options else call.given.splitlines()):
            try:
                printed.append(self.manager.line(line, call.user == ROOT_USER) if line and line[0] != "#" else "")
            except Refused as reason:
                failures.append(f"{reason}\n")
        return Result(int(bool(failures and options)), "".join(printed), "".join(failures))

    def pbs_rsub(self, call: Call) -> str:
        options, _ = call.options("R:E:D:N:I:l:")
        attributes = call.attributes([each for each in options if each[0] != "-I"], RESERVATION_OPTIONS)
        reservation = self._admission.reserve(_asked(options), attributes, call.user)
        verdict = "CONFIRMED" if self._lifecycle.confirm(reservation) else "DENIED"
        return f"{reservation.id} {verdict if '-I' in dict(options) else 'UNCONFIRMED'}\n"

    def pbs_rstat(self, call: Call) -> str:
        call.options("f")
        return listings.status(
            "Resv ID: ", self._database.reservations.values(), time.gmtime if call.in_utc else time.localtime
        )

    def pbs_rdel(self, call: Call) -> None:
        for name in call.arguments:
            if name not in self._database.reservations:
                raise Refused(f"Unknown Reservation Id {name}")
            self._lifecycle.cancel(self._database.reservations[name])
