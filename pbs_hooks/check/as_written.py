"""A job's request as its owner wrote it, as options for qsub."""

from typing import Dict, Iterator, Mapping

from pbs_hooks.job.alternatives import as_resources, with_walltime_kept
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import own_place_of
from pbs_hooks.job.stored import StoredPlan
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, RESOURCES, WAIT_KEY
from pbs_hooks.qsub.old_style import chunk_resources
from pbs_hooks.qsub.quoting import as_option
from placement.capacity.cluster import Cluster
from placement.capacity.queues import Queue
from placement.request.request import Request
from placement.request.select import FILTER_KEYS, format_select, parse_select, unquoted
from placement.request.terms import without_terms

# PBS works these out, or they are only for admins to set.
_NOT_THE_OWNERS = ("nodect", "nodes", "select", "place", "soft_walltime")


def options_of(job: Job, cluster: Cluster) -> Iterator[str]:
    """What only equals a default of its queue is left out."""
    queue = cluster.queue(job.queue)
    request = job.stored_request().request
    resources = _chunks(job, request, cluster)
    if "select" in resources:
        resources["place"] = own_place_of(job, queue)
    for name, text in _others(job, queue, cluster).items():
        if name != "walltime" or not request.alternatives:
            resources[name] = text
    yield from (as_option(name, text) for name, text in resources.items() if text)
    yield from _filters(job, request, queue)


def reservation_options(reservation: Job, attributes: Mapping[str, str]) -> Iterator[str]:
    """One that pbs_ralter has shrunk is shown as it was at first, unless it has no filter."""
    request = reservation.stored_request().request
    yield as_option("select", request.select or attributes.get("Resource_List.select", "1"))
    place = attributes.get("Resource_List.place", "free")
    if place != "free":
        yield as_option("place", place)
    # pbs_rsub sends only the last value of each resource.
    yield from (as_option(key, text) for key, text in zip(FILTER_KEYS, request.filters))


def _chunks(job: Job, request: Request, cluster: Cluster) -> Dict[str, str]:
    if request.alternatives:
        plan = StoredPlan.decode(job.resources[PLAN_KEY]) if job.resources.get(PLAN_KEY) else StoredPlan()
        return as_resources(with_walltime_kept(request, plan.alternative or 0, job.resources))
    if request.select:
        return {"select": request.select}
    if REQUEST_KEY in job.resources:
        job_wide = chunk_resources(job.resources, cluster.inventory)
        return {name: text for name, text in job_wide.items() if name not in job.stored_request().added}
    return {"select": format_select(map(without_terms, parse_select(job.resources.get("select", "1"))))}


def _others(job: Job, queue: Queue, cluster: Cluster) -> Mapping[str, str]:
    left_out = {*_NOT_THE_OWNERS, *RESOURCES, *chunk_resources(job.resources, cluster.inventory)} - {WAIT_KEY}
    if "min_walltime" in job.resources:
        left_out.add("walltime")
    defaults = {**queue.most, **queue.defaults}
    return {name: text for name, text in job.resources.items() if name not in left_out and defaults.get(name) != text}


def _filters(job: Job, request: Request, queue: Queue) -> Iterator[str]:
    """Each under a key that leaves its queue's filter in force, or out, as it is now.

    A job that was submitted while our hooks were off has them only as resources.
    """
    in_effect = {key: unquoted(job.resources[key]) for key in FILTER_KEYS if job.resources.get(key)}
    filters = request.filters or [text for text in in_effect.values() if text not in queue.default_filters()]
    own_keys = {text: key for key, text in in_effect.items() if text in filters}
    unused = [key for key in FILTER_KEYS if key not in in_effect]
    other_key = [*own_keys.values(), *unused, FILTER_KEYS[-1]][0]
    return (as_option(own_keys.get(text, other_key), text) for text in filters)
