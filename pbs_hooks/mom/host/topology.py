"""What this host has, and what PBS's cgroups hook has given to a job here."""

import glob
import os
import time
from typing import Dict, Iterator, List, Optional, Set

from placement.binding.topology import AMD, INTEL, NVIDIA, Cpu, Gpu, Topology, grouped, is_gpu, read_list

# In mom_priv. If it is there, it takes the place of what the kernel says.
TOPOLOGY_FILE = "nodefilter_topology.xml"
# For each vendor, the variable that names a process's GPUs.
GPU_VARIABLES = {NVIDIA: "CUDA_VISIBLE_DEVICES", AMD: "ROCR_VISIBLE_DEVICES", INTEL: "ZE_AFFINITY_MASK"}
_ASK_AGAIN_AFTER = 3600
_SERVER_SECONDS = 2


def _text(path: str) -> str:
    """It is empty if the kernel has no such file."""
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def _field(text: str, key: str, separator: str = ":") -> str:
    pairs = (line.partition(separator) for line in text.splitlines())
    return next((value.strip() for name, _, value in pairs if name.strip() == key), "")


def kernel_name() -> str:
    """The host's name, from where the wrapper reads it."""
    return _text("/proc/sys/kernel/hostname")


def inherited_affinity() -> str:
    """As the wrapper reads it. It may name processors that are not there."""
    return _field(_text("/proc/self/status"), "Cpus_allowed_list")


def topology_here(mom_priv: str) -> Topology:
    path = os.path.join(mom_priv, TOPOLOGY_FILE)
    if not os.path.exists(path):
        return read_topology()
    from placement.binding.hwloc import read_hwloc

    with open(path, "rb") as file:
        return read_hwloc(file.read())


def read_topology(root: str = "") -> Topology:
    """From /sys and /proc."""
    online = read_list(_text(f"{root}/sys/devices/system/cpu/online"))
    return Topology.of(_cpus(f"{root}/sys/devices/system", online), _gpus(root, online))


def _cpus(system: str, online: Set[int]) -> Iterator[Cpu]:
    nodes: Dict[int, int] = {}
    for path in glob.glob(f"{system}/node/node[0-9]*"):
        nodes.update(dict.fromkeys(read_list(_text(f"{path}/cpulist")), int(path.rpartition("node")[2])))
    sockets: Dict[int, int] = {}
    cores: Dict[int, int] = {}
    for number in sorted(online):
        folder = f"{system}/cpu/cpu{number}/topology"
        if number not in sockets:
            socket = int(_text(f"{folder}/physical_package_id") or 0)
            sockets.update(dict.fromkeys([number, *read_list(_text(f"{folder}/core_siblings_list"))], socket))
        if number not in cores:
            cores.update(dict.fromkeys([number, *read_list(_text(f"{folder}/thread_siblings_list"))], number))
        yield Cpu(sockets[number], nodes.get(number, 0), cores[number], number)


def _gpus(root: str, online: Set[int]) -> Iterator[Gpu]:
    for folder in glob.glob(f"{root}/sys/bus/pci/devices/*"):
        pci_class = _text(f"{folder}/class")[2:6]
        if not pci_class.startswith(("03", "12")):
            continue
        vendor = _text(f"{folder}/vendor")[2:]
        if is_gpu(pci_class, vendor, _text(f"{folder}/device")[2:]):
            address = os.path.basename(folder)
            amd_id = _text(f"{folder}/unique_id")
            uuid = _field(_text(f"{root}/proc/driver/nvidia/gpus/{address}/information"), "GPU UUID")
            # NVIDIA's driver shows question marks until it has opened the device.
            name = f"GPU-{amd_id}" if amd_id else uuid * ("?" not in uuid)
            yield Gpu(address, vendor, name, frozenset(read_list(_text(f"{folder}/local_cpulist")) or online))


def cpuset_of(job: str, root: str = "/sys/fs/cgroup") -> Set[int]:
    """The processors that PBS's cgroups hook has given to the job, if any. The second place is for cgroup v2."""
    short = job.partition(".")[0].replace("[", ".").rstrip("]")
    for name in (glob.escape(job), short, f"{short}.[0-9]*"):
        for place in (f"cpuset/*/jobid/{name}/*cpus", f"*.service/job*/{name}/cpuset.cpus"):
            for path in sorted(glob.glob(f"{root}/{place}")):
                return read_list(_text(path))
    return set()


def given_gpus(job: str, mom_home: str, topology: Topology) -> Optional[List[Gpu]]:
    """Those that PBS's cgroups hook has given to the job, under its names for them. None if it gives out none.

    One that we cannot place, such as a MIG instance, is near every processor.
    """
    variables = _text(os.path.join(mom_home, "aux", f"{job}.env"))
    everywhere = frozenset(cpu.number for cpu in topology.cpus)
    for vendor, variable in GPU_VARIABLES.items():
        own = [gpu for gpu in topology.gpus if gpu.vendor == vendor]
        known = {name: gpu for position, gpu in enumerate(own) for name in (str(position), gpu.name)}
        names = list(filter(None, _field(variables, variable, "=").split(",")))
        if names:
            return [known.get(name, Gpu(name, vendor, name, everywhere))._replace(name=name) for name in names]
    return None


def counts_threads(vnode: str, topology: Topology, pbs_exec: str, folder: str) -> bool:
    """Whether this host's `ncpus` are hardware threads, as they are by default. Only the server knows."""
    record = os.path.join(folder, "ncpus")
    if not os.path.exists(record) or time.time() - os.path.getmtime(record) > _ASK_AGAIN_AFTER:
        answer = _ask_for_ncpus(vnode, pbs_exec)
        sockets = len(grouped(topology.cpus, "socket")) if vnode.endswith("]") else 1
        earlier = _text(record)
        with open(record, "w") as file:
            file.write(str(int(answer) * sockets) if answer.isdecimal() else earlier)
    return int(_text(record) or len(topology.cpus)) > len(topology.cores())


def _ask_for_ncpus(vnode: str, pbs_exec: str) -> str:
    """Not through `pbs.server()`, which would keep the MoM waiting for as long as the server is busy."""
    import subprocess

    try:
        listing = subprocess.check_output([f"{pbs_exec}/bin/pbsnodes", "-v", vnode], timeout=_SERVER_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return ""
    return _field(listing.decode(errors="replace"), "resources_available.ncpus", "=")
