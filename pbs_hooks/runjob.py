"""The guard: refusing a start that breaks the original request, and correcting the select that led to it."""

from typing import Dict, Iterator, List, Optional

import attr

from nodefilter.errors import Error
from placement.audit import Placed, filter_fault, first_excluded, layout_faults, same_in_fact
from placement.cluster import Cluster
from placement.select import TAG_KEY, Chunk, parse_select
from placement.sets import Sets
from placement.wish import uses_layout

from .config import Config
from .exec_vnode import LiveVnodes, ReadVnode, placements
from .jobs import Job, Standing
from .names import PLAN_KEY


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
    standing = job.standing(cluster, config.aliases)
    counts = [chunk.count for chunk in parse_select(job.schedselect)]
    if len(counts) != len(standing.parts):
        raise Error("the job's select and schedselect disagree. Submit the job again.")
    placed, in_order = placements(start.exec_vnode, counts, standing.parts, live)
    fault = next(filter(None, _faults(standing, placed, in_order, cluster, live)), None)
    if fault is None and (start.by_scheduler or job.is_subjob or not standing.binding.same):
        return Ruling()
    if fault is None:
        # An operator may have chosen other values than the binding's, and the job will be told these.
        same = tuple(same_in_fact(placed, cluster, live.value).items())
        return Ruling(None, {PLAN_KEY: attr.evolve(standing.binding, same=same).encode()})
    if not start.by_scheduler:
        return Ruling(fault)
    if not cluster.checks(TAG_KEY):
        return Ruling(f"{fault} Ask the admin to put {TAG_KEY} on the resources: line of sched_config.")
    message = f"{fault} The job waits for other vnodes."
    try:
        chunks = _corrected(standing, placed, cluster, sets, job.owner, live) if job.alterable and in_order else None
    except Error as error:
        return Ruling(f"{message} {error}")
    if not chunks or chunks == [part.chunk for part in standing.parts]:
        return Ruling(message)
    # A changed select starts no scheduling cycle, but the end of a wait does.
    return Ruling(message, job.with_select(chunks), now + 2 + (0 if sets.published(chunks) else config.period))


def _faults(
    standing: Standing, placed: List[Placed], in_order: bool, cluster: Cluster, live: LiveVnodes
) -> Iterator[Optional[str]]:
    yield filter_fault(standing.wishes, standing.request.filters, placed, cluster, live.value)
    for number, written in enumerate(standing.request.chunks()):
        if uses_layout(written, cluster):
            yield None if in_order else "the vnodes do not pair up with the chunks of the job's layout."
            yield from layout_faults(
                standing.wishes[number], [each for each in placed if each.part.source == number], cluster, live.value
            )


def _corrected(
    standing: Standing, placed: List[Placed], cluster: Cluster, sets: Sets, user: str, live: LiveVnodes
) -> List[Chunk]:
    """Each part that strayed gets a tag of its own: the snapshot is behind, so sets alike in it may differ."""
    strayed = {
        each.part for each in placed if first_excluded(cluster.condition(each.part.criteria), each.vnodes, live.value)
    }
    chunks = []
    for part in standing.parts:
        tag = part in strayed and sets.tag_for(part.criteria, cluster.matched(part.criteria), user, share=False)
        chunks.append(part.chunk.with_values({TAG_KEY: tag}) if tag and tag != part.chunk.get(TAG_KEY) else part.chunk)
    return chunks
