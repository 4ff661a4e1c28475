"""Claiming processors and GPUs for a job on this host."""

import os
from typing import List, NamedTuple, Optional, Sequence

from placement.binding.mapping import Demand, HostMap, home_of, map_host
from placement.binding.topology import Gpu, Topology, numbers_of

from ..allocation import Chunk, Hardware
from ..host import cgroups
from ..host.topology import topology_here
from ..host.vnodes import Division, division_of
from .core_record import CoreRecord


class LocalJob(NamedTuple):
    """A job with its `place`, and the chunks that it has on this host."""

    id: str
    place: str
    chunks: Sequence[Chunk]

    @property
    def ncpus(self) -> int:
        return max(1, sum(chunk.ncpus for chunk in self.chunks))

    @property
    def is_alone(self) -> bool:
        """Whether PBS gives no other job any of this host."""
        words = self.place.split(":")
        return "exclhost" in words or ("excl" in words and not self.chunks[0].vnodes[0].endswith("]"))


class Claim(NamedTuple):
    """What a job has got. `shortage` is a line for the MoM's log if it has to share cores, and otherwise empty."""

    hardware: Hardware
    gpus_from_cgroups: Sequence[Gpu]
    shortage: str


def claim(job: LocalJob, folder: str, pbs_exec: str, earlier: Optional[HostMap] = None) -> Claim:
    """Take what PBS's cgroups hook has given to the job, and where it gives nothing, what no other job has.

    `folder` is our own in mom_priv. A job that has lost chunks here keeps within its `earlier` map.
    """
    mom_priv = os.path.dirname(folder)
    topology = topology_here(mom_priv)
    cpuset = cgroups.cpuset_of(job.id)
    given_gpus = cgroups.given_gpus(job.id, os.path.dirname(mom_priv), topology)
    # A process that is attached may have inherited any affinity, so for that the MoM's own counts.
    allowed = topology.within(cpuset or (set(earlier.cpus) if earlier else os.sched_getaffinity(os.getppid())))
    allowed_gpus = earlier.gpus if earlier else topology.gpus
    has_host_alone = bool(cpuset) or job.is_alone
    shortage = ""
    with CoreRecord(folder) as record:
        division = division_of(job.chunks[0].vnodes[0], topology, pbs_exec, folder)
        # Whole cores would leave too few for the next job on a shared host whose `ncpus` are hardware threads.
        has_threads = topology.threads_per_core() > 1 and (division.counts_threads or job.ncpus > len(topology.cores()))
        takes_threads = has_threads and not has_host_alone
        if not cpuset:
            wanted = job.ncpus * (1 if takes_threads else allowed.threads_per_core())
            cpus, unused = record.free_cpus(job.id, allowed, wanted)
            shortage = _shortage(job.ncpus, unused, len(allowed.cpus))
            allowed = allowed.within(cpus)
        gpus = given_gpus or record.free_gpus(job.id, allowed_gpus, sum(chunk.ngpus for chunk in job.chunks))
        host_map = map_host(allowed._replace(gpus=tuple(gpus)), _demands(job, topology, division), takes_threads)
        record.assign(job.id, host_map)
    visible = topology.within(cpuset or numbers_of(topology.cpus))
    ncpus_per_core = topology.threads_per_core() if takes_threads or job.ncpus > len(visible.cores()) else 1
    numbers = tuple(sorted(numbers_of(visible.cpus)))
    hardware = Hardware(host_map, topology, numbers, bool(cpuset), has_host_alone, ncpus_per_core)
    return Claim(hardware, given_gpus, shortage)


def _shortage(ncpus: int, unused: int, total: int) -> str:
    if unused >= ncpus:
        return ""
    return f"PBS gave the job {ncpus} cores here, and only {unused} of the host's {total} are free. It runs anyway."


def _demands(job: LocalJob, topology: Topology, division: Division) -> List[Demand]:
    demands = []
    for chunk in job.chunks:
        home = home_of(chunk.vnodes, topology, division.is_by_socket)
        demands.append(Demand(chunk.ncpus, chunk.ranks, chunk.threads, chunk.ngpus, home))
    # A job without cores here still has tasks, which must run somewhere.
    return demands if any(demand.ncpus for demand in demands) else [*demands, Demand(1, 0, 1)]
