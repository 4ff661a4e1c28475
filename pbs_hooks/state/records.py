"""What has happened lately, for `status` and the trail. Failing to keep it stops nothing."""

import contextlib
import json
from typing import List, Optional

import attr

from nodefilter.errors import Error, excerpt

from .files import DAMAGE
from .folder import State

_PERIOD = "last_period"
_REFUSALS = "refusals"
_LOGGED = "logged"
_MOST_REFUSALS = 10


@attr.frozen
class LastPeriod:
    """When the last whole period that went well has ended, and how long it took."""

    ended: float
    seconds: float


@attr.frozen
class Refusal:
    """A start that the guard has refused."""

    time: int
    job: str
    reason: str


@attr.frozen
class Refusals:
    """The latest of the guard's refusals. `total` counts all since the state folder was made."""

    total: int = 0
    latest: List[Refusal] = attr.Factory(list)


@attr.frozen
class Logged:
    """The numbers of the jobs that the period has logged as compiled: all `up_to` one, and some `later` ones."""

    up_to: int = -1
    later: List[int] = attr.Factory(list)

    def __contains__(self, number: int) -> bool:
        return number <= self.up_to or number in self.later


@attr.frozen
class Records:
    """The records of recent events in the state folder. One that is missing or damaged reads as empty."""

    state: State

    def last_period(self) -> Optional[LastPeriod]:
        try:
            return LastPeriod(*map(float, json.loads(self.state.read(_PERIOD))))
        except DAMAGE:
            return None

    def note_period(self, period: LastPeriod) -> None:
        self._keep(_PERIOD, attr.astuple(period))

    def refusals(self) -> Refusals:
        try:
            total, latest = json.loads(self.state.read(_REFUSALS))
            return Refusals(int(total), [Refusal(*each) for each in latest])
        except DAMAGE:
            return Refusals()

    def count_refusal(self, refusal: Refusal) -> None:
        before = self.refusals()
        latest = [attr.evolve(refusal, reason=excerpt(refusal.reason, 300)), *before.latest][:_MOST_REFUSALS]
        self._keep(_REFUSALS, attr.astuple(Refusals(before.total + 1, latest)))

    def logged(self) -> Logged:
        try:
            up_to, later = json.loads(self.state.read(_LOGGED))
            return Logged(int(up_to), list(later))
        except DAMAGE:
            return Logged()

    def note_logged(self, logged: Logged) -> None:
        self._keep(_LOGGED, attr.astuple(logged))

    def _keep(self, name: str, data: object) -> None:
        with contextlib.suppress(Error):
            self.state.update(name, json.dumps(data))
