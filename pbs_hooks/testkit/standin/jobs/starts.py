"""A request to run a job: the runjob hooks, and then handing it to its first MoM."""

import itertools
import time
from typing import Set

from ...errors import NotModelled
from .. import logs, status, texts
from ..api import views
from ..api.event import Event
from ..database import AVAILABLE, HOST, RESOURCES, Attributes, Database, Record, Refused, section
from ..hooks.runner import Hooks
from ..hosts import PORT
from ..mom.moms import Moms
from . import accounting
from .admission import Admission
from .lifecycle import Lifecycle

_ONLY_IF_REJECTED = {"Hold_Types", "Execution_Time", "depend", "project"}
_ONLY_IF_ACCEPTED = {"Output_Path", "Error_Path"}
_NOT_AT_A_START = ("stagein", "stageout", "create_resv_from_job")


class Starts:
    """Serves the scheduler's and qrun's requests to run a job."""

    def __init__(self, database: Database, hooks: Hooks, admission: Admission, moms: Moms, lifecycle: Lifecycle):
        self._database = database
        self._hooks = hooks
        self._admission = admission
        self._moms = moms
        self._lifecycle = lifecycle

    def is_possible(self, job: Record) -> bool:
        """Say whether a job is queued and can start.

        It cannot start again until its MoMs have done with its last run.
        """
        return job.state == "Q" and not self._moms.is_discarding(job)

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
            self._lifecycle.turn_back(job, refusal)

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
        """Return the exec_host and exec_host2 that go with an exec_vnode.

        Each chunk gets the lowest number that is free on its host.
        """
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
