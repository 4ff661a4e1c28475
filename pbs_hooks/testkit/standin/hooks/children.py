"""The child in which PBS runs a periodic hook, or one at a job's end.

Here it is a thread, which runs only while the test's own waits for it.
So a hook that sleeps lets the test go on, and wakes when the stand-in's clock says so.
"""

import _signal  # type: ignore[import-not-found]
import math
import signal
import threading
import time
from typing import Any, Callable, ContextManager, Dict, Iterator, List, Optional

from ...errors import NotModelled
from .surroundings import Patch, patched


class Ended(BaseException):
    """The child has called `os._exit`, or has been killed."""


class Child(threading.Thread):
    """The process in which PBS would run a hook that may sleep.

    `surroundings` is entered for each stretch that the child runs.
    """

    def __init__(self, work: Callable[[], None], surroundings: Callable[[], ContextManager[Any]]) -> None:
        super().__init__(daemon=True)
        self._work = work
        self._surroundings = surroundings
        self._its_turn = threading.Semaphore(0)
        self._our_turn = threading.Semaphore(0)
        self._wakes_at = 0.0
        self._is_killed = False
        self._failure: Optional[BaseException] = None
        self._handlers: Dict[int, Any] = {}
        self._alarm_at = math.inf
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
        """Let the child run until it sleeps or ends. Do nothing if its sleep is not yet over."""
        if self.has_ended or time.time() < self._wakes_at:
            return
        with self._surroundings(), patched(self._signal_patches()):
            self._its_turn.release()
            self._our_turn.acquire()
        if self._failure:
            raise self._failure

    def steps(self) -> Iterator[None]:
        """Run the child to its end, and yield while it sleeps."""
        self.go_on()
        while not self.has_ended:
            yield
            self.go_on()

    def kill(self) -> None:
        self._is_killed = True
        self._wakes_at = 0
        self.go_on()

    def _signal_patches(self) -> List[Patch]:
        """Return the patches that replace `signal.signal` and `signal.alarm` while the child runs.

        A thread gets no signals. So a hook's own alarm is noted, and goes off only while the hook sleeps.
        """
        return [
            (_signal, "signal", self._set_handler),
            *((each, "alarm", self._set_alarm) for each in (signal, _signal)),
        ]

    def _set_handler(self, number: int, handler: Any) -> Any:
        before = self._handlers.get(number, _signal.SIG_DFL)
        self._handlers[number] = handler
        return before

    def _set_alarm(self, seconds: int) -> int:
        left = self._alarm_at - time.time()
        self._alarm_at = time.time() + seconds if seconds else math.inf
        return math.ceil(left) if 0 < left < math.inf else 0

    def sleep(self, seconds: float) -> None:
        end = time.time() + seconds
        if self._alarm_at <= end:
            self._sleep(self._alarm_at - time.time())
            self._alarm_at = math.inf
            handler = self._handlers.get(signal.SIGALRM)
            if not callable(handler):
                raise NotModelled("a signal.alarm without a handler")
            handler(signal.SIGALRM, None)
        self._sleep(end - time.time())

    def _sleep(self, seconds: float) -> None:
        if not self._is_killed:
            self._wakes_at = time.time() + seconds
            self._our_turn.release()
            self._its_turn.acquire()
        if self._is_killed:
            raise Ended


def unfinished(several: List[Iterator[None]]) -> List[Iterator[None]]:
    """Take one step of each of these generators, and return those that have not ended."""
    return [steps for steps in several if next(steps, steps) is not steps]
