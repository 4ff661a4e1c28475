"""The `pbs` module, as one hook sees it in one event."""

import re
import types
from typing import Any, Dict, Optional

from ...errors import NotModelled
from ...names import words
from .. import logs
from ..database import HOST
from . import constants, lists, values, views
from .event import Event

_NAMES = {
    **constants.CONSTANTS,
    **constants.REVERSED,
    **values.TEXTS,
    **{name: each for name, each in vars(values).items() if name.endswith("Error")},
    **{
        name: vars(values)[name]
        for name in words(
            "size size_to_kbytes to_bytes duration select place software hold_types pbs_bool pbs_int pbs_float pbs_str "
            "pbs_env"
        )
    },
    "pbs_resource": lists.pbs_resource,
}
# PBS has nothing else of these kinds, so that a hook that misspells one fails as it would there.
_COMPLETE = re.compile(r"_.*|LOG_.*|EVENT_.*|EXEC(JOB|HOST)_.*|JOB_STATE_.*|RESV_.*|QTYPE_.*|MGR_.*")
_PARTS = ("v1", "_exc_types", "_base_types", "_svr_types")


class Module(types.ModuleType):
    """What `import pbs` gives a hook."""

    def __init__(self, event: Event, config_file: Optional[str]) -> None:
        super().__init__("pbs")
        self._event = event
        self._scope = event._scope
        self.hook_config_filename = config_file
        self.pbs_conf = self.get_pbs_conf()
        vars(self).update(_NAMES, **dict.fromkeys(_PARTS, self))
        # For `from pbs import *`, which looks no further than the module's own dictionary.
        vars(self).update({name: getattr(self, name) for name in vars(Module) if not name.startswith("_")})

    def __getattr__(self, name: str) -> Any:
        if _COMPLETE.fullmatch(name):
            raise AttributeError(f"module 'pbs' has no attribute '{name}'")
        raise NotModelled(f"pbs.{name}")

    def event(self) -> Event:
        return self._event

    def server(self) -> views.Server:
        return views.server_of(self._scope)

    def vnode(self, name: str) -> views.Vnode:
        """Make a new vnode object, which a hook can put into `vnode_list`."""
        if "vnode_list" not in self._event._param:
            raise NotModelled(f"pbs.vnode in a hook for {self._scope.event}")
        return views.Vnode(self._scope, name, {}, given=True)

    def exec_vnode(self, text: str) -> lists.exec_vnode:
        return lists.exec_vnode(self._scope, text)

    def get_local_nodename(self) -> str:
        return self._scope.host.name

    get_local_host_name = get_local_nodename

    def get_pbs_server_name(self) -> str:
        return HOST

    def get_pbs_conf(self) -> Dict[str, str]:
        return dict(self._scope.host.conf)

    def logmsg(self, level: int, message: str) -> None:
        if not isinstance(level, int) or not isinstance(message, str):
            raise TypeError("logmsg takes a level and a str")
        level = logs.SYSTEM | logs.ADMIN if level in constants.SEVERITIES.values() else level
        self._scope.log(level, "Hook", "pbs_python" if self._scope.on_mom else f"Server@{HOST}", message)

    def logjobmsg(self, job_id: str, message: str) -> None:
        if not isinstance(job_id, str) or not isinstance(message, str):
            raise TypeError("logjobmsg takes a job's id and a str")
        if not job_id:
            raise ValueError("no jobid given!")
        self._scope.log(logs.JOB, "Job", job_id, message)
