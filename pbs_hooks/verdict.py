"""Judging a job as it leaves the hooks. The server's dry run, `check` and `why` all come here."""

from typing import List, Mapping, Sequence, Tuple

import attr

from nodefilter.errors import Error
from placement.cluster import Cluster
from placement.explain import CannotRun, Explanation, explain
from placement.fit import Fit, GaveUp
from placement.load import Load
from placement.plan import assess, need_of, plan
from placement.search import Situation
from placement.select import Chunk, format_select
from placement.sets import Sets
from placement.tables import PLAIN, Section, Style
from placement.tagging import tagged
from placement.wish import Part, check_cost, same_values

from .config import Config
from .jobs import Job, hold_out_seconds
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
    standing = job.standing(cluster, config.aliases)
    situation = Situation.of(cluster, cluster.queue(job.queue), job.resources.get("place", ""), load)
    wishes, job_wide = standing.open_wishes(cluster), standing.request.filters
    check_cost(wishes, cluster)
    parts: Sequence[Part] = standing.parts
    chunks = [part.chunk for part in parts]
    current = assess(parts, wishes, situation)
    best = plan(wishes, job_wide, situation, hold_out_seconds(job.resources) > 0)
    sections = explain(wishes, job_wide, situation, best.short)
    if best.never and (current is None or not best.gave_up):
        if best.gave_up or config.no_match == "reject" or not job.is_ours:
            return Verdict(False, Explanation(best.never, sections), never=True)
        summary = f"the job would wait for vnodes to be added. As it is, {best.never}"
        return Verdict(True, Explanation(summary, sections), True, False, _placed(chunks, parts, situation))
    if standing.binding.chosen and (current is None or (best.startable and not current.startable)):
        # The next period will move it.
        parts, current = best.parts, best
        chunks = list(tagged(parts, cluster, sets, job.owner))
    startable = bool(current and current.startable)
    where = f" in the queue {situation.queue.name}" if situation.queue.name else ""
    summary = f"the job can run{where}, {'and there is room now' if startable else 'but its vnodes are busy'}."
    same = same_values(parts, cluster)
    heading = [Section(f"select={format_select(chunks)}"), *(Section(f"{k} will be {v}") for k, v in same.items())]
    return Verdict(
        True, Explanation(summary, (*heading, *sections)), False, startable, _placed(chunks, parts, situation), same
    )


def _placed(
    chunks: Sequence[Chunk], parts: Sequence[Part], situation: Situation
) -> Tuple[Tuple[Chunk, List[str]], ...]:
    return tuple((chunk, _usable(part, situation)) for chunk, part in zip(chunks, parts))


def _usable(part: Part, situation: Situation) -> List[str]:
    inventory, need = situation.cluster.inventory, need_of(part, situation)
    try:
        mask = Fit(inventory, "").usable(need)
    except GaveUp:
        mask = need.eligible
    return list(inventory.named(mask))
