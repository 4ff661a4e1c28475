"""Giving out tags: which each job is to have, and what the vnodes must have for that. No I/O."""

import math
from typing import AbstractSet, Dict, List, Mapping, Optional, Sequence, Set

import attr

from pbs_hooks.config import Config
from pbs_hooks.job.job import Job
from placement.capacity.derived import values_of
from placement.request.place import parse_place
from placement.request.terms import TAG_KEY, tags_in
from placement.tags.ahead import Sets
from placement.tags.allocator import Allocator, OverLimit
from placement.tags.groups import share_out, written
from placement.tags.tagging import Tagging
from placement.vnodes.bitset import NO_VNODES

from .decisions import Decision
from .memory import Memory
from .reading import View

# Of the tags that no waiting job names, those that were used last stay, so that a popular filter is written once.
_MOST_IDLE = 16

Tags = List[Optional[str]]


@attr.frozen
class Needs:
    """Who needs tags. Another hook refuses our alterations of the `unalterable` jobs."""

    decisions: Mapping[str, Decision]
    ahead: Sets
    unalterable: AbstractSet[str] = frozenset()


@attr.frozen
class Allocation:
    """`wanted` is what the vnodes are to have, and `offered` what new jobs may use of what they have.

    `tags` has one for each desired chunk of a job. A job that is `over_limit` has none, but the limit in words.
    `waiting_users` have a job that needs a write. `idle_since` is for the `Memory`.
    """

    wanted: Tagging
    offered: Tagging
    tags: Dict[str, Tags]
    over_limit: Dict[str, str]
    waiting_users: AbstractSet[str]
    idle_since: Dict[str, int]


def allocate(view: View, needs: Needs, memory: Memory, config: Config, now: int) -> Allocation:
    actual = view.tagging
    allocator = Allocator(actual.tags, needs.ahead, config.limits)
    sharing = _Sharing(allocator, needs)
    sharing.serve_all([job for job in view.our_jobs if job.alterable or job.is_reservation])
    allocator.write_ahead()
    idle_since = _idle_since(view, memory, now)
    allocator.keep(_used_last(view.tagging.tags.keys() - allocator.tags.keys(), idle_since, now - config.retire_after))

    used_groups = {name for job in view.our_jobs for name in parse_place(job.resources.get("place", "")).groups}
    wanted_groups = [each.desired.wants for each in needs.decisions.values() if each.desired.wants]
    usable = [group for group in dict.fromkeys(wanted_groups) if values_of(group, view.cluster)]
    derived = share_out(memory.derived, used_groups, usable)
    groups = {name: values_of(group, view.cluster) or {} for name, group in derived.items()}

    wanted = Tagging(allocator.tags, groups, derived)
    changing = {tag for tag in {*actual.tags, *wanted.tags} if actual.tags.get(tag, 0) != wanted.tags.get(tag, 0)}
    # A tag that is about to change is offered on no vnode, which also keeps its name from being given to a new job.
    offered = {tag: NO_VNODES if tag in changing else vnodes for tag, vnodes in actual.tags.items()}
    waiting = {
        needs.decisions[name].record.job.owner for name, tags in sharing.tags.items() if changing.intersection(tags)
    }
    return Allocation(
        wanted=wanted,
        offered=Tagging(offered, derived=written(derived, actual, view.cluster)),
        tags=sharing.tags,
        over_limit=sharing.over_limit,
        waiting_users=waiting,
        idle_since=idle_since,
    )


def _idle_since(view: View, memory: Memory, now: int) -> Dict[str, int]:
    named = {tag for job in view.our_jobs for tag in tags_in(job.resources.get("select", ""))}
    known = {tag: since or now for tag, since in memory.idle_since.items() if tag in view.tagging.tags}
    return {**known, **dict.fromkeys(named, 0)}


def _used_last(tags: AbstractSet[str], idle_since: Mapping[str, int], oldest: int) -> List[str]:
    """A running job still uses its tag. One that no job has ever named is not kept."""
    last_used = {tag: idle_since[tag] or math.inf for tag in sorted(tags) if tag in idle_since}
    recent = [tag for tag, time in last_used.items() if time > oldest]
    return sorted(recent, key=last_used.__getitem__, reverse=True)[:_MOST_IDLE]


def _present_tags(decision: Decision) -> Tags:
    """Those of a job that is to get other chunks are no use to it."""
    record = decision.record
    filters = [(each.filter.picks, each.filter.bound) for each in record.present]
    if filters != [(each.filter.picks, each.filter.bound) for each in decision.desired.chunks]:
        return [None] * len(decision.desired.chunks)
    return [planned.chunk.get(TAG_KEY) for planned in record.present]


class _Sharing:
    """Serves first what cannot be altered, then the jobs that could start, and last those that are held."""

    def __init__(self, allocator: Allocator, needs: Needs) -> None:
        self._allocator = allocator
        self._needs = needs
        self.tags: Dict[str, Tags] = {}
        self.over_limit: Dict[str, str] = {}

    def serve_all(self, jobs: Sequence[Job]) -> None:
        decided = [self._needs.decisions[job.id] for job in jobs if job.id in self._needs.decisions]
        reservations = [each for each in decided if each.record.is_reservation]
        waiting = [each for each in decided if not each.record.is_reservation]
        for decision in decided:
            if decision.record.is_reservation or decision.record.job.id in self._needs.unalterable:
                self._insist(decision, only_if_unsafe=decision.record.is_reservation)
        for job in jobs:
            if job.id not in self._needs.decisions:
                self._allocator.keep(tags_in(job.resources.get("select", "")))

        # Those whose tags will do go first, so that a newer job never takes a tag away from them.
        settled = {each.record.job.id for each in waiting if self._is_settled(each)}
        waiting.sort(key=lambda each: (not _could_start(each.record.job), each.record.job.id not in settled))
        first = [each for each in waiting if _could_start(each.record.job) and each.record.job.id in settled]
        for decision in first:
            self._serve(decision, within_limits=False)
        for decision in reservations:
            self._insist(decision, only_if_unsafe=False)
        for decision in waiting[len(first) :]:
            self._serve(decision, within_limits=self._is_new_demand(decision, settled))

    def _is_settled(self, decision: Decision) -> bool:
        return all(map(self._allocator.is_right, decision.desired.chunks, _present_tags(decision)))

    def _is_new_demand(self, decision: Decision, settled: Set[str]) -> bool:
        """It is not if the job has had its tags, and needs others after a change of the vnodes or of its binding."""
        job = decision.record.job
        has_had_them = all(tag is None or self._allocator.is_written(tag) for tag in _present_tags(decision))
        return job.id in settled or not has_had_them

    def _serve(self, decision: Decision, within_limits: bool) -> None:
        job = decision.record.job
        pairs = zip(decision.desired.chunks, _present_tags(decision))
        try:
            self.tags[job.id] = [self._allocator.give(*pair, job.owner, within_limits) for pair in pairs]
        except OverLimit as limit:
            self.over_limit[job.id] = str(limit)

    def _insist(self, decision: Decision, only_if_unsafe: bool) -> None:
        """Its select stays, so the vnodes have to follow. A piece of a reservation may keep a narrower tag."""
        allocator = self._allocator
        tags = self.tags[decision.record.job.id] = _present_tags(decision)
        for chunk, tag in zip(decision.desired.chunks, tags):
            if tag is None or (only_if_unsafe and allocator.is_safe(chunk, tag)):
                continue
            if decision.record.is_reservation and allocator.is_safe(chunk, tag) and allocator.is_ahead(tag):
                allocator.keep([tag])
            allocator.insist(chunk, tag)


def _could_start(job: Job) -> bool:
    return job.is_eligible or (job.state == "W" and job.is_in_our_wait)
