"""PTL's objects for the MoM and the scheduler, and what the server's has in common with them."""

import os
from typing import Any, Callable, Dict, List, Mapping, Optional, Sequence, Union

from .. import backend
from ..client import NO_RESOURCES, as_text, numbered_vnodes
from ..errors import NotModelled
from . import logs
from .files import DshUtils
from .lacking import Partial, lenient
from .requests import SLEEP
from .session import Session


class Daemon(Partial):
    """What PTL's objects for the server, the scheduler and a MoM have in common."""

    _name = ""
    platform = "linux"

    def __init__(self, session: Session, host: Optional[str] = None) -> None:
        self._session = session
        self._backend = session.backend
        self.hostname = self.shortname = self.name = self.fqdn = host or session.backend.hostname
        self.pbs_conf = session.conf_on(self.hostname)
        self.ctime = int(session.began)
        self.du = DshUtils()

    @lenient
    def isUp(self, max_attempts: object = None) -> bool:
        return self._backend.is_up(self._name, self.hostname)

    @lenient
    def start(self, args: Optional[Sequence[str]] = None) -> bool:
        if args and (self._name, list(args)) != (backend.MOM, ["-p"]):
            raise NotModelled(f"starting the {self._name} with {args}")
        self._backend.start(self._name, self.hostname, keeps_jobs=bool(args))
        return True

    def stop(self, sig: Optional[str] = None) -> bool:
        if self.isUp():
            self._backend.stop(self._name, (sig or "TERM").lstrip("-"), self.hostname)
        return True

    @lenient
    def restart(self, args: Optional[Sequence[str]] = None) -> bool:
        return self.stop() and self.start(args)

    def signal(self, sig: str) -> None:
        name = sig.lstrip("-")
        if name == "CONT":  # Nothing here can have stopped it.
            return
        if name not in ("KILL", "TERM", "INT"):
            raise NotModelled(f"the signal {name} to the {self._name}")
        self.stop(name)

    def _log_matcher(self, *names: str) -> Callable[..., Any]:
        @lenient
        def log_match(
            msg: str,
            id: Optional[str] = None,
            n: object = None,
            tail: bool = True,
            allmatch: bool = False,
            regexp: bool = False,
            max_attempts: Optional[int] = None,
            interval: Optional[float] = None,
            starttime: Optional[float] = None,
            endtime: Optional[float] = None,
            existence: bool = True,
        ) -> Any:
            """Wait for a line with `msg` in the log, and return the line's number and the line.

            With `allmatch`, return a list of such pairs. All of the test's lines are read, whatever `n` and `tail` say.
            """
            __tracebackhide__ = True
            about = id if len(names) > 1 else None  # Only tracejob goes by it.
            search = logs.Search(
                names, self.hostname if len(names) == 1 else None, msg, about, regexp, starttime, endtime
            )
            found = logs.await_match(self._session, search, max_attempts, interval, existence)
            return found if allmatch else next(iter(found), None)

        return log_match

    @property
    def log_match(self) -> Callable[..., Any]:
        return self._log_matcher(self._name)


class MoM(Daemon):
    """PTL's object for a MoM, such as `self.mom`."""

    _name = backend.MOM
    sleep_cmd = SLEEP
    _has_vnodes = False

    def is_cpuset_mom(self) -> bool:
        return False

    is_cray = is_shasta = is_cpuset_mom

    def is_only_linux(self) -> bool:
        return True

    def signal(self, sig: str) -> None:
        if sig.lstrip("-") == "HUP":
            self._backend.reload_mom({}, self.hostname)
        else:
            super().signal(sig)

    def add_config(self, conf: Mapping[str, object], hup: bool = True) -> bool:
        self._backend.reload_mom({key: str(value) for key, value in conf.items()}, self.hostname)
        return True

    @lenient
    def create_vnodes(
        self,
        attrib: Optional[Mapping[str, object]] = None,
        num: int = 1,
        sharednode: bool = True,
        attrfunc: Optional[Callable[..., Mapping[str, object]]] = None,
        vnodes_per_host: int = 1,
        vname: Optional[str] = None,
        restart: bool = True,
        delall: bool = True,
        usenatvnode: bool = False,
    ) -> bool:
        if self._has_vnodes and delall:
            raise NotModelled("replacing the vnodes that a test has made")
        self._has_vnodes = True
        host = {"resources_available.host": self.shortname} if sharednode else {}
        attributes = {**host, **(attrib or {})}
        name = vname or self.shortname
        vnodes = numbered_vnodes(name, attributes, num - usenatvnode, vnodes_per_host, attrfunc)
        own = attrib if usenatvnode and attrib else NO_RESOURCES
        self._session.kit.manager("set", "node", own, self.shortname)
        self._backend.declare(as_text(vnodes), self.hostname)
        return True

    def delete_vnode_defs(self) -> None:
        if self._has_vnodes:
            raise NotModelled("removing the vnodes that a test has made")

    def get_formed_path(self, *parts: str) -> str:
        return os.path.join(*parts)

    def isfile(self, path: str, **options: Any) -> bool:
        return self.du.isfile(self.hostname, path, **options)

    def listdir(self, path: str, **options: Any) -> Optional[List[str]]:
        return self.du.listdir(self.hostname, path, **options)

    def cat(self, filename: str, **options: Any) -> Dict[str, Any]:
        return self.du.cat(self.hostname, filename, **options)

    def rm(self, path: Union[str, Sequence[str]], **options: Any) -> bool:
        return self.du.rm(self.hostname, path, **options)


class Scheduler(Daemon):
    """PTL's object for the scheduler, which is `self.scheduler`."""

    _name = backend.SCHEDULER

    def add_resource(self, name: str, apply: bool = True) -> bool:
        self._session.kit.add_sched_resource(*map(str.strip, name.split(",")))
        return True

    def run_scheduling_cycle(self) -> None:
        kit = self._session.kit
        before = kit.status("server")[0]["scheduling"]
        for value in ("True", before):
            kit.manager("set", "server", {"scheduling": value})
            kit.sleep(1)


class Daemons(Dict[str, Any]):
    """The daemons of one sort by their hosts, such as `self.moms`. PTL's tests index its keys and values."""

    def keys(self) -> Any:
        return list(super().keys())

    def values(self) -> Any:
        return list(super().values())
