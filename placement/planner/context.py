"""Where and when a job is to be placed."""

from typing import AbstractSet, Callable, Hashable, Optional, Sequence

import attr

from placement.capacity.calendar import RESERVATION
from placement.capacity.cluster import RESERVING, Cluster
from placement.capacity.fit import Budget
from placement.capacity.limits import allowance, exceeded, left_in_reservation, queued_allowance
from placement.capacity.load import Load
from placement.capacity.outlook import Outlook, Run
from placement.capacity.queues import Queue
from placement.capacity.sharing import heeds_no_multinode_jobs, taken_by_others
from placement.request.place import Place, parse_place
from placement.request.select import Chunk
from placement.vnodes.bitset import NO_VNODES, VnodeSet

_ANY_RUN = Run()

# Gives the queue that a job with these chunks is routed to, or None if none takes it.
Route = Callable[[Sequence[Chunk]], Optional[Queue]]


@attr.frozen
class Context:
    """All that planning a job depends on besides its chunks: the cluster and its load, the queue, and the `place`.

    `place` is the job's `own_place` or, if it has none, its queue's. `tried` has the bindings on which the job seemed
    able to start at once, and did not. A job that the server has already has its `present` chunks. One in a routing
    queue has a `route`.
    """

    cluster: Cluster
    queue: Queue
    place: Place
    own_place: Place
    load: Load
    run: Run = _ANY_RUN
    tried: AbstractSet[Hashable] = frozenset()
    present: Sequence[Chunk] = ()
    route: Optional[Route] = None

    @classmethod
    def of(cls, cluster: Cluster, queue: Queue, place: str, load: Load, run: Run = _ANY_RUN) -> "Context":
        """Build the context for a job with this text of `place`.

        A job in a reservation sees only what that has left. For a new reservation, "now" is its start.
        """
        if queue.reserved:
            load = Load.reserved(cluster.inventory, left_in_reservation(queue, load.usage))
        elif run.reserved_from is not None:
            run = attr.evolve(run, now=max(run.now, run.reserved_from))
            load = load.at(run.now, cluster.inventory)
            queue = cluster.queues.get(RESERVING, queue)
        in_effect = parse_place(place or queue.defaults.get("place", ""))
        heeds = heeds_no_multinode_jobs(cluster.inventory, in_effect, is_reservation=run.reserved_from is not None)
        in_effect = attr.evolve(in_effect, heeds_no_multinode_jobs=heeds)
        return cls(cluster, queue, in_effect, parse_place(place), load, run)

    @property
    def groups(self) -> Sequence[str]:
        """The resources on which the scheduler tries to keep the job to one value."""
        return self.place.groups or self.queue.groups

    @property
    def whose_vnodes(self) -> str:
        """The words that say which vnodes the job may use, to follow "no vnode" in a message."""
        if self.run.reserved_from is not None:
            return "that a reservation may have (resv_enable, and tied to no queue)"
        return f"of the {'reservation' if self.queue.reserved else 'queue'} {self.queue.name}"

    @property
    def priority(self) -> int:
        """The priority with which the job meets the calendar's holds: its queue's, or that of a reservation."""
        return self.queue.priority if self.run.reserved_from is None else RESERVATION

    @property
    def open_now(self) -> VnodeSet:
        """The vnodes that could take the job at once, if they have room."""
        taken = taken_by_others(self.cluster.inventory, self.place, self.load.idle)
        return self.load.available & ~taken & ~self._held()

    @property
    def could_preempt(self) -> bool:
        """Whether the job is in an express queue, or may be routed to one."""
        express = self.load.calendar.express
        if express is None or self.run.reserved_from is not None:
            return False
        queues = [self.queue]
        for queue in queues:
            queues += [each for each in map(self.cluster.queue, queue.routes) if each not in queues]
        return any(queue.priority >= express for queue in queues if not queue.routes)

    @property
    def preemptible(self) -> VnodeSet:
        """The vnodes that the job could have to itself at once, by preempting whatever runs there."""
        return self.load.calendar.preemptible & ~self._held() if self.could_preempt else NO_VNODES

    def is_within_limits(self, chunks: Sequence[Chunk]) -> bool:
        """Say whether a job with these chunks would be let into its queue, and could start there now."""
        if self.run.reserved_from is not None:
            return True
        destination = self.route(chunks) if self.route else self.queue
        if destination is None:
            return False
        user, usage = self.run.user, self.load.usage
        to_start = allowance(destination, user, usage)
        to_enter = queued_allowance(destination, user, usage, self.present, self.run.copies)
        return not any(exceeded(chunks, destination, most) for most in (to_start, to_enter))

    def outlook(self, budget: Budget) -> Outlook:
        """Return an `Outlook`, which estimates from the calendar when this job could start."""
        return Outlook(self.cluster.inventory, self.load.calendar, self.place, self.run, self.priority, budget)

    def _held(self) -> VnodeSet:
        return self.load.calendar.held(self.priority, self.run.now, self.run.now + self.run.walltime)
