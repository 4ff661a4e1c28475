"""A supervisor's part in a step under an MPI: it runs the launcher or its daemons, and serves their stubs."""

import os
import pwd
from typing import Callable, Dict, List, Mapping, Sequence

from .channel import Channel
from .errors import LAUNCH_FAILED
from .loop import Loop
from .mpi import family_named
from .orders import Orders
from .streams import Lines, Output
from .stubs import Request, Stub, StubSocket
from .system import Environment, exit_status, spawn

# With these, Open MPI would start each stub through the wrapper.
_HIDDEN = (b"OMPI_MCA_orte_fork_agent", b"PRTE_MCA_odls_base_exec_agent")


class LocalLauncher:
    """`start_rank` takes a rank's number, its stub and its request, and says whether the rank belongs on this host."""

    def __init__(
        self,
        loop: Loop,
        channel: Channel,
        output: Output,
        orders: Orders,
        folder: str,
        environment: Environment,
        start_rank: Callable[[int, Stub, Request], bool],
    ) -> None:
        self._loop = loop
        self._channel = channel
        self._output = output
        self._orders = orders
        self._family = family_named(orders.mpi)
        self._folder = folder
        hidden = (*_HIDDEN, *self._family.hidden)
        self._environment = {name: value for name, value in environment.items() if name not in hidden}
        self._environment.update(self._family.variables)
        self._start_rank = start_rank
        self._remote_shells: Dict[int, Stub] = {}
        self._socket = StubSocket(loop, f"{folder}/steps", orders.step, self._serve)
        self.files = [self._socket.path]

    def start(self) -> None:
        """Start mpiexec, if this is the host of rank 0."""
        hosts = self._orders.hosts_of_ranks
        if hosts:
            hostfile = f"{self._folder}/steps/{self._orders.step}.hosts"
            self.files.append(hostfile)
            with open(hostfile, "w", encoding="utf-8") as file:
                file.write(self._family.hostfile(hosts))
            words = self._family.command(self._orders.mpiexec, hostfile, len(hosts), self._folder)
            self._run(words, lambda status: self._channel.send("launcher_ended", status))

    def start_daemon(self, asker: str, number: int, command: str) -> None:
        """Run the line that the launcher has given to its remote shell. It has no text of the user's in it."""

        def ended(status: int) -> None:
            self._channel.send("relay", asker, "daemon_ended", number, exit_status(status))

        self._run([*_shell(), command], ended)

    def daemon_ended(self, number: int, status: int) -> None:
        self._remote_shells[number].end_with(status)

    def _run(self, words: Sequence[str], ended: Callable[[int], None]) -> None:
        """What a launcher has to say is no output of the program's, so it all goes to the error output."""
        pipe = self._output.open_pipe(2, Lines(b"", is_alone=False))
        # A supervisor's own input is /dev/null.
        self._loop.when_ended(spawn(list(map(os.fsencode, words)), self._environment, {1: pipe, 2: pipe}), ended)
        os.close(pipe)

    def _serve(self, stub: Stub, request: Request) -> None:
        if request.arguments:
            self._serve_remote_shell(stub, request.arguments)
        else:
            self._serve_rank(stub, request)

    def _serve_rank(self, stub: Stub, request: Request) -> None:
        text = request.environment.get(self._family.rank_variable, b"")
        if not text.isdigit() or not self._start_rank(int(text), stub, request):
            fault = f"{self._orders.mpiexec} has put a rank on another host than it was told to."
            self._channel.send("fault", fault, LAUNCH_FAILED)

    def _serve_remote_shell(self, stub: Stub, arguments: List[str]) -> None:
        number = len(self._remote_shells)
        self._remote_shells[number] = stub
        self._channel.send("daemon_wanted", number, arguments)

    def handlers(self) -> Mapping[str, Callable[..., None]]:
        return {"start_daemon": self.start_daemon, "daemon_ended": self.daemon_ended}


def _shell() -> List[str]:
    """Open MPI writes its line for the user's login shell."""
    try:
        login_shell = pwd.getpwuid(os.getuid()).pw_shell
    except KeyError:
        login_shell = ""
    return [login_shell, "-f", "-c"] if login_shell.endswith("csh") else ["/bin/sh", "-c"]
