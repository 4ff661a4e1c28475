"""Makes the man pages and the shells' completions from the command's parser. The metadata is in setup.cfg."""

import sys
from pathlib import Path

from argparse_manpage.manpage import Manpage
from setuptools import setup

# pip builds without this folder on the path.
sys.path.insert(0, str(Path(__file__).resolve().parent))

from pbs_hooks.cli.completion import commands_of, completion_script  # noqa: E402
from pbs_hooks.cli.parsers import build_parser  # noqa: E402

# Under the prefix of an installation, these are where man, bash-completion and zsh look.
MAN = "share/man/man1"
COMPLETIONS = {"bash": "share/bash-completion/completions/nodefilter", "zsh": "share/zsh/site-functions/_nodefilter"}


def man_page(parser):
    """Write the page of the whole command, or of one of its commands. The examples get a section of their own."""
    examples = parser.epilog.splitlines()[1:]
    parser.epilog = None
    page = Manpage(parser, format="single-commands-section")
    page.prog = parser.prog.replace(" ", "-")
    page.description = parser.description
    page.source = "nodefilter"
    page.manual = "User Commands"
    lines = (line.strip().replace("-", r"\-").replace("'", r"\(aq") for line in examples)
    page.add_section("examples", "=", "\n".join([".nf", *lines, ".fi"]))
    others = ["nodefilter (1),"] if page.prog != "nodefilter" else []
    page.add_section("see also", "=", "\n".join(f".BR {each}" for each in [*others, "node_filter (7),", "qsub (1B)"]))
    return str(page)


def generated_files():
    """Give the text of each file, under its path in an installation."""
    files = {path: completion_script(shell) for shell, path in COMPLETIONS.items()}
    files[f"{MAN}/nodefilter.1"] = man_page(build_parser())
    for name, parser in commands_of(build_parser()).items():
        files[f"{MAN}/nodefilter-{name}.1"] = man_page(parser)
    return files


def data_files():
    """Write the generated files into the build folder, and list each with the folder that it is installed in."""
    listed = [("share/man/man7", ["docs/node_filter.7"])]
    for name, text in generated_files().items():
        path = Path("build", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        listed.append((str(Path(name).parent), [str(path)]))
    return listed


setup(data_files=data_files())
