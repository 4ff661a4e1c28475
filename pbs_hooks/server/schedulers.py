"""The server's schedulers: what they check, and having them start a cycle."""

from pathlib import Path
from typing import AbstractSet, Dict, Optional

from placement.capacity.cluster import EVERY_RESOURCE, UNSET_INFINITE
from placement.request.terms import TAG_KEY

from .commands import Commands
from .qmgr import Objects, read_listing
from .sched_config import checked_resources, unset_infinite

# What PBS ships on the resources: line, and our tag.
STOCK_RESOURCES = frozenset({"ncpus", "mem", "arch", "host", "vnode", TAG_KEY})
# For sched_config, as it gives every byte back as it was.
ENCODING = "latin-1"


def list_schedulers(commands: Commands) -> Objects:
    return read_listing(commands.qmgr(["list sched"]))


def sched_configs(schedulers: Objects, home: Path) -> Dict[str, Path]:
    """Return the path of each scheduler's sched_config, by the scheduler's name."""
    default = str(home / "sched_priv")
    return {name: Path(each.get("sched_priv", default), "sched_config") for name, each in schedulers.items()}


def checked_by_all(schedulers: Objects, home: Path) -> Optional[AbstractSet[str]]:
    """Return the resources that every scheduler compares, in the form that `Cluster` takes as `scheduled`.

    The result is None if no config can be read. If only some cannot, those are taken to be as PBS ships them.
    """
    texts = [read_sched_config(path) for path in sched_configs(schedulers, home).values()]
    if all(text is None for text in texts):
        return None
    lists = [STOCK_RESOURCES if text is None else checked_resources(text) for text in texts]
    limited = [frozenset(each) for each in lists if each is not None]
    compared = frozenset.intersection(*limited) if limited else frozenset({EVERY_RESOURCE})
    return compared | {UNSET_INFINITE + name for text in texts if text for name in unset_infinite(text)}


def read_sched_config(path: Path) -> Optional[str]:
    """Return the text of a sched_config, or None if the file cannot be read."""
    try:
        return path.read_bytes().decode(ENCODING)
    except OSError:
        return None


def start_cycle(commands: Commands) -> None:
    """Have each scheduler start a cycle, which neither new tags nor a changed select would do.

    Setting `scheduling` starts one, but `= true` could undo an admin's `false`. On a boolean `+=` is "or", so this
    leaves the value as it is at that instant, and starts a cycle only if it is true.
    """
    commands.qmgr([f"set sched {name} scheduling += false" for name in list_schedulers(commands)])
