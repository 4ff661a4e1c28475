"""One period at a time, and none after uninstall.

PBS leaves a periodic hook's child running when the hook is imported again or deleted, or when the server dies.
"""

import contextlib
import fcntl
import os
from pathlib import Path
from typing import Iterator

from pbs_hooks.names import HOOKS_FOLDER


@contextlib.contextmanager
def turn(home: Path, hook: str) -> Iterator[bool]:
    """Whether a period of this hook may run. It does not wait, since its view of the jobs would grow old."""
    with _opened(home) as folder:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        except BlockingIOError:
            is_free = False
        yield is_free and (home / HOOKS_FOLDER / f"{hook}.PY").exists()


def await_period(home: Path) -> None:
    """Returns when no period is under way."""
    with _opened(home) as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)


@contextlib.contextmanager
def _opened(home: Path) -> Iterator[int]:
    # The lock is on PBS's own folder, since ours may be deleted at any moment.
    folder = os.open(str(home / HOOKS_FOLDER), os.O_RDONLY)
    try:
        yield folder
    finally:
        os.close(folder)
