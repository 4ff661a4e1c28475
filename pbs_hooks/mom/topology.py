"""This host's processors, and choosing among them."""

import collections
import glob
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import AbstractSet, Dict, List, Mapping, Sequence, Set, Tuple

# A hardware thread. Its package, NUMA node and core each go by the lowest number in them.
Cpu = collections.namedtuple("Cpu", "package node core number")
# A core of a job. `slot` is its position among those of the job's cpuset, and `processor` the number of a thread on it.
Core = collections.namedtuple("Core", "slot processor")


def _listed(path: str) -> "Set[int]":
    """From a list such as 0-3,8."""
    with open(path) as file:
        ranges = [part.split("-") for part in file.read().strip().split(",") if part]
    return {number for ends in ranges for number in range(int(ends[0]), int(ends[-1]) + 1)}


def _numa_nodes(folder: str) -> "Dict[int, int]":
    """For each processor, the lowest one of its NUMA node."""
    nodes: Dict[int, int] = {}
    names = os.listdir(folder) if os.path.isdir(folder) else []
    for name in names:
        if name[len("node") :].isdigit():
            numbers = _listed(f"{folder}/{name}/cpulist")
            nodes.update({number: min(numbers) for number in numbers})
    return nodes


def read_topology(root: str = "/sys/devices/system") -> "Tuple[Cpu, ...]":
    """In the order in which MPI libraries number them."""
    nodes = _numa_nodes(f"{root}/node")
    packages: Dict[int, int] = {}
    cores: Dict[int, int] = {}
    online = sorted(_listed(f"{root}/cpu/online"))
    for number in online:
        for found, name in ((packages, "core_siblings_list"), (cores, "thread_siblings_list")):
            path = f"{root}/cpu/cpu{number}/topology/{name}"
            if number not in found:
                found.update(dict.fromkeys(_listed(path) if os.path.exists(path) else [number], number))
    return tuple(sorted(Cpu(packages[n], nodes.get(n, 0), cores[n], n) for n in online))


def cpuset_of(job: str, root: str = "/sys/fs/cgroup") -> "Set[int]":
    """The processors that PBS's cgroups hook has given to the job, if any."""
    short = job.partition(".")[0].replace("[", ".").rstrip("]")
    for name in (glob.escape(job), short, f"{short}.[0-9]*"):
        for place in (f"cpuset/*/jobid/{name}/*cpus", f"*/job*/{name}/cpuset.cpus"):
            for path in sorted(glob.glob(f"{root}/{place}")):
                return _listed(path)
    return set()


def own_cores(cpus: "Sequence[Cpu]", cpuset: "AbstractSet[int]", pinned: "AbstractSet[int]") -> "List[Core]":
    """Those that the job may use on this host."""
    in_cpuset = dict.fromkeys(cpu.core for cpu in cpus if cpu.number in cpuset)
    slots = {core: slot for slot, core in enumerate(in_cpuset)}
    processors = {slots[cpu.core]: cpu.number for cpu in reversed(cpus) if cpu.number in pinned and cpu.core in slots}
    return sorted(Core(*each) for each in processors.items())


def choose(cpus: "Sequence[Cpu]", wanted: int, burden: "Mapping[int, float]") -> "List[int]":
    """The least burdened, one to a core while there are free cores, and in one NUMA node if they fit.

    PBS's `ncpus` may count cores or hardware threads. Either way no two jobs share a core until they must.
    """
    on_core: Dict[int, float] = collections.defaultdict(float)
    for cpu in cpus:
        on_core[cpu.core] += burden.get(cpu.number, 0)
    costs = {}
    seen: Dict[int, int] = collections.Counter()
    for cpu in sorted(cpus, key=lambda cpu: burden.get(cpu.number, 0)):
        costs[cpu] = (int(burden.get(cpu.number, 0)), on_core[cpu.core] + seen[cpu.core], burden.get(cpu.number, 0))
        seen[cpu.core] += 1
    worst = sorted(costs.values())[:wanted][-1]
    room = collections.Counter(cpu.node for cpu in cpus if costs[cpu] <= worst)
    # The tightest node that holds them all, and failing that the roomiest first.
    ranked = {node: (size < wanted, -size if size < wanted else size, node) for node, size in room.items()}
    usable = sorted((cpu for cpu in cpus if costs[cpu] <= worst), key=lambda cpu: (ranked[cpu.node], costs[cpu], cpu))
    return sorted(cpu.number for cpu in usable[:wanted])
