"""The load of a live server with its calendar, as far as PBS shows its jobs to the one who asks."""

import os
import time

from pbs_hooks.server.calendars import Work
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qstat import read_status
from pbs_hooks.server.schedulers import list_schedulers
from pbs_hooks.server.vnode_state import load_with
from pbs_hooks.state.live import Live
from placement.capacity.load import Load


def read_load(commands: Commands, live: Live, without: str = "") -> Load:
    """The job of the id `without` does not stand in its own way."""
    jobs = read_status(commands.run("qstat", "-f", "-t"))
    jobs.pop(without, None)
    reservations = read_status(commands.run("pbs_rstat", "-f"))
    is_all = os.geteuid() == 0 or live.settings.server.get("query_other_jobs") == "True"
    work = Work(jobs, reservations, list_schedulers(commands), int(time.time()), is_all)
    return load_with(live.nodes, live.cluster, work)
