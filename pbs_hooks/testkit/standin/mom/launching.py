"""The processes of a job, which are its script and its tasks: their environment and their launch hooks."""

import contextlib
import json
import os
import shlex
import signal
from typing import Callable, Dict, List, NoReturn, Optional, Sequence

import attr

from ...errors import NotModelled
from .. import texts
from ..api import values
from ..clock import real_sleep
from ..database import Database, Record
from ..hooks.processes import traps_folder
from ..hooks.runner import real_exit
from ..hooks.surroundings import Machine
from . import exits
from .events import Events, Outcome
from .runs import Part, chunk_fields, chunk_hosts, rank_chunks

_real_execve = os.execve
_SHELL = "/bin/sh"
_OF_A_SUBJOB = {"PBS_ARRAY_ID": "array_id", "PBS_ARRAY_INDEX": "array_index"}


@attr.frozen
class Program:
    """What a launch hook gets, and may change. The job's script has no `argv`."""

    progname: str
    argv: List[str]
    env: Dict[str, str]

    def differs_from(self, other: "Program") -> bool:
        return (self.progname, self.argv) != (other.progname, other.argv)


class Launcher:
    """Starts the processes of jobs on this machine."""

    def __init__(self, database: Database, events: Events, machine: Machine, runs_scripts: bool) -> None:
        self._database = database
        self._events = events
        self._machine = machine
        self._runs_scripts = runs_scripts

    def write_node_file(self, part: Part) -> None:
        """Replace the node file in one step, as the job's script may be reading it."""
        hosts = chunk_hosts(self._database, part.job.attributes["exec_vnode"])
        node_file = part.file("aux")
        draft = node_file.with_name(node_file.name + ".draft")
        draft.write_text("".join(hosts[chunk].name + "\n" for chunk in rank_chunks(part.job)))
        draft.replace(node_file)

    def script_of(self, part: Part) -> Program:
        job = part.job
        login = {"SHELL": _shell(job), "USER": job.owner, "LOGNAME": job.owner, "PBS_TASKNUM": "1"}
        return Program(_shell(job), [], {**self._environment(part, 0), **login})

    def task_of(self, part: Part, node: int, argv: Sequence[str]) -> Program:
        """Return the program, the arguments and the environment of a new task.

        `node` is the number of a line of the node file.
        """
        number = (part.run.parts.index(part) << 29) + part.tasks_started + 1
        return Program(argv[0], list(argv), {**self._environment(part, node), "PBS_TASKNUM": f"{number:08X}"})

    def _environment(self, part: Part, node: int) -> Dict[str, str]:
        job = part.job
        attributes = job.attributes
        chunk = chunk_fields(job.schedselect)[rank_chunks(job)[node]]
        is_interactive = "interactive" in attributes
        return {
            "PATH": f"{part.host.home / 'bin'}:{traps_folder(self._machine)}:{os.defpath}",
            **{name: texts.unescaped(value) for name, value in texts.variables(part.variables).items()},
            **{name: attributes[key] for name, key in _OF_A_SUBJOB.items() if key in attributes},
            **dict.fromkeys(("HOME", "PBS_JOBDIR"), str(self._database.workdir)),
            **dict.fromkeys(("OMP_NUM_THREADS", "NCPUS"), chunk.get("ompthreads", chunk.get("ncpus", "1"))),
            "TMPDIR": str(part.tmpdir),
            "PBS_CONF_FILE": str(part.host.conf_file),
            "PBS_JOBID": job.id,
            "PBS_JOBNAME": attributes["Job_Name"],
            "PBS_QUEUE": attributes["queue"],
            "PBS_NODEFILE": str(part.file("aux")),
            "PBS_NODENUM": str(part.run.parts.index(part)),
            "PBS_ENVIRONMENT": "PBS_INTERACTIVE" if is_interactive else "PBS_BATCH",
            **({} if is_interactive else {"ENVIRONMENT": "BATCH"}),
        }

    def launch(self, part: Part, program: Program, is_simulated: bool = False) -> int:
        """Start a process that runs the launch hooks and then the program, and return its process id.

        `outcome` then has what its hooks did. A simulated process ends after them, unless they give it another program.
        """
        if not is_simulated:
            _check_streams(part.job)
            _supply_hostname(part)
        return self._in_child(lambda: self._become(part, program, is_simulated))

    def outcome(self, part: Part, pid: int) -> Optional[Outcome]:
        """Apply the changes of a process's launch hooks and return their outcome, or None if they have not yet run.

        The outcome is given only once.
        """
        self._machine.check_mark()
        path = part.file("spool", f".{pid}.launched")
        if not path.exists():
            return None
        outcome = Outcome(**json.loads(path.read_text()))
        path.unlink()
        self._events.apply(outcome, part.host, [part])
        return outcome

    def await_outcome(self, part: Part, pid: int) -> Optional[Outcome]:
        """Wait for the outcome of a process's launch hooks, or return None if the process has ended without one.

        The process is not reaped.
        """
        while True:
            has_ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            outcome = self.outcome(part, pid)
            if outcome or has_ended:
                return outcome
            real_sleep(0.002)

    def _become(self, part: Part, program: Program, is_simulated: bool) -> None:
        """Run the launch hooks in a child, and then replace this process with the program that they have accepted.

        As in PBS, this process is the parent of the launch hooks.
        """
        os.setsid()
        (ours, theirs) = os.pipe()
        child = self._in_child(lambda: self._run_hooks(part, program, theirs))
        os.close(theirs)
        with os.fdopen(ours) as pipe:
            accepted = json.loads(pipe.read() or "null")
        os.waitpid(child, 0)
        if accepted is None:
            return
        final = Program(**accepted)
        if not is_simulated or (self._runs_scripts and final.differs_from(program)):
            self._open_streams(part)
            _execute(part, program, final)

    def _open_streams(self, part: Part) -> None:
        """Set this process's working directory and standard streams to the job's.

        What a task prints goes to the job's own files, on its first host.
        """
        os.chdir(str(self._database.workdir))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        joined = {"oe": ".OU", "eo": ".ER"}.get(part.job.attributes.get("Join_Path", ""))
        for stream, suffix in ((1, ".OU"), (2, ".ER")):
            path = part.run.first.file("spool", joined or suffix)
            os.dup2(os.open(str(path), os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)

    def _run_hooks(self, part: Part, program: Program, pipe: int) -> None:
        if not program.argv:
            part.job.change({"session_id": str(os.getppid())})
        given = values.pbs_env(program.env, generic=True)
        event = self._events.job_event(
            "execjob_launch", part, progname=program.progname, argv=[*program.argv], env=given
        )
        outcome = self._events.fire(event)
        if outcome.pruned:  # The script must find the new node file.
            part.job.change(outcome.pruned)
            self.write_node_file(part)
        environment = {name: str(value) for name, value in event.env.items() if value is not None}
        final = Program(str(event.progname), list(map(str, event.argv)), environment)
        outcome.has_other_program = self._runs_scripts and final.differs_from(program)
        draft = part.file("spool", f".{os.getppid()}.launching")
        draft.write_text(json.dumps(attr.asdict(outcome)))
        draft.replace(draft.with_suffix(".launched"))
        with os.fdopen(pipe, "w") as file:
            json.dump(attr.asdict(final) if outcome.accepted else None, file)

    def _in_child(self, work: Callable[[], None]) -> int:
        pid = os.fork()
        if pid == 0:
            self._finish(work)
        return pid

    def _finish(self, work: Callable[[], None]) -> NoReturn:
        """Do the work of a forked child, and then exit whatever happens. A child must never return into the tests."""
        status = 1
        try:
            work()
            status = 0
        except NotModelled as error:
            self._machine.mark(error.args[0])
        except Exception as error:
            self._machine.mark(f"a launch that ends in {error!r}")
        finally:
            real_exit(status)


@attr.frozen
class Exit:
    """How a process has ended."""

    status: int
    cpu_seconds: float
    kilobytes: int


def reap(pid: int, kills: bool = False) -> Optional[Exit]:
    """Collect a process that has ended and return how it ended, or None while it runs.

    With `kills`, kill it first. What it has started ends with it.
    """
    if kills:
        os.kill(pid, signal.SIGKILL)
    ended, status, usage = os.wait4(pid, 0 if kills else os.WNOHANG)
    if not ended:
        return None
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else 256 + os.WTERMSIG(status)
    return Exit(code, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)


def _execute(part: Part, asked: Program, final: Program) -> None:
    job = part.job
    progname = final.progname
    argv = final.argv or [progname]
    if not asked.argv:
        script = part.file("mom_priv/jobs", ".SC")
        script.write_text(job.script)
        script.chmod(0o700)
        if final.differs_from(asked):
            _give_as_input(f"{script}\n")  # That is how PBS tells the job's shell what to run.
        else:
            line = job.script[2:].partition("\n")[0] if job.script.startswith("#!") else progname
            argv = [*map(str.strip, line.split(None, 1)), str(script)]
            progname = argv[0]
    folders = [""] if "/" in progname else os.get_exec_path(final.env)
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):
            _real_execve(os.path.join(folder, progname), argv, final.env)
    what = progname if asked.argv else f"pbs_mom, exec of {asked.progname} failed with error"
    os.write(2, f"{what}: No such file or directory\n".encode())
    real_exit(exits.NOT_EXECUTED)


def _give_as_input(text: str) -> None:
    (reading, writing) = os.pipe()
    os.write(writing, text.encode())
    os.close(writing)
    os.dup2(reading, 0)


def _supply_hostname(part: Part) -> None:
    """Give the host a `hostname` command.

    A launcher hands the first host's PATH to ranks on other hosts. So the command does not print the name of the host
    that has it, but that of the host whose pbs.conf the caller has.
    """
    path = part.host.home / "bin" / "hostname"
    if not path.exists():
        (part.host.conf_file.parent / "hostname").write_text(part.host.name + "\n")
        path.parent.mkdir()
        own_conf = shlex.quote(str(part.host.conf_file))
        path.write_text(f'#!/bin/sh\nconf=${{PBS_CONF_FILE:-{own_conf}}}\nexec /bin/cat "${{conf%/*}}/hostname"\n')
        path.chmod(0o755)


def _shell(job: Record) -> str:
    return job.attributes.get("Shell_Path_List", _SHELL).partition(",")[0].partition("@")[0]


def _check_streams(job: Record) -> None:
    for name, usual in (("Keep_Files", "n"), ("Remove_Files", "n"), ("sandbox", "home")):
        if job.attributes.get(name, usual).lower() != usual:
            raise NotModelled(f"where the output of a script goes with {name} = {job.attributes[name]}")
