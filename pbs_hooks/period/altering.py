"""Making the alterations, so that those which fail keep no other back."""

import time
from typing import Dict, List, Sequence

import attr

from nodefilter.errors import Error
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import digest
from pbs_hooks.names import PLAN_KEY
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.ifl import Connection
from pbs_hooks.state.folder import State

from .alterations import Alteration, Sort
from .fairness import in_turns
from .pace import Pace

CANNOT_ALTER = "the job cannot be altered: "

# What is left over is done in the next period, which then comes soon.
_SECONDS = 0.5
_FIRST_RETRY_SECONDS = 15
_MOST_DOUBLINGS = 7


@attr.frozen
class _Failure:
    alteration: Alteration
    message: str
    count: int
    retry_at: float


@attr.frozen
class Altered:
    """The alterations that were `made`, and whether others are `left` for lack of time."""

    made: List[Alteration]
    left: bool


class Alterer:
    """Alters jobs for the period. It remembers what has failed, and waits longer before each new try."""

    def __init__(self, pace: Pace, commands: Commands, state: State) -> None:
        self._pace = pace
        self._commands = commands
        self._state = state
        self._failures: Dict[str, _Failure] = {}

    def forget_failures(self, jobs: Sequence[Job]) -> None:
        """Forget each failure whose job has since started, gone or changed. Those that are left were refusals."""
        unchanged = {job.id: digest(job) for job in jobs if job.id in self._failures and job.alterable}
        self._failures = {
            name: each for name, each in self._failures.items() if unchanged.get(name) == digest(each.alteration.job)
        }

    def refusals(self, as_owner: bool) -> Dict[str, str]:
        """Return PBS's answer for each job whose alteration has failed, of those made as its owner or of the others."""
        failures = self._failures.items()
        return {name: each.message for name, each in failures if (each.alteration.sort is Sort.AS_OWNER) == as_owner}

    def alter(self, alterations: Sequence[Alteration], connection: Connection) -> Altered:
        """Make the alterations that are due, with their owners taking turns, until the time for that is up."""
        due = [each for each in alterations if self._retry_at(each) <= time.time()]
        due.sort(key=lambda each: (each.sort, each.job.id in self._failures))
        made = []
        tried = 0
        for alteration in in_turns(due, lambda each: each.job.owner, _SECONDS):
            tried += 1
            if self._may_try(alteration) and self._try(alteration, connection):
                made.append(alteration)
        return Altered(made, left=tried < len(due))

    def _retry_at(self, alteration: Alteration) -> float:
        """A hook that has refused one sort of alteration may well accept another."""
        failure = self._failures.get(alteration.job.id)
        return failure.retry_at if failure and failure.alteration.sort is alteration.sort else 0

    def _may_try(self, alteration: Alteration) -> bool:
        """A hook that has refused one of a user's jobs may refuse all, and each refusal stalls the server."""
        owner = alteration.job.owner
        has_failed = any(each.alteration.job.owner == owner for each in self._failures.values())
        return alteration.sort is Sort.AFTER_A_REFUSAL or not has_failed or self._pace.next_time({owner}) <= time.time()

    def _try(self, alteration: Alteration, connection: Connection) -> bool:
        job = alteration.job
        earlier = self._failures.pop(job.id, None)
        began = time.monotonic()
        try:
            self._make(alteration, connection)
        except Error as error:
            self._pace.spend(time.monotonic() - began, {job.owner}, time.time())
            count = earlier.count + 1 if earlier else 0
            retry_at = time.time() + _FIRST_RETRY_SECONDS * 2 ** min(count, _MOST_DOUBLINGS)
            self._failures[job.id] = _Failure(alteration, str(error), count, retry_at)
            return False
        return True

    def _make(self, alteration: Alteration, connection: Connection) -> None:
        job = alteration.job
        if alteration.sort is not Sort.AS_OWNER:
            resources = {f"Resource_List.{name}": text for name, text in alteration.stamped.items()}
            connection.alter_job(job.id, {**resources, **alteration.attributes})
            return
        # PBS checks no limit for root, and a site's hooks often exempt it. Without our hook, PBS refuses this qalter.
        self._state.leave_for_owner(job.id, alteration.stamped)
        self._commands.run("qalter", "-l", f"{PLAN_KEY}=pending", job.id, user=job.owner)
