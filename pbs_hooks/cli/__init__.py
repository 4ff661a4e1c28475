"""The `nodefilter` command. Exit status: 0 yes, 1 no, 2 a malformed call, expression or file.

Nothing else of ours is imported until the arguments have been read, so that `--help` answers at once.
"""

import os
import signal
import sys
from typing import List, Optional

from .output import guarded_output
from .parsers import build_parser


def main(arguments: Optional[List[str]] = None) -> int:
    """Run the command with these arguments, or with those of the process, and give its exit status."""
    try:
        return _parse_and_run(arguments)
    except KeyboardInterrupt:
        # A shell ends its loop on Ctrl-C only if the signal itself has ended the command.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
        return 128 + signal.SIGINT


def _parse_and_run(arguments: Optional[List[str]]) -> int:
    with guarded_output():
        try:
            options = build_parser().parse_args(arguments)
        finally:
            sys.stdout.flush()
    from .running import run

    return run(options)
