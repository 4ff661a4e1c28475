"""The first step for a qalter: the job's request is restated as a whole, with the change in it."""

from typing import Dict, Iterator, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error
from pbs_hooks.job.alternatives import with_walltime_kept
from pbs_hooks.job.job import Job, JobChunks, hold_out_seconds
from pbs_hooks.job.stored import StoredPlan
from pbs_hooks.names import ALTERNATIVE_KEYS, PLAN_KEY, REQUEST_KEY, WAIT_KEY
from pbs_hooks.qsub.old_style import chunk_resources
from pbs_hooks.qsub.options import Submission
from pbs_hooks.qsub.quoting import Recovered, recover
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.planner.chunks import layout_keys, unplanned, uses_layout
from placement.request.select import FILTER_KEYS, Chunk, Field, format_select, has_filter, parse_select, unquoted
from placement.request.select_text import keys_in
from placement.request.terms import is_term

from .reading import Changes, JobRequest, read_request, refuse_ours, restored_selects

# qalter refuses an empty value inside a select, so this stands for "no filter".
NO_FILTER = "pbs.any"
# What planning needs to know of a job, beside its chunks and its place.
_KEPT = (WAIT_KEY, "walltime", "min_walltime")


def check_period_alteration(altered: Submission, job: Job) -> None:
    """The period says in `nf_plan` how it last saw the job, so that it never undoes what someone has done since."""
    if altered.user != "root":
        refuse_ours(altered.resources)
    if StoredPlan.digest_in(altered.resources[PLAN_KEY]) != job.digest:
        raise Error("the job was altered while its new binding was being worked out.")


def read_alteration(altered: Submission, job: Job, site: Site) -> Optional[JobRequest]:
    """None if the job can stay as it is. The job gets a select of its own, if PBS had made one for it."""
    refuse_ours(altered.resources)
    hold_out_seconds(altered.resources)
    given = recover(altered, site.cluster)
    # The chunks for `ranks` are laid out to suit `place`, and we may have added a group= to it.
    has_ranks = "ranks" in keys_in(job.stored_request().request.select or "")
    is_grouped = StoredPlan.is_grouped(job.resources.get(PLAN_KEY))
    needs_layout = "place" in given.resources and (has_ranks or is_grouped)
    if (
        not given.filters
        and given.resources.keys().isdisjoint(["select", "nodes", *ALTERNATIVE_KEYS])
        and not needs_layout
    ):
        return None
    _check_alterable(job, given, site.cluster)

    new_select = given.resources.get("select")
    alternatives = _alternatives_as_given(job, site)
    if alternatives:
        select = _first_alternative(new_select, alternatives["select"])
    else:
        select = format_select(_edited(parse_select(new_select), job, site) if new_select else _restated(job, site))
    filters = given.filters or job.stored_request().request.filters
    filters = tuple(text for text in filters if not _removes(text))
    kept = {name: job.resources[name] for name in _KEPT if name in job.resources}
    kept["place"] = _own_place(job, site)
    restated = Recovered({**kept, **alternatives, **given.resources, "select": select}, filters, ())

    changes = _outdated(job)
    changes["select"] = select
    changes.update(restored_selects(altered, given))
    if alternatives:
        changes["walltime"] = given.resources.get("walltime") or alternatives["walltime"]
    if is_grouped and "place" not in given.resources:
        changes["place"] = kept["place"] or site.cluster.queue(job.queue).default_place
    if given.filters:
        changes.update(dict.fromkeys(FILTER_KEYS))
        changes[FILTER_KEYS[0]] = filters[-1] if filters else None
    request = read_request(restated, job.queue, site.cluster, _aliases(job, given, site)).after(changes).by(job.owner)
    after = {key: changes.get(key, job.resources.get(key)) for key in FILTER_KEYS}
    own = {key: str(text) for key, text in after.items() if text and unquoted(str(text)) in filters}
    return attr.evolve(request, job_wide=own, before=job.stored_request().request)


def _alternatives_as_given(job: Job, site: Site) -> Dict[str, str]:
    """As resources, which are empty for what was not given. A job without `select2` has none."""
    if not job.stored_request().request.alternatives:
        return {}
    chunks = job.chunks(site.cluster, site.config.aliases)
    request = with_walltime_kept(chunks.request, chunks.stored_plan.alternative or 0, job.resources)
    resources = {}
    for suffix, each in zip(("", "2", "3", "4"), request.alternatives):
        resources.update({f"select{suffix}": each.select, f"walltime{suffix}": each.walltime or ""})
    return resources


def _first_alternative(new_select: Optional[str], first: str) -> str:
    """The select that qstat shows may be of any alternative, so a new one cannot be an edit that keeps the filters."""
    if new_select and has_filter(first) and not has_filter(new_select):
        raise Error(
            "this select takes the place of the job's first alternative, which has a filter. "
            f"Give its node_filter again, or node_filter={NO_FILTER} for none."
        )
    return new_select or first


def _own_place(job: Job, site: Site) -> str:
    queue = site.cluster.queue(job.queue)
    if StoredPlan.is_grouped(job.resources.get(PLAN_KEY)):
        return job.own_place(job.chunks(site.cluster, site.config.aliases), queue)
    place = job.resources.get("place", "")
    return "" if place == queue.default_place else place


def start_after_alteration(altered: Submission, job: Job, now: int) -> Optional[int]:
    """A wait of ours was for the old request. This is the Execution_Time that ends it."""
    if not job.is_in_our_wait:
        return None
    owners_start = altered.execution_time or job.stored_request().start or 0
    # A hook can only set a time that is still to come.
    return max(owners_start, now + 1)


def _check_alterable(job: Job, given: Recovered, cluster: Cluster) -> None:
    if not job.alterable:
        raise Error("a filter or a layout can only be altered while the job waits, and for a whole array.")
    if "nodes" in given.resources or chunk_resources(given.resources, cluster.inventory):
        raise Error("for a job with a filter, give the new chunks as -l select=.")


def _aliases(job: Job, given: Recovered, site: Site) -> Dict[str, str]:
    """The job's own aliases keep their meaning, unless all the filters that may use them are given again."""
    own = dict(job.stored_request().request.aliases)
    if given.resources.get("select") and given.filters:
        return {**own, **site.config.aliases}
    return {**site.config.aliases, **own}


def _removes(text: str) -> bool:
    return text.lower() in ("", NO_FILTER)


def _outdated(job: Job) -> Changes:
    """Unsets what we have put on the job for its old request."""
    ours = [name for name in job.resources if name in (REQUEST_KEY, PLAN_KEY) or is_term(name)]
    return dict.fromkeys([*ours, *job.stored_request().added])


def _fields_named(chunk: Chunk, keys: Sequence[str]) -> Tuple[Field, ...]:
    return tuple(field for field in chunk.fields if field.key in keys)


def _restated(job: Job, site: Site) -> Iterator[Chunk]:
    """The request's chunks, with what other hooks have changed in them since."""
    cluster = site.cluster
    chunks = job.chunks(cluster, site.config.aliases)
    if chunks.reshaped:
        raise Error("another hook has reshaped the job's select, so give the whole request again as -l select=.")
    written = chunks.request.chunks() if chunks.request.select else [Chunk("", ())] * len(chunks.specs)
    for own, spec in zip(written, chunks.reopened(cluster)):
        chunk = spec.chunk
        if uses_layout(own, cluster) and own.get("mem") is None:
            chunk = chunk.without("mem")
        if spec.ranks:
            chunk = attr.evolve(chunk, written_count="")
        yield attr.evolve(chunk, fields=chunk.fields + _fields_named(own, (*layout_keys(cluster), *FILTER_KEYS)))


def _edited(chunks: Sequence[Chunk], job: Job, site: Site) -> Iterator[Chunk]:
    """A select with no filter in it is an edit of the rewritten one, and its chunks keep their filters."""
    gives_filters = any(chunk.filters for chunk in chunks)
    present = parse_select(job.resources["select"])
    own_terms = {field for chunk in present for field in chunk.fields if is_term(field.key)}
    bare = [
        attr.evolve(chunk, fields=tuple(each for each in chunk.fields if each not in own_terms)) for chunk in chunks
    ]
    if gives_filters or not job.is_ours:
        return map(_without_removed_filters, bare)
    return _with_old_filters(bare, job.chunks(site.cluster, site.config.aliases), site.cluster)


def _without_removed_filters(chunk: Chunk) -> Chunk:
    kept = [field for field in chunk.fields if field.key not in FILTER_KEYS or not _removes(field.value)]
    return attr.evolve(chunk, fields=tuple(kept))


def _with_old_filters(chunks: Sequence[Chunk], old: JobChunks, cluster: Cluster) -> Iterator[Chunk]:
    written = old.request.chunks()
    pairs_up = len(chunks) == len(old.planned_chunks)
    if not pairs_up and len({each.filters for each in written}) > 1:
        raise Error(
            f"the job's chunks have different filters, and this select has {len(chunks)} "
            f"in place of {len(old.planned_chunks)}. "
            f"Give each chunk its node_filter again, or node_filter={NO_FILTER} for none."
        )
    for number, chunk in enumerate(chunks):
        planned = old.planned_chunks[number if pairs_up else 0]
        spec = attr.evolve(old.specs[planned.source], ranks=None, whole_node=False)
        ours = set(planned.chunk.fields) - set(unplanned(planned, spec, cluster).fields)
        fields = tuple(field for field in chunk.fields if field not in ours)
        filters = _fields_named(written[min(planned.source, len(written) - 1)], FILTER_KEYS)
        yield attr.evolve(chunk, fields=fields + filters)
