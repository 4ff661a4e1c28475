"""`why`: what jobs and reservations wait for."""

import argparse
import contextlib
from typing import Dict, Hashable, List, Sequence

import attr

from nodefilter.errors import Error, excerpt, printable
from pbs_hooks.check.reservations import about_reservation
from pbs_hooks.check.verdict import Verdict, judge_queued
from pbs_hooks.check.why import despite_never, obstacles, what_pbs_says
from pbs_hooks.job.job import Job
from pbs_hooks.names import WAIT_KEY
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.vnode_state import load_with, tagging_of
from pbs_hooks.state.live import read_live
from pbs_hooks.state.site import Site
from placement.explain.start import roughly
from placement.explain.tables import Cell, Row, aligned

from .listed import Listed, look_up, my_waiting_jobs, read_work
from .sources import load_config
from .terminal import style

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
    commands = Commands.of_this_host()
    if not options.ids:
        return _table(my_waiting_jobs(commands), commands)
    listed = [look_up(commands, name) for name in options.ids]
    server = _Server(commands)
    statuses = []
    for number, (job, attributes) in enumerate(listed):
        print(end="\n" if number else "")
        statuses.append((_reservation if job.is_reservation else _job)(job, attributes, server))
    return max(statuses)


class _Server:
    """It is read once, however many jobs are asked about."""

    def __init__(self, commands: Commands) -> None:
        self.live = live = read_live(commands)
        self.work = read_work(commands, live.settings)
        load = load_with(live.nodes, live.cluster, self.work)
        tagging = tagging_of(live.nodes, live.cluster.inventory)
        self.site = Site(live.cluster, load, tagging, load_config(None, live.settings))
        self._verdicts: Dict[Hashable, Verdict] = {}

    def verdict(self, job: Job) -> Verdict:
        """Jobs that are alike get one verdict. When a job became eligible matters only if it holds out."""
        since = job.eligible_since if WAIT_KEY in job.resources else None
        key = (job.owner, job.state, job.queue, job.execution_time, job.estimated_start, since, *job.resources.items())
        if key not in self._verdicts:
            try:
                self._verdicts[key] = judge_queued(job, self._site_for(job), self.work.now)
            except Error as error:
                self._verdicts[key] = Verdict.refusal(error)
        return self._verdicts[key]

    def _site_for(self, job: Job) -> Site:
        """A top job does not stand in its own way."""
        name = job.array_id if job.is_subjob else job.id
        if "estimated.exec_vnode" not in self.work.jobs.get(name, {}):
            return self.site
        jobs = {**self.work.jobs, name: {**self.work.jobs[name], "estimated.start_time": ""}}
        load = load_with(self.live.nodes, self.live.cluster, attr.evolve(self.work, jobs=jobs))
        return attr.evolve(self.site, load=load)


def _job(job: Job, attributes: Dict[str, str], server: _Server) -> int:
    if job.state in _STATES:
        print(f"{job.id} does not wait: it is {_STATES[job.state]}.")
        return 0
    verdict = server.verdict(job)
    lines = [f"{job.id} is in state {job.state}."]
    with contextlib.suppress(Error):  # The verdict says if its request cannot be read.
        lines += obstacles(job, attributes, server.live.settings, server.site)
    lines += what_pbs_says(job)
    lines += () if verdict.never else despite_never(job.comment)
    print("\n".join([*lines, _capitalised(verdict.explanation.text(style()))]))
    return int(verdict.never)


def _reservation(reservation: Job, attributes: Dict[str, str], server: _Server) -> int:
    lines, is_sound = about_reservation(reservation, attributes, server.site, server.work)
    print("\n".join(lines))
    return int(not is_sound)


def _table(listed: Sequence[Listed], commands: Commands) -> int:
    if not listed:
        print("You have no waiting jobs.")
        return 0
    server = _Server(commands)
    rows: List[Row] = [[Cell(heading, "title") for heading in ("job", "name", "queue", "state", "start", "why")]]
    status = 0
    for job, attributes in listed:
        verdict = server.verdict(job)
        status = max(status, verdict.never)
        reason = Cell(_main_reason(job, attributes, verdict, server), "bad" if verdict.never else "")
        own_name = excerpt(attributes.get("Job_Name", ""), 16)
        rows.append([job.id, own_name, printable(job.queue), job.state, _start(verdict, server.work.now), reason])
    print("\n".join(aligned(rows, style())))
    return int(status)


def _start(verdict: Verdict, now: int) -> str:
    if verdict.never or verdict.start is None:
        return "never" if verdict.never else "unknown"
    return f"in {roughly(verdict.start - now)}" if verdict.start > now else "now"


def _main_reason(job: Job, attributes: Dict[str, str], verdict: Verdict, server: _Server) -> str:
    if verdict.never:
        return _capitalised(verdict.explanation.summary.splitlines()[0])
    own = next(obstacles(job, attributes, server.live.settings, server.site), None)
    if own is None and verdict.startable:
        return next(what_pbs_says(job), "There is room, and the scheduler has not come to it yet.")
    return own or verdict.waits_for


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
