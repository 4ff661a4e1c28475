"""Reservations, advance and standing, from their submission to their end."""

import contextlib
import time
from typing import Callable, Dict, List, Mapping, Optional, Tuple

from ...errors import NotModelled
from ...names import ROOT_USER
from .. import logs, texts
from ..api import views
from ..api.constants import RESERVATION_STATES
from ..api.event import Event
from ..api.management import management
from ..database import HOST, RESOURCES, Attributes, Database, Record, Refused
from ..hooks.runner import Hooks
from . import recurrence, resources
from .admission import Admission
from .first_fit import FirstFit, open_vnodes
from .windows import BAD_TIMES, end_of, expected_end, moved_times, overlapping, start_of, times_from, windows_of

_NEVER_A_LIMIT = ("nodes", "nodect", "select", "place", "walltime")
_AHEAD = ("RESV_CONFIRMED", "RESV_DEGRADED")
_RETRY_SECONDS = 600
_DEGRADED = str(RESERVATION_STATES["RESV_DEGRADED"])
_UNDECIDED = ("RESV_UNCONFIRMED", "RESV_BEING_ALTERED")


class Reservations:
    """Makes, confirms, begins and ends reservations. `end_job` deletes a job."""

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
        reservation = self._admission.new_record(
            "S" if "reserve_rrule" in stored else "R", "", {**defaults, **stored, **times_from(stored)}, user
        )
        if start_of(reservation) < int(time.time()) - 60:
            raise Refused(BAD_TIMES)
        recurs = _make_standing(reservation) if "reserve_rrule" in stored else {}
        reservation.change({"Reserve_Owner": owner, "queue": reservation.id.partition(".")[0]})
        self._fill(reservation)
        database.reservations[reservation.id] = reservation
        database.queues[reservation.attributes["queue"]] = {}
        self._set_state(reservation, "RESV_UNCONFIRMED")
        self._tell_of_queue("create", reservation, None)
        self._log(reservation, f"New reservation submitted{_said(reservation.attributes)}{_fields(recurs)}")
        database.logs.account("U", reservation.id, {"requestor": owner, **recurs})
        database.cycle_due = True
        return reservation

    def _fill(self, reservation: Record) -> None:
        is_generated = "select" not in reservation.resources or "select" in reservation.defaults
        has_place = "place" in reservation.resources
        resources.fill_defaults(self._database, reservation, {})
        if is_generated and not has_place:
            reservation.change({RESOURCES + "place": "free"})

    def alter(self, reservation: Record, asked: Mapping[str, str], attributes: Attributes, user: str) -> None:
        if asked or "reserve_rrule" in reservation.attributes or _is_degraded(reservation):
            raise NotModelled("changing the select of a reservation, or one that is standing or degraded")
        scope = self._hooks.scope("modifyresv")
        view = views.Reservation(scope, reservation.id, attributes, given=True)
        before = views.reservation_of(scope, reservation)
        stored = self._admission.through_hooks(Event(scope, user, job=None, job_o=None, resv=view, resv_o=before), view)
        self._database.authorize(reservation, user)
        if any(key.startswith(RESOURCES) for key in stored):
            raise NotModelled("a modifyresv hook that sets resources")
        times = moved_times(reservation, stored)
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
        """Confirm or deny each reservation that is new, altered or degraded, and return those that are denied.

        This is the scheduler's part.
        """
        denied = []
        for reservation in list(self._database.reservations.values()):
            if _is_due_for_retry(reservation):
                self._reconfirm(reservation)
            if reservation.attributes["reserve_state"] not in _UNDECIDED:
                continue
            before = self._unaltered.pop(reservation.id, {})
            nodes = self._place(reservation)
            if nodes:
                was_running = before.get("reserve_state") == "RESV_RUNNING"
                if not before:
                    self._tell_of_queue("set", reservation, [("enabled", "=", "True")])
                self._confirm(reservation, nodes, was_running, "alter confirmed" if before else "confirmed")
                continue
            denied.append(reservation)
            if "resv_nodes" in before:
                reservation.attributes = before
                self._log(reservation, "Reservation alter denied")
            else:
                self._database.logs.server(logs.JOB, "Resv", reservation.id, "Reservation denied")
                self._remove(reservation)
        return denied

    def _reconfirm(self, reservation: Record) -> None:
        """Confirm a degraded reservation again on vnodes that are usable, or else plan the next attempt.

        One that has a job on a vnode that it has lost stays as it is.
        """
        database = self._database
        inside = [job for job in database.running() if job.attributes["queue"] == reservation.attributes["queue"]]
        in_use = [vnode for job in inside for vnode in texts.vnodes_of(job.attributes["exec_vnode"])]
        nodes = self._place(reservation) if all(map(database.is_usable, in_use)) else ""
        if nodes:
            reservation.change({"reserve_retry": "0"})
            self._confirm(reservation, nodes, reservation.attributes["reserve_state"] == "RESV_RUNNING", "confirmed")
        else:
            self._plan_retry(reservation, "Next attempt")

    def _place(self, reservation: Record) -> str:
        """Choose the vnodes of a reservation, and return them as its resv_nodes, or "" if it does not fit.

        All occurrences get the same vnodes, and those that it already has come first.
        """
        has = texts.vnodes_of(reservation.attributes.get("resv_nodes", ""))
        vnodes = sorted(open_vnodes(self._database, ""), key=lambda name: name not in has)
        fit = FirstFit(self._database, reservation, vnodes)
        in_the_way = [self._in_the_way(reservation, *window) for window in windows_of(reservation)]
        nodes = fit.place(list(dict.fromkeys(each for others in in_the_way for each in others)))
        if not nodes and len(in_the_way) > 1 and all(map(fit.place, in_the_way)):
            raise NotModelled("a standing reservation whose occurrences need different vnodes")
        return nodes or ""

    def _in_the_way(self, reservation: Record, start: int, end: int) -> List[Record]:
        database = self._database
        reserved = {each.attributes["queue"] for each in database.reservations.values()}
        jobs = (job for job in database.running() if job.attributes["queue"] not in reserved)
        others = (each for each in overlapping(database, start, end) if each is not reservation)
        return [*others, *(job for job in jobs if expected_end(job) > start)]

    def _confirm(self, reservation: Record, nodes: str, is_running: bool, verdict: str) -> None:
        reservation.change({"resv_nodes": nodes})
        fields = {"requestor": f"Scheduler@{HOST}", "start": start_of(reservation), "end": end_of(reservation)}
        fields["nodes"] = nodes
        if "reserve_rrule" in reservation.attributes:
            later = len(reservation.later_starts)
            reservation.change({"reserve_execvnodes": f"{later + 1}#{nodes}{{0{f'-{later}' if later else ''}}}"})
            fields["count"] = reservation.attributes["reserve_count"]
        self._set_state(reservation, "RESV_RUNNING" if is_running else "RESV_CONFIRMED")
        self._log(reservation, f"Reservation {verdict}")
        self._database.logs.account("Y", reservation.id, fields)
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

    def _tell_of_queue(self, verb: str, reservation: Record, given: Optional[List[Tuple[str, str, str]]]) -> None:
        """Fire the management event for the queue of a reservation.

        The server makes that queue, and enables it, by requests to itself.
        """
        request = management(verb, "queue", reservation.attributes["queue"], given, None)
        self._hooks.tell_managers("pbs_server", request)

    def _tell(self, kind: str, requestor: str, reservation: Record) -> None:
        """Run the hooks for the event `kind` of a reservation. The verdict of these hooks changes nothing."""
        if self._hooks.of(kind):
            scope = self._hooks.scope(kind)
            with contextlib.suppress(Refused):
                self._hooks.fire(Event(scope, requestor, resv=views.reservation_of(scope, reservation)))

    def delete(self, reservation: Record, user: str) -> None:
        self._database.authorize(reservation, user)
        if reservation.attributes["reserve_state"] != "RESV_UNCONFIRMED":
            self._tell("resv_end", user, reservation)
        self._database.logs.account("K" if user == ROOT_USER else "k", reservation.id, {"requestor": f"{user}@{HOST}"})
        self._remove(reservation)

    def _remove(self, reservation: Record) -> None:
        database = self._database
        self._shape_queue(reservation)
        for job in self._jobs_in(reservation):
            if not job.parent and job.state != "F":
                self._end_job(job)
        del database.reservations[reservation.id], database.queues[reservation.attributes["queue"]]
        self._unaltered.pop(reservation.id, None)
        database.logs.server(logs.DEBUG, "Resv", reservation.id, "reservation deleted")
        database.cycle_due = True

    def _jobs_in(self, reservation: Record) -> List[Record]:
        queue = reservation.attributes["queue"]
        return [job for job in self._database.jobs.values() if job.attributes["queue"] == queue]

    def catch_up(self) -> None:
        for each in list(self._database.reservations.values()):
            self._check_vnodes(each)
            if start_of(each) <= time.time() < end_of(each) and each.attributes["reserve_state"] in _AHEAD:
                self._begin(each)
            if end_of(each) <= time.time() and each.later_starts:
                self._end_occurrence(each)
            elif end_of(each) <= time.time():
                self.delete(each, ROOT_USER)
            self._database.cycle_due |= _is_due_for_retry(each)

    def _check_vnodes(self, reservation: Record) -> None:
        """Mark a reservation as degraded while one of its vnodes is offline or down, and as sound again afterwards.

        A reservation that is running says so only in its substate.
        """
        attributes = reservation.attributes
        vnodes = [name for name in texts.vnodes_of(attributes.get("resv_nodes", "")) if name in self._database.nodes]
        is_whole = all(map(self._database.is_usable, vnodes))
        is_running = attributes["reserve_state"] == "RESV_RUNNING"
        if is_whole and _is_degraded(reservation):
            reservation.change({"reserve_retry": "0"})
            self._set_state(reservation, "RESV_RUNNING" if is_running else "RESV_CONFIRMED")
        elif not is_whole and not _is_degraded(reservation):
            if attributes["reserve_state"] in _UNDECIDED:
                raise NotModelled("a reservation that loses a vnode while it is being altered")
            state = "RESV_RUNNING" if is_running else "RESV_DEGRADED"
            reservation.change({"reserve_state": state, "reserve_substate": _DEGRADED})
            self._plan_retry(reservation, "An attempt")

    def _plan_retry(self, reservation: Record, attempt: str) -> None:
        now = int(time.time())
        retry = now + int(self._database.server.get("reserve_retry_time", _RETRY_SECONDS))
        if now < start_of(reservation):
            retry = min(retry, start_of(reservation))
        reservation.change({"reserve_retry": str(retry)})
        self._log(reservation, f"{attempt} to reconfirm reservation will be made on {time.ctime(retry)}")

    def _end_occurrence(self, reservation: Record) -> None:
        """End one occurrence of a standing reservation with its running jobs, and move on to the next.

        Jobs that have not started wait for the next occurrence.
        """
        self._tell("resv_end", ROOT_USER, reservation)
        for job in self._jobs_in(reservation):
            if job.state == "R":
                self._end_job(job)
        start = reservation.later_starts.pop(0)
        end = start + end_of(reservation) - start_of(reservation)
        index = int(reservation.attributes["reserve_index"]) + 1
        reservation.change({"reserve_start": str(start), "reserve_end": str(end), "reserve_index": str(index)})
        self._set_state(reservation, "RESV_CONFIRMED")

    def _begin(self, reservation: Record) -> None:
        attributes = reservation.attributes
        was_degraded = _is_degraded(reservation)
        self._set_state(reservation, "RESV_RUNNING")
        reservation.change({"reserve_substate": _DEGRADED} if was_degraded else {})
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


def _make_standing(reservation: Record) -> Attributes:
    """Give a standing reservation its occurrences, and return the rule and the time zone as fields for the logs."""
    rule = reservation.attributes["reserve_rrule"]
    zone = reservation.attributes["reserve_timezone"]
    starts = recurrence.starts(rule, zone, start_of(reservation), end_of(reservation) - start_of(reservation))
    reservation.later_starts = starts[1:]
    reservation.change({"reserve_index": "1", "reserve_count": str(len(starts))})
    return {"recurrence_rrule": rule, "timezone": zone}


def _fields(fields: Attributes) -> str:
    return "".join(f" {key}={text}" for key, text in fields.items())


def _is_degraded(reservation: Record) -> bool:
    return reservation.attributes["reserve_substate"] == _DEGRADED


def _is_due_for_retry(reservation: Record) -> bool:
    return _is_degraded(reservation) and int(reservation.attributes["reserve_retry"]) <= time.time()


def _said(times: Mapping[str, str]) -> str:
    keys = (key for key in ("start", "end") if f"reserve_{key}" in times)
    return "".join(f" {key}={time.ctime(int(times['reserve_' + key]))}" for key in keys)
