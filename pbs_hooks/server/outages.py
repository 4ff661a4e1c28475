"""Which vnodes take no jobs because they are offline, down or reserved, from what PBS says of them."""

from typing import Dict, List, Mapping, Optional, Tuple

from placement.capacity.load import RESERVED, Outage
from placement.vnodes.bitset import mask_of, positions_of
from placement.vnodes.inventory import Inventory

from .calendars import OUT_OF_USE, Work, confirmed, mostly_taken, states_in
from .pbsnodes import Nodes

_WORDS = {
    **dict.fromkeys(OUT_OF_USE, "down"),
    "offline": "offline",
    "maintenance": "in maintenance",
}


def outages_of(nodes: Nodes, inventory: Inventory, work: Work) -> Tuple[Outage, ...]:
    """Group the vnodes that take no jobs by their state and their comment."""
    reservation_at: Dict[int, str] = {}
    for start, _, reservation in confirmed(work.reservations):
        if start <= work.now:
            taken = mostly_taken(reservation["resv_nodes"], reservation, inventory)
            reservation_at.update(dict.fromkeys(positions_of(taken), reservation.get("queue", "")))
    groups: Dict[Tuple[str, str], List[int]] = {}
    for position, name in enumerate(inventory.table.names):
        reason = _reason(nodes[name], reservation_at.get(position))
        if reason:
            groups.setdefault(reason, []).append(position)
    return tuple(Outage(state, note, mask_of(own, inventory.size)) for (state, note), own in groups.items())


def _reason(attributes: Mapping[str, str], reservation: Optional[str]) -> Optional[Tuple[str, str]]:
    """Give the state of a vnode in our words, with its note. A vnode that is in use has none."""
    states = states_in(attributes.get("state", "free"))
    if not states.isdisjoint(OUT_OF_USE):
        words = sorted({_WORDS[each] for each in states & OUT_OF_USE})
        return " and ".join(words), attributes.get("comment", "")
    if reservation is not None or "resv-exclusive" in states:
        return RESERVED, reservation or ""
    return None
