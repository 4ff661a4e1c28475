"""Sets of vnodes as integers: bit `n` stands for the vnode at position `n` of the inventory."""

import functools
import operator
from typing import TYPE_CHECKING, Callable, Iterable, Iterator

if TYPE_CHECKING:

    class VnodeSet(int):
        """To mypy a type of its own, which a count or a position cannot pass for. When it runs, a plain fast int."""

        def __and__(self, other: int) -> "VnodeSet": ...
        def __or__(self, other: int) -> "VnodeSet": ...
        def __xor__(self, other: int) -> "VnodeSet": ...
        def __invert__(self) -> "VnodeSet": ...

else:
    VnodeSet = int

NO_VNODES = VnodeSet(0)
# All bits are set, however many vnodes there are.
EVERY_VNODE = VnodeSet(-1)


def first_vnodes(number: int) -> VnodeSet:
    """Return the set of the first `number` vnodes of the inventory."""
    return VnodeSet((1 << number) - 1)


def mask_of(positions: Iterable[int], size: int) -> VnodeSet:
    """Return the set of the vnodes at these positions, in an inventory of `size` vnodes.

    >>> bin(mask_of([0, 3], size=8))
    '0b1001'
    """
    # Setting bits in an int would copy the whole int for each one.
    bits = bytearray(size // 8 + 1)
    for position in positions:
        bits[position >> 3] |= 1 << (position & 7)
    return VnodeSet.from_bytes(bits, "little")


def positions_of(vnodes: VnodeSet) -> Iterator[int]:
    """Give the positions of the vnodes in a set, in ascending order."""
    digits = bin(vnodes)[:1:-1]
    position = digits.find("1")
    while position >= 0:
        yield position
        position = digits.find("1", position + 1)


def first_position(vnodes: VnodeSet) -> int:
    """Return the lowest position in a set, or -1 if it is empty."""
    return (vnodes & -vnodes).bit_length() - 1


def lowest(vnodes: VnodeSet, number: int) -> VnodeSet:
    """Return the first `number` vnodes of a set, or all of them if it has no more.

    >>> bin(lowest(0b11010, 2))
    '0b1010'
    """
    digits = bin(vnodes)[:1:-1]
    pieces = digits.split("1", number)
    if len(pieces) <= number:
        return vnodes
    return vnodes & first_vnodes(len(digits) - len(pieces[-1]))


def union(sets: Iterable[VnodeSet]) -> VnodeSet:
    return functools.reduce(operator.or_, sets, NO_VNODES)


def intersection(sets: Iterable[VnodeSet]) -> VnodeSet:
    return functools.reduce(operator.and_, sets, EVERY_VNODE)


# Python has bit_count from 3.10 on.
count: Callable[[VnodeSet], int] = getattr(int, "bit_count", lambda vnodes: bin(vnodes).count("1"))
