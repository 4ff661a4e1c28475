"""The last check before a job starts: its vnodes, as they are now, against its original request."""

import functools
from typing import Callable, Dict, Iterator, List, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Resource, host_sum
from nodefilter.errors import excerpt
from nodefilter.values import Kind, Value
from placement.cluster import Cluster
from placement.criteria import Criteria
from placement.inventory import Inventory
from placement.table import follow

# Gives a vnode's resource as text, from the server itself.
ReadVnode = Callable[[str, str], Optional[str]]

_HOST = Resource("host", Kind.STRING)


@attr.frozen
class Breach:
    position: int
    vnode: str
    criteria: Criteria

    def __str__(self) -> str:
        criteria = excerpt(str(self.criteria), 200)
        return f"{excerpt(self.vnode)} does not match the filter of chunk {self.position + 1} ({criteria})."


class LiveVnodes:
    """Values come from the server. The snapshot only says which vnodes share a host."""

    def __init__(self, read: ReadVnode, inventory: Inventory) -> None:
        self._read = read
        self._inventory = inventory

    def value(self, vnode: str, resource: Resource) -> Optional[Value]:
        if not resource.whole_host:
            return self._owned(vnode, resource)[1]
        on_host = self._inventory.index(_HOST).buckets.get(self.value(vnode, _HOST), ())
        siblings = {vnode, *(self._inventory.table.names[position] for position in on_host)}
        return host_sum(dict(self._owned(sibling, resource) for sibling in siblings).values())

    def _owned(self, vnode: str, resource: Resource) -> Tuple[str, Optional[Value]]:
        owner, text = follow(vnode, lambda name: self._read(name, resource.name))
        return owner, resource.read(text) if text else None


def breaches(
    exec_vnode: str, counts: Sequence[int], criteria: Sequence[Criteria], cluster: Cluster, live: LiveVnodes
) -> List[Breach]:
    """At most one for each chunk specification. `counts` has how many chunks each stands for."""
    found: Dict[int, Breach] = {}
    passed = set()
    for position, vnode in _assignments(exec_vnode, counts, live):
        if position in found or (criteria[position], vnode) in passed:
            continue
        if cluster.condition(criteria[position]).holds(functools.partial(live.value, vnode)):
            passed.add((criteria[position], vnode))
        else:
            found[position] = Breach(position, vnode, criteria[position])
    return list(found.values())


def _assignments(exec_vnode: str, counts: Sequence[int], live: LiveVnodes) -> Iterator[Tuple[int, str]]:
    """Each vnode with the position of the specification that it serves."""
    groups = list(_groups(exec_vnode))
    if len(groups) > sum(counts):
        groups = _without_exclusive_extras(groups, live)
    if len(groups) == sum(counts):
        positions = (position for position, count in enumerate(counts) for _ in range(count))
        return ((position, _name(part)) for position, group in zip(positions, groups) for part in group)
    # `qrun -H` may give any shape. Nobody knows what would run where, so every vnode must suit every chunk.
    return ((position, _name(part)) for position in range(len(counts)) for group in groups for part in group)


def _groups(exec_vnode: str) -> Iterator[List[str]]:
    """One list for each chunk, which may span the vnodes of a host: `(a[0]:ncpus=1+a[1]:ncpus=1)+(b:ncpus=1)`."""
    group: List[str] = []
    for part in map(str.strip, exec_vnode.split("+")):
        still_open = (bool(group) or part.startswith("(")) and not part.endswith(")")
        group.append(part.strip("() "))
        if not still_open:
            yield group
            group = []
    if group:
        yield group


def _without_exclusive_extras(groups: List[List[str]], live: LiveVnodes) -> List[List[str]]:
    """For `exclhost` the scheduler also lists a host's unused vnodes, with no resources. No chunk runs there."""
    used = {live.value(_name(group[0]), _HOST) for group in groups if ":" in group[0]}
    return [group for group in groups if len(group) > 1 or ":" in group[0] or live.value(group[0], _HOST) not in used]


def _name(part: str) -> str:
    return part.partition(":")[0].strip()
