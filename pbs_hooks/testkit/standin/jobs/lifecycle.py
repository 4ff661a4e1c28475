"""Starting and ending jobs."""

import contextlib
import itertools
import time
from typing import Set

from ...backend import MOM
from ...errors import NotModelled
from .. import logs, status, texts
from ..api import views
from ..api.event import Event
from ..database import AVAILABLE, HOST, RESOURCES, USED, Attributes, Database, Record, Refused, section
from ..hooks.runner import Hooks
from ..mom import exits
from ..mom.mom import Mom
from . import accounting
from .admission import Admission

_MOST_ATTEMPTS = 21
_ONLY_IF_REJECTED = {"Hold_Types", "Execution_Time", "depend", "project"}
_ONLY_IF_ACCEPTED = {"Output_Path", "Error_Path"}
_OF_A_RUN = ("exec_vnode", "exec_host", "exec_host2", "session_id", "jobdir", "stime")
_SUBSTATES = {"terminated": "91", "finished": "92", "failed": "93"}


class Lifecycle:
    def __init__(self, database: Database, hooks: Hooks, admission: Admission, mom: Mom) -> None:
        self._database = database
        self._hooks = hooks
        self._admission = admission
        self._mom = mom

    def start(self, job: Record, exec_vnode: str, requestor: str) -> None:
        database = self._database
        if MOM in database.stopped:
            raise Refused("Execution server rejected request")
        if job.parent and job.follows_parent:
            job.follows_parent = False
            job.attributes = {**job.parent.attributes, "job_state": "Q"}
            job.defaults = set(job.parent.defaults)
            job.change(status.as_subjob(job))
        if self._hooks.of("runjob"):
            self._ask_hooks(job, exec_vnode, requestor)
        runs = str(int(job.attributes.get("run_count", 0)) + 1)
        version = str(int(job.attributes.get("run_version", 0)) + 1)
        job.change({"exec_vnode": exec_vnode, **self._hosts(exec_vnode), "job_state": "R", "hashname": job.id})
        job.change({"run_count": runs, "run_version": version, "stime": str(int(time.time())), "Exit_status": ""})
        when = time.strftime("%a %b %d at %H:%M", time.localtime(time.time()))
        job.change({"comment": f"Job run at {when} on {exec_vnode}"})
        database.logs.server(
            logs.JOB, "Job", job.id, f"Job Run at request of {requestor}@{HOST} on exec_vnode {exec_vnode}"
        )
        if job.parent and job.parent.state != "B":
            job.parent.change({"job_state": "B", "comment": f"Job Array Began at {when}"})
            job.parent.change({"stime": job.attributes["stime"]})
            accounting.started(database, job.parent)
        refusal = self._mom.begin(job)
        if refusal is None:
            accounting.started(database, job)
            self._mom.start(job)
        else:
            self._turn_back(job, refusal)

    def _ask_hooks(self, job: Record, exec_vnode: str, requestor: str) -> None:
        scope = self._hooks.scope("runjob")
        view = views.job_of(scope, job, given={"exec_vnode": exec_vnode})

        def sequel(hook: str, accepted: bool) -> None:
            changes = views.take_changes(view)
            if accepted:
                self._apply_accepted(job, changes, hook)
            else:
                self._admission.correct(job, {k: v for k, v in changes.items() if k not in _ONLY_IF_ACCEPTED}, hook)

        self._hooks.fire(Event(scope, requestor, job=view), sequel)

    def _apply_accepted(self, job: Record, changes: Attributes, hook: str) -> None:
        if changes.keys() & _ONLY_IF_REJECTED:
            problem = "cannot modify job after runjob request has been accepted."
            raise Refused(f"request rejected by filter hook '{hook}': {problem}")
        for name, text in section(changes, RESOURCES).items():
            if name in ("select", "place", "nodect") or "h" in self._database.flags(name):
                problem = f"'{hook}' hook failed to set job's {RESOURCES}{name} = {text} (not allowed)"
                raise Refused(f"request rejected by filter hook: {problem}")
        self._admission.correct(job, changes, hook)

    def _hosts(self, exec_vnode: str) -> Attributes:
        """Each chunk gets the lowest number that is free on its host."""
        database = self._database
        taken: Set[str] = set()
        for job in database.running():
            taken.update(part.partition("*")[0] for part in job.attributes["exec_host"].split("+"))
        by_host = []
        by_mom = []
        for group in texts.exec_chunks(exec_vnode):
            if any(vnode not in database.nodes for vnode, _ in group):
                raise Refused("Unknown node ")
            host = database.nodes[group[0][0]].get(AVAILABLE + "host", HOST)
            number = next(each for each in itertools.count() if f"{host}/{each}" not in taken)
            taken.add(f"{host}/{number}")
            cores = sum(int(given.get("ncpus", 0)) for _, given in group)
            share = f"/{number}" if cores == 1 else f"/{number}*{cores}"
            by_host.append(host + share)
            by_mom.append(f"{HOST}:15002{share}")
        return {"exec_host": "+".join(by_host), "exec_host2": "+".join(by_mom)}

    def _turn_back(self, job: Record, refusal: int) -> None:
        """The MoM has not taken the job. `refusal` is the exit status that it gave, or 0."""
        job.change({"comment": "Not Running: PBS Error: Execution server rejected request"})
        job.change({"Exit_status": str(refusal) if refusal else ""})
        if refusal == exits.DELETED_BY_HOOK:
            self._finish(job, "failed")
        else:
            self._try_again(job)

    def requeue(self, job: Record) -> None:
        """qrerun."""
        running = [each for each in self._database.subjobs(job) or [job] if each.state == "R"]
        if not running:
            raise Refused("Request invalid for state of job")
        if job.attributes.get("Rerunable") == "False":
            raise Refused("job is not rerunnable")
        for each in running:
            self._mom.stop(each, exits.RERUN)
            self._after_run(each, "R")
            each.change({"Exit_status": ""})
            self._queue_again(each)

    def _try_again(self, job: Record) -> None:
        """After a start that has failed."""
        if int(job.attributes["run_count"]) >= _MOST_ATTEMPTS:
            job.change({"Hold_Types": "s", "comment": "job held, too many failed attempts to run"})
            if job.parent:
                comment = f"Job Array Held, too many failed attempts to run subjob {job.id}"
                job.parent.change({"Hold_Types": "s", "job_state": "H", "comment": comment})
        self._queue_again(job)

    def _queue_again(self, job: Record) -> None:
        job.change(dict.fromkeys([*_OF_A_RUN, *(key for key in job.attributes if key.startswith(USED))], ""))
        job.change({"job_state": "T"})
        self._admission.settle(job)

    def delete(self, job: Record, user: str = "") -> None:
        """At the request of a `user`, or else of the server."""
        if job.state in ("F", "X"):
            raise Refused("Job has finished")
        if user:
            self._database.logs.server(logs.JOB, "Job", job.id, f"Job to be deleted at request of {user}@{HOST}")
            self._database.logs.account("D", job.id, {"requestor": f"{user}@{HOST}"})
        for each in [*self._database.subjobs(job), job]:
            if each.state == "R":
                self._mom.stop(each, exits.KILLED)
                self._after_run(each, "E")
        self._finish(job, "terminated")

    def _after_run(self, job: Record, letter: str) -> None:
        """`letter` is that of the accounting record."""
        job.change({"obittime": str(int(time.time()))})
        self._obituary(job)
        accounting.ended(self._database, job, letter)

    def _obituary(self, job: Record) -> None:
        if self._hooks.of("jobobit"):
            scope = self._hooks.scope("jobobit")
            view = views.job_of(scope, job, given={"job_state": "E", "substate": "53"})
            with contextlib.suppress(Refused):
                self._hooks.fire(Event(scope, "", job=view))

    def _finish(self, job: Record, how: str) -> None:
        database = self._database
        subjobs = database.subjobs(job)
        for subjob in subjobs:
            subjob.change({"job_state": "F", "substate": subjob.attributes.get("substate", _SUBSTATES[how])})
        if "[]" in job.id and "stime" in job.attributes:
            self._after_run(job, "E")
        comment = job.attributes.get("comment")
        job.change({"job_state": "X" if job.parent else "F", "substate": _SUBSTATES[how]})
        job.change({"comment": f"{comment} and {how}" if comment else ""})
        database.cycle_due = True
        if job.parent and all(each.state == "X" for each in database.subjobs(job.parent)):
            self._finish(job.parent, "finished")
        for other in [each for each in database.jobs.values() if job.id in each.attributes.get("depend", "")]:
            self._release(other, job)
        if job.state == "F" and database.server.get("job_history_enable") != "True":
            database.forget(job)

    def _release(self, job: Record, ended: Record) -> None:
        kind, *awaited = job.attributes["depend"].split(":")
        if job.state == "F":
            return
        if kind == "afterok" and ended.attributes.get("Exit_status", "0" if "[]" in ended.id else "") != "0":
            job.change({"depend": ""})
            self.delete(job)
        elif awaited == [ended.id]:
            job.change({"depend": "", "Hold_Types": job.attributes["Hold_Types"].replace("s", "") or "n"})
            self._admission.settle(job)
        else:
            job.change({"depend": ":".join([kind, *(name for name in awaited if name != ended.id)])})

    def catch_up(self) -> None:
        """With what the clock has brought."""
        database = self._database
        if MOM in database.stopped:
            self._give_up_on_mom()
        for job in self._mom.ended():
            self._conclude(job)
        for job in [job for job in database.jobs.values() if job.state == "W"]:
            self._admission.settle(job)
        routing = {name for name, queue in database.queues.items() if queue.get("queue_type") == "Route"}
        for job in [job for job in database.jobs.values() if job.attributes["queue"] in routing and not job.parent]:
            with contextlib.suppress(Refused):
                self._admission.route(job)

    def _conclude(self, job: Record) -> None:
        self._mom.stop(job)
        exit_status = int(job.attributes["Exit_status"])
        runs_again = exit_status in exits.REQUEUES
        self._after_run(job, "R" if runs_again else "E")
        if runs_again:
            self._try_again(job)
        else:
            self._finish(job, "failed" if exit_status else "finished")

    def _give_up_on_mom(self) -> None:
        database = self._database
        patience = int(database.server.get("node_fail_requeue", 0))
        if not patience or time.time() < database.stopped[MOM] + patience:
            return
        for job in list(database.running()):
            if job.attributes.get("Rerunable") == "False":
                raise NotModelled("a job that is not rerunnable on a MoM that is down")
            self._mom.forget(job)
            accounting.ended(database, job, "R")
            self._queue_again(job)
