"""Made-up hosts, as hwloc would describe them."""

from pbs_hooks.mom.allocation import Allocation, Hardware
from placement.binding.hwloc import read_hwloc
from placement.binding.mapping import Demand, map_host
from placement.binding.topology import numbers_of

NVIDIA = "0302 [10de:1db1] [10de:1212] a1"
_PROLOGUE = '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc.dtd">\n'
AMD = "0300 [1002:6863] [1002:6b76] 00"
INTEL_OF_TWO_TILES = "0380 [8086:0bd5] [8086:0000] 2f"
SCREEN = "0300 [1a03:2000] [1a03:2000] 41"


def _object(kind, cpus, inner="", index=0):
    """As hwloc does, this leaves a word of zeros empty."""
    mask = sum(1 << cpu for cpu in cpus)
    words = [mask >> shift & 0xFFFFFFFF for shift in reversed(range(0, mask.bit_length(), 32))]
    cpuset = ",".join(f"0x{word:08x}" if word else "" for word in words)
    return f'<object type="{kind}" os_index="{index}" cpuset="{cpuset}">{inner}</object>\n'


def _device(bus, pci_type):
    device = f'<object type="PCIDev" pci_busid="0000:{bus:02x}:00.0" pci_type="{pci_type}"/>'
    return f'<object type="Bridge">{device}</object>'


def xml(sockets=1, nodes=1, cores=4, threads=1, gpus=(), version=2, gpu_type=NVIDIA):
    """Each socket has so many NUMA `nodes`, of so many `cores`. Second threads are numbered after all first ones.

    `gpus` has the NUMA node of each GPU, in the order of their addresses, from 0000:01:00.0 on. `gpu_type` is
    one for all, or a list.
    """
    types = [gpu_type] * len(gpus) if isinstance(gpu_type, str) else gpu_type
    total = sockets * nodes * cores

    def threads_of(first, number):
        return [core + total * thread for core in range(first, first + number) for thread in range(threads)]

    def core(number):
        cpus = threads_of(number, 1)
        return _object("Core", cpus, "".join(_object("PU", [cpu], index=cpu) for cpu in cpus))

    def node(number):
        cpus = threads_of(number * cores, cores)
        inner = "".join(map(core, range(number * cores, (number + 1) * cores)))
        inner += "".join(_device(bus, types[bus - 1]) for bus, own in enumerate(gpus, 1) if own == number)
        if version == 1:
            return _object("NUMANode", cpus, inner, number)
        return _object("Group", cpus, _object("NUMANode", cpus, index=number) + inner)

    def socket(number):
        inner = "".join(map(node, range(number * nodes, (number + 1) * nodes)))
        return _object("Package", threads_of(number * nodes * cores, nodes * cores), inner, number)

    machine = _object("Machine", threads_of(0, total), "".join(map(socket, range(sockets))) + _device(255, SCREEN))
    root = '<topology version="2.0">' if version == 2 else "<topology>"
    return f"{_PROLOGUE}{root}\n{machine}</topology>\n"


def topology(**shape):
    return read_hwloc(xml(**shape).encode())


def allocation_of(chunks, host, allowed=None, cpuset=None, name=None, **for_wrapper):
    """What a job gets on the host of that `name`, which is its first by default."""
    name = name or chunks[0].host
    demands = [Demand(chunk.ncpus, chunk.ranks, chunk.threads, chunk.ngpus) for chunk in chunks if chunk.host == name]
    host_map = map_host(host.within(allowed or numbers_of(host.cpus)), demands)
    hardware = Hardware(host_map, host, tuple(sorted(cpuset or numbers_of(host.cpus))), bool(cpuset), bool(cpuset))
    return Allocation("7.pbs", name, chunks, hardware, for_wrapper=for_wrapper)
