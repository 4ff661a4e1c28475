"""A small event loop: it waits for files, children, signals and timers, and calls back."""

import os
import select
import time
from typing import Callable, Dict, List, Sequence, Tuple

from .system import signal

Callback = Callable[[], None]


class Loop:
    """The one loop of a process. It takes over SIGCHLD, and reaps the children that it is told of."""

    def __init__(self) -> None:
        self._poll = select.poll()
        self._readers: Dict[int, Callback] = {}
        self._writers: Dict[int, Callback] = {}
        self._timers: List[Tuple[float, Callback]] = []
        self._children: Dict[int, Callable[[int], None]] = {}
        self._signal_handlers: Dict[int, Callable[[int], None]] = {}
        self._caught: List[int] = []
        self._may_be_interrupted = False
        woken, waking = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(waking)
        signal.signal(signal.SIGCHLD, lambda _number, _frame: None)
        self.when_readable(woken, lambda: self._wake(woken))

    def when_readable(self, file: int, callback: Callback) -> None:
        """The callback also comes at the file's end."""
        self._readers[file] = callback
        self._update(file)

    def when_writable(self, file: int, callback: Callback) -> None:
        self._writers[file] = callback
        self._update(file)

    def stop_reading(self, file: int) -> None:
        if self._readers.pop(file, None):
            self._update(file)

    def stop_writing(self, file: int) -> None:
        if self._writers.pop(file, None):
            self._update(file)

    def close(self, file: int) -> None:
        self.stop_reading(file)
        self.stop_writing(file)
        os.close(file)

    def _update(self, file: int) -> None:
        events = select.POLLIN * (file in self._readers) | select.POLLOUT * (file in self._writers)
        if events:
            self._poll.register(file, events)
        else:
            self._poll.unregister(file)

    def after(self, seconds: float, callback: Callback) -> None:
        self._timers.append((time.monotonic() + seconds, callback))

    def when_ended(self, child: int, callback: Callable[[int], None]) -> None:
        """The callback gets the status that `waitpid` gives."""
        self._children[child] = callback

    def children(self) -> List[int]:
        return list(self._children)

    def when_signalled(self, numbers: Sequence[int], callback: Callable[[int], None]) -> None:
        for number in numbers:
            self._signal_handlers[number] = callback
            signal.signal(number, self._catch)

    def _catch(self, number: int, _frame: object) -> None:
        self._caught.append(number)
        if self._may_be_interrupted:
            self._handle_signals()

    def _handle_signals(self) -> None:
        could_be_interrupted, self._may_be_interrupted = self._may_be_interrupted, False
        while self._caught:
            number = self._caught.pop(0)
            self._signal_handlers[number](number)
        self._may_be_interrupted = could_be_interrupted

    def block_in(self, work: Callback) -> None:
        """Do something that may wait for long, such as writing to a full pipe. Signals are handled meanwhile."""
        self._may_be_interrupted = True
        try:
            work()
        finally:
            self._may_be_interrupted = False

    def _wake(self, woken: int) -> None:
        os.read(woken, 4096)
        self._handle_signals()
        self.reap()

    def reap(self) -> None:
        """Call back for each child that has ended."""
        while self._children:
            child, status = os.waitpid(-1, os.WNOHANG)
            if not child:
                return
            # A shell that has become this command may have left it children of its own.
            if child in self._children:
                self._children.pop(child)(status)

    def run_until(self, is_done: Callable[[], bool]) -> None:
        self.reap()
        while not is_done():
            soonest = min((moment for moment, _ in self._timers), default=None)
            milliseconds = None if soonest is None else max(0.0, soonest - time.monotonic()) * 1000
            for file, events in self._poll.poll(milliseconds):
                if events & ~select.POLLOUT and file in self._readers:
                    self._readers[file]()
                if events & ~select.POLLIN and file in self._writers:
                    self._writers[file]()
            if soonest is not None:
                self._fire_timers()

    def _fire_timers(self) -> None:
        now = time.monotonic()
        due = [callback for moment, callback in self._timers if moment <= now]
        self._timers = [timer for timer in self._timers if timer[0] > now]
        for callback in due:
            callback()
