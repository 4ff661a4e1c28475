"""What PBS's cgroups hook has given to a job on this host."""

from typing import Iterator, List, Set

from placement.binding.topology import Gpu, Topology, read_list

from ..gpu_variables import VISIBLE_DEVICES
from .files import field_of, names_in, text_of


def cpuset_of(job: str, root: str = "/sys/fs/cgroup") -> Set[int]:
    """Give the processors of the job's cpuset, or none if it has no cpuset."""
    for folder in _cgroups_of(job, root):
        for name in ("cpuset.cpus", "cpus"):
            cpus = read_list(text_of(f"{folder}/{name}"))
            if cpus:
                return cpus
    return set()


def _cgroups_of(job: str, root: str) -> Iterator[str]:
    """Under cgroup v2, PBS Pro names a job's cgroup like 7.1, and that of the subjob 7[3] like 7.3."""
    of_version_1 = [f"{root}/cpuset/{name}/jobid" for name in names_in(f"{root}/cpuset")]
    services = [f"{root}/{name}" for name in names_in(root) if name.endswith(".service")]
    of_version_2 = [f"{service}/{name}" for service in services for name in ("jobid", "jobs")]
    short = job.partition(".")[0].replace("[", ".").rstrip("]")
    for folder in [*of_version_1, *of_version_2]:
        for name in names_in(folder):
            stem, _, run = name.rpartition(".")
            if name in (job, short) or (stem == short and run.isdecimal()):
                yield f"{folder}/{name}"


def given_gpus(job: str, mom_home: str, topology: Topology) -> List[Gpu]:
    """Give the GPUs that the cgroups hook has given to the job, if any, under its names for them.

    One that we cannot place, such as a MIG instance under its own UUID, is near every processor.
    """
    variables = text_of(f"{mom_home}/aux/{job}.env")
    everywhere = frozenset(cpu.number for cpu in topology.cpus)
    gpus = []
    for vendor, variable in VISIBLE_DEVICES.items():
        own = [gpu for gpu in topology.gpus if gpu.vendor == vendor]
        known = {name: gpu for position, gpu in enumerate(own) for name in (str(position), gpu.name)}
        for name in filter(None, field_of(variables, variable, "=").split(",")):
            gpus.append(known.get(name, Gpu(name, vendor, name, everywhere))._replace(name=name))
    return gpus
