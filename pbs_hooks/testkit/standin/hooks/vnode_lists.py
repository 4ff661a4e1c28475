"""Saving what hooks have set in `vnode_list`, and the server's periodic event, which is for little else."""

from typing import Mapping, Optional

from ...errors import NotModelled
from .. import logs, status, texts
from ..api import views
from ..api.event import Event
from ..database import AVAILABLE, Attributes, Database, Refused, changed
from ..hosts import Host
from .children import Child
from .runner import Hooks


def start_periodic(database: Database, hooks: Hooks, name: str, host: Host) -> Child:
    """Start the child of one of the server's periodic hooks, with all vnodes in its `vnode_list`."""
    scope = hooks.scope("periodic", host)
    vnodes = {
        vnode: views.Vnode(scope, vnode, attributes, given=True)
        for vnode, attributes in status.of_nodes(database, database.nodes).items()
    }
    reservations = {
        each.id: views.Reservation(scope, each.id, each.attributes) for each in database.reservations.values()
    }

    def conclude(refusal: Optional[Refused]) -> None:
        for vnode, view in vnodes.items() if refusal is None else ():
            if vnode not in database.nodes and views.changes_of(view):
                continue  # It has been deleted meanwhile, and the server's hooks cannot make one.
            save(database, vnode, views.changes_of(view))

    return hooks.start_child(name, Event(scope, None, vnode_list=vnodes, resv_list=reservations), conclude)


def save(database: Database, vnode: str, changes: Mapping[str, str]) -> None:
    """Store what a hook has set on a vnode."""
    stored: Attributes = {}
    for key, text in changes.items():
        stored[key] = _as_stored(database, key, text)
        database.logs.server(logs.ADMIN, "Node", vnode, f"attributes set: {key} = {text}")
    if stored:
        database.nodes[vnode] = changed(database.nodes[vnode], stored)


def _as_stored(database: Database, key: str, text: str) -> str:
    if key == "state":
        return "" if text == "free" else text
    if not key.startswith(AVAILABLE) or not text or text.startswith("@"):
        return text
    try:
        return texts.normal(database.kind(key[len(AVAILABLE) :]), text)
    except ValueError:
        raise NotModelled(f"a hook that sets {key} to {text}, which is not of that resource's type") from None
