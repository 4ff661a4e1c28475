"""PTL's server object: the requests that a test makes, with PTL's return values and exceptions."""

import json
import time
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple, Union

from .. import backend
from ..backend import Context
from ..client import assignments
from ..errors import NotModelled
from ..names import HOOK, JOB, NODE, RESV, RSC, SCHED, SERVER
from . import constants
from .daemons import Daemons
from .errors import REFUSALS, PtlExpectError
from .lacking import lenient
from .queries import Queries
from .requests import Job, Reservation, as_options
from .session import Session

Attributes = Mapping[str, object]
Names = Union[str, Sequence[str]]

_CONFIRMED = {"reserve_state": (constants.MATCH_RE, "RESV_CONFIRMED")}
_RUNNING = {"reserve_state": (constants.MATCH_RE, "RESV_RUNNING")}
# What `whichMessage` stands for.
_VERDICTS = {1: "CONFIRMED", 2: "UNCONFIRMED", 3: "DENIED"}


def _listed(names: Names) -> List[str]:
    return [names] if isinstance(names, str) else list(names)


class Server(Queries):
    """PTL's object for the server, which is `self.server`."""

    _name = backend.SERVER
    default_queue = "workq"

    def __init__(self, session: Session, moms: Daemons) -> None:
        super().__init__(session)
        self.moms = moms
        self.client = self.hostname
        self.client_conf = self.pbs_conf

    @property
    def last_out(self) -> List[str]:
        return self._session.last.stdout.splitlines()

    @property
    def last_error(self) -> List[str]:
        return self._session.last.stderr.splitlines()

    @property
    def reservations(self) -> Dict[str, Reservation]:
        return {each["id"]: Reservation(attrs=each) for each in self.status(RESV)}

    @property
    def accounting_match(self) -> Callable[..., Any]:
        return self._log_matcher(backend.ACCOUNTING)

    @property
    def tracejob_match(self) -> Callable[..., Any]:
        return self._log_matcher(backend.SERVER, backend.MOM, backend.ACCOUNTING)

    @lenient
    def manager(
        self, cmd: str, obj_type: str, attrib: Any = None, id: Optional[Names] = None, runas: object = None
    ) -> int:
        __tracebackhide__ = True
        if cmd == "import" and isinstance(attrib, Mapping) and attrib["content-type"] == "application/x-python":
            self._session.scripts.append(Path(attrib["input-file"]).read_text(errors="replace"))
        for name in _listed(id or ("default" if obj_type == SCHED else "")):
            if obj_type == NODE and cmd == "delete" and not name:
                raise NotModelled("deleting all vnodes")
            words = [cmd, obj_type, "" if obj_type == SERVER else name, _qmgr_arguments(cmd, attrib)]
            self._session.request("Manager", ["qmgr", "-c", " ".join(filter(None, words))], runas)
        return 0

    def add_resource(self, name: str, type: Optional[str] = None, flag: Optional[str] = None) -> bool:
        self.manager("create", RSC, {key: value for key, value in (("type", type), ("flag", flag)) if value}, name)
        return True

    def delete_resources(self) -> None:
        for resource in self.status(RSC):
            self.manager("delete", RSC, id=resource["id"])

    def _has_hook(self, name: str) -> bool:
        return any(hook["id"] == name for hook in self.status(HOOK))

    def create_hook(self, name: str, attrs: Attributes) -> bool:
        """Create a hook and set its attributes, or return False if there is one of that name already.

        If `attrs` are refused, the hook is there all the same.
        """
        __tracebackhide__ = True
        if self._has_hook(name):
            return False
        self.manager("create", HOOK, None, name)
        if attrs:
            self.manager("set", HOOK, attrs, name)
        return True

    def delete_hook(self, name: str) -> bool:
        if self._has_hook(name):
            self.manager("delete", HOOK, id=name)
        return True

    @lenient
    def import_hook(self, name: str, body: str) -> bool:
        return self._import(name, "application/x-python", self._session.temporary_file(body, "PtlPbs"))

    @lenient
    def import_hook_config(self, hook_name: str, hook_conf: object, hook_type: object = None) -> bool:
        path = self._session.temporary_file(json.dumps(hook_conf, indent=4), "PtlPbs", ".json")
        return self._import(hook_name, "application/x-config", path)

    def _import(self, name: str, content_type: str, path: str) -> bool:
        what = {"content-type": content_type, "content-encoding": "default", "input-file": path}
        return self.manager("import", HOOK, what, name) == 0

    @lenient
    def create_import_hook(self, name: str, attrs: Attributes, body: str = "", overwrite: bool = True) -> bool:
        __tracebackhide__ = True
        if "event" not in attrs:
            return False
        if overwrite and self._has_hook(name):
            self.manager("set", HOOK, attrs, name)
        elif not self.create_hook(name, attrs):
            return False
        return self.import_hook(name, body)

    @lenient
    def submit(
        self,
        obj: Union[Job, Reservation],
        script: Optional[str] = None,
        submit_dir: Optional[str] = None,
        env: Optional[Mapping[str, str]] = None,
    ) -> str:
        __tracebackhide__ = True
        argv, variables = obj.command_line(script)
        context = Context(Path(submit_dir) if submit_dir else None, {**variables, **(env or {})})
        return self._session.request("Submit", argv, obj.username, context).split()[0]

    def _request(self, kind: str, command: Sequence[str], names: Names, runas: object) -> int:
        __tracebackhide__ = True
        self._session.request(kind, [*command, *_listed(names)], runas)
        return 0

    @lenient
    def alterjob(self, jobid: Names, attrib: Attributes, runas: object = None) -> int:
        return self._request("Alter", ["qalter", *as_options("qalter", attrib)], jobid, runas)

    @lenient
    def holdjob(self, jobid: Names, holdtype: Optional[str] = None, runas: object = None) -> int:
        return self._request("Hold", ["qhold", "-h", holdtype or "u"], jobid, runas)

    @lenient
    def rlsjob(self, jobid: Names, holdtype: Optional[str] = None, runas: object = None) -> int:
        return self._request("Release", ["qrls", "-h", holdtype or "u"], jobid, runas)

    @lenient
    def rerunjob(self, jobid: Names, extend: Optional[str] = None, runas: object = None) -> int:
        return self._request("Rerun", ["qrerun", *_forced(extend)], jobid, runas)

    @lenient
    def runjob(
        self, jobid: Names, location: Optional[str] = None, run_async: bool = False, runas: object = None
    ) -> int:
        command = ["qrun", *["-a"] * run_async, *(["-H", location] if location else [])]
        return self._request("Run", command, jobid, runas)

    @lenient
    def movejob(self, jobid: Names, destination: str, runas: object = None) -> int:
        return self._request("Move", ["qmove", destination], jobid, runas)

    @lenient
    def sigjob(self, jobid: Names, signal: str, runas: object = None) -> int:
        return self._request("Signal", ["qsig", "-s", signal], jobid, runas)

    @lenient
    def alterresv(self, resvid: str, attrib: Attributes, runas: object = None) -> int:
        given = {"-I" if name == "interactive" else name: value for name, value in attrib.items()}
        return self._request("ResvAlter", ["pbs_ralter", *as_options("pbs_ralter", given)], resvid, runas)

    @lenient
    def deljob(
        self,
        id: Names,
        extend: Optional[str] = None,
        runas: object = None,
        wait: bool = False,
        attr_W: Optional[str] = None,
    ) -> int:
        return self._delete("Deljob", id, extend or attr_W, runas, wait)

    @lenient
    def delresv(self, id: Names, runas: object = None, wait: bool = False) -> int:
        return self._delete("Delresv", id, None, runas, wait)

    @lenient
    def delete(self, id: Names, extend: Optional[str] = None, runas: object = None, wait: bool = False) -> int:
        return self._delete("Delete", id, extend, runas, wait)

    def _delete(self, kind: str, names: Names, extend: Optional[str], runas: object, wait: bool) -> int:
        are_jobs = all(name[0].isdigit() for name in _listed(names))
        self._request(kind, ["qdel", *_forced(extend)] if are_jobs else ["pbs_rdel"], names, runas)
        for name in _listed(names) if wait else ():
            self.expect(JOB if are_jobs else RESV, "queue", name, constants.UNSET)
        return 0

    def cleanup_jobs(self) -> bool:
        jobs = [job["id"] for job in self.status(JOB)]
        return not jobs or self.deljob(jobs, "force", wait=True) == 0

    @lenient
    def submit_resv(
        self,
        offset: int,
        duration: int,
        select: str = "1:ncpus=1",
        rrule: str = "",
        conf: object = None,
        confirmed: bool = True,
    ) -> Tuple[str, int, int]:
        """Submit a reservation that starts in `offset` seconds, and return its id, its start and its end."""
        start = int(time.time()) + offset
        attributes = {"Resource_List.select": select, "reserve_start": start, "reserve_end": start + duration}
        name = self.submit(Reservation(attrs={**attributes, **({"reserve_rrule": rrule} if rrule else {})}))
        if confirmed:
            self.expect(RESV, _CONFIRMED, name)
        return name, start, start + duration

    @lenient
    def alter_a_reservation(
        self,
        r: str,
        start: int,
        end: int,
        shift: int = 0,
        alter_s: bool = False,
        alter_e: bool = False,
        whichMessage: int = 1,
        confirm: bool = True,
        check_log: bool = True,
        interactive: int = 0,
        sequence: int = 1,
        runas: object = None,
        sched_down: bool = False,
    ) -> Tuple[int, int]:
        """Shift a reservation's start or end with pbs_ralter, and return the start and the end that it then has.

        With `whichMessage` 0, pbs_ralter must fail.
        """
        __tracebackhide__ = True
        moved = {"reserve_start": start + shift * alter_s, "reserve_end": end + shift * alter_e}
        attributes: Dict[str, object] = {key: moved[key] for key, on in zip(moved, (alter_s, alter_e)) if on}
        try:
            self.alterresv(r, {**attributes, **({"interactive": interactive} if interactive else {})}, runas)
        except REFUSALS["ResvAlter"]:
            if whichMessage:
                raise
            return start, end
        verdict = _VERDICTS.get(whichMessage) if interactive > 0 else "ALTER REQUESTED"
        if not whichMessage or (verdict and self.last_out != [f"pbs_ralter: {r} {verdict}"]):
            raise PtlExpectError(rv=False, rc=1, msg=f"pbs_ralter printed {self.last_out}")
        is_denied = _VERDICTS.get(whichMessage) == "DENIED"
        if whichMessage > 0 and not sched_down:
            self.expect(RESV, _CONFIRMED if confirm else _RUNNING, r)
            if check_log:
                self.log_match(f"Resv;{r};Reservation alter {'denied' if is_denied else 'confirmed'}")
        return (start, end) if is_denied else (moved["reserve_start"], moved["reserve_end"])


def _forced(extend: Optional[str]) -> List[str]:
    if extend not in (None, "force"):
        raise NotModelled(f"extend={extend!r} in one of PTL's requests")
    return ["-Wforce"] if extend else []


def _qmgr_arguments(cmd: str, attrib: Any) -> str:
    if not attrib or isinstance(attrib, str):
        return attrib or ""
    if cmd in ("import", "export"):
        return " ".join(
            attrib[key] for key in ("content-type", "content-encoding", "input-file", "output-file") if key in attrib
        )
    if cmd in ("create", "set"):
        return ",".join(_assignments(attrib))
    return "" if cmd in ("list", "print") else ",".join(attrib)


def _assignments(attributes: Attributes) -> Iterator[str]:
    """Yield each attribute as an assignment for qmgr.

    A value may be a list, or a pair of INCR or DECR and the value.
    """
    for key, value in attributes.items():
        if isinstance(value, tuple):
            key, value = key + value[0].rstrip("="), value[1]
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
        yield assignments({key: text[1:-1] if is_quoted else text})
