"""The snapshot as text: a line each for the tagging, the cluster, the load and its calendar.

They change at different rates, so the server keeps its indexes while only the others do.
"""

import functools
import json
from typing import Any, Dict, Mapping, Tuple

import attr

from placement.capacity.calendar import Calendar, Hold
from placement.capacity.cluster import Cluster
from placement.capacity.derived import DerivedGroup
from placement.capacity.limits import Usage
from placement.capacity.load import Load
from placement.capacity.timeline import Step, Timeline
from placement.request.chunk_filter import ChunkFilter
from placement.tags.tagging import Tagging
from placement.vnodes.bitset import VnodeSet
from placement.vnodes.inventory import Inventory

from .cluster_text import cluster_text, read_cluster


@attr.frozen
class Snapshot:
    """The cluster, its tags and its load, as the last period saw them.

    `tagging` has the tags that new jobs may use, on the vnodes that were seen to have them.
    """

    cluster: Cluster
    tagging: Tagging
    load: Load

    def encode(self) -> str:
        lines = [_tagging_text(self.tagging), cluster_text(self.cluster), _load_text(self.load)]
        lines.append(_calendar_text(self.load))
        return "".join(line + "\n" for line in lines)

    @classmethod
    def decode(cls, text: str) -> "Snapshot":
        """Read what `encode` has written. It raises ValueError, KeyError or TypeError for any other text."""
        tagging_text, cluster_line, load_text, calendar_text = text.splitlines()
        cluster = read_cluster(cluster_line)
        calendar, usage = _read_calendar(calendar_text)
        load = attr.evolve(_read_load(load_text, cluster.inventory), calendar=calendar, usage=usage)
        return cls(cluster, _read_tagging(tagging_text), load)


def dump(data: Any) -> str:
    """Write data as one line of JSON. Give bitsets as hexadecimal, as Python limits the length of a decimal."""
    return json.dumps(data, sort_keys=True, separators=(",", ":"))


def derived_data(derived: Mapping[str, DerivedGroup]) -> Dict[str, Any]:
    """Turn the derived groups into data for JSON."""
    return {name: attr.astuple(group) for name, group in derived.items()}


def read_derived(data: Any) -> Dict[str, DerivedGroup]:
    """Read the derived groups from what `derived_data` has given."""
    return {
        name: DerivedGroup(tuple(same), tuple(topology), tuple(map(_read_apart, apart)))
        for name, (same, topology, apart) in data.items()
    }


def _read_apart(data: Any) -> ChunkFilter:
    filters, aliases, picks = data[:3]
    return ChunkFilter(tuple(filters), tuple(map(tuple, aliases)), tuple(picks))


def _tagging_text(tagging: Tagging) -> str:
    return dump([{tag: hex(vnodes) for tag, vnodes in tagging.tags.items()}, derived_data(tagging.derived)])


@functools.lru_cache(maxsize=1)
def _read_tagging(text: str) -> Tagging:
    tags, derived = json.loads(text)
    return Tagging({tag: VnodeSet(digits, 16) for tag, digits in tags.items()}, derived=read_derived(derived))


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
    holds = [[hex(hold.vnodes), *attr.astuple(hold)[1:]] for hold in calendar.holds]
    return dump([steps, hex(calendar.up), hex(calendar.preemptible), calendar.express, holds, load.usage])


@functools.lru_cache(maxsize=1)
def _read_calendar(text: str) -> Tuple[Calendar, Usage]:
    steps, up, preemptible, express, holds, usage = json.loads(text)
    timeline = Timeline([Step(time, VnodeSet(idle, 16), left) for time, idle, left in steps])
    held = tuple(Hold(VnodeSet(vnodes, 16), *rest) for vnodes, *rest in holds)
    calendar = Calendar(timeline, VnodeSet(up, 16), VnodeSet(preemptible, 16), express, held)
    return calendar, usage
