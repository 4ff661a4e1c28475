"""Judging a job as it leaves the hooks. The server's dry run, `check` and `why` all come here."""

from typing import Iterable, Iterator, List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, excerpt, printable
from pbs_hooks.job.alternatives import Option, options_of
from pbs_hooks.job.decide import Desired, Never, decide, desired_in
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import Record
from pbs_hooks.qsub.options import Submission
from pbs_hooks.state.site import Site
from placement.explain.explanation import CannotRun, Explanation, explain
from placement.explain.gpus import about_gpus
from placement.explain.start import Expected, no_telling, roughly, wait_until
from placement.explain.tables import PLAIN, Cell, Row, Section, Style
from placement.planner.chunks import ChunkSpec, check_cost, has_choices, same_values
from placement.planner.context import Context
from placement.planner.gpus import is_off_gpus
from placement.planner.plan import Plan, assess
from placement.planner.preferred import first_to_start, only_binding
from placement.request.select import LATER_SELECTS, Chunk, format_select, parse_select
from placement.request.terms import with_tag, without_terms

from .held_back import held_back
from .resources import Definitions
from .routing import as_queued
from .timing import when
from .usable import usable_vnodes
from .warnings import about_first_fit, refuse_unmet_values, unknown_in

_COLOURS = {"Yes": "good", "No": "bad"}


@attr.frozen
class Verdict:
    """The answer to whether a job can run.

    A job that is `accepted` may still be one that `never` runs on today's vnodes, if the site queues those.

    `chunks` pairs each chunk of the final select with the vnodes that it may be placed on. `same` has the values of
    `pbs.same` unless the scheduler has several to choose from. `start` is None if there is no telling. `waits_for` is
    one sentence on what keeps it from starting now. An accepted one has the `job` as it is queued.
    """

    accepted: bool
    explanation: Explanation
    never: bool = False
    startable: bool = False
    chunks: Tuple[Tuple[Chunk, List[str]], ...] = ()
    same: Mapping[str, str] = attr.Factory(dict)
    start: Optional[int] = None
    waits_for: str = ""
    job: Optional[Job] = None

    @classmethod
    def refusal(cls, error: Error) -> "Verdict":
        """Make the No for an error."""
        return cls(False, error.explanation if isinstance(error, CannotRun) else Explanation(str(error)), never=True)

    @property
    def message(self) -> str:
        return self.explanation.text()

    @property
    def select(self) -> str:
        return format_select(chunk for chunk, _ in self.chunks)

    def with_notes(self, notes: Iterable[str]) -> "Verdict":
        """Put these lines right after its summary."""
        sections = (*map(Section, notes), *self.explanation.sections)
        return attr.evolve(self, explanation=attr.evolve(self.explanation, sections=sections))

    def is_yes(self, must_start_now: bool) -> bool:
        """Tell whether the job can run or, if it `must_start_now`, whether it can do that."""
        return self.startable if must_start_now else self.accepted

    def text(self, must_start_now: bool, style: Style = PLAIN) -> str:
        """Give the whole answer, beginning with Yes, No, Not yet or Not now."""
        word = self._first_word(must_start_now)
        return f"{style.paint(word, _COLOURS.get(word, 'busy'))}: {self.explanation.text(style)}"

    def _first_word(self, must_start_now: bool) -> str:
        if not self.accepted:
            return "No"
        if self.never:
            return "Not yet"
        return "Yes" if self.is_yes(must_start_now) else "Not now"


def judge_submitted(submission: Submission, site: Site, definitions: Definitions, now: int) -> Verdict:
    """Route a job as PBS would after the hooks, and judge it there. Raises `Error` if PBS would refuse it."""
    select = submission.resources.get("select")
    chunks = [without_terms(chunk) for chunk in parse_select(select)] if select else []
    definitions.check_chunks(chunks)
    job = as_queued(submission, site.cluster)
    refuse_unmet_values(chunks, site.cluster)
    return judge_queued(job, site, now)


def judge_queued(job: Job, site: Site, now: int) -> Verdict:
    """Decide about a queued job as the next period will, and explain that."""
    record = Record.of(job, site.cluster, site.config.aliases)
    check_cost(record.specs, site.cluster)
    outcome = decide(record, site, now)
    desired = desired_in(outcome)
    option = desired.option
    short = outcome.short if isinstance(outcome, Never) else ()
    sections = (
        *_alternatives(record, desired, site, now),
        *explain(option.specs, option.request.filters, option.context, short),
    )
    if isinstance(outcome, Desired):
        unmet = held_back(job, site.cluster)
        if unmet:
            return Verdict(False, Explanation(unmet), never=True)
        return attr.evolve(_can_run(record, desired, sections, site), job=job)
    if not isinstance(outcome, Never) or (site.config.no_match == "reject" and not site.is_outdated) or not job.is_ours:
        imposed = map(Section, _imposed(desired))
        return Verdict(False, Explanation(outcome.reason, (*imposed, *sections)), never=True)
    summary = f"the job would wait for vnodes to be added. As it is, {outcome.reason}"
    return Verdict(True, Explanation(summary, sections), never=True, chunks=_placed(desired, site), job=job)


def _can_run(record: Record, desired: Desired, sections: Sequence[Section], site: Site) -> Verdict:
    context = desired.option.context
    found = how_it_stands(desired)
    has_room = found.startable and not found.preempts
    where = f" in the queue {context.queue.name}" if context.queue.name else ""
    expected = when(record, found, context, site)
    if found.unsure_of_now:
        expected = no_telling("the search for room gave up")
    summary = f"the job can run{where}, {_about_room(found, expected, context)}."
    placed = _placed(desired, site)
    option = desired.option
    certain = (
        only_binding(option.specs, option.request.filters, context) if desired.group else desired.plan.planned_chunks
    )
    same = same_values(certain, site.cluster)
    can_start = has_room and expected.start == context.run.now
    lines = [f"select={format_select(chunk for chunk, _ in placed)}"]
    if desired.group:
        lines.append(f"The scheduler chooses, by place=group={desired.group}.")
    lines += (f"{name} will be {printable(value)}" for name, value in same.items())
    lines += expected.text.splitlines()
    lines += about_gpus(desired.option.request, found.planned_chunks, context)
    lines += _from_the_site(desired)
    lines += unknown_in(desired.option.request, site.cluster)
    if not record.is_fixed:
        lines += about_first_fit(desired.option.request, found.planned_chunks, context)
    explanation = Explanation(summary, (*map(Section, lines), *sections))
    return Verdict(
        True, explanation, startable=can_start, chunks=placed, same=same, start=expected.start, waits_for=expected.cause
    )


def _about_room(found: Plan, expected: Expected, context: Context) -> str:
    if context.queue.begins > context.run.now:
        return "once its reservation has begun"
    if found.unsure_of_now:
        return "but it took too long to tell whether there is room now"
    if found.startable and not found.preempts:
        return "and there is room now"
    return f"but its vnodes are {expected.vnodes_are}"


def how_it_stands(desired: Desired) -> Plan:
    """Give the job's plan with its start. If the scheduler has the choice, that is the best that it could do."""
    option = desired.option
    planned_chunks = desired.plan.planned_chunks
    if desired.plan.needs:
        return desired.plan
    if desired.group or (desired.is_open and has_choices(option.specs, option.context.cluster)):
        specs = [ChunkSpec(planned.chunk, planned.filter) for planned in planned_chunks]
        return first_to_start(specs, option.request.filters, option.context)
    return assess(planned_chunks, option.specs, option.context) or desired.plan


def _imposed(desired: Desired) -> Iterator[str]:
    return (f"Its queue adds the filter {excerpt(text, 200)}" for text in desired.option.request.imposed)


def _from_the_site(desired: Desired) -> Iterator[str]:
    request = desired.option.request
    yield from _imposed(desired)
    imposed = dict.fromkeys(text for spec in desired.option.specs for text in spec.filter.imposed)
    spare = [text for text in imposed if text not in request.imposed]
    if spare:
        yield f"The site keeps it off spare vnodes: {excerpt(' and '.join(spare), 400)}"
    if any(is_off_gpus(chunk.filter) for chunk in desired.chunks):
        yield "A chunk that asks for no GPU takes vnodes with GPUs only if the job cannot start without them."


def _alternatives(record: Record, desired: Desired, site: Site, now: int) -> Iterator[Section]:
    """The rest of the answer is about the one that is chosen."""
    if record.request.alternatives:
        rows: List[Row] = []
        for key, option in zip(("select", *LATER_SELECTS), options_of(record, site, now)):
            rows.append([key, _fate(option), "chosen" if option.number == desired.option.number else ""])
        yield Section("whole alternatives", (rows,))


def _fate(option: Option) -> Cell:
    found = first_to_start(option.specs, option.request.filters, option.context)
    fault = found.never or next((f"beyond the queue's limits: {each}" for each in option.faults(found)), None)
    if fault:
        return Cell(fault, "bad")
    if found.startable:
        return Cell("fits now", "good")
    wait = wait_until(found.start, option.context.run.now)
    return Cell("fits, but is busy" if wait is None else f"fits in about {roughly(wait)}", "busy")


def _placed(desired: Desired, site: Site) -> Tuple[Tuple[Chunk, List[str]], ...]:
    chunks = (with_tag(compiled.chunk, site.tagging.tag_for(compiled)) for compiled in desired.chunks)
    names = site.cluster.inventory.named
    return tuple(zip(chunks, (list(names(vnodes)) for vnodes in usable_vnodes(desired))))
