"""Judging a job as it leaves the hooks. The server's dry run, `check` and `why` all come here."""

from typing import List, Mapping, Sequence, Tuple

import attr

from nodefilter.errors import Error
from pbs_hooks.job.job import Job, hold_out_seconds
from pbs_hooks.state.site import Site
from placement.capacity.fit import Fit, GaveUp
from placement.explain.explanation import CannotRun, Explanation, explain
from placement.explain.tables import PLAIN, Section, Style
from placement.marks.compiler import compile_chunk, match_chunk
from placement.planner.chunks import PlannedChunk, check_cost, same_values
from placement.planner.context import Context
from placement.planner.plan import assess, need_of, plan
from placement.request.place import FREE
from placement.request.select import Chunk, format_select

from .routing import enqueued

_COLOURS = {"Yes": "good", "No": "bad"}


@attr.frozen
class Verdict:
    """A job that is `accepted` may still be one that `never` runs on today's vnodes, if the site queues those.

    `chunks` pairs each chunk of the final select with the vnodes that it may be placed on.
    """

    accepted: bool
    explanation: Explanation
    never: bool = False
    startable: bool = False
    chunks: Tuple[Tuple[Chunk, List[str]], ...] = ()
    same: Mapping[str, str] = attr.Factory(dict)

    @classmethod
    def refusal(cls, error: Error) -> "Verdict":
        return cls(False, error.explanation if isinstance(error, CannotRun) else Explanation(str(error)), never=True)

    @property
    def message(self) -> str:
        return self.explanation.text()

    @property
    def select(self) -> str:
        return format_select(chunk for chunk, _ in self.chunks)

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


def judge_submitted(resources: Mapping[str, str], queue: str, site: Site) -> Verdict:
    """`resources` are the job's after the hooks. Raises `Error` if PBS would refuse it."""
    given = {name: text for name, text in resources.items() if text}
    destination, filled = enqueued(given, queue, site.cluster)
    return judge_queued(Job(id="", owner="", state="Q", queue=destination.name, resources=filled, schedselect=""), site)


def judge_queued(job: Job, site: Site) -> Verdict:
    cluster = site.cluster
    chunks = job.chunks(cluster, site.config.aliases)
    context = Context.of(cluster, cluster.queue(job.queue), job.resources.get("place", ""), site.load)
    specs = chunks.reopened(cluster)
    check_cost(specs, cluster)
    current = assess(chunks.planned_chunks, specs, context)
    best = plan(specs, chunks.request.filters, context, hold_out_seconds(job.resources) > 0)
    sections = explain(specs, chunks.request.filters, context, best.short)

    if best.never and (current is None or not best.gave_up):
        if best.gave_up or site.config.no_match == "reject" or not job.is_ours:
            return Verdict(False, Explanation(best.never, sections), never=True)
        summary = f"the job would wait for vnodes to be added. As it is, {best.never}"
        placed = _placed(chunks.select, chunks.planned_chunks, context)
        return Verdict(True, Explanation(summary, sections), never=True, chunks=placed)

    planned_chunks = chunks.planned_chunks
    select = chunks.select
    would_move = current is None or (best.startable and not current.startable)
    if chunks.stored_plan.chosen and would_move:
        # The next period will move it.
        current = best
        planned_chunks = best.planned_chunks
        select = [_compiled(planned, site) for planned in planned_chunks]
    startable = bool(current and current.startable)
    where = f" in the queue {context.queue.name}" if context.queue.name else ""
    summary = f"the job can run{where}, {'and there is room now' if startable else 'but its vnodes are busy'}."
    same = same_values(planned_chunks, cluster)
    heading = [Section(f"select={format_select(select)}")]
    heading += [Section(f"{name} will be {value}") for name, value in same.items()]
    explanation = Explanation(summary, (*heading, *sections))
    return Verdict(True, explanation, startable=startable, chunks=_placed(select, planned_chunks, context), same=same)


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
