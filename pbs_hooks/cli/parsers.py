"""What the commands' parsers share."""

import argparse
from typing import Any, Callable, Optional

Run = Callable[[argparse.Namespace], int]


def add_command(commands: Any, run: Run, summary: str, usage: Optional[str] = None) -> argparse.ArgumentParser:
    """A command with the name of its function. `commands` is what `add_subparsers` gives."""
    parser: argparse.ArgumentParser = commands.add_parser(
        run.__name__, help=summary, description=summary, usage=usage, allow_abbrev=False
    )
    parser.set_defaults(run=run)
    return parser


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="a site config as JSON, in place of the installed one")
