"""The load of a live server with its calendar, as far as PBS shows its jobs to the one who asks."""

import contextlib
import os
import time
from typing import Optional

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job.forecast import Forecast, in_scheduler_order
from pbs_hooks.job.job import Job, JobChunks
from pbs_hooks.server.calendars import Work, calendar_of, usage_of
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qstat import read_status
from pbs_hooks.server.schedulers import list_schedulers
from pbs_hooks.server.vnode_state import load_of
from pbs_hooks.state.live import Live
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load

_SECONDS = 3


def read_load(commands: Commands, live: Live, config: Config, before: str = "") -> Load:
    """With the waiting jobs that come `before` the one of that id, or with all."""
    cluster = live.cluster
    work = _work(commands, live)
    load = load_of(live.nodes, cluster.inventory, calendar_of(live.nodes, cluster.inventory, work, cluster))
    forecast = Forecast(cluster, attr.evolve(load, usage=usage_of(work, cluster)), work.now, config.period)
    jobs = [Job.from_status(name, attributes) for name, attributes in work.jobs.items()]
    for job in in_scheduler_order(jobs, cluster):
        if job.id == before:
            break
        if time.time() > work.now + _SECONDS:
            forecast.leave_out()
            break
        if job.is_eligible and not job.is_subjob:
            forecast.enter(job, _chunks(job, cluster, config))
    return forecast.load


def _work(commands: Commands, live: Live) -> Work:
    jobs = read_status(commands.run("qstat", "-f", "-t"))
    reservations = read_status(commands.run("pbs_rstat", "-f"))
    is_all = os.geteuid() == 0 or live.settings.server.get("query_other_jobs") == "True"
    return Work(jobs, reservations, list_schedulers(commands), int(time.time()), is_all)


def _chunks(job: Job, cluster: Cluster, config: Config) -> Optional[JobChunks]:
    with contextlib.suppress(Error):
        return job.chunks_to_place(cluster, config) if job.is_ours else None
    return None
