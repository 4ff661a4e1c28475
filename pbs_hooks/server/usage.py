"""What jobs have of the resources that a limit or a reservation bounds."""

import collections
import re
from typing import DefaultDict, Dict, Iterator, Mapping, Tuple

from nodefilter.values import Number
from placement.capacity.cluster import Cluster
from placement.capacity.limits import EVERYONE, Usage, reserved_key, usage_key

from .calendars import Work, amount_in, takes_of
from .pbsnodes import section

# A key of `Usage`, a name under it, and an amount to add there.
_Entries = Iterator[Tuple[str, str, Number]]


def usage_of(work: Work, cluster: Cluster) -> Usage:
    """Add up what jobs have of each limited resource, and what they have taken of each reservation's vnodes."""
    usage: DefaultDict[str, Dict[str, Number]] = collections.defaultdict(dict)
    for entries in (_running(work, cluster), _queued(work, cluster), _in_reservations(work, cluster)):
        for key, name, amount in entries:
            usage[key][name] = usage[key].get(name, 0) + amount
    return dict(usage)


def _running(work: Work, cluster: Cluster) -> _Entries:
    limited = {limit.resource for queue in cluster.queues.values() for limit in queue.limits}
    for name in limited:
        for job in work.running:
            yield from _of_job(job, name, copies=1)


def _queued(work: Work, cluster: Cluster) -> _Entries:
    """Count the jobs under the limits on queued work. max_queued_res counts running jobs too."""
    limited = {(limit.attribute, limit.resource) for queue in cluster.queues.values() for limit in queue.queued_limits}
    for attribute, name in limited:
        for job_id, job in work.jobs.items():
            waiting, running = copies_of(job_id, job)
            yield from _of_job(job, name, waiting + (running if attribute == "max_queued_res" else 0), attribute)


def copies_of(job_id: str, job: Mapping[str, str]) -> Tuple[int, int]:
    """Return how many waiting jobs and how many running jobs an entry of qstat stands for.

    An array stands for its subjobs, so a subjob's own entry counts for nothing.

    >>> copies_of("7[].server", {"array_state_count": "Queued:8 Running:2 Exiting:0 Expired:0"})
    (8, 2)
    """
    if "[]" in job_id:
        counts = dict(re.findall(r"(\w+):([0-9]+)", job.get("array_state_count", "")))
        return int(counts.get("Queued", 0)), int(counts.get("Running", 0))
    if "[" in job_id:
        return 0, 0
    return (1, 0) if job.get("job_state") in ("Q", "H", "W") else (0, 1)


def _of_job(job: Mapping[str, str], name: str, copies: int, attribute: str = "") -> _Entries:
    user = job.get("euser") or job.get("Job_Owner", "").partition("@")[0]
    amount = copies * amount_in(section(job, "Resource_List.").get(name, "0"))
    for queue in ("", job.get("queue", "")):
        for whose in (f"u:{user}", EVERYONE):
            yield usage_key(queue, whose, attribute), name, amount


def _in_reservations(work: Work, cluster: Cluster) -> _Entries:
    for job in work.running if work.reservations else ():
        queue = cluster.queue(job.get("queue", ""))
        for position, amounts in takes_of(job["exec_vnode"], cluster.inventory) if queue.reserved else ():
            for name, amount in amounts.items():
                yield reserved_key(queue.name, name), str(position), amount
