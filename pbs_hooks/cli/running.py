"""Running one command: guarding its output, and turning its errors into an exit status."""

import argparse
import gc
import sys

from nodefilter import Error

from .output import guarded_output
from .terminal import style

# A listing of vnodes or of jobs becomes millions of objects, none of them garbage. Python would look at them in vain.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def run(options: argparse.Namespace) -> int:
    """Run the command that the parser has found, and give its exit status."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    with guarded_output(has_colours=style().colour):
        try:
            status: int = options.run(options)
            sys.stdout.flush()
        except (Error, OSError) as error:
            print(f"nodefilter: {error}", file=sys.stderr)
            return 2
    return status
