"""The top of the server's script. It lets plain jobs through before anything is loaded, so our faults spare them.

`deploy/script.py` pastes this file into the script, and with it what it imports of ours.
"""

import os
import time

from pbs_hooks.hook.loader import load
from pbs_hooks.hook.lost_values import lost_by_pbs
from pbs_hooks.hook.refusal import refuse_like_its_array, refuse_start
from pbs_hooks.names import ALTERNATIVE_KEYS, CHECK_HOOK, IN_DOUBT, PLAIN_QUEUES, STATE_FOLDER, WAKE_WHOLE, WRITER_HOOKS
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


def concerns_us(pbs: "Any", event: "Any") -> bool:
    if event.type == pbs.MODIFYRESV:
        before = getattr(event, "resv_o", None)
        if before is None or not has_any(event.resv, ("select",)):
            return False
        return has_any(before, ("nf_reserved", "nf_request")) or select_is_ours(event.resv)
    job = event.resv if event.type == pbs.RESVSUB else event.job
    if event.hook_name == CHECK_HOOK:
        listed = str(job.Resource_List).lower()
        plan = str(resource(job, "nf_plan")) if "nf_plan=" in listed else ""
        return "node_filter_check=" in listed or "/group=" in plan or plan.endswith(IN_DOUBT)
    if event.type == pbs.RUNJOB:
        return has_any(job, GUARDED_RESOURCES)
    if event.type == pbs.MODIFYJOB and event.job_o is None:
        return False  # There is no such job, or no longer. PBS says so itself, and without saving every vnode.
    reshapes = event.type == pbs.MODIFYJOB and has_any(job, ("select", "place", "nodes", "node_filter_wait"))
    return has_any(job, OUR_RESOURCES) or select_is_ours(job) or (reshapes and has_any(event.job_o, GUARDED_RESOURCES))


def plain_queues(pbs: "Any") -> "List[str]":
    """Those for whose plain jobs the site has a filter or spare vnodes. "" is the default queue, and "*" is any."""
    try:
        with open(f"{pbs.pbs_conf['PBS_HOME']}/{STATE_FOLDER}/{PLAIN_QUEUES}", "rb") as file:
            return os.fsdecode(file.read()).splitlines()
    except OSError:
        return []


def wants_site_filters(pbs: "Any", event: "Any") -> bool:
    """For a plain job."""
    if event.type == pbs.QUEUEJOB and event.hook_name != CHECK_HOOK:
        job = event.job
    elif event.type == pbs.MODIFYJOB and event.job_o is not None and has_any(event.job, ("select",)):
        job = event.job_o
    else:
        return False
    queues = plain_queues(pbs)
    return bool(queues) and ("*" in queues or str(job.queue or "").partition("@")[0] in queues)


def wake_whole_period(pbs: "Any") -> None:
    try:
        open(os.path.join(pbs.pbs_conf["PBS_HOME"], STATE_FOLDER, WAKE_WHOLE), "w").close()
    except OSError:
        return  # The period still comes at its usual time.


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


def run_periodic(pbs: "Any", package: str, sources: "Sources") -> None:
    """It never rejects, whatever goes wrong.

    The child would then save every vnode over the server's own connection to the database, and the server shuts down
    if it uses that meanwhile. Accepting makes the server itself save them all, so only the writer does that.
    """
    folder = os.path.join(pbs.pbs_conf["PBS_HOME"], STATE_FOLDER)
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
    script = os.path.join(pbs.pbs_conf["PBS_HOME"], "server_priv/hooks", pbs.event().hook_name + ".PY")
    imported = os.path.getmtime(script)
    server = os.getppid()
    for _ in range(SECONDS_BETWEEN_FAILURES):
        if os.path.getmtime(script) != imported or os.getppid() != server:
            return
        time.sleep(1)


def launch(pbs: "Any", package: str, sources: "Sources") -> None:
    event = pbs.event()
    if event.type == pbs.PERIODIC:
        run_periodic(pbs, package, sources)
    if event.type in (pbs.MOVEJOB, pbs.RESV_CONFIRM):
        # These hooks can change nothing of use. The period gives a job the tag for its new queue, and checks the
        # vnodes of a reservation.
        if event.type == pbs.RESV_CONFIRM or plain_queues(pbs) or has_any(event.job, OUR_RESOURCES):
            wake_whole_period(pbs)
        event.accept()
    lost = lost_by_pbs(event.job) if event.type == pbs.QUEUEJOB and event.hook_name != CHECK_HOOK else None
    if lost:
        event.reject(shortened("nodefilter: " + lost))
    plain = not concerns_us(pbs, event)
    if plain and not wants_site_filters(pbs, event) and not wants_layout_defaults(pbs, event):
        event.accept()
    is_scheduled = event.type == pbs.RUNJOB and event.requestor == "Scheduler"
    folder = os.path.join(pbs.pbs_conf["PBS_HOME"], STATE_FOLDER)
    if is_scheduled:
        refuse_like_its_array(pbs, event.job.id, folder)
    try:
        refusal = load(package, "pbs_hooks.hook.handlers", sources, folder).handle(pbs, plain)
    except Exception:
        log_failure(pbs)
        refusal = None if plain else INTERNAL_ERROR
    if refusal is None:
        event.accept()
    elif is_scheduled:
        refuse_start(pbs, refusal, folder)
    else:
        event.reject(shortened("nodefilter: " + refusal))
