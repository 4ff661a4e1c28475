"""The command `try`: what any hook does to one request, on the test kit's stand-in."""

import argparse
import getpass
import shlex
from typing import TYPE_CHECKING, Iterator, List, Mapping, Tuple

from nodefilter.errors import Error
from pbs_hooks.server.pbsnodes import Nodes
from pbs_hooks.server.qmgr import ServerSettings, read_server

from .sources import load_source, read_file
from .terminal import warn

if TYPE_CHECKING:
    from pbs_hooks.testkit.trial import Finding

# The option that says what is asked of the job or reservation once it is there.
_CHANGES = {"modifyjob": "alter", "modifyresv": "alter", "movejob": "move"}
# These are shown only where the hook has changed them.
_LENGTHY = ("Submit_arguments", "Variable_List")
_STORED = ("queue", "job_state", "schedselect", "Resource_List.")
_UNSET = "-"
_WIDEST_COLUMN = 48


def try_(options: argparse.Namespace) -> int:
    """Run a hook once on the stand-in, and print what it has done."""
    # Loading the stand-in takes longer than most of the other commands do.
    from pbs_hooks.testkit.trial import Trial, try_hook

    trial = Trial(
        script=_script(options.hook),
        event=options.event,
        user=options.user or getpass.getuser(),
        arguments=options.arguments,
        change=_change(options),
        config=read_file(options.hook_config, str) if options.hook_config else None,
        with_nodefilter=options.with_nodefilter,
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
