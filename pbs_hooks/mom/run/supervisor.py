"""The supervisor of one step on one host. It starts the ranks there, and no process of the step outlives it.

The command sends `prepare`, and `start` once every host is ready, so that a missing program starts nothing anywhere. It
sends `finish` when all ranks have ended. If the connection is lost before that, everything here is killed.
"""

import os
from typing import Any, Callable, Dict, List, Optional, Set

from ..allocation import own_file, read_allocation
from ..host.processes import is_exiting, processes_with
from .channel import Channel
from .errors import LAUNCH_FAILED, StepError
from .loop import Loop
from .orders import Orders, allow_many_files
from .ranks import LocalRanks
from .streams import Input, Lines, Output
from .system import Environment, exit_status, ignore_signals, signal, signal_group

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .launcher import LocalLauncher
    from .stubs import Request, Stub

# A rank that has called MPI_Abort gets this long to exit by itself, so that it is the one that is named.
_SECONDS_TO_EXIT = 0.1
# From SIGTERM to SIGKILL, for a rank that its launcher has given up.
_SECONDS_TO_TERMINATE = 2
# For a process such as a `tee` that a rank has left behind.
_SECONDS_FOR_LAST_OUTPUT = 1


class Supervisor:
    """Serves the command on `connection`. `tasks_environment` is what PBS has given it, or None on the first host."""

    def __init__(self, connection: int, folder: str, tasks_environment: Optional[Environment]) -> None:
        self._folder = folder
        self._tasks_environment = tasks_environment
        self._loop = Loop()
        self._handlers: Dict[str, Callable[..., None]] = {
            "prepare": self._prepare,
            "start": self._start,
            "signal": self._signal,
            "finish": self._finish,
        }
        self._channel = Channel(self._loop, connection, self._handlers, lambda: None, lambda: self._output.go_on())
        self._output: Output = Output(self._loop, self._channel)
        self._handlers["close_stream"] = self._output.close_stream
        self._step = ""
        self._input: Optional[Input] = None
        self._launcher: Optional["LocalLauncher"] = None
        self._unstarted: Set[int] = set()
        # The process of each rank that runs.
        self._running: Dict[int, int] = {}
        # The ranks that still ran when their launcher gave the launch up, and those that we have told to end.
        self._followers: Set[int] = set()
        self._given_up: Set[int] = set()
        self._missed_signals: List[int] = []
        self._is_finishing = False
        self._is_out_of_patience = False

    def serve(self) -> None:
        try:
            self._loop.run_until(self._is_done)
        except Exception as error:
            self._channel.send("fault", f"our supervisor failed: {error!a}", LAUNCH_FAILED)
        self._kill_what_is_left()
        self._output.close_all()
        self._channel.send("finished")
        self._loop.run_until(lambda: self._channel.has_sent_all)

    def _is_done(self) -> bool:
        is_quiet = self._output.is_closed or self._is_out_of_patience
        return not self._channel.is_open or (self._is_finishing and not self._running and is_quiet)

    def _prepare(self, *fields: Any) -> None:
        self._orders = Orders(*fields)
        self._step = self._orders.step
        allocation = read_allocation(f"{self._folder}/{own_file('allocation')}")
        self._ranks = LocalRanks(self._orders, allocation, self._folder, self._tasks_environment)
        try:
            self._ranks.prepare()
        except StepError as error:
            self._channel.send("fault", str(error), error.status)
            return
        self._unstarted = set(self._ranks.numbers())
        if 0 in self._unstarted:
            self._input = Input(self._loop, self._channel)
            self._handlers["input"] = self._input.add
        if self._orders.mpi:
            self._prepare_launcher()
        self._channel.send("ready")

    def _prepare_launcher(self) -> None:
        from .launcher import LocalLauncher

        self._launcher = LocalLauncher(
            self._loop,
            self._channel,
            self._output,
            self._orders,
            self._folder,
            self._ranks.environment,
            self._start_for_stub,
        )
        self._handlers.update(self._launcher.handlers())

    def _start(self) -> None:
        if self._launcher:
            self._launcher.start()
            return
        for rank in self._ranks.numbers():
            self._start_rank(rank, {}, {}, None)

    def _start_for_stub(self, rank: int, stub: "Stub", request: "Request") -> bool:
        if rank not in self._unstarted:
            return False
        self._start_rank(rank, request.files, request.environment, stub)
        stub.on_lost = lambda: self._lose_stub(rank)
        return True

    def _lose_stub(self, rank: int) -> None:
        """Hydra may see a rank's socket close, and kill all stubs, before the kernel tells us that it has ended."""
        if rank in self._running and not is_exiting(self._running[rank]):
            self._followers.add(rank)
            self._loop.after(_SECONDS_TO_EXIT, lambda: self._give_up(rank))

    def _start_rank(self, rank: int, files: Dict[int, int], variables: Environment, stub: Optional["Stub"]) -> None:
        pipes = self._pipes_of(rank)
        pid = self._ranks.start(rank, {**files, **pipes}, variables)
        for pipe in set(pipes.values()):
            os.close(pipe)
        self._unstarted.remove(rank)
        self._running[rank] = pid
        for number in self._missed_signals:
            signal_group(pid, number)

        def ended(status: int) -> None:
            del self._running[rank]
            if status:
                self._output.catch_up()
            # A launcher that ends a launch closes its sockets to the ranks, and kills their stubs.
            is_follower = rank in self._followers or (stub is not None and exit_status(status) == 128 + signal.SIGPIPE)
            self._channel.send("rank_ended", rank, status, is_follower)
            if stub:
                stub.end_with(exit_status(status))

        self._loop.when_ended(pid, ended)

    def _pipes_of(self, rank: int) -> Dict[int, int]:
        """Every rank but 0 has our own input, which is /dev/null."""
        label = f"{rank}: ".encode() if self._orders.label else b""
        is_alone = self._orders.size == 1
        pipes = {1: self._output.open_pipe(1, Lines(label, is_alone))}
        pipes[2] = pipes[1] if self._orders.joins_streams else self._output.open_pipe(2, Lines(label, is_alone))
        if rank == 0 and self._input:
            pipes[0] = self._input.reading
        return pipes

    def _signal(self, number: int) -> None:
        """A rank that its launcher has not started yet gets the signal when it does."""
        if self._unstarted:
            self._missed_signals.append(number)
        for pid in self._running.values():
            signal_group(pid, number)

    def _give_up(self, rank: int) -> None:
        """End a rank whose launcher has ended its stub."""

        def send(number: int) -> None:
            if rank in self._running:
                signal_group(self._running[rank], number)

        if rank not in self._given_up:
            self._given_up.add(rank)
            self._followers.add(rank)
            send(signal.SIGTERM)
            self._loop.after(_SECONDS_TO_TERMINATE, lambda: send(signal.SIGKILL))

    def _finish(self) -> None:
        def give_up_all() -> None:
            for rank in list(self._running):
                self._give_up(rank)

        def lose_patience() -> None:
            self._is_out_of_patience = True

        self._is_finishing = True
        self._loop.after(_SECONDS_TO_EXIT, give_up_all)
        self._loop.after(_SECONDS_FOR_LAST_OUTPUT, lose_patience)

    def _kill_what_is_left(self) -> None:
        """A daemon has left its rank's group and closed its pipes, so only a look at all processes finds it."""
        self._loop.reap()
        for child in self._loop.children():
            signal_group(child, signal.SIGKILL)
        kill_processes_of(self._step)
        # PBS counts the CPU time of those that we have waited for.
        self._loop.run_until(lambda: not self._loop.children())
        for path in self._launcher.files if self._launcher else ():
            if os.path.lexists(path):
                os.unlink(path)


def kill_processes_of(step: str) -> None:
    """Kill each process here that has inherited the step's NF_STEP, even if it has left its group or session."""
    killed: Set[int] = set()
    while True:
        found = set(processes_with(f"NF_STEP={step}", os.getuid())) - killed
        if not found:
            return
        killed |= found
        for pid in found:
            try:
                os.kill(pid, signal.SIGKILL)
            except OSError:
                continue


def detach() -> None:
    """Let go of the streams and signals with which a supervisor begins. Those of a task go through pbs_demux."""
    ignore_signals()
    allow_many_files()
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)
    os.close(nothing)
