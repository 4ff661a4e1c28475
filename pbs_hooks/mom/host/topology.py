"""The processors and GPUs of this host, from the kernel or from its admin's file."""

import os
from typing import Dict, Iterator, Set

from placement.binding.topology import Cpu, Topology, read_list

from .files import field_of, numbers_in, text_of
from .gpus import read_gpus

# In mom_priv. If it is there, it takes the place of what the kernel says.
TOPOLOGY_FILE = "nodefilter_topology.xml"


def inherited_affinity() -> str:
    """Give this process's list of processors as the wrapper reads it. It may name processors that are not there."""
    return field_of(text_of("/proc/self/status"), "Cpus_allowed_list")


def topology_here(mom_priv: str) -> Topology:
    """Give this host's topology, from the admin's file if there is one, and else from the kernel."""
    path = os.path.join(mom_priv, TOPOLOGY_FILE)
    if not os.path.exists(path):
        return read_topology()
    from placement.binding.hwloc import read_hwloc

    with open(path, "rb") as file:
        return read_hwloc(file.read())


def read_topology(root: str = "") -> Topology:
    """Read the kernel's /sys and /proc, or copies of them below `root`."""
    online = read_list(text_of(f"{root}/sys/devices/system/cpu/online"))
    return Topology.of(_cpus(f"{root}/sys/devices/system", online), read_gpus(root, online))


def _cpus(system: str, online: Set[int]) -> Iterator[Cpu]:
    nodes: Dict[int, int] = {}
    for node in numbers_in(f"{system}/node", "node"):
        nodes.update(dict.fromkeys(read_list(text_of(f"{system}/node/node{node}/cpulist")), node))
    sockets: Dict[int, int] = {}
    cores: Dict[int, int] = {}
    for number in sorted(online):
        folder = f"{system}/cpu/cpu{number}/topology"
        if number not in sockets:
            socket = int(text_of(f"{folder}/physical_package_id") or 0)
            sockets.update(dict.fromkeys([number, *read_list(text_of(f"{folder}/core_siblings_list"))], socket))
        if number not in cores:
            cores.update(dict.fromkeys([number, *read_list(text_of(f"{folder}/thread_siblings_list"))], number))
        yield Cpu(sockets[number], nodes.get(number, 0), cores[number], number)
