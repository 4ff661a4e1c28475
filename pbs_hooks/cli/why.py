"""`why`: what jobs and reservations wait for."""

import argparse
import contextlib
import getpass
import json
import sys
from typing import Any, Dict, List, Sequence

from nodefilter import parse
from nodefilter.errors import Error, excerpt, plural, printable
from pbs_hooks.check.prospect import Prospect
from pbs_hooks.check.reservations import about_reservation
from pbs_hooks.check.why import despite_never, obstacles, what_pbs_says
from pbs_hooks.job.job import Job
from pbs_hooks.server.commands import Commands
from placement.explain.start import roughly
from placement.explain.tables import Cell, Row, aligned
from placement.vnodes.folding import abridged

from .listed import Listed, look_up, waiting_jobs
from .terminal import style, warn
from .waiting import Server

_STATES = {
    "R": "running",
    "E": "ending",
    "S": "suspended",
    "U": "suspended",
    "X": "finished",
    "F": "finished",
    "T": "in transit",
}


def why(options: argparse.Namespace) -> int:
    """Say why jobs wait. The exit status is 1 if any of them can never start."""
    if options.all and options.ids:
        raise Error("give --all or the ids of jobs, and not both.")
    without = None if options.without is None else parse(options.without)
    commands = Commands.of_this_host()
    listed = [look_up(commands, name) for name in options.ids]
    server = Server(commands, without)
    if without:
        _tell_what_is_gone(server.gone)
    if options.all and not server.work.is_all:
        warn("the server shows you only your own jobs, unless you are an operator or a manager.")
    if not options.ids:
        listed = waiting_jobs(server.work.jobs, None if options.all else getpass.getuser())
    if options.json:
        data = [_as_data(job, attributes, server) for job, attributes in listed]
        print(json.dumps(data))
        return int(any(each["never"] for each in data))
    if not options.ids:
        return _table(listed, server, options.all)
    statuses = []
    for number, (job, attributes) in enumerate(listed):
        print(end="\n" if number else "")
        statuses.append((_reservation if job.is_reservation else _job)(job, attributes, server))
    return max(statuses)


def _tell_what_is_gone(names: Sequence[str]) -> None:
    if names:
        print(f"As if {plural(len(names), 'vnode')} had been deleted: {abridged(names)}", file=sys.stderr)
    else:
        warn("no vnode matches --without, so all of them count.")


def _job(job: Job, attributes: Dict[str, str], server: Server) -> int:
    if job.state in _STATES:
        print(f"{job.id} does not wait: it is {_STATES[job.state]}.")
        return 0
    verdict = server.verdict(job)
    lines = [f"{job.id} is in state {job.state}.", *_obstacles(job, attributes, server), *what_pbs_says(job)]
    lines += () if verdict.never else despite_never(job.comment)
    lines.append(_capitalised(verdict.explanation.text(style())))
    for suggestion in server.sooner(job):
        lines += suggestion.lines(server.work.now, job.id)
    print("\n".join(lines))
    return int(verdict.never)


def _obstacles(job: Job, attributes: Dict[str, str], server: Server) -> List[str]:
    found: List[str] = []
    with contextlib.suppress(Error):  # The verdict says if its request cannot be read.
        found.extend(obstacles(job, attributes, server.settings, server.site))
    return found


def _reservation(reservation: Job, attributes: Dict[str, str], server: Server) -> int:
    lines, is_sound = about_reservation(reservation, attributes, server.site, server.work)
    print("\n".join(lines))
    return int(not is_sound)


def _table(listed: Sequence[Listed], server: Server, of_all_users: bool) -> int:
    if not listed:
        print("No job waits." if of_all_users else "You have no waiting jobs.")
        return 0
    headings = ["job", *(["user"] if of_all_users else []), "name", "queue", "state", "start", "why"]
    rows: List[Row] = [[Cell(heading, "title") for heading in headings]]
    status = 0
    for job, attributes in listed:
        prospect = server.prospect(job)
        status = max(status, prospect.never)
        user = [printable(job.owner)] if of_all_users else []
        name = excerpt(attributes.get("Job_Name", ""), 16)
        reason = Cell(_main_reason(job, attributes, prospect, server), "bad" if prospect.never else "")
        rows.append([job.id, *user, name, printable(job.queue), job.state, _start(prospect, server.work.now), reason])
    print("\n".join(aligned(rows, style())))
    return int(status)


def _as_data(job: Job, attributes: Dict[str, str], server: Server) -> Dict[str, Any]:
    """A reservation, and a job that does not wait, have the same keys as a waiting job."""
    sooner = []
    if job.is_reservation:
        lines, is_sound = about_reservation(job, attributes, server.site, server.work)
        prospect = Prospect(" ".join(lines), never=not is_sound)
        reason = prospect.cause
    elif job.state in _STATES:
        prospect = Prospect(f"It does not wait: it is {_STATES[job.state]}.")
        reason = prospect.cause
    else:
        prospect = server.prospect(job)
        reason = _main_reason(job, attributes, prospect, server)
        sooner = [suggestion.as_data(job.id) for suggestion in server.sooner(job)]
    return {
        "job": job.id,
        "user": job.owner,
        "name": attributes.get("Job_Name") or attributes.get("Reserve_Name", ""),
        "queue": attributes.get("queue", ""),
        "state": attributes.get("reserve_state", job.state),
        "never": prospect.never,
        "now": prospect.startable,
        "start": prospect.start,
        "reason": reason,
        "comment": job.comment,
        "sooner": sooner,
    }


def _start(prospect: Prospect, now: int) -> str:
    if prospect.never or prospect.start is None:
        return "never" if prospect.never else "unknown"
    return f"in {roughly(prospect.start - now)}" if prospect.start > now else "now"


def _main_reason(job: Job, attributes: Dict[str, str], prospect: Prospect, server: Server) -> str:
    cause = _capitalised(prospect.cause.splitlines()[0])
    if prospect.never:
        return cause
    own = _obstacles(job, attributes, server)
    if not own and prospect.startable:
        return next(what_pbs_says(job), "There is room, and the scheduler has not come to it yet.")
    return own[0] if own else cause


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
