"""Telling whether an event concerns us. It is part of the launcher, so it loads nothing and has to be quick."""

import os

from pbs_hooks.codec import plan_fields, request_fields
from pbs_hooks.names import ALTERNATIVE_KEYS, CHECK_HOOK, PLAIN_QUEUES, REQUIRING_QUEUES
from placement.request.layout import LAYOUT_KEYS
from placement.request.select import FILTER_KEYS
from placement.request.select_text import keys_in
from placement.request.terms import TAG_KEY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, List, Set, Tuple

# qalter lets a user put a read-only resource in a select, so our tag is looked for too.
SELECT_KEYS = (*FILTER_KEYS, TAG_KEY)
OUR_RESOURCES = (*FILTER_KEYS, *ALTERNATIVE_KEYS, "nf_request", "nf_plan", "and", "or", "not", "in", "else")
# A plain job gets an nf_plan if the period has to mend the terms that keep it off spare vnodes.
GUARDED_RESOURCES = tuple(name for name in OUR_RESOURCES if name != "nf_plan")
KEYS_OF_A_PLAIN_REQUEST = ("v", "select", "place", "wait", "start", "refusals", "reason")

UNDEFINED = object()


def resource(job: "Any", name: str) -> "Any":
    """Read a job-wide resource. It is None if it is unset, and UNDEFINED if the server has no such resource."""
    try:
        # Not getattr: only [] loads a resource list that came from the server.
        return job.Resource_List[name]
    except AttributeError:
        return UNDEFINED


def has_any(job: "Any", names: "Tuple[str, ...]") -> bool:
    """Whether the job has a value for any of these job-wide resources."""
    values = (resource(job, name) for name in names)
    return any(value is not None and value is not UNDEFINED for value in values)


def has_something_of_ours(job: "Any") -> bool:
    """Whether a job has any of our job-wide resources."""
    return has_any(job, OUR_RESOURCES)


def select_keys(job: "Any") -> "Set[str]":
    """The names of the resources in the job's select."""
    return keys_in(str(resource(job, "select")))


def select_is_ours(job: "Any") -> bool:
    """Whether the job's select has a filter, a layout key or our tag.

    A resource that the site has defined under the name of a layout key stays the site's.
    """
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
    """Whether the job or reservation of this event uses nodefilter, and so is not plain."""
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
    return has_something_of_ours(job) or select_is_ours(job) or (reshapes and has_any(event.job_o, GUARDED_RESOURCES))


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
    """Whether the site gives this plain job the layout defaults. The config is read only if they could change it."""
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
