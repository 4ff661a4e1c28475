"""The guard: refusing a start that breaks the original request, and correcting the select that led to it."""

from typing import Dict, Iterator, List, Optional

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job.job import Job, JobChunks
from pbs_hooks.names import PLAN_KEY
from pbs_hooks.server.exec_vnode import LiveVnodes, ReadVnode, placements
from placement.capacity.cluster import Cluster
from placement.marks.sets import Sets
from placement.planner.audit import Placed, filter_fault, first_excluded, layout_faults, same_in_fact
from placement.planner.chunks import uses_layout
from placement.request.select import TAG_KEY, Chunk, parse_select


@attr.frozen
class Start:
    """A proposal to start a job."""

    job: Job
    exec_vnode: str
    by_scheduler: bool


@attr.frozen
class Ruling:
    """Without a `refusal` the job starts."""

    refusal: Optional[str] = None
    changes: Dict[str, str] = attr.Factory(dict)
    retry_at: Optional[int] = None


def judge(start: Start, cluster: Cluster, sets: Sets, config: Config, read: ReadVnode, now: int) -> Ruling:
    job, live = start.job, LiveVnodes(read, cluster.inventory)
    job_chunks = job.job_chunks(cluster, config.aliases)
    counts = [chunk.count for chunk in parse_select(job.schedselect)]
    if len(counts) != len(job_chunks.planned_chunks):
        raise Error("the job's select and schedselect disagree. Submit the job again.")
    placed, in_order = placements(start.exec_vnode, counts, job_chunks.planned_chunks, live)
    fault = next(filter(None, _faults(job_chunks, placed, in_order, cluster, live)), None)
    if fault is None and (start.by_scheduler or job.is_subjob or not job_chunks.binding.same):
        return Ruling()
    if fault is None:
        # An operator may have chosen other values than the binding's, and the job will be told these.
        same = tuple(same_in_fact(placed, cluster, live.value).items())
        return Ruling(None, {PLAN_KEY: attr.evolve(job_chunks.binding, same=same).encode()})
    if not start.by_scheduler:
        return Ruling(fault)
    if not cluster.checks(TAG_KEY):
        return Ruling(f"{fault} Ask the admin to put {TAG_KEY} on the resources: line of sched_config.")
    message = f"{fault} The job waits for other vnodes."
    try:
        chunks = _corrected(job_chunks, placed, cluster, sets, job.owner, live) if job.alterable and in_order else None
    except Error as error:
        return Ruling(f"{message} {error}")
    if not chunks or chunks == [planned.chunk for planned in job_chunks.planned_chunks]:
        return Ruling(message)
    # A changed select starts no scheduling cycle, but the end of a wait does.
    return Ruling(message, job.with_select(chunks), now + 2 + (0 if sets.published(chunks) else config.period))


def _faults(
    job_chunks: JobChunks, placed: List[Placed], in_order: bool, cluster: Cluster, live: LiveVnodes
) -> Iterator[Optional[str]]:
    yield filter_fault(job_chunks.specs, job_chunks.request.filters, placed, cluster, live.value)
    for number, written in enumerate(job_chunks.request.chunks()):
        if uses_layout(written, cluster):
            yield None if in_order else "the vnodes do not pair up with the chunks of the job's layout."
            yield from layout_faults(
                job_chunks.specs[number],
                [each for each in placed if each.planned.source == number],
                cluster,
                live.value,
            )


def _corrected(
    job_chunks: JobChunks, placed: List[Placed], cluster: Cluster, sets: Sets, user: str, live: LiveVnodes
) -> List[Chunk]:
    """Each part that strayed gets a tag of its own: the snapshot is behind, so sets alike in it may differ."""
    strayed = {
        each.planned
        for each in placed
        if first_excluded(cluster.condition(each.planned.filter), each.vnodes, live.value)
    }
    chunks = []
    for planned in job_chunks.planned_chunks:
        tag = planned in strayed and sets.tag_for(planned.filter, cluster.matched(planned.filter), user, share=False)
        chunks.append(
            planned.chunk.with_values({TAG_KEY: tag}) if tag and tag != planned.chunk.get(TAG_KEY) else planned.chunk
        )
    return chunks
