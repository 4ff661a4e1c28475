"""The command line: each command, with its arguments. The man pages and the shells' completions are made from it.

It imports none of the commands, and names each one's function as `module:function`.
"""

import argparse
import functools
import importlib
from typing import Any, List, Optional, Tuple

from .examples import EXAMPLES

_EVENTS = (
    "queuejob postqueuejob modifyjob movejob runjob jobobit periodic resvsub modifyresv resv_confirm resv_begin "
    "resv_end execjob_begin execjob_prologue execjob_launch execjob_preterm execjob_epilogue execjob_end "
    "exechost_periodic exechost_startup"
)
_DRY_RUN = "print the steps and change nothing"
_VERBOSE = "print each qmgr command as it runs"
_RESOURCES = "output of qmgr -c 'print server', for types and queues"


class _Version(argparse.Action):
    """Prints the version. The package that knows it is slow to load, so only this does."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from nodefilter import __version__

        print(f"nodefilter {__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Make the parser of the whole command."""
    parser = argparse.ArgumentParser(
        prog="nodefilter",
        description="Per-chunk node filters for PBS.",
        epilog=_examples_of("nodefilter"),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    commands.required = True
    _add_for_users(commands)
    _add_for_admins(commands)
    _add_try(commands)
    return parser


def _add_for_users(commands: Any) -> None:
    parser: Any = _add_command(commands, "queries:nodes", "list the vnodes that match a filter")
    parser.add_argument("expression", metavar="EXPR", help="a filter, such as 'mem>=64gb and model!=san'")
    parser.add_argument("--list", action="store_true", help="one vnode on each line, for pbsnodes and xargs")
    _add_query_options(parser)

    parser = _add_command(commands, "queries:classes", "list the kinds of node, and what there is to filter on")
    parser.add_argument("--by", metavar="RES,...", help="the resources that make a kind (default: the telling ones)")
    _add_query_options(parser)

    usage = "%(prog)s [options] [--] QSUB_ARGUMENTS"
    parser = _add_command(commands, "check:check", "say whether a job can run, and why not", usage)
    parser.parse_known_args = functools.partial(_parse_check, parser)
    parser.add_argument("arguments", metavar="QSUB_ARGUMENTS", nargs="*", help="what you would give to qsub")
    parser.add_argument("--now", action="store_true", help="say no unless the job could start at once")
    _add_query_options(parser)

    parser = _add_command(commands, "why:why", "say why a job or a reservation waits")
    parser.add_argument("ids", metavar="ID", nargs="*", help="default: all of my waiting jobs, in a table")
    parser.add_argument("--all", action="store_true", help="every user's waiting jobs")
    parser.add_argument("--without", metavar="EXPR", help="as if the vnodes that match this filter were gone")
    parser.add_argument("--json", action="store_true", help="a list with one object for each job")

    parser = _add_command(commands, "show:show", "print the options with which to submit a job or a reservation again")
    parser.add_argument("id", metavar="ID")

    usage = "%(prog)s HOST... [--jobs JOBID...] [--undo]"
    parser = _add_command(commands, "exclude:exclude", "keep my waiting jobs off these hosts too", usage)
    parser.add_argument("hosts", metavar="HOST", nargs="*", help="a name, a range such as n[01-04], or a pattern")
    parser.add_argument("--jobs", metavar="JOBID", nargs="+", help="only these jobs (default: all of mine that wait)")
    parser.add_argument("--undo", action="store_true", help="take these hosts back, or with none all that were added")

    parser = _add_command(commands, "binding:bind", "show the cores, threads and GPUs of each rank on one host")
    parser.add_argument("chunks", nargs="?", metavar="CHUNKS", help="a select for one host; without it, this job here")
    parser.add_argument("--topology", metavar="FILE.xml", help="hwloc's XML of a host, in place of this one")
    parser.add_argument("--allowed", metavar="CPUS", help="the processors that a job may use, such as 1-7,9-15")
    parser.add_argument("--json", action="store_true", help="a list with one object for each rank")

    parser = _add_command(commands, "completion:completion", "print the script with which a shell completes commands")
    parser.add_argument("shell", choices=["bash", "zsh"], help="the shell that is to read it")


def _add_for_admins(commands: Any) -> None:
    parser = _add_command(commands, "admin:install", "install on this PBS server, or upgrade")
    parser.add_argument("--dry-run", action="store_true", help=_DRY_RUN)
    parser.add_argument("--verbose", action="store_true", help=_VERBOSE)
    _add_config_option(parser)

    parser = _add_command(commands, "admin:uninstall", "remove from this PBS server")
    parser.add_argument(
        "--force", action="store_true", help="go on although jobs, reservations or queues have a filter"
    )
    parser.add_argument("--dry-run", action="store_true", help=_DRY_RUN)
    parser.add_argument("--verbose", action="store_true", help=_VERBOSE)

    usage = "%(prog)s [--probe USER] [-- QSUB_OPTIONS]"
    parser = _add_command(commands, "admin:doctor", "check the installation on this PBS server", usage)
    parser.add_argument("--probe", metavar="USER", help="also start a plain and a filtered job as this user")
    parser.add_argument("arguments", metavar="QSUB_OPTIONS", nargs="*", help="what the site asks of every job")

    _add_command(commands, "admin:config", "print the installed config, as JSON")

    parser = _add_command(commands, "report:report", "say from accounting logs who used what, and how long they waited")
    parser.add_argument("files", metavar="ACCOUNTING_FILE", nargs="+", help="a log or a folder of logs; - reads stdin")
    parser.add_argument("--json", action="store_true", help="print all of it, as JSON")

    parser = _add_command(
        commands, "admin:bundle", "write the hook scripts and a qmgr script, to review and apply by hand"
    )
    parser.add_argument("--output", metavar="DIR", default="nodefilter-bundle", help="default: %(default)s")
    _add_config_option(parser)

    parser = _add_command(commands, "site_status:status", "show the tags, waiting jobs and refused starts")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--prometheus", action="store_true", help="print Prometheus's text format")


def _add_try(commands: Any) -> None:
    usage = "%(prog)s HOOK.py --event EVENT [options] [-- QSUB_ARGUMENTS]"
    parser: Any = _add_command(
        commands, "trying:try_", "run any hook once on a stand-in for PBS, and show what it does", usage
    )
    parser.parse_known_args = functools.partial(_parse_try, parser)
    parser.add_argument("hook", metavar="HOOK.py", help="the hook's script")
    parser.add_argument("--event", required=True, metavar="EVENT", choices=_EVENTS.split(), help="one of: %(choices)s")
    parser.add_argument("--hook-config", metavar="FILE", help="the hook's config file")
    parser.add_argument("--with-nodefilter", action="store_true", help="install nodefilter beside it, as for ranks=")
    parser.add_argument("--user", help="who submits (default: you)")
    parser.add_argument("--alter", metavar="OPTIONS", help="for modifyjob and modifyresv, as in --alter='-l ncpus=2'")
    parser.add_argument("--move", metavar="QUEUE", help="for movejob, the destination")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--nodes", metavar="FILE", help="output of pbsnodes -av (default: one vnode, and workq)")
    source.add_argument("--example", action="store_true", help="use an invented cluster")
    source.add_argument("--live", action="store_true", help="copy the vnodes and queues of this host's server")
    parser.add_argument("--resources", metavar="FILE", help=_RESOURCES)


def _parse_try(parser: argparse.ArgumentParser, words: List[str], namespace: Any = None) -> Any:
    """argparse would end the list of qsub's arguments, still empty, as soon as it has met the hook's name."""
    split = words.index("--") if "--" in words else len(words)
    options, unknown = argparse.ArgumentParser.parse_known_args(parser, words[:split], namespace)
    options.arguments = words[split + 1 :]
    return options, unknown


def _parse_check(parser: argparse.ArgumentParser, words: List[str], namespace: Any = None) -> Any:
    """Our options all have two dashes and qsub's have one, so they can be told apart without a `--` between them."""
    split = words.index("--") if "--" in words else len(words)
    ours, theirs = _by_dashes(words[:split])
    if theirs == ["-h"]:
        ours.append(theirs.pop())
    if "-h" in theirs:
        parser.error("-h may be qsub's hold or our help. Write --help, or put -- before qsub's arguments.")
    options, unknown = argparse.ArgumentParser.parse_known_args(parser, ours, namespace)
    # After an argument for qsub, the `--` is qsub's own, and a program follows it.
    options.arguments = theirs + words[split:] if theirs else words[split + 1 :]
    return options, unknown


def _by_dashes(words: List[str]) -> Tuple[List[str], List[str]]:
    """Split the words of `check` into our options with their values, and all the others."""
    ours: List[str] = []
    theirs: List[str] = []
    for before, word in zip(["", *words], words):
        is_ours = word.startswith("--") or before in ("--nodes", "--resources", "--config")
        (ours if is_ours else theirs).append(word)
    return ours, theirs


def _add_command(commands: Any, run: str, summary: str, usage: Optional[str] = None) -> argparse.ArgumentParser:
    """Add a command with the name of the function that it is to `run`. `commands` is what `add_subparsers` gives."""
    name = run.partition(":")[2].rstrip("_")
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=summary,
        usage=usage,
        epilog=_examples_of(name),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(run=functools.partial(_load_and_call, run))
    return parser


def _load_and_call(run: str, options: argparse.Namespace) -> Any:
    module, _, function = run.partition(":")
    return getattr(importlib.import_module(f"pbs_hooks.cli.{module}"), function)(options)


def _examples_of(name: str) -> str:
    return "\n".join(["examples:", *(f"  # {words}\n  {line}" for words, line in EXAMPLES[name])])


def _add_query_options(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--nodes", metavar="FILE", help="output of pbsnodes -av or qmgr's print node; - reads stdin")
    source.add_argument("--example", action="store_true", help="use an invented cluster (default: the live server)")
    parser.add_argument("--resources", metavar="FILE", help=_RESOURCES)
    parser.add_argument("--json", action="store_true", help="print JSON")
    _add_config_option(parser)


def _add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="a site config as JSON, in place of the installed one")
