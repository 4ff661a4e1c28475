"""The map of one host, as the bash code that the wrapper reads.

The map is a table with a row for each rank on the host. Further rows stand for the whole job and for each part here.
Each column is an array, such as `nf_cpus`. The allocation's `for_wrapper` adds these facts:

| `unbound`     | The lists of processors that a process has if nobody has bound it                               |
| `threads`     | The OMP_NUM_THREADS of `qsub -v`, if any                                                        |
| `preset_gpus` | The lists of GPUs that we or the cgroups hook have set here or on the first host, as `NAME=LIST` |
| `unasked`     | What a rank gets if nobody has named the wrapper: some of the words cores, threads and gpus     |
"""

from typing import Dict, Iterable, Iterator, List, Mapping, NamedTuple, Sequence

from placement.binding.mapping import Binding
from placement.binding.topology import INTEL, grouped, numbers_of
from placement.vnodes.folding import written_list

from .allocation import Allocation, Chunk, chunks_by_part, count_ranks, rank_counts
from .gpu_variables import BY_TILES, HIERARCHY, GpuNames, as_assignments
from .launch_files import counted_cores


class _Row(NamedTuple):
    binding: Binding
    part: str


def map_text(allocation: Allocation) -> str:
    """Write the shell text from which the wrapper reads each rank's cores, threads and GPUs."""
    parts = chunks_by_part(allocation.chunks)
    ranks = _rows_of_ranks(allocation)
    rows = [*ranks, _row_of_job(allocation), *(_row_of_part(ranks, own[0].part) for own in parts.values())]
    lines = [
        *_assigned({**_facts_of_host(allocation), **allocation.for_wrapper}),
        _array("cpus", (written_list(row.binding.cpus) for row in rows)),
        _array("row_threads", (row.binding.threads for row in rows)),
        _array("parts", (row.part for row in rows)),
        *_arrays_for_open_mpi(allocation),
        *_gpu_lines(allocation, rows),
        *_launch_function(allocation, {"": allocation.chunks, **parts}, ranks),
    ]
    return "".join(line + "\n" for line in lines)


def _quoted(value: object) -> str:
    """As shlex.quote, which would import `re`."""
    return "'" + str(value).replace("'", "'\\''") + "'"


def _assigned(values: Mapping[str, object]) -> List[str]:
    """The wrapper takes an empty variable for false."""
    return [f"nf_{name}={_quoted('' if value is False else value)}" for name, value in values.items()]


def _array(name: str, values: Iterable[object]) -> str:
    return f"nf_{name}=({' '.join(map(_quoted, values))})"


def _rows_of_ranks(allocation: Allocation) -> List[_Row]:
    parts = [chunk.part for chunk in allocation.local_chunks() for _ in range(chunk.ranks)]
    return list(map(_Row, allocation.hardware.host_map.ranks, parts))


def _row_of_job(allocation: Allocation) -> _Row:
    host_map = allocation.hardware.host_map
    threads = sum(binding.threads for binding in host_map.ranks)
    return _Row(Binding(threads, host_map.cpus, host_map.gpus), "")


def _row_of_part(ranks: Sequence[_Row], part: str) -> _Row:
    own = [row.binding for row in ranks if row.part.upper() == part.upper()]
    cpus = {cpu for binding in own for cpu in binding.cpus}
    gpus = {gpu for binding in own for gpu in binding.gpus}
    return _Row(Binding(sum(binding.threads for binding in own), tuple(cpus), tuple(sorted(gpus))), part)


def _facts_of_host(allocation: Allocation) -> Dict[str, object]:
    host_map = allocation.hardware.host_map
    return {
        "host_ranks": len(host_map.ranks),
        "rank_counts": as_assignments(rank_counts(allocation.chunks)),
        # PBS gives the script the threads of the job's first rank.
        "scripts_threads": next((chunk.threads for chunk in allocation.chunks if chunk.ranks), 1),
        "lacks_gpus": len(host_map.gpus) < sum(chunk.ngpus for chunk in allocation.local_chunks()),
        # Elsewhere PBS leaves the node file as it was, and tells our hook instead.
        "nodefile": allocation.nodefile if allocation.is_on_first_host else "",
    }


def _arrays_for_open_mpi(allocation: Allocation) -> Iterator[str]:
    """Give the bindings that Open MPI 5 makes by itself, and those that it makes from our rankfile."""
    visible = allocation.hardware.visible_topology()
    cores = visible.cores()
    yield _array("cores", (written_list(numbers_of(core)) for core in cores))
    yield _array("numa_nodes", (written_list(numbers_of(node)) for node in grouped(visible.cpus, "node")))
    by_rankfile = counted_cores(allocation.local_chunks(), allocation.hardware.ncpus_per_core)
    lists = ([cpu.number for at in positions if at < len(cores) for cpu in cores[at]] for positions in by_rankfile)
    yield _array("rankfile_cpus", map(written_list, lists))


def _gpu_lines(allocation: Allocation, rows: Sequence[_Row]) -> Iterator[str]:
    if not any(chunk.ngpus for chunk in allocation.chunks):
        yield "nf_gpu_variables=()"
        return
    jobs_gpus = allocation.hardware.host_map.gpus
    hosts_gpus = allocation.hardware.topology.gpus
    # A host on which the job has no GPU hides its own, as a launcher may bring along the first host's list.
    vendors = [gpu.vendor for gpu in jobs_gpus or hosts_gpus]

    def columns(names: GpuNames) -> Iterator[str]:
        yield _array("gpus", (as_assignments(names.showing(row.binding.gpus)) for row in rows))
        yield _array("gpus_among_own", (names.numbers(row.binding.gpus, row.binding.gpus) for row in rows))
        yield _array("gpus_among_all", (names.numbers(row.binding.gpus, jobs_gpus) for row in rows))

    by_cards = GpuNames(hosts_gpus, vendors)
    yield _array("gpu_variables", by_cards.choosing_variables())
    yield from columns(by_cards)
    if INTEL in vendors:
        yield f"case ${HIERARCHY} in {'|'.join(BY_TILES)})"
        yield from columns(GpuNames(hosts_gpus, vendors, by_tiles=True))
        yield "esac"


def _launch_function(allocation: Allocation, launches: Mapping[str, List[Chunk]], ranks: List[_Row]) -> Iterator[str]:
    """Define `nf_launch PART`, which describes a launch of that part, or without a name of the whole job.

    It sets `nf_size`, the rows of the ranks on this host, their numbers in that launch, and the row for all of them.
    """
    yield "nf_launch() { case ${1^^} in"
    for position, (key, chunks) in enumerate(launches.items()):
        yield f"{_quoted(key)})"
        yield from _assigned({"size": count_ranks(chunks), "whole_row": len(ranks) + position})
        yield _array("rows", (number for number, row in enumerate(ranks) if key in ("", row.part.upper())))
        yield _array("ranks", _numbers_on(allocation.host, chunks))
        yield ";;"
    yield "*) false ;; esac; }"


def _numbers_on(host: str, chunks: Sequence[Chunk]) -> Iterator[int]:
    first = 0
    for chunk in chunks:
        if chunk.host == host:
            yield from range(first, first + chunk.ranks)
        first += chunk.ranks
