"""Admitting a job: what to change on it, or why not. The hook and `nodefilter check` both call `admit`."""

import re
from typing import Dict, Mapping, Optional, Tuple, Union

import attr

from nodefilter.errors import Error, excerpt
from nodefilter.values import ResourceType
from pbs_hooks.config import Config
from pbs_hooks.job.job import hold_out_seconds
from pbs_hooks.job.stored import StoredPlan, StoredRequest
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, RESERVED_KEY, RESOURCES, WAIT_KEY
from pbs_hooks.qsub.old_style import chunk_resources, convert_nodes, single_chunk
from pbs_hooks.qsub.options import Submission
from pbs_hooks.qsub.quoting import Recovered, recover
from placement.capacity.cluster import LAYOUT_RESOURCES, Cluster
from placement.capacity.load import Load
from placement.capacity.queues import Queue
from placement.explain.explanation import CannotRun, Explanation, explain
from placement.marks.sets import Sets
from placement.marks.tagging import tagged
from placement.planner.chunks import check_cost, has_choices, layout_keys, read_specs, uses_layout
from placement.planner.plan import Plan, plan_on_arrival
from placement.planner.search import Context
from placement.request.layout import lay_out
from placement.request.request import Request, in_chunk
from placement.request.select import FILTER_KEYS, TAG_KEY, Chunk, format_select, parse_select

# The periodic hook cuts the wait short. In a burst it cannot, so the wait is no longer than tagging may take.
_SPARE_SECONDS, _VNODES_PER_SECOND = 30, 150

Changes = Dict[str, Union[str, int, None]]


@attr.frozen
class Admission:
    """`changes` has the resources to set, or with None to unset. `chunks` are those of the job's select to be.

    If it `waits` for its sets, `start_at` is the Execution_Time that keeps it from the scheduler meanwhile.
    """

    changes: Changes
    chunks: Tuple[Chunk, ...]
    plan: Plan
    waits: bool = False
    start_at: Optional[int] = None


def is_for_us(submission: Submission, cluster: Cluster) -> bool:
    """As the launcher decides it."""
    keys = {
        field.partition("=")[0].strip() for field in re.split(r"[:+(]", submission.resources.get("select", "").lower())
    }
    return bool(
        submission.resources.keys() & set(RESOURCES) - {WAIT_KEY} or keys & {*FILTER_KEYS, *layout_keys(cluster)}
    )


def refuse_ours(resources: Mapping[str, str]) -> None:
    for key in (REQUEST_KEY, PLAN_KEY, RESERVED_KEY, TAG_KEY):
        if key in resources:
            raise Error(f"{key} is set by nodefilter. Remove it and give a node_filter.")


def admit(submission: Submission, cluster: Cluster, load: Load, sets: Sets, config: Config, now: int) -> Admission:
    """Adds the sets that the job needs to `sets`."""
    refuse_ours(submission.resources)
    return admit_meant(recover(submission, cluster), submission, cluster, load, sets, config, now)


def admit_meant(
    recovered: Recovered, submission: Submission, cluster: Cluster, load: Load, sets: Sets, config: Config, now: int
) -> Admission:
    queue = cluster.queue(submission.queue)
    converted = _with_select(recovered, queue, cluster)
    _refuse_unsetting(converted, cluster)
    resources = {**recovered.resources, **converted}
    request = Request(resources.get("select"), recovered.filters).using(config.aliases)
    written = request.chunks() if request.select else (single_chunk(recovered.resources, cluster.inventory),)
    ours = bool(request.filters) or any(chunk.filters or uses_layout(chunk, cluster) for chunk in written)
    specs = read_specs(written, request.chunk_filters(), cluster, queue, config.layout.oversubscription, ours)
    if not ours:
        return Admission({}, written, Plan(()))
    check_cost(specs, cluster)
    context = Context.of(cluster, queue, resources.get("place") or "", load)
    planned, context = plan_on_arrival(specs, request.filters, context, hold_out_seconds(recovered.resources) > 0)
    if planned.gave_up:
        raise Error(planned.never)
    if planned.never and config.no_match == "reject":
        raise CannotRun(Explanation(planned.never, explain(specs, request.filters, context, planned.short)))

    open_choices = has_choices(specs, cluster)
    # Without a select of its own, a job is re-bound through its tag alone.
    chunks = tagged(planned.planned_chunks, cluster, sets, submission.user, always=open_choices and not request.select)
    rewritten = _select_changes(request.select, written, chunks, cluster)
    changes: Changes = {**dict.fromkeys(recovered.dropped), **converted, **rewritten}
    changes.update({key: recovered.filters[-1] for key in FILTER_KEYS if key in submission.resources})
    changes.update({PLAN_KEY: StoredPlan.of(planned.planned_chunks, cluster, now).encode()} if open_choices else {})
    added = (key for key in rewritten if key not in ("select", TAG_KEY) and specs[0].chunk.get(key) is None)
    record, waits = StoredRequest(request, added=tuple(added)), not sets.published(chunks)
    if waits:
        seconds = 2 * config.period + _SPARE_SECONDS + cluster.inventory.size // _VNODES_PER_SECOND
        record = _waiting(record, submission.execution_time, now + seconds)
    return Admission({**changes, REQUEST_KEY: record.encode()}, chunks, planned, waits, record.wait)


def lay_out_plain(submission: Submission, cluster: Cluster, config: Config) -> Changes:
    """The defaults for `ncpus` and `ompthreads`, for a site that wants them on plain jobs too."""
    select = submission.resources.get("select")
    if "nodes" in submission.resources:
        return {}
    try:
        written = parse_select(select) if select else (single_chunk(submission.resources, cluster.inventory),)
    except Error:
        return {}  # Not ours to judge.
    chunks = []
    for number, chunk in enumerate(written, 1):
        try:
            chunks.append(
                lay_out(chunk, (), cluster.queue(submission.queue).default_chunk, config.layout.oversubscription)[0]
            )
        except Error as error:
            raise in_chunk(error, number, len(written)) from None
    return {} if tuple(chunks) == written else _select_changes(select, written, tuple(chunks), cluster)


def _select_changes(
    select: Optional[str], written: Tuple[Chunk, ...], chunks: Tuple[Chunk, ...], cluster: Cluster
) -> Changes:
    if select:
        return {"select": format_select(chunks)}
    # PBS builds the missing select from the job-wide resources, after the queue's defaults, and takes these along.
    added = (field for field in chunks[0].fields if field not in written[0].fields)
    return {field.key: _typed(field.key, field.value, cluster) for field in added}


def _kind(name: str, cluster: Cluster) -> Optional[ResourceType]:
    return ResourceType.LONG if name in LAYOUT_RESOURCES else cluster.inventory.schema.types.get(name)


def _typed(name: str, text: str, cluster: Cluster) -> Union[str, int]:
    """PBS takes no text for a boolean or a number."""
    kind = _kind(name, cluster)
    return text == "True" if kind is ResourceType.BOOLEAN else int(text) if kind is ResourceType.LONG else text


def _with_select(recovered: Recovered, queue: Queue, cluster: Cluster) -> Dict[str, Optional[str]]:
    """What turns `nodes=`, or the queue's default, into a select. PBS would do so too late for it to carry a tag."""
    resources = recovered.resources
    if not resources.get("nodes"):
        if resources.get("select") or "select" not in queue.defaults:
            return {}
        return {**dict.fromkeys(chunk_resources(resources, cluster.inventory)), "select": queue.defaults["select"]}
    if resources.get("select") or resources.get("place"):
        raise Error("nodes= cannot be used with select= or place=. Write the request as select= alone.")
    select, place = convert_nodes(resources, cluster.inventory)
    replaced = dict.fromkeys(["nodes", *chunk_resources(resources, cluster.inventory)])
    return {**replaced, "select": select, "place": place}


def _refuse_unsetting(changes: Mapping[str, Optional[str]], cluster: Cluster) -> None:
    """A hook that unsets a whole number sets it to 0, and PBS refuses even that beside a select."""
    for name in (
        name for name, value in changes.items() if value is None and _kind(name, cluster) is ResourceType.LONG
    ):
        instead = ",".join(f"{key}={excerpt(value, 400)}" for key, value in changes.items() if value)
        raise Error(f"with a filter, {name}= can be job-wide only if that is the whole request. Write: -l {instead}")


def _waiting(record: StoredRequest, start: Optional[int], until: int) -> StoredRequest:
    """Until its tag is on the vnodes the scheduler would say "Can Never Run", so the job is kept from it.

    That is done by Execution_Time and not by a hold, as nobody could tell our hold from someone else's.
    """
    return record if start and start >= until else attr.evolve(record, wait=until, start=start)
