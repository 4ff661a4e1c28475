"""One period at a time, and none after uninstall."""

import contextlib
import fcntl
import os
from pathlib import Path
from typing import Callable, Iterator

from .lifetime import HOOKS_FOLDER, Lifetime


@contextlib.contextmanager
def turn(home: Path, lifetime: Lifetime) -> Iterator[bool]:
    """Waits for an earlier child to leave. Says whether this one may then run."""
    with _opened(home) as folder:
        while not _try_lock(folder) and lifetime.pause():
            pass
        yield not lifetime.is_over()


def await_period(home: Path, pause: Callable[[], None]) -> None:
    """Returns when no period is under way. It calls `pause` between its tries."""
    with _opened(home) as folder:
        while not _try_lock(folder):
            pause()


def is_child_running(home: Path) -> bool:
    """Whether the periodic hook has a child, which holds the lock for as long as it lives."""
    with _opened(home) as folder:
        return not _try_lock(folder)


def _try_lock(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def _opened(home: Path) -> Iterator[int]:
    # The lock is on PBS's own folder, since ours may be deleted at any moment.
    folder = os.open(str(home / HOOKS_FOLDER), os.O_RDONLY)
    try:
        yield folder
    finally:
        os.close(folder)
