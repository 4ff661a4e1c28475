"""Starting a supervisor on another host through PBS's task manager, and the handshake by which it calls back.

pbs_tmrsh carries only a command line, which anybody can read, and anybody can connect to our port. So nothing is said
until each end has shown that it is the job's owner:

- The supervisor shows a ticket. It makes that from the job's secret, if it has got that in an earlier step. Otherwise
  it draws one and leaves its hash in the job's folder, where a second task of ours looks for it.
- The command answers with the secret, whose hash is on the supervisor's command line.
"""

import os
from hashlib import sha256
from typing import Callable, Dict, List, Optional, Sequence

from ..allocation import Allocation, own_file
from .errors import LAUNCH_FAILED, StepError
from .loop import Loop
from .system import Environment, exit_status, ignore_signals, socket, spawn

# pbs_demux has two sockets for each task until that closes its output, and loses track beyond some 500 tasks.
_MOST_STARTING = 64
_MOST_STRANGERS = 256
_INDEX_BYTES = 4
_SECRET_BYTES = 32
_CONNECT_SECONDS = 60
# The exit status of a supervisor that has not reached us.
NOT_CONNECTED = 3
# A task has the $NF_RUN of its own host.
_START = 'exec "$NF_RUN" --supervise "$@"'
_LOOK_FOR = 'test -e "${NF_RUN%/*}/steps/$1"'


def _ticket(secret: bytes, step: str, index: int) -> bytes:
    return sha256(secret + f"{step}.{index}".encode()).digest()


def _are_equal(ticket: bytes, wanted: bytes) -> bool:
    """Comparing their hashes takes a time that says nothing of the wanted one."""
    return sha256(ticket).digest() == sha256(wanted).digest()


def _mark_of(ticket: bytes, step: str, index: int) -> str:
    return f"{step}.{index}.{sha256(ticket).hexdigest()}"


class RemoteHosts:
    """Starts the supervisors of one step. `on_connected` gets each host with its socket, and `on_failed` an error.

    Each pbs_tmrsh lives as long as its supervisor, and holds the step's `lock` on its slots meanwhile.
    """

    def __init__(
        self,
        loop: Loop,
        allocation: Allocation,
        folder: str,
        environment: Environment,
        step: str,
        lock: int,
        on_connected: Callable[[str, int], None],
        on_failed: Callable[[StepError], None],
    ) -> None:
        self._loop = loop
        self._allocation = allocation
        self._environment = {**environment, b"PBS_NODEFILE": os.fsencode(allocation.nodefile)}
        self._step = step
        self._lock = lock
        self._on_connected = on_connected
        self._on_failed = on_failed
        with open(f"{folder}/{own_file('secret')}", "rb") as file:
            self._secret = file.read()
        self._unstarted: List[str] = []
        self._starting: Dict[int, str] = {}
        self._being_checked: List[int] = []
        # What each connection has sent, until it has shown its ticket.
        self._strangers: Dict[int, bytes] = {}
        self._address = _address_of(allocation.host)
        self._listener = socket.socket()
        self._listener.bind((self._address, 0))
        self._listener.listen(_MOST_STRANGERS)
        self._listener.setblocking(False)
        self._is_listening = True
        loop.when_readable(self._listener.fileno(), self._accept)

    def start(self, hosts: Sequence[str]) -> None:
        self._unstarted = list(reversed(hosts))
        self._start_more()

    def stop(self) -> None:
        """Close the port, and start no more. A supervisor that has not called yet will find nobody, and end."""
        if self._is_listening:
            self._is_listening = False
            self._unstarted.clear()
            self._starting.clear()
            self._loop.close(self._listener.detach())
            for connection in list(self._strangers):
                self._drop(connection)

    def _start_more(self) -> None:
        while self._unstarted and len(self._starting) < _MOST_STARTING:
            self._start(len(self._unstarted) - 1, self._unstarted.pop())
        if not self._starting:
            self.stop()

    def _start(self, index: int, host: str) -> None:
        def ended(status: int) -> None:
            if index in self._starting:
                self._on_failed(self._failure(host, exit_status(status)))

        self._starting[index] = host
        port = self._listener.getsockname()[1]
        self._run_task(host, _START, [self._address, port, self._step, index, sha256(self._secret).hexdigest()], ended)

    def _failure(self, host: str, status: int) -> StepError:
        cause = f"pbs_tmrsh ended with status {status}. See the job's error output, and that host's MoM log."
        if status == NOT_CONNECTED:
            cause = f"it cannot connect to {self._address}. A firewall between the job's hosts must allow that."
        return StepError(f"cannot start ranks on {host}: {cause}", LAUNCH_FAILED)

    def _run_task(self, host: str, script: str, arguments: Sequence[object], ended: Callable[[int], None]) -> None:
        words = [
            f"{self._allocation.pbs_exec}/bin/pbs_tmrsh",
            host,
            "/bin/sh",
            "-c",
            script,
            "sh",
            *map(str, arguments),
        ]
        with open(os.devnull, "r+b") as nothing:
            files = {0: nothing.fileno(), 1: nothing.fileno(), self._lock: self._lock}
            self._loop.when_ended(spawn(list(map(os.fsencode, words)), self._environment, files, ignore_signals), ended)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener._accept()
        except (BlockingIOError, ConnectionError):
            return
        if len(self._strangers) >= _MOST_STRANGERS:
            self._drop(next(iter(self._strangers)))
        os.set_blocking(connection, False)
        self._strangers[connection] = b""
        self._loop.when_readable(connection, lambda: self._read_ticket(connection))

    def _drop(self, connection: int) -> None:
        del self._strangers[connection]
        self._loop.close(connection)

    def _read_ticket(self, connection: int) -> None:
        try:
            piece = os.read(connection, _INDEX_BYTES + _SECRET_BYTES - len(self._strangers[connection]))
        except BlockingIOError:
            return
        except OSError:
            piece = b""
        self._strangers[connection] += piece
        said = self._strangers[connection]
        if not piece:
            self._drop(connection)
        elif len(said) == _INDEX_BYTES + _SECRET_BYTES:
            self._loop.stop_reading(connection)
            self._judge(connection)

    def _judge(self, connection: int) -> None:
        said = self._strangers[connection]
        index, ticket = int.from_bytes(said[:_INDEX_BYTES], "big"), said[_INDEX_BYTES:]

        def checked(status: int) -> None:
            self._being_checked.remove(index)
            if self._strangers.get(connection) != said:
                return
            if status == 0:
                self._admit(connection, index)
            else:
                self._drop(connection)

        def judge_again() -> None:
            if self._strangers.get(connection) == said:
                self._judge(connection)

        if index not in self._starting:
            self._drop(connection)
        elif _are_equal(ticket, _ticket(self._secret, self._step, index)):
            self._admit(connection, index)
        elif index in self._being_checked:
            # One check at a time, so that strangers cannot make us flood a host with tasks.
            self._loop.after(0.05, judge_again)
        else:
            self._being_checked.append(index)
            self._run_task(self._starting[index], _LOOK_FOR, [_mark_of(ticket, self._step, index)], checked)

    def _admit(self, connection: int, index: int) -> None:
        if index not in self._starting:
            self._drop(connection)
            return
        del self._strangers[connection]
        accepted = socket.socket(fileno=connection)
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:  # noqa: SIM105
            accepted.send(self._secret)
        except OSError:
            pass  # The channel finds that it has gone.
        self._on_connected(self._starting.pop(index), accepted.detach())
        self._start_more()


def _address_of(host: str) -> str:
    """A MoM whose name has no address can only be one of several on a single machine, as in the test kit."""
    try:
        # Given as text, the name would make Python import its codec for international names.
        return str(socket.getaddrinfo(host.encode(), None, socket.AF_INET)[0][4][0])
    except socket.gaierror:
        return "127.0.0.1"


def call_back(folder: str, address: str, port: str, step: str, index_text: str, fingerprint: str) -> Optional[int]:
    """Connect to the command that has started this supervisor. Give the socket, or None if that is not who answers."""
    index = int(index_text)
    kept = f"{folder}/steps/secret.{fingerprint}"
    mark = ""
    if os.path.exists(kept):
        with open(kept, "rb") as file:
            ticket = _ticket(file.read(), step, index)
    else:
        ticket = os.urandom(_SECRET_BYTES)
        mark = f"{folder}/steps/{_mark_of(ticket, step, index)}"
        os.close(os.open(mark, os.O_CREAT | os.O_WRONLY, 0o600))
    connection = socket.socket()
    try:
        connection.settimeout(_CONNECT_SECONDS)
        connection.connect((address.encode(), int(port)))
        # The job may be suspended for any time from here on.
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(index.to_bytes(_INDEX_BYTES, "big") + ticket)
        secret = connection.recv(_SECRET_BYTES, socket.MSG_WAITALL)
    except OSError:
        return None
    if sha256(secret).hexdigest() != fingerprint:
        return None
    if mark:
        with open(mark, "wb") as draft:
            draft.write(secret)
        os.rename(mark, kept)
    return int(connection.detach())
