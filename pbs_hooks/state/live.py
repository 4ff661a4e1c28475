"""Asking a live server for its cluster and its jobs."""

import calendar
import time
from pathlib import Path
from typing import AbstractSet, Dict, Mapping, Optional

import attr

from nodefilter.errors import Error
from pbs_hooks.job.job import Job
from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.pbsnodes import Nodes, read_nodes, section
from pbs_hooks.server.qmgr import ServerSettings, read_listing, read_server
from pbs_hooks.server.qstat import read_status
from pbs_hooks.server.sched_config import checked_resources
from placement.capacity.cluster import Cluster
from placement.request.select import TAG_KEY

from .site import Site

# What PBS ships on the resources: line, and our tag.
_STOCK = frozenset({"ncpus", "mem", "arch", "host", "vnode", TAG_KEY})


@attr.frozen
class Live:
    """`scheduled` is None if no sched_config could be read, as only root on the scheduler's host can."""

    cluster: Cluster
    nodes: Nodes
    settings: ServerSettings
    scheduled: Optional[AbstractSet[str]]


def sched_configs(commands: Commands) -> Dict[str, Path]:
    """Each scheduler's config file."""
    schedulers = read_listing(commands.qmgr(["list sched"]))
    default = str(commands.home / "sched_priv")
    return {name: Path(each.get("sched_priv", default), "sched_config") for name, each in schedulers.items()}


def start_cycle(commands: Commands) -> None:
    """Neither new tags nor a changed select start a scheduling cycle.

    Setting `scheduling` does, but `= true` could undo an admin's `false`. On a boolean `+=` is "or", so this
    leaves the value as it is at that instant, and starts a cycle only if it is true.
    """
    commands.qmgr([f"set sched {name} scheduling += false" for name in sched_configs(commands)])


def _checked_by(path: Path) -> Optional[AbstractSet[str]]:
    try:
        return checked_resources(path.read_text(errors="replace"))
    except OSError:
        return None


def _scheduled(commands: Commands) -> Optional[AbstractSet[str]]:
    lists = list(map(_checked_by, sched_configs(commands).values()))
    return frozenset.intersection(*(frozenset(each or _STOCK) for each in lists)) if any(lists) else None


def _live_nodes(commands: Commands) -> Nodes:
    try:
        # As text, because JSON prints the string 8.10 as the number 8.1.
        return read_nodes(commands.run("pbsnodes", "-av"))
    except Error as error:
        if "no node list" in str(error):
            return {}
        raise


def read_live(commands: Commands) -> Live:
    nodes, settings = _live_nodes(commands), read_server(commands.qmgr(["print server"]))
    scheduled, site = _scheduled(commands), Site.shown_in(settings)
    listed = commands.run("pbs_rstat", "-f") if any("resv" in each for each in nodes.values()) else ""
    cluster = cluster_of(nodes, settings, scheduled or (site.scheduled if site else _STOCK), read_status(listed))
    return Live(cluster, nodes, settings, scheduled)


def job_of(name: str, attributes: Mapping[str, str]) -> Job:
    """From `qstat -f`."""
    resources = section(dict(attributes), "Resource_List.")
    return Job(
        name,
        attributes.get("Job_Owner", "").partition("@")[0],
        attributes.get("job_state", "?"),
        attributes.get("queue", ""),
        resources,
        attributes.get("schedselect", resources.get("select", "1")),
        _moment(attributes.get("Execution_Time")),
        _moment(attributes.get("etime")),
    )


def _moment(text: Optional[str]) -> Optional[int]:
    """`Commands` runs qstat in UTC."""
    return calendar.timegm(time.strptime(text)) if text else None
