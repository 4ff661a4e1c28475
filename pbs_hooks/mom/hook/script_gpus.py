"""The lists of GPUs with which a job's script and tasks begin, before the wrapper deals any out."""

from typing import Dict, List, Mapping, Sequence

from placement.binding.topology import INTEL, Gpu

from ..allocation import Allocation
from ..gpu_variables import BY_TILES, HIERARCHY, VISIBLE_DEVICES, GpuNames


def scripts_gpus(allocation: Allocation, submitted: Mapping[str, str]) -> Dict[str, str]:
    """Give the variables with which the script sees the job's GPUs on this host. The owner's own list stays."""
    hosts_gpus = allocation.hardware.topology.gpus
    gpus = list(allocation.hardware.host_map.gpus)
    if all(gpu in gpus for gpu in hosts_gpus if gpu.vendor == INTEL):
        # Then no mask is needed, and a module that the script loads may change what a mask would mean.
        gpus = [gpu for gpu in gpus if gpu.vendor != INTEL]
    if len(allocation.local_chunks()) < len(allocation.chunks):
        gpus = _by_position(gpus, list(hosts_gpus))
    names = GpuNames(hosts_gpus, [gpu.vendor for gpu in gpus], by_tiles=submitted.get(HIERARCHY) in BY_TILES)
    if any(name in submitted for name in names.choosing_variables()):
        return {}
    return {name: value for name, value in names.showing(gpus).items() if name not in submitted}


def _by_position(gpus: List[Gpu], hosts_gpus: List[Gpu]) -> List[Gpu]:
    """Name whole cards by their positions. Hydra passes the script's list to other hosts, where a UUID names none."""
    renamed = []
    for gpu in gpus:
        of_maker = [each for each in hosts_gpus if each.vendor == gpu.vendor]
        are_whole = not any("/" in each.address for each in of_maker)
        renamed.append(gpu._replace(name=str(of_maker.index(gpu))) if are_whole else gpu)
    return renamed


def preset_gpus(allocation: Allocation, gpus_from_cgroups: Sequence[Gpu]) -> Dict[str, str]:
    """Give the lists that PBS's cgroups hook sets for each task here. Where the job has no GPU, they are empty.

    The wrapper knows a list by its text, so the GPUs keep that hook's order, which need not be that of their addresses.
    """
    if not any(chunk.ngpus for chunk in allocation.chunks):
        return {}
    if not allocation.hardware.host_map.gpus:
        return dict.fromkeys(VISIBLE_DEVICES.values(), "")
    return {
        VISIBLE_DEVICES[vendor]: ",".join(gpu.name for gpu in gpus_from_cgroups if gpu.vendor == vendor)
        for vendor in {gpu.vendor for gpu in gpus_from_cgroups}
    }
