"""Reading a proposed exec_vnode, and the vnodes in it as they are now."""

from typing import Callable, Dict, Iterator, List, Optional, Sequence, Tuple

from nodefilter.conditions import Resource, host_sum
from nodefilter.values import Value, read_size
from placement.planner.audit import HOST, Placed
from placement.planner.chunks import PlannedChunk
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import follow

# Gives a vnode's resource as text, from the server itself.
ReadVnode = Callable[[str, str], Optional[str]]


class LiveVnodes:
    """Values come from the server. The snapshot only says which vnodes share a host."""

    def __init__(self, read: ReadVnode, inventory: Inventory) -> None:
        self._read = read
        self._inventory = inventory

    def value(self, vnode: str, resource: Resource) -> Optional[Value]:
        if not resource.whole_host:
            return self._owned(vnode, resource)[1]
        on_host = self._inventory.index(HOST).buckets.get(self.value(vnode, HOST), ())
        siblings = {vnode, *(self._inventory.table.names[position] for position in on_host)}
        return host_sum(dict(self._owned(sibling, resource) for sibling in siblings).values())

    def _owned(self, vnode: str, resource: Resource) -> Tuple[str, Optional[Value]]:
        owner, text = follow(vnode, lambda name: self._read(name, resource.name))
        return owner, resource.read(text) if text else None


def placements(
    exec_vnode: str, counts: Sequence[int], planned_chunks: Sequence[PlannedChunk], live: LiveVnodes
) -> Tuple[List[Placed], bool]:
    """Where each chunk would go, and whether that is known. `counts` has how many chunks each part stands for."""
    groups = list(_groups(exec_vnode))
    if len(groups) > sum(counts):
        groups = _without_exclusive_extras(groups, live)
    if len(groups) == sum(counts):
        owners = (planned for planned, count in zip(planned_chunks, counts) for _ in range(count))
        return [
            Placed(planned, tuple(map(_name, group)), _amounts(group)) for planned, group in zip(owners, groups)
        ], True
    # `qrun -H` may give any shape. Nobody knows what would run where, so every vnode must suit every chunk.
    vnodes = tuple(_name(piece) for group in groups for piece in group)
    return [Placed(planned, vnodes, {}) for planned in planned_chunks], False


def amounts_by_vnode(exec_vnode: str) -> Dict[str, Dict[str, float]]:
    pieces: Dict[str, List[str]] = {}
    for piece in (piece for group in _groups(exec_vnode) for piece in group):
        pieces.setdefault(_name(piece), []).append(piece)
    return {vnode: _amounts(own) for vnode, own in pieces.items()}


def _groups(exec_vnode: str) -> Iterator[List[str]]:
    """One list for each chunk, which may span the vnodes of a host: `(a[0]:ncpus=1+a[1]:ncpus=1)+(b:ncpus=1)`."""
    group: List[str] = []
    for piece in map(str.strip, exec_vnode.split("+")):
        still_open = (bool(group) or piece.startswith("(")) and not piece.endswith(")")
        group.append(piece.strip("() "))
        if not still_open:
            yield group
            group = []
    if group:
        yield group


def _without_exclusive_extras(groups: List[List[str]], live: LiveVnodes) -> List[List[str]]:
    """For `exclhost` the scheduler also lists a host's unused vnodes, with no resources. No chunk runs there."""
    used = {live.value(_name(group[0]), HOST) for group in groups if ":" in group[0]}
    return [group for group in groups if len(group) > 1 or ":" in group[0] or live.value(group[0], HOST) not in used]


def _name(piece: str) -> str:
    return piece.partition(":")[0].strip()


def _amounts(group: List[str]) -> Dict[str, float]:
    amounts: Dict[str, float] = {}
    for key, _, text in (field.partition("=") for piece in group for field in piece.lower().split(":")[1:]):
        amounts[key] = amounts.get(key, 0) + (read_size(text) or 0)
    return amounts
