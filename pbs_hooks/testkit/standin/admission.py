"""Requests that make or change a job or a reservation: hooks first, then PBS's own checks and defaults."""

import copy
import re
import time
from typing import List, Mapping

from ..errors import NotModelled
from ..names import ROOT_USER
from . import resources, views
from .database import HOST, RESOURCES, Attributes, Database, Record, Refused, section
from .hooks import Hooks, permission

_RANGE = re.compile(r"([0-9]+)-([0-9]+)")
_DEPENDENCY = re.compile(r"(afterok|afterany)((?::[^:,]+)+)")
_OVER_LIMIT = "Job violates queue and/or server resource limits"
_FRESH = {"Job_Name": "STDIN", "Hold_Types": "n", "Priority": "0", "Rerunable": "True", "Join_Path": "n"}


class Admission:
    def __init__(self, database: Database, hooks: Hooks) -> None:
        self._database = database
        self._hooks = hooks

    def _through_hooks(self, kind: str, user: str, view: views.View, **parameters: object) -> Attributes:
        self._hooks.fire(kind, user, **{"resv" if kind == "resvsub" else "job": view}, **parameters)
        changes = views.changes_of(view)
        attributes = {**view._attributes, **changes}
        return resources.accepted(self._database, attributes, changes if user != ROOT_USER else attributes)

    def _new(self, prefix: str, suffix: str, attributes: Attributes, user: str) -> Record:
        record = Record(f"{prefix}{self._database.submitted}{suffix}.{HOST}", {"euser": user})
        self._database.submitted += 1
        record.change(attributes)
        if "select" in record.resources and not prefix:  # A reservation is spared this.
            resources.check_beside_select(self._database, record.resources)
        elif "place" in record.resources and "select" not in record.resources:
            raise Refused('Cannot have "place" without "select"')
        return record

    def submit(self, asked: Mapping[str, str], attributes: Attributes, script: str, user: str) -> Record:
        database = self._database
        sent = {**_FRESH, "queue": "", **attributes, **resources.as_sent(database, asked, submitting=True)}
        stored = self._through_hooks("queuejob", user, views.Job(database, "", sent, permission("queuejob"), False))
        indices = _indices(stored.get("array_indices_submitted", ""))
        job = self._new("", "[]" if indices else "", stored, user)
        now = str(int(time.time()))
        job.script = script
        job.change({"Job_Owner": f"{user}@{HOST}", "ctime": now, "qtime": now, "array": "True" if indices else ""})
        self._enqueue(job, stored["queue"] or database.server.get("default_queue", ""))
        if job.attributes.get("depend") and self._awaited(job):
            job.change({"Hold_Types": job.attributes["Hold_Types"].strip("n") + "s"})
        database.jobs[job.id] = job
        for index in indices:
            subjob = Record(job.id.replace("[]", f"[{index}]"), {**job.attributes, "job_state": "Q"}, script)
            subjob.parent = job
            database.jobs[subjob.id] = subjob
        self.settle(job)
        return job

    def _awaited(self, job: Record) -> List[Record]:
        found = _DEPENDENCY.fullmatch(job.attributes["depend"])
        if not found:
            raise NotModelled(f"depend={job.attributes['depend']}")
        return [each for each in map(self._database.find_job, found.group(2)[1:].split(":")) if each.state != "F"]

    def _enqueue(self, job: Record, name: str) -> None:
        database = self._database
        if name not in database.queues:
            raise Refused("Unknown queue")
        queue = database.queues[name]
        if queue.get("enabled") != "True":
            raise Refused("Queue is not enabled")
        trial = copy.deepcopy(job)
        resources.fill_defaults(database, trial, queue)
        if not resources.within_limits(database, trial, queue):
            raise Refused(_OVER_LIMIT)
        if queue["queue_type"] == "Route" and queue.get("started") == "True":
            return self._route(job, queue.get("route_destinations", "").split(","))
        job.attributes = {**trial.attributes, "queue": name}
        job.defaults = trial.defaults
        return None

    def _route(self, job: Record, destinations: List[str]) -> None:
        for destination in destinations:
            try:
                return self._enqueue(job, destination)
            except Refused:
                continue
        raise Refused("Job rejected by all possible destinations")

    def settle(self, job: Record) -> None:
        """Works out the state of a job that is not running."""
        if job.state in ("R", "B", "F", "X"):
            return
        waiting = int(job.attributes.get("Execution_Time", 0)) > time.time()
        state = "H" if job.attributes["Hold_Types"] != "n" else "W" if waiting else "Q"
        eligible = job.attributes.get("etime", str(int(time.time()))) if state == "Q" else ""
        self._database.cycle_due |= state == "Q" and job.state != "Q"
        job.change({"job_state": state, "etime": eligible, **({} if waiting else {"Execution_Time": ""})})

    def alter(self, job: Record, asked: Mapping[str, str], attributes: Attributes, user: str) -> None:
        database = self._database
        sent = {**attributes, **resources.as_sent(database, asked, submitting=False)}
        view = views.Job(database, job.id, sent, permission("modifyjob"), False)
        stored = self._through_hooks("modifyjob", user, view, job_o=views.Job(database, job.id, job.attributes))
        authorize(job, user)
        changed = section(stored, RESOURCES)
        if job.parent or job.state == "F":
            raise Refused("Invalid request")
        for name in changed.keys() - {"walltime", "cput"} if job.state == "R" else ():
            raise Refused(f"Cannot modify attribute while job running  {RESOURCES}{name}")
        if "select" not in job.defaults:
            resources.check_beside_select(database, {name: changed[name] for name in changed if name != "nodes"})
        trial = Record(job.id, dict(job.attributes), defaults=job.defaults - changed.keys())
        trial.change(stored)
        if "select" in changed:
            trial.defaults |= {name for name in trial.resources if "h" in database.flags(name)}
        resources.fill_defaults(database, trial, database.queues[job.attributes["queue"]])
        if user != ROOT_USER and not resources.within_limits(database, trial, database.queues[job.attributes["queue"]]):
            raise Refused(_OVER_LIMIT)
        job.attributes = trial.attributes
        job.defaults = trial.defaults
        self.settle(job)

    def correct(self, job: Record, changes: Attributes) -> None:
        """Applies what a runjob hook has set before it rejected."""
        if "select" in job.defaults:  # PBS makes that one anew.
            changes = {key: text for key, text in changes.items() if key != RESOURCES + "select"}
        job.defaults -= section(changes, RESOURCES).keys()
        job.change(resources.accepted(self._database, changes, changes))
        if RESOURCES + "select" in changes:
            job.defaults |= {name for name in job.resources if "h" in self._database.flags(name)}
        resources.fill_defaults(self._database, job, self._database.queues[job.attributes["queue"]])
        self.settle(job)

    def move(self, job: Record, destination: str, user: str) -> None:
        view = views.Job(self._database, job.id, {**job.attributes, "queue": destination}, permission("movejob"))
        self._hooks.fire(
            "movejob", user, job=view, src_queue=views.Server(self._database).queue(job.attributes["queue"])
        )
        authorize(job, user)
        if job.state not in ("Q", "H", "W"):
            raise Refused("Request invalid for state of job")
        self._enqueue(job, str(view.queue))
        self._database.cycle_due = True

    def reserve(self, asked: Mapping[str, str], attributes: Attributes, user: str) -> Record:
        database = self._database
        start = int(attributes["reserve_start"])
        length = int(attributes.get("reserve_duration") or int(attributes["reserve_end"]) - start)
        given = {key: value for key, value in attributes.items() if key != "reserve_duration"}
        sent = {**given, **resources.as_sent(database, {"walltime": str(length), **asked}, submitting=True)}
        stored = self._through_hooks(
            "resvsub", user, views.Reservation(database, "", sent, permission("resvsub"), False)
        )
        reservation = self._new("R", "", stored, user)
        resources.fill_defaults(database, reservation, {})
        times = {"reserve_end": str(start + length), "reserve_duration": str(length)}
        reservation.change({**times, "Reserve_Owner": f"{user}@{HOST}", "queue": reservation.id.partition(".")[0]})
        return reservation


def authorize(job: Record, user: str) -> None:
    if user not in (ROOT_USER, job.owner):
        raise Refused("Unauthorized Request ")


def _indices(text: str) -> range:
    found = _RANGE.fullmatch(text)
    if text and not found:
        raise NotModelled(f"the array range {text}")
    return range(int(found.group(1)), int(found.group(2)) + 1) if found else range(0)
