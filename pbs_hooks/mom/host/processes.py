"""Finding processes on this host by their owner, or by a variable that they have inherited."""

import os
from typing import List

from .files import numbers_in, text_of

# The kernel's PF_EXITING.
_EXITING = 0x4


def processes_with(assignment: str, owner: int) -> List[int]:
    """List the processes of a user that began with an assignment such as `PBS_JOBID=7.pbs` in their environment."""
    wanted = b"\0" + assignment.encode() + b"\0"
    return [pid for pid in processes_of(owner) if wanted in b"\0" + _environment_of(pid)]


def processes_of(owner: int) -> List[int]:
    """List the processes that belong to this user id."""
    return [pid for pid in numbers_in("/proc", "") if _owner_of(pid) == owner]


def is_exiting(pid: int) -> bool:
    """Whether a process has begun to end. It closes its files some time before its parent hears of that."""
    after_name = text_of(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return not after_name or bool(int(after_name[6]) & _EXITING)


def _owner_of(pid: int) -> int:
    try:
        return os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return -1


def _environment_of(pid: int) -> bytes:
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            return file.read()
    except OSError:
        return b""
