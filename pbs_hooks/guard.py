"""The runjob hook's decision: may this job start on these vnodes, as they are at this moment?"""

from typing import Dict, Iterator, List, Optional

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job.job import Job, JobChunks
from pbs_hooks.job.stored import Grouping
from pbs_hooks.names import PLAN_KEY
from pbs_hooks.server.live_vnodes import LiveVnodes, ReadVnode
from placement.capacity.cluster import Cluster
from placement.capacity.queues import Queue
from placement.marks.compiler import own_tag
from placement.planner.audit import Audit
from placement.planner.chunks import uses_layout
from placement.planner.placed import Placement, pair_up
from placement.request.select import Chunk, parse_select
from placement.request.terms import TAG_KEY, Terms

_PLACE_OF_ANOTHER_QUEUE = "the job has the default place of its former queue. It waits to be given that of this one."


@attr.frozen
class Start:
    """A proposal to start a job."""

    job: Job
    exec_vnode: str
    by_scheduler: bool


@attr.frozen
class Ruling:
    """Without a `refusal` the job starts. If it `strayed`, its terms have admitted a vnode that they should not."""

    refusal: Optional[str] = None
    changes: Dict[str, str] = attr.Factory(dict)
    strayed: bool = False


def judge(start: Start, cluster: Cluster, config: Config, read_vnode: ReadVnode) -> Ruling:
    job = start.job
    chunks = job.chunks(cluster, config.aliases)
    counts = [chunk.count for chunk in parse_select(job.schedselect)]
    if len(counts) != len(chunks.planned_chunks):
        raise Error("the job's select and schedselect disagree. Submit the job again.")
    grouping = chunks.stored_plan.grouping
    queue = cluster.queue(job.queue)
    if start.by_scheduler and grouping and grouping.is_default and not grouping.fits(queue):
        return Ruling(_PLACE_OF_ANOTHER_QUEUE, _with_default_place(job, chunks, queue), strayed=True)
    vnodes = LiveVnodes(read_vnode, cluster.inventory)
    placement = pair_up(start.exec_vnode, counts, chunks.planned_chunks, vnodes.value)
    audit = Audit(cluster, vnodes.value)

    fault = next(_faults(chunks, placement, audit), None)
    if fault is None:
        return Ruling(changes=_values_in_fact(start, chunks, placement, audit))
    if not start.by_scheduler:
        return Ruling(fault)
    if not cluster.checks(TAG_KEY) and any(chunk.get(TAG_KEY) for chunk in chunks.select):
        return Ruling(f"{fault} Ask the admin to put {TAG_KEY} on the resources: line of sched_config.")
    message = f"{fault} The job waits for other vnodes."
    corrected = _corrected(chunks, placement, audit) if job.alterable and placement.in_order else chunks.select
    changes = {} if corrected == chunks.select else job.with_select(corrected)
    return Ruling(message, changes, strayed=True)


def _faults(chunks: JobChunks, placement: Placement, audit: Audit) -> Iterator[str]:
    yield from audit.filter_faults(chunks.specs, chunks.request.filters, placement.chunks)
    for number, written in enumerate(chunks.request.chunks()):
        if not uses_layout(written, audit.cluster):
            continue
        if not placement.in_order:
            yield "the vnodes do not pair up with the chunks of the job's layout."
        own = [each for each in placement.chunks if each.planned.source == number]
        yield from audit.layout_faults(chunks.specs[number], own)


def _values_in_fact(start: Start, chunks: JobChunks, placement: Placement, audit: Audit) -> Dict[str, str]:
    """The scheduler or an operator has chosen the values of `pbs.same`, and the job will be told these."""
    plan = chunks.stored_plan
    is_by_operator = not start.by_scheduler and not start.job.is_subjob
    if not plan.grouping and not (is_by_operator and plan.same):
        return {}
    same = tuple(audit.same_in_fact(placement.chunks).items())
    return {PLAN_KEY: attr.evolve(chunks.stored_plan, same=same).encode()}


def _with_default_place(job: Job, chunks: JobChunks, queue: Queue) -> Dict[str, str]:
    plan = chunks.stored_plan
    if plan.grouping is None or not job.alterable:
        return {}
    grouping = Grouping.of(plan.grouping.group, "", queue)
    return {"place": grouping.place_with_group, PLAN_KEY: attr.evolve(plan, grouping=grouping).encode()}


def _corrected(chunks: JobChunks, placement: Placement, audit: Audit) -> List[Chunk]:
    """A chunk that strayed gets a tag of its own. That admits no vnode until the period has looked at them again."""
    strayed = {each.planned for each in placement.chunks if audit.has_strayed(each)}
    corrected = []
    for planned in chunks.planned_chunks:
        terms = Terms(tag=own_tag(planned.filter))
        corrected.append(terms.put_in(planned.chunk) if planned in strayed else planned.chunk)
    return corrected
