"""Where a job is to be placed."""

from typing import Sequence

import attr

from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.capacity.queues import Queue
from placement.request.place import Place, parse_place
from placement.vnodes.bitset import VnodeSet


@attr.frozen
class Context:
    """`place` is the job's `own_place`, or if it has none, its queue's."""

    cluster: Cluster
    queue: Queue
    place: Place
    own_place: Place
    load: Load

    @classmethod
    def of(cls, cluster: Cluster, queue: Queue, place: str, load: Load) -> "Context":
        if queue.reserved:
            load = Load.reserved(cluster.inventory, queue.shares)
        return cls(cluster, queue, parse_place(place or queue.defaults.get("place", "")), parse_place(place), load)

    def in_any_queue(self) -> "Context":
        return attr.evolve(self, queue=self.cluster.any_queue, place=self.own_place)

    @property
    def groups(self) -> Sequence[str]:
        """The resources on which the scheduler tries to keep the job to one value."""
        return self.place.groups or self.queue.groups

    @property
    def open_now(self) -> VnodeSet:
        """The vnodes that could take the job at once, if they have room."""
        return self.load.idle if self.place.is_exclusive else self.load.available
