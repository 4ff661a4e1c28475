"""The one way through for a request that has been read: parse, match, plan, compile, write.

qsub, qalter, pbs_rsub and the dry run differ only in how they read it, and in what they do with the `Admission`.
"""

import contextlib
from typing import List, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Leaf
from nodefilter.errors import Error
from pbs_hooks.job.alternatives import Options, best_of
from pbs_hooks.job.job import JobChunks
from pbs_hooks.job.stored import Grouping, StoredPlan, StoredRequest
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.explain.explanation import CannotRun, Explanation, explain
from placement.explain.tables import Section
from placement.explain.typos import leaves_of, own_leaves, refuse_typos
from placement.marks.compiler import MatchedChunk, compile_chunk, match_chunk
from placement.planner.chunks import ChunkSpec, check_cost, has_choices, is_plain, read_specs
from placement.planner.context import Context
from placement.planner.grouping import group_for, resource_for, unbound
from placement.planner.plan import Plan, plan_on_arrival
from placement.planner.rules import check_rules
from placement.planner.spare import sparing
from placement.request.select import LATER_SELECTS, MAX_LENGTH, Chunk, format_select
from placement.request.terms import NO_TERMS, Terms, is_term

from .alternatives import check_as_a_select
from .queue_filter import destination_of, imposed_note, with_queue_filter
from .reading import Changes, JobRequest
from .rollout import check_rollout
from .writing import select_changes


@attr.frozen
class ParsedJob:
    job: JobRequest
    specs: Tuple[ChunkSpec, ...]


@attr.frozen
class MatchedJob:
    parsed: ParsedJob
    context: Context


@attr.frozen
class PlannedJob:
    parsed: ParsedJob
    plan: Plan
    has_choices: bool
    context: Optional[Context] = None


@attr.frozen
class CompiledJob:
    """`chunks` are those of the job's select to be. The `unmarked` ones ask for a tag that no vnode has yet."""

    planned: PlannedJob
    chunks: Tuple[Chunk, ...]
    unmarked: Tuple[MatchedChunk, ...]

    @property
    def has_terms(self) -> bool:
        return any(Terms.of(chunk) != NO_TERMS for chunk in self.chunks)


@attr.frozen
class Admission:
    """`changes` are to be made to the job. The rest is None for a job that turns out to have nothing of ours."""

    changes: Changes
    compiled: Optional[CompiledJob] = None


def admit(job: JobRequest, site: Site, now: int) -> Admission:
    """Raises `Error` with the reason to refuse the job."""
    if is_plain(job.request, site.cluster):
        return _admit_plain(job, site, now)
    check_rollout(job, site)
    planned = _planned_for_its_queue(job, site, now)
    refuse_typos(_new_comparisons(job, planned.parsed.specs, site.cluster), site.cluster.inventory)
    compiled = _compile(planned, site)
    return _write(compiled, site, now)


def _admit_plain(job: JobRequest, site: Site, now: int) -> Admission:
    """Only its queue's filter and spare vnodes can concern it, and it is not refused for either."""
    _parse(job, site)
    untouched = Admission(job.changes)
    try:
        job = with_queue_filter(job, site)
        if not job.request.imposed and not site.config.keeping_off_spare(is_plain_job=True):
            return untouched
        compiled = _compile(_planned(job, site, now), site)
    except Error:
        return untouched
    if compiled.unmarked and not job.request.imposed:
        return untouched
    if compiled.planned.has_choices:
        return _write(compiled, site, now)
    # With no stored request, the guard does not see it unless its queue has a filter.
    return Admission(
        {**job.changes, **select_changes(job.request.select, job.chunks, compiled.chunks, site.cluster)}, compiled
    )


def _planned_for_its_queue(job: JobRequest, site: Site, now: int) -> PlannedJob:
    filtered = with_queue_filter(job, site)
    try:
        return _planned(filtered, site, now)
    except CannotRun as refusal:
        if not filtered.request.imposed:
            raise
        # Its route is only a guess, so that is no ground for a refusal.
        if job.queue.routes:
            return _planned(job, site, now)
        sections = (Section(imposed_note(filtered)), *refusal.explanation.sections)
        raise CannotRun(attr.evolve(refusal.explanation, sections=sections)) from None


def _planned(job: JobRequest, site: Site, now: int) -> PlannedJob:
    if job.request.alternatives:
        return _plan_alternatives(job, site, now)
    parsed = _parse(job, site)
    matched = _match(parsed, site, now)
    return _plan(matched, site)


def _new_comparisons(job: JobRequest, specs: Sequence[ChunkSpec], cluster: Cluster) -> List[Leaf]:
    """A qalter is not refused for what was accepted before."""
    if job.request.alternatives:
        leaves = own_leaves(job.request, cluster)
    else:
        leaves = leaves_of((spec.filter for spec in specs), cluster)
    with contextlib.suppress(Error):
        accepted = set(own_leaves(job.before, cluster) if job.before else ())
        leaves = [leaf for leaf in leaves if leaf not in accepted]
    return leaves


def admit_as_bound(job: JobRequest, chunks: JobChunks, site: Site, now: int) -> Admission:
    """For the request of a job that has been admitted before, and is to keep its binding."""
    parsed = ParsedJob(job, chunks.specs)
    grouping = chunks.stored_plan.grouping
    plan = Plan(chunks.planned_chunks, group=grouping.group if grouping else None)
    planned = PlannedJob(parsed, plan, has_choices(chunks.specs, site.cluster))
    return _write(_compile(planned, site), site, now)


def _parse(job: JobRequest, site: Site) -> ParsedJob:
    """Each filter is parsed and typed, and the layout keys are worked out."""
    oversubscription = None if is_plain(job.request, site.cluster) else site.config.layout.oversubscription
    specs = read_specs(job.chunks, job.request.chunk_filters(), site.cluster, job.queue, oversubscription)
    check_rules(specs, site.cluster)
    return ParsedJob(job, specs)


def _match(parsed: ParsedJob, site: Site, now: int) -> MatchedJob:
    """The cluster matches a filter when it is first asked, and remembers. This sees that the server can afford it."""
    check_cost(parsed.specs, site.cluster)
    job = parsed.job
    context = Context.of(site.cluster, job.queue, job.place, site.load, attr.evolve(job.run, now=now))
    spare = site.config.keeping_off_spare(is_plain(job.request, site.cluster)) if site.config.spare.filters else ()
    if spare:
        there = Context.of(site.cluster, destination_of(job, site), job.place, site.load, context.run)
        parsed = attr.evolve(parsed, specs=sparing(parsed.specs, job.request.filters, spare, there))
    return MatchedJob(parsed, context)


def _plan(matched: MatchedJob, site: Site) -> PlannedJob:
    """Chooses for `pbs.same`, `else` and `ranks`, and tests that the job can ever run."""
    specs = matched.parsed.specs
    job = matched.parsed.job
    # PBS takes no place= from a job without a select.
    may_group = job.request.select and not job.request.alternatives
    wanted = group_for(specs, job.request.filters, matched.context) if may_group else None
    group = resource_for(wanted, site.marking.derived)
    if group:
        return PlannedJob(matched.parsed, Plan(unbound(specs), group=group), has_choices=True)
    plan, context = plan_on_arrival(specs, job.request.filters, matched.context, job.holds_out)
    if plan.gave_up:
        raise Error(plan.never)
    if plan.never and site.config.no_match == "reject":
        raise CannotRun(Explanation(plan.never, explain(specs, job.request.filters, context, plan.short)))
    return PlannedJob(matched.parsed, plan, has_choices(specs, site.cluster), context)


def _plan_alternatives(job: JobRequest, site: Site, now: int) -> PlannedJob:
    """Each goes through the steps up to here. Those that could never run are passed over, as with `else`."""
    matched = [_match_alternative(job, number, site, now) for number in range(len(job.request.alternatives))]
    # The queue that it is routed to may take only some of them. So it sets out with the first that can run.
    hold_out = job.holds_out or bool(job.queue.routes)
    present = {number: each.parsed.specs for number, each in enumerate(matched)}
    options = list(Options(job.request, matched[0].context, hold_out, present))
    for key, option in zip(("select", *LATER_SELECTS), options):
        if option.fault and not option.plan.never:
            raise Error(f"{key}: PBS would refuse the job for the queue {job.queue.name}: {option.fault}.")
    best = best_of(options, hold_out)
    if best is None:
        return attr.evolve(_plan(matched[0], site), has_choices=True)
    parsed = matched[best.plan.alternative].parsed
    if best.walltime:
        parsed = attr.evolve(parsed, job=attr.evolve(parsed.job, changes={**job.changes, "walltime": best.walltime}))
    return PlannedJob(parsed, best.plan, has_choices=True, context=best.context)


def _match_alternative(job: JobRequest, number: int, site: Site, now: int) -> MatchedJob:
    try:
        request = job.request.switched_to(number)
        parsed = _parse(attr.evolve(job, request=request, chunks=request.chunks()), site)
        check_as_a_select(parsed.specs, site.cluster)
        return _match(parsed, site, now)
    except Error as error:
        raise Error(f"{LATER_SELECTS[number - 1]}: {error}" if number else str(error)) from None


def _compile(planned: PlannedJob, site: Site) -> CompiledJob:
    # A job without a select of its own is planned again through its terms alone.
    add_plain = bool(planned.parsed.job.request.select) or not planned.has_choices
    compiled = {}
    unmarked = {}
    for each in planned.plan.planned_chunks:
        if (each.chunk, each.filter) in compiled:
            continue
        matched = match_chunk(each.chunk, each.filter, site.cluster, add_plain)
        chunk = compile_chunk(matched, site.marking)
        compiled[each.chunk, each.filter] = chunk
        tag = Terms.of(chunk).tag
        if tag and site.marking.tags.get(tag) != matched.matched:
            unmarked[tag] = matched
    _check_sets(len(unmarked), site)
    chunks = tuple(compiled[each.chunk, each.filter] for each in planned.plan.planned_chunks)
    if len(format_select(chunks)) > MAX_LENGTH:
        raise Error(f"the select would grow beyond {MAX_LENGTH:,} characters. Use fewer chunks or simpler filters.")
    return CompiledJob(planned, chunks, tuple(unmarked.values()))


def _check_sets(needed: int, site: Site) -> None:
    """Any other job can wait until its owner's earlier jobs have started."""
    most = min(site.config.limits.sets, site.config.limits.sets_per_user)
    if needed > most:
        raise Error(
            f"the job needs {needed:,} new sets of vnodes, and may use {most:,} (limits.sets_per_user). "
            "Use fewer different filters."
        )


def _write(compiled: CompiledJob, site: Site, now: int) -> Admission:
    planned = compiled.planned
    job = planned.parsed.job
    rewritten = select_changes(job.request.select, job.chunks, compiled.chunks, site.cluster)
    changes = {**job.changes, **rewritten}
    if planned.has_choices:
        grouping = Grouping(planned.plan.group) if planned.plan.group else None
        stored = StoredPlan.of(planned.plan.planned_chunks, site.cluster, now, grouping)
        alternative = planned.plan.alternative if job.request.alternatives else None
        changes[PLAN_KEY] = attr.evolve(stored, alternative=alternative).encode()
    laid_out = planned.parsed.specs[0].chunk
    added = [key for key in rewritten if key != "select" and not is_term(key) and laid_out.get(key) is None]
    changes[REQUEST_KEY] = StoredRequest(job.request, added=tuple(added)).encode()
    return Admission(changes, compiled)
