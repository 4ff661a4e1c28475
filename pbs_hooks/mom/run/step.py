"""The command's part in a running step: it directs the supervisors, and has the caller's streams and signals."""

import os
import select
from typing import Any, Callable, Dict, List, Optional, Set

from ..allocation import Allocation
from .channel import Channel
from .errors import LAUNCH_FAILED, StepError
from .loop import Loop
from .orders import Orders, Rank, allow_many_files, hosts_in_order
from .streams import PIECE
from .supervisor import Supervisor, detach, kill_processes_of
from .system import PASSED_ON, exit_status, how_it_ended, say, signal, socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .remote import RemoteHosts

# A launcher can hang after a rank has failed. Once it has no rank left, it gets this long to end by itself.
_SECONDS_FOR_LAUNCHER = 5


class Step:
    """`lock` is the step's hold on its slots, which each helper inherits. So they are free only when all have ended."""

    def __init__(
        self, allocation: Allocation, folder: str, orders: Orders, ranks: Dict[str, List[Rank]], lock: int
    ) -> None:
        self._allocation = allocation
        self._folder = folder
        self._orders = orders
        self._ranks = ranks
        self._lock = lock
        self._channels: Dict[str, Channel] = {}
        self._remote: Optional["RemoteHosts"] = None
        self._unready = set(ranks)
        self._unfinished = set(ranks)
        self._ranks_left = orders.size
        self._closed_streams: Set[int] = set()
        self._status = 0
        self._launchers_status = 0
        self._followers: Dict[int, str] = {}
        self._is_finishing = False
        self._is_stopped = False

    def run(self) -> int:
        """Run the step to its end, and give its exit status."""
        allow_many_files()
        here = self._allocation.host
        # This comes first, so that the supervisor inherits nothing of the loop's.
        local = _fork_supervisor(self._folder) if here in self._ranks else None
        self._loop = Loop()
        self._listen_for_signals()
        if local:
            self._loop.when_ended(local[0], self._local_supervisor_ended)
            self._connect(here, local[1])
        others = [host for host in self._ranks if host != here]
        if others:
            self._start_on(others)
        self._loop.run_until(lambda: self._is_over(local[0] if local else 0))
        if self._launchers_status:
            self._blame_for_launcher()
        for status, ending in self._followers.items():
            self._fail(status, ending)
        return self._status

    def _is_over(self, local_supervisor: int) -> bool:
        """A supervisor that has finished has no process left. Its pbs_tmrsh takes 40 ms more only to hear of that."""
        children = self._loop.children()
        return not self._unfinished and not (children if self._is_stopped else local_supervisor in children)

    def _blame_for_launcher(self) -> None:
        """After MPI_Abort, the launcher's status is that of the rank which called it, if that has exited by itself."""
        status = exit_status(self._launchers_status)
        ending = f"{self._orders.mpiexec} on {self._orders.first_host} {how_it_ended(self._launchers_status)}."
        self._fail(status, self._followers.get(status, ending))

    def _listen_for_signals(self) -> None:
        # Reading a terminal from the background then fails, and does not stop us.
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)
        is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        numbers = [number for number in PASSED_ON if number != signal.SIGHUP or not is_under_nohup]
        self._loop.when_signalled(numbers, self._pass_on)

    def _start_on(self, hosts: List[str]) -> None:
        from .remote import RemoteHosts

        self._remote = RemoteHosts(
            self._loop,
            self._allocation,
            self._folder,
            self._orders.environment,
            self._orders.step,
            self._lock,
            self._connect,
            self._abort,
        )
        self._remote.start(hosts)

    def _connect(self, host: str, connection: int) -> None:
        handlers: Dict[str, Callable[..., None]] = {
            "ready": lambda: self._ready(host),
            "fault": lambda message, status: self._abort(StepError(message, status)),
            "output": self._write,
            "input_taken": self._wait_for_input,
            "rank_ended": lambda *ending: self._rank_ended(host, *ending),
            "launcher_ended": self._launcher_ended,
            "daemon_wanted": lambda *request: self._start_daemon(host, *request),
            "relay": lambda target, *message: self._channels[target].send(*message),
            "finished": lambda: self._unfinished.discard(host),
        }
        self._channels[host] = Channel(self._loop, connection, handlers, lambda: self._lost(host))
        orders = self._orders._replace(ranks=self._ranks[host])
        if orders.mpi and host == orders.first_host:
            orders = orders._replace(hosts_of_ranks=hosts_in_order(self._ranks))
        self._channels[host].send("prepare", *orders)

    def _tell_all(self, *message: Any) -> None:
        for channel in self._channels.values():
            channel.send(*message)

    def _ready(self, host: str) -> None:
        self._unready.remove(host)
        if not self._unready:
            self._tell_all("start")
            self._wait_for_input()

    def _start_daemon(self, asker: str, number: int, words: List[str]) -> None:
        """`words` are those of a remote shell: options, a host whose name may be shortened, and a command."""
        for position, word in enumerate(words):
            hosts = [word] if word in self._ranks else [host for host in self._ranks if host.startswith(word + ".")]
            if hosts:
                self._channels[hosts[0]].send("start_daemon", asker, number, " ".join(words[position + 1 :]))
                return
        self._abort(StepError(f"{self._orders.mpiexec} wants a host that is not the step's.", LAUNCH_FAILED))

    def _wait_for_input(self) -> None:
        self._loop.when_readable(0, self._read_input)

    def _read_input(self) -> None:
        try:
            piece = os.read(0, PIECE)
        except BlockingIOError:
            return
        except OSError:
            piece = b""
        self._loop.stop_reading(0)
        self._channels[self._orders.first_host].send("input", piece)

    def _write(self, stream: int, text: bytes) -> None:
        if stream in self._closed_streams:
            return
        try:
            self._loop.block_in(lambda: _write_all(stream, text))
        except OSError as error:
            self._closed_streams.add(stream)
            self._tell_all("close_stream", stream)
            if not isinstance(error, BrokenPipeError):
                self._fail(LAUNCH_FAILED, f"cannot write the ranks' output: {error.strerror}.")

    def _pass_on(self, number: int) -> None:
        """A signal that comes before the step has started ends it, as it would any program that has just begun."""
        if self._unready:
            self._status = self._status or 128 + number
            self._stop()
            return
        self._tell_all("signal", number)

    def _fail(self, status: int, message: str) -> None:
        """Only the first failure counts, as later ones mostly follow from it."""
        if not self._status:
            self._status = status
            say(message)

    def _rank_ended(self, host: str, rank: int, status: int, is_follower: bool) -> None:
        """A follower has ended after its launcher had given the launch up, so it may not be the cause."""
        if status:
            ending = f"rank {rank} on {host} {how_it_ended(status)}."
            if is_follower:
                self._followers.setdefault(exit_status(status), ending)
            else:
                self._fail(exit_status(status), ending)
        self._ranks_left -= 1
        if not self._ranks_left:
            self._loop.after(_SECONDS_FOR_LAUNCHER if self._orders.mpi else 0, self._finish)

    def _launcher_ended(self, status: int) -> None:
        if not self._is_finishing:
            self._launchers_status = status
        self._finish()

    def _finish(self) -> None:
        if not self._is_finishing:
            self._is_finishing = True
            self._tell_all("finish")

    def _lost(self, host: str) -> None:
        if host in self._unfinished:
            self._abort(StepError(f"lost the ranks on {host}.", LAUNCH_FAILED))

    def _local_supervisor_ended(self, status: int) -> None:
        """On another host, PBS clears up after a supervisor that somebody has killed."""
        if status:
            kill_processes_of(self._orders.step)

    def _abort(self, error: StepError) -> None:
        self._fail(error.status, str(error))
        self._stop()

    def _stop(self) -> None:
        """Each supervisor kills its processes when it loses its connection."""
        self._is_stopped = True
        self._unfinished.clear()
        self._loop.stop_reading(0)
        if self._remote:
            self._remote.stop()
        for channel in self._channels.values():
            channel.close()


def _fork_supervisor(folder: str) -> List[int]:
    """Give the supervisor's process id, and our end of its connection. A signal to our process group leaves it out."""
    ours, theirs = (each.detach() for each in socket.socketpair())
    pid = os.fork()
    if pid == 0:
        try:
            os.setpgid(0, 0)
            os.close(ours)
            detach()
            Supervisor(theirs, folder, None).serve()
            os._exit(0)
        finally:
            os._exit(LAUNCH_FAILED)
    os.close(theirs)
    return [pid, ours]


def _write_all(stream: int, text: bytes) -> None:
    rest = memoryview(text)
    while rest:
        try:
            rest = rest[os.write(stream, rest) :]
        except BlockingIOError:
            select.select([], [stream], [])
