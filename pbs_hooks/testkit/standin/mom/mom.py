"""The jobs of the execution host. A script that only sleeps is simulated. Any other really runs, as the tests' user."""

import contextlib
import os
import re
import shutil
import signal
import time
from pathlib import Path
from typing import Dict, List, Optional

import attr

from ...backend import MOM
from ...errors import NotModelled
from .. import logs, texts
from ..database import USED, Database, Record
from ..hooks.surroundings import Machine
from . import exits
from .events import Events, Outcome
from .launching import Launcher

_ONLY_SLEEPS = re.compile(r"(?:\s*#.*\n)*\s*(?:/usr)?(?:/bin/)?sleep ([0-9]+)\s*")
_WISHES = {"delete": exits.DELETED_BY_HOOK, "rerun": exits.RERUN_BY_HOOK}
# Above any that Linux gives, so that a hook which signals a simulated job reaches no process.
_NO_PROCESS = 1 << 23
_NEVER = float("inf")
_IN_PLACE_OF_A_SCRIPT = 1


@attr.define
class _Task:
    """A simulated one has the time at which it `ends`, and a real one its process."""

    job: Record
    ends: float = _NEVER
    pid: Optional[int] = None
    status: Optional[int] = None
    cpu_seconds: float = 0
    kilobytes: int = 0


class Mom:
    """Unless it `runs_scripts`, every job sleeps for a second and leaves no output."""

    def __init__(self, database: Database, events: Events, machine: Machine, runs_scripts: bool) -> None:
        self._database = database
        self._events = events
        self._machine = machine
        self._launcher = Launcher(database, events, machine)
        self._runs_scripts = runs_scripts
        self._tasks: Dict[str, _Task] = {}

    @property
    def has_processes(self) -> bool:
        return any(task.pid for task in self._tasks.values())

    def begin(self, job: Record) -> Optional[int]:
        """None if the MoM takes the job. Otherwise the exit status that a hook has asked for, or 0."""
        job.used_by_hooks.clear()
        outcome = self._events.fire_for("execjob_begin", job)
        _check_wish(outcome)
        return None if outcome.accepted else _WISHES.get(outcome.wish, 0)

    def start(self, job: Record) -> None:
        task = self._tasks[job.id] = _Task(job)
        for folder, suffix in (("spool", ".OU"), ("spool", ".ER"), ("mom_priv/jobs", ".JB")):
            self._launcher.file(folder, job, suffix).write_text("")
        # Variables that later hooks set reach the server, and not the job.
        environment = self._launcher.environment(job)
        outcome = self._events.fire_for("execjob_prologue", job)
        _check_wish(outcome)
        if not outcome.accepted:
            task.status = exits.DELETED_AT_START if outcome.wish == "delete" else exits.PROLOGUE_REJECTED
            return
        seconds = self._simulated_length(job)
        if seconds is None:
            task.pid = self._launcher.launch(job, environment, runs_script=True)
        else:
            task.ends = time.time() + seconds
            if self._events.has("execjob_launch"):
                os.waitpid(self._launcher.launch(job, environment, runs_script=False), 0)
                self._hear_launch(task)
        session = str(task.pid or _NO_PROCESS + len(self._tasks))
        job.change({"session_id": session, "jobdir": str(self._database.workdir)})
        if task.status is None:
            self._measure(task)
        self._database.logs.mom(logs.JOB, "Job", job.id, f"Started, pid = {session}")

    def _simulated_length(self, job: Record) -> Optional[float]:
        if not self._runs_scripts:
            return _IN_PLACE_OF_A_SCRIPT
        sleeps = _ONLY_SLEEPS.fullmatch(job.script)
        if "interactive" in job.attributes:
            return _NEVER
        return int(sleeps.group(1)) if sleeps else None

    def _hear_launch(self, task: _Task) -> None:
        self._machine.check_mark()
        outcome = self._launcher.outcome(task.job)
        if outcome is None:
            return
        if outcome.wish:
            raise NotModelled(f"job.{outcome.wish} in a hook for execjob_launch")
        self._events.apply(outcome)
        if not outcome.accepted:
            task.status = exits.DELETED_AT_START

    def ended(self) -> List[Record]:
        if MOM in self._database.stopped:
            return []
        for task in self._tasks.values():
            walltime = task.job.resources.get("walltime")
            limit = texts.seconds(walltime) if walltime else _NEVER
            if task.pid:
                self._reap(task, os.WNOHANG)
                self._hear_launch(task)
            if task.status is None and self._elapsed(task) > limit + 1:
                task.status = exits.OVER_WALLTIME
            elif task.status is None and task.ends <= time.time():
                task.status = 0
            if task.status is None:
                self._measure(task)
        return [task.job for task in self._tasks.values() if task.status is not None]

    @staticmethod
    def _elapsed(task: _Task) -> float:
        return min(time.time(), task.ends) - int(task.job.attributes["stime"])

    def _measure(self, task: _Task) -> None:
        job = task.job
        used = {
            "cpupercent": "0",
            "cput": texts.written("time", task.cpu_seconds),
            "mem": f"{task.kilobytes}kb",
            "ncpus": job.attributes.get("Resource_List.ncpus", "0"),
            "vmem": f"{task.kilobytes}kb",
            "walltime": texts.written("time", self._elapsed(task)),
        }
        if task.status in exits.NEVER_STARTED:
            used = {"walltime": used["walltime"]}
        job.attributes.update({USED + name: text for name, text in used.items() if name not in job.used_by_hooks})

    @staticmethod
    def _reap(task: _Task, options: int) -> None:
        pid, status, usage = os.wait4(task.pid or 0, options)
        if pid:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            task.status = task.status or (os.WEXITSTATUS(status) if os.WIFEXITED(status) else 256 + os.WTERMSIG(status))
            task.pid = None
            task.cpu_seconds = usage.ru_utime + usage.ru_stime
            task.kilobytes = usage.ru_maxrss

    def _kill(self, task: _Task) -> None:
        if task.pid:
            task.status = task.status or exits.KILLED
            os.kill(task.pid, signal.SIGKILL)
            self._reap(task, 0)

    def shut_down(self) -> None:
        for task in self._tasks.values():
            self._kill(task)

    def forget(self, job: Record) -> None:
        """Without hooks, as the MoM is down."""
        self._kill(self._tasks.pop(job.id))
        self._launcher.file("mom_priv/jobs", job, ".JB").unlink()

    def stop(self, job: Record, exit_status: Optional[int] = None) -> None:
        """With an `exit_status`, the server is ending a job that has not ended by itself."""
        if MOM in self._database.stopped:
            raise NotModelled("ending a job whose MoM is down")
        task = self._tasks.pop(job.id)
        if exit_status == exits.KILLED and not self._events.fire_for("execjob_preterm", job).accepted:
            raise NotModelled("an execjob_preterm hook that rejects")
        task.status = exit_status if task.status is None else task.status
        self._kill(task)
        self._measure(task)
        job.change({"Exit_status": str(task.status)})
        outcome = self._events.fire_for("execjob_epilogue", job)
        if outcome.wish == "rerun":
            raise NotModelled("job.rerun in a hook for execjob_epilogue")
        if outcome.wish or not outcome.accepted:
            job.change({"Exit_status": str(exits.DELETED_BY_HOOK)})
        self._deliver(job)
        self._events.fire_for("execjob_end", job)
        shutil.rmtree(str(self._database.home / "tmp" / f"pbs.{job.id}"), ignore_errors=True)
        self._launcher.file("mom_priv/jobs", job, ".JB").unlink()

    def _deliver(self, job: Record) -> None:
        attributes = job.attributes
        unused = {"oe": ".ER", "eo": ".OU"}.get(attributes.get("Join_Path", ""))
        for suffix, key in ((".OU", "Output_Path"), (".ER", "Error_Path")):
            name = attributes[key].rpartition(":")[2].replace("^array_index^", attributes.get("array_index", ""))
            target = Path(self._database.workdir, name)
            if target.is_dir():
                target /= job.id + suffix
            if self._runs_scripts and suffix != unused and name != os.devnull and target.parent.is_dir():
                with contextlib.suppress(FileNotFoundError):
                    shutil.move(str(self._launcher.file("spool", job, suffix)), str(target))


def _check_wish(outcome: Outcome) -> None:
    if outcome.wish and outcome.accepted:
        raise NotModelled(f"job.{outcome.wish} in a hook for {outcome.event} that accepts")
