"""Getting an array out of the scheduler's way after the guard has refused a subjob, in the two ways that no hook has.

- If the period does not make the array wait, because it is not running or a hook refuses that, a hold does. It passes
  no hook.
- A hook can end only the default scheduler's cycle. Any other would try the subjob for as long as a cycle may last,
  even once the array is held or deleted. A SIGPIPE makes it leave the cycle and connect to the server again.

The server would wait for itself if a hook ran a PBS command, so this file is also the program of a process of its own.
It uses nothing else of ours, since that may be what is broken.
"""

import os
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path
from typing import Any, Dict, Sequence, Tuple

# This hold is meant for a bad password on Windows. So nobody else has set it, and we may release it.
HOLD = "p"
SECONDS_FOR_THE_PERIOD = 3
_POLL_SECONDS = 0.5
_SECONDS_HELD = 60
_TRIES_TO_RELEASE = 60
_PLAN_KEY = "nf_plan"

# When the last process was started for each array and plan. A second scheduler tries a subjob again and again.
_started: Dict[Tuple[str, str], float] = {}


def start(pbs: Any, subjob: str, program: str, environment: Dict[str, str]) -> None:
    """In the server. `program` is the text of this file."""
    array = subjob.partition("[")[0] + "[]" + subjob.partition("]")[2]
    job = pbs.server().job(array)
    plan = _checksum(str(job.Resource_List[_PLAN_KEY] or ""))
    if time.time() < _started.get((array, plan), 0) + SECONDS_FOR_THE_PERIOD:
        return
    _started[array, plan] = time.time()
    folder = os.path.join(pbs.pbs_conf["PBS_EXEC"], "bin")
    command = [os.path.join(folder, "pbs_python"), "-c", program, folder, array, plan, str(job.queue)]
    quiet = subprocess.DEVNULL
    # The shell only leaves the command running, and reads nothing of it.
    detached = ["/bin/sh", "-c", '"$@" &', "sh", *command]
    subprocess.call(detached, stdin=quiet, stdout=quiet, stderr=quiet, env=environment, start_new_session=True)


def _checksum(plan: str) -> str:
    return str(zlib.crc32(plan.encode()))


def _attributes(listing: str) -> Dict[str, str]:
    """Of one object, as qstat -f or qmgr lists it."""
    pairs = (line.strip().partition(" = ") for line in listing.replace("\n\t", "").splitlines())
    return {key: value for key, _, value in pairs}


def _interrupt(lock: Path) -> bool:
    """Whether the scheduler that has this lock file runs here."""
    try:
        process = int(lock.read_text())
        if Path(f"/proc/{process}/comm").read_text() != "pbs_sched\n":
            return False
        os.kill(process, signal.SIGPIPE)
    except (OSError, ValueError):
        return False
    time.sleep(_POLL_SECONDS)
    return True


class _Array:
    """Each alteration by the period changes its `plan`."""

    def __init__(self, folder: str, name: str, plan: str, queue: str) -> None:
        self._folder = folder
        self._name = name
        self._plan = plan
        self._queue = queue

    def keep_aside(self) -> None:
        must_hold = self._stays(("Q", "B"), SECONDS_FOR_THE_PERIOD, _POLL_SECONDS)
        if must_hold:
            self._run("qhold", "-h", HOLD, self._name)
        has_ended_a_cycle = self._end_cycle()
        if must_hold or has_ended_a_cycle:
            self._start_cycles()
        if must_hold:
            self._stays(("H", "B"), _SECONDS_HELD, SECONDS_FOR_THE_PERIOD)
            self._release()
            self._start_cycles()

    def _stays(self, states: Sequence[str], seconds: float, pause: float) -> bool:
        """Whether it is in one of these states, and unaltered, for all that time."""
        until = time.time() + seconds
        while time.time() < until:
            time.sleep(pause)
            attributes = _attributes(self._run("qstat", "-f", self._name))
            plan = _checksum(attributes.get(f"Resource_List.{_PLAN_KEY}", ""))
            if plan != self._plan or attributes.get("job_state") not in states:
                return False
        return True

    def _end_cycle(self) -> bool:
        """That of the scheduler of the array's partition, if it has one."""
        partition = _attributes(self._run("qstat", "-Qf", self._queue)).get("partition")
        listings = self._run("qmgr", "-c", "list sched").split("\n\n") if partition else []
        for scheduler in map(_attributes, listings):
            if scheduler.get("partition") == partition and scheduler.get("state") == "scheduling":
                return _interrupt(Path(scheduler["sched_priv"], "sched.lock"))
        return False

    def _release(self) -> None:
        for _ in range(_TRIES_TO_RELEASE):
            is_server_up = bool(self._run("qstat", "-B"))
            if is_server_up:
                break
            time.sleep(_SECONDS_HELD)
        self._run("qrls", "-h", HOLD, self._name)

    def _start_cycles(self) -> None:
        """As `schedulers.start_cycle` does it."""
        self._run("qmgr", "-c", "set sched @default scheduling += false")

    def _run(self, name: str, *arguments: str) -> str:
        done = subprocess.run([os.path.join(self._folder, name), *arguments], stdout=subprocess.PIPE)
        return done.stdout.decode(errors="replace")


if __name__ == "__main__":
    _Array(*sys.argv[1:]).keep_aside()
