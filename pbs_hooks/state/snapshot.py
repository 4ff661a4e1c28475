"""The snapshot as text: a line each for the marking, the cluster and the load.

They change at different rates, so the server keeps its indexes while only the first or the last does.
"""

import functools
import json
from typing import Any, Dict, Iterable, List, Mapping

import attr

from nodefilter.values import ResourceType
from placement.capacity.cluster import Cluster
from placement.capacity.load import Demand, Load
from placement.capacity.queues import Queue
from placement.marks.marking import Marking
from placement.request.chunk_filter import ChunkFilter
from placement.vnodes.bitset import VnodeSet
from placement.vnodes.definitions import Definition
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import Table


@attr.frozen
class Snapshot:
    """`marking` has the marks and tags that new jobs may use, on the vnodes that were seen to have them."""

    cluster: Cluster
    marking: Marking
    load: Load

    def encode(self) -> str:
        lines = [_marking_text(self.marking), _cluster_text(self.cluster), _load_text(self.load)]
        return "".join(line + "\n" for line in lines)

    @classmethod
    def decode(cls, text: str) -> "Snapshot":
        """Raises ValueError, KeyError or TypeError."""
        marking_text, cluster_text, load_text = text.splitlines()
        cluster = _read_cluster(cluster_text)
        return cls(cluster, _read_marking(marking_text), _read_load(load_text, cluster.inventory))


def dump(data: Any) -> str:
    """Bitsets go in as hexadecimal, since Python limits the length of a decimal number."""
    return json.dumps(data, sort_keys=True, separators=(",", ":"))


def read_chunk_filter(data: Any) -> ChunkFilter:
    """From `attr.astuple`, through JSON."""
    filters, aliases, picks, bound = data
    return ChunkFilter(tuple(filters), tuple(map(tuple, aliases)), tuple(picks), tuple(map(tuple, bound)))


def demands_data(demands: Iterable[Demand]) -> List[Any]:
    return [[hex(each.vnodes), each.cores, each.starting] for each in demands]


def read_demands(data: Any) -> List[Demand]:
    return [Demand(VnodeSet(vnodes, 16), cores, starting) for vnodes, cores, starting in data]


def _bitsets_data(bitsets: Mapping[str, VnodeSet]) -> Dict[str, str]:
    return {name: hex(vnodes) for name, vnodes in bitsets.items()}


def _read_bitsets(data: Any) -> Dict[str, VnodeSet]:
    return {name: VnodeSet(digits, 16) for name, digits in data.items()}


def _marking_text(marking: Marking) -> str:
    return dump([hex(marking.ready), _bitsets_data(marking.marks), _bitsets_data(marking.tags)])


def _read_marking(text: str) -> Marking:
    ready, marks, tags = json.loads(text)
    return Marking(VnodeSet(ready, 16), _read_bitsets(marks), _read_bitsets(tags))


@functools.lru_cache(maxsize=1)
def _cluster_text(cluster: Cluster) -> str:
    table = attr.asdict(cluster.inventory.table, recurse=False)
    table["definitions"] = {
        name: [each.type.value, each.consumable, each.restricted] for name, each in table["definitions"].items()
    }
    queues = {name: [hex(queue.vnodes), *attr.astuple(queue)[1:]] for name, queue in cluster.queues.items()}
    scheduled = None if cluster.scheduled is None else sorted(cluster.scheduled)
    return dump({"table": table, "scheduled": scheduled, "queues": queues, "hidden": sorted(cluster.hidden)})


@functools.lru_cache(maxsize=1)
def _read_cluster(text: str) -> Cluster:
    data = json.loads(text)
    table = data["table"]
    table["definitions"] = {
        name: Definition(ResourceType(type_name), *flags) for name, (type_name, *flags) in table["definitions"].items()
    }
    queues = {name: Queue(VnodeSet(vnodes, 16), *rest) for name, (vnodes, *rest) in data["queues"].items()}
    scheduled = None if data["scheduled"] is None else set(data["scheduled"])
    return Cluster(Inventory(Table(**table)), scheduled, queues, set(data["hidden"]))


def _load_text(load: Load) -> str:
    return dump([load.free.table.columns, hex(load.available), hex(load.idle), demands_data(load.waiting)])


@functools.lru_cache(maxsize=1)
def _read_load(text: str, inventory: Inventory) -> Load:
    columns, available, idle, waiting = json.loads(text)
    free = Inventory(attr.evolve(inventory.table, columns=columns))
    return Load(free, VnodeSet(available, 16), VnodeSet(idle, 16), tuple(read_demands(waiting)))
