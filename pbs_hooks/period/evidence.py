"""Noticing that a job has not started where we expected it to, so that it gets its other choices."""

import re
from typing import Container, Dict, Hashable, Set, Tuple

import attr

from pbs_hooks.job.decide import Desired
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import Record
from placement.planner.chunks import binding_key
from placement.request.terms import tags_in

# The scheduler's comment says nothing of a select or a tag that is newer than this.
SECONDS_FOR_A_CYCLE = 2
# Other vnodes are no help against any other reason, such as a queue that is not started.
_NO_ROOM = re.compile(
    "Insufficient amount of resource|Not enough (free|total) nodes|conflict with reservation or top job|Placement set"
    "|No available"
)
_LIMITED = "limit on resource"
_INTERVALS_TO_START = 2
# Then every choice is open again.
_INTERVALS_REMEMBERED = 20


def has_no_room(job: Job) -> bool:
    """Say whether the scheduler's comment on a job blames a lack of room on the vnodes."""
    return bool(_NO_ROOM.search(job.comment))


class Evidence:
    """Remembers from period to period the bindings on which each job has failed to start."""

    def __init__(self, interval: int) -> None:
        self._interval = interval
        # Since when each tag has been on the vnodes.
        self._written_at: Dict[str, int] = {}
        # For each job, its binding and since when that has seemed able to start.
        self._startable: Dict[str, Tuple[Hashable, int]] = {}
        # For each job, when the first of its bindings failed, and all that have.
        self._tried: Dict[str, Tuple[int, Set[Tuple[int, Hashable]]]] = {}

    def see_tags(self, tags: Set[str], now: int) -> None:
        """Note which tags are on the vnodes now, and for each since when it has been."""
        self._written_at = {tag: self._written_at.get(tag, now) for tag in tags}

    def keep_only(self, jobs: Container[str]) -> None:
        """Forget all jobs but those with these ids."""
        self._startable = {name: each for name, each in self._startable.items() if name in jobs}
        self._tried = {name: each for name, each in self._tried.items() if name in jobs}

    def is_passed_over(self, job: Job, now: int) -> bool:
        """Say whether the scheduler has found no room for the job, although its tags were there."""
        if not job.is_eligible or not has_no_room(job):
            return False
        times = (self._written_at.get(tag, now) for tag in tags_in(job.resources.get("select", "")))
        return now - max(times, default=0) >= SECONDS_FOR_A_CYCLE

    def added_to(self, record: Record, now: int) -> Record:
        """Return the record with what we have seen: whether the job is passed over, and the bindings tried in vain.

        Those are forgotten some intervals after the first of them failed.
        """
        name = record.job.id
        if name in self._tried and now - self._tried[name][0] > _INTERVALS_REMEMBERED * self._interval:
            del self._tried[name]
        is_passed_over = self.is_passed_over(record.job, now) and now - record.plan.since >= SECONDS_FOR_A_CYCLE
        tried = frozenset(self._tried[name][1] if name in self._tried else ())
        return attr.evolve(record, is_passed_over=is_passed_over, tried=tried)

    def weigh(self, record: Record, desired: Desired, now: int) -> None:
        """Note that a binding has failed: it keeps seeming able to start, or is given up for lack of room."""
        name = record.job.id
        binding = (record.alternative, binding_key(record.present))
        earlier, since = self._startable.pop(name, (None, now))
        is_kept_back = record.is_passed_over or (record.job.is_eligible and _LIMITED in record.job.comment)
        if record.is_passed_over and record.is_bound and desired.is_open:
            self._tried.setdefault(name, (now, set()))[1].add(binding)
        elif is_kept_back and desired.plan.startable and not desired.reason:
            since = since if earlier == binding else now
            self._startable[name] = (binding, since)
            if now - since >= _INTERVALS_TO_START * self._interval:
                self._tried.setdefault(name, (now, set()))[1].add(binding)
