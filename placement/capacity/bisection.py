"""Bisecting by a test, which the standard library can do only from Python 3.10 on."""

from typing import Callable, Sequence, TypeVar

T = TypeVar("T")


def first_passing(items: Sequence[T], passes: Callable[[T], object]) -> int:
    """The position of the first item that passes, or their number if none does. All after it are taken to pass too."""
    low = 0
    high = len(items)
    while low < high:
        middle = (low + high) // 2
        if passes(items[middle]):
            high = middle
        else:
            low = middle + 1
    return low
