"""Requests that make, change or move a job: hooks first, then PBS's own checks and defaults."""

import copy
import re
import time
from typing import Mapping, Optional

from ...errors import NotModelled
from ...names import ROOT_USER
from .. import accounts, logs, texts
from ..api import views
from ..api.event import Event
from ..database import HOST, RESOURCES, UNAUTHORIZED, Attributes, Database, Record, Refused, section
from ..hooks.runner import Hooks
from . import accounting, limits, resources

_DEPENDENCY = re.compile(r"(afterok|afterany)(:[^:,]+)+")
_FRESH = {
    "Job_Name": "STDIN",
    "queue": "",
    "Checkpoint": "u",
    "Hold_Types": "n",
    "Join_Path": "n",
    "Keep_Files": "n",
    "Mail_Points": "a",
    "Priority": "0",
    "Rerunable": "True",
}
_AFTER_POSTQUEUEJOB = ("Hold_Types", "project", "Variable_List", RESOURCES)
_FIXED_ONCE_RUNNING = {"Output_Path", "Error_Path", "Join_Path", "Keep_Files", "Shell_Path_List", "group_list"}
_NO_DESTINATION = "Job rejected by all possible destinations"


class Admission:
    """Serves qsub, qalter and qmove."""

    def __init__(self, database: Database, hooks: Hooks) -> None:
        self._database = database
        self._hooks = hooks

    def through_hooks(self, event: Event, view: views.View) -> Attributes:
        """Run a request through its hooks and PBS's checks, and return its attributes as they are stored."""
        self._hooks.fire(event)
        changes = views.changes_of(view)
        attributes = {**view._before, **changes}
        is_manager = self._database.is_manager(event.requestor)
        stored = resources.accepted(self._database, attributes, attributes if is_manager else changes)
        if event._scope.event == "modifyjob":  # Here PBS lets a hook take back a resource that belongs in a chunk.
            emptied = (name for name, text in section(changes, RESOURCES).items() if not text)
            stored.update({RESOURCES + name: "" for name in emptied if "h" in self._database.flags(name)})
        return stored

    def new_record(self, prefix: str, suffix: str, attributes: Attributes, user: str) -> Record:
        record = Record(f"{prefix}{self._database.submitted}{suffix}.{HOST}", {})
        self._database.submitted += 1
        record.change(attributes)
        if not prefix:
            limits.check_owner(self._database, user)
            _check_user_list(self._database, record, user)
        record.change({"euser": user, "egroup": _group(record, user), "server": HOST, "ctime": str(int(time.time()))})
        if "select" in record.resources and not prefix:  # A reservation is spared this.
            resources.check_beside_select(self._database, record.resources)
        elif "place" in record.resources and "select" not in record.resources:
            raise Refused('Cannot have "place" without "select"')
        return record

    def submit(self, asked: Mapping[str, str], attributes: Attributes, script: str, user: str) -> Record:
        database = self._database
        sent = {**_FRESH, **attributes, **resources.as_sent(database, asked, submitting=True)}
        scope = self._hooks.scope("queuejob")
        view = views.Job(scope, "", sent, given=True)
        stored = self.through_hooks(Event(scope, user, job=view), view)
        queue = stored["queue"].partition("@")[0] or database.server.get("default_queue", "")
        job = self.new_record("", "[]" if stored.get("array_indices_submitted") else "", stored, user)
        job.script = script
        job.change(_given_by_server(job, queue))
        if job.attributes.get("depend"):
            self._hold_for_dependency(job)
        self._enqueue(job, queue, routed=False)
        summary = f"owner = {user}@{HOST}, job name = {job.attributes['Job_Name']}, queue = {queue}"
        database.logs.server(logs.JOB, "Job", job.id, f"Job Queued at request of {user}@{HOST}, {summary}")
        self.route(job)
        return job

    def _hold_for_dependency(self, job: Record) -> None:
        """Hold the job if it depends on any that have not finished, and name those by their full ids."""
        found = _DEPENDENCY.fullmatch(job.attributes["depend"])
        if not found:
            raise NotModelled(f"depend={job.attributes['depend']}")
        kind, *names = found.group().split(":")
        awaited = [each.id for each in map(self._database.find_job, names) if each.state != "F"]
        if awaited:
            holds = job.attributes["Hold_Types"].strip("n") + "s"
            job.change({"depend": ":".join([kind, *awaited]), "Hold_Types": holds})

    def _enqueue(self, job: Record, name: str, routed: bool) -> None:
        database = self._database
        if name not in database.queues:
            raise Refused("Unknown queue")
        trial = copy.deepcopy(job)
        resources.fill_defaults(database, trial, database.queues[name])
        resources.check_soft_walltime(trial.resources)
        limits.check_entry(database, trial, name, routed)
        job.attributes = {**trial.attributes, "queue": name, "qtime": str(int(time.time()))}
        job.defaults = trial.defaults
        self._register(job)
        self.settle(job)
        database.cycle_due = True
        database.logs.server(logs.DEBUG2, "Job", job.id, f"enqueuing into {name}, state {job.state} hop 1")
        accounting.queued(database, job)
        if self._hooks.of("postqueuejob"):
            self._after_queueing(job)

    def _register(self, job: Record) -> None:
        jobs = self._database.jobs
        if job.id in jobs:
            for subjob in self._database.subjobs(job):
                subjob.change({"queue": job.attributes["queue"]})
            return
        jobs[job.id] = job
        for index in texts.indices(job.attributes.get("array_indices_submitted", "")):
            subjob = Record(job.id.replace("[]", f"[{index}]"), {**job.attributes, "job_state": "Q"}, job.script)
            subjob.parent = job
            subjob.follows_parent = True
            jobs[subjob.id] = subjob

    def _after_queueing(self, job: Record) -> None:
        """Run the postqueuejob hooks, and apply their changes to the job's holds, project, variables and resources.

        PBS drops the other changes of such a hook, and keeps the job whatever the verdict.
        """
        scope = self._hooks.scope("postqueuejob")
        view = views.job_of(scope, job, given={})

        def sequel(hook: str, accepted: bool) -> None:
            changes = views.take_changes(view)
            if accepted:
                self.correct(job, {k: v for k, v in changes.items() if k.startswith(_AFTER_POSTQUEUEJOB)}, hook)

        try:
            self._hooks.fire(Event(scope, ROOT_USER, job=view), sequel)
        except Refused as reason:
            self._database.logs.server(logs.DEBUG2, "Job", job.id, str(reason))

    def route(self, job: Record) -> None:
        """Moves a job on from a routing queue, if it is in one. Raises `Refused`, and drops it, if it never can."""
        queue = self._database.queues[job.attributes["queue"]]
        moves = {"Q": "True", "H": queue.get("route_held_jobs"), "W": queue.get("route_waiting_jobs")}
        if queue.get("queue_type") != "Route" or queue.get("started") != "True" or moves.get(job.state) != "True":
            return
        may_pass = False
        for destination in queue.get("route_destinations", "").split(","):
            try:
                self._enqueue(job, destination.strip(), routed=True)
            except Refused as reason:
                may_pass |= isinstance(reason, limits.Full)
            else:
                self.route(job)
                return
        if not may_pass:
            self._database.forget(job)
            raise Refused(_NO_DESTINATION)

    def settle(self, job: Record) -> None:
        """Works out the state of a job that is not running."""
        if job.state in ("R", "E", "B", "F", "X"):
            return
        waiting = int(job.attributes.get("Execution_Time", 0)) > time.time()
        state = "H" if job.attributes.get("Hold_Types", "n") != "n" else "W" if waiting else "Q"
        eligible = job.attributes.get("etime", str(int(time.time()))) if state == "Q" else ""
        self._database.cycle_due |= state == "Q" and job.state != "Q"
        job.change({"job_state": state, "etime": eligible, **({} if waiting else {"Execution_Time": ""})})

    def alter(self, job: Record, asked: Mapping[str, str], attributes: Attributes, user: str) -> None:
        database = self._database
        sent = {**attributes, **resources.as_sent(database, asked, submitting=False)}
        scope = self._hooks.scope("modifyjob")
        view = views.Job(scope, job.id, sent, given=True)
        before = views.job_of(scope, job) if self._hooks.of("modifyjob") else None
        stored = self.through_hooks(Event(scope, user, job=view, job_o=before), view)
        database.authorize(job, user)
        check_holds(database, attributes.get("Hold_Types", ""), user)
        _check_alterable(job, stored)
        trial = self._altered(job, stored)
        resources.check_soft_walltime(trial.resources)
        if not database.is_manager(user) and section(stored, RESOURCES):
            limits.check_resources(database, trial, job.attributes["queue"])
        job.attributes = trial.attributes
        job.defaults = trial.defaults
        self.settle(job)
        database.logs.server(logs.JOB, "Job", job.id, f"Job Modified at request of {user}@{HOST}")
        database.logs.account("a", job.id, {key: job.attributes.get(key, "UNSET") for key in stored})

    def _altered(self, job: Record, stored: Attributes) -> Record:
        database = self._database
        changed = section(stored, RESOURCES)
        if "select" not in job.defaults:
            resources.check_beside_select(database, {name: changed[name] for name in changed if name != "nodes"})
        trial = Record(job.id, dict(job.attributes), defaults=job.defaults - changed.keys())
        trial.change(stored)
        _check_user_list(database, trial, job.owner)
        if "group_list" in stored:
            trial.change({"egroup": _group(trial, job.owner)})
        resources.fill_again(database, trial, "select" in changed)
        return trial

    def correct(self, job: Record, changes: Attributes, hook: str) -> None:
        """Applies what a hook has set on a job that the server already has."""
        self.log_changes(job, changes, hook)
        if "select" in job.defaults:  # PBS makes that one anew.
            changes = {key: text for key, text in changes.items() if key != RESOURCES + "select"}
        job.defaults -= section(changes, RESOURCES).keys()
        job.change(resources.accepted(self._database, changes, changes))
        resources.fill_again(self._database, job, RESOURCES + "select" in changes)
        self.settle(job)

    def log_changes(self, job: Record, changes: Attributes, hook: str) -> None:
        for key, text in changes.items():
            if key != "Variable_List":
                self._database.logs.server(logs.JOB, "Job", job.id, f"'{hook}' hook set job's {key} = {text}")
                self._database.logs.account("a", job.id, {key: text})

    def move(self, job: Record, destination: str, user: str) -> None:
        scope = self._hooks.scope("movejob")
        source = views.queue_of(scope, job.attributes["queue"])
        view = views.job_of(scope, job, given={"queue": destination})
        self._hooks.fire(Event(scope, user, src_queue=source, job=view))
        self._database.authorize(job, user)
        if job.state not in ("Q", "H", "W"):
            raise Refused("Request invalid for state of job")
        name, _, server = str(view.queue).partition("@")
        if server not in ("", HOST):
            raise NotModelled("moving a job to another server")
        self._enqueue(job, name, routed=self._database.is_manager(user))
        self._database.logs.server(logs.JOB, "Job", job.id, f"Job moved to {name} at request of {user}@{HOST}")
        self.route(job)


def check_holds(database: Database, holds: str, user: str) -> None:
    """Refuse an operator's or a system hold, unless the user is a manager."""
    if set(holds) & set("os") and not database.is_manager(user):
        raise Refused(UNAUTHORIZED)


def _check_alterable(job: Record, stored: Attributes) -> None:
    if job.parent or job.state == "F":
        raise Refused("Invalid request")
    if job.state != "R":
        return
    for name in section(stored, RESOURCES).keys() - {"walltime", "cput", "soft_walltime"}:
        raise Refused(f"Cannot modify attribute while job running  {RESOURCES}{name}")
    for name in stored.keys() & _FIXED_ONCE_RUNNING:
        raise NotModelled(f"changing the {name} of a running job")


def _for_this_host(entries: str) -> Optional[str]:
    """Return the name that a list such as group_list gives for this host, or None.

    The entry for this host wins over one for no host.
    """
    by_host = {host: name for name, _, host in (entry.strip().partition("@") for entry in entries.split(",") if entry)}
    return by_host.get(HOST) or by_host.get("")


def _check_user_list(database: Database, job: Record, user: str) -> None:
    if "User_List" not in job.attributes or _for_this_host(job.attributes["User_List"]) == user:
        return
    if user == ROOT_USER or database.server.get("flatuid") == "True":
        raise NotModelled("a job that runs as another user than its owner")
    raise Refused("Bad UID for job execution")


def _group(record: Record, user: str) -> str:
    group = _for_this_host(record.attributes.get("group_list", "")) or accounts.group_of(user)
    if not accounts.is_member(user, group):
        raise Refused("Bad GID for job execution")
    return group


def _given_by_server(job: Record, queue: str) -> Attributes:
    """Return the attributes that the server gives a new job, such as its owner and its default output paths.

    qsub has put the folder into PBS_O_WORKDIR, from which the default paths are made.
    """
    attributes = job.attributes
    variables = {**texts.variables(attributes["Variable_List"]), "PBS_O_QUEUE": queue, "PBS_O_HOST": HOST}
    is_array = "[]" in job.id
    number = re.split(r"[\[.]", job.id)[0] + (".^array_index^" if is_array else "")
    start = f"{HOST}:{variables['PBS_O_WORKDIR']}/{attributes['Job_Name']}"
    defaults = {"Output_Path": f"{start}.o{number}", "Error_Path": f"{start}.e{number}"}
    defaults["project"] = "_pbs_project_default"
    return {
        **{key: text for key, text in defaults.items() if key not in attributes},
        "Job_Owner": f"{job.owner}@{HOST}",
        "Submit_Host": HOST,
        "hop_count": "1",
        "array": "True" if is_array else "",
        "Variable_List": texts.variable_list(variables),
    }
