"""The stand-in's clock: the real one, and all the waiting that has been skipped."""

import time

real_sleep = time.sleep
_real_time = time.time
_real_monotonic = time.monotonic


class Clock:
    """A clock that a test can move forward."""

    def __init__(self) -> None:
        self._skipped = 0.0

    def now(self) -> float:
        return _real_time() + self._skipped

    def monotonic(self) -> float:
        return _real_monotonic() + self._skipped

    def skip(self, seconds: float) -> None:
        self._skipped += seconds
