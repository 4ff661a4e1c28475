"""Running one command: guarding its output, and turning its errors into an exit status."""

import argparse
import contextlib
import gc
import os
import re
import sys
from typing import Any, Iterator, TextIO

from nodefilter import Error

from .terminal import style

_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_NOT_A_COLOUR = r"(?!\x1b\[(?:[012]|3[123])m)"
# A listing of vnodes or of jobs becomes millions of objects, none of them garbage. Python would look at them in vain.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def run(options: argparse.Namespace) -> int:
    """Run the command that the parser has found, and give its exit status."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    output = _Output(sys.stdout, has_colours=style().colour)
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(_Output(sys.stderr, has_colours=False)):
        try:
            status: int = options.run(options)
            sys.stdout.flush()
        except (Error, OSError) as error:
            print(f"nodefilter: {error}", file=sys.stderr)
            return 2
    return status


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
