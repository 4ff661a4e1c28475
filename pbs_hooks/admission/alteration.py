"""A qalter that touches a filter or a layout. The job's request is restated with the change, and admitted anew."""

from typing import Iterator, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job.job import Job, JobChunks, hold_out_seconds
from pbs_hooks.job.stored import StoredPlan
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, WAIT_KEY
from pbs_hooks.qsub.old_style import chunk_resources
from pbs_hooks.qsub.options import Submission
from pbs_hooks.qsub.quoting import Recovered, recover
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.marks.sets import Sets
from placement.marks.tagging import untagged
from placement.planner.chunks import layout_keys, uses_layout
from placement.request.select import FILTER_KEYS, TAG_KEY, Chunk, Field, format_select, parse_select

from .admit import Admission, Changes, admit_meant, refuse_ours

# qalter refuses an empty value inside a select, so this stands for "no filter".
NO_FILTER = "pbs.any"


def check_rebinding(altered: Submission, job: Job) -> None:
    """For the periodic hook's own qalter."""
    if altered.user != "root":
        refuse_ours(altered.resources)
    if StoredPlan.decode(altered.resources[PLAN_KEY]).was != job.digest:
        raise Error("the job was altered while its new binding was being worked out.")


def readmit(
    altered: Submission, job: Job, cluster: Cluster, load: Load, sets: Sets, config: Config, now: int
) -> Optional[Admission]:
    """None if the job can stay as it is. The job gets a select of its own, if PBS had made one for it."""
    refuse_ours(altered.resources)
    hold_out_seconds(altered.resources)
    typed = recover(altered, cluster)
    if not typed.filters and not typed.resources.keys() & {"select", "nodes"}:
        return None
    if not job.alterable:
        raise Error("a filter or a layout can only be altered while the job waits, and for a whole array.")
    if "nodes" in typed.resources or chunk_resources(typed.resources, cluster.inventory):
        raise Error("for a job with a filter, give the new chunks as -l select=.")
    record, new = job.record(), typed.resources.get("select")
    chunks = _edited(parse_select(new), job, cluster, config) if new else _restated(job, cluster, config)
    filters = tuple(text for text in typed.filters or record.request.filters if not _removes(text))
    kept = {name: job.resources[name] for name in ("place", WAIT_KEY) if name in job.resources}
    recovered = Recovered({**kept, **typed.resources, "select": format_select(chunks)}, filters, ())
    in_our_wait = bool(record.wait) and record.wait == job.execution_time
    start = altered.execution_time or (record.start if in_our_wait else job.execution_time)
    submission = attr.evolve(altered, resources={}, execution_time=start, queue=job.queue)
    # The job's own aliases keep their meaning, unless the filters that use them are given again.
    aliases = {**dict(record.request.aliases), **config.aliases} if new and typed.filters else {}
    config = attr.evolve(config, aliases=aliases or {**config.aliases, **dict(record.request.aliases)})
    admission = admit_meant(recovered, submission, cluster, load, sets, config, now)
    changes = {**_stale(job, typed.filters, filters), "select": recovered.resources["select"], **admission.changes}
    resumed = max(start or 0, now + 1) if in_our_wait else None
    return attr.evolve(admission, changes=changes, start_at=admission.start_at or resumed)


def _removes(text: str) -> bool:
    return text.lower() in ("", NO_FILTER)


def _stale(job: Job, typed: Sequence[str], filters: Sequence[str]) -> Changes:
    ours = [REQUEST_KEY, PLAN_KEY, TAG_KEY, *job.record().added]
    changes: Changes = {name: None for name in ours if name in job.resources or name in job.record().added}
    if typed:
        changes.update({**dict.fromkeys(FILTER_KEYS), FILTER_KEYS[0]: filters[-1] if filters else None})
    return changes


def _own_fields(chunk: Chunk, keys: Sequence[str]) -> Tuple[Field, ...]:
    return tuple(field for field in chunk.fields if field.key in keys)


def _restated(job: Job, cluster: Cluster, config: Config) -> Iterator[Chunk]:
    """The request's chunks, with what other hooks have changed in them since."""
    job_chunks = job.job_chunks(cluster, config.aliases)
    if job_chunks.reshaped:
        raise Error("another hook has reshaped the job's select, so give the whole request again as -l select=.")
    written = job_chunks.request.chunks() if job_chunks.request.select else [Chunk("", ())] * len(job_chunks.specs)
    for own, spec in zip(written, job_chunks.reopened(cluster)):
        chunk = spec.chunk.without("mem") if uses_layout(own, cluster) and own.get("mem") is None else spec.chunk
        fields = chunk.fields + _own_fields(own, (*layout_keys(cluster), *FILTER_KEYS))
        yield attr.evolve(chunk, written_count="" if spec.ranks else chunk.written_count, fields=fields)


def _edited(chunks: Sequence[Chunk], job: Job, cluster: Cluster, config: Config) -> Iterator[Chunk]:
    """A select with no filter in it is an edit of the rewritten one, and its chunks keep their filters."""
    restates = any(chunk.filters for chunk in chunks)
    present = parse_select(job.resources["select"])
    tags = {chunk.get(TAG_KEY) for chunk in present}
    for number, chunk in enumerate(chunks):
        chunk = chunk.without(TAG_KEY) if chunk.get(TAG_KEY) in tags else chunk
        if restates or not job.is_ours:
            kept = tuple(field for field in chunk.fields if field.key not in FILTER_KEYS or not _removes(field.value))
            yield attr.evolve(chunk, fields=kept)
        else:
            yield _carried_over(chunk, number, len(chunks), job.job_chunks(cluster, config.aliases), cluster)


def _carried_over(chunk: Chunk, number: int, total: int, job_chunks: JobChunks, cluster: Cluster) -> Chunk:
    written = job_chunks.request.chunks()
    if total != len(job_chunks.planned_chunks) and len({each.filters for each in written}) > 1:
        raise Error(
            f"the job's chunks have different filters, and this select has {total} "
            f"in place of {len(job_chunks.planned_chunks)}. "
            f"Give each chunk its node_filter again, or node_filter={NO_FILTER} for none."
        )
    planned = job_chunks.planned_chunks[number if total == len(job_chunks.planned_chunks) else 0]
    bare = untagged(planned, attr.evolve(job_chunks.specs[planned.source], ranks=None), cluster)
    fields = tuple(field for field in chunk.fields if field not in planned.chunk.fields or field in bare.fields)
    return attr.evolve(chunk, fields=fields + _own_fields(written[min(planned.source, len(written) - 1)], FILTER_KEYS))
