"""Each hook event: fetch what it needs, decide, and apply the decision.

What only a rarer event needs is imported there, since the server waits while it loads.
"""

import contextlib
import functools
import time
from typing import Any, Optional, Set

from nodefilter import parser
from nodefilter.errors import Error
from pbs_hooks.admission.reading import read_submission
from pbs_hooks.admission.steps import Admission, admit
from pbs_hooks.codec import plan_fields
from pbs_hooks.config import Config
from pbs_hooks.job import trail
from pbs_hooks.job.job import Job
from pbs_hooks.job.patch import with_our_group
from pbs_hooks.names import (
    CHECK_EVERY_TERM,
    PLAN_KEY,
    REQUEST_KEY,
    SELECT_WITH_EVERY_TERM,
    STATE_FOLDER,
    WAIT_KEY,
    WAKE,
    WAKE_REVIEW,
    WAKE_WHOLE,
)
from pbs_hooks.state.folder import State
from pbs_hooks.state.new_resources import with_new_resources
from pbs_hooks.state.records import Records, Refusal
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster

from .event import Event

# PBS restarts Python too often for this to grow.
_logged_arrays: Set[str] = set()


def handle(pbs: Any, plain: bool) -> Optional[str]:
    """Serve an event, and give the reason to reject it or None. A `plain` job is here only because the site asks."""
    _adopt_tables()
    event = Event(pbs)
    handlers = {
        "queuejob": _plain_job if plain else _queuejob,
        "check": _check,
        "modifyjob": _plain_alteration if plain else _modifyjob,
        "resvsub": _plain_reservation if plain else _resvsub,
        "modifyresv": _modifyresv,
        "runjob": _plain_start if plain else _runjob,
        "periodic": _periodic,
    }
    try:
        handlers[event.name](event, State(event.home / STATE_FOLDER))
    except Error as error:
        if event.name in ("queuejob", "check") and event.is_dry_run:
            return f"No: {error}" if event.name == "queuejob" else str(error)
        if event.name in ("queuejob", "check", "resvsub"):
            event.log(trail.not_admitted(event.requestor, error))
        return str(error)
    return None


@functools.lru_cache(maxsize=None)
def _adopt_tables() -> None:
    """Building the parser's tables is slow, so the importer keeps them on disk across restarts of PBS's Python."""
    importer: Any = __spec__.loader
    parser.adopt(importer.kept("grammar", parser.tables))


def _queuejob(event: Event, state: State) -> None:
    submission = event.submission()
    site = _site(event, state)
    admission = admit(read_submission(submission, site), site, int(time.time()))
    if submission.check is None:
        _tell_period(admission, site, state)
    event.change_job(admission.changes)
    if submission.check == CHECK_EVERY_TERM:
        event.change_job({"select": SELECT_WITH_EVERY_TERM})


def _plain_job(event: Event, state: State) -> None:
    from pbs_hooks.admission.plain_jobs import admit_plain

    try:
        site = _site(event, state)
    except Error:
        return  # A plain job goes through whatever is wrong with us.
    submission = event.submission()
    admission = admit_plain(submission, site, int(time.time()))
    if submission.check is None:
        _tell_period(admission, site, state)
    event.change_job(admission.changes)


def _plain_alteration(event: Event, state: State) -> None:
    with contextlib.suppress(Error):
        _modifyjob(event, state)


def _check(event: Event, state: State) -> None:
    """The last of the queuejob hooks, which knows the job's queue. It answers a dry run by rejecting it."""
    if event.is_dry_run:
        from pbs_hooks.check.in_server import answer

        raise Error(answer(event.submission(), _site(event, state), event.home, int(time.time())))
    plan = event.resource(PLAN_KEY) or ""
    if plan_fields(plan).get("doubt"):
        from pbs_hooks.check.in_server import refuse_if_never

        refuse_if_never(event.submission(), _site(event, state), int(time.time()))
    queue = state.snapshot().cluster.queue(event.queue)
    event.change_job(with_our_group(plan, event.resource("place") or "", queue))


def _modifyjob(event: Event, state: State) -> None:
    """The launcher sends only a qalter that names something of ours, or that reshapes a job which is ours."""
    from pbs_hooks.admission.alteration import (
        in_callers_order,
        period_alteration,
        read_alteration,
        start_after_alteration,
        with_place_noted,
    )

    altered = event.submission()
    job = event.altered_job()
    if PLAN_KEY in altered.resources:
        event.change_job(period_alteration(altered, job, state.left_for_owner(job.id)))
        return
    site = _site(event, state)
    asked = read_alteration(altered, job, site)
    if asked is None:
        event.change_job(with_place_noted(altered, job))
        if WAIT_KEY in altered.resources:
            state.wake_period(WAKE_REVIEW)
        return
    now = int(time.time())
    admission = admit(asked, site, now)
    _tell_period(admission, site, state)
    start = start_after_alteration(altered, job, now)
    event.change_job(in_callers_order(admission.changes, altered), start)
    if start:
        event.set_comment("")
    if admission.desired:
        event.log_job(job.id, trail.altered(asked.request, str(admission.changes["select"])))


def _resvsub(event: Event, state: State) -> None:
    from pbs_hooks.admission.reservation import admit_reservation

    admission = admit_reservation(event.submission(), event.converted_job(), _site(event, state), int(time.time()))
    event.change_job(admission.changes)


def _plain_reservation(event: Event, state: State) -> None:
    """Keep a plain reservation to the vnodes that the site requires of all jobs, as its own could use no others."""
    from pbs_hooks.admission.reservation import admit_reservation

    with contextlib.suppress(Error):
        admission = admit_reservation(event.submission(), event.converted_job(), _site(event, state), int(time.time()))
        if admission.desired:
            event.change_job(admission.changes)


def _modifyresv(event: Event, state: State) -> None:
    from pbs_hooks.admission.shrinking import shrunk_select

    reservation, present = event.altered_reservation()
    given = event.submission().resources["select"]
    event.change_job({"select": shrunk_select(given, present, reservation, _site(event, state))})


def _runjob(event: Event, state: State) -> None:
    from pbs_hooks.guard import judge

    start = event.start()
    config = _sound_config(event, state) or Config()
    try:
        plan = judge(start, _cluster(event, state), config, event.read_vnode, int(time.time()))
    except Error as error:
        _log_refusal(start.job, str(error), event, state)
        raise
    if plan:
        event.change_job({PLAN_KEY: plan})
    _log_start(start.job, plan, event, state)


def _plain_start(event: Event, state: State) -> None:
    """Hold a plain job to what the site requires. It starts if anything is wrong with us."""
    from pbs_hooks.guard import unmet_requirement

    start = event.start()
    try:
        fault = unmet_requirement(start, _cluster(event, state), event.read_vnode)
    except Error:
        return
    if fault:
        _log_refusal(start.job, fault, event, state)
        raise Error(fault)


def _log_refusal(job: Job, reason: str, event: Event, state: State) -> None:
    event.log_job(job.id, trail.refused(reason))
    Records(state).count_refusal(Refusal(int(time.time()), job.id, reason))


def _cluster(event: Event, state: State) -> Cluster:
    """That of the snapshot. It has what the last period's config required, which serves if the hook's is broken."""
    config = _sound_config(event, state)
    cluster = state.snapshot().cluster
    return config.applied_to(cluster) if config else cluster


def _log_start(job: Job, plan: Optional[str], event: Event, state: State) -> None:
    """A job has no id yet when it is compiled. If it starts before a period has seen it, that is logged here."""
    name = job.array_id if job.is_subjob else job.id
    if job.number not in Records(state).logged() and name not in _logged_arrays:
        event.log_job(name, trail.compiled(job))
    if job.is_subjob:
        _logged_arrays.add(name)
    choice = trail.started({PLAN_KEY: plan} if plan else job.resources)
    if choice:
        event.log_job(job.id, choice)


def _periodic(event: Event, state: State) -> None:
    import pbs_ifl

    from pbs_hooks.period.chores import Surroundings
    from pbs_hooks.period.lifetime import Lifetime
    from pbs_hooks.period.lock import turn
    from pbs_hooks.period.schedule import Schedule

    lifetime = Lifetime(event.home, event.hook, state.folder)
    with turn(event.home, lifetime) as may_run:
        if may_run:
            surroundings = Surroundings(
                event.commands(), state, _sound_config(event, state), event.log, event.log_job, lifetime.pause
            )
            Schedule(surroundings, pbs_ifl).keep()


def _site(event: Event, state: State) -> Site:
    config = state.config_in_force(event.config_file)
    is_outdated = state.is_outdated()
    snapshot = state.snapshot()
    cluster = with_new_resources(snapshot.cluster, event.home) if is_outdated else snapshot.cluster
    return Site(cluster, snapshot.load, snapshot.tagging, config, is_outdated)


def _sound_config(event: Event, state: State) -> Optional[Config]:
    """Queued jobs carry their own aliases, so they need not wait for one."""
    try:
        return state.config_in_force(event.config_file)
    except Error:
        return None


def _tell_period(admission: Admission, site: Site, state: State) -> None:
    """Wake the period if the job needs a write or another look, or was judged by an outdated snapshot."""
    if admission.desired and admission.desired.plan.never and site.is_outdated:
        # The period that reads the change may have listed the jobs already, and only a whole one plans a job anew.
        state.wake_period(WAKE_WHOLE)
    elif admission.needs_a_write or (admission.desired and site.is_outdated):
        # Only a whole period finds a job that has stored no request.
        state.wake_period(WAKE if admission.changes.get(REQUEST_KEY) else WAKE_WHOLE)
    elif admission.desired and not admission.desired.is_open:
        state.wake_period(WAKE_REVIEW)
