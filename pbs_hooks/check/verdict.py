"""Judging a job as it leaves the hooks. The server's dry run, `check` and `why` all come here."""

from typing import List, Mapping, Sequence, Tuple

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job.job import Job, hold_out_seconds
from placement.capacity.cluster import Cluster
from placement.capacity.fit import Fit, GaveUp
from placement.capacity.load import Load
from placement.explain.explanation import CannotRun, Explanation, explain
from placement.explain.tables import PLAIN, Section, Style
from placement.marks.sets import Sets
from placement.marks.tagging import tagged
from placement.planner.chunks import PlannedChunk, check_cost, same_values
from placement.planner.plan import assess, need_of, plan
from placement.planner.search import Context
from placement.request.select import Chunk, format_select

from .routing import enqueued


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

    def is_yes(self, now: bool) -> bool:
        return self.startable if now else self.accepted

    def text(self, now: bool, style: Style = PLAIN) -> str:
        word = "No" if not self.accepted else "Not yet" if self.never else "Yes" if self.is_yes(now) else "Not now"
        return f"{style.paint(word, {'Yes': 'good', 'No': 'bad'}.get(word, 'busy'))}: {self.explanation.text(style)}"


def judge_submitted(
    resources: Mapping[str, str], queue: str, cluster: Cluster, load: Load, sets: Sets, config: Config
) -> Verdict:
    """`resources` are the job's after the hooks. Raises `Error` if PBS would refuse it."""
    final, filled = enqueued({name: text for name, text in resources.items() if text}, queue, cluster)
    return judge_queued(Job("", "", "Q", final.name, filled, ""), cluster, load, sets, config)


def judge_queued(job: Job, cluster: Cluster, load: Load, sets: Sets, config: Config) -> Verdict:
    job_chunks = job.job_chunks(cluster, config.aliases)
    context = Context.of(cluster, cluster.queue(job.queue), job.resources.get("place", ""), load)
    specs, job_wide = job_chunks.reopened(cluster), job_chunks.request.filters
    check_cost(specs, cluster)
    planned_chunks: Sequence[PlannedChunk] = job_chunks.planned_chunks
    chunks = [planned.chunk for planned in planned_chunks]
    current = assess(planned_chunks, specs, context)
    best = plan(specs, job_wide, context, hold_out_seconds(job.resources) > 0)
    sections = explain(specs, job_wide, context, best.short)
    if best.never and (current is None or not best.gave_up):
        if best.gave_up or config.no_match == "reject" or not job.is_ours:
            return Verdict(False, Explanation(best.never, sections), never=True)
        summary = f"the job would wait for vnodes to be added. As it is, {best.never}"
        return Verdict(True, Explanation(summary, sections), True, False, _placed(chunks, planned_chunks, context))
    if job_chunks.binding.chosen and (current is None or (best.startable and not current.startable)):
        # The next period will move it.
        planned_chunks, current = best.planned_chunks, best
        chunks = list(tagged(planned_chunks, cluster, sets, job.owner))
    startable = bool(current and current.startable)
    where = f" in the queue {context.queue.name}" if context.queue.name else ""
    summary = f"the job can run{where}, {'and there is room now' if startable else 'but its vnodes are busy'}."
    same = same_values(planned_chunks, cluster)
    heading = [Section(f"select={format_select(chunks)}"), *(Section(f"{k} will be {v}") for k, v in same.items())]
    return Verdict(
        True,
        Explanation(summary, (*heading, *sections)),
        False,
        startable,
        _placed(chunks, planned_chunks, context),
        same,
    )


def _placed(
    chunks: Sequence[Chunk], planned_chunks: Sequence[PlannedChunk], context: Context
) -> Tuple[Tuple[Chunk, List[str]], ...]:
    return tuple((chunk, _usable(planned, context)) for chunk, planned in zip(chunks, planned_chunks))


def _usable(planned: PlannedChunk, context: Context) -> List[str]:
    inventory, need = context.cluster.inventory, need_of(planned, context)
    try:
        mask = Fit(inventory, "").usable(need)
    except GaveUp:
        mask = need.eligible
    return list(inventory.named(mask))
