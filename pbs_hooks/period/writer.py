"""The writer hook. It waits for an order from the period, and writes that to the vnodes with one save.

Only a periodic hook that accepts can do so, and accepting ends its child. With a hook of its own for that, the period
keeps what it knows, and is there to see the result. This module loads no library.
"""

import json
from pathlib import Path
from typing import Any, Dict, List, Optional

from pbs_hooks.state import files

from .lifetime import Lifetime

ORDER = "order"
TAKEN = "order.taken"
RECEIPT = "order.receipt"

# For each vnode, the resources to set, or with None to unset.
Order = Dict[str, Dict[str, Optional[str]]]


def write_when_ordered(pbs: Any, folder: str) -> bool:
    """Wait for an order and put it in the event. It says whether the hook must accept, so that PBS saves it."""
    event = pbs.event()
    state_folder = Path(folder)
    lifetime = Lifetime(Path(pbs.pbs_conf["PBS_HOME"]), str(event.hook_name), state_folder)
    while lifetime.pause():
        order = _take_order(state_folder)
        if order is not None:
            written = _write(pbs, order)
            files.replace(state_folder / RECEIPT, json.dumps(written))
            return bool(written)
    return False


def _take_order(state_folder: Path) -> Optional[Order]:
    """Of the period, which may withdraw the order, and any other writer, only one can rename it."""
    try:
        (state_folder / ORDER).replace(state_folder / TAKEN)
        order: Order = json.loads((state_folder / TAKEN).read_text())
    except files.DAMAGE:
        return None
    files.remove(state_folder / TAKEN)
    return order


def _write(pbs: Any, order: Order) -> List[str]:
    """Put the order in the event's `vnode_list`, and give the vnodes' names. PBS skips any that has been deleted."""
    event = pbs.event()
    known = {name: event.vnode_list[name] for name in order if name in event.vnode_list}
    # PBS hands everything in these lists to the server as lines of text, and gives up at a value that has a line break
    # in it. Users choose some values of reservations.
    event.resv_list.clear()
    event.vnode_list.clear()
    for name in order:
        # A new object serves for a vnode that is newer than this child, and has no comment. PBS logs that it cannot
        # set the name of one, and goes on.
        vnode = known[name] if name in known and "\n" not in str(known[name].comment) else pbs.vnode(name)
        for resource, value in order[name].items():
            vnode.resources_available[resource] = value
        event.vnode_list[name] = vnode
    return list(order)
