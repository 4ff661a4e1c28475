"""A host's processors and GPUs."""

from typing import AbstractSet, Dict, FrozenSet, Iterable, List, NamedTuple, Optional, Set, Tuple

from nodefilter.errors import Error, excerpt

NVIDIA, AMD, INTEL = "10de", "1002", "8086"
# PCI classes. Intel's VGA controllers only drive a screen, as does this old chip of AMD's on many a server's board.
_GPU_CLASSES = {NVIDIA: ("0300", "0302"), AMD: ("0300", "0302", "0380", "1200"), INTEL: ("0380",)}
_SCREEN_ONLY = (AMD, "515e")
# Intel's Data Center GPU Max 1350, 1450 and 1550.
_OF_TWO_TILES = ("0b69", "0bd0", "0bd4", "0bd5", "0bd6", "0bd7", "0bd8")
_MOST_PROCESSORS = 65_536


class Cpu(NamedTuple):
    """A hardware thread, in its socket and NUMA node. A core goes by the lowest number in it."""

    socket: int
    node: int
    core: int
    number: int


class Gpu(NamedTuple):
    """A card, or a part of one that is split, whose `address` then has the part's number after a slash.

    `name` is what its vendor's library takes, a UUID or a position. It is `near` to these processors. Intel's runtime
    may show each of a card's `tiles` as a device.
    """

    address: str
    vendor: str
    name: str
    near: FrozenSet[int]
    tiles: int = 1


class Topology(NamedTuple):
    """The processors are in the order in which MPI libraries count them, and the GPUs in that of their addresses."""

    cpus: Tuple[Cpu, ...]
    gpus: Tuple[Gpu, ...] = ()

    @classmethod
    def of(cls, cpus: Iterable[Cpu], gpus: Iterable[Gpu] = ()) -> "Topology":
        """A GPU without a name gets its position among those of its vendor."""
        falling = sorted(cpus, key=lambda cpu: -cpu.number)
        sockets = {cpu.socket: cpu.number for cpu in falling}
        nodes = {cpu.node: cpu.number for cpu in falling}
        ordered = sorted(falling, key=lambda cpu: (sockets[cpu.socket], nodes[cpu.node], cpu.core, cpu.number))
        named: List[Gpu] = []
        for gpu in sorted(gpus):
            position = sum(other.vendor == gpu.vendor for other in named)
            named.append(gpu._replace(name=gpu.name or str(position)))
        return cls(tuple(ordered), tuple(named))

    def within(self, numbers: AbstractSet[int]) -> "Topology":
        """With only these processors."""
        return self._replace(cpus=tuple(cpu for cpu in self.cpus if cpu.number in numbers))

    def cores(self) -> List[Tuple[Cpu, ...]]:
        return grouped(self.cpus, "core")

    def threads_per_core(self) -> int:
        return max(map(len, self.cores()))


def grouped(cpus: Iterable[Cpu], field: str) -> List[Tuple[Cpu, ...]]:
    """By their `socket`, `node` or `core`."""
    groups: Dict[int, List[Cpu]] = {}
    for cpu in cpus:
        groups.setdefault(getattr(cpu, field), []).append(cpu)
    return list(map(tuple, groups.values()))


def numbers_of(cpus: Iterable[Cpu]) -> Set[int]:
    return {cpu.number for cpu in cpus}


def is_gpu(pci_class: str, vendor: str, device: str) -> bool:
    """Each is four hexadecimal digits."""
    return pci_class in _GPU_CLASSES.get(vendor, ()) and (vendor, device) != _SCREEN_ONLY


def tiles_of(vendor: str, device: str) -> int:
    """Give the number of tiles of a GPU with these PCI ids. Only some of Intel's have two."""
    return 2 if vendor == INTEL and device in _OF_TWO_TILES else 1


def read_list(text: str) -> Set[int]:
    """The processors in a list such as 0-3,8."""
    numbers: Set[int] = set()
    for part in filter(None, map(str.strip, text.split(","))):
        ends = [_processor(end) for end in part.split("-")]
        low, high = ends[0], ends[-1]
        if len(ends) > 2 or low is None or high is None or low > high:
            raise Error(f"'{excerpt(part)}' is no processor's number and no range. Write a list like 1-7,9-15.")
        numbers.update(range(low, high + 1))
    return numbers


def _processor(text: str) -> Optional[int]:
    digits = text.strip()
    is_number = digits.isdecimal() and len(digits) < 10
    return int(digits) if is_number and int(digits) < _MOST_PROCESSORS else None
