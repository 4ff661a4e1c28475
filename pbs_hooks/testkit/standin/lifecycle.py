"""Starting and ending jobs and reservations."""

import re
import time
from typing import Iterator, List, Optional

from ..errors import NotModelled
from . import views
from .admission import Admission
from .database import HOST, RESOURCES, Database, Record, Refused, section
from .first_fit import FirstFit, assigned
from .hooks import Hooks, permission
from .mom import Mom

_NEVER_A_LIMIT = ("nodes", "nodect", "select", "place", "walltime")
_MOST_ATTEMPTS = 21
_SPINS = (
    "a runjob hook that rejects a subjob without pbs.server().scheduler_restart_cycle(). "
    "OpenPBS's scheduler then tries that subjob, and no other job, until sched_cycle_length is over"
)


class Lifecycle:
    def __init__(self, database: Database, hooks: Hooks, admission: Admission, mom: Mom) -> None:
        self._database = database
        self._hooks = hooks
        self._admission = admission
        self._mom = mom

    def cycle(self) -> None:
        """Jobs are tried in the order of their submission."""
        database = self._database
        database.cycle_ended = False
        for job in [job for job in database.jobs.values() if self._is_ready(job)]:
            if database.cycle_ended:
                return
            try:
                self.schedule(job)
            except Refused as reason:
                job.change({"comment": f"Not Running: {reason}"})

    def _is_ready(self, job: Record) -> bool:
        queue = self._database.queues.get((job.parent or job).attributes["queue"], {})
        eligible = job.state == "Q" and "[]" not in job.id and (job.parent or job).state in ("Q", "B")
        return eligible and queue.get("queue_type") == "Execution" and queue.get("started") == "True"

    def schedule(self, job: Record) -> None:
        request = job.parent or job  # The scheduler places a subjob by its array's select.
        if self._over_limit(request):
            raise Refused(f"User {job.owner} has reached server resource limit on resource ncpus")
        exec_vnode = self._place(request)
        if not exec_vnode:
            raise Refused("Insufficient amount of resource")
        try:
            self.start(job, exec_vnode, "Scheduler")
        except Refused as reason:
            if job.parent and not self._database.cycle_ended:
                raise NotModelled(_SPINS) from None
            raise Refused(f"PBS Error: {reason}") from None

    def _over_limit(self, job: Record) -> bool:
        limits = dict(re.findall(r"u:(\w+)=([0-9]+)", self._database.server.get("max_run_res.ncpus", "")))
        limit = limits.get(job.owner, limits.get("PBS_GENERIC"))
        own = [each for each in self._database.running() if each.owner == job.owner]
        return limit is not None and sum(int(each.resources["ncpus"]) for each in [job, *own]) > int(limit)

    def _place(self, job: Record) -> Optional[str]:
        database = self._database
        queue = job.attributes["queue"]
        reserved = {each.attributes["queue"]: each for each in database.reservations.values()}
        if queue in reserved:
            has = assigned(database, [reserved[queue].attributes["resv_nodes"]])
            inside = [each for each in database.running() if each.attributes["queue"] == queue]
            return FirstFit(database, job, list(dict.fromkeys(vnode for vnode, _ in has)), has).place(inside)
        outside = [each for each in database.running() if each.attributes["queue"] not in reserved]
        return FirstFit(database, job, list(self._vnodes(queue))).place([*outside, *reserved.values()])

    def _vnodes(self, queue: str) -> Iterator[str]:
        nodes = self._database.nodes
        own = queue if any(each.get("queue") == queue for each in nodes.values()) else None
        return (name for name, each in nodes.items() if each.get("queue") == own and each.get("state") != "offline")

    def start(self, job: Record, exec_vnode: str, requestor: str) -> None:
        if job.parent and "run_count" not in job.attributes:
            job.attributes = {**job.parent.attributes, "job_state": "Q", "run_count": "0"}
        view = views.Job(self._database, job.id, {**job.attributes, "exec_vnode": exec_vnode}, permission("runjob"))
        try:
            self._hooks.fire("runjob", requestor, job=view)
        except Refused:
            self._admission.correct(job, views.changes_of(view))
            raise
        changes = views.changes_of(view)
        if changes.keys() & {"Hold_Types", "Execution_Time", "depend", "project"}:
            raise NotModelled("a runjob hook that accepts and sets more than resources, variables and paths")
        for name in section(changes, RESOURCES):
            if name in ("select", "place", "nodect") or "h" in self._database.flags(name):
                raise Refused(f"request rejected by filter hook: it may set {name} only when it rejects")
        runs = str(int(job.attributes.get("run_count", 0)) + 1)
        job.change({**changes, "exec_vnode": exec_vnode, "job_state": "R", "run_count": runs, "run_version": runs})
        job.change({"stime": str(int(time.time())), "comment": f"Job run on {exec_vnode}"})
        if job.parent:
            job.parent.change({"job_state": "B"})
        if not self._mom.start(job):
            job.change({"Hold_Types": "s"} if int(runs) >= _MOST_ATTEMPTS else {})
            self.requeue(job)

    def requeue(self, job: Record) -> None:
        self._mom.stop(job)
        job.change({"job_state": "T", "exec_vnode": "", "exec_host2": "", "Exit_status": ""})
        self._admission.settle(job)

    def end(self, job: Record) -> None:
        database = self._database
        for subjob in database.subjobs(job):
            self._mom.stop(subjob)
            del database.jobs[subjob.id]
        self._mom.stop(job)
        job.change({"job_state": "X" if job.parent else "F"})
        database.cycle_due = True
        if job.parent and all(each.state == "X" for each in database.subjobs(job.parent)):
            self.end(job.parent)
        for other in [each for each in database.jobs.values() if job.id in each.attributes.get("depend", "")]:
            self._release(other, job)
        if job.state == "F" and database.server.get("job_history_enable") != "True":
            del database.jobs[job.id]

    def _release(self, job: Record, ended: Record) -> None:
        kind, *awaited = job.attributes["depend"].split(":")
        if kind == "afterok" and ended.attributes.get("Exit_status") != "0":
            job.change({"depend": ""})
            self.end(job)
        elif awaited == [ended.id]:
            job.change({"depend": "", "Hold_Types": job.attributes["Hold_Types"].replace("s", "") or "n"})
            self._admission.settle(job)
        else:
            job.change({"depend": ":".join([kind, *(name for name in awaited if name != ended.id)])})

    def confirm(self, reservation: Record) -> bool:
        """A reservation keeps its vnodes from the moment that it is confirmed."""
        database = self._database
        others = [*database.running(), *database.reservations.values()]
        nodes = FirstFit(database, reservation, list(self._vnodes(""))).place(others)
        if nodes:
            reservation.change({"resv_nodes": nodes, "reserve_state": "RESV_CONFIRMED", "server": HOST})
            database.reservations[reservation.id] = reservation
            limits = {f"resources_max.{k}": v for k, v in reservation.resources.items() if k not in _NEVER_A_LIMIT}
            database.queues[reservation.attributes["queue"]] = {"queue_type": "Execution", "enabled": "True", **limits}
        return bool(nodes)

    def cancel(self, reservation: Record) -> None:
        database = self._database
        queue = reservation.attributes["queue"]
        for job in [job for job in database.jobs.values() if job.attributes["queue"] == queue and not job.parent]:
            self.end(job)
        del database.reservations[reservation.id], database.queues[queue]

    def catch_up(self) -> None:
        """With what the clock has brought."""
        database = self._database
        for job in self._mom.ended():
            self.end(job)
        for job in [job for job in database.jobs.values() if job.state == "W"]:
            self._admission.settle(job)
        reservations: List[Record] = list(database.reservations.values())
        for each in reservations:
            if int(each.attributes["reserve_end"]) <= time.time():
                self.cancel(each)
            elif (
                int(each.attributes["reserve_start"]) <= time.time() and "CONFIRMED" in each.attributes["reserve_state"]
            ):
                each.change({"reserve_state": "RESV_RUNNING"})
                database.queues[each.attributes["queue"]]["started"] = "True"
                database.cycle_due = True
