"""The `nodefilter` command. Exit status: 0 yes, 1 no, 2 a malformed call, expression or file."""

import argparse
import functools
import os
import sys
from typing import List, Optional

from nodefilter import Error, __version__

from . import admin, jobs, queries, site_status
from .sources import add_source_options
from .trying import add_try


@functools.lru_cache(maxsize=None)
def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nodefilter", description="Per-chunk node filters for PBS.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"nodefilter {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands.required = True

    def command(run: object, summary: str, usage: Optional[str] = None) -> argparse.ArgumentParser:
        name = getattr(run, "__name__", "")
        added = commands.add_parser(name, help=summary, description=summary, usage=usage, allow_abbrev=False)
        added.set_defaults(run=run)
        return added

    nodes = command(queries.nodes, "list the vnodes that match a filter")
    nodes.add_argument("expression", metavar="EXPR", help="a filter, such as 'mem>=64gb and model!=san'")
    classes = command(queries.classes, "list the kinds of node, and what there is to filter on")
    classes.add_argument("--by", metavar="RES,...", help="the resources that make a kind (default: the telling ones)")
    check = command(jobs.check, "say whether a job can run, and why not", "%(prog)s [options] -- QSUB_ARGUMENTS")
    check.add_argument("arguments", metavar="QSUB_ARGUMENTS", nargs="*", help="what you would give to qsub")
    check.add_argument("--now", action="store_true", help="say no unless the job could start at once")
    why = command(jobs.why, "say why a queued job waits")
    show = command(jobs.show, "print a job's request as its owner wrote it, as options for qsub")
    for about_a_job in (why, show):
        about_a_job.add_argument("job", metavar="JOBID")
    for query in (nodes, classes, check):
        add_source_options(query)
        query.add_argument("--json", action="store_true", help="print JSON")
    install = command(admin.install, "install on this PBS server, or upgrade")
    uninstall = command(admin.uninstall, "remove from this PBS server")
    uninstall.add_argument("--force", action="store_true", help="go on although jobs depend on it, and hold them")
    for change in (install, uninstall):
        change.add_argument("--dry-run", action="store_true", help="print the steps and change nothing")
    usage = "%(prog)s [--probe USER] [-- QSUB_OPTIONS]"
    doctor = command(admin.doctor, "check the installation on this PBS server", usage)
    doctor.add_argument("--probe", metavar="USER", help="also start a plain and a filtered job as this user")
    doctor.add_argument("arguments", metavar="QSUB_OPTIONS", nargs="*", help="what the site asks of every job")
    status = command(site_status.status, "show the marks, sets, waiting jobs and the last period")
    formats = status.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--prometheus", action="store_true", help="print Prometheus's text format")
    bundle = command(admin.bundle, "write the hook scripts and a qmgr script, to review and apply by hand")
    bundle.add_argument("--output", metavar="DIR", default="nodefilter-bundle", help="default: %(default)s")
    for configured in (nodes, classes, check, install, bundle):
        configured.add_argument("--config", metavar="FILE", help="a site config as JSON, in place of the installed one")
    add_try(commands)
    return parser


def main(arguments: Optional[List[str]] = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again when it closes the stream.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (Error, OSError) as error:
        print(f"nodefilter: {error}", file=sys.stderr)
        return 2
    return status
