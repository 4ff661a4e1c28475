"""The top of the server's script. It lets plain jobs through before anything is loaded, so our faults spare them.

`bundle` pastes this file into the script, so it can import nothing of ours but the loader.
"""

import os

from .loader import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Set, Tuple

FILTER_KEYS = ("node_filter", "nfilter")
# qalter lets a user put a read-only resource in a select, so the tag is looked for too.
SELECT_KEYS = (*FILTER_KEYS, "nf_set")
CHECK_HOOK = "nodefilter_check"
LAYOUT_KEYS = ("mem_per_rank", "mem_per_core", "gigs_per_core", "ranks", "ranks_per_node")
OUR_RESOURCES = (*FILTER_KEYS, "nf_request", "nf_plan", "and", "or", "not", "in", "else")
STATE_FOLDER = "server_priv/nodefilter"
# PBS cuts a message at about 3,170 characters.
LONGEST_MESSAGE = 3000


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
    fields = str(resource(job, "select")).lower().replace("+", ":").replace("(", ":").split(":")
    return {field.partition("=")[0].strip() for field in fields}


def select_is_ours(job: "Any") -> bool:
    """A resource that the site has defined under the name of a layout key stays the site's."""
    keys = select_keys(job)
    return any(key in SELECT_KEYS or (key in LAYOUT_KEYS and resource(job, key) is UNDEFINED) for key in keys)


def concerns_us(pbs: "Any", event: "Any") -> bool:
    if event.type == pbs.PERIODIC:
        return True
    job = event.resv if event.type == pbs.RESVSUB else event.job
    if event.hook_name == CHECK_HOOK:
        return "node_filter_check=" in str(job.Resource_List).lower()
    if event.type == pbs.RUNJOB:
        return has_any(job, OUR_RESOURCES)
    reshapes = event.type == pbs.MODIFYJOB and has_any(job, ("select", "nodes", "node_filter_wait"))
    return has_any(job, OUR_RESOURCES) or select_is_ours(job) or (reshapes and has_any(event.job_o, OUR_RESOURCES))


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


def launch(pbs: "Any", package: str, sources: "Callable[[], Dict[str, str]]") -> None:
    event = pbs.event()
    plain = not concerns_us(pbs, event)
    if plain and not wants_layout_defaults(pbs, event):
        event.accept()
    try:
        folder = os.path.join(pbs.pbs_conf["PBS_HOME"], STATE_FOLDER)
        refusal = load(package, "pbs_hooks.hook.handlers", sources, folder).handle(pbs, plain)
    except Exception:
        import traceback

        pbs.logmsg(pbs.LOG_ERROR, "nodefilter failed: " + ascii(traceback.format_exc()[-LONGEST_MESSAGE:]))
        refusal = (
            None
            if plain
            else "an internal error keeps filters from working. Ask the admin to look in the server's log."
        )
    if refusal is None:
        event.accept()
    if event.type == pbs.PERIODIC:
        # Never reject: the child would then save every vnode over the server's own connection to the database,
        # and the server shuts down if it uses that meanwhile.
        pbs.logmsg(pbs.LOG_ERROR, "nodefilter: " + ascii(refusal))
        event.accept()
    if event.type == pbs.RUNJOB and "[" in event.job.id and event.requestor == "Scheduler":
        # The scheduler would try this subjob again and again, and no other job, for as long as a cycle may last.
        pbs.server().scheduler_restart_cycle()
    event.reject(shortened("nodefilter: " + refusal))
