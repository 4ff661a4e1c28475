"""The `nodefilter` command. Exit status: 0 yes, 1 no, 2 a malformed call, expression or file."""

import argparse
import functools
import os
import sys
from typing import List, Optional

from nodefilter import Error, __version__

from . import admin, jobs, queries, site_status
from .trying import add_try


@functools.lru_cache(maxsize=None)
def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nodefilter", description="Per-chunk node filters for PBS.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"nodefilter {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands.required = True

    for module in (queries, jobs, admin, site_status):
        module.add_commands(commands)
    add_try(commands)
    return parser


def main(arguments: Optional[List[str]] = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again when it closes the stream.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (Error, OSError) as error:
        print(f"nodefilter: {error}", file=sys.stderr)
        return 2
    return status
