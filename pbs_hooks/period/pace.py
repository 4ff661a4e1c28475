"""Keeping the time for which we make the server stand still to a small share.

Each write to vnodes, and each alteration that a hook rejects, makes released PBS save every vnode.
"""

from typing import AbstractSet, Set

_SHARE = 0.1
# What may be used ahead of that share, so that a few new filters in a row are all served at once.
_CREDIT_SECONDS = 3.0
_CREDIT_SAVES = 1.5
# And more for a user who has not been served lately, so that one user's flood does not keep others waiting.
_NEWCOMER_SAVES = 2
# For writes that no job waits for.
_SHARE_OF_UPKEEP = 0.02


class Pace:
    def __init__(self) -> None:
        self._paid_at = 0.0
        self._last_at = 0.0
        self._last_stall = 0.0
        self._served: Set[str] = set()

    def spend(self, stall: float, users: AbstractSet[str], now: float) -> None:
        if not self._owed(now):
            self._served.clear()
        self._served.update(users)
        self._paid_at = max(self._paid_at, now - stall) + stall / _SHARE
        self._last_at = now
        self._last_stall = stall

    def next_time(self, users: AbstractSet[str]) -> float:
        """When the server may next be made to save for these users, or with none, for upkeep."""
        if not users:
            return max(self._paid_at, self._last_at + self._last_stall / _SHARE_OF_UPKEEP)
        credit = max(_CREDIT_SECONDS, _CREDIT_SAVES * self._last_stall)
        if users - self._served:
            credit += _NEWCOMER_SAVES * self._last_stall
        return self._paid_at - credit / _SHARE

    def _owed(self, now: float) -> bool:
        return now < self._paid_at
