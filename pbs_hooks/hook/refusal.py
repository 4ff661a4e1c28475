"""Refusing the scheduler a start. It is part of the launcher, as it has to work when the rest of our code does not.

`reject()` makes released PBS save every vnode, and a scheduler that does not wait for our hook may propose thousands
of subjobs. An exception refuses the start too, and saves nothing. So the guard leaves a note and raises, and the period
makes the job wait, gives it the reason as its comment, and starts another cycle.
"""

import os
import time

from pbs_hooks.codec import request_fields
from pbs_hooks.job.waits import MOST_REFUSALS, SECONDS_AFTER_REFUSAL
from pbs_hooks.names import DEFAULT_PARTITION, REFUSED, WAITING_SCHEDULERS, WAKE
from pbs_hooks.period.lifetime import HOOKS_FOLDER
from placement.request.terms import TAG_KEY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn, Tuple

# For so long a refused subjob stands for the others of its array.
SECONDS_FOR_AN_ARRAY = 2
# A note that is older than this has not been acted on.
SECONDS_FOR_THE_PERIOD = 5


class StartRefused(Exception):
    """The exception by which nodefilter refuses a start. It is no fault."""


def note_for(job_id: str, folder: str) -> str:
    """The path of the guard's note about a job. A subjob has that of its array."""
    number, bracket, rest = job_id.partition("[")
    return os.path.join(folder, REFUSED + (f"{number}[]{rest.partition(']')[2]}" if bracket else job_id))


def read_note(note: str) -> "Tuple[str, float]":
    """The job or subjob that was refused, and how long ago. If there is no note, that is negative."""
    job_id, _, written_at = first_line(note).partition(" ")
    return job_id, abs(time.time() - float(written_at)) if written_at else -1


def refuse_like_its_array(pbs: "Any", job_id: str, folder: str) -> None:
    """Refuse a subjob at once if another of its array has just been refused. Otherwise it returns."""
    refused, age = read_note(note_for(job_id, folder)) if "[" in job_id else ("", -1)
    if 0 <= age < SECONDS_FOR_AN_ARRAY:
        if refused == job_id:
            end_spin(pbs, folder)
        raise StartRefused(f"nodefilter refuses the start of {job_id}, as of another subjob.")


def refuse_start(pbs: "Any", reason: str, folder: str) -> "NoReturn":
    """Refuse the start that the scheduler proposes, and see to it that the job gets out of the way of others."""
    job = pbs.event().job
    note = note_for(job.id, folder)
    _, age = read_note(note)
    is_subjob = "[" in job.id
    if is_subjob or age < 0:
        write_note(note, f"{job.id} {time.time()}\n{reason}")
    write_note(os.path.join(folder, WAKE), "")
    will_be_read = os.path.exists(note) and is_period_running(pbs)
    # A subjob must never get an Execution_Time: PBS would drop its array, and panic when that time comes.
    if not is_subjob and (age > SECONDS_FOR_THE_PERIOD or not will_be_read):
        put_aside(job, is_period_late=will_be_read)
        pbs.event().reject(f"nodefilter: {reason}")
    raise StartRefused(f"nodefilter refuses the start of {job.id}.")


def write_note(path: str, text: str) -> None:
    """Write a note for the period. On a full disk the file stays empty, and its name is enough."""
    try:
        with open(path, "w", encoding="ascii", errors="replace") as file:
            file.write(text)
    except OSError:
        return


def is_period_running(pbs: "Any") -> bool:
    """Whether the periodic hook has a child, which holds a lock on PBS's folder of hooks."""
    import fcntl

    hooks = os.open(os.path.join(pbs.pbs_conf["PBS_HOME"], HOOKS_FOLDER), os.O_RDONLY)
    try:
        fcntl.flock(hooks, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(hooks)
    return False


def put_aside(job: "Any", is_period_late: bool) -> None:
    """Make a job wait, for when the period has not. The period ends this wait once it works again.

    If the period is only late, the job gets the wait that it would have got. If there is none, nothing would start a
    cycle during a short wait, so the job gets the longest.
    """
    request = stored_request(job)
    earlier = request.get("refusals") or "0"
    refusals = min(int(earlier) + 1, MOST_REFUSALS) if is_period_late and earlier.isdigit() else MOST_REFUSALS
    until = int(time.time()) + SECONDS_AFTER_REFUSAL[refusals - 1]
    job.Execution_Time = until
    waiting = request.with_values(wait=until, refusals=refusals, start=None, reason=None)
    job.Resource_List["nf_request"] = waiting.text


def stored_request(job: "Any") -> "Any":
    """The fields of a job's `nf_request`. A plain job has none so far, so its select without our tag is its request."""
    stored = job.Resource_List["nf_request"]
    if stored is not None:
        return request_fields(stored)
    chunks = [chunk.split(":") for chunk in str(job.Resource_List["select"]).split("+")]
    own = [":".join(field for field in chunk if not field.startswith(f"{TAG_KEY}=")) for chunk in chunks]
    return request_fields().with_values(select="+".join(own))


def end_spin(pbs: "Any", folder: str) -> None:
    """End the cycle of a scheduler that keeps proposing a refused subjob.

    A scheduler that waits for a site's own runjob hook tries a refused subjob for the rest of its cycle.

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
