"""A job's own process: its environment, its launch hooks and its script."""

import json
import os
import sys
from pathlib import Path
from typing import Callable, Dict, NoReturn, Optional

import attr

from ...errors import NotModelled
from .. import texts
from ..api import values
from ..database import HOST, Database, Record
from ..hooks.processes import traps_folder
from ..hooks.runner import real_exit
from ..hooks.surroundings import Machine
from .events import Events, Outcome

_real_execve = os.execve
_SHELL = "/bin/sh"


class Launcher:
    def __init__(self, database: Database, events: Events, machine: Machine) -> None:
        self._database = database
        self._events = events
        self._machine = machine

    def file(self, folder: str, job: Record, suffix: str = "") -> Path:
        return self._database.home / folder / (job.id + suffix)

    def environment(self, job: Record) -> Dict[str, str]:
        attributes = job.attributes
        chunks = [dict(fields) for count, fields in texts.chunks(attributes["schedselect"]) for _ in range(count)]
        self.file("aux", job).write_text(f"{HOST}\n" * sum(int(each.get("mpiprocs", 1)) for each in chunks))
        threads = chunks[0].get("ompthreads", chunks[0].get("ncpus", "1"))
        is_interactive = "interactive" in attributes
        of_subjob = {"PBS_ARRAY_ID": "array_id", "PBS_ARRAY_INDEX": "array_index"}
        scratch = self._database.home / "tmp" / f"pbs.{job.id}"
        scratch.mkdir(parents=True, exist_ok=True)
        return {
            "PATH": f"{traps_folder(self._machine)}:{os.defpath}",
            **{name: texts.unescaped(value) for name, value in texts.variables(attributes["Variable_List"]).items()},
            **{name: attributes[key] for name, key in of_subjob.items() if key in attributes},
            **dict.fromkeys(("HOME", "PBS_JOBDIR"), str(self._database.workdir)),
            **dict.fromkeys(("USER", "LOGNAME"), job.owner),
            **dict.fromkeys(("OMP_NUM_THREADS", "NCPUS"), threads),
            "SHELL": _shell(job),
            "TMPDIR": str(scratch),
            "PBS_CONF_FILE": str(self._machine.conf_file),
            "PBS_JOBID": job.id,
            "PBS_JOBNAME": attributes["Job_Name"],
            "PBS_QUEUE": attributes["queue"],
            "PBS_NODEFILE": str(self.file("aux", job)),
            "PBS_NODENUM": "0",
            "PBS_TASKNUM": "1",
            "PBS_ENVIRONMENT": "PBS_INTERACTIVE" if is_interactive else "PBS_BATCH",
            **({} if is_interactive else {"ENVIRONMENT": "BATCH"}),
        }

    def launch(self, job: Record, environment: Dict[str, str], runs_script: bool) -> int:
        """Gives the process. `outcome` then has what its hooks did."""
        if runs_script:
            _check_streams(job)
            self.file("aux", job, ".SC").write_text(job.script)
        return self._in_child(lambda: self._become_job(job, environment, runs_script))

    def outcome(self, job: Record) -> Optional[Outcome]:
        """Only once, when the launch hooks have run."""
        path = self.file("aux", job, ".launched")
        if not path.exists():
            return None
        outcome = Outcome(**json.loads(path.read_text()))
        path.unlink()
        return outcome

    def _become_job(self, job: Record, environment: Dict[str, str], runs_script: bool) -> None:
        """As in PBS, this process is the parent of the launch hooks."""
        os.setsid()
        (ours, theirs) = os.pipe()
        child = self._in_child(lambda: self._run_hooks(job, environment, theirs))
        os.close(theirs)
        with os.fdopen(ours) as pipe:
            final = json.loads(pipe.read() or "null")
        os.waitpid(child, 0)
        if not runs_script or final is None:
            return
        os.chdir(str(self._database.workdir))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        joined = {"oe": ".OU", "eo": ".ER"}.get(job.attributes.get("Join_Path", ""))
        for stream, suffix in ((1, ".OU"), (2, ".ER")):
            path = self.file("spool", job, joined or suffix)
            os.dup2(os.open(str(path), os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
        script = str(self.file("aux", job, ".SC"))
        interpreter = job.script[2:].partition("\n")[0].split(None, 1) if job.script.startswith("#!") else [_shell(job)]
        _real_execve(interpreter[0], [*map(str.strip, interpreter), script], final)

    def _run_hooks(self, job: Record, environment: Dict[str, str], pipe: int) -> None:
        job.change({"session_id": str(os.getppid())})
        given = values.pbs_env(environment, generic=True)
        event = self._events.job_event("execjob_launch", job, progname=_shell(job), argv=[], env=given)
        outcome = self._events.fire(event)
        if event.argv or event.progname != _shell(job):
            raise NotModelled("a launch hook that changes progname or argv")
        draft = self.file("aux", job, ".launching")
        draft.write_text(json.dumps(attr.asdict(outcome)))
        draft.replace(self.file("aux", job, ".launched"))
        final = {name: str(value) for name, value in event.env.items() if value is not None}
        with os.fdopen(pipe, "w") as file:
            json.dump(final if outcome.accepted else None, file)

    def _in_child(self, work: Callable[[], None]) -> int:
        pid = os.fork()
        if pid == 0:
            self._finish(work)
        return pid

    def _finish(self, work: Callable[[], None]) -> NoReturn:
        """A child must never return into the tests."""
        try:
            work()
        except NotModelled as error:
            self._machine.mark(error.args[0])
        except Exception as error:
            self._machine.mark(f"a launch that ends in {error!r}")
        finally:
            real_exit(1 if sys.exc_info()[0] else 0)


def _shell(job: Record) -> str:
    return job.attributes.get("Shell_Path_List", _SHELL).partition(",")[0].partition("@")[0]


def _check_streams(job: Record) -> None:
    for name, usual in (("Keep_Files", "n"), ("Remove_Files", "n"), ("sandbox", "home")):
        if job.attributes.get(name, usual).lower() != usual:
            raise NotModelled(f"where the output of a script goes with {name} = {job.attributes[name]}")
