"""A job on this host, and claiming its processors and GPUs here."""

import os
from typing import Any, List, NamedTuple, Sequence

from pbs_hooks.mom.hook.chunks import Chunk, this_host
from pbs_hooks.mom.hook.core_record import CoreRecord
from pbs_hooks.mom.host import topology as host
from placement.binding.mapping import Demand, HostMap, home_of, map_host
from placement.binding.topology import Topology, numbers_of


class Claim(NamedTuple):
    """`reach` is the part of the `topology` that a launcher sees: the job's cpuset, or else all of it.

    `per_core` is how many of `ncpus` make a core. `named_gpus` is the list that the cgroups hook gives to each task.
    """

    host_map: HostMap
    topology: Topology
    reach: Topology
    has_cpuset: bool
    per_core: int
    named_gpus: str


class JobOnHost:
    """`folder` is our own in mom_priv."""

    def __init__(self, pbs: Any, shares: Sequence[Chunk], folder: str) -> None:
        self._pbs = pbs
        self._job = pbs.event().job
        self._folder = folder
        self.mom_priv = os.path.dirname(folder)
        self.shares = shares
        self.host = this_host(shares, pbs.get_local_nodename())
        self.local = [share for share in shares if share.host == self.host]
        self.ncpus = max(1, sum(share.ncpus for share in self.local))

    @property
    def is_alone(self) -> bool:
        """Whether PBS gives no other job any of this host."""
        place = str(self._job.Resource_List["place"] or "").split(":")
        return "exclhost" in place or ("excl" in place and not self.local[0].vnodes[0].endswith("]"))

    def claim(self) -> Claim:
        """What PBS's cgroups hook has given to the job, and where it gives nothing, what no other job has."""
        job = self._job.id
        topology = host.topology_here(self.mom_priv)
        cpuset = host.cpuset_of(job)
        given = host.given_gpus(job, os.path.dirname(self.mom_priv), topology)
        # A process that is attached may have inherited any affinity, so for that the MoM's own counts.
        allowed = topology.within(cpuset or os.sched_getaffinity(os.getppid()))
        with CoreRecord(self._folder) as ledger:
            counts_threads = not (cpuset or self.is_alone) and self._counts_threads(topology)
            if not cpuset:
                allowed = self._free(ledger, allowed, 1 if counts_threads else allowed.threads_per_core())
            gpus = given or ledger.free_gpus(job, topology.gpus, sum(share.ngpus for share in self.local))
            host_map = map_host(allowed._replace(gpus=tuple(gpus)), self._demands(topology), counts_threads)
            ledger.record(job, host_map)
        reach = topology.within(cpuset or numbers_of(topology.cpus))
        per_core = topology.threads_per_core() if counts_threads or self.ncpus > len(reach.cores()) else 1
        named_gpus = ",".join(gpu.name for gpu in given or ())
        return Claim(host_map, topology, reach, bool(cpuset), per_core, named_gpus)

    def _counts_threads(self, topology: Topology) -> bool:
        """Whole cores would leave too few for the next job on a shared host whose `ncpus` are hardware threads."""
        if topology.threads_per_core() == 1:
            return False
        if self.ncpus > len(topology.cores()):
            return True
        return host.counts_threads(self.local[0].vnodes[0], topology, self._pbs.pbs_conf["PBS_EXEC"], self._folder)

    def _free(self, ledger: CoreRecord, allowed: Topology, cpus_each: int) -> Topology:
        cpus, unused = ledger.free_cpus(self._job.id, allowed, self.ncpus * cpus_each)
        if unused < self.ncpus:
            self._pbs.logjobmsg(
                self._job.id,
                f"nodefilter: PBS gave the job {self.ncpus} cores here, and only {unused} of the host's "
                f"{len(allowed.cpus)} are free. It runs anyway.",
            )
        return allowed.within(cpus)

    def _demands(self, topology: Topology) -> List[Demand]:
        demands = [
            Demand(share.ncpus, share.ranks, share.threads, share.ngpus, home_of(share.vnodes, topology))
            for share in self.local
        ]
        # Its tasks must run somewhere.
        return demands if any(demand.ncpus for demand in demands) else [*demands, Demand(1, 0, 1)]
