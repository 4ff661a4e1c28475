"""The first step for a qalter: the job's request is restated as a whole, with the change in it."""

from typing import Dict, Mapping, Optional, Sequence

import attr

from nodefilter.errors import Error
from pbs_hooks.codec import plan_fields
from pbs_hooks.job.alternatives import as_resources, with_walltime_kept
from pbs_hooks.job.exclusion import after_qalter, is_exclusion
from pbs_hooks.job.field_order import in_order_of
from pbs_hooks.job.job import Job, hold_out_seconds
from pbs_hooks.job.record import Record, digest, own_place_of
from pbs_hooks.job.stored import StoredPlan
from pbs_hooks.names import ALTERNATIVE_KEYS, PLAN_KEY, REQUEST_KEY, WAIT_KEY
from pbs_hooks.qsub.old_style import chunk_resources
from pbs_hooks.qsub.options import Submission
from pbs_hooks.qsub.quoting import Recovered, recover
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.planner.chunks import uses_layout
from placement.request.select import (
    FILTER_KEYS,
    LATER_SELECTS,
    Chunk,
    format_select,
    has_filter,
    parse_select,
    unquoted,
)
from placement.request.select_text import keys_in
from placement.request.terms import is_term, without_terms

from .reading import Changes, JobRequest, read_request, refuse_ours, restored_selects
from .restating import NO_FILTER, edited, has_shape_of, restated

# What a decision needs to know of a job, beside its chunks and its place.
_KEPT = (WAIT_KEY, "walltime", "min_walltime")


def period_alteration(altered: Submission, job: Job, left_for_owner: Mapping[str, str]) -> Mapping[str, str]:
    """Check a qalter that sets `nf_plan`, and return the resources that the period wants set in the owner's name.

    The period says in `nf_plan` how it last saw the job, so that it never undoes what someone has done since.
    """
    is_as_owner = bool(left_for_owner) and altered.resources == {PLAN_KEY: "pending"}
    if not is_as_owner and altered.user != "root":
        refuse_ours(altered.resources)
    resources = left_for_owner if is_as_owner else altered.resources
    if plan_fields(resources[PLAN_KEY]).get("was") != digest(job):
        raise Error("the job was altered while its new binding was being worked out.")
    return resources if is_as_owner else {}


def read_alteration(altered: Submission, job: Job, site: Site) -> Optional[JobRequest]:
    """Return a job's whole request with a qalter's change in it, or None if the change needs no new decision.

    The job gets a select of its own, if PBS had made one for it.
    """
    refuse_ours(altered.resources)
    hold_out_seconds(altered.resources)
    given = recover(altered, site.cluster)
    before = job.stored_request().request
    is_grouped = _is_grouped(job)
    # The chunks for `ranks` are laid out to suit `place`, and we may have added a group= to it.
    needs_layout = "place" in given.resources and ("ranks" in keys_in(before.select or "") or is_grouped)
    if not (given.filters or needs_layout or given.resources.keys() & {"select", "nodes", *ALTERNATIVE_KEYS}):
        return None
    _check_alterable(job, given, site.cluster)

    resources = _Restating(job, site).resources(given.resources)
    filters = tuple(text for text in after_qalter(before.filters, given.filters) if not _removes(text))
    changes = _outdated(job)
    changes.update(restored_selects(altered, given))
    if before.alternatives:
        changes["walltime"] = resources["walltime"]
    if is_grouped:
        changes["place"] = resources["place"] or site.cluster.queue(job.queue).default_place
    changes.update(_shown_filters(altered, given, job))
    changes["select"] = resources["select"]
    asked = read_request(Recovered(resources, filters, ()), job, site.cluster, _aliases(job, given, site)).after(
        changes
    )
    after = {key: changes.get(key, job.resources.get(key)) for key in FILTER_KEYS}
    own = {key: str(text) for key, text in after.items() if text and unquoted(str(text)) in filters}
    keeps_its_size = _keeps_its_size(job, asked.chunks, site.cluster)
    return attr.evolve(asked, job_wide=own, before=before, keeps_its_size=keeps_its_size)


def with_place_noted(altered: Submission, job: Job) -> Changes:
    """The changes for a qalter that needs no new decision: the stored request notes a new `place` as the owner's."""
    if "place" not in altered.resources or not job.alterable or not job.resources.get(REQUEST_KEY):
        return {}
    stored = attr.evolve(job.stored_request(), place=altered.resources["place"] or None)
    return {REQUEST_KEY: stored.encode()}


def in_callers_order(changes: Changes, altered: Submission) -> Changes:
    """The changes of a qalter, with the fields of the new select in the order in which its caller gave them.

    Some sites' tools add a term at the end of a job's select, and later cut the select there.
    """
    if not altered.resources.get("select") or not changes.get("select"):
        return changes
    try:
        given = parse_select(altered.resources["select"])
    except Error:
        return changes  # qalter has cut a filter in it.
    return {**changes, "select": format_select(in_order_of(parse_select(str(changes["select"])), given))}


def _is_grouped(job: Job) -> bool:
    return StoredPlan.is_grouped(job.resources.get(PLAN_KEY))


def _shown_filters(altered: Submission, given: Recovered, job: Job) -> Changes:
    """The job's node_filter and nfilter. Each key that it has of its own keeps out its queue's default for that key."""
    named = {key: unquoted(altered.resources[key]) for key in FILTER_KEYS if key in altered.resources}
    if all(map(is_exclusion, given.filters)):
        return {key: job.resources.get(key) for key in named}
    changes: Changes = dict.fromkeys(FILTER_KEYS)
    changes.update({key: text for key, text in named.items() if not _removes(text)})
    return changes


@attr.frozen
class _Restating:
    """It reads the job's record only if it has to, so that a job whose record is broken can be given a new request."""

    job: Job
    site: Site

    def resources(self, given: Mapping[str, str]) -> Dict[str, str]:
        """All that the job is to be decided by."""
        job = self.job
        resources = {name: job.resources[name] for name in _KEPT if name in job.resources}
        resources.update(given)
        # Some sites' hooks give a job back the place that qstat shows, which may have our group= in it.
        is_given_back = given.get("place") == job.resources.get("place") and _is_grouped(job)
        if "place" not in given or is_given_back:
            resources["place"] = own_place_of(job, self.site.cluster.queue(job.queue))
        chunks = parse_select(given["select"]) if given.get("select") else ()
        if job.is_ours:
            chunks = tuple(map(without_terms, chunks))
        if job.stored_request().request.alternatives:
            others = {name: text for name, text in given.items() if name != "select"}
            return {**resources, **self._alternatives(chunks), **others}
        return {**resources, "select": format_select(self._chunks(chunks))}

    def _record(self) -> Record:
        return Record.of(self.job, self.site.cluster, self.site.config.aliases)

    def _chunks(self, given: Sequence[Chunk]) -> Sequence[Chunk]:
        """A select with no filter in it is an edit of the rewritten one."""
        if not given:
            return restated(self._record(), self.site.cluster)
        if any(chunk.filters for chunk in given) or not self.job.is_ours:
            return list(map(_without_removed_filters, given))
        return list(edited(given, self._record(), self.site.cluster))

    def _alternatives(self, given: Sequence[Chunk]) -> Dict[str, str]:
        """As resources, which are empty for what was not given."""
        record = self._record()
        request = with_walltime_kept(record.request, record.alternative, self.job.resources)
        resources = as_resources(request)
        if given and _only_adds_to(given, record):
            resources[("select", *LATER_SELECTS)[record.alternative]] = format_select(self._chunks(given))
        elif given and has_filter(resources["select"]) and not any(chunk.filters for chunk in given):
            raise Error(
                "this select takes the place of the job's first alternative, which has a filter. "
                f"Give its node_filter again, or node_filter={NO_FILTER} for none."
            )
        elif given:
            resources["select"] = format_select(map(_without_removed_filters, given))
        return resources


def _only_adds_to(given: Sequence[Chunk], record: Record) -> bool:
    """Whether it is the select that qstat shows, which may be of any alternative."""
    shown = ({field for field in planned.chunk.fields if not is_term(field.key)} for planned in record.present)
    return has_shape_of(given, [planned.chunk for planned in record.present]) and all(
        fields <= set(chunk.fields) for fields, chunk in zip(shown, given)
    )


def _keeps_its_size(job: Job, chunks: Sequence[Chunk], cluster: Cluster) -> bool:
    """The defaults for `ncpus` and `ompthreads` come with a new shape. A filter alone changes no job's size."""
    has_layout = any(uses_layout(chunk, cluster) for chunk in chunks)
    return not has_layout and has_shape_of(chunks, parse_select(job.resources["select"]))


def start_after_alteration(altered: Submission, job: Job, now: int) -> Optional[int]:
    """Return the Execution_Time that ends a wait of ours, which was for the old request, or None if there is none."""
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


def _without_removed_filters(chunk: Chunk) -> Chunk:
    kept = [field for field in chunk.fields if field.key not in FILTER_KEYS or not _removes(field.value)]
    return attr.evolve(chunk, fields=tuple(kept))
