"""Refusing a start on excluded vnodes, and correcting the select that led to it."""

from typing import Dict, Optional

import attr

from nodefilter.errors import Error
from placement.cluster import Cluster
from placement.select import TAG_KEY, parse_select
from placement.sets import Sets

from .config import Config
from .guard import LiveVnodes, ReadVnode, breaches
from .jobs import Job


@attr.frozen
class Start:
    """A proposal to start a job. `schedselect` is its select with PBS's defaults filled in."""

    job: Job
    exec_vnode: str
    schedselect: str
    by_scheduler: bool


@attr.frozen
class Refusal:
    message: str
    changes: Dict[str, str] = attr.Factory(dict)
    retry_at: Optional[int] = None


def judge(start: Start, cluster: Cluster, sets: Sets, config: Config, read: ReadVnode, now: int) -> Optional[Refusal]:
    job = start.job
    chunks, criteria = zip(*job.filtered_chunks(config.aliases))
    counts = [chunk.count for chunk in parse_select(start.schedselect)]
    if len(counts) != len(chunks):
        raise Error("the job's select and schedselect disagree. Submit the job again.")
    found = breaches(start.exec_vnode, counts, criteria, cluster, LiveVnodes(read, cluster.inventory))
    if not found:
        return None
    if not start.by_scheduler:
        return Refusal(str(found[0]))
    if cluster.scheduled is not None and TAG_KEY not in cluster.scheduled:
        return Refusal(f"{found[0]} Ask the admin to put {TAG_KEY} on the resources: line of sched_config.")
    message = f"{found[0]} The job waits for vnodes that do."
    if not job.alterable:
        return Refusal(message)
    try:
        # The snapshot is behind, so sets that look alike in it may not be.
        own = {b.position: sets.tag_for(b.criteria, cluster.matched(b.criteria), job.owner, share=False) for b in found}
    except Error as error:
        return Refusal(f"{message} {error}")
    tags = {position: tag for position, tag in own.items() if chunks[position].get(TAG_KEY) != tag}
    if not tags:
        return Refusal(message)
    # A changed select starts no scheduling cycle, but the end of a wait does.
    ready = all(sets.by_tag[tag].published for tag in tags.values())
    return Refusal(message, job.retagged(tags), now + 2 + (0 if ready else config.period))
