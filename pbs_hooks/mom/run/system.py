"""Processes, signals and variables, with the interpreter's built-in modules alone.

`subprocess`, `signal` and `socket` together take longer to import than a step takes to start.
"""

import fcntl
import os
import sys
from typing import Any, Callable, Dict, Mapping, NoReturn, Optional, Sequence

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal

    socket: Any
else:
    import _signal as signal
    import _socket as socket

__all__ = ["signal", "socket"]

Environment = Dict[bytes, bytes]

# The command passes these on to its ranks. PBS sends them to all of a job's processes, so our helpers ignore them.
PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_IGNORED_BY_US = (*PASSED_ON, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTTIN)
_NOT_EXECUTED = 126


def own_environment() -> Environment:
    """Give the variables with which this process began. Python itself may have added to `os.environ`."""
    with open("/proc/self/environ", "rb") as file:
        return read_environment(file.read())


def read_environment(block: bytes) -> Environment:
    """Read variables in the form that /proc/PID/environ has."""
    pairs = (entry.partition(b"=") for entry in block.split(b"\0"))
    return {name: value for name, _, value in pairs if name}


def find_program(name: bytes, environment: Mapping[bytes, bytes]) -> Optional[bytes]:
    """Find a program as the wrapper does: on the PATH, and then in the working folder."""
    folders = [*environment.get(b"PATH", b"").split(b":"), b"."]
    paths = [name] if b"/" in name else [os.path.join(folder or b".", name) for folder in folders]
    return next(filter(is_program, paths), None)


def is_program(path: bytes) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def spawn(
    argv: Sequence[bytes],
    environment: Mapping[bytes, bytes],
    files: Mapping[int, int],
    prepare: Optional[Callable[[], None]] = None,
) -> int:
    """Start a program in a process group of its own, and give its process id.

    `files` has our descriptor for each of the program's. `prepare` runs in the new process first.
    """
    # The child ignores signals as we do until it has reset them. One that is blocked meanwhile is kept for it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
    pid = os.fork()
    if pid == 0:
        _become(argv, environment, files, prepare)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:  # noqa: SIM105
        # The child does this too. Whichever is first, the group is there before anybody signals it.
        os.setpgid(pid, pid)
    except OSError:
        pass
    return pid


def _become(
    argv: Sequence[bytes],
    environment: Mapping[bytes, bytes],
    files: Mapping[int, int],
    prepare: Optional[Callable[[], None]],
) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        for number in _IGNORED_BY_US:
            signal.signal(number, signal.SIG_DFL)
        # Copies above all the wanted numbers keep one from taking the place of another.
        copies = {wanted: fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, max(files) + 1) for wanted, ours in files.items()}
        for wanted, copy in copies.items():
            os.dup2(copy, wanted)
        if prepare:
            prepare()
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.execve(argv[0], list(argv), environment)
    except (OSError, ValueError) as error:
        say(f"cannot start {os.fsdecode(argv[0])}: {error}")
    finally:
        os._exit(_NOT_EXECUTED)


def ignore_signals() -> None:
    """Ignore the signals that the command passes on to its ranks."""
    for number in PASSED_ON:
        signal.signal(number, signal.SIG_IGN)


def signal_group(leader: int, number: int) -> bool:
    """Send a signal to a process group, and say whether it had a process that we may signal."""
    try:
        os.killpg(leader, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def exit_status(wait_status: int) -> int:
    """Give a process's exit status as a shell shows it, which is 128 and the signal's number if one has killed it."""
    return 128 + os.WTERMSIG(wait_status) if os.WIFSIGNALED(wait_status) else os.WEXITSTATUS(wait_status)


def how_it_ended(wait_status: int) -> str:
    """Say in words how a process has ended, as in "was killed by SIGSEGV (11)"."""
    if not os.WIFSIGNALED(wait_status):
        return f"exited with status {os.WEXITSTATUS(wait_status)}"
    number = os.WTERMSIG(wait_status)
    names = [name for name in dir(signal) if name.startswith("SIG") and "_" not in name]
    name = next((name for name in names if getattr(signal, name) == number), "a signal")
    return f"was killed by {name} ({number})"


def say(text: str) -> None:
    """Write one line of ours to the error output, if anybody still reads that."""
    try:  # noqa: SIM105
        os.write(2, f"nodefilter: {text}\n".encode(sys.getfilesystemencoding(), "backslashreplace"))
    except OSError:
        pass
