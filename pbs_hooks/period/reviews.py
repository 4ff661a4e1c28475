"""What each job asks of vnodes. It is worked out once for each state of the job and of the cluster."""

import traceback
from typing import Dict, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, printable
from pbs_hooks.config import Config
from pbs_hooks.job.alternatives import Option
from pbs_hooks.job.job import Job, JobChunks
from pbs_hooks.job.stored import Grouping
from placement.capacity.cluster import Cluster
from placement.marks.compiler import MatchedChunk, match_chunk
from placement.planner.chunks import PlannedChunk

from .fairness import in_turns


@attr.frozen
class Move:
    """To other chunks, and maybe to another `place`, with or without a `grouping`, or to another whole `option`."""

    planned_chunks: Tuple[PlannedChunk, ...]
    reason: str
    grouping: Optional[Grouping] = None
    place: Optional[str] = None
    option: Optional[Option] = None


@attr.frozen
class Review:
    """`present` are the chunks that the job has. If it is to move to another binding, that is in `moved`."""

    chunks: JobChunks
    present: Tuple[MatchedChunk, ...]
    moved: Optional[Move] = None
    _moved_matched: Tuple[MatchedChunk, ...] = ()

    @property
    def wanted(self) -> Tuple[MatchedChunk, ...]:
        """The chunks that need terms."""
        return self._moved_matched if self.moved else self.present

    def chunks_to_be(self, now: int) -> JobChunks:
        if self.moved is None:
            return self.chunks
        plan = attr.evolve(self.chunks.stored_plan, since=now, grouping=self.moved.grouping)
        specs = tuple(self.moved.option.specs) if self.moved.option else self.chunks.specs
        return attr.evolve(self.chunks, specs=specs, planned_chunks=self.moved.planned_chunks, stored_plan=plan)

    def moving_to(self, moved: Optional[Move], cluster: Cluster) -> "Review":
        add_plain = bool(self.chunks.request.select)
        return Review(
            self.chunks, self.present, moved, _matched(moved.planned_chunks if moved else (), cluster, add_plain)
        )


@attr.frozen
class _Known:
    digest: str
    cluster: Cluster
    review: Optional[Review] = None
    problem: Optional[str] = None


class Reviews:
    """`current` has the jobs that are reviewed as they are now, `problems` those that could not be, and why."""

    def __init__(self, config: Config) -> None:
        self._config = config
        # In the order in which they were made.
        self._known: Dict[str, _Known] = {}
        self.current: Dict[str, Review] = {}
        self.problems: Dict[str, str] = {}

    def update(self, jobs: Sequence[Job], cluster: Cluster, seconds: float) -> bool:
        """Whether it has got through all. Those that have waited longest for their turn come first next time."""
        digests = {job.id: job.digest for job in jobs}
        self._known = {name: known for name, known in self._known.items() if name in digests}
        ages = {name: position for position, name in enumerate(self._known)}

        def is_current(job: Job) -> bool:
            known = self._known.get(job.id)
            return known is not None and known.digest == digests[job.id] and known.cluster is cluster

        outdated = sorted((job for job in jobs if not is_current(job)), key=lambda job: ages.get(job.id, -1))
        for job in in_turns(outdated, lambda job: job.owner, seconds):
            self._known.pop(job.id, None)
            self._known[job.id] = self._review(job, cluster)
        done = {job.id: self._known[job.id] for job in jobs if is_current(job)}
        self.current = {name: known.review for name, known in done.items() if known.review}
        # pbs_release_nodes rewrites the select of a running job. It gets its own back if it is queued again.
        running = {job.id for job in jobs if not job.alterable and not job.is_reservation}
        self.problems = {name: known.problem for name, known in done.items() if known.problem and name not in running}
        return len(done) == len(jobs)

    def move(self, job: Job, moved: Optional[Move]) -> None:
        """It stays so until the job has been altered, or is planned again."""
        known = self._known[job.id]
        self.current[job.id] = self.current[job.id].moving_to(moved, known.cluster)
        self._known[job.id] = attr.evolve(known, review=self.current[job.id])

    def fail(self, job: Job, error: Exception) -> None:
        """The job is left alone until it or the cluster changes."""
        self.problems[job.id] = describe(error)
        self.current.pop(job.id, None)
        self._known[job.id] = attr.evolve(self._known[job.id], review=None, problem=self.problems[job.id])

    def _review(self, job: Job, cluster: Cluster) -> _Known:
        try:
            chunks = job.chunks_to_place(cluster, self._config)
            present = _matched(chunks.planned_chunks, cluster, add_plain=False)
        except Exception as error:
            return _Known(job.digest, cluster, problem=describe(error))
        return _Known(job.digest, cluster, Review(chunks, present))


def _matched(planned_chunks: Sequence[PlannedChunk], cluster: Cluster, add_plain: bool) -> Tuple[MatchedChunk, ...]:
    alike = dict.fromkeys(planned_chunks)
    matched = {planned: match_chunk(planned.chunk, planned.filter, cluster, add_plain) for planned in alike}
    return tuple(matched[planned] for planned in planned_chunks)


def describe(error: Exception) -> str:
    """On one line. One that is not ours is a fault of our code, so it says where."""
    if isinstance(error, Error):
        return printable(str(error).partition("\n")[0])
    place = traceback.extract_tb(error.__traceback__)[-1]
    return printable(f"an internal error: {error!r:.200} in {place.name}, line {place.lineno}.")
