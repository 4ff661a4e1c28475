"""Building a cluster from what PBS prints, and asking a live server for that."""

from pathlib import Path
from typing import AbstractSet, Dict, Optional, Set, Tuple

from nodefilter.errors import Error
from nodefilter.values import Kind, read_number
from placement.cluster import Cluster
from placement.definitions import Definition
from placement.inventory import Inventory
from placement.select import TAG_KEY
from placement.table import tabulate

from .commands import Commands
from .readers.nodes import AVAILABLE, Nodes, read_nodes, section
from .readers.qmgr import ServerSettings, read_listing, read_server
from .sched_config import checked_resources


def cluster_of(nodes: Nodes, settings: ServerSettings, scheduled: Optional[AbstractSet[str]] = None) -> Cluster:
    resources = {name.lower(): attributes for name, attributes in settings.resources.items()}
    # Flag i hides a resource from users, and a filter must not be a way to probe it.
    hidden = {TAG_KEY, *(name for name, attributes in resources.items() if "i" in attributes.get("flag", ""))}
    vnodes = {
        name: {key: value for key, value in section(attributes, AVAILABLE).items() if key not in hidden}
        for name, attributes in nodes.items()
    }
    present = {key for values in vnodes.values() for key in values}
    declared = {
        name: _definition(attributes)
        for name, attributes in resources.items()
        if name not in hidden and (name in present or "h" in attributes.get("flag", ""))
    }
    inventory = Inventory(tabulate(vnodes, declared))
    if scheduled is not None:
        # The scheduler checks every boolean, listed or not.
        scheduled = {*scheduled, *(name for name, kind in inventory.schema.kinds.items() if kind is Kind.BOOLEAN)}
    return Cluster(inventory, scheduled, _default_ncpus(settings), hidden - {TAG_KEY})


def _definition(attributes: Dict[str, str]) -> Definition:
    flags = attributes.get("flag", "")
    return Definition(Kind(attributes["type"]), consumable="n" in flags, restricted="r" in flags or "h" not in flags)


def _default_ncpus(settings: ServerSettings) -> int:
    key = "default_chunk.ncpus"
    texts = [settings.server.get(key, "1"), *(queue[key] for queue in settings.queues.values() if key in queue)]
    return int(min(read_number(text) or 0 for text in texts))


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


def read_live(commands: Commands) -> Tuple[Cluster, Dict[str, Set[str]]]:
    """The cluster, and the tags that each vnode has now."""
    nodes = _live_nodes(commands)
    cluster = cluster_of(nodes, read_server(commands.qmgr(["print server"])), _scheduled(commands))
    tags = {name: set(attributes.get(AVAILABLE + TAG_KEY, "").split(",")) - {""} for name, attributes in nodes.items()}
    return cluster, tags
