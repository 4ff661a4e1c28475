"""Asking a live server for its cluster."""

from pathlib import Path
from typing import Dict, Set, Tuple

from nodefilter.errors import Error
from placement.cluster import Cluster
from placement.select import TAG_KEY

from .clusters import cluster_of
from .commands import Commands
from .readers.nodes import Nodes, read_nodes
from .readers.qmgr import read_listing, read_server
from .sched_config import checked_resources


def sched_configs(commands: Commands) -> Dict[str, Path]:
    """Each scheduler's config file."""
    schedulers = read_listing(commands.qmgr(["list sched"]))
    default = str(commands.home / "sched_priv")
    return {name: Path(each.get("sched_priv", default), "sched_config") for name, each in schedulers.items()}


def _scheduled(commands: Commands) -> Set[str]:
    lists = []
    for path in sched_configs(commands).values():
        try:
            lists.append(checked_resources(path.read_text(errors="replace")))
        except OSError:
            # Only root on the scheduler's host can read it. Take it to have what PBS ships, and our tag.
            lists.append({"ncpus", "mem", "arch", "host", "vnode", TAG_KEY})
    return set.intersection(*lists) if lists else set()


def _live_nodes(commands: Commands) -> Nodes:
    try:
        # As text, because JSON prints the string 8.10 as the number 8.1.
        return read_nodes(commands.run("pbsnodes", "-av"))
    except Error as error:
        if "no node list" in str(error):
            return {}
        raise


def read_live(commands: Commands) -> Tuple[Cluster, Nodes]:
    nodes = _live_nodes(commands)
    return cluster_of(nodes, read_server(commands.qmgr(["print server"])), _scheduled(commands)), nodes
