"""The one way through for a request that has been read: make a record of it, decide, and patch.

qsub, qalter, pbs_rsub and the dry run differ only in how they read it, and in what they do with the `Admission`.
"""

import contextlib
from typing import List, Mapping, Optional, Sequence, Tuple, Union

import attr

from nodefilter.conditions import Condition, Not
from nodefilter.errors import Error, excerpt
from nodefilter.values import ResourceType
from pbs_hooks.codec import plan_fields
from pbs_hooks.job.acceptance import likely_destination
from pbs_hooks.job.decide import Desired, Never, Outcome, Undecided, decide, desired_in
from pbs_hooks.job.first_tags import first_tags
from pbs_hooks.job.patch import patch
from pbs_hooks.job.record import Record
from pbs_hooks.job.stored import StoredPlan
from pbs_hooks.names import PLAN_KEY
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.explain.explanation import CannotRun, Explanation, explain
from placement.explain.joined_names import refuse_joined_names
from placement.explain.tables import Section
from placement.explain.typos import own_literals, refuse_typos
from placement.planner.chunks import is_plain, read_specs
from placement.request.chunk_filter import ChunkFilter
from placement.request.request import Request
from placement.request.select import MAX_LENGTH

from .alternatives import check_alternatives
from .reading import Changes, JobRequest
from .rollout import check_rollout


@attr.frozen
class Admission:
    """`changes` are to be made to the job. A job that turns out to have nothing of ours has no `desired`.

    If it `needs_a_write`, it asks for a tag that no vnode has yet.
    """

    changes: Changes
    desired: Optional[Desired] = None
    needs_a_write: bool = False


def admit(asked: JobRequest, site: Site, now: int) -> Admission:
    """Raises `Error` with the reason to refuse the job."""
    if is_plain(asked.request, site.cluster):
        return _admit_plain(asked, site, now)
    check_rollout(asked, site)
    record = _record(asked, _with_queue_filter(asked, site), site)
    check_alternatives(record, site, now)
    outcome = decide(record, site, now)
    if isinstance(outcome, Desired):
        admission = written(asked.changes, record, outcome, site, now)
    else:
        admission = _admit_unfit(asked, record, outcome, site, now)
    # A vnode that we have yet to read may have any value. But a slip in an exclusion is never judged again.
    literals = [each for each in _new_comparisons(asked, site.cluster) if isinstance(each, Not) or not site.is_outdated]
    refuse_typos(literals, site.cluster.inventory, may_be_added=site.config.no_match == "queue")
    refuse_joined_names(_new_filters(asked), site.cluster.inventory)
    return admission


def _admit_plain(asked: JobRequest, site: Site, now: int) -> Admission:
    """Admit a plain job. Only its queue's filters and spare vnodes can concern it.

    If the queue's filters leave it no vnodes, it is refused by the last queuejob hook, which knows its final queue.
    """
    _record(asked, asked.request, site)
    with contextlib.suppress(Error):
        request = _with_queue_filter(asked, site)
        if request.imposed or site.config.keeping_off_spare(is_plain_job=True):
            record = _record(asked, request, site)
            outcome = decide(record, site, now)
            admission = written(asked.changes, record, desired_in(outcome), site, now)
            if isinstance(outcome, Never) and _is_shut_out(asked, record, site, now):
                return _in_doubt(admission, now)
            # Nothing makes it wait for us but its queue's filters.
            if isinstance(outcome, Desired) and (request.imposed or not admission.needs_a_write):
                return admission
            # Without its tag, the scheduler would propose vnodes that the guard has to refuse.
            if record.queue.required and not record.is_reservation:
                return admission
    return Admission(asked.changes)


def _is_shut_out(asked: JobRequest, record: Record, site: Site, now: int) -> bool:
    """For a plain job that can never run. PBS lets those wait, so only a new one that our filters stop is refused."""
    if not record.request.imposed or asked.job.id or record.is_reservation or site.config.no_match == "queue":
        return False
    return isinstance(decide(_record(asked, asked.request, site), site, now), Desired)


def _with_queue_filter(asked: JobRequest, site: Site) -> Request:
    """Add the filters of the job's queue to its request. PBS routes a job only after the hooks, so we look ahead.

    If we guess the route wrongly, the guard refuses a start on the wrong vnodes, and the period mends the job.
    """
    cluster = site.cluster
    if asked.window:
        return asked.request.imposing(asked.queue.required, site.config.aliases)
    if not any(queue.site_filters() for queue in cluster.queues.values()):
        return asked.request
    queue = likely_destination(asked.job_wide, asked.chunks, asked.job.owner, asked.queue, cluster)
    filters = queue.site_filters(asked.job_wide)
    try:
        cluster.condition(ChunkFilter.of(filters, site.config.aliases))
    except Error as error:
        raise Error(f"the filter of the queue {queue.name} is broken. Tell the admin: {error}") from None
    return asked.request.imposing(filters, site.config.aliases)


def _record(asked: JobRequest, request: Request, site: Site) -> Record:
    """Each filter is parsed and typed, and the layout keys are worked out."""
    keeps_its_size = asked.keeps_its_size or is_plain(request, site.cluster)
    oversubscription = None if keeps_its_size else site.config.layout.oversubscription
    specs = read_specs(asked.chunks, request.chunk_filters(), site.cluster, asked.queue, oversubscription)
    return Record(asked.job, asked.queue, request, specs, window=asked.window)


def _admit_unfit(asked: JobRequest, record: Record, outcome: Outcome, site: Site, now: int) -> Admission:
    """For a job that cannot run in its queue. A route or a later hook may yet take a new one to another."""
    if record.queue.routes:
        record = _record(asked, asked.request, site)
    if isinstance(outcome, Never) and (not asked.job.id or record.queue.routes):
        outcome = decide(attr.evolve(record, queue=site.cluster.any_queue), site, now)
    if isinstance(outcome, Undecided):
        raise Error(outcome.reason)
    if isinstance(outcome, Never) and site.is_outdated and record.is_reservation:
        raise Error("the server has just been changed, and its vnodes are being read. Try again in a few seconds.")
    is_accepted_anyway = site.config.no_match == "queue" or site.is_outdated
    if isinstance(outcome, Never) and not is_accepted_anyway:
        raise _cannot_run(outcome, site.cluster)
    if isinstance(outcome, Never) and record.is_reservation:
        raise Error(outcome.reason.replace("the job can never run", "the reservation would be denied"))
    admission = written(asked.changes, record, desired_in(outcome), site, now)
    if is_accepted_anyway or record.is_reservation or record.queue.routes:
        return admission
    return _in_doubt(admission, now)


def _in_doubt(admission: Admission, now: int) -> Admission:
    """Mark the job, so that the last of the queuejob hooks judges it again."""
    plan = admission.changes.get(PLAN_KEY) or StoredPlan(since=now).encode()
    return attr.evolve(admission, changes={**admission.changes, PLAN_KEY: plan_fields(plan).with_values(doubt=1).text})


def _cannot_run(never: Never, cluster: Cluster) -> CannotRun:
    option = never.meanwhile.option
    notes = [Section(_about_imposed(text, cluster)) for text in option.request.imposed]
    sections = explain(option.specs, option.request.filters, option.context, never.short)
    return CannotRun(Explanation(never.reason, (*notes, *sections)))


def _about_imposed(text: str, cluster: Cluster) -> str:
    shown = excerpt(text, 200)
    if any(text in queue.required for queue in cluster.queues.values()):
        return f"The site requires '{shown}' here, and no request lifts that."
    return f"Its queue adds the filter '{shown}'. A job-wide -l node_filter= of your own takes the place of that."


def _new_comparisons(asked: JobRequest, cluster: Cluster) -> List[Condition]:
    """A qalter is not refused for what was accepted before."""
    literals = own_literals(asked.request, cluster)
    with contextlib.suppress(Error):
        accepted = set(own_literals(asked.before, cluster) if asked.before else ())
        literals = [each for each in literals if each not in accepted]
    return literals


def _new_filters(asked: JobRequest) -> List[str]:
    """Give the text of each filter that the owner has written, and that the job did not have before."""
    accepted = _own_filters(asked.before) if asked.before else []
    return sorted(set(_own_filters(asked.request)) - set(accepted))


def _own_filters(request: Request) -> List[str]:
    chunk_filters = (each for alternative in request.each_alternative() for each in alternative.chunk_filters())
    return [text for each in chunk_filters for text in each.own]


def written(changes: Changes, record: Record, desired: Desired, site: Site, now: int) -> Admission:
    """With the tags that are on the vnodes, and new ones where there are none."""
    if record.is_reservation:
        desired, tags = _in_pieces(desired, site)
    else:
        tags = first_tags(desired, site)
    unwritten = {tag for tag in tags if tag} - site.tagging.tags.keys()
    _check_sets(len(unwritten), site)
    resources = patch(record, desired, tags, now)
    if len(resources.get("select", "")) > MAX_LENGTH:
        raise Error(f"the select would grow beyond {MAX_LENGTH:,} characters. Use fewer chunks or simpler filters.")
    return Admission({**changes, **typed(resources, site.cluster)}, desired, bool(unwritten))


def _in_pieces(desired: Desired, site: Site) -> Tuple[Desired, Sequence[Optional[str]]]:
    from placement.tags.pieces import cut

    pieces = cut(desired.plan.planned_chunks, desired.chunks, site.tagging.tags, desired.option.context)
    plan = attr.evolve(desired.plan, planned_chunks=tuple(piece.planned for piece in pieces))
    chunks = tuple(piece.compiled for piece in pieces)
    return attr.evolve(desired, plan=plan, chunks=chunks), [piece.tag for piece in pieces]


def _check_sets(needed: int, site: Site) -> None:
    """Any other job can wait until its owner's earlier jobs have started."""
    most = min(site.config.limits.sets, site.config.limits.sets_per_user)
    if needed > most:
        raise Error(
            f"the job needs {needed:,} new sets of vnodes, and may use {most:,} (limits.sets_per_user). "
            "Use fewer different filters."
        )


def typed(resources: Mapping[str, str], cluster: Cluster) -> Changes:
    """PBS takes no text from a hook for a boolean or a number."""

    def value(name: str, text: str) -> Union[str, int]:
        resource_type = cluster.type_of(name.lower())
        if resource_type is ResourceType.BOOLEAN and text:
            return text == "True"
        return int(text) if resource_type is ResourceType.LONG and text else text

    return {name: value(name, text) for name, text in resources.items()}
