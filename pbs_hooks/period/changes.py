"""Following an admin's changes, of which `hook/management.py` leaves a note. Until they are read, the note stays."""

import time
from typing import Dict

from pbs_hooks.server.ifl import Connection
from pbs_hooks.state.folder import State

# Periods that changes ask for take at most this share of the time, once the credit is used up.
_SHARE = 0.2
_CREDIT_SECONDS = 10
# A new vnode gets its resources from its MoM, and no hook is told when they come. So we ask, for this long.
_SECONDS_FOR_A_MOM = 90
_SECONDS_BETWEEN_ASKING = 0.5


class Changes:
    """Says when a change asks for a whole period, and takes the note away once that has run."""

    def __init__(self, state: State, connection: Connection) -> None:
        self._state = state
        self._connection = connection
        self._paid_at = 0.0
        self._is_reading_one = False
        self._awaited_until: Dict[str, float] = {}
        self._ask_at = 0.0

    def is_period_due(self, now: float) -> bool:
        """Whether there is a change to read, and the server has had its rest."""
        return now >= self._paid_at - _CREDIT_SECONDS and (self._state.has_unread_change() or self._is_wait_over(now))

    def begin_reading(self, now: float) -> bool:
        """Call this before a whole period. It says whether that follows a change."""
        created = self._state.begin_reading_changes()
        self._awaited_until.update(dict.fromkeys(created, now + _SECONDS_FOR_A_MOM))
        self._is_reading_one = self._state.is_outdated()
        return self._is_reading_one

    def end_reading(self, began: float) -> None:
        """Call this after a whole period that has gone well."""
        if self._is_reading_one:
            self._paid_at = max(self._paid_at, began) + (time.time() - began) / _SHARE
        if not self._awaited_until:
            self._state.end_reading_changes()

    def _is_wait_over(self, now: float) -> bool:
        """Whether the MoM of a new vnode has reported, or has had its time."""
        if not self._awaited_until or now < self._ask_at:
            return False
        self._ask_at = now + _SECONDS_BETWEEN_ASKING
        self._connection.open()
        awaited = len(self._awaited_until)
        for name, until in list(self._awaited_until.items()):
            if now < until and "state-unknown" in self._connection.vnodes(name).get(name, {}).get("state", ""):
                break
            del self._awaited_until[name]
        return len(self._awaited_until) < awaited
