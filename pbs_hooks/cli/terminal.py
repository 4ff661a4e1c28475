"""Whether output has colours and bars, and where warnings go."""

import os
import sys

from placement.explain.tables import Style


def style() -> Style:
    """Choose the style for standard output. Only a terminal gets bars and colours, and NO_COLOR turns colours off."""
    on_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return Style(colour=on_terminal and not os.environ.get("NO_COLOR"), bars=on_terminal)


def warn(text: str) -> None:
    """Print a warning on standard error."""
    print(f"nodefilter: warning: {text}", file=sys.stderr)
