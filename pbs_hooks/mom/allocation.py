"""A job's chunks, and the cores and GPUs that it has on one host, as plain data with a version.

The hook writes it when the job begins. `$NF_RUN` and `nodefilter bind` read it, and the wrapper's map is made from it.
"""

import marshal
from typing import Any, Dict, List, NamedTuple, Sequence, Tuple

from placement.binding.mapping import Binding, HostMap
from placement.binding.topology import Cpu, Gpu, Topology

_VERSION = 2
# Every Python from 3.4 on reads plain data in this format.
MARSHAL_FORMAT = 4


class Chunk(NamedTuple):
    """One chunk of a running job.

    `host` is the name of its MoM, as in $PBS_NODEFILE. `index_on_host` is its number in `exec_host`, which counts the
    chunks that PBS had put on that host before it, of any job.
    """

    host: str
    vnodes: Sequence[str]
    ncpus: int
    ranks: int
    threads: int
    mem_kb: int = 0
    ngpus: int = 0
    index_on_host: int = 0
    part: str = ""


class Hardware(NamedTuple):
    """The processors and GPUs that a job has on this host, and what a launcher sees of the host.

    `visible` are the processors of the job's cpuset, or without one all of them. `ncpus_per_core` is 1 unless PBS
    counts hardware threads. `has_host_alone` says that no other job can be on those processors.
    """

    host_map: HostMap
    topology: Topology
    visible: Tuple[int, ...]
    has_cpuset: bool = False
    has_host_alone: bool = False
    ncpus_per_core: int = 1

    def visible_topology(self) -> Topology:
        return self.topology.within(set(self.visible))


class Allocation(NamedTuple):
    """What a job has, as one of its hosts sees it.

    `nodefile`, `tmpdir` and `pbs_exec` are this host's $PBS_NODEFILE, $TMPDIR and $PBS_EXEC. `for_wrapper` has what the
    wrapper must know of how the job began, and `wrapper_map` describes that.
    """

    job: str
    host: str
    chunks: List[Chunk]
    hardware: Hardware
    nodefile: str = ""
    tmpdir: str = ""
    pbs_exec: str = ""
    for_wrapper: Dict[str, str] = {}

    @property
    def is_on_first_host(self) -> bool:
        return self.host == self.chunks[0].host

    def local_chunks(self) -> List[Chunk]:
        return [chunk for chunk in self.chunks if chunk.host == self.host]

    def local_bindings(self) -> Dict[int, Binding]:
        """Give what each rank on this host has, under its number in the whole job."""
        numbers = [rank for rank, host in enumerate(hosts_of_ranks(self.chunks)) if host == self.host]
        return dict(zip(numbers, self.hardware.host_map.ranks))

    def without_released_hosts(self) -> "Allocation":
        """Keep the chunks that are still in the node file, which PBS rewrites when it takes hosts from a job."""
        with open(self.nodefile, encoding="utf-8") as file:
            lines = file.read()
        if lines.count("\n") == count_ranks(self.chunks):
            return self
        ranks_left: Dict[str, int] = {}
        for host in lines.split():
            ranks_left[host] = ranks_left.get(host, 0) + 1
        kept = []
        for chunk in self.chunks:
            if ranks_left.get(chunk.host, 0) >= chunk.ranks:
                ranks_left[chunk.host] = ranks_left.get(chunk.host, 0) - chunk.ranks
                kept.append(chunk)
        return self._replace(chunks=kept)


def count_ranks(chunks: Sequence[Chunk]) -> int:
    return sum(chunk.ranks for chunk in chunks)


def hosts_of_ranks(chunks: Sequence[Chunk]) -> List[str]:
    """List the host of each rank, as the lines of $PBS_NODEFILE do."""
    return [host for chunk in chunks for host in [chunk.host] * chunk.ranks]


def chunks_by_part(chunks: Sequence[Chunk]) -> Dict[str, List[Chunk]]:
    """Group the job's chunks by their `part=`. The keys are in capitals, as in NF_RANKS_OCEAN."""
    parts: Dict[str, List[Chunk]] = {}
    for chunk in chunks:
        if chunk.part:
            parts.setdefault(chunk.part.upper(), []).append(chunk)
    return parts


def rank_counts(chunks: Sequence[Chunk]) -> Dict[str, str]:
    """Give the variables that count the ranks of the job and of each part, such as {"NF_RANKS": "8"}."""
    of_parts = {f"NF_RANKS_{key}": str(count_ranks(own)) for key, own in chunks_by_part(chunks).items()}
    return {"NF_RANKS": str(count_ranks(chunks)), **of_parts}


def own_file(name: str) -> str:
    """Name a file that differs from host to host, such as `map.n1`. Hosts may share a $tmpdir."""
    with open("/proc/sys/kernel/hostname", encoding="utf-8") as file:
        return f"{name}.{file.read().strip()}"


def encode(allocation: Allocation) -> bytes:
    """Turn an allocation into the bytes of its file, which begin with the version."""
    return marshal.dumps((_VERSION, _plain(allocation)), MARSHAL_FORMAT)


def _plain(value: Any) -> Any:
    """marshal takes no named tuples."""
    if isinstance(value, (tuple, list)):
        return tuple([each if isinstance(each, (int, str)) else _plain(each) for each in value])
    return value


def read_allocation(path: str) -> Allocation:
    """Read what `encode` has given. Raises `OSError`, or `ValueError` if the file is damaged or of another release."""
    with open(path, "rb") as file:
        content = file.read()
    try:
        version, fields = marshal.loads(content)
        if version != _VERSION:
            raise ValueError(f"it has version {version}")
        job, host, chunks, hardware, *others = fields
        return Allocation(job, host, [Chunk(*chunk) for chunk in chunks], _hardware(*hardware), *others)
    except (EOFError, TypeError) as error:
        raise ValueError(str(error)) from None


def _hardware(host_map: Any, topology: Any, *others: Any) -> Hardware:
    ranks, jobs_cpus, jobs_gpus = host_map
    bindings = tuple(Binding(threads, cpus, _gpus(gpus)) for threads, cpus, gpus in ranks)
    hosts_cpus, hosts_gpus = topology
    return Hardware(
        HostMap(bindings, jobs_cpus, _gpus(jobs_gpus)),
        Topology(tuple(Cpu(*cpu) for cpu in hosts_cpus), _gpus(hosts_gpus)),
        *others,
    )


def _gpus(rows: Any) -> Tuple[Gpu, ...]:
    return tuple(Gpu(*row) for row in rows)
