"""Judging a job as it leaves the hooks. The server's dry run, `check` and `why` all come here."""

from typing import Iterable, Iterator, List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, excerpt
from pbs_hooks.job.alternatives import Option, Options, with_walltime_kept
from pbs_hooks.job.job import Job, JobChunks, hold_out_seconds
from pbs_hooks.qsub.options import Submission
from pbs_hooks.state.site import Site
from placement.capacity.fit import Fit, GaveUp
from placement.explain.explanation import CannotRun, Explanation, explain
from placement.explain.start import Expected, expected_at, expected_start, no_telling, roughly, wait_until
from placement.explain.tables import PLAIN, Cell, Row, Section, Style
from placement.marks.compiler import compile_chunk, match_chunk
from placement.planner.chunks import PlannedChunk, check_cost, same_values
from placement.planner.context import Context
from placement.planner.defaults import need_of
from placement.planner.moves import Waiting, should_move
from placement.planner.plan import Plan, assess, plan
from placement.request.place import FREE
from placement.request.select import LATER_SELECTS, Chunk, format_select, parse_select
from placement.request.terms import without_terms

from .resources import Definitions
from .routing import enqueued
from .warnings import about_first_fit, refuse_unmet_values, unknown_in

_COLOURS = {"Yes": "good", "No": "bad"}


@attr.frozen
class Verdict:
    """A job that is `accepted` may still be one that `never` runs on today's vnodes, if the site queues those.

    `chunks` pairs each chunk of the final select with the vnodes that it may be placed on. If the scheduler is
    to choose for `pbs.same`, those and `same` are what we expect of it. `start` is None if there is no telling.
    """

    accepted: bool
    explanation: Explanation
    never: bool = False
    startable: bool = False
    chunks: Tuple[Tuple[Chunk, List[str]], ...] = ()
    same: Mapping[str, str] = attr.Factory(dict)
    start: Optional[int] = None

    @classmethod
    def refusal(cls, error: Error) -> "Verdict":
        return cls(False, error.explanation if isinstance(error, CannotRun) else Explanation(str(error)), never=True)

    @property
    def message(self) -> str:
        return self.explanation.text()

    @property
    def select(self) -> str:
        return format_select(chunk for chunk, _ in self.chunks)

    def with_notes(self, notes: Iterable[str]) -> "Verdict":
        sections = (*map(Section, notes), *self.explanation.sections)
        return attr.evolve(self, explanation=attr.evolve(self.explanation, sections=sections))

    def is_yes(self, must_start_now: bool) -> bool:
        return self.startable if must_start_now else self.accepted

    def text(self, must_start_now: bool, style: Style = PLAIN) -> str:
        word = self._first_word(must_start_now)
        return f"{style.paint(word, _COLOURS.get(word, 'busy'))}: {self.explanation.text(style)}"

    def _first_word(self, must_start_now: bool) -> str:
        if not self.accepted:
            return "No"
        if self.never:
            return "Not yet"
        return "Yes" if self.is_yes(must_start_now) else "Not now"


def judge_submitted(submission: Submission, site: Site, definitions: Definitions, now: int) -> Verdict:
    """For a job as it is after the hooks. Raises `Error` if PBS would refuse it."""
    given = {name: text for name, text in submission.resources.items() if text}
    chunks = [without_terms(chunk) for chunk in parse_select(given["select"])] if "select" in given else []
    definitions.check_chunks(chunks)
    destination, filled = enqueued(given, submission.queue, submission.user, site.cluster)
    refuse_unmet_values(chunks, site.cluster)
    job = Job(id="", owner=submission.user, state="Q", queue=destination.name, resources=filled, schedselect="")
    return judge_queued(job, site, now)


def judge_queued(job: Job, site: Site, now: int) -> Verdict:
    cluster = site.cluster
    chunks = job.chunks_to_place(cluster, site.config)
    context = job.context(chunks, cluster, site.load, now)
    specs = chunks.reopened(cluster)
    check_cost(specs, cluster)
    grouping = chunks.stored_plan.grouping
    current = None if grouping else assess(chunks.planned_chunks, specs, context)
    holds_out = job.is_guarded and hold_out_seconds(job.resources) > 0
    best = plan(specs, chunks.request.filters, context, holds_out)
    sections = (*_alternatives(job, chunks, context), *explain(specs, chunks.request.filters, context, best.short))

    if best.never and (current is None or not best.gave_up):
        if best.gave_up or site.config.no_match == "reject" or not job.is_ours:
            return Verdict(False, Explanation(best.never, sections), never=True)
        summary = f"the job would wait for vnodes to be added. As it is, {best.never}"
        placed = _placed(chunks.select, chunks.planned_chunks, context)
        return Verdict(True, Explanation(summary, sections), never=True, chunks=placed)

    select = chunks.select
    waiting = Waiting(specs, current, eligible=True, since=0, settling=0, cluster=cluster)
    if current is None or (chunks.stored_plan.chosen and should_move(waiting, best, now)):
        # The scheduler will choose so, or the next period will move the job.
        current = best if chunks.stored_plan.chosen else Plan(chunks.planned_chunks)
        if chunks.stored_plan.chosen and not grouping:
            select = [_compiled(planned, site) for planned in best.planned_chunks]
    has_room = current.startable and not current.preempts
    where = f" in the queue {context.queue.name}" if context.queue.name else ""
    summary = f"the job can run{where}, {'and there is room now' if has_room else 'but its vnodes are busy'}."
    same = same_values(current.planned_chunks, cluster)
    expected = _expected(job, current, context)
    heading = [Section(f"select={format_select(select)}")]
    if grouping:
        heading += [Section(f"The scheduler chooses, by place=group={grouping.group}.")]
    heading += [Section(f"{name} will {'likely ' if grouping else ''}be {value}") for name, value in same.items()]
    heading += map(Section, expected.text.splitlines())
    heading += map(Section, _from_the_site(chunks))
    heading += map(Section, unknown_in(chunks.request, cluster))
    if not chunks.reshaped:
        as_written = attr.evolve(chunks.request, select=job.request_to_store().request.select)
        heading += map(Section, about_first_fit(as_written, current.planned_chunks, context))
    return Verdict(
        accepted=True,
        explanation=Explanation(summary, (*heading, *sections)),
        startable=has_room,
        chunks=_placed(select, current.planned_chunks, context),
        same=same,
        start=expected.start,
    )


def _from_the_site(chunks: JobChunks) -> Iterator[str]:
    for text in chunks.request.imposed:
        yield f"Its queue adds the filter {excerpt(text, 200)}"
    imposed = dict.fromkeys(text for spec in chunks.specs for text in spec.filter.imposed)
    spare = [text for text in imposed if text not in chunks.request.imposed]
    if spare:
        yield f"The site keeps it off spare vnodes: {excerpt(' and '.join(spare), 400)}"


def _alternatives(job: Job, chunks: JobChunks, context: Context) -> Iterator[Section]:
    """The rest of the answer is about the one that the job has."""
    if not chunks.request.alternatives:
        return
    number = chunks.stored_plan.alternative or 0
    request = with_walltime_kept(chunks.request, number, job.resources)
    rows: List[Row] = []
    for key, option in zip(("select", *LATER_SELECTS), Options(request, context, hold_out=False, spare=chunks.spare)):
        rows.append([key, _fate(option), "chosen" if option.plan.alternative == number else ""])
    yield Section("whole alternatives", (rows,))


def _fate(option: Option) -> Cell:
    if not option.can_run:
        return Cell(option.plan.never or f"beyond the queue's limits: {option.fault}", "bad")
    if option.plan.startable:
        return Cell("fits now", "good")
    wait = wait_until(option.plan.start, option.context.run.now)
    return Cell("fits, but is busy" if wait is None else f"fits in about {roughly(wait)}", "busy")


def _expected(job: Job, found: Plan, context: Context) -> Expected:
    now = context.run.now
    if job.state == "H":
        return no_telling("it is held")
    if job.estimate and job.estimate.start > now and not found.startable and wait_until(job.estimate.start, now):
        return expected_at(job.estimate.start, now, "That is the scheduler's own estimate.")
    expected = expected_start(found, context)
    if expected.start is None or job.is_in_our_wait or (job.execution_time or 0) <= expected.start:
        return expected
    return expected_at(job.execution_time or 0, now, "That is the time that it was told to wait for.")


def _compiled(planned: PlannedChunk, site: Site) -> Chunk:
    return compile_chunk(match_chunk(planned.chunk, planned.filter, site.cluster, add_plain=True), site.marking)


def _placed(
    chunks: Sequence[Chunk], planned_chunks: Sequence[PlannedChunk], context: Context
) -> Tuple[Tuple[Chunk, List[str]], ...]:
    return tuple((chunk, _usable(planned, context)) for chunk, planned in zip(chunks, planned_chunks))


def _usable(planned: PlannedChunk, context: Context) -> List[str]:
    inventory = context.cluster.inventory
    need = need_of(planned, context)
    try:
        mask = Fit(inventory, FREE).usable(need)
    except GaveUp:
        mask = need.eligible
    return list(inventory.named(mask))
