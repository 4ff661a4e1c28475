"""Each hook event: fetch what it needs, decide, and apply the decision.

What only a rarer event needs is imported there, since the server waits while it loads.
"""

import functools
import time
from pathlib import Path
from typing import Any, Optional, Tuple

from nodefilter import parser
from nodefilter.errors import Error, excerpt
from pbs_hooks.admission.admit import Admission, admit, lay_out_plain
from pbs_hooks.config import Config, read_config
from pbs_hooks.guard import judge
from pbs_hooks.names import CHECK_KEY, PLAN_KEY, STATE_FOLDER
from pbs_hooks.state.folder import REFUSED, State, identity
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.marks.sets import Sets

from .event import Server


def handle(pbs: Any, plain: bool) -> Optional[str]:
    """The reason to reject the event, or None to accept it. A `plain` job is here only for the layout defaults."""
    _adopt_tables()
    server = Server(pbs)
    handlers = {
        "queuejob": _plain_job if plain else _queuejob,
        "check": _check,
        "modifyjob": _modifyjob,
        "resvsub": _resvsub,
        "runjob": _runjob,
        "periodic": _periodic,
    }
    try:
        handlers[server.event](server, State(server.commands.home / STATE_FOLDER))
    except Error as error:
        is_dry_run = server.event == "queuejob" and server.submission().check is not None
        return f"No: {error}" if is_dry_run else str(error)
    return None


@functools.lru_cache(maxsize=None)
def _adopt_tables() -> None:
    importer: Any = __spec__.loader
    parser.adopt(importer.kept("grammar", parser.tables))


def _world(server: Server, state: State) -> Tuple[Cluster, Load, Sets, Config]:
    config = _config(server)
    snapshot, sets = state.sets(config.limits)
    return snapshot.cluster, snapshot.load.with_demands(state.demands()), sets, config


def _keep(state: State, sets: Sets, admission: Admission) -> None:
    state.claim(sets)
    if admission.plan.demands:
        state.demand(admission.plan.demands)


def _apply(server: Server, admission: Admission, config: Config) -> None:
    server.change_job(admission.changes, admission.start_at)
    if admission.start_at:
        waiting = f"Waiting for nodefilter to mark the vnodes that match, which it begins within {config.period} s"
        server.set_comment(waiting if admission.waits else "")


def _queuejob(server: Server, state: State) -> None:
    submission, (cluster, load, sets, config) = server.submission(), _world(server, state)
    admission = admit(submission, cluster, load, sets, config, int(time.time()))
    if submission.check is None:
        _keep(state, sets, admission)
    _apply(server, admission, config)


def _plain_job(server: Server, state: State) -> None:
    try:
        config, cluster = _config(server), state.snapshot().cluster
    except Error:
        return  # A plain job goes through whatever is wrong with us.
    server.change_job(lay_out_plain(server.submission(), cluster, config))


def _check(server: Server, state: State) -> None:
    """The last of the queuejob hooks. It answers a dry run by rejecting it."""
    from pbs_hooks.check.verdict import Verdict, judge_submitted

    submission = server.submission()
    if submission.check is None:
        return
    if submission.check not in ("", "ever", "now"):
        raise Error(f"{CHECK_KEY} takes ever or now, not '{excerpt(submission.check)}'.")
    world = _world(server, state)
    try:
        if submission.unknown:
            raise Error(f"PBS would refuse '{excerpt(submission.unknown.partition('=')[0])}', which is no resource.")
        verdict = judge_submitted(submission.resources, submission.queue, *world)
    except Error as error:
        verdict = Verdict.refusal(error)
    raise Error(verdict.text(submission.check == "now"))


def _modifyjob(server: Server, state: State) -> None:
    """The launcher sends only a qalter that names something of ours, or that reshapes a job which is ours."""
    from pbs_hooks.admission.alteration import check_rebinding, readmit

    altered, job = server.submission(), server.altered_job()
    if PLAN_KEY in altered.resources:
        check_rebinding(altered, job)
        return
    cluster, load, sets, config = _world(server, state)
    admission = readmit(altered, job, cluster, load, sets, config, int(time.time()))
    if admission:
        _keep(state, sets, admission)
        _apply(server, admission, config)


def _resvsub(server: Server, state: State) -> None:
    from pbs_hooks.admission.reservation import admit_reservation

    cluster, load, sets, config = _world(server, state)
    admission = admit_reservation(server.submission(), cluster, load, sets, config, int(time.time()))
    state.claim(sets)
    if admission.waits:
        # The scheduler would deny it at once, and a reservation cannot be made to wait.
        raise Error(f"the vnodes that match are being marked. Run the same pbs_rsub again in {config.period + 5} s.")
    server.change_job(admission.changes)


def _runjob(server: Server, state: State) -> None:
    config, start = _sound_config(server) or Config(), server.start()
    try:
        snapshot, sets = state.sets(config.limits)
        ruling = judge(start, snapshot.cluster, sets, config, server.read_vnode, int(time.time()))
        server.change_job(ruling.changes, ruling.retry_at)
        if ruling.refusal:
            state.claim(sets)
            raise Error(ruling.refusal)
    except Error:
        if start.job.is_subjob and start.by_scheduler:
            state.mark(REFUSED, start.job.id)
        raise


def _periodic(server: Server, state: State) -> None:
    from pbs_hooks.period.lock import turn
    from pbs_hooks.period.periodic import run_period

    with turn(server.commands.home, server.hook) as may_run:
        if may_run:
            config = _sound_config(server)
            uses = list(server.uses()) if config and config.user_cap.enabled else []
            run_period(server.commands, state, config, [*server.jobs(), *server.reservations()], uses, server.log)


def _config(server: Server) -> Config:
    path = server.config_file
    try:
        return _read_config(path, identity(path)) if path else Config()
    except (Error, OSError) as error:
        raise Error(f"the site's config is broken, so no filter can be accepted. Tell the admin: {error}") from None


def _sound_config(server: Server) -> Optional[Config]:
    """Queued jobs carry their own aliases, so they need not wait for the config to be mended."""
    try:
        return _config(server)
    except Error as error:
        server.log(str(error))
        return None


@functools.lru_cache(maxsize=4)
def _read_config(path: Path, _identity: Tuple[int, ...]) -> Config:
    return read_config(path.read_text(encoding="utf-8-sig", errors="replace"))
