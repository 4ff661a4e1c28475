"""Asking the server for the jobs and reservations that a command is about."""

import getpass
import os
import re
import time
from typing import Dict, List, Optional, Tuple

from nodefilter.errors import Error, excerpt
from pbs_hooks.job.job import Job
from pbs_hooks.server.calendars import Work
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.errors import JobFinished
from pbs_hooks.server.qmgr import Objects, ServerSettings
from pbs_hooks.server.qstat import read_status
from pbs_hooks.server.schedulers import list_schedulers
from pbs_hooks.server.usage import copies_of

# A job or a reservation, with all the attributes that PBS shows.
Listed = Tuple[Job, Dict[str, str]]

_RESERVATION = re.compile(r"[RSM][0-9]+(?:[.@]\S+)?")


def look_up(commands: Commands, name: str) -> Listed:
    """Ask the server about the job or the reservation that has this id."""
    return _reservation_status(commands, name) if _RESERVATION.fullmatch(name) else status_of(commands, name)


def status_of(commands: Commands, name: str) -> Listed:
    """Ask qstat about a job, which may have finished."""
    if not name[:1].isdigit():
        raise Error(f"'{excerpt(name)}' is not a job's id. Write it as qstat shows it.")
    try:
        listed = read_status(commands.run("qstat", "-f", name))
    except JobFinished:
        listed = read_status(commands.run("qstat", "-fx", name))
    if not listed:
        raise Error(f"the server does not show you {excerpt(name)}. Only its owner and admins may ask about it.")
    job_id, attributes = next(iter(listed.items()))
    return Job.from_status(job_id, attributes), attributes


def _reservation_status(commands: Commands, name: str) -> Listed:
    """pbs_rstat succeeds for a reservation that it does not know."""
    for full_name, attributes in read_status(commands.run("pbs_rstat", "-f")).items():
        if full_name.partition(".")[0] == re.split("[.@]", name)[0]:
            return Job.from_reservation(full_name, attributes), attributes
    raise Error(f"the server has no reservation {excerpt(name)}. PBS forgets one that is over, or that it has denied.")


def my_waiting_jobs(commands: Commands) -> List[Listed]:
    """Ask the server for the waiting jobs of whoever runs the command."""
    return waiting_jobs(read_status(commands.run("qstat", "-f")), getpass.getuser())


def waiting_jobs(jobs: Objects, owner: Optional[str]) -> List[Listed]:
    """Pick the waiting jobs of an owner, or with None of everybody. An array counts while any of its subjobs waits."""
    found = []
    for name, attributes in jobs.items():
        waiting, _ = copies_of(name, attributes)
        if not waiting or owner not in (None, attributes.get("Job_Owner", "").partition("@")[0]):
            continue
        job = Job.from_status(name, attributes)
        if job.alterable:
            found.append((job, attributes))
    return found


def read_work(commands: Commands, settings: ServerSettings) -> Work:
    """Ask the server for its jobs, reservations and schedulers, as far as it shows them to this user."""
    jobs = read_status(commands.run("qstat", "-f", "-t"))
    reservations = read_status(commands.run("pbs_rstat", "-f"))
    is_all = os.geteuid() == 0 or settings.server.get("query_other_jobs") == "True"
    return Work(jobs, reservations, list_schedulers(commands), int(time.time()), is_all)
