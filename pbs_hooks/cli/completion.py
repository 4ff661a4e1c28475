"""The command `completion`, which prints a script with which a shell completes our commands and options.

setup.py installs the same scripts, so this module imports nothing of ours but the parser.
"""

import argparse
from typing import Dict

import shtab

from .parsers import build_parser

_PATHS = {
    **dict.fromkeys(("FILE", "FILE.xml", "ACCOUNTING_FILE", "HOOK.py", "QSUB_ARGUMENTS"), shtab.FILE),
    "DIR": shtab.DIRECTORY,
}


def completion(options: argparse.Namespace) -> int:
    """Print the script for a shell."""
    print(completion_script(options.shell))
    return 0


def completion_script(shell: str) -> str:
    """Make the script for bash or zsh. An argument that is named like a file completes to the names of files."""
    parser = build_parser()
    for command in commands_of(parser).values():
        for argument in command._actions:
            if argument.metavar in _PATHS:
                vars(argument)["complete"] = _PATHS[str(argument.metavar)]
    return str(shtab.complete(parser, shell))


def commands_of(parser: argparse.ArgumentParser) -> Dict[str, argparse.ArgumentParser]:
    """Give the parser of each command, under its name. argparse has no public way to them."""
    (commands,) = (each for each in parser._actions if isinstance(each, argparse._SubParsersAction))
    return dict(commands.choices)
