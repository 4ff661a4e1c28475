"""The attributes that qmgr can set on the server, a queue, a vnode, a resource or the scheduler."""

import re
from typing import Iterator, NoReturn, Tuple

from ...errors import NotModelled
from .. import texts
from ..database import WAITS, Attributes, Database, Refused
from ..jobs import limits
from ..jobs.resources import ILLEGAL

Setting = Tuple[str, str, str]

_SETTING = re.compile(r"""\s*([\w.-]*[\w.])\s*(?:([-+]?=)\s*("[^"]*"|'[^']*'|[^,]*))?\s*(?:,|$)""")
_OF_CONTAINERS = (
    "resources_available resources_default resources_max default_chunk comment node_group_key max_array_size "
    "acl_user_enable acl_users max_queued max_queued_res max_run max_run_res max_running max_user_run max_group_run "
    "max_run_soft max_run_res_soft"
)
# Those that are modelled, or that change nothing here.
_MODELLED = {
    "server": f"{_OF_CONTAINERS} scheduling default_queue log_events job_history_enable node_group_enable "
    "scheduler_iteration python_restart_max_hooks python_restart_min_interval default_qsub_arguments "
    "node_fail_requeue eligible_time_enable flatuid mailer mail_from sync_mom_hookfiles_timeout "
    "acl_roots managers job_requeue_timeout reserve_retry_time",
    "queue": f"{_OF_CONTAINERS} resources_min queue_type enabled started route_destinations route_held_jobs "
    "route_waiting_jobs from_route_only acl_group_enable acl_groups max_queuable Priority",
    "node": "resources_available state queue comment",
    "resource": "type flag",
    "sched": "log_events scheduling comment job_run_wait throughput_mode",
}
_BOOLEANS = re.compile(r"scheduling|enabled|started|flatuid|throughput_mode|from_route_only|.*_enable|route_.*_jobs")
_NUMBERS = re.compile(r"log_events|Priority|node_fail_requeue|max_(array_size|queuable|running|user_run|group_run)")
_LIMITS = ("max_queued", "max_queued_res", "max_run", "max_run_res", "max_run_soft", "max_run_res_soft")
_TYPES = ("long", "float", "size", "boolean", "string", "string_array")
_UNKNOWN_RESOURCE = 15035
_BAD_VALUE = 15014


def read(text: str) -> Iterator[Setting]:
    """Yield each attribute in a qmgr directive's list of settings, with its operator and its value."""
    position = 0
    while position < len(text):
        found = _SETTING.match(text, position)
        if not found:
            raise Refused("Syntax error")
        key, operator, value = found.groups("")
        yield key, operator, value[1:-1] if value[:1] in ("'", '"') else value.strip()
        position = found.end()


def checked(database: Database, kind: str, key: str, value: str) -> Tuple[str, str]:
    """Check one setting of qmgr's, and return the attribute and its value as they are stored."""
    written, _, resource = key.partition(".")
    attribute = next((each for each in _MODELLED[kind].split() if each.lower() == written.lower()), "")
    if not attribute:
        _leave_out(database, kind, written, f"{key} = {value} on a {kind}")
    if attribute == "state" and value not in ("", "free", "offline"):
        raise NotModelled(f"state = {value} on a node")
    defined = database.defined(resource) if resource else ""
    if defined is None:
        raise Refused(f"Unknown resource {key}", _UNKNOWN_RESOURCE)
    if attribute == "resources_available" and kind != "node" and defined and "q" in database.flags(defined):
        _leave_out(database, kind, attribute, f"{key} = {value} on a {kind}")
    try:
        value = _normal(attribute, database.kind(defined) if defined else "string", value) if value else ""
    except ValueError:
        raise Refused(f"{ILLEGAL} {key}", _BAD_VALUE) from None
    return f"{attribute}.{defined}".strip("."), value


def _leave_out(database: Database, kind: str, attribute: str, what: str) -> NoReturn:
    """Note that an attribute is not modelled, and raise NotModelled.

    If the caller goes on without the setting, hooks must not find the attribute unset.
    """
    database.left_out.add(("vnode" if kind == "node" else kind, attribute))
    raise NotModelled(what)


def _normal(attribute: str, resource_type: str, value: str) -> str:
    if attribute == "queue_type":
        return "Route" if value.lower().startswith("r") else "Execution"
    if (attribute in _LIMITS and not limits.read_limits(value)) or (attribute == "type" and value not in _TYPES):
        raise ValueError(value)
    if attribute == "job_run_wait" and value not in WAITS:
        raise ValueError(value)
    if attribute in _LIMITS or value.startswith("@"):
        return value
    if _BOOLEANS.fullmatch(attribute):
        return texts.normal("boolean", value)
    return texts.normal("long" if _NUMBERS.fullmatch(attribute) else resource_type, value)


def combined(database: Database, before: str, setting: Setting) -> str:
    """Return the value that a setting with =, += or -= gives to an attribute that had the value `before`."""
    key, operator, value = setting
    attribute, _, resource = key.partition(".")
    if operator not in ("+=", "-="):
        return value
    if attribute in _LIMITS:
        given = limits.read_limits(value)
        kept = {entity: most for entity, most in limits.read_limits(before).items() if entity not in given}
        return ",".join(
            f"[{entity}={most}]" for entity, most in {**kept, **(given if operator == "+=" else {})}.items()
        )
    kind = database.kind(resource) if resource else "long" if _NUMBERS.fullmatch(attribute) else "string"
    if kind in ("long", "float", "size", "time"):
        step = texts.amount(kind, value) * (1 if operator == "+=" else -1)
        return texts.written(kind, texts.amount(kind, before or "0") + step)
    given_items = value.split(",")
    items = [item for item in before.split(",") if item and item not in given_items]
    return ",".join(items + given_items * (operator == "+="))


def linked(scheduler: Attributes, key: str) -> Attributes:
    """Return what else changes on a scheduler whose attribute `key` has been set or unset.

    Unsetting gives only that attribute its default.
    """
    if key == "job_run_wait":
        if scheduler[key]:
            return WAITS[scheduler[key]]
        return {key: "runjob_hook", "throughput_mode": scheduler.get("throughput_mode") or "True"}
    if key == "throughput_mode":
        if scheduler[key]:
            return WAITS["runjob_hook" if scheduler[key] == "True" else "execjob_hook"]
        return {key: "" if scheduler["job_run_wait"] == "none" else "True"}
    return {}
