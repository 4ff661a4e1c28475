"""Routes `subprocess` calls of PBS's commands to the stand-in, so that none can reach a real server."""

import io
import os
import subprocess
from typing import Any, Callable, List, Mapping, Optional, Sequence, Tuple

from ..backend import Result
from ..errors import NotModelled
from ..names import ROOT_USER

_POPEN = subprocess.Popen
_PREFIXES = ("pbs_", "pbsnodes", "pbsdsh")
_COMMANDS = (
    "qalter qdel qdisable qenable qhold qmgr qmove qmsg qorder qrerun qrls qrun qselect qsig qstart qstat qstop qsub"
)

Run = Callable[[Sequence[str], str, Mapping[str, str]], Result]


def _is_pbs(word: object) -> bool:
    name = os.path.basename(str(word))
    return name in _COMMANDS.split() or name.startswith(_PREFIXES)


def as_user(argv: Sequence[str]) -> Tuple[str, Sequence[str]]:
    """The user and the command of `runuser -u USER -- COMMAND`. Any other is root's."""
    if list(argv[:2]) == ["runuser", "-u"] and list(argv[3:4]) == ["--"]:
        return argv[2], argv[4:]
    return ROOT_USER, argv


class _Process:
    """The command runs when its input is complete."""

    def __init__(self, run: Run, argv: Sequence[str], options: Mapping[str, Any]) -> None:
        self.args = argv
        self.pid = 0
        self.returncode: Optional[int] = None
        self._run = run
        self._options = options
        self._is_text = any(options.get(key) for key in ("encoding", "errors", "text", "universal_newlines"))
        if options.get("stdin") != subprocess.PIPE:
            self._finish("")

    def _finish(self, given: str) -> None:
        done = self._run(list(map(str, self.args)), given, self._options.get("env") or os.environ)
        merged = self._options.get("stderr") == subprocess.STDOUT
        self.returncode = done.returncode
        self.stdout = self._stream("stdout", done.stdout + done.stderr * merged)
        self.stderr = self._stream("stderr", done.stderr)

    def _stream(self, name: str, text: str) -> Any:
        if self._options.get(name) != subprocess.PIPE:
            return None
        return io.StringIO(text) if self._is_text else io.BytesIO(text.encode())

    def communicate(self, input: Any = None, timeout: Any = None) -> Tuple[Any, Any]:
        if self.returncode is None:
            self._finish(input.decode() if isinstance(input, bytes) else input or "")
        return self.stdout and self.stdout.read(), self.stderr and self.stderr.read()

    def wait(self, timeout: Any = None) -> Optional[int]:
        return self.returncode

    poll = kill = wait

    def __enter__(self) -> "_Process":
        return self

    def __exit__(self, *_: object) -> None:
        return None


def routing_popen(run: Run) -> Callable[..., Any]:
    def popen(args: Any, *more: Any, **options: Any) -> Any:
        words: List[Any] = [args] if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        if options.get("shell") and any(map(_is_pbs, str(words[0]).split())):
            raise NotModelled("a PBS command inside a shell")
        _, command = as_user(words)
        return _Process(run, words, options) if _is_pbs(command[0]) else _POPEN(args, *more, **options)

    return popen
