"""The pipes of a supervisor's processes: their output goes to the command, and rank 0's input comes from it."""

import os
from typing import Dict, List, Set

from .channel import Channel
from .loop import Loop

PIECE = 1 << 16


class Lines:
    """Cuts one stream where its lines end, so that those of different ranks do not mix. Each line gets the `label`."""

    def __init__(self, label: bytes, is_alone: bool) -> None:
        self._label = label
        self._is_alone = is_alone
        self._unfinished = b""
        self._is_within_line = False

    def add(self, piece: bytes) -> bytes:
        """Give what can be passed on now. A line that is very long goes in pieces, so memory does not grow."""
        text = self._unfinished + piece
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        if self._is_alone or len(text) - end >= PIECE:
            end = len(text)
        self._unfinished = text[end:]
        return self._labelled(text[:end])

    def rest(self) -> bytes:
        """Give what is left at the stream's end. With labels, its last line is ended, as another may follow."""
        text = self._labelled(self._unfinished)
        return text + b"\n" if self._label and self._is_within_line else text

    def _labelled(self, text: bytes) -> bytes:
        if not self._label or not text:
            return text
        start = b"" if self._is_within_line else self._label
        self._is_within_line = not text.endswith(b"\n")
        return start + text[:-1].replace(b"\n", b"\n" + self._label) + text[-1:]


class Output:
    """Passes on what is written to its pipes. While the channel is full they are not read, which slows the writers."""

    def __init__(self, loop: Loop, channel: Channel) -> None:
        self._loop = loop
        self._channel = channel
        self._streams: Dict[int, int] = {}
        self._lines: Dict[int, Lines] = {}
        self._paused: List[int] = []
        self._unread_streams: Set[int] = set()

    @property
    def is_closed(self) -> bool:
        return not self._streams

    def open_pipe(self, stream: int, lines: Lines) -> int:
        """Give the end to write to of a new pipe, whose content goes to the caller's stream 1 or 2."""
        reading, writing = os.pipe()
        if stream in self._unread_streams:
            # A launcher may start a rank after the reader has gone.
            os.close(reading)
            return writing
        os.set_blocking(reading, False)
        self._streams[reading] = stream
        self._lines[reading] = lines
        self._listen(reading)
        return writing

    def _listen(self, pipe: int) -> None:
        self._loop.when_readable(pipe, lambda: self._read_if_room(pipe))

    def _read_if_room(self, pipe: int) -> None:
        if self._channel.is_full:
            self._loop.stop_reading(pipe)
            self._paused.append(pipe)
        else:
            self._read(pipe)

    def go_on(self) -> None:
        while self._paused:
            pipe = self._paused.pop()
            if pipe in self._streams:
                self._listen(pipe)

    def _read(self, pipe: int) -> bool:
        """Pass on one piece, and say whether there was one."""
        try:
            piece = os.read(pipe, PIECE)
        except BlockingIOError:
            return False
        if piece:
            self._send(pipe, self._lines[pipe].add(piece))
        else:
            self._close(pipe)
        return bool(piece)

    def _send(self, pipe: int, text: bytes) -> None:
        if text:
            self._channel.send("output", self._streams[pipe], text)

    def _close(self, pipe: int) -> None:
        self._send(pipe, self._lines.pop(pipe).rest())
        del self._streams[pipe]
        self._loop.close(pipe)

    def catch_up(self) -> None:
        """Pass on what is in the pipes now, so that a rank's last words come before the line that names it."""
        for pipe in list(self._streams):
            if self._read(pipe):
                self._read(pipe)

    def close_stream(self, stream: int) -> None:
        """Close the pipes to a stream that nobody reads any more. A rank that writes to it then gets SIGPIPE."""
        self._unread_streams.add(stream)
        for pipe in [pipe for pipe, own in self._streams.items() if own == stream]:
            self._close(pipe)

    def close_all(self) -> None:
        """Pass on the rest, and wait for no process that still has a pipe open. A pipe holds at most 16 pieces."""
        for pipe in list(self._streams):
            for _ in range(16):
                if not self._read(pipe):
                    break
            if pipe in self._streams:
                self._close(pipe)


class Input:
    """Rank 0's input. The command sends the next piece only when this one is in the pipe."""

    def __init__(self, loop: Loop, channel: Channel) -> None:
        self._loop = loop
        self._channel = channel
        self.reading, self._writing = os.pipe()
        os.set_blocking(self._writing, False)
        self._unwritten = b""

    def add(self, piece: bytes) -> None:
        """An empty piece is the end."""
        self._unwritten = piece
        if piece:
            self._loop.when_writable(self._writing, self._write)
        else:
            self._loop.close(self._writing)

    def _write(self) -> None:
        try:
            self._unwritten = self._unwritten[os.write(self._writing, self._unwritten) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._loop.stop_writing(self._writing)
            return
        if not self._unwritten:
            self._loop.stop_writing(self._writing)
            self._channel.send("input_taken")
