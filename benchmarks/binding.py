"""The wrapper's cost beside taskset, the time for a large host's map, and how many ranks lie next to their GPUs.

    python -m benchmarks.binding [FOLDER [LIBMPIBIND]]

FOLDER has hwloc's XML of real machines, as topo-xml/ of LLNL/mpibind does. LIBMPIBIND is that project's shared library.
"""

import collections
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

from pbs_hooks.deploy.mom_hooks import wrapper_script
from pbs_hooks.mom.allocation import Chunk, own_file
from pbs_hooks.mom.hook.variables import AGENTS, open_mpi_agents
from pbs_hooks.mom.host.topology import inherited_affinity, read_topology
from pbs_hooks.mom.job_files import files_of
from pbs_hooks.mom.wrapper_map import map_text
from placement.binding.hwloc import read_hwloc
from placement.binding.mapping import Demand, map_host
from placement.binding.topology import grouped
from tests.topologies import allocation_of, xml

from .live import compared

LARGE = xml(nodes=4, cores=17, threads=4, gpus=(0, 0, 1, 1, 2, 2, 3, 3)).encode()
# MPIBIND_ID_PCIBUS in mpibind.h.
PCI_ADDRESSES = 4


def milliseconds(work):
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def wrapper_cost():
    """For the last of 272 ranks under Open MPI 5, for which the wrapper has the most to look at."""
    chunks = [Chunk("n", ("n",), 272, 272, 1)]
    allocation = allocation_of(chunks, read_topology(), unbound=inherited_affinity(), unasked="cores threads gpus")
    rank = dict(zip(("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"), ("271", "272") * 2))
    environment = {**os.environ, "PRTE_LAUNCHED": "1", **{f"OMPI_COMM_WORLD_{name}": rank[name] for name in rank}}
    samples = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bind").write_text(wrapper_script())
        Path(folder, own_file("map")).write_text(map_text(allocation))
        commands = {
            "taskset": ["taskset", "-c", str(max(os.sched_getaffinity(0)))],
            "$NF_BIND": ["/bin/bash", "-p", f"{folder}/bind"],
            "Open MPI's agent": open_mpi_agents(f"{folder}/bind", {})[AGENTS[0]].split(" "),
        }
        for _ in range(200):
            for name, words in commands.items():
                samples[name].append(
                    milliseconds(lambda words=words: subprocess.run([*words, "true"], env=environment))
                )
    compared("Starting a rank", samples, "taskset")


def map_cost():
    def from_xml_to_files(ranks):
        files_of(allocation_of([Chunk("n", ("n",), 272, ranks, 1, ngpus=8)], read_hwloc(LARGE)))

    samples = {f"{n} ranks": [milliseconds(lambda n=n: from_xml_to_files(n)) for _ in range(21)] for n in (8, 68, 272)}
    compared("The map of 272 processors and 8 GPUs, from XML to its files' text", samples, "8 ranks")


def of_mpibind(library, path, ranks):
    """In a process of its own, as it crashes on some files."""
    with ProcessPoolExecutor(1) as pool:
        try:
            return pool.submit(_count_for_mpibind, library, path, ranks).result()
        except BrokenProcessPool:
            return "-"


def _count_for_mpibind(library, path, ranks):
    return beside_their_gpus(read_hwloc(path.read_bytes()), mpibinds(ctypes.CDLL(library), path, ranks))


def mpibinds(library, path, ranks):
    """Each rank's processors and the addresses of its GPUs."""
    library.mpibind_get_cpus_ptask.restype = ctypes.POINTER(ctypes.c_int)
    library.mpibind_get_gpus_ptask.restype = ctypes.POINTER(ctypes.c_char_p)
    handle, topology, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_int()
    library.hwloc_topology_init(ctypes.byref(topology))
    library.hwloc_topology_set_xml(topology, bytes(path))
    library.mpibind_load_topology(topology)
    library.mpibind_init(ctypes.byref(handle))
    library.mpibind_set_topology(handle, topology)
    library.mpibind_set_ntasks(handle, ranks)
    library.mpibind(handle)
    library.mpibind_set_gpu_ids(handle, PCI_ADDRESSES)
    for rank in range(ranks):
        cpus = library.mpibind_get_cpus_ptask(handle, rank, ctypes.byref(size))[: size.value]
        gpus = library.mpibind_get_gpus_ptask(handle, rank, ctypes.byref(size))[: size.value]
        yield set(cpus), {address.decode() for address in gpus}


def beside_their_gpus(host, ranks):
    """Those whose processors are all near their GPUs, and whose GPUs are all near their processors."""
    near = {gpu.address: gpu.near for gpu in host.gpus}
    return sum(
        bool(gpus) and cpus <= set().union(*map(near.get, gpus)) and all(cpus & near[gpu] for gpu in gpus)
        for cpus, gpus in ranks
    )


def locality(folder, library):
    print("Ranks beside their GPUs, with all the GPUs and the cores of their NUMA nodes: ranks, ours, mpibind's")
    for path in sorted(folder.glob("*.xml")):
        host = read_hwloc(path.read_bytes())
        nodes = [node for node in grouped(host.cpus, "node") if any(node[0].number in gpu.near for gpu in host.gpus)]
        cores = sum(len(grouped(node, "core")) for node in nodes)
        cells = []
        for ranks in sorted({len(nodes), len(host.gpus), 2 * len(host.gpus), cores} - {0}):
            found = map_host(host, [Demand(cores, ranks, 1, len(host.gpus))]).ranks
            ours = beside_their_gpus(host, [(set(each.cpus), {gpu.address for gpu in each.gpus}) for each in found])
            theirs = of_mpibind(library, path, ranks) if library else "-"
            cells.append(f"{ranks:>3}:{ours:>3}/{theirs:<3}")
        print(f"  {path.stem:<28}{'  '.join(cells) or 'no GPUs'}")


def main(folder=None, library=None):
    wrapper_cost()
    map_cost()
    if folder:
        locality(Path(folder), library)


if __name__ == "__main__":
    main(*sys.argv[1:])
