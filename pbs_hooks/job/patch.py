"""The resources that turn a job as it is into the job as desired."""

from typing import Dict, Optional, Sequence

import attr

from pbs_hooks.names import PLAN_KEY, REQUEST_KEY
from pbs_hooks.qsub.old_style import single_chunk
from placement.capacity.queues import Queue
from placement.planner.chunks import has_choices, is_plain
from placement.request.select import Chunk, format_select, parse_select
from placement.request.terms import is_term, with_tag, without_terms

from .decide import Desired
from .field_order import in_order_of
from .job import Job
from .record import Record, is_select_made_by_pbs, request_to_store
from .stored import Grouping, StoredPlan, StoredRequest

# Resources to set, or with "" to unset.
Patch = Dict[str, str]


def patch(record: Record, desired: Desired, tags: Sequence[Optional[str]], now: int) -> Patch:
    """Return the resources to set so that a job becomes as desired. There are none if it is so already.

    `tags` has one for each of the desired chunks.
    """
    resources = record.job.resources
    chunks = [with_tag(compiled.chunk, tag) for compiled, tag in zip(desired.chunks, tags)]
    is_job_wide = is_select_made_by_pbs(record.job) and len(chunks) == 1
    changes = _job_wide(record, desired, chunks[0]) if is_job_wide else _select(record, chunks)
    grouping = _grouping(record, desired)
    changes.update(_place(record, grouping))
    changes.update(_plan(record, desired, grouping, now))
    if desired.option.number != record.alternative:
        changes["walltime"] = desired.option.walltime or ""
    if not record.is_new:
        changes = {name: text for name, text in changes.items() if text != resources.get(name, "")}
        if "select" in changes and resources.get("nodes") and resources.get("place"):
            # PBS holds the place that it made from nodes= as a default, and cannot make it again beside our select.
            changes.setdefault("place", resources["place"])
    if changes or record.is_new:
        changes.update(_request(record, desired, is_job_wide))
    return changes


def with_our_group(stored_plan: str, own_place: str, queue: Queue) -> Patch:
    """Return the resources that add our `group=` to a new job's `place`, where `patch` has left that for later.

    The last of the queuejob hooks adds it, so that the site's own see `place` as its owner gave it, and may still
    change it or the queue.
    """
    plan = StoredPlan.decode(stored_plan)
    if plan.grouping is None:
        return {}
    grouping = Grouping.of(plan.grouping.group, own_place, queue)
    return {"place": grouping.place_with_group, PLAN_KEY: attr.evolve(plan, grouping=grouping).encode()}


def without_our_terms(job: Job) -> Patch:
    """Return the resources that take our terms off a plain job, for when nodefilter is removed."""
    changes = dict.fromkeys(filter(is_term, job.resources), "")
    if not is_select_made_by_pbs(job):
        changes["select"] = format_select(map(without_terms, parse_select(job.resources["select"])))
    return changes


def _select(record: Record, chunks: Sequence[Chunk]) -> Patch:
    """Another hook may have put the fields in another order."""
    present = [(planned.chunk.count, set(planned.chunk.fields)) for planned in record.present]
    if present == [(chunk.count, set(chunk.fields)) for chunk in chunks]:
        return {}
    select = format_select(in_order_of(chunks, [planned.chunk for planned in record.present]))
    return {**dict.fromkeys(filter(is_term, record.job.resources), ""), "select": select}


def _job_wide(record: Record, desired: Desired, chunk: Chunk) -> Patch:
    """PBS builds the missing select from these, after the queue's defaults."""
    job = record.job
    before = (
        record.present[0].chunk
        if record.present
        else single_chunk(job.resources, desired.option.context.cluster.inventory)
    )
    ours = [*filter(is_term, job.resources), *job.stored_request().added]
    unset = {name: "" for name in ours if chunk.get(name.lower()) is None}
    return {**unset, **{field.key: field.value for field in chunk.fields if field not in before.fields}}


def _grouping(record: Record, desired: Desired) -> Optional[Grouping]:
    if desired.group is None:
        return None
    return Grouping.of(desired.group, record.own_place, record.queue) if record.job.id else Grouping(desired.group)


def _place(record: Record, grouping: Optional[Grouping]) -> Patch:
    if grouping == record.plan.grouping or not record.job.id:
        return {}
    return {"place": grouping.place_with_group if grouping else record.own_place or record.queue.default_place}


def _plan(record: Record, desired: Desired, grouping: Optional[Grouping], now: int) -> Patch:
    option = desired.option
    cluster = option.context.cluster
    alternative = option.number if option.request.alternatives else None
    plan = StoredPlan.of(desired.plan.planned_chunks, cluster, now, grouping, alternative)
    plan = attr.evolve(plan, is_asking=desired.is_asking)
    # The guard notes there what the job has got.
    needs_one = record.is_new and has_choices(option.specs, cluster)
    is_unchanged = plan.has_choices_of(record.plan, len(record.specs))
    return {} if (is_unchanged and not needs_one) or record.is_fixed else {PLAN_KEY: plan.encode()}


def _request(record: Record, desired: Desired, is_job_wide: bool) -> Patch:
    """A plain job that only keeps off spare vnodes stores none, so the guard does not see it."""
    option = desired.option
    cluster = option.context.cluster
    has_one_to_keep = record.job.is_guarded and not record.is_new
    if is_plain(option.request, cluster) and not has_choices(option.specs, cluster) and not has_one_to_keep:
        return {}
    own = option.specs[0].chunk
    said_plainly = (field.key for field in without_terms(desired.chunks[0].chunk).fields if own.get(field.key) is None)
    if record.is_new:
        stored = StoredRequest(option.request, place=record.own_place or None)
    else:
        stored = request_to_store(record.job)
    stored = attr.evolve(stored, request=option.request, added=tuple(said_plainly) if is_job_wide else ())
    return {REQUEST_KEY: stored.encode()}
