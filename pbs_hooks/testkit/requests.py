"""Jobs and reservations to submit, and the options of PBS's commands that say their attributes."""

import time
from typing import Dict, Iterator, List, Mapping, Optional, Tuple

from .names import TEST_USER

RESOURCES = "Resource_List."
JOB_OPTIONS = {
    "Account_Name": "-A",
    "array_indices_submitted": "-J",
    "Checkpoint": "-c",
    "destination": "-q",
    "Error_Path": "-e",
    "Execution_Time": "-a",
    "Hold_Types": "-h",
    "interactive": "-I",
    "Job_Name": "-N",
    "Join_Path": "-j",
    "Keep_Files": "-k",
    "Mail_Points": "-m",
    "Mail_Users": "-M",
    "Output_Path": "-o",
    "Priority": "-p",
    "project": "-P",
    "queue": "-q",
    "Remove_Files": "-R",
    "Rerunable": "-r",
    "Shell_Path_List": "-S",
    "User_List": "-u",
    "Variable_List": "-v",
}
RESERVATION_OPTIONS = {
    "Authorized_Groups": "-G",
    "Authorized_Users": "-U",
    "Mail_Points": "-m",
    "Mail_Users": "-M",
    "reserve_duration": "-D",
    "reserve_end": "-E",
    "Reserve_Name": "-N",
    "reserve_rrule": "-r",
    "reserve_start": "-R",
}
_MOMENTS = ("Execution_Time", "reserve_start", "reserve_end")
_QSUB_FLAGS = ("-h", "-I")


class Job:
    """A job to submit. Unless it is given a script, it sleeps for 100 seconds."""

    def __init__(self, username: str = TEST_USER, attrs: Optional[Mapping[str, object]] = None) -> None:
        self.username = username
        self.attributes: Dict[str, object] = dict(attrs or {})
        self.set_sleep_time(100)

    def set_sleep_time(self, duration: int) -> None:
        self.create_script(f"sleep {duration}\n")

    def create_script(self, body: str) -> None:
        self.script = body


class Reservation:
    """A reservation to submit. Unless told otherwise, it starts in an hour and lasts for one."""

    def __init__(self, username: str = TEST_USER, attrs: Optional[Mapping[str, object]] = None) -> None:
        self.username = username
        length = {} if "reserve_end" in (attrs or {}) else {"reserve_duration": 3600}
        self.attributes: Dict[str, object] = {"reserve_start": int(time.time()) + 3600, **length, **(attrs or {})}


def reservation_line(attributes: Mapping[str, object]) -> Tuple[List[str], Dict[str, str]]:
    """Return the pbs_rsub command for a reservation with these attributes, and its environment variables.

    A standing reservation is in UTC unless it has a reserve_timezone.
    """
    own = dict(attributes)
    variables = {"PBS_TZID": str(own.pop("reserve_timezone", "UTC"))}
    return ["pbs_rsub", *options("pbs_rsub", own)], variables


def options(command: str, attributes: Mapping[str, object]) -> Iterator[str]:
    """Yield the options with which this command sets these attributes.

    A value is handed on as it is, so qsub's own rules for quotes and commas apply to it. A name may also be an option,
    such as "-V", with None if that takes no value.
    """
    letters = RESERVATION_OPTIONS if command.startswith("pbs_r") else JOB_OPTIONS
    for name, value in attributes.items():
        if name in _MOMENTS and isinstance(value, (int, float)):
            value = time.strftime("%Y%m%d%H%M.%S", time.localtime(value))
        if name.startswith(RESOURCES):
            yield from ("-l", f"{name[len(RESOURCES) :]}={value}")
        elif name.startswith("-"):
            yield from [name] if value is None else [name, str(value)]
        elif name not in letters:
            yield from ("-W", f"{name}={value}")
        elif command == "qsub" and letters[name] in _QSUB_FLAGS:
            yield letters[name]
        else:
            yield from (letters[name], str(value))
