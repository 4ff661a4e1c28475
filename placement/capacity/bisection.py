"""Bisecting by a test, which the standard library can do only from Python 3.10 on."""

from typing import Callable, Sequence, TypeVar

T = TypeVar("T")


def first_passing(items: Sequence[T], passes: Callable[[T], object]) -> int:
    """Return the position of the first item that passes a test, or the number of items if none does.

    It bisects, so every item after one that passes must pass too.

    >>> first_passing([1, 4, 9, 16], lambda number: number > 5)
    2
    """
    low = 0
    high = len(items)
    while low < high:
        middle = (low + high) // 2
        if passes(items[middle]):
            high = middle
        else:
            low = middle + 1
    return low
