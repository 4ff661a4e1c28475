"""The `pbs` module, as one hook sees it in one event."""

import types
from typing import Any, Dict, Optional

from ..errors import NotModelled
from . import values
from .database import HOST, Database
from .views import JOB_STATES, NODE_STATES, Server, Vnode

SERVER_EVENTS = {
    "queuejob": 1,
    "modifyjob": 2,
    "resvsub": 4,
    "movejob": 8,
    "runjob": 16,
    "periodic": 32768,
    "modifyresv": 67108864,
}
MOM_EVENTS = {
    "execjob_begin": 64,
    "execjob_prologue": 128,
    "execjob_epilogue": 256,
    "execjob_end": 512,
    "execjob_launch": 2048,
    "execjob_attach": 16384,
}
_STATE_NAMES = "TRANSIT QUEUED HELD WAITING RUNNING EXITING EXPIRED BEGUN MOVED FINISHED"
# Messages of these are always logged. Those of an EVENT_ class are logged if the server's log_events has its bit.
_SEVERITIES = {"LOG_DEBUG": 5, "LOG_WARNING": 6, "LOG_ERROR": 7}
_CLASSES = {"ERROR": 1, "SYSTEM": 2, "ADMIN": 4, "JOB": 8, "DEBUG": 128, "DEBUG2": 256, "DEBUG3": 1024, "DEBUG4": 2048}
_CONSTANTS = {
    **{name.upper(): number for name, number in {**SERVER_EVENTS, **MOM_EVENTS}.items()},
    **{f"JOB_STATE_{name}": number for name, number in zip(_STATE_NAMES.split(), JOB_STATES.values())},
    **{f"ND_{name.replace('-', '').upper()}": number for name, number in NODE_STATES.items()},
    **{f"EVENT_{name}": number for name, number in _CLASSES.items()},
    **{name: each for name, each in vars(values).items() if getattr(each, "__module__", "") == values.__name__},
    **_SEVERITIES,
    "QTYPE_EXECUTION": 1,
    "QTYPE_ROUTE": 2,
}
_LONGEST_MESSAGE = 3170


class Event:
    """All the hooks of one event share this and its `parameters`, such as `job`."""

    def __init__(self, kind: str, requestor: str, **parameters: Any) -> None:
        self.type = {**SERVER_EVENTS, **MOM_EVENTS}[kind]
        self.requestor = requestor
        self.requestor_host = HOST
        self.hook_name = ""
        self._kind = kind
        self._refusal: Optional[str] = None
        vars(self).update(parameters)

    def __getattr__(self, name: str) -> Any:
        raise values.EventIncompatibleError(f'"{name}" not found in self._param')

    def accept(self, _code: int = 0) -> None:
        self._refusal = None
        raise SystemExit(0)

    def reject(self, message: str = "", _code: int = 255) -> None:
        self._refusal = message[:_LONGEST_MESSAGE] or f"{self._kind} request rejected by '{self.hook_name}'"
        raise SystemExit(0)


class Module(types.ModuleType):
    def __init__(self, database: Database, event: Event, conf: Dict[str, str]) -> None:
        super().__init__("pbs")
        config = database.hook_file(event.hook_name, ".CF")
        self._database = database
        self._event = event
        self.hook_config_filename = str(config) if config.exists() else None
        self.pbs_conf = dict(conf)
        vars(self).update(_CONSTANTS)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else NotModelled(f"pbs.{name}")

    def event(self) -> Event:
        return self._event

    def server(self) -> Server:
        return Server(self._database)

    def vnode(self, name: str) -> Vnode:
        """A new object, for `vnode_list`."""
        if self._event._kind != "periodic":
            raise NotModelled(f"pbs.vnode in a {self._event._kind} hook")
        return Vnode(self._database, name, {}, lambda _name: None)

    def get_local_nodename(self) -> str:
        return HOST

    def logmsg(self, level: int, message: str) -> None:
        if not isinstance(level, int) or not isinstance(message, str):
            raise TypeError("logmsg takes a level and a str")
        if level in _SEVERITIES.values() or level & int(self._database.server["log_events"]):
            self._database.write_log("Hook", f"Server@{HOST}", message)

    def logjobmsg(self, job_id: str, message: str) -> None:
        self._database.write_log("Job", job_id, message)
