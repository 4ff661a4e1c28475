"""The sets of vnodes that get a tag before any job asks, so that the likely filters wait for no write."""

import contextlib
from typing import Dict, Iterable, Iterator, List, Sequence, Tuple

from nodefilter.conditions import IsSet, Resource
from nodefilter.errors import Error
from placement.capacity.cluster import Cluster
from placement.planner.gpus import gpu_vnodes
from placement.request.chunk_filter import ChunkFilter
from placement.vnodes.bitset import NO_VNODES, VnodeSet, intersection, union
from placement.vnodes.inventory import Inventory
from placement.vnodes.kinds import HARDWARE, ByValue, kinds_of, telling_values

# Every tag on a vnode slows the scheduler, for plain jobs too. Comparisons stop where a vnode would have more.
_MOST_ON_A_VNODE = 32
# Of a resource with more values, only comparisons with these many of the commonest are likely.
_MOST_VALUES = 24

# Sets of vnodes, each with its meaning in words.
Sets = Dict[VnodeSet, str]
_Described = Tuple[str, VnodeSet]


def sets_ahead(cluster: Cluster, site_filters: Sequence[ChunkFilter], spare: Sequence[ChunkFilter]) -> Sets:
    """Choose the sets of vnodes that get a tag ahead: the kinds, the `site_filters` and single comparisons.

    Most jobs keep off GPUs and `spare` vnodes at first, so each is also there without those.
    """
    inventory = cluster.inventory
    kinds = kinds_of(inventory).items()
    off_spare = list(_matched(spare, cluster))
    ordinary = inventory.all & intersection(vnodes for _, vnodes in off_spare)
    usual = ordinary & ~gpu_vnodes(inventory)
    of_the_site = [("every vnode", inventory.all), *off_spare, *_matched(site_filters, cluster)]
    sets: Sets = {}
    for meaning, vnodes in [*kinds, *of_the_site, *_within(of_the_site, usual), *_within(of_the_site, ordinary)]:
        sets.setdefault(vnodes, meaning)

    crowding = _Crowding(sets)
    for comparisons in _comparisons(cluster):
        for meaning, vnodes in [*_within(comparisons, usual), *comparisons]:
            if vnodes not in sets and not vnodes & crowding.full:
                sets[vnodes] = meaning
                crowding.add(vnodes)
    sets.pop(NO_VNODES, None)
    return sets


def _matched(filters: Sequence[ChunkFilter], cluster: Cluster) -> Iterator[_Described]:
    for each in filters:
        # If it names a resource that has been deleted, `doctor` says so.
        with contextlib.suppress(Error):
            yield str(each), cluster.matched(each)


def _within(described: Iterable[_Described], usual: VnodeSet) -> Iterator[_Described]:
    return (
        (f"{meaning}, without GPUs or spare vnodes", vnodes & usual) for meaning, vnodes in described if vnodes & ~usual
    )


def _comparisons(cluster: Cluster) -> List[List[_Described]]:
    """The likeliest first: on hardware, then the ceilings on hardware, and then those on each other resource."""
    on_hardware: List[_Described] = []
    ceilings: List[_Described] = []
    on_others = []
    for resource, by_value in telling_values(cluster.inventory).items():
        if len(by_value) > _MOST_VALUES:
            continue
        likely = list(_likely(resource, by_value, cluster.inventory))
        if resource.name in HARDWARE:
            on_hardware += likely
            ceilings += _at_most(resource, by_value)
        else:
            on_others.append([*likely, *_at_most(resource, by_value)])
    return [on_hardware, ceilings, *on_others]


def _likely(resource: Resource, by_value: ByValue, inventory: Inventory) -> Iterator[_Described]:
    sets = list(by_value.values())
    if not resource.type.numeric:
        yield f"{resource.name} is set", inventory.mask(IsSet(resource))
    for position, (text, vnodes) in enumerate(by_value.items()):
        yield f"{resource.name}=={text}", vnodes
        if resource.type.numeric:
            yield f"{resource.name}>={text}", union(sets[position:])
        else:
            yield f"{resource.name}!={text}", inventory.all & ~vnodes


def _at_most(resource: Resource, by_value: ByValue) -> Iterator[_Described]:
    sets = list(by_value.values())
    for position, (text, vnodes) in enumerate(by_value.items() if resource.type.numeric else ()):
        yield f"{resource.name}<={text}", union(sets[: position + 1])
        yield f"{resource.name}!={text}", union(sets) & ~vnodes


class _Crowding:
    """Counts the tags on all vnodes at once."""

    def __init__(self, sets: Iterable[VnodeSet]) -> None:
        # At position n, the vnodes that have more than n.
        self._more_than = [NO_VNODES] * _MOST_ON_A_VNODE
        for vnodes in sets:
            self.add(vnodes)

    @property
    def full(self) -> VnodeSet:
        return self._more_than[-1]

    def add(self, vnodes: VnodeSet) -> None:
        for position, crowded in enumerate(self._more_than):
            self._more_than[position] |= vnodes
            vnodes &= crowded
