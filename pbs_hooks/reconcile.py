"""One period's decisions: which sets there are, and what must change on vnodes and jobs. No I/O."""

from typing import Dict, Iterable, List, Mapping, Optional, Sequence, Set, Tuple

import attr

from nodefilter.errors import Error
from placement.bitset import positions_of
from placement.cluster import Cluster
from placement.criteria import Criteria
from placement.plan import matches_all
from placement.select import TAG_KEY, Chunk
from placement.sets import TAG, NodeSet, Sets

from .config import Config
from .jobs import Job
from .state import Claim


@attr.define
class Outcome:
    """`members` is what each tag must be on. `releases` maps a waiting job to the start that its owner asked for."""

    sets: Dict[str, NodeSet]
    members: Dict[str, int]
    alterations: Dict[str, Dict[str, str]]
    releases: Dict[str, Optional[int]]
    problems: List[str]


def reconcile(
    cluster: Cluster,
    known: Mapping[str, NodeSet],
    claims: Sequence[Claim],
    jobs: Sequence[Job],
    config: Config,
    now: int,
) -> Outcome:
    """Jobs are the truth. `known` and `claims` only say which criteria a tag follows, and may be lost."""
    followed = {**{claim.tag: NodeSet(claim.criteria, 0) for claim in claims}, **known}
    sets = Sets(dict(_refreshed(followed, cluster)), config.limits)
    outcome = Outcome({}, {}, {}, {}, [])
    for claim in claims:
        if claim.tag in sets.by_tag:
            sets.use(claim.tag, sets.by_tag[claim.tag], claim.user)
    astray = [(job, _astray(job, cluster, sets, config, outcome)) for job in jobs]
    for job, chunks in astray:
        _replan(job, chunks, cluster, sets, outcome)
    # A retired tag stays on its vnodes for one more period, for a job that was given it a moment ago.
    outcome.members = {tag: each.members for tag, each in sets.by_tag.items()}
    sets.retire(now, config.retire_after)
    outcome.sets = {tag: attr.evolve(each, published=True) for tag, each in sets.by_tag.items()}
    return outcome


def _refreshed(known: Mapping[str, NodeSet], cluster: Cluster) -> Iterable[Tuple[str, NodeSet]]:
    for tag, each in known.items():
        try:
            yield tag, attr.evolve(each, members=cluster.matched(each.criteria), users=frozenset())
        except Error:
            continue  # A resource that it names is gone. Its jobs report that.


def _astray(job: Job, cluster: Cluster, sets: Sets, config: Config, outcome: Outcome) -> Dict[int, Criteria]:
    """Counts the job's use of its sets. Returns the specifications that no longer say what their criteria do."""
    try:
        record = job.record()
        if record.wait and record.wait == job.execution_time and job.alterable:
            outcome.releases[job.id] = record.start
        chunks = enumerate(job.filtered_chunks(config.aliases))
        return {n: criteria for n, (chunk, criteria) in chunks if not _exact(chunk, criteria, job, cluster, sets)}
    except Error as error:
        outcome.problems.append(f"{job.id}: {error}")
        return {}


def _exact(chunk: Chunk, criteria: Criteria, job: Job, cluster: Cluster, sets: Sets) -> bool:
    if not criteria.filters:
        return True
    matched = cluster.matched(criteria)
    tag = chunk.get(TAG_KEY)
    if tag is None:
        plain = cluster.plain_form(criteria)
        says_it = plain is not None and all(chunk.get(key) == value for key, value in plain.items())
        return says_it or matches_all(matched, cluster)
    if not TAG.fullmatch(tag):
        return False
    sets.use(tag, NodeSet(criteria, matched), job.owner)
    return sets.by_tag[tag].members == matched


def _replan(job: Job, astray: Mapping[int, Criteria], cluster: Cluster, sets: Sets, outcome: Outcome) -> None:
    if astray and job.alterable:
        try:
            tags = {n: sets.tag_for(criteria, cluster.matched(criteria), job.owner) for n, criteria in astray.items()}
            outcome.alterations[job.id] = job.retagged(tags)
        except Error as error:
            outcome.problems.append(f"{job.id}: {error}")


def tag_changes(
    members: Mapping[str, int], names: Sequence[str], current: Mapping[str, Set[str]]
) -> Dict[str, Set[str]]:
    """The vnodes whose tags are wrong, with the right ones."""
    wanted: List[Set[str]] = [set() for _ in names]
    for tag, mask in members.items():
        for position in positions_of(mask):
            wanted[position].add(tag)
    return {name: tags for name, tags in zip(names, wanted) if tags != current[name]}
