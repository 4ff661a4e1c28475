"""Each hook event: fetch what it needs, decide, and apply the decision.

What only a rarer event needs is imported there, since the server waits while it loads.
"""

import contextlib
import functools
import time
from pathlib import Path
from typing import Any, Mapping, Optional, Set

from nodefilter import parser
from nodefilter.errors import Error, excerpt
from pbs_hooks.admission.placing import place_changes
from pbs_hooks.admission.reading import read_submission
from pbs_hooks.admission.steps import Admission, admit
from pbs_hooks.config import Config, read_config_file
from pbs_hooks.job import trail
from pbs_hooks.job.job import Job
from pbs_hooks.names import CHECK_EVERY_TERM, CHECK_KEY, PLAN_KEY, REQUEST_KEY, SELECT_WITH_EVERY_TERM, STATE_FOLDER
from pbs_hooks.state.files import Identity, identity
from pbs_hooks.state.folder import Claim, State
from pbs_hooks.state.records import Records, Refusal
from pbs_hooks.state.site import Site
from placement.planner.plan import hold_for
from placement.request.select import format_select

from .event import Event

# For this long the vnodes stay marked for a reservation that is to be tried again.
_CLAIM_SECONDS = 120
# PBS restarts Python too often for this to grow.
_logged_arrays: Set[str] = set()


def handle(pbs: Any, plain: bool) -> Optional[str]:
    """The reason to reject the event, or None to accept it. A `plain` job is here only because the site asks."""
    _adopt_tables()
    event = Event(pbs)
    handlers = {
        "queuejob": _plain_job if plain else _queuejob,
        "check": _check,
        "modifyjob": _plain_alteration if plain else _modifyjob,
        "resvsub": _resvsub,
        "modifyresv": _modifyresv,
        "runjob": _runjob,
        "periodic": _periodic,
    }
    try:
        handlers[event.name](event, State(event.home / STATE_FOLDER))
    except Error as error:
        is_dry_run = event.name == "queuejob" and event.submission().check is not None
        return f"No: {error}" if is_dry_run else str(error)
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
        _tell_period(admission, state)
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
        _tell_period(admission, state)
    event.change_job(admission.changes)


def _plain_alteration(event: Event, state: State) -> None:
    with contextlib.suppress(Error):
        _modifyjob(event, state)


def _check(event: Event, state: State) -> None:
    """The last of the queuejob hooks. It adds our group= to a job's place, or answers a dry run by rejecting it."""
    if not event.is_dry_run:
        queue = state.snapshot().cluster.queue(event.queue)
        event.change_job(place_changes(event.resource(PLAN_KEY), event.resource("place") or "", queue))
        return

    from pbs_hooks.check.resources import Definitions
    from pbs_hooks.check.verdict import Verdict, judge_submitted
    from pbs_hooks.server.resourcedef import read_resourcedef

    submission = event.submission()
    if submission.check is None:
        return
    if submission.check == CHECK_EVERY_TERM:
        raise Error("the site's hooks have let every term through.")
    if submission.check not in ("", "ever", "now"):
        raise Error(f"{CHECK_KEY} takes ever or now, not '{excerpt(submission.check)}'.")
    site = _site(event, state)
    definitions = Definitions.of(read_resourcedef(event.home), is_complete=True)
    try:
        if submission.unknown:
            raise definitions.unknown(submission.unknown.partition("=")[0])
        # What is read-only may have been set by a hook.
        definitions.check_job_wide((name, text) for name, text in submission.resources.items() if name == "place")
        verdict = judge_submitted(submission, site, definitions, int(time.time()))
    except Error as error:
        verdict = Verdict.refusal(error)
    raise Error(verdict.text(must_start_now=submission.check == "now"))


def _modifyjob(event: Event, state: State) -> None:
    """The launcher sends only a qalter that names something of ours, or that reshapes a job which is ours."""
    from pbs_hooks.admission.alteration import check_period_alteration, read_alteration, start_after_alteration

    altered = event.submission()
    job = event.altered_job()
    if PLAN_KEY in altered.resources:
        check_period_alteration(altered, job)
        return
    site = _site(event, state)
    request = read_alteration(altered, job, site)
    if request is None:
        return
    now = int(time.time())
    admission = admit(request, site, now)
    _tell_period(admission, state)
    start = start_after_alteration(altered, job, now)
    stored_plan = str(admission.changes.get(PLAN_KEY) or "")
    event.change_job({**admission.changes, **place_changes(stored_plan, request.place, request.queue)}, start)
    if start:
        event.set_comment("")
    if admission.compiled:
        event.log_job(job.id, trail.altered(request.request, format_select(admission.compiled.chunks)))


def _resvsub(event: Event, state: State) -> None:
    from pbs_hooks.admission.reservation import admit_reservation, reservation_changes

    site = _site(event, state)
    now = int(time.time())
    admission = admit_reservation(event.submission(), event.converted_job(), site, now)
    changes = reservation_changes(admission, site)
    if admission.compiled and admission.compiled.unmarked:
        # The scheduler would deny it at once, and a reservation cannot be made to wait.
        for chunk in admission.compiled.unmarked:
            state.claim(Claim(chunk.filter, event.requestor, now + _CLAIM_SECONDS))
        state.wake_period()
        raise Error("the vnodes that match are being marked. Run the same pbs_rsub again in a few seconds.")
    _tell_period(admission, state)
    event.change_job(changes)


def _modifyresv(event: Event, state: State) -> None:
    from pbs_hooks.admission.shrinking import shrunk_select

    reservation, present = event.altered_reservation()
    given = event.submission().resources["select"]
    event.change_job({"select": shrunk_select(given, present, reservation, _site(event, state))})


def _runjob(event: Event, state: State) -> None:
    from pbs_hooks.guard import Ruling, judge
    from pbs_hooks.job.waits import wait_after_refusal

    start = event.start()
    try:
        ruling = judge(start, state.snapshot().cluster, _config_if_valid(event) or Config(), event.read_vnode)
    except Error as error:
        ruling = Ruling(str(error))
    event.change_job(ruling.changes)
    if ruling.refusal is None:
        _log_start(start.job, ruling.changes, event, state)
        return
    event.log_job(start.job.id, trail.refused(ruling.refusal))
    Records(state).count_refusal(Refusal(int(time.time()), start.job.id, ruling.refusal))
    if start.by_scheduler and start.job.is_subjob:
        state.note_refusal(start.job.array_id)
    elif start.by_scheduler:
        wait = wait_after_refusal(start.job, int(time.time()))
        event.change_job(wait.resources, wait.until)
        if ruling.strayed and wait.refusals == 1:
            # For the rest of this cycle the scheduler would offer the same vnode to every such job.
            event.end_cycle()
            state.note_refusal(start.job.id)
    raise Error(ruling.refusal)


def _log_start(job: Job, changes: Mapping[str, str], event: Event, state: State) -> None:
    """A job has no id yet when it is compiled. If it starts before a period has seen it, that is logged here."""
    name = job.array_id if job.is_subjob else job.id
    if job.number not in Records(state).logged() and name not in _logged_arrays:
        event.log_job(name, trail.compiled(job))
    if job.is_subjob:
        _logged_arrays.add(name)
    choice = trail.started({**job.resources, **changes})
    if choice:
        event.log_job(job.id, choice)


def _periodic(event: Event, state: State) -> None:
    import pbs_ifl

    from pbs_hooks.period.lifetime import Lifetime
    from pbs_hooks.period.lock import turn
    from pbs_hooks.period.period import Surroundings
    from pbs_hooks.period.schedule import Schedule

    lifetime = Lifetime(event.home, event.hook, state.folder)
    with turn(event.home, lifetime) as may_run:
        if may_run:
            surroundings = Surroundings(
                event.commands(), state, _config_if_valid(event), event.log, event.log_job, lifetime.pause
            )
            Schedule(surroundings, pbs_ifl).keep()


def _site(event: Event, state: State) -> Site:
    config = _config(event)
    snapshot = state.snapshot()
    return Site(snapshot.cluster, state.with_recent_holds(snapshot.load), snapshot.marking, config)


def _tell_period(admission: Admission, state: State) -> None:
    compiled = admission.compiled
    if compiled is None:
        return
    planned = compiled.planned
    held = hold_for(planned.plan, planned.context) if planned.context else None
    if held:
        state.add_hold(*held)
    if compiled.unmarked and admission.changes.get(REQUEST_KEY):
        state.wake_period()
    elif compiled.unmarked:
        state.wake_whole_period()


def _config(event: Event) -> Config:
    path = event.config_file
    try:
        return _read_config(path, identity(path)) if path else Config()
    except (Error, OSError) as error:
        raise Error(f"the site's config is broken, so no filter can be accepted. Tell the admin: {error}") from None


def _config_if_valid(event: Event) -> Optional[Config]:
    """Queued jobs carry their own aliases, so they need not wait for the config to be mended."""
    try:
        return _config(event)
    except Error as error:
        event.log(str(error))
        return None


@functools.lru_cache(maxsize=4)
def _read_config(path: Path, _identity: Optional[Identity]) -> Config:
    return read_config_file(path)
