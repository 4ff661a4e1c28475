"""The part of PTL's server object that asks: `status`, `expect`, `filter` and `counter`."""

from typing import Any, Dict, List, Optional

from pbs_hooks.server.pbsnodes import read_nodes
from pbs_hooks.server.qmgr import Objects, read_listing
from pbs_hooks.server.qstat import read_status

from ..errors import NotModelled
from ..names import HOOK, JOB, NODE, RESV, SCHED, SERVER
from . import constants, logs, matching
from .daemons import Daemon
from .errors import REFUSALS, PtlExpectError
from .lacking import lenient

_REASONS = ("Not Running", "Can Never Run")


class Queries(Daemon):
    """The methods of PTL's server object that change nothing."""

    @lenient
    def status(
        self,
        obj_type: str = SERVER,
        attrib: Any = None,
        id: Optional[str] = None,
        extend: Optional[str] = None,
        runas: object = None,
    ) -> List[Dict[str, str]]:
        """Return the attributes of each object of this type, or only of the object `id`.

        `extend` has t to include subjobs, and x to include the history.
        """
        __tracebackhide__ = True
        names = matching.names_in(matching.wanted_of(attrib, constants.SET))
        self._backend.require(obj_type, names)
        return [
            {"id": name, **{k: v for k, v in each.items() if not names or k in names or k.partition(".")[0] in names}}
            for name, each in self._objects(obj_type, id, extend or "", runas).items()
        ]

    def _objects(self, obj_type: str, name: Optional[str], extend: str, runas: object) -> Objects:
        named = [name] if name else []
        if obj_type == JOB:
            argv = ["qstat", "-f", *(f"-{letter}" for letter in extend.lower()), *named]
            return read_status(self._session.request("Status", argv, runas))
        if obj_type == RESV:
            found = read_status(self._session.request("Status", ["pbs_rstat", "-f"], runas))
            return {key: each for key, each in found.items() if not name or name in (key, key.partition(".")[0])}
        if obj_type == NODE:
            return read_nodes(self._session.request("Status", ["pbsnodes", "-v" if name else "-av", *named], runas))
        every = "" if obj_type in (SERVER, SCHED, HOOK) else "@default"
        line = f"list {obj_type} {every if obj_type == SERVER else name or every}"
        return read_listing(self._session.request("Status", ["qmgr", "-c", line], runas))

    @lenient
    def expect(
        self,
        obj_type: str,
        attrib: Any = None,
        id: Optional[str] = None,
        op: str = constants.EQ,
        attrop: str = constants.PTL_AND,
        attempt: int = 0,
        max_attempts: Optional[int] = None,
        interval: Optional[float] = None,
        count: bool = False,
        extend: Optional[str] = None,
        offset: float = 0,
        runas: object = None,
        trigger_sched_cycle: bool = True,
    ) -> bool:
        __tracebackhide__ = True
        wanted = matching.wanted_of(attrib, op)
        self._backend.require(obj_type, matching.names_in(wanted))
        self._backend.sleep(max(0, offset))
        faults: List[str] = []
        for number in range(max_attempts or logs.ATTEMPTS):
            if number:
                self._backend.sleep(interval or logs.INTERVAL)
            checks = list(matching.checks(wanted, self._found(obj_type, id, extend, runas), bool(count)))
            faults = list(filter(None, checks))
            if not faults or (attrop == constants.PTL_OR and None in checks):
                return True
            if obj_type == JOB and trigger_sched_cycle:
                self._start_cycle()
        self._check_knowable(wanted)
        raise PtlExpectError(rv=False, rc=1, msg=f"expected on {obj_type} {id or ''}: {'; '.join(faults)}")

    def _found(self, obj_type: str, id: Optional[str], extend: Optional[str], runas: object) -> List[Dict[str, str]]:
        try:
            return self.status(obj_type, id=id, extend=extend, runas=runas)
        except REFUSALS["Status"]:
            return []

    def _start_cycle(self) -> None:
        """Start a scheduling cycle, unless scheduling is off."""
        self._session.run(["qmgr", "-c", "set sched default scheduling += false"])

    def _check_knowable(self, wanted: matching.Wanted) -> None:
        comment = str(wanted.get("comment", ("", ""))[1])
        if not self._backend.is_live and any(map(comment.__contains__, _REASONS)) and "PBS Error" not in comment:
            raise NotModelled("the scheduler's reasons in a job's comment")

    @lenient
    def filter(
        self,
        obj_type: str,
        attrib: Any = None,
        id: Optional[str] = None,
        extend: Optional[str] = None,
        op: Optional[str] = None,
        attrop: Optional[str] = None,
        idonly: bool = True,
    ) -> Dict[str, List[str]]:
        if not idonly:
            raise NotModelled("idonly=False in PTL's filter")
        wanted = matching.wanted_of(attrib, op or constants.EQ)
        self._backend.require(obj_type, wanted)
        return matching.grouped(wanted, self._found(obj_type, id, extend, None), attrop == constants.PTL_AND)

    def counter(self, *arguments: Any, **options: Any) -> Dict[str, int]:
        return {key: len(names) for key, names in self.filter(*arguments, **options).items()}
