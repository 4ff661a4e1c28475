"""The `nodefilter` command. Exit status: 0 yes, 1 no, 2 a malformed call, expression or file."""

import argparse
import contextlib
import functools
import os
import sys
from typing import Any, Iterator, List, Optional, TextIO

from nodefilter import Error, __version__

from . import admin, binding, jobs, queries, site_status
from .trying import add_try


@functools.lru_cache(maxsize=None)
def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nodefilter", description="Per-chunk node filters for PBS.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"nodefilter {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands.required = True

    for module in (queries, jobs, binding, admin, site_status):
        module.add_commands(commands)
    add_try(commands)
    return parser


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
    options = _parser().parse_args(arguments)
    with contextlib.redirect_stdout(_Output(sys.stdout)), contextlib.redirect_stderr(_Output(sys.stderr)):
        try:
            status: int = options.run(options)
            sys.stdout.flush()
        except (Error, OSError) as error:
            print(f"nodefilter: {error}", file=sys.stderr)
            return 2
    return status
