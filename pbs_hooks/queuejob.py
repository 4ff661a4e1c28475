"""Admitting a job: what to change on it, or why not. The hook and `nodefilter check` both call `admit`."""

from typing import Dict, Optional, Tuple, Union

import attr

from nodefilter.errors import Error
from nodefilter.values import Kind
from placement.cluster import Cluster
from placement.plan import Planned, plan, why_never
from placement.request import Request
from placement.select import FILTER_KEYS, TAG_KEY, Chunk, format_select
from placement.sets import Sets

from .config import Config
from .names import REQUEST_KEY
from .old_style import chunk_resources, convert_nodes, single_chunk
from .qsub import Submission
from .quoting import Meant, recover
from .record import Record

# The periodic hook ends the wait. This only bounds it in case that hook is not running.
_LONGEST_WAIT = 600

Changes = Dict[str, Union[str, bool, None]]


@attr.frozen
class Admission:
    """`changes` has the resources to set, or with None to unset. `never` is why the job cannot run today."""

    changes: Changes
    chunks: Tuple[Chunk, ...]
    planned: Tuple[Planned, ...]
    never: Optional[str]
    wait_until: Optional[int] = None


def admit(submission: Submission, cluster: Cluster, sets: Sets, config: Config, now: int) -> Admission:
    """Adds the sets that the job needs to `sets`."""
    for key in (REQUEST_KEY, TAG_KEY):
        if key in submission.resources:
            raise Error(f"{key} is set by nodefilter. Remove it and give a node_filter.")
    meant = recover(submission, cluster)
    converted = _with_select(meant, cluster)
    resources = {**meant.resources, **converted}
    request = Request(resources.get("select"), meant.filters).using(config.aliases)
    written = request.chunks() if request.select else (single_chunk(meant.resources, cluster.inventory),)
    planned = plan(written, request.criteria(), cluster)
    never = why_never(planned, resources.get("place") or "", cluster)
    if never and config.no_match == "reject":
        raise Error(never)

    additions = [_additions(each, sets, submission.user) for each in planned]
    chunks = tuple(each.chunk.with_values(added) for each, added in zip(planned, additions))
    if not any(each.criteria.filters for each in planned):
        return Admission({}, chunks, planned, never)
    changes: Changes = dict.fromkeys(meant.dropped)
    changes.update(converted)
    changes.update({"select": format_select(chunks)} if request.select else _job_wide(additions[0], cluster))
    changes.update({key: meant.filters[-1] for key in FILTER_KEYS if key in submission.resources})
    tags = [added[TAG_KEY] for added in additions if TAG_KEY in added]
    record = Record(request)
    if not all(sets.by_tag[tag].published for tag in tags):
        record = _waiting(record, submission.execution_time, now + _LONGEST_WAIT + 2 * config.period)
    return Admission({**changes, REQUEST_KEY: record.encode()}, chunks, planned, never, record.wait)


def _job_wide(additions: Dict[str, str], cluster: Cluster) -> Changes:
    """PBS builds the missing select from the job-wide resources, after the queue's defaults, and takes these along."""
    kinds = cluster.inventory.schema.kinds
    return {name: text == "True" if kinds.get(name) is Kind.BOOLEAN else text for name, text in additions.items()}


def _with_select(meant: Meant, cluster: Cluster) -> Dict[str, Optional[str]]:
    """What turns `nodes=` into a select."""
    resources = meant.resources
    if not resources.get("nodes"):
        return {}
    if resources.get("select") or resources.get("place"):
        raise Error("nodes= cannot be used with select= or place=. Write the request as select= alone.")
    select, place = convert_nodes(resources, cluster.inventory)
    return {
        **dict.fromkeys(["nodes", *chunk_resources(resources, cluster.inventory)]),
        "select": select,
        "place": place,
    }


def _additions(planned: Planned, sets: Sets, user: str) -> Dict[str, str]:
    if planned.plain is not None:
        return planned.plain
    return {TAG_KEY: sets.tag_for(planned.criteria, planned.matched, user)}


def _waiting(record: Record, start: Optional[int], until: int) -> Record:
    """Until its tag is on the vnodes the scheduler would say "Can Never Run", so the job is kept from it.

    That is done by Execution_Time and not by a hold, as nobody could tell our hold from someone else's.
    """
    return record if start and start >= until else attr.evolve(record, wait=until, start=start)
