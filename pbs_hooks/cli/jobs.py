"""The commands that ask about a job: `check`, `why` and `show`."""

import argparse
import contextlib
import getpass
import json
import os
import sys
import time
from typing import Any, Dict, List, Sequence, Tuple

from nodefilter.errors import Error, excerpt, printable
from pbs_hooks.check.as_written import options_of
from pbs_hooks.check.blind_spots import unfollowed
from pbs_hooks.check.dry_run import dry_run, queue_named
from pbs_hooks.check.live_load import read_load
from pbs_hooks.check.submitter import Submitter
from pbs_hooks.check.verdict import Verdict, judge_queued
from pbs_hooks.check.warnings import unknown_in
from pbs_hooks.check.why import despite_never, obstacles
from pbs_hooks.job.job import Job
from pbs_hooks.job.trail import chosen
from pbs_hooks.qsub.options import read_options, unread_directives
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qstat import read_status
from pbs_hooks.state.live import read_live
from pbs_hooks.state.summary import SiteSummary
from placement.capacity.cluster import Cluster

from .parsers import add_command, add_config_option
from .sources import Source, add_source_options, load_config, load_source, read_file
from .terminal import style, warn

_STATES = {
    "R": "running",
    "E": "ending",
    "S": "suspended",
    "U": "suspended",
    "X": "finished",
    "F": "finished",
    "T": "in transit",
}


def add_commands(commands: Any) -> None:
    usage = "%(prog)s [options] -- QSUB_ARGUMENTS"
    parser = add_command(commands, check, "say whether a job can run, and why not", usage)
    parser.add_argument("arguments", metavar="QSUB_ARGUMENTS", nargs="*", help="what you would give to qsub")
    parser.add_argument("--now", action="store_true", help="say no unless the job could start at once")
    add_source_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_config_option(parser)

    parser = add_command(commands, why, "say why a queued job waits")
    parser.add_argument("job", metavar="JOBID")

    parser = add_command(commands, show, "print a job's request as its owner wrote it, as options for qsub")
    parser.add_argument("job", metavar="JOBID")


def check(options: argparse.Namespace) -> int:
    source = load_source(options)
    script = _script(options.arguments)
    config = load_config(options.config, source.summary)
    submitter = Submitter(getpass.getuser(), source.settings, _has_job if source.live else None)
    load = read_load(Commands.of_this_host(), source.live) if source.live else None

    def judged(cluster: Cluster) -> Verdict:
        return dry_run(options.arguments, script, source.site(cluster, config, load), submitter)

    verdict = judged(source.cluster)
    for doubt in source.doubts(" ".join([*options.arguments, script]), lambda each: _vnodes(judged(each))):
        warn(doubt)
    queue = queue_named(options.arguments, script, source.settings)
    blind_spots = [*source.blind_spots, *unfollowed(source.settings, source.nodes, queue, submitter.user)]
    if options.json:
        print(json.dumps(_as_data(verdict, blind_spots)))
    else:
        print(verdict.text(options.now, style()))
        if source.blind_spots:
            print("\n  ".join(["Not considered:", *blind_spots]))
    return 0 if verdict.is_yes(options.now) else 1


def _has_job(name: str) -> bool:
    try:
        _status(Commands.of_this_host(), name)
    except Error as error:
        return "Unknown Job Id" not in str(error)
    return True


def _status(commands: Commands, name: str) -> Tuple[str, Dict[str, str]]:
    """Of a job that may have finished."""
    if not name[:1].isdigit():
        raise Error(f"'{excerpt(name)}' is not a job's id. Write it as qstat shows it.")
    try:
        listed = read_status(commands.run("qstat", "-f", name))
    except Error as error:
        if "has finished" not in str(error):
            raise
        listed = read_status(commands.run("qstat", "-fx", name))
    if not listed:
        raise Error(f"the server does not show you {excerpt(name)}. Only its owner and admins may ask about it.")
    return next(iter(listed.items()))


def _vnodes(verdict: Verdict) -> List[List[str]]:
    return [vnodes for _, vnodes in verdict.chunks]


def _script(arguments: List[str]) -> str:
    _, rest = read_options(arguments)
    if not rest or arguments[: -len(rest)][-1:] == ["--"]:
        return ""
    if len(rest) > 1:
        raise Error(f"qsub takes one script after its options, not '{excerpt(' '.join(rest))}'. Check the quotes.")
    if rest[0] != "-" and not os.path.exists(rest[0]):
        warn(f"there is no {excerpt(rest[0])}, so its #PBS lines are left out.")
        return ""
    return read_file(rest[0], lambda text: _as_its_author_sees_it(text, excerpt(rest[0])), "utf-8")


def _as_its_author_sees_it(text: str, name: str) -> str:
    """The answer is for the script as its author sees it. A warning says where qsub would see it otherwise."""
    if text.startswith("\ufeff"):
        warn(f"{name} starts with a byte order mark, so qsub would skip its #PBS lines. Save it without one.")
    if "\r" in text:
        warn(f"{name} has Windows line ends, which the job's shell would trip over. Run: dos2unix {name}")
    script = "".join(line + "\n" for line in text.lstrip("\ufeff").splitlines())
    for number in unread_directives(script)[:1]:
        warn(f"qsub skips the #PBS line {number} of {name}, since it reads only up to the first command.")
    return script


def _as_data(verdict: Verdict, blind_spots: Sequence[str]) -> Dict[str, Any]:
    data: Dict[str, Any] = {"accepted": verdict.accepted, "message": verdict.message}
    if verdict.accepted:
        chunks = [
            {"count": chunk.count, "resources": {field.key: field.value for field in chunk.fields}, "vnodes": vnodes}
            for chunk, vnodes in verdict.chunks
        ]
        data.update(now=verdict.startable, select=verdict.select, same=dict(verdict.same), chunks=chunks)
        data["start"] = verdict.start
        data["not_considered"] = blind_spots
    return data


def why(options: argparse.Namespace) -> int:
    commands = Commands.of_this_host()
    name, attributes = _status(commands, options.job)
    job = Job.from_status(name, attributes)
    if job.state in _STATES:
        print(f"{job.id} does not wait: it is {_STATES[job.state]}.")
        return 0
    live = read_live(commands)
    config = load_config(None, SiteSummary.shown_in(live.settings))
    print("\n".join([f"{job.id} is in state {job.state}.", *obstacles(job, attributes, live)]))
    load = read_load(commands, live, without=job.array_id if job.is_subjob else job.id)
    try:
        site = Source(live.cluster, live.nodes, live.settings).site(live.cluster, config, load)
        verdict = judge_queued(job, site, int(time.time()))
    except Error as error:
        verdict = Verdict.refusal(error)
    for line in () if verdict.never else despite_never(job.comment):
        print(line)
    text = verdict.explanation.text(style())
    print(text[0].upper() + text[1:])
    return int(verdict.never)


def show(options: argparse.Namespace) -> int:
    """Only the options go to the standard output, so that a script can use them."""
    commands = Commands.of_this_host()
    job = Job.from_status(*_status(commands, options.job))
    cluster = read_live(commands).cluster
    print(" ".join(options_of(job, cluster)), flush=True)
    request = job.stored_request().request
    notes = [f"The alias {name} stood for: {printable(text)}" for name, text in request.aliases]
    choices = ", ".join(chosen(job.resources))
    notes += [f"Chosen: {choices}"] if choices else []
    # A resource that the filter names may have been deleted since.
    with contextlib.suppress(Error):
        notes += unknown_in(request, cluster)
    for note in notes:
        print(note, file=sys.stderr)
    return 0
