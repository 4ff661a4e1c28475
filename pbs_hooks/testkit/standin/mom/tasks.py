"""pbsdsh, pbs_tmrsh and pbs_attach, with which a job starts tasks on its hosts.

Each is a few lines of shell that leave a request in a folder and wait for the reply. The tasks are children of the
tests' own process, which has the hooks.
"""

import getopt
import os
import shlex
from pathlib import Path
from typing import Callable, Dict, Generator, Iterator, List, Optional, Sequence, Tuple

from ...backend import Result
from ...errors import NotModelled
from .. import logs
from ..database import Database
from ..hooks.children import unfinished
from .events import Events
from .launching import Launcher, reap
from .runs import Part, Run, chunk_hosts, rank_chunks

COMMANDS = ("pbsdsh", "pbs_tmrsh", "pbs_attach")
_CLIENT = """\
#!/bin/sh
request={folder}/$$
printf '%s\\0' "$PBS_JOBID" "$PBS_CONF_FILE" "${{0##*/}}" "$@" > "$request.draft"
/bin/mv "$request.draft" "$request.asked"
until [ -e "$request.reply" ]; do [ -d {folder} ] || exit 1; /bin/sleep 0.02; done
reply=$(/bin/cat "$request.reply"); /bin/rm "$request.reply"
eval "$reply"
"""
_NOT_SPAWNED = "error 15010 on spawn\n"

# The exit status of each task, or None if its launch hooks have rejected it.
Statuses = Generator[None, None, List[Optional[int]]]
Reply = Generator[None, None, Result]


class Tasks:
    """Serves the three commands. `find_run` gives the run of the job with an id, if that is running."""

    def __init__(
        self, database: Database, events: Events, launcher: Launcher, find_run: Callable[[str], Optional[Run]]
    ) -> None:
        self._database = database
        self._events = events
        self._launcher = launcher
        self._find_run = find_run
        self._folder = database.home / "tasks"
        self._serving: List[Iterator[None]] = []
        self._processes: Dict[int, Part] = {}

    def supply(self, commands: Path) -> None:
        """Put our pbsdsh, pbs_tmrsh and pbs_attach into the folder `commands`, unless that has been done."""
        if not self._folder.exists():
            self._folder.mkdir()
            for name in COMMANDS:
                (commands / name).unlink()
                (commands / name).write_text(_CLIENT.format(folder=shlex.quote(str(self._folder))))
                (commands / name).chmod(0o755)

    def go_on(self) -> None:
        for path in sorted(self._folder.glob("*.asked")):
            job, conf_file, command, *arguments = os.fsdecode(path.read_bytes()).split("\0")[:-1]
            path.unlink()
            run = self._find_run(job)
            if run is None:
                raise NotModelled(f"{command} outside a job that is running")
            if command == "pbs_attach":
                _reply(path, self._pbs_attach(run, conf_file, int(path.stem), arguments))
                continue
            serve = self._pbsdsh if command == "pbsdsh" else self._pbs_tmrsh
            self._serving.append(_answer(path, serve(run, arguments)))
        self._serving = unfinished(self._serving)

    def kill(self, part: Part) -> None:
        for pid in [pid for pid, own in self._processes.items() if own is part]:
            del self._processes[pid]
            reap(pid, kills=True)

    def _pbsdsh(self, run: Run, arguments: List[str]) -> Reply:
        options, argv = _options("pbsdsh", arguments, "c:n:s")
        size = len(rank_chunks(run.job))
        numbers = [int(options["-n"])] if "-n" in options else range(int(options.get("-c", size)))
        nodes = [number % size for number in numbers]
        statuses = []
        for batch in ([node] for node in nodes) if "-s" in options else [nodes]:
            statuses += yield from self._run(run, batch, argv)
        failures = (f"pbsdsh: task 0x{n:08X} exit status {status}\n" for n, status in enumerate(statuses) if status)
        return Result(0, "".join(failures), _NOT_SPAWNED * statuses.count(None))

    def _pbs_tmrsh(self, run: Run, arguments: List[str]) -> Reply:
        host, *argv = arguments[arguments[0] == "-n" :]
        argv = argv[argv[0] == "-n" :]
        if host.startswith("-") or argv[0].startswith("-"):
            raise NotModelled("an option of pbs_tmrsh other than -n")
        names = [part.host.name for part in self._node_parts(run)]
        if host not in names:
            return Result(255, "", f'pbs_tmrsh: host "{host}" is not a node in job <{run.job.id}>\n')
        (status,) = yield from self._run(run, [names.index(host)], argv)
        if status is None:
            raise NotModelled("a launch hook that rejects a task of pbs_tmrsh")
        return Result(status)

    def _pbs_attach(self, run: Run, conf_file: str, pid: int, arguments: List[str]) -> str:
        """Run the execjob_attach hooks, and return the line of shell with which the process of pbs_attach goes on.

        Even with -s, that process stays in its session.
        """
        options, argv = _options("pbs_attach", arguments, "j:s")
        parts = [part for part in run.parts if str(part.host.conf_file) == conf_file]
        if (
            not parts
            or not argv
            or options.get("-j") != run.job.id
            or os.getsid(pid) not in (run.pid, *self._processes)
        ):
            raise NotModelled("pbs_attach, other than with -j and a command, from a session of that job")
        if not self._events.fire_for("execjob_attach", parts[0], pid=pid).accepted:
            raise NotModelled("an execjob_attach hook that rejects")
        return " ".join(map(shlex.quote, ["exec", *argv]))

    def _node_parts(self, run: Run) -> List[Part]:
        """Return, for each line of the node file, the part of the run that is on that line's host."""
        if run.failed and set(run.failed) & set(chunk_hosts(self._database, run.job.attributes["exec_vnode"])):
            raise NotModelled("a task in a job that still has a host that has failed")
        parts = {part.host: part for part in run.parts}
        hosts = chunk_hosts(self._database, run.job.attributes["exec_vnode"])
        return [parts[hosts[chunk]] for chunk in rank_chunks(run.job)]

    def _run(self, run: Run, nodes: Sequence[int], argv: Sequence[str]) -> Statuses:
        parts = self._node_parts(run)
        pids = [self._start(parts[node], node, argv) for node in nodes]
        statuses = []
        for pid in pids:
            statuses.append((yield from self._await(pid)))
        return statuses

    def _start(self, part: Part, node: int, argv: Sequence[str]) -> int:
        program = self._launcher.task_of(part, node, argv)
        pid = self._launcher.launch(part, program)
        part.tasks_started += 1
        self._processes[pid] = part
        part.host.log(logs.JOB, "Job", part.job.id, f"task {program.env['PBS_TASKNUM']} started, {argv[0]}")
        return pid

    def _await(self, pid: int) -> Generator[None, None, Optional[int]]:
        is_accepted = True
        while pid in self._processes:
            ended = reap(pid)
            part = self._processes.pop(pid) if ended else self._processes[pid]
            outcome = self._launcher.outcome(part, pid)
            if outcome and outcome.wish:
                raise NotModelled(f"job.{outcome.wish} in the launch hook of a task")
            is_accepted &= not outcome or outcome.accepted
            if ended:
                return ended.status if is_accepted else None
            yield
        raise _Killed


class _Killed(Exception):
    """The job has left the task's host."""


def _answer(request: Path, reply: Reply) -> Iterator[None]:
    try:
        done = yield from reply
    except _Killed:
        done = Result(1)
    stdout, stderr = map(shlex.quote, (done.stdout, done.stderr))
    _reply(request, f"printf %s {stdout}; printf %s {stderr} >&2; exit {done.returncode}")


def _reply(request: Path, line: str) -> None:
    draft = request.with_suffix(".draft")
    draft.write_bytes(os.fsencode(line))
    draft.replace(request.with_suffix(".reply"))


def _options(command: str, arguments: List[str], letters: str) -> Tuple[Dict[str, str], List[str]]:
    try:
        given, rest = getopt.getopt(arguments, letters)
    except getopt.GetoptError as error:
        raise NotModelled(f"this use of {command} ({error.msg})") from None
    return dict(given), rest
