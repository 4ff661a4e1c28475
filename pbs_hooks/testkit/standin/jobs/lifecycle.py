"""Starting and ending jobs."""

import contextlib
import itertools
import time
from typing import List, Optional, Sequence, Set

from ...errors import NotModelled
from .. import logs, status, texts
from ..api import views
from ..api.event import Event
from ..database import AVAILABLE, HOST, RESOURCES, USED, Attributes, Database, Record, Refused, section
from ..hooks.runner import Hooks
from ..hosts import PORT
from ..mom import exits, releasing
from ..mom.moms import Moms
from ..mom.runs import Run
from . import accounting
from .admission import Admission

_MOST_ATTEMPTS = 21
_ONLY_IF_REJECTED = {"Hold_Types", "Execution_Time", "depend", "project"}
_ONLY_IF_ACCEPTED = {"Output_Path", "Error_Path"}
_OF_A_RUN = ("exec_vnode", "exec_host", "exec_host2", "session_id", "jobdir", "stime")
_SUBSTATES = {"terminated": "91", "finished": "92", "failed": "93"}
_NOT_AT_A_START = ("stagein", "stageout", "create_resv_from_job")
_BAD_STATE = "Request invalid for state of job"
_NO_MOM = "Server could not connect to MOM"
# The substates in which a jobobit hook finds a job that has ended, and one that will run again.
_EXITED = "53"
_REQUEUED = "63"


class Lifecycle:
    def __init__(self, database: Database, hooks: Hooks, admission: Admission, moms: Moms) -> None:
        self._database = database
        self._hooks = hooks
        self._admission = admission
        self._moms = moms

    def is_discarding(self, job: Record) -> bool:
        """It cannot start again until its MoMs have done with its last run."""
        return self._moms.is_discarding(job)

    def start(self, job: Record, exec_vnode: str, requestor: str) -> None:
        database = self._database
        if any(vnode in database.nodes and not database.host_of(vnode).is_up for vnode in texts.vnodes_of(exec_vnode)):
            raise Refused("Execution server rejected request")
        if job.parent and job.follows_parent:
            job.follows_parent = False
            job.attributes = {**job.parent.attributes, "job_state": "Q"}
            job.defaults = set(job.parent.defaults)
            job.change(status.as_subjob(job))
        for name in _NOT_AT_A_START:
            if job.attributes.get(name, "False") != "False":
                raise NotModelled(f"the start of a job with {name}")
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
        refusal = self._moms.begin(job)
        if refusal is None:
            accounting.started(database, job)
            self._moms.start(job)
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
            by_mom.append(f"{database.host_of(group[0][0]).name}:{PORT}{share}")
        return {"exec_host": "+".join(by_host), "exec_host2": "+".join(by_mom)}

    def _turn_back(self, job: Record, refusal: int) -> None:
        """The MoM has not taken the job. `refusal` is the exit status that it gave, or 0."""
        job.change({"comment": "Not Running: PBS Error: Execution server rejected request"})
        job.change({"Exit_status": str(refusal) if refusal else ""})
        if refusal == exits.DELETED_BY_HOOK:
            self._finish(job, "failed")
        else:
            self._try_again(job)

    def _runs(self, job: Record) -> List[Run]:
        """Its own, or its subjobs'."""
        runs = (self._moms.run_of(each.id) for each in [*self._database.subjobs(job), job])
        return [run for run in runs if run]

    def requeue(self, job: Record, by_force: bool) -> None:
        """qrerun."""
        runs = [run for run in self._runs(job) if run.job.state == "R"]
        if not runs:
            raise Refused(_BAD_STATE)
        if job.attributes.get("Rerunable") == "False" and not by_force:
            raise Refused("job is not rerunnable")
        if not by_force and not all(run.first.host.is_up for run in runs):
            raise Refused(_NO_MOM)
        for run in runs:
            if by_force:
                self._requeue_at_once(run, exits.RERUN)
            elif run.status is None:
                self._moms.stop(run, exits.RERUN)
            else:
                raise NotModelled("qrerun of a job that is ending, other than by force")
        self._hear_moms()

    def _requeue_at_once(self, run: Run, accounted_status: int) -> None:
        job = run.job
        self._moms.discard(run)
        self._obituary(job, "R", _REQUEUED)
        accounting.ended(self._database, job, "R", str(accounted_status))
        self._queue_again(job)

    def release_nodes(self, job: Record, vnodes: Optional[Sequence[str]]) -> None:
        """Without `vnodes`, all that are on sisters."""
        run = self._moms.run_of(job.id)
        if not run or run.status is not None:
            raise Refused(_BAD_STATE)
        self._moms.release(run, releasing.without_vnodes(self._database, job, vnodes))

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

    def delete(self, job: Record, user: str = "", by_force: bool = False) -> None:
        """At the request of a `user`, or else of the server. A job that runs stays until its MoMs have ended it."""
        database = self._database
        runs = self._runs(job)
        if job.state in ("F", "X"):
            raise Refused("Job has finished")
        if not by_force and not all(run.first.host.is_up for run in runs):
            if not user or len(runs) < len([each for each in database.subjobs(job) if each.state != "X"]):
                raise NotModelled("deleting a job whose MoM is down, unless a user asks and all of it is running")
            raise Refused(_NO_MOM)
        if user:
            database.logs.server(logs.JOB, "Job", job.id, f"Job to be deleted at request of {user}@{HOST}")
            database.logs.account("D", job.id, {"requestor": f"{user}@{HOST}"})
        for each in [job, *database.subjobs(job)]:
            each.is_deleted = True
            if runs and each.parent and each.state not in ("R", "E", "X"):
                each.change({"job_state": "X", "substate": _SUBSTATES["terminated"]})
        for run in runs:
            self._end(run, by_force)
        if runs:
            self._hear_moms()
        else:
            self._finish(job, "terminated")

    def _end(self, run: Run, by_force: bool) -> None:
        if not by_force:
            self._moms.stop(run, exits.KILLED)
            return
        job = run.job
        self._moms.discard(run)
        self._obituary(job, "E", _EXITED)
        job.change({"Exit_status": str(exits.KILLED_BY_FORCE)})
        accounting.ended(self._database, job, "E")
        self._finish(job, "terminated")

    def _obituary(self, job: Record, state: str, substate: str) -> None:
        job.change({"obittime": str(int(time.time()))})
        if self._hooks.of("jobobit"):
            scope = self._hooks.scope("jobobit")
            view = views.job_of(scope, job, given={"job_state": state, "substate": substate})
            with contextlib.suppress(Refused):
                self._hooks.fire(Event(scope, "", job=view))

    def _finish(self, job: Record, how: str) -> None:
        database = self._database
        subjobs = database.subjobs(job)
        for subjob in subjobs:
            subjob.change({"job_state": "F", "substate": subjob.attributes.get("substate", _SUBSTATES[how])})
        if "[]" in job.id and "stime" in job.attributes:
            self._obituary(job, "E", _EXITED)
            accounting.ended(database, job, "E")
        comment = job.attributes.get("comment")
        job.change({"job_state": "X" if job.parent else "F", "substate": _SUBSTATES[how]})
        job.change({"comment": f"{comment} and {how}" if comment else ""})
        database.cycle_due = True
        if job.parent and all(each.state == "X" for each in database.subjobs(job.parent)):
            self._finish(job.parent, "terminated" if job.parent.is_deleted else "finished")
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
        self._give_up_on_moms()
        self._hear_moms()
        for job in [job for job in database.jobs.values() if job.state == "W"]:
            self._admission.settle(job)
        routing = {name for name, queue in database.queues.items() if queue.get("queue_type") == "Route"}
        for job in [job for job in database.jobs.values() if job.attributes["queue"] in routing and not job.parent]:
            with contextlib.suppress(Refused):
                self._admission.route(job)

    def _hear_moms(self) -> None:
        for run in self._moms.ended():
            self._conclude(run)

    def _conclude(self, run: Run) -> None:
        job = run.job
        exit_status = int(job.attributes["Exit_status"])
        was_restarted = exit_status == exits.MOM_RESTARTED and job.attributes.get("Rerunable") != "False"
        runs_again = (was_restarted or exit_status in (exits.RERUN, *exits.FAILED_STARTS)) and not job.is_deleted
        if runs_again and run.is_aborted and run.had_sisters:
            self._database.logs.server(logs.JOB, "Job", job.id, "Job requeued, execution node  down")
        self._obituary(job, "E", _REQUEUED if runs_again else _EXITED)
        accounting.ended(self._database, job, "R" if runs_again else "E")
        if not runs_again:
            self._finish(job, "terminated" if job.is_deleted else "failed" if exit_status else "finished")
        elif exit_status in exits.FAILED_STARTS:
            self._try_again(job)
        else:
            self._queue_again(job)

    def _give_up_on_moms(self) -> None:
        """After node_fail_requeue."""
        database = self._database
        patience = int(database.server.get("node_fail_requeue", 0))
        down = [
            host for host in database.hosts.values() if host.stopped_at and time.time() >= host.stopped_at + patience
        ]
        for job in list(database.running()) if patience and down else ():
            run = self._moms.run_of(job.id)
            if run and run.first.host in down:
                self._give_up_on(run)

    def _give_up_on(self, run: Run) -> None:
        job = run.job
        is_rerunnable = job.attributes.get("Rerunable") != "False"
        fate = f"Job {'requeued' if is_rerunnable else 'deleted'}, execution node {run.first.host.name} down"
        self._database.logs.server(logs.JOB, "Job", job.id, fate)
        job.change({"Exit_status": str(exits.MOM_DOWN)})
        if is_rerunnable:
            self._requeue_at_once(run, 0)
            return
        self._moms.discard(run)
        self._obituary(job, "R", "42")
        self._database.logs.account("D", job.id, {})
        self._finish(job, "failed")
