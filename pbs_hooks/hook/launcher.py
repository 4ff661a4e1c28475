"""The top of the server's script. It lets plain jobs through before anything is loaded, so our faults spare them.

`deploy/script.py` pastes this file into the script, and with it what it imports of ours.
"""

import os
import time

from pbs_hooks.codec import plan_fields, request_fields
from pbs_hooks.hook.loader import load
from pbs_hooks.hook.lost_values import lost_by_pbs
from pbs_hooks.hook.management import leave_note, note_change
from pbs_hooks.hook.refusal import refuse_like_its_array, refuse_start
from pbs_hooks.names import (
    ALTERNATIVE_KEYS,
    CHECK_HOOK,
    GUARD_IS_ALONE,
    PLAIN_QUEUES,
    REQUIRING_QUEUES,
    STATE_FOLDER,
    WAKE_WHOLE,
    WRITER_HOOKS,
)
from pbs_hooks.period.lifetime import HOOKS_FOLDER
from pbs_hooks.period.parent import is_orphan
from placement.request.layout import LAYOUT_KEYS
from placement.request.select import FILTER_KEYS
from placement.request.select_text import keys_in
from placement.request.terms import TAG_KEY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Set, Tuple

    Sources = Callable[[], Dict[str, str]]

# qalter lets a user put a read-only resource in a select, so our tag is looked for too.
SELECT_KEYS = (*FILTER_KEYS, TAG_KEY)
OUR_RESOURCES = (*FILTER_KEYS, *ALTERNATIVE_KEYS, "nf_request", "nf_plan", "and", "or", "not", "in", "else")
# A plain job gets an nf_plan if the period has to mend the terms that keep it off spare vnodes.
GUARDED_RESOURCES = tuple(name for name in OUR_RESOURCES if name != "nf_plan")
KEYS_OF_A_PLAIN_REQUEST = ("v", "select", "place", "wait", "start", "refusals", "reason")
# PBS cuts a message at about 3,170 characters.
LONGEST_MESSAGE = 3000
INTERNAL_ERROR = "an internal error keeps filters from working. Ask the admin to look in the server's log."
SECONDS_BETWEEN_FAILURES = 60

UNDEFINED = object()


def resource(job: "Any", name: str) -> "Any":
    try:
        # Not getattr: only [] loads a resource list that came from the server.
        return job.Resource_List[name]
    except AttributeError:
        return UNDEFINED


def has_any(job: "Any", names: "Tuple[str, ...]") -> bool:
    values = (resource(job, name) for name in names)
    return any(value is not None and value is not UNDEFINED for value in values)


def select_keys(job: "Any") -> "Set[str]":
    return keys_in(str(resource(job, "select")))


def select_is_ours(job: "Any") -> bool:
    """A resource that the site has defined under the name of a layout key stays the site's."""
    keys = select_keys(job)
    has_layout = any(key in keys and resource(job, key) is UNDEFINED for key in LAYOUT_KEYS)
    return has_layout or not keys.isdisjoint(SELECT_KEYS)


def is_guarded(job: "Any") -> bool:
    """Whether a job that is about to start has anything of ours for the guard to check."""
    # PBS has this text at hand. Reading even one resource makes it build them all, which costs more than the rest of
    # this script. The text is "None" if PBS could not make it.
    listed = "," + str(job.Resource_List).lower()
    if "select=" in listed and not any(f",{name}=" in listed for name in GUARDED_RESOURCES):
        return False
    others = tuple(name for name in GUARDED_RESOURCES if name != "nf_request")
    return has_any(job, others) or (has_any(job, ("nf_request",)) and not is_plain_request(resource(job, "nf_request")))


def is_plain_request(stored: object) -> bool:
    """Whether a stored request asks for nothing of ours. A plain job gets such a one when we make it wait."""
    request = request_fields(stored)
    if not request.is_of_our_version or not all(key in KEYS_OF_A_PLAIN_REQUEST for key, _ in request.pairs()):
        return False
    return keys_in(request.get("select") or "").isdisjoint((*FILTER_KEYS, *LAYOUT_KEYS))


def concerns_us(pbs: "Any", event: "Any") -> bool:
    if event.type == pbs.MODIFYRESV:
        before = getattr(event, "resv_o", None)
        if before is None or not has_any(event.resv, ("select",)):
            return False
        return has_any(before, ("nf_reserved", "nf_request")) or select_is_ours(event.resv)
    job = event.resv if event.type == pbs.RESVSUB else event.job
    if event.hook_name == CHECK_HOOK:
        listed = str(job.Resource_List).lower()
        plan = plan_fields(resource(job, "nf_plan") if "nf_plan=" in listed else None)
        return "node_filter_check=" in listed or bool(plan.get("group") or plan.get("doubt"))
    if event.type == pbs.RUNJOB:
        return is_guarded(job)
    if event.type == pbs.MODIFYJOB and event.job_o is None:
        return False  # There is no such job, or no longer. PBS says so itself, and without saving every vnode.
    reshapes = event.type == pbs.MODIFYJOB and has_any(job, ("select", "place", "nodes", "node_filter_wait"))
    return has_any(job, OUR_RESOURCES) or select_is_ours(job) or (reshapes and has_any(event.job_o, GUARDED_RESOURCES))


def lines_of(folder: str, file_name: str) -> "List[str]":
    """Read a file that the period has written. One that is missing has no lines."""
    try:
        with open(f"{folder}/{file_name}", "rb") as file:
            return os.fsdecode(file.read()).splitlines()
    except OSError:
        return []


def is_listed(job: "Any", folder: str, file_name: str) -> bool:
    """Whether the job's queue is in one of the period's lists, where "" is the default queue and "*" is any."""
    queues = lines_of(folder, file_name)
    return bool(queues) and ("*" in queues or str(job.queue or "").partition("@")[0] in queues)


def wants_site_filters(pbs: "Any", event: "Any", folder: str) -> bool:
    """Whether the site has a filter or spare vnodes for this plain job or reservation."""
    if event.type == pbs.RUNJOB:
        return is_listed(event.job, folder, REQUIRING_QUEUES)
    if event.type == pbs.RESVSUB:
        return "*" in lines_of(folder, REQUIRING_QUEUES)
    if event.type == pbs.QUEUEJOB and event.hook_name != CHECK_HOOK:
        return is_listed(event.job, folder, PLAIN_QUEUES)
    if event.type == pbs.MODIFYJOB and event.job_o is not None and has_any(event.job, ("select",)):
        return is_listed(event.job_o, folder, PLAIN_QUEUES)
    return False


def wants_layout_defaults(pbs: "Any", event: "Any") -> bool:
    """For a plain job. The config is read only if the defaults could change anything."""
    keys = ("mpiprocs", "ompthreads")
    if event.type != pbs.QUEUEJOB or event.hook_name == CHECK_HOOK:
        return False
    if select_keys(event.job).isdisjoint(keys) and not has_any(event.job, keys):
        return False
    try:
        import json

        with open(pbs.hook_config_filename, encoding="utf-8-sig") as file:
            return json.loads(file.read().lower())["layout"]["plain_jobs"] is True
    except (OSError, ValueError, LookupError, TypeError):
        return False


def shortened(text: str) -> str:
    """At the end of a line, if there is one."""
    kept = text[: LONGEST_MESSAGE - 4]
    return text if len(text) <= LONGEST_MESSAGE else (kept.rpartition("\n")[0] or kept) + "\n..."


def log_failure(pbs: "Any") -> None:
    import traceback

    pbs.logmsg(pbs.LOG_ERROR, "nodefilter failed: " + ascii(traceback.format_exc()[-LONGEST_MESSAGE:]))


def server_environment() -> "Dict[str, str]":
    """PBS's commands need PBS_CONF_FILE and the like, which the server drops once it has started."""
    with open("/proc/self/environ", "rb") as file:
        pairs = (entry.partition("=") for entry in os.fsdecode(file.read()).split("\0"))
    started_with = {name: value for name, _, value in pairs if name.startswith("PBS_")}
    return {**started_with, **os.environ}


def run_periodic(pbs: "Any", package: str, sources: "Sources", folder: str) -> None:
    """It never rejects, whatever goes wrong.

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
    """PBS would start another child within a second, and that would fail and log in the same way."""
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
        if event.type == pbs.RESV_CONFIRM or lines_of(folder, PLAIN_QUEUES) or has_any(event.job, OUR_RESOURCES):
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
