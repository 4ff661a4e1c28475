"""The execution host. A script that only sleeps is simulated. Any other really runs, as the user of the tests."""

import contextlib
import os
import re
import signal
import sys
import time
from pathlib import Path
from typing import Callable, Dict, List, NoReturn, Optional

import attr

from ..errors import NotModelled
from . import texts, views
from .database import HOST, RESOURCES, Database, Record, Refused
from .hooks import Hooks, permission

_ONLY_SLEEPS = re.compile(r"(?:\s*#.*\n)*\s*(?:/bin/)?sleep ([0-9]+)\s*")
_NOT_SENT = ("select", "nodect", "mpiprocs", "ompthreads", "nodes")
_KILLED = 271


@attr.define
class _Task:
    """A simulated one has the time at which it `ends`, and a real one its process."""

    job: Record
    ends: float = float("inf")
    pid: Optional[int] = None
    status: Optional[int] = None
    cpu_seconds: float = 0
    kilobytes: int = 0


class _MomJob(views.Job):
    def in_ms_mom(self) -> bool:
        return True

    def stdout_file(self) -> str:
        return str(self._database.home / "spool" / f"{self.id}.OU")


class Mom:
    def __init__(self, database: Database, hooks: Hooks) -> None:
        self._database = database
        self._hooks = hooks
        self._tasks: Dict[str, _Task] = {}

    @property
    def has_processes(self) -> bool:
        return any(task.pid for task in self._tasks.values())

    def _view(self, job: Record, kind: str) -> _MomJob:
        """A MoM is sent the site's own resources only if they have flag m."""
        database = self._database
        hidden = [*_NOT_SENT, *(name for name in database.resources if "m" not in database.flags(name))]
        sent = {key: value for key, value in job.attributes.items() if key.replace(RESOURCES, "", 1) not in hidden}
        return _MomJob(database, job.id, sent, permission(kind), False)

    def _fire(self, kind: str, job: Record, **parameters: object) -> bool:
        try:
            self._hooks.fire(kind, "pbs_mom", job=self._view(job, kind), **parameters)
        except Refused as reason:
            self._database.write_log("Job", job.id, str(reason))
            return False
        return True

    def start(self, job: Record) -> bool:
        groups = texts.exec_chunks(job.attributes["exec_vnode"])
        job.change({"exec_host2": "+".join(f"{HOST}:15002/{number}" for number in range(len(groups)))})
        if not self._fire("execjob_begin", job):
            return False
        task = self._tasks[job.id] = _Task(job)
        for folder, suffix in (("spool", ".OU"), ("mom_priv/jobs", ".JB")):
            self._file(folder, job, suffix).write_text("")
        if not self._fire("execjob_prologue", job):
            return False
        sleeps = _ONLY_SLEEPS.fullmatch(job.script)
        if sleeps or "interactive" in job.attributes:
            task.ends = time.time() + int(sleeps.group(1)) if sleeps else task.ends
        else:
            self._file("aux", job, ".SC").write_text(job.script)
        if task.ends == float("inf") and "interactive" not in job.attributes:
            task.pid = _in_child(lambda: self._launch(job, [str(self._file("aux", job, ".SC"))]))
        elif self._hooks.of("execjob_launch") and os.waitpid(_in_child(lambda: self._launch(job, [])), 0)[1]:
            task.status = _KILLED
        return True

    def _file(self, folder: str, job: Record, suffix: str = "") -> Path:
        return self._database.home / folder / (job.id + suffix)

    def _environment(self, job: Record) -> Dict[str, str]:
        chunks = [dict(fields) for count, fields in texts.chunks(job.attributes["schedselect"]) for _ in range(count)]
        self._file("aux", job).write_text(f"{HOST}\n" * sum(int(each.get("mpiprocs", 1)) for each in chunks))
        threads = chunks[0].get("ompthreads", chunks[0].get("ncpus", "1"))
        return {
            "PATH": os.defpath,
            **views.variables(job.attributes),
            "HOME": str(self._database.workdir),
            "PBS_JOBID": job.id,
            "PBS_NODEFILE": str(self._file("aux", job)),
            "PBS_NODENUM": "0",
            "PBS_TASKNUM": "1",
            "OMP_NUM_THREADS": threads,
            "NCPUS": threads,
        }

    def _launch(self, job: Record, script: List[str]) -> None:
        """In the job's own process. As in PBS, that is the parent of the launch hooks."""
        os.setsid()
        environment = self._environment(job)
        (ours, theirs) = os.pipe()

        def hooks() -> None:
            accepted = self._fire("execjob_launch", job, env=environment, progname="/bin/sh", argv=[])
            with os.fdopen(theirs, "w") as pipe:
                pipe.write("\0".join(f"{k}={v}" for k, v in environment.items() if accepted and v is not None))

        child = _in_child(hooks, self._database)
        os.close(theirs)
        with os.fdopen(ours) as pipe:
            pairs = [text.partition("=") for text in pipe.read().split("\0") if text]
        os.waitpid(child, 0)
        if script and pairs:
            os.chdir(str(self._database.workdir))
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for stream in (1, 2):
                suffix = ".ER" if stream == 2 and job.attributes.get("Join_Path") != "oe" else ".OU"
                os.dup2(os.open(str(self._file("spool", job, suffix)), os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
            os.execve("/bin/sh", ["sh", *script], {name: value for name, _, value in pairs})
        os._exit(0 if pairs else 1)

    def ended(self) -> List[Record]:
        unmodelled = self._database.home / "not-modelled"
        if unmodelled.exists():
            raise NotModelled(unmodelled.read_text())
        for task in self._tasks.values():
            walltime = task.job.resources.get("walltime")
            if task.pid:
                self._reap(task, os.WNOHANG)
            elif task.ends <= time.time():
                task.status = 0
            if task.status is None and walltime and self._elapsed(task) > texts.seconds(walltime):
                task.status = -29
        return [task.job for task in self._tasks.values() if task.status is not None]

    @staticmethod
    def _elapsed(task: _Task) -> float:
        return min(time.time(), task.ends) - int(task.job.attributes["stime"])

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

    def kill(self, task: _Task) -> None:
        if task.pid:
            task.status = task.status or _KILLED
            os.kill(task.pid, signal.SIGKILL)
            self._reap(task, 0)

    def shut_down(self) -> None:
        for task in self._tasks.values():
            self.kill(task)

    def stop(self, job: Record) -> None:
        task = self._tasks.pop(job.id, None)
        if task is None:
            return
        self.kill(task)
        used = {
            "cput": texts.written("time", task.cpu_seconds),
            "mem": f"{task.kilobytes}kb",
            "ncpus": job.resources["ncpus"],
            "walltime": texts.written("time", self._elapsed(task)),
        }
        job.change({f"resources_used.{name}": text for name, text in used.items()})
        job.change({"Exit_status": str(_KILLED if task.status is None else task.status)})
        self._fire("execjob_epilogue", job)
        self._fire("execjob_end", job)
        self._file("mom_priv/jobs", job, ".JB").unlink()
        number = job.id.partition(".")[0].replace("[", ".").replace("]", "")
        for suffix, key in ((".OU", "Output_Path"), (".ER", "Error_Path")):
            name = job.attributes.get(key, f"{job.attributes['Job_Name']}.{suffix[1].lower()}{number}")
            with contextlib.suppress(FileNotFoundError):
                if name != os.devnull:
                    self._file("spool", job, suffix).replace(self._database.workdir / name)


def _in_child(work: Callable[[], None], database: Optional[Database] = None) -> int:
    pid = os.fork()
    if pid == 0:
        _finish(work, database)
    return pid


def _finish(work: Callable[[], None], database: Optional[Database]) -> NoReturn:
    """A child must never return into the tests."""
    try:
        work()
    except NotModelled as error:
        if database:
            (database.home / "not-modelled").write_text(error.args[0])
    finally:
        os._exit(1 if sys.exc_info()[0] else 0)
