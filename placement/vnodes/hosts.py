"""Hosts, as runs of neighbouring vnodes. In a bitset of hosts, a host is the bit of its last vnode."""

import bisect
from typing import Iterator, Sequence

from .bitset import VnodeSet, first_vnodes, mask_of


class Hosts:
    """Converts between sets of vnodes and sets of hosts. Iterating gives the positions of each host's vnodes.

    Here the first host has vnodes 0 and 1, and the second has vnode 2:

    >>> hosts = Hosts([2, 3])
    >>> bin(hosts.of(0b001)), bin(hosts.vnodes(0b010))
    ('0b10', '0b11')
    """

    def __init__(self, ends: Sequence[int]) -> None:
        """`ends` has, for each host, the position after its last vnode."""
        size = ends[-1] if ends else 0
        self._ends = ends
        self.all = mask_of((end - 1 for end in ends), size)
        self._inner = first_vnodes(size) ^ self.all

    def __iter__(self) -> Iterator[range]:
        return map(range, [0, *self._ends], self._ends)

    def of(self, vnodes: VnodeSet) -> VnodeSet:
        """Return the hosts that have any of the `vnodes`."""
        # Adding ones to a host's inner bits carries into its last bit exactly when one of them is set.
        carried = (vnodes & self._inner) + self._inner
        return (vnodes | carried) & self.all

    def vnodes(self, hosts: VnodeSet) -> VnodeSet:
        """Return all vnodes of the `hosts`."""
        spread = edge = hosts
        while edge:
            edge = self._inner & (edge >> 1)
            spread |= edge
        return spread

    def around(self, position: int) -> range:
        """Return the positions of all vnodes of the host that has the vnode at `position`."""
        host = bisect.bisect_right(self._ends, position)
        return range(self._ends[host - 1] if host else 0, self._ends[host])
