"""How output is dressed, and where warnings go."""

import os
import sys

from placement.explain.tables import Style


def style() -> Style:
    on_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return Style(colour=on_terminal and not os.environ.get("NO_COLOR"), bars=on_terminal)


def warn(text: str) -> None:
    print(f"nodefilter: warning: {text}", file=sys.stderr)
