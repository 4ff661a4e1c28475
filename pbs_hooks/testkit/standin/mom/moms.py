"""The jobs on the MoMs. A script that only sleeps is simulated. Any other really runs, as the tests' user."""

import copy
import os
import re
import time
from typing import List, Optional

from ...errors import NotModelled
from .. import logs, texts
from ..database import Attributes, Database, Record
from ..hooks.children import Child, unfinished
from ..hooks.processes import traps_folder
from ..hooks.surroundings import Machine
from ..hosts import Host
from ..jobs import resources
from . import ending, exits, usage
from .events import Events, Outcome
from .launching import Launcher, Program, reap
from .runs import NEVER, Part, Run, chunk_hosts
from .tasks import Tasks

_ONLY_SLEEPS = re.compile(r"(?:\s*#.*\n)*\s*(?:exec )?(?:/usr)?(?:/bin/)?sleep ([0-9]+)\s*")
# The exit status that a hook asks for when it rejects: in the first host's begin event, and otherwise at the start.
_WISHES_AT_ONCE = {"delete": exits.DELETED_BY_HOOK, "rerun": exits.RERUN_BY_HOOK, "": 0}
_WISHES_OF_SISTERS = {"delete": exits.DELETED_AT_START, "rerun": exits.PROLOGUE_REJECTED, "": exits.SISTER_REJECTED}
# Above any that Linux gives, so that a hook which signals a simulated job reaches no process.
_NO_PROCESS = 1 << 23
_IN_PLACE_OF_A_SCRIPT = 1


class Moms:
    """All the MoMs of the stand-in. Unless it `runs_scripts`, every job sleeps for a second and leaves no output."""

    def __init__(self, database: Database, events: Events, machine: Machine, runs_scripts: bool) -> None:
        self._database = database
        self._events = events
        self._machine = machine
        self._runs_scripts = runs_scripts
        self._launcher = Launcher(database, events, machine, runs_scripts)
        self._tasks = Tasks(database, events, self._launcher, self.run_of)
        self._endings = ending.Endings(database, events, self._tasks, delivers=runs_scripts)
        self._runs: List[Run] = []
        self._releases: List[ending.Steps] = []

    @property
    def has_processes(self) -> bool:
        return any(run.pid for run in self._runs)

    def run_of(self, job: str) -> Optional[Run]:
        return next((run for run in self._runs if run.job.id == job and not run.is_discarded), None)

    def is_discarding(self, job: Record) -> bool:
        return any(run.job.id == job.id and run.is_discarded and run.first.host.is_up for run in self._runs)

    def start_periodic(self, hook: str, host: Host) -> Child:
        return self._events.start_periodic(hook, host, [part for part in self._parts_on(host) if not part.run.ending])

    def _parts_on(self, host: Host) -> List[Part]:
        return [part for run in self._runs for part in run.parts if part.host is host]

    def begin(self, job: Record) -> Optional[int]:
        """Offer a job to its first MoM, and return None if that takes it.

        Otherwise return the exit status that a hook has asked for, or 0.
        """
        run = Run(job)
        outcome = self._join(run, chunk_hosts(self._database, job.attributes["exec_vnode"])[0])
        if not outcome.accepted:
            return _WISHES_AT_ONCE[outcome.wish]
        self._runs.append(run)
        return None

    def _join(self, run: Run, host: Host) -> Outcome:
        part = Part(run, host, run.first.variables if run.parts else run.job.attributes["Variable_List"])
        run.parts.append(part)
        if part.is_first:
            part.file("mom_priv/jobs", ".TK").mkdir(exist_ok=True)
        else:
            self._launcher.write_node_file(part)
        outcome = _checked(self._events.fire_for("execjob_begin", part))
        if not outcome.accepted:
            ending.remove(part)
            return outcome
        for path in (part.file("mom_priv/jobs", ".TK"), part.tmpdir):
            path.mkdir(exist_ok=True)
        for folder, suffix in (("spool", ".OU"), ("spool", ".ER"), ("mom_priv/jobs", ".JB")):
            part.file(folder, suffix).write_text("")
        self._launcher.write_node_file(part)
        return outcome

    def start(self, job: Record) -> None:
        """Start a job that its first MoM has taken: have its sisters join, and then start its script."""
        run = self._runs[-1]
        hosts = list(dict.fromkeys(chunk_hosts(self._database, job.attributes["exec_vnode"])))
        run.had_sisters = len(hosts) > 1
        for number, host in enumerate(hosts[1:], 1):
            outcome = self._join(run, host)
            self._hear_sister(run, host, outcome)
            if outcome.accepted:
                host.log(logs.JOB, "Job", job.id, f"JOIN_JOB as node {number}")
        if run.status is None:
            self._start_script(run)
        if run.status is not None:
            self._endings.abort(run)

    def _hear_sister(self, run: Run, host: Host, outcome: Outcome) -> None:
        if outcome.accepted:
            return
        if not run.tolerates_failures:
            run.status = run.status or _WISHES_OF_SISTERS[outcome.wish]
        elif outcome.wish:
            raise NotModelled(f"job.{outcome.wish} on a sister of a job that tolerates failures")
        else:
            run.failed.append(host)

    def _start_script(self, run: Run) -> None:
        """Run a job's prologue hooks, and launch its script.

        Only a job that tolerates failures waits for the prologues of its sisters.
        """
        script = self._launcher.script_of(run.first)  # Variables that later hooks set do not reach it.
        outcome = _checked(self._events.fire_for("execjob_prologue", run.first))
        if not outcome.accepted:
            run.status = exits.DELETED_AT_START if outcome.wish == "delete" else exits.PROLOGUE_REJECTED
            return
        if run.tolerates_failures:
            self._run_prologues(run)
        self._prune(run, outcome.pruned)
        self._launch(run, script)
        if not run.tolerates_failures:
            self._run_prologues(run)

    def _run_prologues(self, run: Run) -> None:
        for sister in run.sisters:
            self._hear_sister(run, sister.host, _checked(self._events.fire_for("execjob_prologue", sister)))

    def _launch(self, run: Run, script: Program) -> None:
        seconds = self._simulated_length(run.job)
        if seconds is not None and self._events.has("execjob_launch"):
            pid = self._launcher.launch(run.first, script, is_simulated=True)
            seconds = self._after_simulated_hooks(run, pid, seconds)
        elif seconds is None:
            self._tasks.supply(traps_folder(self._machine))
            run.pid = self._launcher.launch(run.first, script)
        run.ends = NEVER if seconds is None else time.time() + seconds
        session = str(run.pid or _NO_PROCESS + len(self._runs))
        run.job.change({"session_id": session, "jobdir": str(self._database.workdir)})
        if run.status is None:
            run.first.tasks_started = 1
            usage.measure(run)
            run.first.host.log(logs.JOB, "Job", run.job.id, f"Started, pid = {session}")

    def _after_simulated_hooks(self, run: Run, pid: int, seconds: float) -> Optional[float]:
        """Wait for the launch hooks of a simulated script, and return the seconds for which it is to run.

        A process whose hooks have given it another program stays, and runs that. The result is then None.
        """
        outcome = self._launcher.await_outcome(run.first, pid)
        self._hear_launch(run, outcome)
        if outcome and outcome.has_other_program and outcome.accepted:
            run.pid = pid
            return None
        os.waitpid(pid, 0)
        return seconds

    def _simulated_length(self, job: Record) -> Optional[float]:
        if not self._runs_scripts:
            return _IN_PLACE_OF_A_SCRIPT
        sleeps = _ONLY_SLEEPS.fullmatch(job.script)
        if "interactive" in job.attributes:
            return NEVER
        return int(sleeps.group(1)) if sleeps else None

    def _hear_launch(self, run: Run, outcome: Optional[Outcome]) -> None:
        if outcome is None:
            return
        if outcome.accepted:
            self._prune(run, _checked(outcome).pruned)
        else:
            run.status = exits.PROLOGUE_REJECTED if outcome.wish == "rerun" else exits.DELETED_AT_START
            run.first.tasks_started = 0

    def _prune(self, run: Run, left: Attributes) -> None:
        """Release the vnodes that a hook has given up with `release_nodes`, if there are any."""
        if left:
            usage.measure(run)
            self.release(run, left, by_hook=True)

    def release(self, run: Run, left: Attributes, by_hook: bool = False) -> None:
        """Shrink a running job, and end it on the sisters that it no longer has.

        `left` has the job's new exec_vnode, select and the like.
        """
        run.job.keep_request()
        run.job.change(left)
        resources.fill_again(self._database, run.job, has_new_select=True)
        run.job.change(left)
        hosts = chunk_hosts(self._database, left["exec_vnode"])
        released = [sister for sister in run.sisters if sister.host not in hosts]
        run.parts = [part for part in run.parts if part not in released]
        for part in run.parts:
            self._launcher.write_node_file(part)
            if (by_hook or not part.is_first) and not self._events.fire_for("execjob_resize", part).accepted:
                raise NotModelled("an execjob_resize hook that rejects")
        self._releases += unfinished([self._endings.of_released(sister) for sister in released])
        self._database.cycle_due = True

    def ended(self) -> List[Run]:
        """Let all jobs go on, and return the runs with which the MoMs have done, and which the server still has."""
        if self.has_processes:
            self._tasks.go_on()
        self._releases = unfinished(self._releases)
        done = []
        for run in [run for run in self._runs if run.first.host.is_up]:
            if not run.ending:
                self._watch(run)
            if not run.ending and run.status is not None:
                run.ending = self._endings.of_run(run)
            if run.ending and not unfinished([run.ending]):
                self._runs.remove(run)
                self._database.cycle_due = True
                done.append(run)
        return [run for run in done if not run.is_discarded]

    def _watch(self, run: Run) -> None:
        if run.pid:
            self._watch_process(run, run.pid)
        if run.status is not None:
            return
        walltime = run.job.resources.get("walltime")
        if walltime and usage.elapsed(run) > texts.seconds(walltime) + 1:
            run.status = exits.OVER_WALLTIME
        elif run.ends <= time.time():
            run.status = 0
        else:
            usage.measure(run)

    def _watch_process(self, run: Run, pid: int) -> None:
        ended = reap(pid)
        if ended:
            run.pid = None
            run.cpu_seconds = ended.cpu_seconds
            run.kilobytes = ended.kilobytes
        outcome = self._launcher.outcome(run.first, pid)
        self._hear_launch(run, outcome)
        if outcome and not outcome.accepted:
            self._endings.abort(run)
        elif ended and run.status is None:
            run.status = ended.status

    def stop(self, run: Run, exit_status: int) -> None:
        """Have the MoMs end a run with this exit status, at the server's request. `ended` returns the run later."""
        if run.status is not None:
            return
        if exit_status == exits.KILLED and not self._events.fire_for("execjob_preterm", run.first).accepted:
            raise NotModelled("an execjob_preterm hook that rejects")
        run.status = exit_status

    def discard(self, run: Run) -> None:
        """Kill a run and drop it from the server.

        The server does not wait for the MoMs, which end the job by themselves as soon as they can.
        """
        run.job = copy.copy(run.job)
        run.job.attributes = dict(run.job.attributes)
        run.is_discarded = True
        self._endings.kill(run)
        if run.status is None:
            run.status = exits.DISCARDED if run.first.host.is_up else exits.MOM_RESTARTED

    def stop_mom(self, host: Host, kills_jobs: bool) -> None:
        for part in self._parts_on(host):
            if part.run.ending or part.run.sisters and not part.is_first:
                raise NotModelled("stopping a MoM on which a job is ending, or that is a job's sister")
            if kills_jobs:
                self._endings.kill(part.run)
                part.run.status = exits.MOM_RESTARTED
        host.stopped_at = time.time()

    def start_mom(self, host: Host, keeps_jobs: bool) -> None:
        """Start a MoM that has been stopped.

        It ends the jobs that it had unless it `keeps_jobs`, which is pbs_mom's -p.
        """
        for run in (part.run for part in self._parts_on(host)):
            if run.sisters or (keeps_jobs and run.status == exits.MOM_RESTARTED):
                raise NotModelled("starting a MoM with a job that has sisters, or with -p one that it has killed")
            if not keeps_jobs:
                run.status = exits.MOM_RESTARTED
                run.is_aborted = True
        host.stopped_at = None

    def shut_down(self) -> None:
        for run in self._runs:
            self._endings.kill(run)


def _checked(outcome: Outcome) -> Outcome:
    if outcome.wish and outcome.accepted:
        raise NotModelled(f"job.{outcome.wish} in a hook for {outcome.event} that accepts")
    return outcome
