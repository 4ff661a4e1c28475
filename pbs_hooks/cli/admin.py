"""The commands for admins: `install`, `uninstall`, `doctor`, `config` and `bundle`."""

import argparse
import contextlib
import fcntl
import os
import sys
import tempfile
from pathlib import Path
from typing import Iterator, List

import attr

from nodefilter import Error
from nodefilter.errors import plural
from pbs_hooks.config import Config
from pbs_hooks.deploy.bundle import QMGR_FILE, write_bundle
from pbs_hooks.deploy.config_changes import about_stranding, changes, dropped, newly_stranded, unknown_accounts
from pbs_hooks.deploy.doctor import Doctor
from pbs_hooks.deploy.install import install_steps, installed_config
from pbs_hooks.deploy.status import read_jobs
from pbs_hooks.deploy.steps import Step, local_server
from pbs_hooks.deploy.trials import Trials
from pbs_hooks.deploy.uninstall import dependents, our_resources, uninstall_steps
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qmgr import read_server
from pbs_hooks.state.live import read_live
from pbs_hooks.state.summary import SiteSummary
from placement.explain.tables import Cell, Row, aligned

from .sources import load_config
from .terminal import style

_DRY_RUN = "This was a dry run: nothing was changed."
_NEXT = "Run `nodefilter doctor` to check it."
_SAFE = "It is safe to stop here. Run the same command again to finish."


def install(options: argparse.Namespace) -> int:
    """Run `nodefilter install`, and give its exit status."""
    given = load_config(options.config)
    with _changing_server() as commands, tempfile.TemporaryDirectory(prefix="nodefilter-") as scratch:
        wanted = given if options.config else installed_config(commands) or Config()
        steps = list(install_steps(commands, wanted, Path(scratch)))
        for unknown in unknown_accounts(wanted.access):
            print(f"Warning: {unknown}")
        if options.config and not _may_replace_config(commands, wanted, options.dry_run):
            print("Nothing was changed. To keep what is installed, start from: nodefilter config > site.json")
            return 1
        _take(steps, options)
    print(_DRY_RUN if options.dry_run else f"nodefilter is installed. {_NEXT}")
    return 0


def _may_replace_config(commands: Commands, given: Config, dry_run: bool) -> bool:
    """Show what would change. On a terminal it asks before a setting is dropped or a job is stranded."""
    try:
        installed = installed_config(commands) or Config()
    except Error:
        print("The installed config is broken, and this one replaces it.")
        installed = attr.evolve(given, require={})
    else:
        if installed != given:
            print("The config changes:", *changes(installed, given), sep="\n  ")
    lost = dropped(installed, given)
    harms = [f"drops {', '.join(lost)}"] if lost else []
    if given.require and (given.require, given.aliases) != (installed.require, installed.aliases):
        names = newly_stranded(installed, given, read_live(commands).cluster, read_jobs(commands))
        print(about_stranding(names))
        harms += [f"strands {plural(len(names), 'job')}"] if names else []
    if dry_run or not harms or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return True
    print(f"This {' and '.join(harms)}. Go on? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def config(options: argparse.Namespace) -> int:
    """Run `nodefilter config`, which prints the installed config.

    Root on the server's host gets the hooks' own. Anyone else gets the copy that the server shows.
    """
    commands = Commands.of_this_host()
    installed = None
    with contextlib.suppress(PermissionError):
        installed = installed_config(commands)
    if installed is None:
        summary = SiteSummary.shown_in(read_server(commands.qmgr(["print server"])))
        if summary is None:
            raise Error("the server shows no config. nodefilter is not installed, or is of a later release.")
        installed = summary.config
    print(installed.to_json(), end="")
    return 0


def uninstall(options: argparse.Namespace) -> int:
    """Run `nodefilter uninstall`, and give its exit status."""
    with _changing_server() as commands:
        affected = dependents(commands)
        if affected:
            print("These have a filter. With --force:", *affected, sep="\n  ")
        if affected and not options.force:
            print("Nothing was changed.")
            return 1
        _take(list(uninstall_steps(commands)), options)
        left = our_resources(commands)
    if options.dry_run:
        print(_DRY_RUN)
    elif left:
        print(f"The hooks are gone, and {plural(len(left), 'resource')} cannot go yet: {', '.join(left)}.")
        print("Run uninstall again once no job, even in the history, and no reservation names them.")
    else:
        print("nodefilter is removed.")
    return 0


def doctor(options: argparse.Namespace) -> int:
    """Run `nodefilter doctor`. Its exit status is 1 if it has found a fault."""
    commands = local_server()
    findings = Doctor(commands, Trials(commands, options.probe, options.arguments)).examine()
    rows: List[Row] = []
    for each in findings:
        rows.append([Cell("FAULT", "bad") if each.cure else Cell("ok", "good"), each.subject, each.text])
        if each.cure:
            rows.append(["", "", each.cure])
    print("\n".join(aligned(rows, style())))
    return int(any(each.cure for each in findings))


def bundle(options: argparse.Namespace) -> int:
    """Run `nodefilter bundle`, which writes the files for an install by hand."""
    for path in write_bundle(Path(options.output), load_config(options.config)):
        print(path)
    print(f"Review these, then follow the comments at the top of {QMGR_FILE}.")
    return 0


@contextlib.contextmanager
def _changing_server() -> Iterator[Commands]:
    """For one command at a time. The lock ends with the process, however that ends."""
    commands = local_server()
    folder = os.open(str(commands.home / "server_priv"), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield commands
    except BlockingIOError:
        raise Error("another install or uninstall is running. Wait until it has ended.") from None
    except KeyboardInterrupt:
        raise Error(f"interrupted. {_SAFE}") from None
    finally:
        os.close(folder)


def _take(steps: List[Step], options: argparse.Namespace) -> None:
    """Take the steps in order. A step of a stage is named only on request, or if there is something to say of it."""
    shown = ""
    for step in steps:
        is_summed_up = bool(step.stage) and not (options.dry_run or options.verbose)
        progress = step.stage if is_summed_up else step.description
        details = [step.description] if is_summed_up else []
        try:
            if progress != shown or not is_summed_up:
                print(progress, flush=True)
            shown = progress
            remark = None if options.dry_run else step.run()
        except (Error, OSError) as error:
            raise Error("\n".join([*details, str(error), _SAFE])) from None
        if remark:
            print(*details, remark, sep="\n")
