"""Ending the cycle of a scheduler that tries, again and again, an array which was deleted or held during that cycle.

OpenPBS does so whenever the server has a runjob hook, and so also for a plain array. It would start no other job until
`sched_cycle_length` is over. No hook fires meanwhile, and only the scheduler's log shows it.
"""

import contextlib
import os
import re
import signal
from pathlib import Path
from typing import Iterator, Optional

from pbs_hooks.server.qmgr import Objects

_TAIL_BYTES = 4096
_LEAST_FAILURES = 10
# PBS's numbers for an unknown job, and for one in the wrong state.
_FAILURE = re.compile(r";Job;([0-9]+\[\][^;]*);Failed to run: .*\((?:15001|15018)\)$")


def end_spinning(schedulers: Objects, home: Path) -> Iterator[str]:
    """Gives the array for each scheduler on this host that it has told to leave its cycle."""
    for attributes in schedulers.values():
        with contextlib.suppress(OSError, ValueError):
            array = spun_on(_tail(home / attributes.get("sched_log", "sched_logs")))
            if array is None:
                continue
            process = int((home / attributes.get("sched_priv", "sched_priv") / "sched.lock").read_text())
            if Path(f"/proc/{process}/comm").read_text() == "pbs_sched\n":
                # It takes that for a lost connection, leaves the cycle, and connects again.
                os.kill(process, signal.SIGPIPE)
                yield array


def spun_on(tail: str) -> Optional[str]:
    """The array, if the end of a scheduler's log is about nothing else. The first and last lines may be cut."""
    lines = [line for line in tail.splitlines()[1:-1] if not line.endswith(";Considering job to run")]
    failures = [found.group(1) for found in map(_FAILURE.search, lines) if found]
    is_spinning = len(failures) == len(lines) >= _LEAST_FAILURES and len(set(failures)) == 1
    return failures[0] if is_spinning else None


def _tail(folder: Path) -> str:
    """Each log is named after its day."""
    path = folder / max(filter(str.isdigit, os.listdir(str(folder))))
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read(_TAIL_BYTES).decode(errors="replace")
