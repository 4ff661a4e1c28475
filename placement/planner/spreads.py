"""Choosing several values of a resource: a few for `pbs.atmost`, and one for each chunk for `pbs.distinct`."""

import itertools
from typing import Dict, Iterator, List, Mapping, Optional, Sequence, Set, Tuple

import attr

from nodefilter.conditions import Resource
from placement.capacity.cluster import Cluster
from placement.capacity.fit import Fit, Need
from placement.request.chunk_filter import Pairs
from placement.request.same import candidates, resource_name
from placement.vnodes.bitset import VnodeSet, count, first_position, union
from placement.vnodes.inventory import Inventory

from .placed import HOST

_STEPS_PER_VALUE = 2
# For so few chunks every way to give them values is tried.
FEW_CHUNKS = 6


@attr.frozen
class Roomy:
    """A value, and for each need how many chunks its vnodes hold at the most."""

    text: str
    vnodes: VnodeSet
    rooms: Tuple[int, ...]


@attr.frozen
class Slot:
    """Where one chunk goes: the values to which it is `bound`, and the vnodes that have them."""

    bound: Pairs
    vnodes: VnodeSet


# For each spec's number, a slot for each of its chunks.
Slots = Dict[int, Tuple[Slot, ...]]


def roomiest_first(resource: Resource, needs: Sequence[Need], inventory: Inventory, fit: Fit) -> List[Roomy]:
    """Give each value of the resource with its room for the needs, the roomiest first."""
    levels = [fit.capacity(fit.placed(need)) for need in needs]
    usable = union(map(fit.usable, needs))
    values = []
    for text, vnodes in candidates(inventory, resource, usable):
        fit.spend(_STEPS_PER_VALUE * len(needs))
        hosts = inventory.hosts.of(vnodes)
        rooms = (sum(times * count(these & hosts) for times, these in each if these & hosts) for each in levels)
        values.append(Roomy(text, vnodes, tuple(rooms)))
    return sorted(values, key=lambda value: -sum(value.rooms))


def subsets(values: Sequence[Roomy], size: int, needs: Sequence[Need], fit: Fit) -> Iterator[Sequence[Roomy]]:
    """Give the sets of `size` values that may have room for the needs, the roomiest first."""
    size = min(size, len(values))
    stack: List[Tuple[int, ...]] = [()]
    while stack:
        chosen = stack.pop()
        if len(chosen) == size:
            yield [values[position] for position in chosen]
            continue
        following = chosen[-1] + 1 if chosen else 0
        fit.spend(len(needs) * (1 + len(values) // 64))
        later = range(following, len(values) - (size - len(chosen)) + 1)
        if _may_have_room([values[each] for each in chosen], values[following:], size - len(chosen), needs):
            stack += [(*chosen, position) for position in reversed(later)]


def _may_have_room(chosen: Sequence[Roomy], rest: Sequence[Roomy], more: int, needs: Sequence[Need]) -> bool:
    for position, need in enumerate(needs):
        best = sorted((value.rooms[position] for value in rest), reverse=True)[:more]
        if sum(value.rooms[position] for value in chosen) + sum(best) < need.count:
            return False
    return True


class Distinct:
    """Gives each chunk of one `pbs.distinct` a value of its own. `needs` has their specs, by number.

    A value that is no plain resource would take a tag for each chunk. So such a chunk is bound to one host that has the
    value, and if possible to none that is `precious` to the job's other chunks.
    """

    def __init__(self, resource: Resource, needs: Mapping[int, Need], cluster: Cluster, fit: Fit) -> None:
        self._resource = resource
        self._cluster = cluster
        self._fit = fit
        self._counts = {number: need.count for number, need in needs.items() if need.count}
        self.chunks = sum(self._counts.values())
        usable = {need: fit.usable(need) for need in {attr.evolve(need, count=1) for need in needs.values()}}
        self._usable = {number: usable[attr.evolve(needs[number], count=1)] for number in self._counts}
        # A spec that can use as many values as there are chunks always finds one left.
        values = {vnodes: dict(itertools.islice(self._values(vnodes), self.chunks)) for vnodes in usable.values()}
        self._options = {number: values[vnodes] for number, vnodes in self._usable.items()}

    def value_count(self) -> int:
        """Count the values that the chunks could have. That is exact if it is below the number of chunks."""
        return len(set().union(*self._options.values()))

    def first(self, precious: VnodeSet) -> Optional[Slots]:
        """Give one way to deal out the values. None proves that there is no way."""
        owners: Dict[str, int] = {}
        for number in sorted(self._counts, key=lambda number: len(self._options[number])):
            free = list(
                itertools.islice((text for text in self._options[number] if text not in owners), self._counts[number])
            )
            owners.update(dict.fromkeys(free, number))
            if not all(self._take_from_another(number, owners) for _ in range(self._counts[number] - len(free))):
                return None
        slots: Dict[int, List[Slot]] = {number: [] for number in self._counts}
        for text, number in owners.items():
            vnodes = self._options[number][text]
            slots[number].append(next(self._slots(text, vnodes, vnodes & ~precious or vnodes)))
        return {number: tuple(each) for number, each in slots.items()}

    def every(self) -> Iterator[Slots]:
        """Give every way to deal out the values, and their hosts."""
        ways = []
        for number, chunks in self._counts.items():
            values = self._values(self._usable[number])
            slots = [slot for text, vnodes in values for slot in self._slots(text, vnodes, vnodes)]
            ways.append((slots, chunks))
        return (dict(zip(self._counts, chosen)) for chosen in self._combined(ways, frozenset()))

    def _combined(
        self, ways: Sequence[Tuple[List[Slot], int]], taken: "frozenset[Tuple[str, str]]"
    ) -> Iterator[Tuple[Tuple[Slot, ...], ...]]:
        if not ways:
            yield ()
            return
        slots, chunks = ways[0]
        for chosen in itertools.combinations([slot for slot in slots if slot.bound[0] not in taken], chunks):
            self._fit.spend()
            values = {slot.bound[0] for slot in chosen}
            if len(values) == chunks:
                yield from ((chosen, *rest) for rest in self._combined(ways[1:], taken | values))

    def _values(self, usable: VnodeSet) -> Iterator[Tuple[str, VnodeSet]]:
        for text, vnodes in candidates(self._cluster.inventory, self._resource, usable):
            self._fit.spend(_STEPS_PER_VALUE)
            yield text, vnodes & usable

    def _take_from_another(self, number: int, owners: Dict[str, int]) -> bool:
        """One more value for a spec, along a chain of others that each give one up for another."""
        chains: List[Tuple[int, Tuple[Tuple[str, int], ...]]] = [(number, ())]
        seen: Set[int] = {number}
        for taker, chain in chains:
            self._fit.spend(1 + len(self._options[taker]) // 16)
            for text in self._options[taker]:
                if text not in owners:
                    owners.update((*chain, (text, taker)))
                    return True
                if owners[text] not in seen:
                    seen.add(owners[text])
                    chains.append((owners[text], (*chain, (text, taker))))
        return False

    def _slots(self, text: str, vnodes: VnodeSet, hosts_among: VnodeSet) -> Iterator[Slot]:
        inventory = self._cluster.inventory
        value = (resource_name(self._resource), text)
        if self._cluster.is_plain_value(self._resource, text):
            yield Slot((value,), vnodes)
            return
        while hosts_among:
            self._fit.spend()
            position = first_position(hosts_among)
            around = inventory.hosts.around(position)
            host = VnodeSet((1 << around.stop) - (1 << around.start))
            hosts_among &= ~host
            yield Slot((value, (HOST.name, str(inventory.values(HOST)[position]))), vnodes & host)
