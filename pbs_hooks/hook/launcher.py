"""The top of the server's script. It lets plain jobs through before anything is loaded, so our faults spare them.

`deploy/script.py` pastes this file into the script, and with it what it imports of ours.
"""

import os
import time

from pbs_hooks.hook.concerns import (
    concerns_us,
    has_something_of_ours,
    lines_of,
    resource,
    wants_layout_defaults,
    wants_site_filters,
)
from pbs_hooks.hook.loader import load
from pbs_hooks.hook.lost_values import lost_by_pbs
from pbs_hooks.hook.management import leave_note, note_change
from pbs_hooks.hook.refusal import refuse_like_its_array, refuse_start
from pbs_hooks.names import (
    CHECK_HOOK,
    GUARD_IS_ALONE,
    PLAIN_QUEUES,
    STATE_FOLDER,
    WAKE_WHOLE,
    WRITER_HOOKS,
)
from pbs_hooks.period.lifetime import HOOKS_FOLDER
from pbs_hooks.period.parent import is_orphan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict

    Sources = Callable[[], Dict[str, str]]

# PBS cuts a message at about 3,170 characters.
LONGEST_MESSAGE = 3000
INTERNAL_ERROR = "an internal error keeps filters from working. Ask the admin to look in the server's log."
SECONDS_BETWEEN_FAILURES = 60


def shortened(text: str) -> str:
    """Cut a message to the length that PBS passes on, at the end of a line if there is one."""
    kept = text[: LONGEST_MESSAGE - 4]
    return text if len(text) <= LONGEST_MESSAGE else (kept.rpartition("\n")[0] or kept) + "\n..."


def log_failure(pbs: "Any") -> None:
    """Write the traceback of the present exception to the server's log, on one line."""
    import traceback

    pbs.logmsg(pbs.LOG_ERROR, "nodefilter failed: " + ascii(traceback.format_exc()[-LONGEST_MESSAGE:]))


def server_environment() -> "Dict[str, str]":
    """The environment for PBS's commands.

    PBS's commands need PBS_CONF_FILE and the like, which the server drops once it has started.
    """
    with open("/proc/self/environ", "rb") as file:
        pairs = (entry.partition("=") for entry in os.fsdecode(file.read()).split("\0"))
    started_with = {name: value for name, _, value in pairs if name.startswith("PBS_")}
    return {**started_with, **os.environ}


def run_periodic(pbs: "Any", package: str, sources: "Sources", folder: str) -> None:
    """Be the child of a periodic hook. It never rejects, whatever goes wrong.

    The child would then save every vnode over the server's own connection to the database, and the server shuts down
    if it uses that meanwhile. Accepting makes the server itself save them all, so only the writer does that.
    """
    must_save = False
    try:
        os.environ.update(server_environment())
        if pbs.event().hook_name in WRITER_HOOKS:
            must_save = load(package, "pbs_hooks.period.writer", sources, folder).write_when_ordered(pbs, folder)
        else:
            load(package, "pbs_hooks.hook.handlers", sources, folder).handle(pbs, False)
    except Exception:
        log_failure(pbs)
        await_repair(pbs)
    finally:
        # This is also the way out after the hook's alarm, which is no Exception.
        if not must_save:
            os._exit(0)
    pbs.event().accept()


def await_repair(pbs: "Any") -> None:
    """Wait for up to a minute after a failure, or until the script is imported again.

    PBS would start another child within a second, and that would fail and log in the same way.
    """
    script = os.path.join(pbs.pbs_conf["PBS_HOME"], HOOKS_FOLDER, pbs.event().hook_name + ".PY")
    imported = os.path.getmtime(script)
    for _ in range(SECONDS_BETWEEN_FAILURES):
        if os.path.getmtime(script) != imported or is_orphan():
            return
        time.sleep(1)


def accept_unchanged(pbs: "Any", event: "Any", folder: str) -> None:
    """Accept an event in which we have changed nothing.

    After a runjob hook that accepts, PBS gives the job its queue's present `resources_default` for all that it lacks.
    It does not if the hook's copy of the job has no Resource_List. Later hooks share that copy, so there must be none.
    """
    if event.type == pbs.RUNJOB and is_guard_alone(pbs, folder):
        try:
            del event.job.Resource_List
        except AttributeError:
            event.accept()  # Another PBS may not allow it.
    event.accept()


def is_guard_alone(pbs: "Any", folder: str) -> bool:
    """Whether the period has found no other runjob hook, and no hook has been changed since."""
    hooks = os.stat(f"{pbs.pbs_conf['PBS_HOME']}/{HOOKS_FOLDER}")
    return lines_of(folder, GUARD_IS_ALONE) == [str(hooks.st_mtime_ns)]


def launch(pbs: "Any", package: str, sources: "Sources") -> None:
    """Serve the event for which PBS has called the script."""
    event = pbs.event()
    folder = f"{pbs.pbs_conf['PBS_HOME']}/{STATE_FOLDER}"
    if event.type == pbs.PERIODIC:
        run_periodic(pbs, package, sources, folder)
    if event.type == pbs.MANAGEMENT:
        note_change(pbs, folder)
        event.accept()
    if event.type in (pbs.MOVEJOB, pbs.RESV_CONFIRM):
        # These hooks can change nothing of use. The period gives a job the tag for its new queue, and checks the
        # vnodes of a reservation.
        if event.type == pbs.RESV_CONFIRM or lines_of(folder, PLAIN_QUEUES) or has_something_of_ours(event.job):
            leave_note(folder, WAKE_WHOLE)
        event.accept()
    lost = lost_by_pbs(event.job) if event.type == pbs.QUEUEJOB and event.hook_name != CHECK_HOOK else None
    if lost:
        event.reject(shortened("nodefilter: " + lost))
    plain = not concerns_us(pbs, event)
    if plain and not wants_site_filters(pbs, event, folder) and not wants_layout_defaults(pbs, event):
        accept_unchanged(pbs, event, folder)
    is_scheduled = event.type == pbs.RUNJOB and event.requestor == "Scheduler"
    if is_scheduled:
        refuse_like_its_array(pbs, event.job.id, folder)
    plan = resource(event.job, "nf_plan") if event.type == pbs.RUNJOB else None
    try:
        refusal = load(package, "pbs_hooks.hook.handlers", sources, folder).handle(pbs, plain)
    except Exception:
        log_failure(pbs)
        refusal = None if plain else INTERNAL_ERROR
    if refusal is None and event.type == pbs.RUNJOB and resource(event.job, "nf_plan") == plan:
        accept_unchanged(pbs, event, folder)
    elif refusal is None:
        event.accept()
    elif is_scheduled:
        refuse_start(pbs, refusal, folder)
    else:
        event.reject(shortened("nodefilter: " + refusal))
