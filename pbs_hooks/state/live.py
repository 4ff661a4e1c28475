"""Asking a live server for its cluster, through PBS's commands."""

from typing import AbstractSet, Mapping, Optional

import attr

from pbs_hooks.server.clusters import VnodeResources, cluster_of
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.errors import NoVnodes
from pbs_hooks.server.pbsnodes import Nodes, read_nodes
from pbs_hooks.server.qmgr import ServerSettings, read_server
from pbs_hooks.server.qstat import read_status
from pbs_hooks.server.schedulers import STOCK_RESOURCES, checked_by_all, list_schedulers
from placement.capacity.cluster import Cluster

from .summary import SiteSummary


@attr.frozen
class Live:
    """What a live server has said of its vnodes and settings, and the cluster that they make.

    `scheduled` is None if no sched_config could be read, as only root on the scheduler's host can.

    `problems` says for a vnode which of its values had to be left out.
    """

    cluster: Cluster
    nodes: Nodes
    settings: ServerSettings
    scheduled: Optional[AbstractSet[str]]
    problems: Mapping[str, str]


def read_live(commands: Commands) -> Live:
    """Ask the server for its vnodes and settings, through PBS's commands."""
    nodes = _live_nodes(commands)
    settings = read_server(commands.qmgr(["print server"]))
    scheduled = checked_by_all(list_schedulers(commands), commands.home)
    is_reserved = any("resv" in each for each in nodes.values())
    reservations = read_status(commands.run("pbs_rstat", "-f")) if is_reserved else {}
    inventory, problems = VnodeResources.of(nodes, settings).usable_inventory()
    cluster = cluster_of(nodes, settings, scheduled or assumed_scheduled(settings), reservations, inventory)
    return Live(cluster, nodes, settings, scheduled, problems)


def assumed_scheduled(settings: ServerSettings) -> AbstractSet[str]:
    """The resources that the schedulers are taken to check, for a caller who cannot read any sched_config."""
    summary = SiteSummary.shown_in(settings)
    return summary.scheduled if summary else STOCK_RESOURCES


def _live_nodes(commands: Commands) -> Nodes:
    try:
        # As text, because JSON prints the string 8.10 as the number 8.1.
        return read_nodes(commands.run("pbsnodes", "-av"))
    except NoVnodes:
        return {}
