"""Asking the server for the jobs and reservations that a command is about."""

import getpass
import re
from typing import Dict, List, Tuple

from nodefilter.errors import Error, excerpt
from pbs_hooks.job.job import Job
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qstat import read_status

# An id, with the attributes that PBS shows.
Listed = Tuple[str, Dict[str, str]]

_RESERVATION = re.compile(r"[RSM][0-9]+(?:[.@]\S+)?")


def is_reservation(name: str) -> bool:
    return bool(_RESERVATION.fullmatch(name))


def status_of(commands: Commands, name: str) -> Listed:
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


def reservation_status(commands: Commands, name: str) -> Listed:
    """pbs_rstat succeeds for a reservation that it does not know."""
    for each in read_status(commands.run("pbs_rstat", "-f")).items():
        if each[0].partition(".")[0] == re.split("[.@]", name)[0]:
            return each
    raise Error(f"the server has no reservation {excerpt(name)}. PBS forgets one that is over, or that it has denied.")


def my_waiting_jobs(commands: Commands) -> List[Listed]:
    """An array counts while any of its subjobs waits."""
    mine = []
    for name, attributes in read_status(commands.run("qstat", "-f")).items():
        job = Job.from_status(name, attributes)
        if (
            job.owner == getpass.getuser()
            and job.alterable
            and "Queued:0 " not in attributes.get("array_state_count", "")
        ):
            mine.append((name, attributes))
    return mine
