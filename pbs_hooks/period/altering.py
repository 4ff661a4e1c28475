"""Making the alterations, so that those which fail keep no other back."""

import time
from typing import Dict, List, Sequence, Set

import attr

from nodefilter.errors import Error
from pbs_hooks.job.job import Job
from pbs_hooks.server.ifl import Connection

from .alterations import Alteration
from .fairness import in_turns
from .pace import Pace

CANNOT_ALTER = "the job cannot be altered: "

# What is left over is done in the next period, which then comes soon.
_SECONDS = 0.5
_FIRST_RETRY_SECONDS = 15
_MOST_DOUBLINGS = 7


@attr.frozen
class _Failure:
    job: Job
    message: str
    count: int
    retry_at: float


@attr.frozen
class Altered:
    """The alterations that were `made`, and whether others are `left` for lack of time."""

    made: List[Alteration]
    left: bool


class Alterer:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._failures: Dict[str, _Failure] = {}

    def forget_failures(self, jobs: Sequence[Job]) -> None:
        """Most failures only mean that the job had started, gone or changed. Those that are left were refusals."""
        unchanged = {job.id: job.digest for job in jobs if job.id in self._failures and job.alterable}
        self._failures = {name: each for name, each in self._failures.items() if unchanged.get(name) == each.job.digest}

    @property
    def problems(self) -> Dict[str, str]:
        return {name: CANNOT_ALTER + each.message for name, each in self._failures.items()}

    @property
    def refused_users(self) -> Set[str]:
        return {each.job.owner for each in self._failures.values()}

    def alter(self, alterations: Sequence[Alteration], connection: Connection) -> Altered:
        due = [each for each in alterations if each.is_urgent or self._retry_at(each.job) <= time.time()]
        due.sort(key=lambda each: (not each.is_urgent, each.job.id in self._failures, each.is_only_a_comment))
        made = []
        tried = 0
        for alteration in in_turns(due, lambda each: each.job.owner, _SECONDS):
            tried += 1
            may_try = alteration.is_urgent or self._may_try(alteration.job)
            if may_try and self._try(alteration, connection):
                made.append(alteration)
        return Altered(made, left=tried < len(due))

    def _retry_at(self, job: Job) -> float:
        failure = self._failures.get(job.id)
        return failure.retry_at if failure else 0

    def _may_try(self, job: Job) -> bool:
        """A hook that has refused one of a user's jobs may refuse all, and each refusal stalls the server."""
        if not any(each.job.owner == job.owner for each in self._failures.values()):
            return True
        return self._pace.next_time({job.owner}) <= time.time()

    def _try(self, alteration: Alteration, connection: Connection) -> bool:
        job = alteration.job
        earlier = self._failures.pop(job.id, None)
        began = time.monotonic()
        try:
            connection.alter_job(job.id, alteration.attributes)
        except Error as error:
            self._pace.spend(time.monotonic() - began, {job.owner}, time.time())
            count = earlier.count + 1 if earlier else 0
            retry_at = time.time() + _FIRST_RETRY_SECONDS * 2 ** min(count, _MOST_DOUBLINGS)
            self._failures[job.id] = _Failure(job, str(error), count, retry_at)
            return False
        return True
