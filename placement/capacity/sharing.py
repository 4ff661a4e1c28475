"""What a vnode's `sharing` and `no_multinode_jobs` mean for a job with a certain `place`."""

from placement.request.place import Place
from placement.vnodes.bitset import NO_VNODES, VnodeSet
from placement.vnodes.inventory import Inventory


def taken_by_others(inventory: Inventory, place: Place, idle: VnodeSet) -> VnodeSet:
    """The vnodes that the job would have to itself, and cannot while something runs there or on their host."""
    whole_hosts = inventory.with_attribute("sharing", "force_exclhost")
    alone = inventory.with_attribute("sharing", "force_excl")
    if place.is_exclusive:
        willing = inventory.all & ~inventory.with_attribute("sharing", "ignore_excl")
        alone |= willing
        whole_hosts |= willing if place.sharing == "exclhost" else NO_VNODES
    elif place.sharing != "shared":
        alone |= inventory.with_attribute("sharing", "default_excl")
        whole_hosts |= inventory.with_attribute("sharing", "default_exclhost")
    busy = inventory.all & ~idle
    on_busy_hosts = inventory.hosts.vnodes(inventory.hosts.of(busy)) if whole_hosts else NO_VNODES
    return (alone & busy) | (whole_hosts & on_busy_hosts)


def heeds_no_multinode_jobs(inventory: Inventory, place: Place, is_reservation: bool) -> bool:
    """Tell whether the scheduler looks at that attribute. Not all of its three ways of placing chunks do."""
    if place.arrangement == "pack":
        return True
    if len(inventory.table.host_ends) < inventory.size:
        return place.arrangement == "scatter" and not is_reservation
    return not place.is_exclusive


def may_go_by_buckets(inventory: Inventory, place: Place) -> bool:
    """Tell whether the scheduler may take its quick path, on which a host serves only one chunk specification.

    It does not in a reservation, nor for a select that has `host=` or `vnode=`.
    """
    return place.is_exclusive and place.arrangement != "pack" and len(inventory.table.host_ends) == inventory.size


def for_one_chunk_only(inventory: Inventory, place: Place) -> VnodeSet:
    """The vnodes that take no job of several chunks, even if those would all be on one vnode."""
    return inventory.with_attribute("no_multinode_jobs", "true") if place.heeds_no_multinode_jobs else NO_VNODES
