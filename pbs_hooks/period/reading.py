"""The first step of a period: reading the server. What has not changed since the last is not worked out again."""

import re
import time
from pathlib import Path
from typing import Iterator, List, Mapping, Optional, Sequence

import attr

from pbs_hooks.job.job import Job
from pbs_hooks.names import REQUEST_KEY
from pbs_hooks.server.calendars import Work, calendar_of, usage_of
from pbs_hooks.server.clusters import VnodeResources, cluster_of
from pbs_hooks.server.ifl import Connection
from pbs_hooks.server.pbsnodes import Nodes
from pbs_hooks.server.qmgr import Objects, ServerSettings
from pbs_hooks.server.resourcedef import read_resourcedef
from pbs_hooks.server.schedulers import checked_by_all
from pbs_hooks.server.vnode_state import load_of, marking_of
from pbs_hooks.state.live import Live, assumed_scheduled
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.capacity.user_cap import Use
from placement.marks.marking import Marking

_RESERVATION_QUEUE = re.compile(r"[RSM][0-9]+")
# Every stored request starts with its version, as in v=1.
_BEFORE_ANY_REQUEST = "v"
# After a write to no more vnodes than this, they are read one by one.
_FEW_VNODES = 20


@attr.frozen
class View:
    """`marking` is what the vnodes have. `jobs` has ours, the reservations that are ours, and others that wait.

    `reserved_queues` are the queues of reservations.
    """

    live: Live
    marking: Marking
    load: Load
    jobs: Sequence[Job]
    uses: Sequence[Use] = ()
    reserved_queues: Objects = attr.Factory(dict)

    @property
    def cluster(self) -> Cluster:
        return self.live.cluster

    @property
    def our_jobs(self) -> List[Job]:
        return [job for job in self.jobs if job.is_ours]


class Reader:
    """Each request takes a line in the server's log, so an idle period makes only three."""

    def __init__(self, connection: Connection, home: Path) -> None:
        self._connection = connection
        self._home = home
        self._resources: Optional[VnodeResources] = None
        self.schedulers = connection.schedulers()

    def everything(self, last: Optional[View]) -> View:
        server = self._connection.server()
        queues = self._connection.queues()
        reservations = self._connection.reservations() if any(map(_RESERVATION_QUEUE.fullmatch, queues)) else {}
        names = [attributes.get("queue", "") for attributes in reservations.values()]
        reserved_queues = {name: queues.pop(name) for name in names if name in queues}
        settings = ServerSettings(read_resourcedef(self._home), queues, server)
        live = self._live(self._connection.vnodes(), settings, reservations, last)
        jobs = self._connection.jobs() if _has_jobs(server) else {}
        listed = [*_reserved(reservations), *_relevant(jobs)]
        uses = list(_uses(jobs))
        has_begun_arrays = any(attributes.get("job_state") == "B" for attributes in jobs.values())
        subjobs = self._connection.running_subjobs() if has_begun_arrays else {}
        work = Work({**jobs, **subjobs}, reservations, self.schedulers, int(time.time()), is_all=True)
        inventory = live.cluster.inventory
        calendar = calendar_of(live.nodes, inventory, work, live.cluster)
        if last and inventory is last.cluster.inventory and live.nodes == last.live.nodes:
            marking = last.marking
            load = last.load
        else:
            marking = marking_of(live.nodes, inventory)
            load = load_of(live.nodes, inventory, calendar)
        load = attr.evolve(load, calendar=calendar, usage=usage_of(work, live.cluster))
        return View(live, marking, load, listed, uses, reserved_queues)

    def our_jobs(self, last: View) -> View:
        """For a period that was woken. The rest is as it was last seen."""
        found = self._connection.jobs_above(REQUEST_KEY, _BEFORE_ANY_REQUEST)
        unstored = [job for job in last.our_jobs if REQUEST_KEY not in job.resources and job.id not in found]
        return attr.evolve(last, jobs=[*_reserved(self._connection.reservations()), *_relevant(found), *unstored])

    def marking(self, last: View, written: Sequence[str]) -> View:
        """After a write. Whatever else has changed on the vnodes is left to the next whole reading."""
        if len(written) > _FEW_VNODES:
            found = self._connection.vnodes()
        else:
            found = {name: self._connection.vnodes(name).get(name, {}) for name in written}
        nodes = {**last.live.nodes, **found}
        inventory = last.cluster.inventory
        live = attr.evolve(last.live, nodes=nodes)
        return attr.evolve(last, live=live, marking=marking_of(nodes, inventory))

    def _live(self, nodes: Nodes, settings: ServerSettings, reservations: Objects, last: Optional[View]) -> Live:
        resources = VnodeResources.of(nodes, settings)
        if last and resources == self._resources:
            inventory = last.cluster.inventory
            problems = last.live.problems
        else:
            inventory, problems = resources.usable_inventory()
        self._resources = resources
        scheduled = checked_by_all(self.schedulers, self._home)
        cluster = cluster_of(nodes, settings, scheduled or assumed_scheduled(settings), reservations, inventory)
        if last and cluster.is_like(last.cluster):
            cluster = last.cluster
        else:
            cluster.remember_matches()
        return Live(cluster, nodes, settings, scheduled, problems)


def _has_jobs(server: Mapping[str, str]) -> bool:
    """`total_jobs` counts the history too, and `state_count` does not."""
    counts = re.findall("[0-9]+", server.get("state_count", server.get("total_jobs", "1")))
    return any(count != "0" for count in counts)


def _reserved(reservations: Objects) -> List[Job]:
    every = [Job.from_reservation(name, attributes) for name, attributes in reservations.items()]
    return [each for each in every if each.is_ours]


def _relevant(jobs: Objects) -> List[Job]:
    every = [Job.from_status(name, attributes) for name, attributes in jobs.items()]
    return [job for job in every if not job.is_subjob and (job.is_ours or job.is_eligible)]


def _uses(jobs: Objects) -> Iterator[Use]:
    """Of each job that runs, or waits for nothing but cores. An array stands for its subjobs."""
    for name, attributes in jobs.items():
        counts = _counts(name, attributes)
        if counts:
            cores = int(attributes.get("Resource_List.ncpus", 0))
            yield Use(attributes.get("euser", ""), cores, counts.get("Running", 0), counts.get("Queued", 0))


def _counts(name: str, attributes: Mapping[str, str]) -> Mapping[str, int]:
    state = attributes.get("job_state", "")
    if "[]" in name and state in ("Q", "B"):
        found = re.findall(r"(\w+):([0-9]+)", attributes.get("array_state_count", ""))
        return {each: int(number) for each, number in found}
    if "[" in name:
        return {}
    return {"R": {"Running": 1}, "Q": {"Queued": 1}}.get(state, {})
