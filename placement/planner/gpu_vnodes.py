"""Keeping a rank's cores on the vnode of its GPU, on hosts that have a vnode for each socket.

The scheduler puts a chunk on one vnode if it can. Otherwise it takes all that it can from the first, cores included,
and from the next only the GPUs that are still missing.
"""

import math
from typing import List, Tuple

from placement.capacity.fit import Fit, Levels, Need, least_of
from placement.capacity.load import CORES
from placement.request.layout import Ranks
from placement.vnodes.bitset import VnodeSet, union
from placement.vnodes.inventory import Inventory

# Numbers of cores beyond this are not told apart.
_MOST_CORES = 4096


class GpuVnodes:
    """For a specification with `ranks=`. `one` is the need of a chunk of one rank."""

    def __init__(self, ranks: Ranks, one: Need, inventory: Inventory) -> None:
        self._ranks = ranks
        self._one = one
        self._inventory = inventory
        # How many ranks each vnode holds by itself, on hosts that have others.
        self._holds: Levels = []
        gpus = [resource for resource, _ in one.amounts if resource.name == "ngpus"]
        if gpus and ranks.gpu_keys.gpus:
            team = ranks.gpu_keys.ranks
            taken = ranks.taken_by(team)
            by_gpus = list(inventory.index(gpus[0]).multiples(taken["ngpus"], ranks.most))
            by_cores = list(inventory.index(CORES).multiples(taken["ncpus"], ranks.most))
            hosts = inventory.hosts
            divided = one.eligible & hosts.vnodes(hosts.of(inventory.all & ~hosts.all))
            self._holds = [(times * team, vnodes & divided) for times, vnodes in least_of(by_gpus, by_cores)]

    def _on_one_vnode(self, number: int, vnodes: VnodeSet) -> int:
        """How many of a host's `number` of ranks. A host of one vnode holds them all there."""
        return min([number, *(times for times, these in self._holds if these & vnodes)])

    def pieces(self, number: int, vnodes: VnodeSet) -> List[Tuple[int, int]]:
        """A host's ranks as chunks that each fit a vnode: so many, of so many ranks. Empty if one will do."""
        each = self._on_one_vnode(number, vnodes)
        if each == number or self._ranks.cores(each) > self._ranks.taken_by(each)["ncpus"]:
            return []
        full, rest = divmod(number, each)
        return [(full, each), *([(1, rest)] if rest else [])]

    def cores_to_span(self, number: int, vnodes: VnodeSet, fit: Fit) -> int:
        """If a host's ranks must be one chunk, that takes all cores of its vnodes, unless a key says how many.

        It never takes more than a host has cores for, or memory under `mem_per_core`. `fit` has the idle cluster.
        """
        spanned = math.ceil(number / self._on_one_vnode(number, vnodes))
        if spanned == 1 or self._ranks.gpu_keys.cores:
            return 0
        own = union(these for _, these in self._holds) & vnodes
        sizes = self._inventory.index(CORES).multiples(1, _MOST_CORES)
        wanted = spanned * min(cores for cores, these in sizes if these & own)
        hosts = self._inventory.hosts
        eligible = self._one.eligible & hosts.vnodes(hosts.of(own))
        of_a_core = {CORES.name: 1, "mem": math.ceil(self._ranks.mem_per_core)}
        amounts = tuple((each, of_a_core[each.name]) for each, _ in self._one.amounts if of_a_core.get(each.name))
        return min((cores for cores, _ in fit.capacity(Need(wanted, eligible, amounts))), default=0)
