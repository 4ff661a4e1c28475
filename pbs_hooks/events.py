"""Each hook event: fetch what it needs, decide, and apply the decision."""

import functools
import time
from pathlib import Path
from typing import Any, Optional, Tuple

from nodefilter.errors import Error
from nodefilter.grammar import KEYWORDS
from placement.layout import LAYOUT_KEYS
from placement.select import FILTER_KEYS, has_filter, parse_select

from .config import Config, read_config
from .jobs import hold_out_seconds
from .names import PLAN_KEY, REQUEST_KEY, STATE_FOLDER
from .queuejob import admit, lay_out_plain
from .record import Binding
from .runjob import judge
from .server import Server
from .state import State, identity


def handle(pbs: Any, plain: bool) -> Optional[str]:
    """The reason to reject the event, or None to accept it. A `plain` job is here only for the layout defaults."""
    server = Server(pbs)
    handlers = {"queuejob": _queuejob, "modifyjob": _modifyjob, "runjob": _runjob, "periodic": _periodic}
    try:
        (_plain_job if plain else handlers[server.event])(server, State(server.commands.home / STATE_FOLDER))
    except Error as error:
        return str(error)
    return None


def _queuejob(server: Server, state: State) -> None:
    config = _config(server)
    snapshot, sets = state.sets(config.limits)
    load = snapshot.load.with_demands(state.demands())
    admission = admit(server.submission(), snapshot.cluster, load, sets, config, int(time.time()))
    state.claim(sets)
    if admission.plan.demands:
        state.demand(admission.plan.demands)
    server.change_job(admission.changes, admission.wait_until)
    if admission.wait_until:
        server.set_comment(f"Waiting for nodefilter to mark the vnodes that match, about {config.period} s at most")


def _plain_job(server: Server, state: State) -> None:
    try:
        config, cluster = _config(server), state.snapshot().cluster
    except Error:
        return  # A plain job goes through whatever is wrong with us.
    server.change_job(lay_out_plain(server.submission(), cluster, config))


def _modifyjob(server: Server, _state: State) -> None:
    """The launcher sends only a qalter that names something of ours, or that reshapes a job which is ours."""
    altered, job = server.alteration()
    hold_out_seconds(altered)
    select = altered.get("select", "")
    laid_out = any(chunk.get(key) for chunk in parse_select(select or "1") for key in LAYOUT_KEYS)
    if has_filter(select) or (laid_out and not job.is_ours) or altered.keys() & {*FILTER_KEYS, *KEYWORDS, REQUEST_KEY}:
        raise Error("qalter cannot add, change or remove a filter or a layout. Delete the job and submit it again.")
    # The periodic hook alters jobs as root, and the guard holds them to their requests all the same.
    if job.is_ours and altered.keys() & {"select", "nodes"} and (laid_out or server.requestor != "root"):
        raise Error("qalter cannot change the chunks of a job with a filter. Delete the job and submit it again.")
    if PLAN_KEY in altered and Binding.decode(altered[PLAN_KEY]).was != job.digest:
        raise Error("the job was altered while its new binding was being worked out.")


def _runjob(server: Server, state: State) -> None:
    config = _config_or_default(server)
    snapshot, sets = state.sets(config.limits)
    refusal = judge(server.start(), snapshot.cluster, sets, config, server.read_vnode, int(time.time()))
    if refusal:
        server.change_job(refusal.changes, refusal.retry_at)
        state.claim(sets)
        raise Error(refusal.message)


def _periodic(server: Server, state: State) -> None:
    from .periodic import run_period  # Only the periodic child pays for the readers.

    run_period(server.commands, state, _config_or_default(server), server.jobs(), server.log)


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
