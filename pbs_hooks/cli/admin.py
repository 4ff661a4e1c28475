"""The commands for admins: `install`, `uninstall`, `doctor` and `bundle`."""

import argparse
import tempfile
from pathlib import Path
from typing import Any, List

from nodefilter import Error
from nodefilter.errors import plural
from pbs_hooks.deploy.bundle import QMGR_FILE, write_bundle
from pbs_hooks.deploy.doctor import Doctor
from pbs_hooks.deploy.install import install_steps, installed_config
from pbs_hooks.deploy.rollback import Before
from pbs_hooks.deploy.steps import Step, require_server
from pbs_hooks.deploy.trials import Trials
from pbs_hooks.deploy.uninstall import dependent_jobs, uninstall_steps
from pbs_hooks.server.commands import Commands
from placement.explain.tables import Cell, Row, aligned

from .parsers import add_command, add_config_option
from .sources import load_config
from .terminal import style


def add_commands(commands: Any) -> None:
    parser = add_command(commands, install, "install on this PBS server, or upgrade")
    parser.add_argument("--dry-run", action="store_true", help="print the steps and change nothing")
    add_config_option(parser)

    parser = add_command(commands, uninstall, "remove from this PBS server")
    parser.add_argument("--force", action="store_true", help="go on although jobs depend on it, and hold them")
    parser.add_argument("--dry-run", action="store_true", help="print the steps and change nothing")

    usage = "%(prog)s [--probe USER] [-- QSUB_OPTIONS]"
    parser = add_command(commands, doctor, "check the installation on this PBS server", usage)
    parser.add_argument("--probe", metavar="USER", help="also start a plain and a filtered job as this user")
    parser.add_argument("arguments", metavar="QSUB_OPTIONS", nargs="*", help="what the site asks of every job")

    parser = add_command(commands, bundle, "write the hook scripts and a qmgr script, to review and apply by hand")
    parser.add_argument("--output", metavar="DIR", default="nodefilter-bundle", help="default: %(default)s")
    add_config_option(parser)


def install(options: argparse.Namespace) -> int:
    given = load_config(options.config)
    commands = _local_server()
    with tempfile.TemporaryDirectory(prefix="nodefilter-") as scratch:
        config = given if options.config else installed_config(commands)
        steps = list(install_steps(commands, config, Path(scratch)))
        before = Before.read(commands)
        try:
            _take(steps, options.dry_run, "nodefilter is installed.")
        except (Error, OSError) as error:
            raise Error(f"{error}\n{_undo(before, Path(scratch))}") from None
    return 0


def _undo(before: Before, scratch: Path) -> str:
    try:
        before.restore(scratch)
    except (Error, OSError) as error:
        return f"The steps so far could not be undone: {error}\nRun install again, or uninstall."
    return "The steps so far have been undone."


def uninstall(options: argparse.Namespace) -> int:
    commands = _local_server()
    jobs = dependent_jobs(commands)
    print(f"Depending on nodefilter: {plural(len(jobs), 'job')}.")
    for job, state in jobs.items():
        print(f"  {job} ({state})")
    if jobs and not options.force:
        print("Nothing was changed. Let them end, or give --force to hold them and go on.")
        return 1
    _take(list(uninstall_steps(commands)), options.dry_run, "nodefilter is removed.")
    return 0


def doctor(options: argparse.Namespace) -> int:
    commands = _local_server()
    findings = Doctor(commands, Trials(commands, options.probe, options.arguments)).examine()
    rows: List[Row] = []
    for each in findings:
        rows.append([Cell("FAULT", "bad") if each.cure else Cell("ok", "good"), each.subject, each.text])
        if each.cure:
            rows.append(["", "", each.cure])
    print("\n".join(aligned(rows, style())))
    return int(any(each.cure for each in findings))


def bundle(options: argparse.Namespace) -> int:
    for path in write_bundle(Path(options.output), load_config(options.config)):
        print(path)
    print(f"Review these, then follow the comments at the top of {QMGR_FILE}.")
    return 0


def _local_server() -> Commands:
    commands = Commands.of_this_host()
    require_server(commands)
    return commands


def _take(steps: List[Step], dry_run: bool, done: str) -> None:
    for step in steps:
        print(step.description, flush=True)
        remark = None if dry_run else step.run()
        if remark:
            print(remark)
    print("This was a dry run: nothing was changed." if dry_run else done)
