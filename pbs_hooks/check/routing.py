"""A job on its way from the hooks into a queue."""

from typing import Mapping

from nodefilter.errors import Error, did_you_mean, excerpt
from pbs_hooks.job.acceptance import check_chunks, over_alone, routed
from pbs_hooks.job.job import Job
from pbs_hooks.qsub.old_style import chunk_resources
from pbs_hooks.qsub.options import Submission
from pbs_hooks.server.times import read_duration
from placement.capacity.cluster import Cluster
from placement.request.select import parse_select


def as_queued(submission: Submission, cluster: Cluster) -> Job:
    """Return the job that a submission becomes after the hooks, in the queue where it ends up.

    Raises `Error` if PBS would refuse it, or its limits would never let it start.
    """
    resources = {key: text for key, text in submission.resources.items() if text}
    name = submission.queue
    _check_job_wide(resources, cluster)
    known = [each for each, queue in cluster.queues.items() if each == queue.name and not queue.reserved]
    if known and name.partition("@")[0] not in cluster.queues:
        missing = f"the unknown queue '{excerpt(name)}'" if name else "a job without -q, as there is no default queue"
        raise Error(f"PBS would refuse {missing}. {did_you_mean(name, known)}")
    queue = cluster.queue(name)
    if queue.from_route_only:
        raise Error(f"PBS would refuse the job for the queue {queue.name}: it takes jobs only from a routing queue.")
    destination, filled = routed(resources, submission.user, queue, cluster)
    check_chunks(parse_select(filled["select"]), cluster)
    for fault in over_alone(destination.limits, filled, submission.user, destination, cluster):
        raise Error(f"the job would never start, as it alone is over a limit: {fault}.")
    return Job.new(submission.user, destination.name, filled, submission.copies)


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
