"""The streams that the command prints on. This imports nothing of ours, as `--help` uses it too."""

import contextlib
import os
import re
import sys
from typing import Any, Iterator, TextIO

_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_NOT_A_COLOUR = r"(?!\x1b\[(?:[012]|3[123])m)"


@contextlib.contextmanager
def guarded_output(has_colours: bool = False) -> Iterator[None]:
    """Guard all that is printed meanwhile. With `has_colours`, our own colours pass on the standard output."""
    output = _Output(sys.stdout, has_colours)
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(_Output(sys.stderr, has_colours=False)):
        yield


class _Output:
    """A stream on which no text of a job, a vnode or a config can drive the terminal, as control characters become `?`.

    Its reader may leave, as `head` does. The command then goes on, and exits with its answer.
    """

    def __init__(self, stream: TextIO, has_colours: bool) -> None:
        self._stream = stream
        self._unsafe = re.compile(_NOT_A_COLOUR + _CONTROL if has_colours else _CONTROL)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        safe = self._unsafe.sub("?", text)
        with self._while_read():
            try:
                self._stream.write(safe)
            except UnicodeEncodeError:
                # The locale lacks a letter, as that of LANG=C does.
                self._stream.write(safe.encode(self._stream.encoding, "replace").decode(self._stream.encoding))
        return len(text)

    def flush(self) -> None:
        with self._while_read():
            self._stream.flush()

    @contextlib.contextmanager
    def _while_read(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
