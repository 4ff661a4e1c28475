"""Jobs that a site holds back by a job-wide string or boolean, as when a file system is down."""

from typing import Optional

from nodefilter.conditions import items_of
from nodefilter.errors import excerpt
from nodefilter.values import ResourceType, read
from pbs_hooks.job.job import Job
from pbs_hooks.qsub.values import is_of_type
from placement.capacity.cluster import Cluster


def held_back(job: Job, cluster: Cluster) -> Optional[str]:
    """Say why the scheduler will not start the job, if the server or its queue lacks a value that it asks for."""
    for queue, name, kind, offered in cluster.queue(job.queue).offers:
        asked = job.resources.get(name)
        if not asked or not cluster.checks(name) or not (is_of_type(kind, asked) and is_of_type(kind, offered)):
            continue
        # The scheduler splits even a plain string at its commas.
        resource_type = ResourceType.BOOLEAN if kind == ResourceType.BOOLEAN.value else ResourceType.ARRAY
        if set(items_of(read(resource_type, asked))).isdisjoint(items_of(read(resource_type, offered))):
            whose = f"the queue {queue}" if queue else "the server"
            return (
                f"the job cannot start while {whose} has resources_available.{name} = {excerpt(offered)}, "
                f"as it asks for {name}={excerpt(asked)}."
            )
    return None
