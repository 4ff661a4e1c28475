"""The child of the periodic hook. It runs a whole period after each interval, and others when it is woken."""

import contextlib
import math
import time
from typing import Any, Optional, Set

from pbs_hooks.names import WAKE, WAKE_REVIEW, WAKE_WHOLE
from pbs_hooks.server.ifl import Connection
from pbs_hooks.state import files
from pbs_hooks.state.records import LastPeriod, Records

from .aside import put_refused_jobs_aside
from .changes import Changes
from .chores import Surroundings
from .decisions import describe
from .period import Extent, Period

# A hook wakes us before the server has taken in the job, and the scheduler is to have a go at it before a review.
_SECOND_LOOK_SECONDS = 0.4
# The server is left alone between periods for as long as the last one took, up to this.
_LONGEST_REST_SECONDS = 1.0
# Reviews take at most this share of the time.
_SHARE_OF_REVIEWS = 0.2
_LONGEST_REST_AFTER_A_FAILURE = 15


class Schedule:
    """The loop of the periodic hook's child, which decides when a period runs and how much it reads."""

    def __init__(self, surroundings: Surroundings, ifl: Any) -> None:
        self._surroundings = surroundings
        self._state = surroundings.state
        self._connection = Connection(ifl)
        self._changes = Changes(self._state, self._connection)
        self._period: Optional[Period] = None
        self._whole_at = 0.0
        self._more_at = math.inf
        self._review_at = math.inf
        self._no_review_until = 0.0
        self._rest_until = 0.0
        self._snapshot: Optional[files.Identity] = None
        self._logged: Set[str] = set()

    def keep(self) -> None:
        """Run periods until the child's life is over. Whatever goes wrong, the next period starts afresh."""
        self._state.tidy()
        going_on = True
        while going_on:
            try:
                self._run_if_due()
            except Exception as error:
                self._start_afresh(error)
            going_on = self._surroundings.pause()
        if self._period:
            self._period.writes.withdraw()

    def _run_if_due(self) -> None:
        began = time.time()
        is_written = self._period is not None and self._period.writes.is_taken()
        if began < self._rest_until and not is_written:
            if self._period is None and self._state.take(WAKE):
                self._put_refused_jobs_aside()
            return
        is_woken = self._state.take(WAKE)
        if self._state.take(WAKE_REVIEW):
            self._review_at = min(self._review_at, began + _SECOND_LOOK_SECONDS)
        extent = self._extent(began, is_urgent=is_woken or is_written)
        if extent is None:
            return

        self._connection.open()
        if self._period is None or self._is_snapshot_lost():
            self._period = Period(self._surroundings, self._connection)
        if extent is Extent.WHOLE and self._changes.begin_reading(began):
            self._period.note_admins_change()
        left = self._period.run(extent)
        if extent is Extent.WHOLE:
            self._changes.end_reading(began)

        ended = time.time()
        self._logged.clear()
        self._snapshot = files.identity(self._state.snapshot_file)
        self._more_at = min(left.more_at, began + _SECOND_LOOK_SECONDS if is_woken else math.inf)
        owed = self._review_at if self._review_at > began or extent is Extent.OUR_JOBS else math.inf
        self._review_at = min(owed, max(left.review_at, ended + _SECOND_LOOK_SECONDS))
        if extent is Extent.REVIEW:
            self._no_review_until = began + (ended - began) / _SHARE_OF_REVIEWS
        if left.was_whole:
            self._whole_at = ended + self._period.config.period
            self._state.note_failure("")
            Records(self._state).note_period(LastPeriod(ended, ended - began))
        self._whole_at = min(self._whole_at, left.whole_at)
        if not is_written:
            self._rest_until = ended + min(ended - began, _LONGEST_REST_SECONDS)

    def _extent(self, now: float, is_urgent: bool) -> Optional[Extent]:
        """Of the period that is due, if one is."""
        is_asked_for = self._state.take(WAKE_WHOLE) or self._changes.is_period_due(now)
        if is_asked_for or now >= self._whole_at or self._is_snapshot_lost():
            return Extent.WHOLE
        if not is_urgent and now >= max(self._review_at, self._no_review_until):
            return Extent.REVIEW
        return Extent.OUR_JOBS if is_urgent or now >= self._more_at else None

    def _is_snapshot_lost(self) -> bool:
        return files.identity(self._state.snapshot_file) != self._snapshot

    def _start_afresh(self, error: Exception) -> None:
        problem = describe(error)
        self._state.note_failure(problem)
        if problem not in self._logged:
            self._logged.add(problem)
            self._surroundings.log(f"the periodic hook has failed: {problem}")
        interval = self._period.config.period if self._period else math.inf
        self._connection.close()
        self._period = None
        self._whole_at = 0.0
        self._rest_until = time.time() + min(interval, _LONGEST_REST_AFTER_A_FAILURE)
        self._put_refused_jobs_aside()

    def _put_refused_jobs_aside(self) -> None:
        # The period's own failure has been logged, and this one most likely has the same cause.
        with contextlib.suppress(Exception):
            put_refused_jobs_aside(self._surroundings, self._connection)
