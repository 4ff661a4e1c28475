"""The work of a live server, as far as PBS shows its jobs to the one who asks."""

import os
import time

from pbs_hooks.server.calendars import Work
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qstat import read_status
from pbs_hooks.server.schedulers import list_schedulers
from pbs_hooks.server.vnode_state import load_with
from pbs_hooks.state.live import Live
from placement.capacity.load import Load


def read_work(commands: Commands, live: Live) -> Work:
    jobs = read_status(commands.run("qstat", "-f", "-t"))
    reservations = read_status(commands.run("pbs_rstat", "-f"))
    is_all = os.geteuid() == 0 or live.settings.server.get("query_other_jobs") == "True"
    return Work(jobs, reservations, list_schedulers(commands), int(time.time()), is_all)


def read_load(commands: Commands, live: Live) -> Load:
    return load_with(live.nodes, live.cluster, read_work(commands, live))
