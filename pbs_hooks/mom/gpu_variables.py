"""The variables with which a process is shown some of a host's GPUs. Each maker has its own."""

from typing import Dict, List, Mapping, Sequence

from placement.binding.topology import AMD, INTEL, NVIDIA, Gpu

VISIBLE_DEVICES = {NVIDIA: "CUDA_VISIBLE_DEVICES", AMD: "ROCR_VISIBLE_DEVICES", INTEL: "ZE_AFFINITY_MASK"}
# AMD's HIP chooses among the devices that ROCr shows by the first of these that is set.
_OF_HIP = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
HIERARCHY = "ZE_FLAT_DEVICE_HIERARCHY"
# With these values, each tile of an Intel card is a device of its own.
BY_TILES = ("FLAT", "COMBINED")
# Intel's runtime takes an empty mask for no mask. It passes over a device that the host does not have.
_NO_INTEL_DEVICE = "9999"


class GpuNames:
    """Names GPUs of a host that has `hosts_gpus`, for the makers in `vendors`. With `by_tiles`, Intel's count tiles."""

    def __init__(self, hosts_gpus: Sequence[Gpu], vendors: Sequence[str], by_tiles: bool = False) -> None:
        self._hosts_gpus = hosts_gpus
        self._vendors = sorted(set(vendors))
        self._by_tiles = by_tiles

    def choosing_variables(self) -> List[str]:
        """List the variables in which a user may have chosen GPUs already."""
        return [*(VISIBLE_DEVICES[vendor] for vendor in self._vendors), *(_OF_HIP if AMD in self._vendors else ())]

    def showing(self, gpus: Sequence[Gpu]) -> Dict[str, str]:
        """Give the variables with which a process sees these GPUs, and no other of the same makers."""
        variables = {}
        for vendor in self._vendors:
            devices = self._devices([gpu for gpu in gpus if gpu.vendor == vendor])
            variables[VISIBLE_DEVICES[vendor]] = ",".join(devices)
            variables.update(self._ordering(vendor, devices))
        return variables

    def _ordering(self, vendor: str, devices: Sequence[str]) -> Dict[str, str]:
        """Give what else it takes for a maker's runtime to count its devices as we do, by their PCI addresses."""
        if vendor == NVIDIA:
            return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        if vendor == AMD:
            # HIP would otherwise obey the list that is meant for NVIDIA's cards.
            return {_OF_HIP[0]: ",".join(map(str, range(len(devices))))} if NVIDIA in self._vendors else {}
        variables = {"ZE_ENABLE_PCI_ID_DEVICE_ORDER": "1"}
        if not self._by_tiles:
            variables[HIERARCHY] = "COMPOSITE"
        if not devices:
            variables[VISIBLE_DEVICES[INTEL]] = _NO_INTEL_DEVICE
        return variables

    def numbers(self, gpus: Sequence[Gpu], shown: Sequence[Gpu]) -> str:
        """Give the numbers by which a program knows these GPUs if it sees those in `shown`, such as `2,3`."""
        numbers = []
        for gpu in gpus:
            devices = self._devices([each for each in shown if each.vendor == gpu.vendor])
            numbers += [devices.index(name) for name in self._devices([gpu])]
        return ",".join(map(str, numbers))

    def _devices(self, gpus: Sequence[Gpu]) -> List[str]:
        return [name for gpu in gpus for name in self._devices_of(gpu)]

    def _devices_of(self, gpu: Gpu) -> List[str]:
        if gpu.vendor != INTEL or not self._by_tiles:
            return [gpu.name]
        first = sum(each.tiles for each in self._hosts_gpus if each.vendor == INTEL and each.address < gpu.address)
        return [str(tile) for tile in range(first, first + gpu.tiles)]


def as_assignments(variables: Mapping[str, str]) -> str:
    """Write variables whose values have no spaces as `A=1 B=2`, which is the form of NF_HOST_GPUS."""
    return " ".join(f"{name}={value}" for name, value in variables.items())
