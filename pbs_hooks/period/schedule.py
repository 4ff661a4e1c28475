"""The child of the periodic hook. It runs a whole period at each interval, and a short one whenever it is woken."""

import math
import time
from typing import Any, Optional, Set

from pbs_hooks.config import Config
from pbs_hooks.server.ifl import Connection
from pbs_hooks.state import files
from pbs_hooks.state.records import LastPeriod, Records

from .period import Period, Surroundings
from .reviews import describe

# A hook wakes us before the server has taken in the job, so we look once more.
_SECOND_LOOK_SECONDS = 0.5
# The server is left alone between periods for as long as the last one took, up to this.
_LONGEST_REST_SECONDS = 1.0


class Schedule:
    def __init__(self, surroundings: Surroundings, ifl: Any) -> None:
        self._surroundings = surroundings
        self._state = surroundings.state
        self._ifl = ifl
        self._interval = (surroundings.config or Config()).period
        self._connection: Optional[Connection] = None
        self._period: Optional[Period] = None
        self._whole_at = 0.0
        self._short_at = math.inf
        self._rest_until = 0.0
        self._snapshot: Optional[files.Identity] = None
        self._logged: Set[str] = set()

    def keep(self) -> None:
        """Returns when the child's life is over. Whatever goes wrong, the next period starts afresh."""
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
            return
        is_woken = files.remove(self._state.wake_file)
        refused = self._state.take_refusals() if is_woken else set()
        is_snapshot_lost = files.identity(self._state.snapshot_file) != self._snapshot
        whole = began >= self._whole_at or is_snapshot_lost or bool(refused)
        whole |= self._state.take_wake_whole()
        if not (whole or is_woken or is_written or began >= self._short_at):
            return

        if self._period is None:
            self._connection = Connection(self._ifl)
            self._period = Period(self._surroundings, self._connection)
        more_at = self._period.run(whole, refused)

        ended = time.time()
        self._logged.clear()
        self._snapshot = files.identity(self._state.snapshot_file)
        self._short_at = more_at or math.inf
        if is_woken:
            self._short_at = min(self._short_at, began + _SECOND_LOOK_SECONDS)
        if whole:
            self._whole_at = ended + self._interval
            self._state.note_failure("")
            Records(self._state).note_period(LastPeriod(ended, ended - began))
        if not is_written:
            self._rest_until = ended + min(ended - began, _LONGEST_REST_SECONDS)

    def _start_afresh(self, error: Exception) -> None:
        problem = describe(error)
        self._state.note_failure(problem)
        if problem not in self._logged:
            self._logged.add(problem)
            self._surroundings.log(f"the period has failed: {problem}")
        if self._connection:
            self._connection.close()
        self._connection = None
        self._period = None
        self._whole_at = 0.0
        self._rest_until = time.time() + self._interval
