"""One period's decisions: which sets there are, and what must change on vnodes and jobs. No I/O."""

import contextlib
from typing import Dict, Iterable, Iterator, List, Mapping, Optional, Sequence, Set, Tuple

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job.job import Job, JobChunks
from pbs_hooks.job.stored import StoredPlan
from pbs_hooks.names import PLAN_KEY
from pbs_hooks.state.folder import Claim
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.marks.sets import TAG, NodeSet, Sets
from placement.marks.tagging import tagged
from placement.planner.chunks import PlannedChunk
from placement.request.select import TAG_KEY, Chunk
from placement.vnodes.bitset import positions_of

from .replanning import Rebinder


@attr.define
class Outcome:
    """`members` is what each tag must be on. `releases` maps a waiting job to the start that its owner asked for."""

    load: Load
    sets: Dict[str, NodeSet] = attr.Factory(dict)
    members: Dict[str, int] = attr.Factory(dict)
    alterations: Dict[str, Dict[str, str]] = attr.Factory(dict)
    releases: Dict[str, Optional[int]] = attr.Factory(dict)
    problems: List[str] = attr.Factory(list)

    @contextlib.contextmanager
    def about(self, job: Job) -> Iterator[None]:
        """One job's problem must not stop the period."""
        try:
            yield
        except Error as error:
            self.problems.append(f"{job.id}: {error}")


def reconcile(
    cluster: Cluster,
    load: Load,
    known: Mapping[str, NodeSet],
    claims: Sequence[Claim],
    jobs: Sequence[Job],
    config: Config,
    now: int,
) -> Outcome:
    """Jobs are the truth. `known` and `claims` only say which criteria a tag follows, and may be lost."""
    followed = {**{claim.tag: NodeSet(claim.filter, 0) for claim in claims}, **known}
    sets = Sets(dict(_refreshed(followed, cluster)), config.limits)
    outcome = Outcome(load)
    for claim in claims:
        if claim.tag in sets.by_tag:
            sets.use(claim.tag, sets.by_tag[claim.tag], claim.user)
    standings = dict(_standings(jobs, cluster, sets, config, outcome))
    rebinder = Rebinder(cluster, load, config.period, now)
    for job in jobs:
        with outcome.about(job):
            moved = rebinder.visit(job, standings.get(job.id))
            if job.id in standings and job.alterable:
                _alter(job, standings[job.id], moved, cluster, sets, outcome, now)
    outcome.load = rebinder.load
    # A retired tag stays on its vnodes for one more period, for a job that was given it a moment ago.
    outcome.members = {tag: each.members for tag, each in sets.by_tag.items()}
    sets.retire(now, config.retire_after)
    outcome.sets = {tag: attr.evolve(each, published=True) for tag, each in sets.by_tag.items()}
    return outcome


def _refreshed(known: Mapping[str, NodeSet], cluster: Cluster) -> Iterable[Tuple[str, NodeSet]]:
    for tag, each in known.items():
        # If a resource that it names is gone, its jobs report that.
        with contextlib.suppress(Error):
            yield tag, attr.evolve(each, members=cluster.matched(each.filter), users=frozenset())


def _standings(
    jobs: Sequence[Job], cluster: Cluster, sets: Sets, config: Config, outcome: Outcome
) -> Iterator[Tuple[str, JobChunks]]:
    """Of the jobs that are ours. Counts their use of sets, and notes those whose wait is over."""
    for job in filter(lambda job: job.is_ours, jobs):
        with outcome.about(job):
            record = job.record()
            if record.wait and record.wait == job.execution_time and job.alterable:
                outcome.releases[job.id] = record.start
            job_chunks = job.job_chunks(cluster, config.aliases)
            for planned in job_chunks.planned_chunks:
                tag = planned.chunk.get(TAG_KEY)
                if tag and TAG.fullmatch(tag):
                    sets.use(tag, NodeSet(planned.filter, cluster.matched(planned.filter)), job.owner)
            yield job.id, job_chunks


def _alter(
    job: Job,
    job_chunks: JobChunks,
    moved: Optional[Sequence[PlannedChunk]],
    cluster: Cluster,
    sets: Sets,
    outcome: Outcome,
    now: int,
) -> None:
    if moved:
        binding = StoredPlan.of(moved, cluster, now)
        chunks: Sequence[Chunk] = tagged(moved, cluster, sets, job.owner, always=job_chunks.request.select is None)
    else:
        binding = job_chunks.binding
        chunks = [
            planned.chunk if _exact(planned, cluster, sets) else _retagged(planned, cluster, sets, job.owner)
            for planned in job_chunks.planned_chunks
        ]
    if binding.chosen != job_chunks.binding.chosen or list(chunks) != [
        planned.chunk for planned in job_chunks.planned_chunks
    ]:
        outcome.alterations[job.id] = {
            **job.with_select(chunks),
            PLAN_KEY: attr.evolve(binding, was=job.digest).encode(),
        }


def _exact(planned: PlannedChunk, cluster: Cluster, sets: Sets) -> bool:
    """Whether the chunk still keeps the scheduler to its criteria."""
    tag = planned.chunk.get(TAG_KEY)
    if tag is None:
        return cluster.plain_form(planned.chunk, planned.filter) == {}
    return tag in sets.by_tag and sets.by_tag[tag].members == cluster.matched(planned.filter)


def _retagged(planned: PlannedChunk, cluster: Cluster, sets: Sets, user: str) -> Chunk:
    return planned.chunk.with_values({TAG_KEY: sets.tag_for(planned.filter, cluster.matched(planned.filter), user)})


def tag_changes(
    members: Mapping[str, int], names: Sequence[str], current: Mapping[str, Set[str]]
) -> Dict[str, Set[str]]:
    """The vnodes whose tags are wrong, with the right ones."""
    wanted: List[Set[str]] = [set() for _ in names]
    for tag, mask in members.items():
        for position in positions_of(mask):
            wanted[position].add(tag)
    return {name: tags for name, tags in zip(names, wanted) if tags != current[name]}
