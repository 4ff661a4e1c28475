"""PBS's commands, each as a method that takes its arguments and gives its output."""

from typing import Callable, Sequence, Union

from nodefilter.errors import Error

from ...backend import SCHEDULER, SERVER, Result
from ...errors import NotModelled
from ...names import ROOT_USER
from ...requests import JOB_OPTIONS, RESERVATION_OPTIONS
from .. import logs, status, texts
from ..database import HOST, UNAUTHORIZED, Database, Record, Refused
from ..jobs import limits
from ..jobs.admission import Admission, check_holds
from ..jobs.lifecycle import Lifecycle
from ..jobs.reservations import Reservations
from ..jobs.scheduler import Scheduler
from ..jobs.starts import Starts
from . import listings
from .calls import Call, asked_resources, read_submission
from .qmgr import Qmgr

QUERIES = ("qstat", "qselect", "pbsnodes", "pbs_rstat")
_OF_JOBS = ("qsub", "qalter", "qdel", "qhold", "qrls", "qmove", "qrun", "qrerun", "pbs_release_nodes")
_NAMES = (*QUERIES, *_OF_JOBS, "qmgr", "pbs_rsub", "pbs_ralter", "pbs_rdel")


class Commands:
    """PBS's commands, as the stand-in serves them."""

    def __init__(
        self,
        database: Database,
        manager: Qmgr,
        *,
        admission: Admission,
        starts: Starts,
        lifecycle: Lifecycle,
        reservations: Reservations,
        scheduler: Scheduler,
    ) -> None:
        self._database = database
        self._manager = manager
        self._admission = admission
        self._starts = starts
        self._lifecycle = lifecycle
        self._reservations = reservations
        self._scheduler = scheduler

    def run(self, name: str, call: Call) -> Result:
        if name not in _NAMES:
            raise NotModelled(f"the command {name}")
        if SERVER in self._database.stopped:
            return Result(255, "", f"Connection refused\n{name}: cannot connect to server {HOST} (errno=15010)\n")
        self._database.users.add(call.user)
        try:
            limits.check_access(self._database, call.user)
            done = getattr(self, name)(call)
        except (Refused, Error) as reason:
            return Result(1, "", f"{name}: {reason}\n")
        return done if isinstance(done, Result) else Result(0, done or "")

    def _each(self, names: Sequence[str], call: Call, action: Callable[[Record], None], check: bool = True) -> None:
        """Do `action` to each of the jobs named.

        It goes on after a job that fails, and raises all the refusals together at the end.
        """
        failures = []
        for name in names:
            try:
                job = self._database.find_job(name)
                self._database.authorize(job, call.user if check else ROOT_USER)
                action(job)
            except Refused as reason:
                failures.append(str(reason) if name in str(reason).split()[-1:] else f"{reason} {name}")
        if failures:
            raise Refused("\n".join(failures))

    def qsub(self, call: Call) -> str:
        sent = read_submission(call, JOB_OPTIONS, self._database.server.get("default_qsub_arguments", ""))
        job = self._admission.submit(sent.resources, sent.attributes, sent.script, call.user)
        return "" if sent.is_quiet else job.id + "\n"

    def qalter(self, call: Call) -> None:
        options, jobs = call.options("a:A:c:e:h:j:k:l:m:M:N:o:p:P:r:R:S:u:W:")
        asked = asked_resources(options)
        attributes = call.attributes(options, JOB_OPTIONS)
        # Hooks run before PBS checks whose job it is.
        self._each(jobs, call, lambda job: self._admission.alter(job, asked, attributes, call.user), check=False)

    def qdel(self, call: Call) -> None:
        options, jobs = call.options("W:x")

        def delete(job: Record) -> None:
            if job.state != "F" or "-x" not in dict(options):
                self._lifecycle.delete(job, call.user, ("-W", "force") in options)
            if "-x" in dict(options) and not job.parent and job.state == "F":
                self._database.forget(job)

        self._each(jobs, call, delete)

    def _hold(self, call: Call, verb: str, change: Callable[[str, str], str]) -> None:
        options, jobs = call.options("h:")
        asked = dict(options).get("-h", "u")
        if not texts.suits("Hold_Types", asked):
            raise NotModelled(f"the hold type {asked}")

        def apply(job: Record) -> None:
            check_holds(self._database, asked, call.user)
            if "p" in asked and verb == "set" and call.user != ROOT_USER:
                raise Refused(UNAUTHORIZED)
            holds = change(job.attributes["Hold_Types"].strip("n"), asked)
            job.change({"Hold_Types": "".join(letter for letter in "soup" if letter in holds) or "n"})
            self._admission.settle(job)
            for subjob in self._database.subjobs(job) if verb == "released" else ():
                if subjob.state == "H":
                    apply(subjob)
            message = f"Holds {asked} {verb} at request of {call.user}@{HOST}"
            self._database.logs.server(logs.JOB, "Job", job.id, message)

        self._each(jobs, call, apply)

    def qhold(self, call: Call) -> None:
        self._hold(call, "set", str.__add__)

    def qrls(self, call: Call) -> None:
        self._hold(call, "released", lambda held, released: "".join(set(held) - set(released)))

    def qmove(self, call: Call) -> None:
        destination, *jobs = call.arguments
        self._each(jobs, call, lambda job: self._admission.move(job, destination, call.user), check=False)

    def qrerun(self, call: Call) -> None:
        self._check_manager(call)
        options, jobs = call.options("W:")
        self._each(jobs, call, lambda job: self._lifecycle.requeue(job, ("-W", "force") in options))

    def pbs_release_nodes(self, call: Call) -> None:
        options, vnodes = call.options("j:a")
        flags = dict(options)
        if "-j" not in flags or ("-a" in flags) == bool(vnodes):
            raise NotModelled("pbs_release_nodes, other than with -j and either -a or vnodes")
        job = self._database.find_job(flags["-j"])
        self._database.authorize(job, call.user)
        self._lifecycle.release_nodes(job, vnodes or None)

    def qrun(self, call: Call) -> None:
        self._check_manager(call)
        options, jobs = call.options("aH:")
        exec_vnode = dict(options).get("-H")

        def start(job: Record) -> None:
            if not self._starts.is_possible(job):
                raise Refused("Request invalid for state of job")
            if "[]" in job.id:
                raise NotModelled("qrun of a whole array")
            if exec_vnode:
                self._starts.start(job, exec_vnode, call.user)
            else:
                self._scheduler.run_now(job)

        self._each(jobs, call, start)

    def qstat(self, call: Call) -> str:
        options, names = call.options("ftwx")
        flags = dict(options)
        if "-f" not in flags:
            raise NotModelled("qstat without -f")
        database = self._database
        jobs = list(map(database.find_job, names)) or [job for job in database.jobs.values() if not job.parent]
        if "-t" in flags:
            jobs = [each for job in jobs for each in [job, *(database.subjobs(job) if "[]" in job.id else [])]]
        shown = [job for job in jobs if "-x" in flags or job.state != "F"]
        if names and not shown:
            raise Refused(f"{names[0]} Job has finished, use -x or -H to obtain historical job information")
        return listings.records("Job Id: ", {job.id: status.of_job(database, job) for job in shown}, call.clock)

    def qselect(self, call: Call) -> str:
        call.options("")
        return "".join(job.id + "\n" for job in self._database.jobs.values() if not job.parent and job.state != "F")

    def pbsnodes(self, call: Call) -> str:
        options, names = call.options("avorC:")
        flags = dict(options)
        for name in names:
            if name not in self._database.nodes:
                raise Refused(f"Node: {name},  Error: Unknown node ")
        if flags.keys() == {"-a", "-v"} or (flags.keys() == {"-v"} and names):
            return listings.blocks("", status.of_nodes(self._database, names or self._database.nodes))
        database = self._database
        are_alone = all(database.vnodes_on(database.host_of(name)) == [name] for name in names)
        if flags.keys() - {"-C"} not in ({"-o"}, {"-r"}) or not are_alone:
            raise NotModelled("pbsnodes, other than -av and -v, and -o and -r for a MoM with one vnode")
        for name in names:
            self._manager.set_offline(name, "-o" in flags, flags.get("-C"), call.user)
        return ""

    def qmgr(self, call: Call) -> Result:
        """Run the directive of -c, or else each line of the input.

        Reading from a pipe, qmgr goes on after a line that fails and ends with 0.
        """
        options, _ = call.options("c:")
        printed = []
        failures = []
        for line in map(str.strip, [options[0][1]] if options else call.given.splitlines()):
            try:
                printed.append(self._manager.line(line, call.user, call.folder) if line and line[0] != "#" else "")
            except Refused as reason:
                failures.append(reason)
        exit_status = failures[0].code % 256 if failures and options else 0
        return Result(exit_status, "".join(printed), "".join(f"{reason}\n" for reason in failures))

    def pbs_rsub(self, call: Call) -> Union[str, Result]:
        options, _ = call.options("R:E:D:N:I:l:U:G:m:M:r:")
        attributes = call.attributes([each for each in options if each[0] != "-I"], RESERVATION_OPTIONS)
        if "reserve_rrule" in attributes:
            if not call.environment.get("PBS_TZID"):
                return Result(2, "", "pbs_rsub error: a valid PBS_TZID timezone environment variable is required.\n")
            attributes.update(reserve_standing="1", reserve_timezone=call.environment["PBS_TZID"])
        reservation = self._reservations.submit(asked_resources(options), attributes, call.user)
        return f"{reservation.id} {self._awaited(reservation) if '-I' in dict(options) else 'UNCONFIRMED'}\n"

    def pbs_ralter(self, call: Call) -> str:
        options, names = call.options("R:E:D:N:I:l:U:G:m:M:")
        attributes = call.attributes([each for each in options if each[0] != "-I"], RESERVATION_OPTIONS)
        reservation = self._database.find_reservation(names[0])
        self._reservations.alter(reservation, asked_resources(options), attributes, call.user)
        verdict = self._awaited(reservation) if "-I" in dict(options) else "ALTER REQUESTED"
        return f"pbs_ralter: {reservation.id} {verdict}\n"

    def _awaited(self, reservation: Record) -> str:
        database = self._database
        if database.server["scheduling"] != "True" or SCHEDULER in database.stopped:
            return "UNCONFIRMED"
        return "DENIED" if reservation in self._reservations.decide() else "CONFIRMED"

    def pbs_rstat(self, call: Call) -> str:
        options, names = call.options("fF")
        if not options:
            raise NotModelled("pbs_rstat without -f")
        found = list(map(self._database.find_reservation, names)) or self._database.reservations.values()
        return listings.records("Resv ID: ", {each.id: each.attributes for each in found}, call.clock)

    def pbs_rdel(self, call: Call) -> None:
        for name in call.options("")[1]:
            self._reservations.delete(self._database.find_reservation(name), call.user)

    def _check_manager(self, call: Call) -> None:
        if not self._database.is_manager(call.user):
            raise Refused(UNAUTHORIZED)
