"""The first step for a new job: from what the queuejob hook sees to the request that its owner meant."""

from typing import Dict, Mapping, Optional, Tuple, Union

import attr

from nodefilter.errors import Error, excerpt
from nodefilter.values import ResourceType
from pbs_hooks.job.job import Job, hold_out_seconds
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, RESERVED_KEY, RESOURCES, WAIT_KEY
from pbs_hooks.qsub.old_style import chunk_resources, convert_nodes, single_chunk
from pbs_hooks.qsub.options import Submission
from pbs_hooks.qsub.quoting import Recovered, recover
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.capacity.queues import Queue
from placement.planner.chunks import layout_keys
from placement.request.request import Request
from placement.request.select import FILTER_KEYS, LATER_SELECTS, Chunk
from placement.request.select_text import keys_in
from placement.request.terms import is_term

from .alternatives import read_alternatives

# Resources of a job to set, or with None to unset.
Changes = Dict[str, Union[str, int, None]]


@attr.frozen
class JobRequest:
    """What a `job` asks for. `chunks` are those of its select, or the one that PBS would make for a job without.

    `changes` are due whatever is decided, such as dropping what qsub made of a filter that it cut. `job_wide` has the
    resources that it has of its own. For a qalter, `before` is the request that it had, and if it `keeps_its_size` the
    layout defaults do not apply. A reservation has a `window`: its start and its length.
    """

    job: Job
    queue: Queue
    request: Request
    chunks: Tuple[Chunk, ...]
    changes: Changes
    job_wide: Mapping[str, str] = attr.Factory(dict)
    before: Optional[Request] = None
    keeps_its_size: bool = False
    window: Optional[Tuple[int, Optional[int]]] = None

    def after(self, changes: Changes) -> "JobRequest":
        """Return a copy in which these changes come before its own, so that its own win."""
        return attr.evolve(self, changes={**changes, **self.changes})


def is_for_us(submission: Submission, cluster: Cluster) -> bool:
    """Say whether a submission has a filter, a layout key or anything else of ours, as the launcher decides it."""
    if submission.resources.keys() & (RESOURCES.keys() - {WAIT_KEY}):
        return True
    keys = keys_in(submission.resources.get("select", ""))
    return not keys.isdisjoint([*FILTER_KEYS, *layout_keys(cluster)]) or any(map(is_term, keys))


def refuse_ours(resources: Mapping[str, str]) -> None:
    """Raise `Error` if a user has given a resource that only we may set, such as `nf_set` or `nf_plan`."""
    for key in resources:
        if key in (REQUEST_KEY, PLAN_KEY, RESERVED_KEY) or is_term(key):
            raise Error(f"{key} is set by nodefilter. Remove it and give a node_filter.")


def read_submission(submission: Submission, site: Site) -> JobRequest:
    """Read a new job's request as its owner meant it, with any filter that qsub has cut put back together."""
    refuse_ours(submission.resources)
    recovered = recover(submission, site.cluster)
    new = Job.new(submission.user, submission.queue, copies=submission.copies)
    job = read_request(recovered, new, site.cluster, site.config.aliases)
    # The job shows the whole filter, and not what qsub left of it.
    restored: Changes = {key: recovered.filters[-1] for key in FILTER_KEYS if key in submission.resources}
    restored.update(restored_selects(submission, recovered))
    return attr.evolve(job.after(restored), job_wide=submission.resources)


def restored_selects(submission: Submission, recovered: Recovered) -> Changes:
    """Return the whole text of each of `select2` and the later selects that qsub has cut."""
    typed = recovered.resources
    return {key: typed[key] for key in LATER_SELECTS if key in typed and typed[key] != submission.resources[key]}


def read_request(recovered: Recovered, job: Job, cluster: Cluster, aliases: Mapping[str, str]) -> JobRequest:
    """Read the request of a `job` that is to have the `recovered` resources, turning any `nodes=` into a select."""
    queue = cluster.queue(job.queue)
    hold_out_seconds(recovered.resources)
    converted = _as_select(recovered.resources, queue, cluster)
    _refuse_unsetting(converted, cluster)
    resources = {name: text for name, text in {**recovered.resources, **converted}.items() if text}
    alternatives = read_alternatives(resources)
    request = Request(resources.get("select"), recovered.filters, alternatives=alternatives).using(aliases)
    chunks = request.chunks() if request.select else (single_chunk(recovered.resources, cluster.inventory),)
    changes: Changes = {**dict.fromkeys(recovered.dropped), **converted}
    return JobRequest(attr.evolve(job, resources=resources), queue, request, chunks, changes)


def _as_select(resources: Mapping[str, str], queue: Queue, cluster: Cluster) -> Dict[str, Optional[str]]:
    """What turns `nodes=`, or the queue's default, into a select. PBS would do so too late for our terms."""
    if not resources.get("nodes"):
        if resources.get("select") or "select" not in queue.defaults:
            return {}
        replaced = dict.fromkeys(chunk_resources(resources, cluster.inventory))
        return {**replaced, "select": queue.defaults["select"]}
    if resources.get("select") or resources.get("place"):
        raise Error("nodes= cannot be used with select= or place=. Write the request as select= alone.")
    select, place = convert_nodes(resources, cluster.inventory)
    replaced = dict.fromkeys(["nodes", *chunk_resources(resources, cluster.inventory)])
    return {**replaced, "select": select, "place": place}


def _refuse_unsetting(changes: Mapping[str, Optional[str]], cluster: Cluster) -> None:
    """A hook that unsets a whole number sets it to 0, and PBS refuses even that beside a select."""
    for name, new in changes.items():
        if new is None and cluster.type_of(name) is ResourceType.LONG:
            instead = ",".join(f"{key}={excerpt(value, 400)}" for key, value in changes.items() if value)
            raise Error(
                f"with a filter, {name}= can be job-wide only if that is the whole request. Write: -l {instead}"
            )
