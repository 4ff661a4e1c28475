"""The top of every hook script. It lets plain jobs through before anything is loaded, so no fault of ours stops them.

`bundle` pastes this file into the script, so it can import nothing of ours.
"""

import os
import sys
import types

# Annotations are in quotes, so that a plain job does not pay for importing typing.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Tuple

FILTER_KEYS = ("node_filter", "nfilter")
OUR_RESOURCES = (*FILTER_KEYS, "nf_request", "and", "or", "not", "in", "else")
STATE_FOLDER = "server_priv/nodefilter"
# PBS cuts a message at about 3,170 characters.
LONGEST_MESSAGE = 3000


def has_any(job: "Any", names: "Tuple[str, ...]") -> bool:
    resources = job.Resource_List
    for name in names:
        try:
            # Not getattr: only [] loads a resource list that came from the server.
            if resources[name] is not None:
                return True
        except AttributeError:
            pass  # The server has no such resource.
    return False


def select_has_filter(job: "Any") -> bool:
    select = str(job.Resource_List["select"]).lower()
    if "filter" not in select:
        return False
    fields = select.replace("+", ":").replace("(", ":").split(":")
    return any(field.partition("=")[0].strip() in FILTER_KEYS for field in fields)


def concerns_us(pbs: "Any", event: "Any") -> bool:
    if event.type == pbs.PERIODIC or has_any(event.job, OUR_RESOURCES):
        return True
    if event.type == pbs.MODIFYJOB and has_any(event.job, ("select", "nodes")) and has_any(event.job_o, OUR_RESOURCES):
        return True
    return event.type != pbs.RUNJOB and select_has_filter(event.job)


def load(pbs: "Any", package: str, sources: "Callable[[], Dict[str, str]]") -> "Any":
    """Our `events` module. It stays loaded until the server restarts Python."""
    events = package + ".pbs_hooks.events"
    if events not in sys.modules:
        files = sources()
        # PBS empties this script's globals after each event, so the importer needs a module of its own.
        importer = types.ModuleType(package)
        exec(compile(files["pbs_hooks/importer.py"], "importer.py", "exec"), vars(importer))  # noqa: S102
        importer.mount(importer, files, os.path.join(pbs.pbs_conf["PBS_HOME"], STATE_FOLDER))
        __import__(events)
    return sys.modules[events]


def launch(pbs: "Any", package: str, sources: "Callable[[], Dict[str, str]]") -> None:
    event = pbs.event()
    if not concerns_us(pbs, event):
        event.accept()
    try:
        refusal = load(pbs, package, sources).handle(pbs)
    except Exception:
        import traceback

        pbs.logmsg(pbs.LOG_ERROR, "nodefilter failed: " + ascii(traceback.format_exc()[-LONGEST_MESSAGE:]))
        refusal = "an internal error keeps filters from working. Ask the admin to look in the server's log."
    if refusal is None:
        event.accept()
    if event.type == pbs.PERIODIC:
        pbs.logmsg(pbs.LOG_ERROR, "nodefilter: " + ascii(refusal))
    event.reject("nodefilter: " + refusal[:LONGEST_MESSAGE])
