"""Advance reservations, from their submission to their end."""

import contextlib
import time
from typing import Callable, Dict, List, Mapping

from ...errors import NotModelled
from ...names import ROOT_USER
from .. import logs, texts
from ..api import views
from ..api.constants import RESERVATION_STATES
from ..api.event import Event
from ..database import HOST, RESOURCES, Attributes, Database, Record, Refused
from ..hooks.runner import Hooks
from . import resources
from .admission import Admission, authorize
from .first_fit import FirstFit, open_vnodes

_NEVER_A_LIMIT = ("nodes", "nodect", "select", "place", "walltime")
_BAD_TIMES = "Bad time specification(s)"
_WALLTIME = RESOURCES + "walltime"
_UNDECIDED = ("RESV_UNCONFIRMED", "RESV_BEING_ALTERED")


class Reservations:
    """`end_job` deletes a job."""

    def __init__(self, database: Database, hooks: Hooks, admission: Admission, end_job: Callable[[Record], None]):
        self._database = database
        self._hooks = hooks
        self._admission = admission
        self._end_job = end_job
        # How each that is being altered was before.
        self._unaltered: Dict[str, Attributes] = {}

    def submit(self, asked: Mapping[str, str], attributes: Attributes, user: str) -> Record:
        database = self._database
        given = dict(attributes)
        # pbs_rsub sends a duration as a walltime.
        length = {"walltime": given.pop("reserve_duration")} if "reserve_duration" in given else {}
        sent = {**given, **resources.as_sent(database, {**length, **asked}, submitting=True)}
        sent["Variable_List"] = f"PBS_O_LOGNAME={user},PBS_O_HOST={HOST}"
        scope = self._hooks.scope("resvsub")
        view = views.Reservation(scope, "", sent, given=True)
        stored = self._admission.through_hooks(Event(scope, user, resv=view), view)
        owner = f"{user}@{HOST}"
        defaults = {"Reserve_Name": "NULL", "Authorized_Users": owner, "reserve_count": "1", "hop_count": "1"}
        reservation = self._admission.new_record("R", "", {**defaults, **stored, **_times(stored)}, user)
        if _start(reservation) < int(time.time()) - 60:
            raise Refused(_BAD_TIMES)
        reservation.change({"Reserve_Owner": owner, "queue": reservation.id.partition(".")[0]})
        self._fill(reservation)
        database.reservations[reservation.id] = reservation
        database.queues[reservation.attributes["queue"]] = {}
        self._set_state(reservation, "RESV_UNCONFIRMED")
        self._log(reservation, f"New reservation submitted{_said(reservation.attributes)}")
        database.logs.account("U", reservation.id, {"requestor": owner})
        database.cycle_due = True
        return reservation

    def _fill(self, reservation: Record) -> None:
        is_generated = "select" not in reservation.resources or "select" in reservation.defaults
        has_place = "place" in reservation.resources
        resources.fill_defaults(self._database, reservation, {})
        if is_generated and not has_place:
            reservation.change({RESOURCES + "place": "free"})

    def alter(self, reservation: Record, asked: Mapping[str, str], attributes: Attributes, user: str) -> None:
        if asked:
            raise NotModelled("changing the select of a reservation")
        scope = self._hooks.scope("modifyresv")
        view = views.Reservation(scope, reservation.id, attributes, given=True)
        before = views.reservation_of(scope, reservation)
        stored = self._admission.through_hooks(Event(scope, user, job=None, job_o=None, resv=view, resv_o=before), view)
        authorize(reservation, user)
        if any(key.startswith(RESOURCES) for key in stored):
            raise NotModelled("a modifyresv hook that sets resources")
        times = _moved(reservation, stored)
        moved = {key: text for key, text in times.items() if text != reservation.attributes[key]}
        if "reserve_start" in moved and reservation.attributes["reserve_state"] == "RESV_RUNNING":
            raise NotModelled("changing the start of a reservation that is running")
        self._log(reservation, f"Attempting to modify reservation{_said(moved)}")
        reservation.change({key: text for key, text in stored.items() if key not in times})
        if stored.keys() & times.keys():
            self._unaltered.setdefault(reservation.id, dict(reservation.attributes))
            reservation.change({**times, "reserve_state": "RESV_BEING_ALTERED"})
            self._database.cycle_due = True
        self._shape_queue(reservation)

    def decide(self) -> List[Record]:
        """The scheduler's part: confirms or denies each that is new or altered. Gives those that it denies."""
        denied = []
        for reservation in list(self._database.reservations.values()):
            if reservation.attributes["reserve_state"] not in _UNDECIDED:
                continue
            before = self._unaltered.pop(reservation.id, {})
            nodes = self._place(reservation)
            if nodes:
                self._confirm(reservation, nodes, before)
                continue
            denied.append(reservation)
            if "resv_nodes" in before:
                reservation.attributes = before
                self._log(reservation, "Reservation alter denied")
            else:
                self._database.logs.server(logs.JOB, "Resv", reservation.id, "Reservation denied")
                self._remove(reservation)
        return denied

    def _place(self, reservation: Record) -> str:
        database = self._database
        others = [
            each for each in overlapping(database, _start(reservation), _end(reservation)) if each is not reservation
        ]
        reserved = {each.attributes["queue"] for each in database.reservations.values()}
        for job in database.running():
            if job.attributes["queue"] not in reserved and _expected_end(job) > _start(reservation):
                others.append(job)
        return FirstFit(database, reservation, list(open_vnodes(database, ""))).place(others) or ""

    def _confirm(self, reservation: Record, nodes: str, before: Attributes) -> None:
        reservation.change({"resv_nodes": nodes})
        was_running = before.get("reserve_state") == "RESV_RUNNING"
        self._set_state(reservation, "RESV_RUNNING" if was_running else "RESV_CONFIRMED")
        self._log(reservation, "Reservation alter confirmed" if before else "Reservation confirmed")
        fields = {"requestor": f"Scheduler@{HOST}", "start": _start(reservation), "end": _end(reservation)}
        self._database.logs.account("Y", reservation.id, {**fields, "nodes": nodes})
        self._tell("resv_confirm", "Scheduler", reservation)

    def _set_state(self, reservation: Record, state: str) -> None:
        reservation.change({"reserve_state": state, "reserve_substate": str(RESERVATION_STATES[state])})
        self._shape_queue(reservation)

    def _shape_queue(self, reservation: Record) -> None:
        attributes = reservation.attributes
        queue = self._database.queues[attributes["queue"]]
        queue.update(queue_type="Execution", enabled=str("resv_nodes" in attributes))
        queue["started"] = str(attributes["reserve_substate"] == str(RESERVATION_STATES["RESV_RUNNING"]))
        for acl, key in (("acl_user", "Authorized_Users"), ("acl_group", "Authorized_Groups")):
            if key in attributes:
                queue.update({f"{acl}_enable": "True", f"{acl}s": attributes[key]})
        queue.update({f"resources_max.{k}": v for k, v in reservation.resources.items() if k not in _NEVER_A_LIMIT})

    def _tell(self, kind: str, requestor: str, reservation: Record) -> None:
        """The verdict of these hooks changes nothing."""
        if self._hooks.of(kind):
            scope = self._hooks.scope(kind)
            with contextlib.suppress(Refused):
                self._hooks.fire(Event(scope, requestor, resv=views.reservation_of(scope, reservation)))

    def delete(self, reservation: Record, user: str) -> None:
        authorize(reservation, user)
        if reservation.attributes["reserve_state"] != "RESV_UNCONFIRMED":
            self._tell("resv_end", user, reservation)
        self._database.logs.account("K" if user == ROOT_USER else "k", reservation.id, {"requestor": f"{user}@{HOST}"})
        self._remove(reservation)

    def _remove(self, reservation: Record) -> None:
        database = self._database
        queue = reservation.attributes["queue"]
        for job in [job for job in database.jobs.values() if job.attributes["queue"] == queue and not job.parent]:
            if job.state != "F":
                self._end_job(job)
        del database.reservations[reservation.id], database.queues[queue]
        self._unaltered.pop(reservation.id, None)
        database.logs.server(logs.DEBUG, "Resv", reservation.id, "reservation deleted")
        database.cycle_due = True

    def catch_up(self) -> None:
        for each in list(self._database.reservations.values()):
            self._check_whole(each)
            if _start(each) <= time.time() < _end(each) and each.attributes["reserve_state"] == "RESV_CONFIRMED":
                self._begin(each)
            if _end(each) <= time.time():
                self.delete(each, ROOT_USER)

    def _check_whole(self, reservation: Record) -> None:
        database = self._database
        for name in texts.vnodes_of(reservation.attributes.get("resv_nodes", "")):
            if name in database.nodes and not database.is_usable(name):
                raise NotModelled("a degraded reservation")

    def _begin(self, reservation: Record) -> None:
        attributes = reservation.attributes
        self._set_state(reservation, "RESV_RUNNING")
        fields = {
            "owner": attributes["Reserve_Owner"],
            "name": attributes["Reserve_Name"],
            "queue": attributes["queue"],
        }
        fields.update(ctime=attributes["ctime"], start=attributes["reserve_start"], end=attributes["reserve_end"])
        fields.update(duration=attributes["reserve_duration"], nodes=attributes["resv_nodes"])
        self._database.logs.account("B", reservation.id, fields)
        self._database.cycle_due = True
        self._tell("resv_begin", ROOT_USER, reservation)

    def _log(self, reservation: Record, message: str) -> None:
        self._database.logs.server(logs.RESV, "Resv", reservation.id, message)


def overlapping(database: Database, start: float, end: float) -> List[Record]:
    """The reservations that have vnodes at some moment between these two."""
    placed = (each for each in database.reservations.values() if "resv_nodes" in each.attributes)
    return [each for each in placed if _start(each) < end and _end(each) > start]


def _expected_end(job: Record) -> float:
    walltime = job.resources.get("walltime")
    return int(job.attributes["stime"]) + texts.seconds(walltime) if walltime else float("inf")


def _start(reservation: Record) -> int:
    return int(reservation.attributes["reserve_start"])


def _end(reservation: Record) -> int:
    return int(reservation.attributes["reserve_end"])


def _times(given: Mapping[str, str]) -> Attributes:
    """All of the start, the end and the length, from any two."""
    written = given.get("reserve_duration") or given.get(_WALLTIME)
    length = texts.seconds(written) if written else None
    start, end = (int(given[key]) if given.get(key) else None for key in ("reserve_start", "reserve_end"))
    if length is not None and start is None and end is not None:
        start = end - length
    if length is not None and start is not None and end is None:
        end = start + length
    if start is None or end is None or end <= start or length not in (None, end - start):
        raise Refused(_BAD_TIMES)
    times = {"reserve_start": str(start), "reserve_end": str(end), "reserve_duration": str(end - start)}
    return {**times, _WALLTIME: texts.written("time", end - start)}


def _moved(reservation: Record, request: Mapping[str, str]) -> Attributes:
    """What the request leaves open stays: the start first, and then the end."""
    given = {key: request[key] for key in ("reserve_start", "reserve_end", "reserve_duration") if request.get(key)}
    for key in ("reserve_start", "reserve_end"):
        if len(given) < 2:
            given.setdefault(key, reservation.attributes[key])
    return _times(given)


def _said(times: Mapping[str, str]) -> str:
    keys = (key for key in ("start", "end") if f"reserve_{key}" in times)
    return "".join(f" {key}={time.ctime(int(times['reserve_' + key]))}" for key in keys)
