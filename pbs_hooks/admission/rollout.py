"""The site's `access` and `features`. What a queued job already uses, it may go on using."""

import contextlib
from typing import Optional, Set

from nodefilter.errors import Error
from pbs_hooks.config import Access
from pbs_hooks.job.owners import groups_of
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.planner.chunks import is_plain, layout_keys
from placement.request.request import Request

from .reading import JobRequest

_FORMS = {
    "same": "pbs.same, pbs.highest, pbs.lowest, pbs.distinct and pbs.atmost",
    "else": "else and select2",
    "ranks": "ranks and whole_node",
}


def check_rollout(asked: JobRequest, site: Site) -> None:
    """Raise `Error` if the site's `access` or `features` do not allow what this job uses of ours."""
    is_new_to_us = asked.before is None or is_plain(asked.before, site.cluster)
    if is_new_to_us and not _has_access(asked, site.config.access):
        raise Error(_no_access(asked, site.config.access))
    off = {name for name, is_on in site.config.features.items() if not is_on}
    if not off:
        return
    refused = off & (_features(asked.request, site.cluster) - _features(asked.before, site.cluster))
    if refused:
        name = min(refused)
        raise Error(f"this site has turned off {_FORMS[name]} (features.{name}). Do without, or ask the admin.")


def _has_access(asked: JobRequest, access: Access) -> bool:
    if access == Access() or asked.job.owner in access.users:
        return True
    if not asked.window and asked.queue.name in access.queues:
        return True
    return bool(access.groups) and not set(access.groups).isdisjoint(groups_of(asked.job.owner))


def _no_access(asked: JobRequest, access: Access) -> str:
    refusal = "this site lets only some users, groups or queues use filters and layout keys (access)."
    if access.queues and not asked.window:
        return f"{refusal} Submit with {' or '.join('-q ' + name for name in access.queues)}, or ask the admin."
    return f"{refusal} Ask the admin."


def _features(request: Optional[Request], cluster: Cluster) -> Set[str]:
    if request is None:
        return set()
    used = {"else"} if request.alternatives else set()
    choosing_keys = set(layout_keys(cluster)) & {"ranks", "whole_node"}
    # Whatever is wrong with the request is reported when it is parsed.
    with contextlib.suppress(Error):
        for each in request.each_alternative():
            if any(chunk.get(key) is not None for chunk in each.chunks() for key in choosing_keys):
                used.add("ranks")
            for alternatives in {found for own in set(each.chunk_filters()) for found in cluster.resolved(own)}:
                if len(alternatives) > 1:
                    used.add("else")
                if any(alternative.same or alternative.unlike for alternative in alternatives):
                    used.add("same")
    return used
