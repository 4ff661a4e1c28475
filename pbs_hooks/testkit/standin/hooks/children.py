"""The child in which PBS runs a periodic hook. Here it is a thread, which runs only while the test's own waits for it.

So a hook that sleeps lets the test go on, and wakes when the stand-in's clock says so.
"""

import threading
import time
from typing import Any, Callable, ContextManager, Optional


class Ended(BaseException):
    """The child has called `os._exit`, or has been killed."""


class Child(threading.Thread):
    """`surroundings` is entered for each stretch that the child runs."""

    def __init__(self, work: Callable[[], None], surroundings: Callable[[], ContextManager[Any]]) -> None:
        super().__init__(daemon=True)
        self._work = work
        self._surroundings = surroundings
        self._its_turn = threading.Semaphore(0)
        self._our_turn = threading.Semaphore(0)
        self._wakes_at = 0.0
        self._is_killed = False
        self._failure: Optional[BaseException] = None
        self.has_ended = False
        self.start()

    def run(self) -> None:
        self._its_turn.acquire()
        try:
            self._work()
        except Ended:
            pass
        except BaseException as failure:
            self._failure = failure
        self.has_ended = True
        self._our_turn.release()

    def go_on(self) -> None:
        """Until it sleeps or ends, if its sleep is over."""
        if self.has_ended or time.time() < self._wakes_at:
            return
        with self._surroundings():
            self._its_turn.release()
            self._our_turn.acquire()
        if self._failure:
            raise self._failure

    def kill(self) -> None:
        self._is_killed = True
        self._wakes_at = 0
        self.go_on()

    def sleep(self, seconds: float) -> None:
        if not self._is_killed:
            self._wakes_at = time.time() + seconds
            self._our_turn.release()
            self._its_turn.acquire()
        if self._is_killed:
            raise Ended
