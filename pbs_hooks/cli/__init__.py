"""The `nodefilter` command. Exit status: 0 yes, 1 no, 2 a malformed call, expression or file."""

import contextlib
import os
import sys
from typing import Any, Iterator, List, Optional, TextIO

from nodefilter import Error

from .parsers import build_parser


class _Output:
    """A stream whose reader may leave, as `head` does. The command then goes on, and exits with its answer."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._while_read():
            self._stream.write(text)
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


def main(arguments: Optional[List[str]] = None) -> int:
    options = build_parser().parse_args(arguments)
    with contextlib.redirect_stdout(_Output(sys.stdout)), contextlib.redirect_stderr(_Output(sys.stderr)):
        try:
            status: int = options.run(options)
            sys.stdout.flush()
        except (Error, OSError) as error:
            print(f"nodefilter: {error}", file=sys.stderr)
            return 2
    return status
