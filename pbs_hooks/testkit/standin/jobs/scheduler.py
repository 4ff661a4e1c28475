"""A cycle: each job, in the order of submission, starts on the first vnodes that hold it."""

import contextlib
import time
from typing import List, Optional

from ...errors import NotModelled
from .. import status, texts
from ..database import Database, Record, Refused
from ..hooks.runner import Rejected
from . import limits
from .first_fit import FirstFit, open_vnodes
from .reservations import Reservations
from .starts import Starts
from .windows import overlapping

# After so many refusals of one subjob in a row, they are taken to go on.
_PROPOSALS = 4
_SPINS = (
    "other jobs behind a subjob that a runjob hook rejects without pbs.server().scheduler_restart_cycle(). "
    "OpenPBS's scheduler then tries that subjob, and no other job, until sched_cycle_length is over"
)


class _SubjobRejected(Refused):
    pass


class Scheduler:
    """The stand-in's scheduler. `is_spinning` holds while the scheduler of PBS would try a subjob again and again."""

    def __init__(self, database: Database, starts: Starts, reservations: Reservations) -> None:
        self._database = database
        self._starts = starts
        self._reservations = reservations
        self.is_spinning = False
        # Jobs that were refused in this cycle, and that the scheduler believes to be running.
        self._believed: List[Record] = []

    def cycle(self) -> None:
        try:
            self._cycle()
        finally:
            self._believed.clear()

    def _cycle(self) -> None:
        database = self._database
        database.cycle_ended = self.is_spinning = False
        self._reservations.decide()
        ready = [job for job in database.jobs.values() if self._is_ready(job)]
        for number, job in enumerate(ready):
            if database.cycle_ended:
                return
            try:
                self._insist(job)
            except _SubjobRejected as reason:
                (job.parent or job).change({"comment": f"Not Running: {reason}"})
                if any(other.parent is not job.parent for other in ready[number:]):
                    raise NotModelled(_SPINS) from None
                self.is_spinning = True
                return
            except Refused as reason:
                job.change({"comment": f"Not Running: {reason}"})

    def _insist(self, job: Record) -> None:
        """Try to start a job, and try a subjob several times if it is refused.

        A scheduler that hears of a refused subjob proposes it again at once.
        """
        for _ in range(_PROPOSALS - 1):
            with contextlib.suppress(_SubjobRejected):
                self._schedule(job)
                return
            if job.state != "Q":
                return
        self._schedule(job)

    def _is_ready(self, job: Record) -> bool:
        queue = self._database.queues.get((job.parent or job).attributes["queue"], {})
        eligible = self._starts.is_possible(job) and "[]" not in job.id and (job.parent or job).state in ("Q", "B")
        return eligible and queue.get("queue_type") == "Execution" and queue.get("started") == "True"

    def _schedule(self, job: Record) -> None:
        request = job.parent or job  # The scheduler places a subjob by its array's select.
        running = [each for each in self._running() if job.parent and each.parent is job.parent]
        if len(running) >= int(request.attributes.get("max_run_subjobs", len(running) + 1)):
            return
        limits.check_start(self._database, request, self._running())
        exec_vnode = self._exec_vnode(request)
        try:
            self._start(job, exec_vnode)
        except Refused as reason:
            if self._database.sched["job_run_wait"] != "none":
                raise
            if isinstance(reason.__cause__, Rejected):  # Of no other refusal does the server leave a comment.
                job.change({"comment": f"Not Running: {reason}"})
            self._believed.append(Record(job.id, {**request.attributes, "exec_vnode": exec_vnode}, parent=job.parent))

    def run_now(self, job: Record) -> None:
        """Place and start a job for qrun, which ignores the limits on running jobs."""
        self._start(job, self._exec_vnode(job.parent or job))

    def _running(self) -> List[Record]:
        return [*self._database.running(), *self._believed]

    def _exec_vnode(self, request: Record) -> str:
        exec_vnode = self._place(request)
        if not exec_vnode:
            raise Refused("Insufficient amount of resource")
        return exec_vnode

    def _start(self, job: Record, exec_vnode: str) -> None:
        self._database.is_in_cycle = True
        try:
            self._starts.start(job, exec_vnode, "Scheduler")
        except Refused as reason:
            spins = job.parent and not self._database.cycle_ended
            raise (_SubjobRejected if spins else Refused)(f"PBS Error: {reason}") from reason
        finally:
            self._database.is_in_cycle = False

    def _place(self, job: Record) -> Optional[str]:
        database = self._database
        queue = job.attributes["queue"]
        reserved = {each.attributes["queue"]: each for each in database.reservations.values()}
        if queue in reserved:
            has = status.assigned(database, [reserved[queue].attributes["resv_nodes"]])
            usable = list(filter(database.is_usable, dict.fromkeys(vnode for vnode, _ in has)))
            inside = [each for each in self._running() if each.attributes["queue"] == queue]
            return FirstFit(database, job, usable, has).place(inside)
        outside = [each for each in self._running() if each.attributes["queue"] not in reserved]
        walltime = job.resources.get("walltime")
        end = time.time() + texts.seconds(walltime) if walltime else float("inf")
        ahead = overlapping(database, time.time(), end)
        return FirstFit(database, job, list(open_vnodes(database, queue))).place([*outside, *ahead])
