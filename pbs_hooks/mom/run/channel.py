"""The connection between the command and one supervisor. Both ends have shown who they are before it is made.

A message is the name of a method and its arguments, as plain data. So a user's arguments and variables stay bytes.
"""

import marshal
import os
from typing import Any, Callable, Mapping

from ..allocation import MARSHAL_FORMAT
from .loop import Callback, Loop

_HEADER = 4
_PIECE = 1 << 18
# While more than this waits to be sent, nobody should add output.
_FULL = 1 << 20


class Channel:
    """`handlers` has a function for each message that may come. `on_drained` is called when a full channel has room."""

    def __init__(
        self,
        loop: Loop,
        file: int,
        handlers: Mapping[str, Callable[..., None]],
        on_lost: Callback,
        on_drained: Callback = lambda: None,
    ) -> None:
        self._loop = loop
        self._file = file
        self._handlers = handlers
        self._on_lost = on_lost
        self._on_drained = on_drained
        self._received = bytearray()
        self._unsent = bytearray()
        self.is_open = True
        os.set_blocking(file, False)
        loop.when_readable(file, self._receive)

    @property
    def is_full(self) -> bool:
        return len(self._unsent) > _FULL

    @property
    def has_sent_all(self) -> bool:
        return not self._unsent

    def send(self, *message: Any) -> None:
        """Send a message without waiting. If the other end has gone, the message is dropped."""
        if self.is_open:
            content = marshal.dumps(message, MARSHAL_FORMAT)
            self._unsent += len(content).to_bytes(_HEADER, "big")
            self._unsent += content
            self._flush()

    def _flush(self) -> None:
        was_full = self.is_full
        try:
            del self._unsent[: os.write(self._file, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            # Reading finds that the other end has gone, after all that it had still sent.
            self._unsent.clear()
        if self._unsent:
            self._loop.when_writable(self._file, self._flush)
        else:
            self._loop.stop_writing(self._file)
        if was_full and not self.is_full:
            self._on_drained()

    def _receive(self) -> None:
        try:
            piece = os.read(self._file, _PIECE)
        except BlockingIOError:
            return
        except OSError:
            piece = b""
        if not piece:
            self.close()
            self._on_lost()
            return
        self._received += piece
        while self.is_open and len(self._received) >= _HEADER:
            end = _HEADER + int.from_bytes(self._received[:_HEADER], "big")
            if len(self._received) < end:
                break
            name, *arguments = marshal.loads(self._received[_HEADER:end])
            del self._received[:end]
            self._handlers[name](*arguments)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._unsent.clear()
            self._loop.close(self._file)
