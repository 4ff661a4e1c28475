"""The snapshot as text: a line each for the marking, the cluster, the load and its calendar.

They change at different rates, so the server keeps its indexes while only the others do.
"""

import functools
import json
from typing import Any, Dict, Iterable, List, Mapping, Tuple

import attr

from placement.capacity.calendar import Calendar, Hold
from placement.capacity.cluster import Cluster
from placement.capacity.derived import DerivedGroup
from placement.capacity.limits import Usage
from placement.capacity.load import Load
from placement.capacity.timeline import Step, Timeline
from placement.marks.marking import Marking
from placement.request.chunk_filter import ChunkFilter
from placement.vnodes.bitset import VnodeSet
from placement.vnodes.inventory import Inventory

from .cluster_text import cluster_text, read_cluster


@attr.frozen
class Snapshot:
    """`marking` has the marks and tags that new jobs may use, on the vnodes that were seen to have them."""

    cluster: Cluster
    marking: Marking
    load: Load

    def encode(self) -> str:
        lines = [_marking_text(self.marking), cluster_text(self.cluster), _load_text(self.load)]
        lines.append(_calendar_text(self.load))
        return "".join(line + "\n" for line in lines)

    @classmethod
    def decode(cls, text: str) -> "Snapshot":
        """Raises ValueError, KeyError or TypeError."""
        marking_text, cluster_line, load_text, calendar_text = text.splitlines()
        cluster = read_cluster(cluster_line)
        calendar, usage = _read_calendar(calendar_text)
        load = attr.evolve(_read_load(load_text, cluster.inventory), calendar=calendar, usage=usage)
        return cls(cluster, _read_marking(marking_text), load)


def dump(data: Any) -> str:
    """Bitsets go in as hexadecimal, since Python limits the length of a decimal number."""
    return json.dumps(data, sort_keys=True, separators=(",", ":"))


def read_chunk_filter(data: Any) -> ChunkFilter:
    """From `attr.astuple`, through JSON."""
    filters, aliases, picks, bound, imposed = data
    return ChunkFilter(
        tuple(filters), tuple(map(tuple, aliases)), tuple(picks), tuple(map(tuple, bound)), tuple(imposed)
    )


def holds_data(holds: Iterable[Hold]) -> List[Any]:
    return [[hex(hold.vnodes), *attr.astuple(hold)[1:]] for hold in holds]


def read_holds(data: Any) -> Tuple[Hold, ...]:
    return tuple(Hold(VnodeSet(vnodes, 16), *rest) for vnodes, *rest in data)


def derived_data(derived: Mapping[str, DerivedGroup]) -> Dict[str, Any]:
    return {name: attr.astuple(group) for name, group in derived.items()}


def read_derived(data: Any) -> Dict[str, DerivedGroup]:
    return {name: DerivedGroup(tuple(same), tuple(topology)) for name, (same, topology) in data.items()}


def _bitsets_data(bitsets: Mapping[str, VnodeSet]) -> Dict[str, str]:
    return {name: hex(vnodes) for name, vnodes in bitsets.items()}


def _read_bitsets(data: Any) -> Dict[str, VnodeSet]:
    return {name: VnodeSet(digits, 16) for name, digits in data.items()}


def _marking_text(marking: Marking) -> str:
    sets = [hex(marking.ready), _bitsets_data(marking.marks), _bitsets_data(marking.tags)]
    return dump([*sets, derived_data(marking.derived)])


def _read_marking(text: str) -> Marking:
    ready, marks, tags, derived = json.loads(text)
    return Marking(VnodeSet(ready, 16), _read_bitsets(marks), _read_bitsets(tags), derived=read_derived(derived))


def _load_text(load: Load) -> str:
    return dump([load.free.table.columns, hex(load.available), hex(load.idle)])


@functools.lru_cache(maxsize=1)
def _read_load(text: str, inventory: Inventory) -> Load:
    columns, available, idle = json.loads(text)
    free = Inventory(attr.evolve(inventory.table, columns=columns))
    return Load(free, VnodeSet(available, 16), VnodeSet(idle, 16))


def _calendar_text(load: Load) -> str:
    calendar = load.calendar
    steps = [[step.time, hex(step.idle), step.left] for step in calendar.timeline.steps]
    rest = [calendar.express, holds_data(calendar.holds), calendar.owed, calendar.complete]
    return dump([steps, hex(calendar.up), hex(calendar.preemptible), *rest, load.usage])


@functools.lru_cache(maxsize=1)
def _read_calendar(text: str) -> Tuple[Calendar, Usage]:
    steps, up, preemptible, express, holds, owed, complete, usage = json.loads(text)
    timeline = Timeline([Step(time, VnodeSet(idle, 16), left) for time, idle, left in steps])
    calendar = Calendar(
        timeline, VnodeSet(up, 16), VnodeSet(preemptible, 16), express, read_holds(holds), owed, complete
    )
    return calendar, usage
