"""Reading hwloc's XML, version 1 or 2."""

import re
from typing import Dict, FrozenSet, Iterator, List, Tuple
from xml.etree.ElementTree import Element, ParseError, fromstring

from nodefilter.errors import Error

from .topology import Cpu, Gpu, Topology, is_gpu, tiles_of

_HOW = "Write one with: lstopo FILE.xml"
_PCI_TYPE = re.compile(r"(\w{4}) \[(\w{4}):(\w{4})\]")
_UUID_PREFIXES = {"NVIDIAUUID": "", "AMDUUID": "GPU-"}


def read_hwloc(content: bytes) -> Topology:
    """Read a host's topology from the XML that hwloc's lstopo writes."""
    try:
        root = fromstring(content)  # noqa: S314 (the file is the caller's own, or root's)
    except (ParseError, LookupError, ValueError) as error:
        raise Error(f"it is not hwloc's XML ({error}). {_HOW}") from None
    machine = root.find("object")
    if root.tag != "topology" or machine is None:
        raise Error(f"it is XML, but holds no topology of hwloc's. {_HOW}")
    try:
        topology = Topology.of(_cpus(machine), _gpus(machine))
        if "allowed_cpuset" in machine.attrib:
            topology = topology.within(_bits(machine, "allowed_cpuset"))
    except (KeyError, ValueError) as error:
        raise Error(f"an object in it lacks an attribute, or has a bad one ({error}). {_HOW}") from None
    if not topology.cpus:
        raise Error(f"it has no processors. {_HOW}")
    return topology


def _bits(element: Element, attribute: str = "cpuset") -> FrozenSet[int]:
    """From words of 32 bits, the highest first. An empty word is zero."""
    words = [int(word or "0", 16) for word in reversed(element.attrib[attribute].split(","))]
    return frozenset(
        32 * place + bit for place, word in enumerate(words) if word for bit in range(32) if word >> bit & 1
    )


def _of_type(machine: Element, *types: str) -> List[Element]:
    return [each for each in machine.iter("object") if each.get("type") in types]


def _numbers(elements: List[Element]) -> Dict[int, int]:
    """For each processor, the number of the smallest of these objects that has it."""
    sets = [(_bits(each), int(each.get("os_index", position))) for position, each in enumerate(elements)]
    widest_first = sorted(sets, key=lambda pair: (-len(pair[0]), -pair[1]))
    return {cpu: number for cpus, number in widest_first for cpu in cpus}


def _cpus(machine: Element) -> Iterator[Cpu]:
    sockets = _numbers(_of_type(machine, "Package", "Socket"))
    nodes = _numbers(_of_type(machine, "NUMANode"))
    cores: Dict[int, int] = {}
    for core in _of_type(machine, "Core"):
        threads = [int(each.attrib["os_index"]) for each in _of_type(core, "PU")]
        cores.update({number: min(threads) for number in threads})
    for number in {int(each.attrib["os_index"]) for each in _of_type(machine, "PU")}:
        yield Cpu(sockets.get(number, 0), nodes.get(number, 0), cores.get(number, number), number)


def _gpus(machine: Element) -> Iterator[Gpu]:
    """A device is near the processors of the closest object above it that has any."""
    pending: List[Tuple[Element, Element]] = [(machine, machine)]
    for element, above in pending:
        place = element if "cpuset" in element.attrib else above
        pending += [(child, place) for child in element.findall("object")]
        found = _PCI_TYPE.match(element.get("pci_type", ""))
        if found and element.get("type") == "PCIDev" and is_gpu(*found.groups()):
            _, vendor, device = found.groups()
            yield Gpu(element.attrib["pci_busid"], vendor, _uuid(element), _bits(place), tiles_of(vendor, device))


def _uuid(device: Element) -> str:
    for info in device.iter("info"):
        if info.get("name") in _UUID_PREFIXES:
            return _UUID_PREFIXES[info.attrib["name"]] + info.attrib["value"]
    return ""
