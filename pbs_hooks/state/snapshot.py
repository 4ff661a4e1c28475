"""The snapshot as text: a line each for the sets, the cluster and the load.

They change at different rates, so the server keeps its indexes while only the first or the last does.
"""

import functools
import json
from typing import Any, List, Mapping

import attr

from nodefilter.values import ResourceType
from placement.capacity.cluster import Cluster
from placement.capacity.load import Demand, Load
from placement.capacity.queues import Queue
from placement.marks.sets import NodeSet
from placement.request.chunk_filter import ChunkFilter
from placement.vnodes.definitions import Definition
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Table

VERSION = 2


@attr.frozen
class Snapshot:
    cluster: Cluster
    sets: Mapping[str, NodeSet]
    load: Load

    def encode(self) -> str:
        sets = {tag: _set_data(each) for tag, each in self.sets.items()}
        lines = [{"version": VERSION, "sets": sets}, _cluster_data(self.cluster), _load_data(self.load)]
        return "".join(dump(line) + "\n" for line in lines)

    @classmethod
    def decode(cls, text: str) -> "Snapshot":
        """Raises ValueError, KeyError or TypeError."""
        head, body, tail = text.splitlines()
        data = json.loads(head)
        if data["version"] != VERSION:
            raise ValueError(data["version"])
        sets = {
            tag: NodeSet(chunk_filter_of(chunk_filter), int(members, 16), frozenset(users), True, idle_since)
            for tag, (chunk_filter, members, users, idle_since) in data["sets"].items()
        }
        cluster = _read_cluster(body)
        return cls(cluster, sets, _read_load(tail, cluster.inventory))


def dump(data: Any) -> str:
    """Bitsets go in as hexadecimal, since Python limits the length of a decimal number."""
    return json.dumps(data, sort_keys=True, separators=(",", ":"))


def chunk_filter_of(data: Any) -> ChunkFilter:
    filters, aliases, picks, bound = data
    return ChunkFilter(tuple(filters), tuple(map(tuple, aliases)), tuple(picks), tuple(map(tuple, bound)))


def demands_data(demands: Any) -> List[Any]:
    return [[hex(each.vnodes), each.cores, each.starting] for each in demands]


def demands_of(data: Any) -> List[Demand]:
    return [Demand(int(vnodes, 16), cores, starting) for vnodes, cores, starting in data]


def _set_data(each: NodeSet) -> Any:
    return [attr.astuple(each.filter), hex(each.members), sorted(each.users), each.idle_since]


def _cluster_data(cluster: Cluster) -> Any:
    table = attr.asdict(cluster.inventory.table, recurse=False)
    table["definitions"] = {
        name: [d.type.value, d.consumable, d.restricted] for name, d in table["definitions"].items()
    }
    return {
        "table": table,
        "scheduled": None if cluster.scheduled is None else sorted(cluster.scheduled),
        "queues": {name: [hex(queue.vnodes), *attr.astuple(queue)[1:]] for name, queue in cluster.queues.items()},
        "hidden": sorted(cluster.hidden),
    }


@functools.lru_cache(maxsize=1)
def _read_cluster(text: str) -> Cluster:
    data = json.loads(text)
    definitions = {
        name: Definition(ResourceType(kind), *flags) for name, (kind, *flags) in data["table"]["definitions"].items()
    }
    queues = {name: Queue(int(vnodes, 16), *rest) for name, (vnodes, *rest) in data["queues"].items()}
    inventory = Inventory(Table(**{**data["table"], "definitions": definitions}))
    return Cluster(
        inventory, None if data["scheduled"] is None else set(data["scheduled"]), queues, set(data["hidden"])
    )


def _load_data(load: Load) -> Any:
    return [load.free.table.columns, hex(load.available), hex(load.idle), demands_data(load.waiting)]


@functools.lru_cache(maxsize=1)
def _read_load(text: str, inventory: Inventory) -> Load:
    columns, available, idle, waiting = json.loads(text)
    free = Inventory(attr.evolve(inventory.table, columns=columns))
    return Load(free, int(available, 16), int(idle, 16), tuple(demands_of(waiting)))
