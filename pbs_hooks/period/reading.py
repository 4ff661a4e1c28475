"""The first step of a period: reading the server. What has not changed since the last is not worked out again."""

import re
import time
from pathlib import Path
from typing import Dict, List, Mapping, Optional, Sequence

import attr

from pbs_hooks.config import Config
from pbs_hooks.job.job import Job
from pbs_hooks.names import REQUEST_KEY
from pbs_hooks.server.calendars import Work, express_priority
from pbs_hooks.server.clusters import VnodeResources, cluster_of
from pbs_hooks.server.ifl import Connection
from pbs_hooks.server.pbsnodes import Nodes
from pbs_hooks.server.qmgr import Objects, ServerSettings
from pbs_hooks.server.resourcedef import read_resourcedef
from pbs_hooks.server.schedulers import checked_by_all
from pbs_hooks.server.usage import usage_of
from pbs_hooks.server.vnode_state import OUR_ARRAYS, load_with, tagging_of
from pbs_hooks.state.live import Live, assumed_scheduled
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.tags.tagging import Tagging

_RESERVATION_QUEUE = re.compile(r"[RSM][0-9]+")
# Every stored request starts with its version, as in v=1.
_BEFORE_ANY_REQUEST = "v"
# After a write to no more vnodes than this, they are read one by one.
_FEW_VNODES = 20


@attr.frozen
class View:
    """The server as a period has read it.

    `tagging` is what the vnodes have. Unless it `is_whole`, only `our_jobs` are new in it.

    Those include our `reservations`, and `jobs` has all. The queues of all reservations are the `reserved_queues`.
    """

    live: Live
    tagging: Tagging
    load: Load
    our_jobs: Sequence[Job]
    schedulers: Objects = attr.Factory(dict)
    is_whole: bool = True
    jobs: Objects = attr.Factory(dict)
    reservations: Objects = attr.Factory(dict)
    reserved_queues: Objects = attr.Factory(dict)

    @property
    def cluster(self) -> Cluster:
        return self.live.cluster


class Reader:
    """Reads the server for each period.

    Each request takes a line in the server's log, so an idle period makes only three.
    """

    def __init__(self, connection: Connection, home: Path, config: Optional[Config] = None) -> None:
        self._config = config or Config()
        self._connection = connection
        self._home = home
        self._resources: Optional[VnodeResources] = None
        self._booked: object = None
        self._schedulers: Optional[Objects] = None

    def forget_schedulers(self) -> None:
        """Have the schedulers read again next time, even if the server has no jobs."""
        self._schedulers = None

    def everything(self, last: Optional[View]) -> View:
        """Read the whole server. What has not changed since the `last` view is taken from that."""
        server = self._connection.server()
        queues = self._connection.queues()
        reservations = self._connection.reservations() if any(map(_RESERVATION_QUEUE.fullmatch, queues)) else {}
        names = [attributes.get("queue", "") for attributes in reservations.values()]
        reserved_queues = {name: queues.pop(name) for name in names if name in queues}
        settings = ServerSettings(read_resourcedef(self._home), queues, server)
        if self._schedulers is None or _has_jobs(server):
            self._schedulers = self._connection.schedulers()
        schedulers = self._schedulers
        live = self._live(self._connection.vnodes(), settings, reservations, schedulers, last)
        jobs = self._connection.jobs() if _has_jobs(server) else {}
        has_begun_arrays = any(attributes.get("job_state") == "B" for attributes in jobs.values())
        subjobs = self._connection.running_subjobs() if has_begun_arrays else {}
        work = Work({**jobs, **subjobs}, reservations, schedulers, int(time.time()), is_all=True)
        is_unchanged = last is not None and live.cluster is last.cluster and live.nodes == last.live.nodes
        return View(
            live,
            tagging=last.tagging if last and is_unchanged else tagging_of(live.nodes, live.cluster.inventory),
            load=self._load(live, work, last.load if last and is_unchanged else None),
            our_jobs=[*_reserved(reservations), *_ours(jobs, live.cluster)],
            schedulers=schedulers,
            jobs=jobs,
            reservations=reservations,
            reserved_queues=reserved_queues,
        )

    def our_jobs(self, last: View) -> View:
        """Read only our jobs and reservations, for a period that was woken. The rest is as it was last seen."""
        found = self._connection.jobs_above(REQUEST_KEY, _BEFORE_ANY_REQUEST)
        unstored = [job for job in last.our_jobs if REQUEST_KEY not in job.resources and job.id not in found]
        jobs = [*_reserved(self._connection.reservations()), *_ours(found, last.cluster), *unstored]
        return attr.evolve(last, our_jobs=jobs, is_whole=False)

    def tagging(self, last: View, written: Sequence[str]) -> View:
        """Read the tags again after a write. Whatever else has changed on the vnodes is left to a whole reading."""
        if len(written) > _FEW_VNODES:
            found = self._connection.vnodes()
        else:
            found = {name: self._connection.vnodes(name).get(name, {}) for name in written}
        nodes = {name: _with_tags(own, found[name]) if name in found else own for name, own in last.live.nodes.items()}
        live = attr.evolve(last.live, nodes=nodes)
        return attr.evolve(last, live=live, tagging=tagging_of(nodes, last.cluster.inventory))

    def _load(self, live: Live, work: Work, of_these_nodes: Optional[Load]) -> Load:
        """Work out how busy the cluster is.

        It stays the same object while all that goes into it is unchanged, so that decisions resting on it can stand.
        """
        top_jobs = [attributes for attributes in work.jobs.values() if "estimated.start_time" in attributes]
        usage = usage_of(work, live.cluster)
        booked = (work.running, top_jobs, work.reservations, usage, express_priority(work.schedulers))
        if of_these_nodes and booked == self._booked:
            return of_these_nodes
        self._booked = booked
        return load_with(live.nodes, live.cluster, work)

    def _live(
        self, nodes: Nodes, settings: ServerSettings, reservations: Objects, schedulers: Objects, last: Optional[View]
    ) -> Live:
        resources = VnodeResources.of(nodes, settings)
        if last and resources == self._resources:
            inventory = last.cluster.inventory
            problems = last.live.problems
        else:
            inventory, problems = resources.usable_inventory()
        self._resources = resources
        scheduled = checked_by_all(schedulers, self._home)
        cluster = cluster_of(nodes, settings, scheduled or assumed_scheduled(settings), reservations, inventory)
        cluster = self._config.applied_to(cluster)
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


def _ours(jobs: Objects, cluster: Cluster) -> List[Job]:
    """Pick the jobs that concern us. A plain job does if the site requires a filter in its queue."""
    every = (Job.from_status(name, attributes) for name, attributes in jobs.items())
    return [job for job in every if (job.is_ours or cluster.queue(job.queue).required) and not job.is_subjob]


def _with_tags(attributes: Mapping[str, str], read_again: Mapping[str, str]) -> Dict[str, str]:
    others = {key: text for key, text in attributes.items() if key not in OUR_ARRAYS}
    return {**others, **{key: read_again[key] for key in OUR_ARRAYS if key in read_again}}
