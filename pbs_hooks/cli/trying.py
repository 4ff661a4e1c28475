"""The command `try`: what any hook does to one request, on the test kit's stand-in."""

import argparse
import functools
import getpass
import shlex
from typing import TYPE_CHECKING, Any, Iterator, List, Mapping, Tuple

from nodefilter.errors import Error
from pbs_hooks.server.pbsnodes import Nodes
from pbs_hooks.server.qmgr import ServerSettings, read_server

from .sources import load_source, read_file
from .terminal import warn

if TYPE_CHECKING:
    from pbs_hooks.testkit.trial import Finding

_SUMMARY = "run any hook once on a stand-in for PBS, and show what it does"
_USAGE = "%(prog)s HOOK.py --event EVENT [options] [-- QSUB_ARGUMENTS]"
_EVENTS = (
    "queuejob postqueuejob modifyjob movejob runjob jobobit periodic resvsub modifyresv resv_confirm resv_begin "
    "resv_end execjob_begin execjob_prologue execjob_launch execjob_preterm execjob_epilogue execjob_end "
    "exechost_periodic exechost_startup"
)
# The option that says what is asked of the job or reservation once it is there.
_CHANGES = {"modifyjob": "alter", "modifyresv": "alter", "movejob": "move"}
# These are shown only where the hook has changed them.
_LENGTHY = ("Submit_arguments", "Variable_List")
_STORED = ("queue", "job_state", "schedselect", "Resource_List.")
_UNSET = "-"
_WIDEST_COLUMN = 48


def _parse(parser: argparse.ArgumentParser, words: List[str], namespace: Any = None) -> Any:
    """argparse would end the list of qsub's arguments, still empty, as soon as it has met the hook's name."""
    split = words.index("--") if "--" in words else len(words)
    options, unknown = argparse.ArgumentParser.parse_known_args(parser, words[:split], namespace)
    options.arguments = words[split + 1 :]
    return options, unknown


def add_try(commands: Any) -> None:
    """`commands` is what `add_subparsers` gives."""
    parser = commands.add_parser("try", help=_SUMMARY, description=_SUMMARY, usage=_USAGE, allow_abbrev=False)
    parser.parse_known_args = functools.partial(_parse, parser)
    parser.set_defaults(run=try_)
    parser.add_argument("hook", metavar="HOOK.py", help="the hook's script")
    parser.add_argument("--event", required=True, metavar="EVENT", choices=_EVENTS.split(), help="one of: %(choices)s")
    parser.add_argument("--hook-config", metavar="FILE", help="the hook's config file")
    parser.add_argument("--user", help="who submits (default: you)")
    parser.add_argument("--alter", metavar="OPTIONS", help="for modifyjob and modifyresv, as in --alter='-l ncpus=2'")
    parser.add_argument("--move", metavar="QUEUE", help="for movejob, the destination")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--nodes", metavar="FILE", help="output of pbsnodes -av (default: one vnode, and workq)")
    source.add_argument("--example", action="store_true", help="use an invented cluster")
    source.add_argument("--live", action="store_true", help="copy the vnodes and queues of this host's server")
    parser.add_argument("--resources", metavar="FILE", help="output of qmgr -c 'print server', for types and queues")


def try_(options: argparse.Namespace) -> int:
    # Loading the stand-in takes longer than most of the other commands do.
    from pbs_hooks.testkit.trial import Trial, try_hook

    trial = Trial(
        script=_script(options.hook),
        event=options.event,
        user=options.user or getpass.getuser(),
        arguments=options.arguments,
        change=_change(options),
        config=read_file(options.hook_config, str) if options.hook_config else None,
    )
    finding = try_hook(trial, *_site(options))
    for setting in finding.left_out:
        warn(f"left out {setting}")
    print("\n".join(_report(finding)))
    return 0 if finding.run.refusal is None and not finding.objection else 1


def _script(name: str) -> str:
    """PBS would only say that it failed to compile."""
    script = read_file(name, str)
    try:
        compile(script, name, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise Error(f"{name} is not valid Python, in line {error.lineno}.") from None
    return script


def _change(options: argparse.Namespace) -> List[str]:
    needed = _CHANGES.get(options.event)
    for name in ("alter", "move"):
        if (getattr(options, name) is None) == (name == needed):
            raise Error(f"--event {options.event} {'needs' if name == needed else 'takes no'} --{name}.")
    try:
        return shlex.split(getattr(options, needed)) if needed else []
    except ValueError:
        raise Error(f"a quote is not closed in --{needed}.") from None


def _site(options: argparse.Namespace) -> Tuple[Nodes, ServerSettings]:
    if options.nodes or options.example or options.live:
        source = load_source(options)
        return source.nodes, source.settings
    return {}, read_file(options.resources, read_server) if options.resources else ServerSettings()


def _report(finding: "Finding") -> Iterator[str]:
    run = finding.run
    yield "Accepted." if run.refusal is None else f"Rejected: {run.refusal}"
    if run.error:
        yield f"The hook failed in {run.error}"
    if finding.objection:
        yield f"But PBS then refuses: {finding.objection}"
    for name, after in run.after.items():
        before = run.before.get(name, {})
        if name in ("job", "resv") or before != after:
            yield from ("", *_table(name, before, after))
    stored = [f"  {key} = {text}" for key, text in sorted(finding.stored.items()) if key.startswith(_STORED)]
    if stored:
        yield from ("", "The server then has:", *stored)
    logged = [f"  {line}" for line in run.log]
    yield from ("", "The hook's log:" if logged else "The hook has logged nothing.", *logged)


def _table(heading: str, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    """Of a job or a reservation it has all attributes, and of anything else those that have changed."""
    rows = [(" ", heading, "before", "after")]
    for key in sorted(old.keys() | new.keys(), key=str.lower):
        has_changed = old.get(key) != new.get(key)
        if has_changed or (heading in ("job", "resv") and not key.startswith(_LENGTHY)):
            rows.append(("*" if has_changed else " ", key, old.get(key, _UNSET), new.get(key, _UNSET)))
    names, olds = (min(_WIDEST_COLUMN, max(len(row[column]) for row in rows)) for column in (1, 2))
    for mark, key, was, now in rows:
        yield f"{mark} {key:{names}}  {was:{olds}}  {now}"
