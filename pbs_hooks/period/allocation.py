"""Sharing out marks and tags: which terms each job is to have, and what the vnodes must have for that. No I/O."""

import contextlib
import functools
from typing import AbstractSet, Dict, Iterator, List, Mapping, Sequence, Set

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job.job import Job
from pbs_hooks.state.folder import Claim
from placement.capacity.cluster import Cluster
from placement.capacity.derived import DerivedGroup, values_of
from placement.marks.allocator import Allocator, OverLimit
from placement.marks.compiler import MatchedChunk, match_chunk
from placement.marks.groups import share_out, usable, written
from placement.marks.marking import Marking
from placement.marks.pool import Mark, Pool
from placement.marks.tags import Tag, Tags
from placement.request.chunk_filter import ChunkFilter
from placement.request.place import parse_place
from placement.request.select import Chunk
from placement.request.terms import READY_KEY, Terms, is_group, is_mark, marks_in, tags_in
from placement.vnodes.bitset import NO_VNODES, VnodeSet

from .memory import Memory
from .reading import View
from .reviews import Review


@attr.frozen
class Needs:
    """Who needs marks and tags, and what stands in their way.

    A hook refuses our alterations of the jobs of `unalterable_users`. The `unwritable` vnodes take no writes.
    With these derived `groups`, jobs that we have bound could be left to the scheduler.
    """

    reviews: Mapping[str, Review]
    claims: Sequence[Claim] = ()
    unalterable_users: AbstractSet[str] = frozenset()
    unwritable: VnodeSet = NO_VNODES
    groups: Sequence[DerivedGroup] = ()


@attr.frozen
class Allocation:
    """`marking` is what the vnodes are to have, and `offered` what new jobs may use of what they have.

    `terms` has those for each chunk of a job. A job that is `over_limit` has none, but the limit in words.
    `waiting_users` have a job or a claim that needs a write, and `users_waiting_for_tags` are some of them.
    """

    marking: Marking
    offered: Marking
    terms: Dict[str, List[Terms]]
    over_limit: Dict[str, str]
    waiting_users: AbstractSet[str]
    users_waiting_for_tags: AbstractSet[str]
    marks: Dict[str, Mark]
    tags: Dict[str, Tag]


def allocate(view: View, needs: Needs, memory: Memory, config: Config, now: int) -> Allocation:
    """Jobs and vnodes are the truth. `memory` only keeps marks and tags from changing their meaning needlessly."""
    defined = sorted(name.lower() for name in view.live.settings.resources)
    names = list(filter(is_mark, defined)) if READY_KEY in defined else []
    pool = Pool(names, memory.marks, view.marking, view.cluster.inventory)
    tags = Tags(memory.tags, view.cluster, config.limits)
    for job in view.our_jobs:
        pool.use(marks_in(job.resources.get("select", "")), job.owner)
    pool.mark_kinds()

    ready = view.cluster.inventory.all if names else NO_VNODES
    sharing = _Sharing(view, needs, Allocator(pool, tags, ready, needs.unwritable))
    unknown_tags = _adopt_tags(view, needs, tags)
    sharing.serve_all(frozenset(tags.tags))
    pool.settle(now)
    tags.retire(now, config.retire_after)

    inventory = view.cluster.inventory
    used_groups = {name for job in view.our_jobs for name in parse_place(job.resources.get("place", "")).groups}
    derived = usable(share_out(list(filter(is_group, defined)), memory.derived, used_groups, needs.groups), inventory)
    groups = {name: values_of(group, inventory) or {} for name, group in derived.items()}

    marking = Marking(ready, pool.members, {**unknown_tags, **tags.members}, groups, derived)
    written_tags = {
        name: vnodes for name, vnodes in tags.members.items() if view.marking.tags.get(name, NO_VNODES) == vnodes
    }
    offered = Marking(
        view.marking.ready & ready, pool.offered(), written_tags, derived=written(derived, view.marking, inventory)
    )
    return Allocation(
        marking=marking,
        offered=offered,
        terms=sharing.terms,
        over_limit=sharing.over_limit,
        waiting_users=sharing.waiting,
        users_waiting_for_tags=sharing.waiting_for_tags,
        marks=pool.marks,
        tags=tags.tags,
    )


def site_claims(cluster: Cluster, config: Config) -> Iterator[Claim]:
    """The vnodes of the site's own filters are marked ahead, so that no plain job waits for that."""
    spare = config.keeping_off_spare(is_plain_job=False)
    of_queues = []
    for texts in dict.fromkeys(queue.default_filters() for queue in cluster.queues.values()):
        with contextlib.suppress(Error):
            of_queues.append(ChunkFilter.of(texts, config.aliases, imposed=texts))
    with_all_spare = [functools.reduce(ChunkFilter.imposing, spare, each) for each in of_queues]
    for each in dict.fromkeys([*spare, *of_queues, *with_all_spare]):
        if each.filters:
            yield Claim(each, user="", until=0)


def _adopt_tags(view: View, needs: Needs, tags: Tags) -> Dict[str, VnodeSet]:
    """A tag that is on vnodes, and that we have forgotten, follows the filter of the first job that asks for it.

    A job that has no review cannot say what that is. Its tags are given back, with the vnodes on which they stay.
    """
    unknown = {}
    for job in view.our_jobs:
        review = needs.reviews.get(job.id)
        if review is None:
            for name in tags_in(job.resources.get("select", "")):
                unknown[name] = view.marking.tags.get(name, NO_VNODES)
                if name in tags.tags:
                    tags.use(name, job.owner)
            continue
        for matched in review.present:
            tag = matched.terms.tag
            if tag and tag in view.marking.tags and tag not in tags.tags:
                tags.add(tag, Tag(matched.filter))
    return unknown


class _Sharing:
    """Serves reservations first, then the jobs that could start, then held jobs, and last those that run."""

    def __init__(self, view: View, needs: Needs, allocator: Allocator) -> None:
        self._view = view
        self._needs = needs
        self.allocator = allocator
        self.terms: Dict[str, List[Terms]] = {}
        self.over_limit: Dict[str, str] = {}
        self.waiting: Set[str] = set()
        self.waiting_for_tags: Set[str] = set()

    def serve_all(self, known_tags: AbstractSet[str]) -> None:
        jobs = [job for job in self._view.our_jobs if job.id in self._needs.reviews]
        waiting = [job for job in jobs if job.alterable]
        reservations = [job for job in jobs if job.is_reservation]
        running = [job for job in jobs if not job.alterable and not job.is_reservation]
        for reservation in reservations:
            self._serve_reservation(reservation)
        self._serve_jobs([job for job in waiting if _could_start(job)], known_tags, keep_all=True)
        for claim in self._needs.claims:
            with contextlib.suppress(Error):  # A reservation is told so when it is tried again.
                self._serve_claim(claim)
        self._serve_jobs([job for job in waiting if not _could_start(job)], known_tags, keep_all=False)
        for job in running:
            self._keep_for_a_rerun(job)

    def _serve_jobs(self, jobs: Sequence[Job], known_tags: AbstractSet[str], keep_all: bool) -> None:
        """Those whose terms will do go first, so that a newer job never takes a tag away from them."""
        settled = {job.id for job in jobs if self._is_settled(job)}
        for job in sorted(jobs, key=lambda job: job.id not in settled):
            is_exempt = keep_all if job.id in settled else self._is_repair(job, known_tags)
            try:
                self._serve_job(job, within_limits=not is_exempt)
            except OverLimit as limit:
                self.over_limit[job.id] = str(limit)

    def _is_settled(self, job: Job) -> bool:
        review = self._needs.reviews[job.id]
        return not review.moved and all(map(self.allocator.is_exact, review.present))

    def _is_repair(self, job: Job, known_tags: AbstractSet[str]) -> bool:
        """Whether the job has had its terms, and lost them to a change of the vnodes or of its binding."""
        if job.stored_request().refusals:
            return True
        present = self._needs.reviews[job.id].present
        return all(matched.terms.tag in known_tags for matched in present if matched.terms.tag)

    def _serve_job(self, job: Job, within_limits: bool) -> None:
        allocator = self.allocator
        terms = []
        for matched in self._needs.reviews[job.id].wanted:
            needs_a_write_only = matched.terms.tag and not allocator.is_exact(matched)
            if needs_a_write_only and job.owner in self._needs.unalterable_users:
                own = allocator.own_terms(matched, job.owner, within_limits)
            else:
                own = allocator.terms(matched, job.owner, within_limits)
            terms.append(own)
            self._note_waiting(matched, own, job.owner)
        self.terms[job.id] = terms

    def _serve_reservation(self, reservation: Job) -> None:
        """Its select cannot be altered, so the vnodes have to follow."""
        for matched in self._needs.reviews[reservation.id].present:
            if self.allocator.is_known(matched.terms):
                self.allocator.keep(matched, reservation.owner, within_limits=False)
                self.allocator.shut_out_strays(matched)
            else:
                self.allocator.own_terms(matched, reservation.owner, within_limits=False)
            self._note_waiting(matched, matched.terms, reservation.owner)

    def _serve_claim(self, claim: Claim) -> None:
        matched = match_chunk(Chunk("", ()), claim.filter, self._view.cluster, add_plain=True)
        self._note_waiting(matched, self.allocator.terms(matched, claim.user, within_limits=True), claim.user)

    def _keep_for_a_rerun(self, job: Job) -> None:
        for matched in self._needs.reviews[job.id].present:
            if self.allocator.is_known(matched.terms):
                with contextlib.suppress(OverLimit):
                    self.allocator.keep(matched, job.owner, within_limits=True)

    def _note_waiting(self, matched: MatchedChunk, terms: Terms, user: str) -> None:
        unlike = self._view.marking.admits(terms) ^ self.allocator.marking.admits(terms)
        if unlike & (matched.wanted | matched.excluded) & ~self._needs.unwritable:
            self.waiting.add(user)
            if terms.tag:
                self.waiting_for_tags.add(user)


def _could_start(job: Job) -> bool:
    return job.is_eligible or (job.state == "W" and job.is_in_our_wait)
