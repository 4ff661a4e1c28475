"""The processes that hooks and tests start. PBS's commands go to the stand-in, so that none reaches a real server."""

import io
import itertools
import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any, Callable, Dict, List, Mapping, Optional, Sequence, Tuple
from unittest import mock

from ...backend import Result
from ...errors import NotModelled
from ...names import ROOT_USER
from ...names import words as word_set
from ..api.scope import Scope
from ..hosts import Host
from .surroundings import Machine

_POPEN = subprocess.Popen
COMMANDS = word_set(
    "qalter qdel qdisable qenable qhold qmgr qmove qmsg qorder qrerun qrls qrun qselect qsig qstart qstat qstop "
    "qsub qterm pbsnodes pbsdsh pbs_rsub pbs_rdel pbs_rstat pbs_ralter pbs_release_nodes pbs_attach pbs_tmrsh "
    "printjob tracejob"
)
_PROGRAMS = ("pbs_python", "pbs_mom", "pbs_server", "pbs_sched", "pbs_comm", "pbs_iff")
# These run a command that is among their arguments.
_WRAPPERS = ("sh", "bash", "dash", "env", "sudo", "su", "runuser", "ssh", "timeout", "nohup", "nice", "xargs")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_OPERATOR = re.compile(r"[;&|<>()\n]")
_DISCARD = re.compile(r"\s+(?:[12&]?>\s*/dev/null|2>&1)(?=\s|$)")

Run = Callable[[Sequence[str], str, Mapping[str, str]], Result]


def is_pbs(word: str) -> bool:
    """Say whether a word of a command line names one of PBS's programs."""
    return os.path.basename(word) in (*COMMANDS, *_PROGRAMS)


def _mentions_pbs(text: str) -> bool:
    return any(os.path.basename(word) in COMMANDS for word in re.findall(r"[\w./-]+", text))


def plain_words(line: str) -> Optional[List[str]]:
    """Split a line of shell into its words, or return None if a shell would do more than split it."""
    if "$" in line or "`" in line or _OPERATOR.search(_QUOTED.sub("", line.strip())):
        return None
    try:
        return shlex.split(line)
    except ValueError:
        return None


def assignments_of(words: List[str]) -> Tuple[Dict[str, str], List[str]]:
    """Split the words of a command line into the variables that are set before the command, and the command."""
    given = list(itertools.takewhile(re.compile(r"\w+=").match, words))
    return {name: value for name, _, value in (word.partition("=") for word in given)}, words[len(given) :]


def as_user(argv: Sequence[str]) -> Tuple[str, Sequence[str]]:
    """Return the user and the command of `runuser -u USER -- COMMAND`. Any other command line is root's."""
    if list(argv[:2]) == ["runuser", "-u"] and list(argv[3:4]) == ["--"]:
        return argv[2], argv[4:]
    return ROOT_USER, argv


def _refuse_other_ids(*_: int) -> None:
    raise NotModelled("a PBS command whose user is changed other than with os.setuid")


def make_traps(machine: Machine) -> None:
    """Fills PBS_EXEC with commands that only say that they were run. A script that a hook or a job runs finds these."""
    folder = traps_folder(machine)
    folder.mkdir(parents=True)
    trap = folder / ".trap"
    trap.write_text(f"#!/bin/sh\n{machine.mark_command}\nexit 1\n")
    trap.chmod(0o755)
    for name in COMMANDS:
        (folder / name).symlink_to(trap.name)


def traps_folder(machine: Machine) -> Path:
    """Give the folder of the scripts that catch a call of a PBS command by another process."""
    return machine.exec_folder / "bin"


class Processes:
    """Takes the place of the functions that start processes. `event` gives the event whose hook is running, if any."""

    def __init__(self, machine: Machine, run: Run, event: Callable[[], Optional[Scope]]) -> None:
        self._machine = machine
        self._run = run
        self._event = event
        self._of_hooks: List["subprocess.Popen[Any]"] = []

    def is_any_running(self) -> bool:
        self._of_hooks = [process for process in self._of_hooks if process.poll() is None]
        return bool(self._of_hooks)

    def popen(self, args: Any, *more: Any, **options: Any) -> Any:
        """Start a process in place of `subprocess.Popen`, but hand a PBS command to the stand-in."""
        words = list(map(os.fsdecode, [args] if isinstance(args, (str, bytes, os.PathLike)) else args))
        command = self._pbs_command(words, bool(options.get("shell")))
        if command:
            self._check_path(as_user(command)[1][0], options.get("env") or os.environ)
            user = self._user_after(options.get("preexec_fn"))
            return _Process(self._run, ["runuser", "-u", user, "--", *command] if user else command, options)
        event = self._event()
        if not event:
            return _POPEN(args, *more, **options)
        options["env"] = self._fenced(options.get("env") or os.environ, event.host)
        self._of_hooks.append(
            _POPEN(self._faked(words, bool(options.get("shell"))) if event.on_mom else words, *more, **options)
        )
        return self._of_hooks[-1]

    def _user_after(self, preexec_fn: Optional[Callable[[], object]]) -> Optional[str]:
        """Return the user that `preexec_fn` would make a child become, or None if it sets none.

        There is no child for a PBS command, so the calls of `os.setuid` and its kin must only be noted.
        """
        if preexec_fn is None:
            return None
        calls: Dict[str, Any] = {
            name: mock.Mock() for name in ("setuid", "setgid", "setgroups", "initgroups", "setsid", "chdir")
        }
        refused = ("seteuid", "setreuid", "setresuid", "setegid", "setregid", "setresgid")
        calls.update(dict.fromkeys(refused, _refuse_other_ids))
        with mock.patch.multiple(os, **calls):
            preexec_fn()
        asked = calls["setuid"].call_args
        return self._machine.account_with_number(*asked[0]).pw_name if asked else None

    def system(self, line: str) -> int:
        """Run a line of shell in place of `os.system`, and return its wait status."""
        status: int = self.popen(line, shell=True).wait()  # noqa: S604
        return status << 8 if status >= 0 else -status

    def _pbs_command(self, words: List[str], in_shell: bool) -> Optional[List[str]]:
        if in_shell and _mentions_pbs(words[0]):
            plain = plain_words(_DISCARD.sub("", words[0]).strip())
            if not plain or not is_pbs(plain[0]):
                raise NotModelled(f"a PBS command as a part of a line of shell: {words[0]}")
            return plain
        if not in_shell and is_pbs(as_user(words)[1][0]):
            return words
        # The arguments of pbs_python are a program's text. PBS_EXEC has none here, so that is never run.
        wrapped = itertools.takewhile(lambda word: os.path.basename(word) != "pbs_python", words[1:])
        if self._event() and os.path.basename(words[0]) in _WRAPPERS and any(map(_mentions_pbs, wrapped)):
            raise NotModelled(f"a PBS command that is run through {words[0]}")
        return None

    def _check_path(self, program: str, environment: Mapping[str, str]) -> None:
        event = self._event()
        if event and "/" not in program and environment.get("PATH") == self._machine.path(event.on_mom):
            raise NotModelled(
                f"whether {program} is on a hook's PATH, which PBS takes from pbs_environment. "
                "A hook finds it in pbs.pbs_conf['PBS_EXEC'] + '/bin'"
            )

    def _fenced(self, environment: Mapping[str, str], host: Host) -> Dict[str, str]:
        """Return the environment for a process that a hook starts, changed to keep it from any real server.

        Whatever the process runs in turn finds the traps, or else no server.
        """
        path = f"{traps_folder(self._machine)}:{environment.get('PATH', os.defpath)}"
        fenced = {name: value for name, value in environment.items() if name not in host.conf}
        return {**fenced, "PATH": path, "PBS_CONF_FILE": str(host.conf_file)}

    def _faked(self, words: List[str], in_shell: bool) -> List[str]:
        """Return a command line with the fake's file in place of each absolute path that the test has faked.

        A fake that has only a name is found through the PATH.
        """
        first = words[0]
        for name, path in self._machine.fakes.items():
            if os.path.isabs(name) and in_shell:
                first = str(path).join(re.split(rf"(?<![\w./-]){re.escape(name)}(?![\w./-])", first))
            elif os.path.isabs(name) and first == name:
                first = str(path)
        return [first, *words[1:]]


class _Process:
    """What `subprocess.Popen` gives for a PBS command. The command runs when its input is complete."""

    def __init__(self, run: Run, argv: Sequence[str], options: Mapping[str, Any]) -> None:
        self.args = argv
        self.pid = 0
        self.returncode: Optional[int] = None
        self._run = run
        self._options = options
        self._is_text = any(options.get(key) for key in ("encoding", "errors", "text", "universal_newlines"))
        source = options.get("stdin")
        if source != subprocess.PIPE:
            self._finish(source.read() if hasattr(source, "read") else "")  # type: ignore[union-attr]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else NotModelled(f"Popen.{name} of a PBS command")

    def _finish(self, given: Any) -> None:
        text = given.decode() if isinstance(given, bytes) else given or ""
        done = self._run(self.args, text, self._options.get("env") or os.environ)
        merged = self._options.get("stderr") == subprocess.STDOUT
        self.returncode = done.returncode
        self.stdout = self._stream("stdout", done.stdout + done.stderr * merged)
        self.stderr = self._stream("stderr", done.stderr)

    def _stream(self, name: str, text: str) -> Any:
        target = self._options.get(name)
        if target == subprocess.PIPE:
            return io.StringIO(text) if self._is_text else io.BytesIO(text.encode())
        if target not in (None, subprocess.DEVNULL, subprocess.STDOUT):
            os.write(target if isinstance(target, int) else target.fileno(), text.encode())
        return None

    def communicate(self, input: Any = None, timeout: Any = None) -> Tuple[Any, Any]:
        if self.returncode is None:
            self._finish(input)
        return self.stdout and self.stdout.read(), self.stderr and self.stderr.read()

    def wait(self, timeout: Any = None) -> Optional[int]:
        return self.returncode

    poll = kill = terminate = wait

    def __enter__(self) -> "_Process":
        return self

    def __exit__(self, *_: object) -> None:
        return None
