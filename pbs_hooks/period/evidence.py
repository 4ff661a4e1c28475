"""Noticing that a job has not started where we expected it to, so that it tries its next choice."""

import re
from typing import Container, Dict, Hashable, Optional, Set, Tuple

from pbs_hooks.job.alternatives import Tried
from pbs_hooks.job.forecast import STARTING_PERIODS
from pbs_hooks.job.job import Job
from placement.planner.chunks import binding_key
from placement.planner.plan import Plan

_NO_ROOM = re.compile("Insufficient amount of resource|Not enough (free|total) nodes")
# Another binding is no help against any other reason, such as a queue that is not started.
_OTHER_VNODES_MAY_HELP = re.compile("conflict with reservation or top job|Placement set|limit on resource|No available")
# Then every choice is open again.
_PERIODS_REMEMBERED = 20


def has_no_room(job: Job) -> bool:
    """Going by the scheduler's comment."""
    return bool(_NO_ROOM.search(job.comment))


class Evidence:
    def __init__(self, period: int) -> None:
        self._period = period
        # For each job, its digest and since when it has seemed able to start.
        self._startable: Dict[str, Tuple[str, int]] = {}
        # For each job, when the first of its bindings failed, and all that have.
        self._tried: Dict[str, Tuple[int, Set[Tuple[int, Hashable]]]] = {}

    def keep_only(self, jobs: Container[str]) -> None:
        self._startable = {name: each for name, each in self._startable.items() if name in jobs}
        self._tried = {name: each for name, each in self._tried.items() if name in jobs}

    def weigh(self, job: Job, current: Optional[Plan], now: int) -> Tried:
        """Gives the bindings on which the job has lately failed to start."""
        if job.id in self._tried and now - self._tried[job.id][0] > _PERIODS_REMEMBERED * self._period:
            del self._tried[job.id]
        is_passed_over = job.is_eligible and (has_no_room(job) or _OTHER_VNODES_MAY_HELP.search(job.comment))
        digest, since = self._startable.pop(job.id, ("", now))
        if current and current.startable and is_passed_over:
            since = since if digest == job.digest else now
            self._startable[job.id] = (job.digest, since)
            if now - since >= STARTING_PERIODS * self._period:
                _, failed = self._tried.setdefault(job.id, (now, set()))
                failed.add(_key(current))
        return self._tried[job.id][1] if job.id in self._tried else frozenset()

    def has_failed(self, job: Job, current: Plan) -> bool:
        return current.startable and job.id in self._tried and _key(current) in self._tried[job.id][1]


def _key(current: Plan) -> Tuple[int, Hashable]:
    return current.alternative, binding_key(current.planned_chunks)
