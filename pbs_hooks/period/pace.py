"""Keeping the time for which we make the server stand still to a small share.

Each write to vnodes, and each alteration that a hook rejects, makes released PBS save every vnode. A save is paid off
after ten times its length, and only so much may be owed.
"""

from typing import AbstractSet, Dict

_SHARE = 0.1
# What may be owed, so that a few new filters in a row are all served at once.
_CREDIT_SECONDS = 3.0
_CREDIT_SAVES = 1.5
# And more for a user who owes little, so that one user's flood does not keep others waiting.
_MORE_SAVES = 3
# For writes that no job waits for.
_SHARE_OF_UPKEEP = 0.02


class Pace:
    """An account of the time for which we have made the server stand still, in all and for each user."""

    def __init__(self) -> None:
        self._paid_at = 0.0
        self._paid_at_by_user: Dict[str, float] = {}
        self._last_at = 0.0
        self._last_stall = 0.0
        self._is_hurried = False

    def hurry(self) -> None:
        """Let the next write come as soon as if a job waited for it. That is for after an admin's change."""
        self._is_hurried = True

    def spend(self, stall: float, users: AbstractSet[str], now: float) -> None:
        """Note that the server has stood still for `stall` seconds, for the sake of these users."""

        def paid_at(before: float) -> float:
            return max(before, now - stall) + stall / _SHARE

        self._paid_at = paid_at(self._paid_at)
        for user in users:
            self._paid_at_by_user[user] = paid_at(self._paid_at_by_user.get(user, 0))
        self._is_hurried = False
        self._last_at = now
        self._last_stall = stall

    def next_time(self, users: AbstractSet[str]) -> float:
        """When the server may next be made to save for these users, or with none, for upkeep."""
        if not users and not self._is_hurried:
            return max(self._paid_at, self._last_at + self._last_stall / _SHARE_OF_UPKEEP)
        credit = max(_CREDIT_SECONDS, _CREDIT_SAVES * self._last_stall) / _SHARE
        more = _MORE_SAVES * self._last_stall / _SHARE
        least_owing = min(self._paid_at_by_user.get(user, 0) for user in users) if users else self._paid_at
        for_one_who_owes_little = max(least_owing - credit, self._paid_at - credit - more)
        return min(self._paid_at - credit, for_one_who_owes_little)
