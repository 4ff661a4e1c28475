"""The GPUs of this host. Each part of a card that is split counts as one, as it does in a site's `ngpus`."""

from typing import Iterator, List, Set

from placement.binding.topology import AMD, NVIDIA, Gpu, is_gpu, read_list, tiles_of

from .files import field_of, names_in, numbers_in, text_of

# Of a node in the topology of AMD's driver. One without SIMD units is a processor.
_NODE_PROPERTIES = ("simd_count", "domain", "location_id")


def read_gpus(root: str, online: Set[int]) -> List[Gpu]:
    cards = list(_cards(root, online))
    return [
        *(part for card in cards if card.vendor == NVIDIA for part in _of_nvidia(root, card)),
        *_of_amd(root, [card for card in cards if card.vendor == AMD]),
        *(card for card in cards if card.vendor not in (NVIDIA, AMD)),
    ]


def _cards(root: str, online: Set[int]) -> Iterator[Gpu]:
    for address in names_in(f"{root}/sys/bus/pci/devices"):
        folder = f"{root}/sys/bus/pci/devices/{address}"
        pci_class = text_of(f"{folder}/class")[2:6]
        if not pci_class.startswith(("03", "12")):
            continue
        vendor, device = (text_of(f"{folder}/{name}")[2:] for name in ("vendor", "device"))
        if is_gpu(pci_class, vendor, device):
            near = frozenset(read_list(text_of(f"{folder}/local_cpulist")) or online)
            yield Gpu(address, vendor, "", near, tiles_of(vendor, device))


def _of_nvidia(root: str, card: Gpu) -> List[Gpu]:
    """Give the card under its UUID, or else its MIG instances. CUDA takes one as MIG-<card's UUID>/<gi>/<ci>."""
    information = text_of(f"{root}/proc/driver/nvidia/gpus/{card.address}/information")
    uuid = field_of(information, "GPU UUID")
    # The driver shows question marks until it has opened the device.
    if not uuid or "?" in uuid:
        return [card]
    mig = f"{root}/proc/driver/nvidia/capabilities/gpu{field_of(information, 'Device Minor')}/mig"
    instances = [f"{gi}/{ci}" for gi in numbers_in(mig, "gi") for ci in numbers_in(f"{mig}/gi{gi}", "ci")]
    parts = [card._replace(address=f"{card.address}/{each}", name=f"MIG-{uuid}/{each}") for each in instances]
    return parts or [card._replace(name=uuid)]


def _of_amd(root: str, cards: List[Gpu]) -> List[Gpu]:
    """Give the cards under their UUIDs, or if any is partitioned, all devices under the numbers that ROCr gives them.

    The partitions of a card may share its UUID.
    """
    devices = list(_rocr_devices(root)) if cards else []
    by_device = {card.address.rpartition(".")[0]: card for card in cards}
    if len(set(devices)) == len(devices):
        ids = [text_of(f"{root}/sys/bus/pci/devices/{card.address}/unique_id") for card in cards]
        return [card._replace(name=f"GPU-{own}" if own else "") for card, own in zip(cards, ids)]
    return [
        by_device[device]._replace(address=f"{by_device[device].address}/{number:02}", name=str(number))
        for number, device in enumerate(devices)
        if device in by_device
    ]


def _rocr_devices(root: str) -> Iterator[str]:
    """List the PCI device of each GPU that AMD's driver shows, in its order. Partitions share their card's."""
    nodes = f"{root}/sys/class/kfd/kfd/topology/nodes"
    for node in numbers_in(nodes, ""):
        properties = text_of(f"{nodes}/{node}/properties")
        units, domain, location = (int(field_of(properties, key, " ") or 0) for key in _NODE_PROPERTIES)
        if units:
            yield f"{domain:04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}"
