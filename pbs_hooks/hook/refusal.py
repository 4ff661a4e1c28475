"""Refusing the scheduler a start. It is part of the launcher, as it has to work when the rest of our code does not.

`reject()` makes released PBS save every vnode, and a scheduler that does not wait for our hook may propose thousands
of subjobs. An exception refuses the start too, and saves nothing. So the guard leaves a note and raises, and the period
makes the job wait, gives it the reason as its comment, and starts another cycle.
"""

import os
import time

from pbs_hooks.job.waits import LONGEST_WAIT, MOST_REFUSALS
from pbs_hooks.names import DEFAULT_PARTITION, REFUSED, WAITING_SCHEDULERS, WAKE
from pbs_hooks.period.lifetime import HOOKS_FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn, Tuple

# For so long a refused subjob stands for the others of its array.
SECONDS_FOR_AN_ARRAY = 2
# A note that is older than this has not been acted on.
SECONDS_FOR_THE_PERIOD = 5


class StartRefused(Exception):
    """This is how nodefilter refuses a start, and no fault."""


def note_for(job_id: str, folder: str) -> str:
    """A subjob has that of its array."""
    number, bracket, rest = job_id.partition("[")
    return os.path.join(folder, REFUSED + (f"{number}[]{rest.partition(']')[2]}" if bracket else job_id))


def read_note(note: str) -> "Tuple[str, float]":
    """The job or subjob that was refused, and how long ago. If there is no note, that is negative."""
    job_id, _, written_at = first_line(note).partition(" ")
    return job_id, abs(time.time() - float(written_at)) if written_at else -1


def refuse_like_its_array(pbs: "Any", job_id: str, folder: str) -> None:
    """Returns unless a subjob of its array has just been refused."""
    refused, age = read_note(note_for(job_id, folder)) if "[" in job_id else ("", -1)
    if 0 <= age < SECONDS_FOR_AN_ARRAY:
        if refused == job_id:
            end_spin(pbs, folder)
        raise StartRefused(f"nodefilter refuses the start of {job_id}, as of another subjob.")


def refuse_start(pbs: "Any", reason: str, folder: str) -> "NoReturn":
    job = pbs.event().job
    note = note_for(job.id, folder)
    _, age = read_note(note)
    is_subjob = "[" in job.id
    # A subjob must never get an Execution_Time: PBS would drop its array, and panic when that time comes.
    if not is_subjob and (age > SECONDS_FOR_THE_PERIOD or not is_period_running(pbs)):
        put_aside(job)
        pbs.event().reject(f"nodefilter: {reason}")
    if is_subjob or age < 0:
        with open(note, "w", encoding="ascii", errors="replace") as file:
            file.write(f"{job.id} {time.time()}\n{reason}")
    open(os.path.join(folder, WAKE), "w").close()
    raise StartRefused(f"nodefilter refuses the start of {job.id}.")


def is_period_running(pbs: "Any") -> bool:
    """Its child holds this lock."""
    import fcntl

    hooks = os.open(os.path.join(pbs.pbs_conf["PBS_HOME"], HOOKS_FOLDER), os.O_RDONLY)
    try:
        fcntl.flock(hooks, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(hooks)
    return False


def put_aside(job: "Any") -> None:
    """For when the period cannot. It ends this wait once it works again."""
    until = int(time.time()) + LONGEST_WAIT
    job.Execution_Time = until
    stored = job.Resource_List["nf_request"]
    if stored is not None:
        ours = ("wait=", "start=", "refusals=", "reason=")
        pairs = [pair for pair in str(stored).split("&") if not pair.startswith(ours)]
        job.Resource_List["nf_request"] = "&".join([*pairs, f"wait={until}", f"refusals={MOST_REFUSALS}"])


def end_spin(pbs: "Any", folder: str) -> None:
    """A scheduler that waits for a site's own runjob hook tries a refused subjob for the rest of its cycle.

    The period lists those schedulers. Any other must never be told to end a cycle: if it has gone idle meanwhile, the
    server starts no more of them.
    """
    import signal

    server = pbs.server()
    partition = str(server.queue(str(pbs.event().job.queue)).partition or DEFAULT_PARTITION)
    lock_file = first_line(os.path.join(folder, WAITING_SCHEDULERS), partition + " ")
    if lock_file and partition == DEFAULT_PARTITION:
        # In a cycle the state is Scheduling.
        if server.server_state != pbs.SV_STATE_ACTIVE:
            server.scheduler_restart_cycle()
            # PBS forgets that if the hook raises.
            pbs.event().reject("nodefilter: the array has been refused, and is to wait.")
    elif lock_file and first_line(f"/proc/{first_line(lock_file)}/comm") == "pbs_sched":
        # A hook can tell only the default scheduler. Another takes this for a lost connection, and connects again.
        os.kill(int(first_line(lock_file)), signal.SIGPIPE)


def first_line(path: str, start: str = "") -> str:
    """The rest of the first line that has this `start`, if there is one."""
    try:
        with open(path) as file:
            return next((line[len(start) :].strip() for line in file if line.startswith(start)), "")
    except OSError:
        return ""
