"""Each hook event: fetch what it needs, decide, and apply the decision."""

import functools
import time
from pathlib import Path
from typing import Any, Optional, Tuple

from nodefilter.errors import Error
from placement.select import TAG_KEY, has_filter

from .config import Config, read_config
from .names import RESOURCES, STATE_FOLDER
from .queuejob import admit
from .runjob import judge
from .server import Server
from .state import State, identity


def handle(pbs: Any) -> Optional[str]:
    """The reason to reject the event, or None to accept it."""
    server = Server(pbs)
    handlers = {"queuejob": _queuejob, "modifyjob": _modifyjob, "runjob": _runjob, "periodic": _periodic}
    try:
        handlers[server.event](server, State(server.commands.home / STATE_FOLDER))
    except Error as error:
        return str(error)
    return None


def _queuejob(server: Server, state: State) -> None:
    config = _config(server)
    cluster, sets = state.sets(config.limits)
    admission = admit(server.submission(), cluster, sets, config, int(time.time()))
    state.claim(sets)
    server.change_job(admission.changes, admission.wait_until)
    if admission.wait_until:
        server.set_comment(f"Waiting for nodefilter to mark the vnodes that match, about {config.period} s at most")


def _modifyjob(server: Server, _state: State) -> None:
    """The launcher sends only a qalter that names a filter, or that reshapes a job which has one."""
    altered = server.altered()
    if has_filter(altered.get("select", "")) or altered.keys() & RESOURCES.keys() - {TAG_KEY}:
        raise Error("qalter cannot add, change or remove a filter. Delete the job and submit it again.")
    # The periodic hook alters jobs as root, and the guard holds them to their filters all the same.
    if server.requestor != "root":
        raise Error("qalter cannot change the chunks of a job with a filter. Delete the job and submit it again.")


def _runjob(server: Server, state: State) -> None:
    config = _config_or_default(server)
    cluster, sets = state.sets(config.limits)
    refusal = judge(server.start(), cluster, sets, config, server.read_vnode, int(time.time()))
    if refusal:
        server.change_job(refusal.changes, refusal.retry_at)
        state.claim(sets)
        raise Error(refusal.message)


def _periodic(server: Server, state: State) -> None:
    from .periodic import run_period  # Only the periodic child pays for the readers.

    run_period(server.commands, state, _config_or_default(server), server.filtered_jobs(), server.log)


def _config(server: Server) -> Config:
    path = server.config_file
    try:
        return _read_config(path, identity(path)) if path else Config()
    except (Error, OSError) as error:
        raise Error(f"the site's config is broken, so no filter can be accepted. Tell the admin: {error}") from None


def _config_or_default(server: Server) -> Config:
    """Queued jobs carry their own aliases, so they need not wait for the config to be mended."""
    try:
        return _config(server)
    except Error as error:
        server.log(str(error))
        return Config()


@functools.lru_cache(maxsize=4)
def _read_config(path: Path, _identity: Tuple[int, ...]) -> Config:
    return read_config(path.read_text(encoding="utf-8-sig", errors="replace"))
