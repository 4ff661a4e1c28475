"""Getting an array out of the way when the period does not, because it is not running or a hook refuses its alteration.

Each refused subjob ends the scheduler's cycle, so until then no job behind the array starts. A hold passes no hook.
But the server would wait for itself if a hook ran qhold, so this file is also the program of a process of its own.
It uses nothing else of ours, since that may be what is broken.
"""

import os
import subprocess
import sys
import time
import zlib
from typing import Any, Dict, Optional, Tuple

# This hold is meant for a bad password on Windows. So nobody else has set it, and we may release it.
HOLD = "p"
SECONDS_FOR_THE_PERIOD = 3
_SECONDS_HELD = 60
_TRIES_TO_RELEASE = 60
_PLAN_KEY = "nf_plan"

# When the last process was started for each array and plan. A second scheduler tries a subjob again and again.
_started: Dict[Tuple[str, str], float] = {}


def start(pbs: Any, subjob: str, program: str, environment: Dict[str, str]) -> None:
    """In the server. `program` is the text of this file."""
    array = subjob.partition("[")[0] + "[]" + subjob.partition("]")[2]
    plan = _checksum(str(pbs.server().job(array).Resource_List[_PLAN_KEY] or ""))
    if time.time() < _started.get((array, plan), 0) + SECONDS_FOR_THE_PERIOD:
        return
    _started[array, plan] = time.time()
    folder = os.path.join(pbs.pbs_conf["PBS_EXEC"], "bin")
    command = [os.path.join(folder, "pbs_python"), "-c", program, folder, array, plan]
    quiet = subprocess.DEVNULL
    # The shell only leaves the command running, and reads nothing of it.
    detached = ["/bin/sh", "-c", '"$@" &', "sh", *command]
    subprocess.call(detached, stdin=quiet, stdout=quiet, stderr=quiet, env=environment, start_new_session=True)


def _checksum(plan: str) -> str:
    return str(zlib.crc32(plan.encode()))


class _Array:
    """Each alteration by the period changes its `plan`."""

    def __init__(self, folder: str, name: str, plan: str) -> None:
        self._folder = folder
        self._name = name
        self._plan = plan

    def keep_aside(self) -> None:
        time.sleep(SECONDS_FOR_THE_PERIOD)
        if self._state_if_unaltered() not in ("Q", "B"):
            return
        self._run("qhold", "-h", HOLD, self._name)
        self._start_cycles()
        until = time.time() + _SECONDS_HELD
        while time.time() < until and self._state_if_unaltered():
            time.sleep(SECONDS_FOR_THE_PERIOD)
        self._release()
        self._start_cycles()

    def _state_if_unaltered(self) -> Optional[str]:
        lines = self._run("qstat", "-f", self._name).replace("\n\t", "").splitlines()
        pairs = (line.strip().partition(" = ") for line in lines)
        attributes = {key: value for key, _, value in pairs}
        is_unaltered = _checksum(attributes.get(f"Resource_List.{_PLAN_KEY}", "")) == self._plan
        return attributes.get("job_state") if is_unaltered else None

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
