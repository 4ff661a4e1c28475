"""Sets of vnodes as integers: bit `n` stands for the vnode at position `n` of the inventory."""

from typing import Callable, Iterable, Iterator

# All bits are set, however many vnodes there are.
EVERY_VNODE = -1


def mask_of(positions: Iterable[int], size: int) -> int:
    # Setting bits in an int would copy the whole int for each one.
    bits = bytearray(size // 8 + 1)
    for position in positions:
        bits[position >> 3] |= 1 << (position & 7)
    return int.from_bytes(bits, "little")


def positions_of(mask: int) -> Iterator[int]:
    digits = bin(mask)[:1:-1]
    position = digits.find("1")
    while position >= 0:
        yield position
        position = digits.find("1", position + 1)


# Python has bit_count from 3.10 on.
count: Callable[[int], int] = getattr(int, "bit_count", lambda mask: bin(mask).count("1"))
