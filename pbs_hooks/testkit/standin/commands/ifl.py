"""The `pbs_ifl` module, with which the child of a periodic hook can be a client of the server."""

import types
from typing import Any, Callable, Dict, Iterator, List, Mapping, Optional

from ...errors import NotModelled
from ...names import ROOT_USER
from .. import status
from ..database import HOST, RESOURCES, Attributes, Database, Record, Refused, section
from ..jobs.admission import Admission
from .qmgr import Qmgr

_SOCKET = 7
_REFUSED = 15004


class Link:
    """Stands for `attrl`, `attropl` and `batch_status`."""

    def __init__(self, **fields: Any) -> None:
        self.next: Optional[Link] = None
        self.name = ""
        self.resource: Optional[str] = None
        self.value = ""
        self.op = 0
        vars(self).update(fields)

    @property
    def key(self) -> str:
        return f"{self.name}.{self.resource}" if self.resource else self.name


def _links(first: Optional[Link]) -> Iterator[Link]:
    while first is not None:
        yield first
        first = first.next


def _chained(links: List[Link]) -> Optional[Link]:
    for link, following in zip(links, links[1:]):
        link.next = following
    return links[0] if links else None


class Ifl(types.ModuleType):
    """The module `pbs_ifl`, as a hook sees it. `check_caller` raises unless this is a periodic hook."""

    SET = 0
    INCR = 2
    EQ = 4
    GT = 7
    MGR_CMD_SET = 2
    MGR_OBJ_SCHED = 6
    PBSE_UNKNODE = 15062
    PBSE_NONODES = 15064
    attrl = attropl = Link

    def __init__(self, database: Database, admission: Admission, manager: Qmgr, check_caller: Callable[[], None]):
        super().__init__("pbs_ifl")
        self._database = database
        self._admission = admission
        self._manager = manager
        self._check_caller = check_caller
        self._errno = 0
        self._message: Optional[str] = None

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else NotModelled(f"pbs_ifl.{name}")

    def get_pbs_errno(self) -> int:
        return self._errno

    def pbs_geterrmsg(self, _socket: int) -> Optional[str]:
        return self._message

    def pbs_connect(self, server: Optional[str]) -> int:
        self._check_caller()
        if server not in (None, "", HOST):
            raise NotModelled(f"a connection to {server}")
        return _SOCKET

    def pbs_disconnect(self, _socket: int) -> int:
        return 0

    def pbs_statfree(self, _status: Link) -> None:
        return None

    def pbs_statserver(self, _socket: int, wanted: Optional[Link], _extend: None) -> Optional[Link]:
        return self._status({HOST: status.of_server(self._database)}, "", wanted)

    def pbs_statsched(self, _socket: int, wanted: Optional[Link], _extend: None) -> Optional[Link]:
        return self._status({"default": self._database.sched}, "", wanted)

    def pbs_statque(self, _socket: int, name: str, wanted: Optional[Link], _extend: None) -> Optional[Link]:
        return self._status(self._database.queues, name, wanted)

    def pbs_statvnode(self, _socket: int, name: str, wanted: Optional[Link], _extend: None) -> Optional[Link]:
        names = [each for each in self._database.nodes if each == name or not name]
        found = self._status(status.of_nodes(self._database, names), "", wanted)
        if found is None:
            self._errno = self.PBSE_UNKNODE if name else self.PBSE_NONODES
        return found

    def pbs_statresv(self, _socket: int, name: str, wanted: Optional[Link], _extend: None) -> Optional[Link]:
        return self._status({each.id: each.attributes for each in self._database.reservations.values()}, name, wanted)

    def pbs_statjob(self, _socket: int, name: str, wanted: Optional[Link], extend: Optional[str]) -> Optional[Link]:
        return self._status(self._jobs(extend), name, wanted)

    def pbs_selstat(self, _socket: int, test: Link, wanted: Optional[Link], extend: Optional[str]) -> Optional[Link]:
        if (test.key, test.op, test.next, extend) == ("job_state", self.EQ, None, "T"):
            jobs = {job.id: job.attributes for job in self._database.jobs.values() if job.state == test.value}
            return self._status(jobs, "", wanted)
        if test.next or test.op != self.GT or not test.value or self._database.kind(test.resource or "") != "string":
            raise NotModelled("pbs_selstat, other than for the subjobs in a state, or with GT on one string resource")
        jobs = {name: each for name, each in self._jobs(extend).items() if each.get(test.key, "") > test.value}
        return self._status(jobs, "", wanted)

    def pbs_alterjob(self, _socket: int, name: str, changes: Link, _extend: None) -> int:
        attributes = {link.key: link.value for link in _links(changes)}
        others = {key: text for key, text in attributes.items() if not key.startswith(RESOURCES)}
        if others.keys() - {"Execution_Time", "comment"}:
            raise NotModelled(f"pbs_alterjob of {', '.join(others)}")
        resources = section(attributes, RESOURCES)
        return self._request(lambda: self._admission.alter(self._database.find_job(name), resources, others, ROOT_USER))

    def pbs_manager(self, _socket: int, command: int, kind: int, name: str, change: Link, _extend: None) -> int:
        if (command, kind) != (self.MGR_CMD_SET, self.MGR_OBJ_SCHED) or change.next:
            raise NotModelled("pbs_manager, other than to set one attribute of a scheduler")
        operator = "+=" if change.op == self.INCR else "="
        line = f"set sched {name} {change.key} {operator} {change.value}"
        return self._request(lambda: self._manager.line(line, ROOT_USER))

    def _request(self, action: Callable[[], object]) -> int:
        self._errno = 0
        self._message = None
        try:
            action()
        except Refused as reason:
            self._errno = _REFUSED
            self._message = str(reason)
        return self._errno

    def _jobs(self, extend: Optional[str]) -> Dict[str, Attributes]:
        if extend:
            raise NotModelled(f"the extension '{extend}' to a request for jobs")
        listed: List[Record] = [job for job in self._database.jobs.values() if not job.parent and job.state != "F"]
        return {job.id: status.of_job(self._database, job) for job in listed}

    def _status(self, objects: Mapping[str, Attributes], name: str, wanted: Optional[Link]) -> Optional[Link]:
        self._errno = 0
        self._message = None
        names = {link.name for link in _links(wanted)}
        statuses = []
        for each, attributes in objects.items():
            if name and each != name:
                continue
            links = []
            for key, value in attributes.items():
                attribute, _, resource = key.partition(".")
                if attribute in names or not names:
                    links.append(Link(name=attribute, resource=resource or None, value=value))
            statuses.append(Link(name=each, attribs=_chained(links)))
        return _chained(statuses)
