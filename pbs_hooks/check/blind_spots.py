"""What a site has set that can keep a job from starting, and that the dry run does not follow."""

from typing import Dict, Iterator, List, Mapping

from nodefilter.errors import excerpt, plural
from pbs_hooks.server.pbsnodes import Nodes, is_on, list_items
from pbs_hooks.server.qmgr import ServerSettings

# Of the server and of queues. These count jobs, or depend on the host, the credentials or the script.
_UNFOLLOWED = (
    "max_running",
    "max_run",
    "max_user_run",
    "max_group_run",
    "max_queued",
    "max_queuable",
    "queued_jobs_threshold",
    "jobscript_max_size",
    "route_lifetime",
)
# Each is in force only while its switch is on.
_SWITCHED = {
    "acl_host_enable": "acl_hosts",
    "acl_krb_realm_enable": "acl_krb_realms",
    "require_cred_enable": "require_cred",
    "alt_router": "alt_router",
}
_OF_OTHER_JOBS = "beyond this one job"
_OF_GROUPS = "for groups and projects"
_OF_VNODES = ("max_running", "max_user_run", "max_group_run")
_PROVISIONING = ("aoe", "eoe")


def unfollowed(settings: ServerSettings, nodes: Nodes, queue: str, user: str) -> Iterator[str]:
    """Name each setting that could keep a job from starting, and that the dry run does not take into account.

    The job is one that `user` sends to `queue`. An empty `queue` means the default one.
    """
    yield from (f"the server's {each}" for each in _set_in(settings.server))
    if settings.server.get("scheduling", "").lower() == "false":
        yield "that scheduling is off"
    if user == "root" and "acl_roots" in settings.server:
        yield "the server's acl_roots"
    for name in _on_its_way(queue.partition("@")[0] or settings.server.get("default_queue", ""), settings):
        yield from (f"the queue {excerpt(name)}'s {each}" for each in _set_in(settings.queues[name]))
    for key in (*_OF_VNODES, *(f"resources_available.{name}" for name in _PROVISIONING)):
        vnodes = sum(key in attributes for attributes in nodes.values())
        if vnodes:
            yield f"{key} on {plural(vnodes, 'vnode')}"


def _on_its_way(queue: str, settings: ServerSettings) -> List[str]:
    found = [queue] if queue in settings.queues else []
    for name in found:
        destinations = list_items(settings.queues[name].get("route_destinations", ""))
        found.extend(each for each in dict.fromkeys(destinations) if each in settings.queues and each not in found)
    return found


def _set_in(attributes: Mapping[str, str]) -> Iterator[str]:
    yield from (name for name in _UNFOLLOWED if name in attributes)
    yield from (name for switch, name in _SWITCHED.items() if is_on(attributes, switch))
    in_part: Dict[str, str] = {}
    for key, text in attributes.items():
        name = key.partition(".")[0]
        if name in ("max_queued_res", "queued_jobs_threshold_res"):
            in_part[name] = _OF_OTHER_JOBS
        elif name == "max_group_res" or (name == "max_run_res" and ("[g:" in text or "[p:" in text)):
            in_part[name] = _OF_GROUPS
    yield from (f"{name}, {part}" for name, part in in_part.items())
