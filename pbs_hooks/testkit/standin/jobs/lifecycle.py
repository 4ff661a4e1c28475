"""Ending jobs, and queueing them again."""

import contextlib
import time
from typing import List, Optional, Sequence

from ...errors import NotModelled
from .. import logs
from ..api import views
from ..api.event import Event
from ..database import HOST, USED, Database, Record, Refused
from ..hooks.runner import Hooks
from ..mom import exits, releasing
from ..mom.moms import Moms
from ..mom.runs import Run
from . import accounting
from .admission import Admission

_MOST_ATTEMPTS = 21
_OF_A_RUN = ("exec_vnode", "exec_host", "exec_host2", "session_id", "jobdir", "stime")
_SUBSTATES = {"terminated": "91", "finished": "92", "failed": "93"}
_BAD_STATE = "Request invalid for state of job"
_NO_MOM = "Server could not connect to MOM"
# The substates in which a jobobit hook finds a job that has ended, and one that will run again.
_EXITED = "53"
_REQUEUED = "63"


class Lifecycle:
    """Takes a job out of the queue or off its hosts."""

    def __init__(self, database: Database, hooks: Hooks, admission: Admission, moms: Moms) -> None:
        self._database = database
        self._hooks = hooks
        self._admission = admission
        self._moms = moms

    def turn_back(self, job: Record, refusal: int) -> None:
        """Queue a job again that its first MoM has not taken, or end it if a hook has deleted it.

        `refusal` is the exit status that the MoM gave, or 0.
        """
        job.change({"comment": "Not Running: PBS Error: Execution server rejected request"})
        job.change({"Exit_status": str(refusal) if refusal else ""})
        if refusal == exits.DELETED_BY_HOOK:
            self._finish(job, "failed")
        else:
            self._try_again(job)

    def _runs(self, job: Record) -> List[Run]:
        """Return the runs that the MoMs have of this job, or of its subjobs."""
        runs = (self._moms.run_of(each.id) for each in [*self._database.subjobs(job), job])
        return [run for run in runs if run]

    def requeue(self, job: Record, by_force: bool) -> None:
        """Queue a running job again, as qrerun does."""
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
        """Release these vnodes from a running job, or without `vnodes` all that are on its sister MoMs."""
        run = self._moms.run_of(job.id)
        if not run or run.status is not None:
            raise Refused(_BAD_STATE)
        self._moms.release(run, releasing.without_vnodes(self._database, job, vnodes))

    def _try_again(self, job: Record) -> None:
        """Queue a job again after a start that has failed, and hold it if too many have failed."""
        if int(job.attributes["run_count"]) >= _MOST_ATTEMPTS:
            job.change({"Hold_Types": "s", "comment": "job held, too many failed attempts to run"})
            if job.parent:
                comment = f"Job Array Held, too many failed attempts to run subjob {job.id}"
                job.parent.change({"Hold_Types": "s", "job_state": "H", "comment": comment})
        self._queue_again(job)

    def _queue_again(self, job: Record) -> None:
        job.change(dict.fromkeys([*_OF_A_RUN, *(key for key in job.attributes if key.startswith(USED))], ""))
        job.change({"job_state": "T"})
        job.restore_request()
        self._admission.settle(job)

    def delete(self, job: Record, user: str = "", by_force: bool = False) -> None:
        """Delete a job at the request of a `user`, or else of the server.

        A job that runs stays until its MoMs have ended it.
        """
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
        for other in list(database.jobs.values()):
            if job.id in other.attributes.get("depend", "").split(":"):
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
        """Do what has fallen due as the clock has moved: end or requeue jobs, wake those that wait, and route jobs."""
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
        """Requeue or delete each job whose first MoM has been down for node_fail_requeue seconds."""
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
