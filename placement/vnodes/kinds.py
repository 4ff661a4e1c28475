"""Sorting vnodes into kinds: those that are alike in their hardware and system resources."""

import functools
from typing import TYPE_CHECKING, Dict, Iterator, List, Sequence, Tuple

import attr

from nodefilter.conditions import Resource
from nodefilter.values import ResourceType

from .bitset import NO_VNODES, VnodeSet, count, mask_of, union

if TYPE_CHECKING:
    from .inventory import Inventory

# Equal nodes report unequal sizes. Only a gap of this factor between two sizes starts a new kind.
SIZE_GAP = 1.03
# In the order in which they name a kind. A model outlasts an upgrade of the system, and often one of memory.
_HARDWARE = ("model", "ncpus", "mem", "ngpus")
_NAMES = ("host", "vnode")
# A resource named after one of these says where a vnode is, and not what it is.
_PLACES = ("switch", "rack", "chassis", "cabinet")
_UNSET = ""


@attr.frozen
class Kind:
    """The vnodes that have all these values, each a resource's name and text. A size stands for those near it."""

    values: Tuple[Tuple[str, str], ...]


class Kinds:
    def __init__(self, inventory: "Inventory") -> None:
        self._inventory = inventory
        self._by_value = functools.lru_cache(maxsize=None)(self._vnodes_by_value)
        self.worth_marking = functools.lru_cache(maxsize=None)(self._worth_marking)

    def vnodes(self, kind: Kind) -> VnodeSet:
        vnodes = self._inventory.all
        for name, text in kind.values:
            vnodes &= self._vnodes_with(name, text)
        return vnodes

    def _worth_marking(self, most: int) -> Dict[VnodeSet, Kind]:
        """At most `most` sets of vnodes, from which the most filters can be put together."""
        kinds = {self._inventory.all: Kind(())}
        sorted_by: List[str] = []
        left_out: List[str] = []
        for name in self._resources(most):
            finer = self._split(kinds, name)
            if len(finer) <= most:
                kinds = finer
                sorted_by.append(name)
            else:
                left_out.append(name)
        chosen = {vnodes: self._shortest(kind, vnodes) for vnodes, kind in kinds.items()}
        # A mark for each value serves a resource that would make too many kinds. One for each model shortens selects.
        for name in [*left_out, *sorted_by[:1]]:
            values = {vnodes: Kind(((name, text),)) for text, vnodes in self._by_value(name).items()}
            if len(chosen.keys() | values.keys()) <= most:
                chosen = {**values, **chosen}
        chosen.pop(self._inventory.all, None)
        return chosen

    def _resources(self, most: int) -> Sequence[str]:
        """Those that tell vnodes apart with few values: hardware first, and then the fewest values first."""
        spreads = {}
        for name, column in self._inventory.table.columns.items():
            if name in _NAMES or any(place in name for place in _PLACES):
                continue
            is_size = self._inventory.schema.types[name] is ResourceType.SIZE
            if is_size or len(column) <= most:
                spreads[name] = len(self._by_value(name))
        telling = [name for name, spread in spreads.items() if 1 < spread <= most]
        others = sorted(set(telling) - set(_HARDWARE), key=lambda name: (spreads[name], name))
        return [name for name in _HARDWARE if name in telling] + others

    def _split(self, kinds: Dict[VnodeSet, Kind], name: str) -> Dict[VnodeSet, Kind]:
        finer = {}
        for vnodes, kind in kinds.items():
            for text, having in self._by_value(name).items():
                if vnodes & having:
                    finer[vnodes & having] = Kind((*kind.values, (name, text)))
        return finer

    def _shortest(self, kind: Kind, vnodes: VnodeSet) -> Kind:
        """Without the values that the others imply today, so that it keeps its vnodes when one of those changes."""
        for value in reversed(kind.values):
            shorter = Kind(tuple(each for each in kind.values if each != value))
            if self.vnodes(shorter) == vnodes:
                kind = shorter
        return kind

    def _vnodes_with(self, name: str, text: str) -> VnodeSet:
        by_value = self._by_value(name)
        if text in by_value or not text.isdigit() or self._inventory.schema.types.get(name) is not ResourceType.SIZE:
            return by_value.get(text, NO_VNODES)
        # The vnode with exactly this size has gone, or a smaller one has come.
        for sizes in self._runs_of_sizes(name):
            if sizes[0] / SIZE_GAP <= int(text) <= sizes[-1] * SIZE_GAP:
                return by_value[str(int(sizes[0]))]
        return NO_VNODES

    def _vnodes_by_value(self, name: str) -> Dict[str, VnodeSet]:
        """The largest group first."""
        inventory = self._inventory
        if inventory.schema.types.get(name) is ResourceType.SIZE:
            index = inventory.index(Resource(name, ResourceType.SIZE))
            groups = {str(int(sizes[0])): index.equal(sizes) for sizes in self._runs_of_sizes(name)}
        else:
            column = inventory.table.columns.get(name, {})
            groups = {text: mask_of(positions, inventory.size) for text, positions in column.items()}
        unset = inventory.all & ~union(groups.values())
        if unset:
            groups[_UNSET] = unset
        return dict(sorted(groups.items(), key=lambda group: -count(group[1])))

    def _runs_of_sizes(self, name: str) -> Iterator[List[float]]:
        run: List[float] = []
        for size in sorted(self._inventory.index(Resource(name, ResourceType.SIZE)).buckets):
            if run and size > run[-1] * SIZE_GAP:
                yield run
                run = []
            run.append(size)
        if run:
            yield run
