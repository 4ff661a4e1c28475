"""Moving the server's generic per-user limit on running cores, and giving the admin's own back."""

import re
from typing import Dict, Iterable, Iterator, List, Mapping, Optional

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.names import CAP_KEY
from pbs_hooks.server.calendars import OUT_OF_USE
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.pbsnodes import Nodes
from pbs_hooks.server.qmgr import Objects
from pbs_hooks.server.usage import copies_of
from placement.capacity.user_cap import PresentCap, Use, next_cap

from .reading import View

_LIMIT = "max_run_res.ncpus"
_STORED = f"resources_available.{CAP_KEY}"
_GENERIC = "PBS_GENERIC"
_RECORD = re.compile(r"v=1/admin=([0-9]*)/set=([0-9]+)/since=([0-9]+)")
_SETTLING_PERIODS = 4


@attr.frozen
class CapChange:
    """A change of the user cap: a `line` for qmgr, and a `message` that describes it.

    When the cap moves, one line sets both the limit and our record of it, so that they change together.
    """

    line: str
    message: str


@attr.frozen
class _StoredCap:
    """Our record of the cap, which the server stores in `nf_cap`, in format version 1.

    It has the admin's own limit, the one that we have set, and since when. If the server's limit is not the one that we
    have set, it is the admin's new one.
    """

    admin: Optional[int]
    ours: Optional[int] = None
    since: int = 0

    @classmethod
    def of(cls, server: Mapping[str, str]) -> "_StoredCap":
        present = _user_limits(server).get(_GENERIC)
        found = _RECORD.fullmatch(server.get(_STORED, ""))
        if _STORED in server and not found:
            raise Error(f"{CAP_KEY} is damaged, or from a later release. To go on: unset server {_STORED}")
        if not found or int(found.group(2)) != present:
            return cls(present)
        return cls(int(found.group(1)) if found.group(1) else None, present, int(found.group(3)))


def _user_limits(server: Mapping[str, str]) -> Dict[str, int]:
    return {user: int(limit) for user, limit in re.findall(r"u:\"?([^\"=]+)\"?=([0-9]+)", server.get(_LIMIT, ""))}


def move_cap(commands: Commands, view: View, config: Config, now: int) -> List[str]:
    """Set the user cap to suit the present demand, or restore the admin's limit if the config has the cap off.

    It returns a message for each change that it has made.
    """
    if config.user_cap.enabled:
        change = _moved(view, config, now)
        changes = [change] if change else []
    else:
        changes = list(restoring(view.live.settings.server))
    for change in changes:
        commands.qmgr([change.line])
    return [change.message for change in changes]


def _cores_up(nodes: Nodes) -> int:
    cores = 0
    for attributes in nodes.values():
        text = attributes.get("resources_available.ncpus", "")
        if text.isdigit() and OUT_OF_USE.isdisjoint(attributes.get("state", "").lower().split(",")):
            cores += int(text)
    return cores


def _uses(jobs: Objects) -> Iterator[Use]:
    """Give the demand of each job that runs, or that waits for nothing but cores."""
    for name, attributes in jobs.items():
        if attributes.get("job_state") in ("Q", "B", "R"):
            waiting, running = copies_of(name, attributes)
            cores = int(attributes.get("Resource_List.ncpus", 0))
            yield Use(attributes.get("euser", ""), cores, running, waiting)


def _moved(view: View, config: Config, now: int) -> Optional[CapChange]:
    server = view.live.settings.server
    kept = _StoredCap.of(server)
    total = _cores_up(view.live.nodes)
    named = {user: limit for user, limit in _user_limits(server).items() if user != _GENERIC}
    settled = now - kept.since >= _SETTLING_PERIODS * config.period
    cap = next_cap(config.user_cap, total, list(_uses(view.jobs)), named, PresentCap(kept.ours, settled))
    if cap == kept.ours or not total:
        return None
    record = f"v=1/admin={'' if kept.admin is None else kept.admin}/set={cap}/since={now}"
    return CapChange(
        f'set server {_LIMIT} += "[u:{_GENERIC}={cap}]", {_STORED} = "{record}"',
        f"the user cap moves from {kept.ours or kept.admin or 'none'} to {cap} of {total} cores.",
    )


def restoring(server: Mapping[str, str]) -> Iterable[CapChange]:
    """Give the changes that put the admin's own limit back and then delete our record.

    If only the first is made, the next call gives the rest.
    """
    if _STORED not in server:
        return
    kept = _StoredCap.of(server)
    if kept.ours is not None:
        edit = f'-= "[u:{_GENERIC}={kept.ours}]"' if kept.admin is None else f'+= "[u:{_GENERIC}={kept.admin}]"'
        yield CapChange(
            f"set server {_LIMIT} {edit}", f"the user cap is back at the admin's own: {kept.admin or 'none'}."
        )
    yield CapChange(f"unset server {_STORED}", "the user cap is off.")
