"""The runjob hook's decision: may this job start on these vnodes, as they are at this moment?"""

from typing import Iterator, Optional

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import Record
from pbs_hooks.names import JUST_ALTERED
from pbs_hooks.server.live_vnodes import LiveVnodes, ReadVnode
from placement.capacity.cluster import Cluster
from placement.planner.audit import Audit
from placement.planner.chunks import has_choices, uses_layout
from placement.planner.placed import Placement, pair_up
from placement.request.select import parse_select
from placement.request.terms import TAG_KEY

# For so long after an alteration, a scheduler may still be in a cycle that it began with the job as it was.
_SECONDS_OF_A_CYCLE = 30


@attr.frozen
class Start:
    """A proposal to start a job."""

    job: Job
    exec_vnode: str
    by_scheduler: bool


def judge(start: Start, cluster: Cluster, config: Config, read_vnode: ReadVnode, now: int) -> Optional[str]:
    """Decide whether a job may start on the proposed vnodes.

    It raises `Error` with the reason to refuse. Otherwise it gives the job's `nf_plan` to be, if that changes.
    """
    job = start.job
    record = Record.of(job, cluster, config.aliases)
    counts = [chunk.count for chunk in parse_select(job.schedselect)]
    if len(counts) != len(record.present):
        raise Error("the job's select and schedselect disagree. Submit the job again.")
    vnodes = LiveVnodes(read_vnode, cluster.inventory)
    placement = pair_up(start.exec_vnode, counts, record.present, vnodes.value)
    audit = Audit(cluster, vnodes.value)

    fault = next(_faults(record, placement, audit), None)
    if start.by_scheduler:
        _check_proposal(record, fault or _stray(record, placement, audit), cluster, now)
    elif fault:
        raise Error(fault)
    is_as_planned = start.by_scheduler and record.is_bound and not record.plan.grouping
    if is_as_planned or not has_choices(record.specs, cluster):
        return None
    return _plan_in_fact(record, placement, audit)


def unmet_requirement(start: Start, cluster: Cluster, read_vnode: ReadVnode) -> Optional[str]:
    """The reason to refuse a plain job the proposed vnodes, if one of them lacks what the site requires.

    The job is judged as one of a single chunk. Its own select is never read, so nothing in that can lift the filter.
    """
    record = Record.of(Job.new(start.job.owner, start.job.queue, {"select": "1"}), cluster, {})
    vnodes = LiveVnodes(read_vnode, cluster.inventory)
    placement = pair_up(start.exec_vnode, [1], record.present, vnodes.value)
    fault = next(_faults(record, placement, Audit(cluster, vnodes.value)), None)
    return fault and f"{fault} The site requires that of every job in the queue {start.job.queue}."


def _faults(record: Record, placement: Placement, audit: Audit) -> Iterator[str]:
    """Against the request as its owner wrote it."""
    yield from audit.filter_faults(record.specs, record.request.filters, placement.chunks)
    for number, written in enumerate(record.request.chunks()):
        if not uses_layout(written, audit.cluster):
            continue
        if not placement.in_order:
            yield "the vnodes do not pair up with the chunks of the job's layout."
        own = [each for each in placement.chunks if each.planned.source == number]
        yield from audit.layout_faults(record.specs[number], own)


def _stray(record: Record, placement: Placement, audit: Audit) -> Optional[str]:
    """The job's select goes into its accounting record, so the scheduler has to keep to what that says."""
    grouping = record.plan.grouping
    if grouping and grouping.is_default and not grouping.fits(record.queue):
        return "the job has the default place of its former queue."
    if record.is_bound and not (placement.in_order and audit.keeps_to_binding(placement.chunks)):
        return "the vnodes are not those of the choice that was made for the job."
    return None


def _check_proposal(record: Record, fault: Optional[str], cluster: Cluster, now: int) -> None:
    if fault is None:
        return
    if not cluster.checks(TAG_KEY) and any(planned.chunk.get(TAG_KEY) for planned in record.present):
        raise Error(f"{fault} Ask the admin to put {TAG_KEY} on the resources: line of sched_config.")
    if record.plan.was and now - record.plan.since < _SECONDS_OF_A_CYCLE and not record.job.stored_request().refusals:
        raise Error(JUST_ALTERED)
    raise Error(f"{fault} The job waits for other vnodes.")


def _plan_in_fact(record: Record, placement: Placement, audit: Audit) -> str:
    """The scheduler or an operator has chosen. The job will be told what, and its accounting record says so."""
    placed = audit.with_picks_in_fact(record.specs, record.request.filters, placement.chunks)
    picks = {each.planned.source: each.planned.filter.picks for each in placed}
    choices = record.plan.choices(len(record.specs))
    chosen = tuple(attr.evolve(each, picks=picks.get(each.source, each.picks)) for each in choices)
    same = tuple(audit.same_in_fact(placed).items())
    return attr.evolve(record.plan, chosen=chosen, same=same, is_noted=chosen != choices).encode()
