"""What an MPI launcher starts in place of a rank, and in place of its remote shell. It is a program of its own.

    stub                    hands the launcher's variables and sockets to this host's supervisor, which starts the rank
    rsh HOST COMMAND...     has the supervisor on that host start the launcher's daemon

Either waits, and ends with the status of what was started for it. It has two names because Open MPI 5 takes the first
word that equals the program for the program. There is one for each rank, so it imports only what is built into Python.
"""

import marshal
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket
else:
    import _signal as signal
    import _socket as socket

_INT_BYTES = 4
_LOST = 1


def main() -> int:
    """Hand the launcher's request to the supervisor, and give the exit status of what that starts for it."""
    # A rank gets these itself, from PBS or from its supervisor. SIGTERM is how a launcher ends a rank.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    with open("/proc/self/environ", "rb") as file:
        environment = file.read()
    with open("/proc/sys/kernel/hostname", "rb") as file:
        host = file.read().strip()
    is_rank = not sys.argv[1:]
    # A launcher names the socket to its process manager in a variable such as PMI_FD.
    named = [int(value) for name, value in posix.environ.items() if name.endswith(b"_FD") and value.isdigit()]
    files = [number for number in named if is_rank and posix.access(f"/proc/self/fd/{number}", posix.F_OK)]
    request = marshal.dumps((sys.argv[1:], environment, files))
    # A socket's path must be short.
    posix.chdir(sys.argv[0].rpartition("/")[0] + "/steps")
    supervisor = socket.socket(socket.AF_UNIX)
    supervisor.connect(posix.environ[b"NF_STEP"] + b".socket." + host)
    rights = b"".join(number.to_bytes(_INT_BYTES, sys.byteorder) for number in files)
    header = len(request).to_bytes(_INT_BYTES, "big")
    supervisor.sendmsg([header], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)] if files else [])
    supervisor.sendall(request)
    for descriptor in files:
        posix.close(descriptor)
    status = supervisor.recv(1)
    return status[0] if status else _LOST


if __name__ == "__main__":
    try:
        posix._exit(main())
    except OSError:
        # The step has ended, and its command says why.
        posix._exit(_LOST)
