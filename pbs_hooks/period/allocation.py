"""Giving out tags: which each job is to have, and what the vnodes must have for that. No I/O."""

import math
from typing import AbstractSet, Dict, List, Mapping, Optional, Sequence

import attr

from pbs_hooks.config import Config
from pbs_hooks.job.job import Job
from placement.capacity.derived import values_of
from placement.request.place import parse_place
from placement.request.terms import TAG_KEY, tags_in
from placement.tags.ahead import Sets
from placement.tags.allocator import Allocator
from placement.tags.groups import share_out, written
from placement.tags.tagging import Tagging
from placement.vnodes.bitset import NO_VNODES

from .decisions import Decision
from .memory import Memory
from .reading import View
from .turns import take_turns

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
    """The tags that a period has given out, to the jobs and to the vnodes.

    `wanted` is what the vnodes are to have, and `offered` what new jobs may use of what they have. `tags` has one for
    each desired chunk of a job. Those of a job that is `over_limit` are on no vnode. `waiting_users` have a job that
    needs a write. `idle_since` is for the `Memory`.
    """

    wanted: Tagging
    offered: Tagging
    tags: Dict[str, Tags]
    over_limit: AbstractSet[str]
    waiting_users: AbstractSet[str]
    idle_since: Dict[str, int]


def allocate(view: View, needs: Needs, memory: Memory, config: Config, now: int) -> Allocation:
    """Work out which tags the jobs and the vnodes are to have."""
    actual = view.tagging
    waiting_jobs = [needs.decisions[job.id] for job in view.our_jobs if job.alterable and job.id in needs.decisions]
    turns = take_turns(waiting_jobs, needs.ahead, config.limits, view.load, now)
    allocator = Allocator(actual.tags, needs.ahead)
    sharing = _Sharing(allocator, needs)
    sharing.serve_all([job for job in view.our_jobs if job.alterable or job.is_reservation], turns.now)
    allocator.write_ahead()
    idle_since = _idle_since(view, memory, now)
    withheld = {planned.chunk.get(TAG_KEY) for each in turns.later for planned in each.record.present}
    unused = {tag for tag in actual.tags if tag not in allocator.tags and tag not in withheld}
    allocator.keep(_used_last(unused, idle_since, now - config.retire_after))
    for decision in turns.later:
        sharing.withhold(decision)

    used_groups = {name for job in view.our_jobs for name in parse_place(job.resources.get("place", "")).groups}
    wanted_groups = [each.desired.wants for each in needs.decisions.values() if each.desired.wants]
    usable = [group for group in dict.fromkeys(wanted_groups) if values_of(group, view.cluster)]
    derived = share_out(memory.derived, used_groups, usable)
    groups = {name: values_of(group, view.cluster) or {} for name, group in derived.items()}

    wanted = Tagging(allocator.tags, groups, derived)
    changing = {tag for tag in {*actual.tags, *wanted.tags} if actual.tags.get(tag, 0) != wanted.tags.get(tag, 0)}
    # A tag that is about to change is offered on no vnode, which also keeps its name from being given to a new job.
    offered = {tag: NO_VNODES if tag in changing else vnodes for tag, vnodes in actual.tags.items()}
    coming = changing & wanted.tags.keys()
    waiting = {needs.decisions[name].record.job.owner for name, tags in sharing.tags.items() if coming & set(tags)}
    return Allocation(
        wanted=wanted,
        offered=Tagging(offered, derived=written(derived, actual, view.cluster)),
        tags=sharing.tags,
        over_limit={each.record.job.id for each in turns.later},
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
    """Gives the decided jobs their `tags`. What cannot be altered comes first, and then each job that has its turn."""

    def __init__(self, allocator: Allocator, needs: Needs) -> None:
        self._allocator = allocator
        self._needs = needs
        self.tags: Dict[str, Tags] = {}

    def serve_all(self, jobs: Sequence[Job], waiting: Sequence[Decision]) -> None:
        """Of all the `jobs`, those that are `waiting` have their turn, in this order."""
        decided = [self._needs.decisions[job.id] for job in jobs if job.id in self._needs.decisions]
        for decision in decided:
            if decision.record.is_reservation or decision.record.job.id in self._needs.unalterable:
                self._insist(decision, only_if_unsafe=decision.record.is_reservation)
        for job in jobs:
            if job.id not in self._needs.decisions:
                self._allocator.keep(filter(self._allocator.is_written, tags_in(job.resources.get("select", ""))))

        # Those whose tags will do go first, so that no other job moves a tag away from them.
        settled = {each.record.job.id for each in waiting if self._is_settled(each)}
        for decision in waiting:
            if decision.record.job.id in settled:
                self._serve(decision)
        for decision in decided:
            if decision.record.is_reservation:
                self._insist(decision, only_if_unsafe=False)
        for decision in waiting:
            if decision.record.job.id not in settled:
                self._serve(decision)

    def withhold(self, decision: Decision) -> None:
        """For a job that has to wait for its turn."""
        tags = map(self._allocator.withhold, decision.desired.chunks, _present_tags(decision))
        self.tags[decision.record.job.id] = list(tags)

    def _is_settled(self, decision: Decision) -> bool:
        return all(map(self._allocator.is_right, decision.desired.chunks, _present_tags(decision)))

    def _serve(self, decision: Decision) -> None:
        tags = map(self._allocator.give, decision.desired.chunks, _present_tags(decision))
        self.tags[decision.record.job.id] = list(tags)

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
