"""PTL's users, jobs and reservations."""

import shlex
import time
from typing import Any, Dict, Iterable, List, Mapping, Optional, Tuple, Union

from ..errors import NotModelled
from ..requests import options, reservation_line
from ..standin import texts
from .lacking import Partial, lenient
from .session import Session

SLEEP = "/bin/sleep"
_HOUR = 3600


class PbsUser(str):
    """A user or a group of PTL's, which is no more than its name."""

    @property
    def name(self) -> str:
        return str(self)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith(("_", "pytest")) else NotModelled(f"the {name} of PTL's {self}")


_NAMES = {
    "ROOT_USER": "root",
    "TEST_USER": "pbsuser",
    "MGR_USER": "pbsmgr",
    "OPER_USER": "pbsoper",
    "ADMIN_USER": "pbsadmin",
    **{f"TEST_USER{number}": f"pbsuser{number}" for number in range(1, 8)},
    **{f"TSTGRP{number}": f"tstgrp0{number}" for number in range(8)},
}
USERS = {constant: PbsUser(name) for constant, name in _NAMES.items()}


def as_options(command: str, attributes: Mapping[str, object]) -> List[str]:
    """Turn the attributes of one of PTL's jobs or reservations into options of this command."""
    if "interactive" in attributes and command == "qsub":
        raise NotModelled("PTL's interactive jobs")
    return list(options(command, _with_plain_list(attributes)))


def _with_plain_list(attributes: Mapping[str, object]) -> Dict[str, object]:
    return {"-l" if name == "Resource_List" else name: value for name, value in attributes.items()}


class _Request(Partial):
    def __init__(self, username: object, attrs: Optional[Mapping[str, object]]) -> None:
        self.username = username or USERS["TEST_USER"]
        self.attributes: Dict[str, object] = dict(attrs or {})
        self.custom_attrs = self.attributes

    def set_attributes(self, a: Mapping[str, object]) -> None:
        self.attributes.update(a)

    def unset_attributes(self, attrl: Iterable[str]) -> None:
        for name in attrl:
            self.attributes.pop(name, None)


class Job(_Request):
    """A job that a PTL test submits. Unless it is given a script or a command, it sleeps for 100 seconds."""

    def __init__(
        self, username: object = None, attrs: Optional[Mapping[str, object]] = None, jobname: Optional[str] = None
    ) -> None:
        super().__init__(username, attrs)
        if jobname:
            self.attributes["Job_Name"] = jobname
        self.script: Optional[str] = None
        self.set_sleep_time(100)

    def set_sleep_time(self, duration: object) -> None:
        self.set_execargs(SLEEP, duration)

    def set_execargs(self, executable: str, arguments: object = None) -> None:
        self._command = [executable, *shlex.split("" if arguments is None else str(arguments))]

    @lenient
    def create_script(self, body: Union[str, List[str]] = "", asuser: object = None, hostname: object = None) -> str:
        text = body if isinstance(body, str) else "\n".join(body)
        self.script = Session.current().temporary_file(text, "PtlPbsJobScript")
        return self.script

    def create_subjob_id(self, job_array_id: str, subjob_index: object) -> str:
        return job_array_id.replace("[]", f"[{subjob_index}]")

    def command_line(self, script: Optional[str]) -> Tuple[List[str], Dict[str, str]]:
        attributes = dict(self.attributes)
        command = self._command
        if "executable" in attributes:
            command = [str(attributes.pop("executable")), *shlex.split(str(attributes.pop("argument_list", "")))]
        script = script or self.script
        return ["qsub", *as_options("qsub", attributes), *([script] if script else ["--", *command])], {}


class Reservation(_Request):
    """A reservation that a PTL test submits. Unless told otherwise, it starts in 36 hours and lasts as long."""

    def __init__(self, username: object = None, attrs: Optional[Mapping[str, object]] = None, hosts: object = None):
        if hosts:
            raise NotModelled("a maintenance reservation")
        super().__init__(username, attrs)

    def get_vnodes(self) -> List[str]:
        return texts.vnodes_of(str(self.attributes["resv_nodes"]))

    def command_line(self, script: Optional[str]) -> Tuple[List[str], Dict[str, str]]:
        attributes = dict(self.attributes)
        attributes.setdefault("reserve_start", int(time.time()) + 36 * _HOUR)
        if not attributes.keys() & {"reserve_end", "reserve_duration", "Resource_List.walltime"}:
            attributes["reserve_end"] = int(time.time()) + 72 * _HOUR
        return reservation_line(_with_plain_list(attributes))
