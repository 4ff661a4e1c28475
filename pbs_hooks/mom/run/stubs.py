"""A supervisor's side of the stubs that an MPI launcher starts on its host. `stub.py` is the other side."""

import marshal
import os
import sys
from typing import Callable, Dict, List, NamedTuple, Optional

from ..allocation import own_file
from .loop import Callback, Loop
from .system import Environment, read_environment, socket

_INT_BYTES = 4
_MOST_FILES = 16


class Request(NamedTuple):
    """What a stub has sent. `files` has our descriptor for each of the stub's."""

    arguments: List[str]
    environment: Environment
    files: Dict[int, int]


class Stub:
    """A stub that waits. `on_lost` is called if it ends first, which is how a launcher ends a rank."""

    def __init__(self, loop: Loop, connection: int) -> None:
        self._loop = loop
        self._connection: Optional[int] = connection
        self.on_lost: Callback = lambda: None
        loop.when_readable(connection, self._lose)

    def _lose(self) -> None:
        self._close()
        self.on_lost()

    def end_with(self, status: int) -> None:
        if self._connection is not None:
            try:  # noqa: SIM105
                os.write(self._connection, bytes([status]))
            except OSError:
                pass  # It has just ended.
            self._close()

    def _close(self) -> None:
        if self._connection is not None:
            self._loop.close(self._connection)
            self._connection = None


class StubSocket:
    """The socket at which the stubs of a step call. Only the job's owner can reach it, as it is in the job's folder."""

    def __init__(self, loop: Loop, steps_folder: str, step: str, on_call: Callable[[Stub, Request], None]) -> None:
        self._loop = loop
        self._on_call = on_call
        name = own_file(f"{step}.socket")
        self.path = f"{steps_folder}/{name}"
        self._listener = socket.socket(socket.AF_UNIX)
        # A socket's path must be short.
        folder = os.open(steps_folder, os.O_PATH)
        self._listener.bind(f"/proc/self/fd/{folder}/{name}")
        os.close(folder)
        self._listener.listen(socket.SOMAXCONN)
        loop.when_readable(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        """A stub sends its request at once, so this waits for all of it."""
        caller = socket.socket(socket.AF_UNIX, fileno=self._listener._accept()[0])
        room = socket.CMSG_SPACE(_MOST_FILES * _INT_BYTES)
        header, rights, _, _ = caller.recvmsg(_INT_BYTES, room, socket.MSG_CMSG_CLOEXEC)
        packed = b"".join(data for _, _, data in rights)
        ours = [int.from_bytes(packed[at : at + _INT_BYTES], sys.byteorder) for at in range(0, len(packed), _INT_BYTES)]
        size = int.from_bytes(header, "big")
        with open(caller.fileno(), "rb", closefd=False) as file:
            content = file.read(size)
        if header and len(content) == size:
            arguments, environment, numbers = marshal.loads(content)
            request = Request(arguments, read_environment(environment), dict(zip(numbers, ours)))
            self._on_call(Stub(self._loop, caller.detach()), request)
        for descriptor in ours:
            os.close(descriptor)
