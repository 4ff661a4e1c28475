"""The period's side of writing to vnodes: the order for the writer hook, and waiting for the server to save it."""

import json
import time
from pathlib import Path
from typing import Callable, Dict, List, Mapping, Optional

import attr

from nodefilter.errors import Error
from pbs_hooks.server.ifl import Connection
from pbs_hooks.server.pbsnodes import AVAILABLE
from pbs_hooks.state import files
from placement.request.terms import TAG_KEY
from placement.tags.tagging import Members, Tagging, unlike
from placement.vnodes.inventory import Inventory

from .writer import ORDER, RECEIPT, Order

# For the writer to go through its order, and then for its child to end. Both take longer with more vnodes.
_PATIENCE_SECONDS = 5
_VNODES_PER_SECOND = 500
_PAUSES_FOR_A_WRITER = 3


@attr.frozen
class Write:
    """The writer has taken an order for the vnodes `ordered`, and the server then stood still for `stall` seconds."""

    ordered: List[str]
    stall: float


def order_for(actual: Tagging, wanted: Tagging, inventory: Inventory) -> Order:
    """Work out what must be set on each vnode, to get from the `actual` tags and groups to the `wanted` ones."""
    order: Order = {}
    _add_array(order, TAG_KEY, actual.tags, wanted.tags, inventory)
    for resource in sorted({*actual.groups, *wanted.groups}):
        _add_array(order, resource, actual.groups.get(resource, {}), wanted.groups.get(resource, {}), inventory)
    return order


def _add_array(order: Order, resource: str, actual: Members, wanted: Members, inventory: Inventory) -> None:
    changed = unlike(actual, wanted)
    items: Dict[str, List[str]] = {name: [] for name in inventory.named(changed)}
    for item, vnodes in sorted(wanted.items()):
        for name in inventory.named(vnodes & changed):
            items[name].append(item)
    for name, own in items.items():
        order.setdefault(name, {})[resource] = ",".join(own) or None


class Writes:
    """The period's orders to the writer hook.

    There is at most one order at a time. `pause` waits a moment, and says whether to go on.
    """

    def __init__(self, state_folder: Path, pause: Callable[[], bool]) -> None:
        self._order_file = state_folder / ORDER
        self._receipt_file = state_folder / RECEIPT
        self._pause = pause
        self._order: Order = {}
        files.remove(self._order_file)

    @property
    def is_pending(self) -> bool:
        return bool(self._order)

    def is_taken(self) -> bool:
        """Whether a writer has taken the pending order."""
        return self.is_pending and not self._order_file.exists()

    def is_taken_soon(self) -> bool:
        """Wait a moment for a writer to take the order, and say whether one has. None does if none is running."""
        for _ in range(_PAUSES_FOR_A_WRITER):
            if self.is_taken() or not self._pause():
                break
        return self.is_taken()

    def place(self, order: Order) -> None:
        """Leave an order for a writer to take."""
        files.remove(self._receipt_file)
        try:
            files.replace(self._order_file, json.dumps(order))
        except OSError as error:
            raise Error(f"cannot write to {self._order_file.parent} ({error.strerror}).") from None
        self._order = order

    def withdraw(self) -> bool:
        """Take the order back, and say whether that was before a writer took it."""
        in_time = not self._order or files.remove(self._order_file)
        if in_time:
            self._order = {}
        return in_time

    def await_save(self, connection: Connection) -> Write:
        """Wait until the server has saved an order that a writer has taken.

        The server does not answer while it saves, which shows how long that is.
        """
        order = self._order
        self._order = {}
        deadline = time.time() + _PATIENCE_SECONDS + len(order) / _VNODES_PER_SECOND
        written = self._receipt()
        while written is None and time.time() < deadline and self._pause():
            written = self._receipt()
        files.remove(self._receipt_file)
        stall = 0.0
        while written and time.time() < deadline + stall and self._pause():
            began = time.monotonic()
            attributes = connection.vnodes(written[-1]).get(written[-1])
            stall += time.monotonic() - began
            if attributes is None or _shows(attributes, order[written[-1]]):
                break
        return Write(list(order), stall)

    def _receipt(self) -> Optional[List[str]]:
        try:
            return list(json.loads(self._receipt_file.read_text()))
        except files.DAMAGE:
            return None


def _shows(attributes: Mapping[str, str], resources: Mapping[str, object]) -> bool:
    return all(attributes.get(AVAILABLE + name, "") == str(value or "") for name, value in resources.items())
