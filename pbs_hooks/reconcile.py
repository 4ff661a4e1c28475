"""One period's decisions: which sets there are, and what must change on vnodes and jobs. No I/O."""

import contextlib
from typing import Dict, Iterable, Iterator, List, Mapping, Optional, Sequence, Set, Tuple

import attr

from nodefilter.errors import Error
from placement.bitset import positions_of
from placement.cluster import Cluster
from placement.load import Load
from placement.select import TAG_KEY, Chunk
from placement.sets import TAG, NodeSet, Sets
from placement.tagging import tagged
from placement.wish import Part

from .config import Config
from .jobs import Job, Standing
from .names import PLAN_KEY
from .rebinding import Rebinder
from .record import Binding
from .state import Claim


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
    followed = {**{claim.tag: NodeSet(claim.criteria, 0) for claim in claims}, **known}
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
            yield tag, attr.evolve(each, members=cluster.matched(each.criteria), users=frozenset())


def _standings(
    jobs: Sequence[Job], cluster: Cluster, sets: Sets, config: Config, outcome: Outcome
) -> Iterator[Tuple[str, Standing]]:
    """Of the jobs that are ours. Counts their use of sets, and notes those whose wait is over."""
    for job in filter(lambda job: job.is_ours, jobs):
        with outcome.about(job):
            record = job.record()
            if record.wait and record.wait == job.execution_time and job.alterable:
                outcome.releases[job.id] = record.start
            standing = job.standing(cluster, config.aliases)
            for part in standing.parts:
                tag = part.chunk.get(TAG_KEY)
                if tag and TAG.fullmatch(tag):
                    sets.use(tag, NodeSet(part.criteria, cluster.matched(part.criteria)), job.owner)
            yield job.id, standing


def _alter(
    job: Job,
    standing: Standing,
    moved: Optional[Sequence[Part]],
    cluster: Cluster,
    sets: Sets,
    outcome: Outcome,
    now: int,
) -> None:
    if moved:
        binding = Binding.of(moved, cluster, now)
        chunks: Sequence[Chunk] = tagged(moved, cluster, sets, job.owner, always=standing.request.select is None)
    else:
        binding = standing.binding
        chunks = [
            part.chunk if _exact(part, cluster, sets) else _retagged(part, cluster, sets, job.owner)
            for part in standing.parts
        ]
    if binding.chosen != standing.binding.chosen or list(chunks) != [part.chunk for part in standing.parts]:
        outcome.alterations[job.id] = {
            **job.with_select(chunks),
            PLAN_KEY: attr.evolve(binding, was=job.digest).encode(),
        }


def _exact(part: Part, cluster: Cluster, sets: Sets) -> bool:
    """Whether the chunk still keeps the scheduler to its criteria."""
    tag = part.chunk.get(TAG_KEY)
    if tag is None:
        return cluster.plain_form(part.chunk, part.criteria) == {}
    return tag in sets.by_tag and sets.by_tag[tag].members == cluster.matched(part.criteria)


def _retagged(part: Part, cluster: Cluster, sets: Sets, user: str) -> Chunk:
    return part.chunk.with_values({TAG_KEY: sets.tag_for(part.criteria, cluster.matched(part.criteria), user)})


def tag_changes(
    members: Mapping[str, int], names: Sequence[str], current: Mapping[str, Set[str]]
) -> Dict[str, Set[str]]:
    """The vnodes whose tags are wrong, with the right ones."""
    wanted: List[Set[str]] = [set() for _ in names]
    for tag, mask in members.items():
        for position in positions_of(mask):
            wanted[position].add(tag)
    return {name: tags for name, tags in zip(names, wanted) if tags != current[name]}
