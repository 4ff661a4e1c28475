"""The cluster as one line of the snapshot."""

import functools
import json

import attr

from nodefilter.values import ResourceType
from placement.capacity.cluster import Cluster
from placement.capacity.queues import Limit, Queue
from placement.vnodes.bitset import VnodeSet
from placement.vnodes.definitions import Definition
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Table


@functools.lru_cache(maxsize=1)
def cluster_text(cluster: Cluster) -> str:
    """Write a cluster as one line of JSON."""
    table = attr.asdict(cluster.inventory.table, recurse=False)
    table["definitions"] = {
        name: [each.type.value, each.consumable, each.restricted, each.spelling]
        for name, each in table["definitions"].items()
    }
    queues = {name: [hex(queue.vnodes), *attr.astuple(queue)[1:]] for name, queue in cluster.queues.items()}
    scheduled = None if cluster.scheduled is None else sorted(cluster.scheduled)
    return json.dumps({"table": table, "scheduled": scheduled, "queues": queues, "hidden": sorted(cluster.hidden)})


@functools.lru_cache(maxsize=1)
def read_cluster(text: str) -> Cluster:
    """Read the line that `cluster_text` has written."""
    data = json.loads(text)
    table = data["table"]
    table["definitions"] = {
        name: Definition(ResourceType(type_name), *flags) for name, (type_name, *flags) in table["definitions"].items()
    }
    queues = {name: Queue(VnodeSet(vnodes, 16), *rest) for name, (vnodes, *rest) in data["queues"].items()}
    for name, queue in queues.items():
        limits, queued_limits = ([Limit(*limit) for limit in each] for each in (queue.limits, queue.queued_limits))
        queues[name] = attr.evolve(queue, limits=limits, queued_limits=queued_limits)
    scheduled = None if data["scheduled"] is None else set(data["scheduled"])
    return Cluster(Inventory(Table(**table)), scheduled, queues, set(data["hidden"]))
