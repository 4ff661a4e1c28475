"""What PBS does with a job after the hooks: defaults, its own checks, limits, and routing."""

from typing import Dict, Mapping, Tuple

from nodefilter.errors import Error, did_you_mean, excerpt
from pbs_hooks.job.acceptance import MOST_HOPS, check_chunks, over_limits, turned_away
from pbs_hooks.qsub.old_style import chunk_resources, convert_nodes, single_chunk
from pbs_hooks.server.times import read_duration
from placement.capacity.cluster import Cluster
from placement.capacity.queues import Queue
from placement.request.select import format_select, parse_select
from placement.request.terms import is_term


def enqueued(resources: Mapping[str, str], name: str, user: str, cluster: Cluster) -> Tuple[Queue, Dict[str, str]]:
    """The queue that the job ends up in, and its resources there. Raises `Error` if PBS would refuse it."""
    _check_job_wide(resources, cluster)
    known = [each for each, queue in cluster.queues.items() if each == queue.name and not queue.reserved]
    if known and name.partition("@")[0] not in cluster.queues:
        missing = f"the unknown queue '{excerpt(name)}'" if name else "a job without -q, as there is no default queue"
        raise Error(f"PBS would refuse {missing}. {did_you_mean(name, known)}")
    queue = cluster.queue(name)
    if queue.from_route_only:
        raise Error(f"PBS would refuse the job for the queue {queue.name}: it takes jobs only from a routing queue.")
    return _through(resources, user, queue, cluster, MOST_HOPS)


def _through(
    resources: Mapping[str, str], user: str, queue: Queue, cluster: Cluster, hops: int
) -> Tuple[Queue, Dict[str, str]]:
    filled = _with_defaults(resources, queue, cluster)
    chunks = parse_select(filled["select"])
    check_chunks(chunks, cluster)
    fault = turned_away(user, queue) or next(over_limits(filled, chunks, queue, cluster), None)
    if fault:
        raise Error(f"PBS would refuse the job for the queue {queue.name}: {fault}.")
    if not queue.routes or not hops:
        return queue, filled
    refusals = []
    for name in queue.routes:
        try:
            if name not in cluster.queues:
                raise Error(f"{excerpt(name)} is on another server, which cannot be judged from here.")
            return _through(resources, user, cluster.queues[name], cluster, hops - 1)
        except Error as error:
            refusals.append(str(error))
    raise Error("\n  ".join([f"no destination of the queue {queue.name} would take the job.", *refusals]))


def _with_defaults(resources: Mapping[str, str], queue: Queue, cluster: Cluster) -> Dict[str, str]:
    """A limit is also the default, for a job that does not name its resource."""
    filled = {**queue.most, **queue.defaults, **resources}
    if "min_walltime" in resources and "walltime" not in resources:
        filled.pop("walltime", None)
    if "nodes" in resources and "select" not in resources:
        filled["select"], filled["place"] = convert_nodes(resources, cluster.inventory)
    elif "select" not in filled:
        terms = {name: text for name, text in filled.items() if is_term(name)}
        filled["select"] = format_select([single_chunk(filled, cluster.inventory).with_values(terms)])
    return filled


def _check_job_wide(resources: Mapping[str, str], cluster: Cluster) -> None:
    beside = list(chunk_resources(resources, cluster.inventory))
    if "nodes" in resources:
        beside.append("nodes")
    if "select" in resources and beside:
        raise Error(f"PBS would refuse -l {beside[0]}= beside a select. Put it in the chunks.")
    if "place" in resources and "select" not in resources:
        raise Error("PBS would refuse place= without select=.")
    shortest = read_duration(resources.get("min_walltime", ""))
    longest = read_duration(resources.get("max_walltime", ""))
    if "max_walltime" in resources and "min_walltime" not in resources:
        raise Error("PBS would refuse max_walltime= without min_walltime=.")
    if shortest is not None and longest is not None and shortest > longest:
        raise Error("PBS would refuse a min_walltime that is above max_walltime.")
