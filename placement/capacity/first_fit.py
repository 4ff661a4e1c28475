"""How the scheduler would fill an idle cluster: chunks in their order, each on the first host with room."""

import itertools
from typing import Any, Dict, List, Sequence, Set, Tuple

from nodefilter.conditions import Resource
from nodefilter.values import Number
from placement.vnodes.bitset import positions_of
from placement.vnodes.inventory import Inventory

from .fit import Budget, Need


class FirstFit:
    """`arrangement` is a word of `place`. With vscatter no chunk spans vnodes. It may raise `GaveUp`."""

    def __init__(self, inventory: Inventory, arrangement: str, budget: Budget) -> None:
        self._inventory = inventory
        self._arrangement = arrangement
        self._budget = budget
        self._taken: Dict[Tuple[int, Resource], Number] = {}
        self._used: Set[int] = set()

    def fits(self, needs: Sequence[Need]) -> bool:
        return all(map(self._place, needs))

    def _place(self, need: Need) -> bool:
        left = need.count
        for unit, vnodes in itertools.groupby(positions_of(need.eligible), self._unit):
            if not left:
                break
            self._budget.spend()
            left -= 0 if unit in self._used else self._take(need, left, unit, list(vnodes))
        return not left

    def _unit(self, position: int) -> int:
        return position if self._arrangement == "vscatter" else self._inventory.hosts.around(position).start

    def _take(self, need: Need, most: int, unit: int, vnodes: List[int]) -> int:
        is_scattered = self._arrangement != "free"
        room = [int(sum(self._free(each, resource) for each in vnodes) // amount) for resource, amount in need.amounts]
        chunks = min([1 if is_scattered else most, *room])
        if chunks and is_scattered:
            self._used.add(unit)
        for resource, amount in need.amounts:
            owed = amount * chunks
            for position in vnodes:
                share = min(owed, self._free(position, resource))
                self._taken[position, resource] = self._taken.get((position, resource), 0) + share
                owed -= share
        return chunks

    def _free(self, position: int, resource: Resource) -> Number:
        has: Any = self._inventory.values(resource)[position] or 0
        free: Number = has - self._taken.get((position, resource), 0)
        return free
