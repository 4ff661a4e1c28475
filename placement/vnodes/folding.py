"""Numbers in runs, and node names folded as in `san[001-004,009]`. Those can be pasted into a filter."""

import itertools
from typing import Callable, Dict, Iterable, List, Tuple

from nodefilter.errors import printable

# Enough to fill a line, however well they fold.
_MOST_NAMES = 20_000
_NUMBERED = r"([^\[\]]*?)([0-9]{1,18})([^0-9\[\]]*)"


def runs(numbers: Iterable[float], reach: Callable[[float], float]) -> List[List[float]]:
    """In ascending order. A run goes on while the next number is within the `reach` of its last."""
    found: List[List[float]] = []
    for number in sorted(numbers):
        if not found or number > reach(found[-1][-1]):
            found.append([])
        found[-1].append(number)
    return found


def written_list(numbers: Iterable[int], width: int = 1) -> str:
    """Such as 0-3,8, which is also how the kernel lists processors. Zeros pad each number to the `width`."""
    ends = ((run[0], run[-1]) for run in runs(numbers, lambda last: last + 1))
    return ",".join(f"{low:0{width}}" if low == high else f"{low:0{width}}-{high:0{width}}" for low, high in ends)


def fold(names: Iterable[str]) -> List[str]:
    """Fold names that differ only in a number into ranges, such as `n[001-100]`."""
    import re  # Here, since each job's start needs `written_list` and would pay for it.

    numbered = re.compile(_NUMBERED)
    groups: Dict[Tuple[str, int, str], List[int]] = {}
    for name in names:
        found = numbered.fullmatch(name)
        before, digits, after = found.groups() if found else (name, "", "")
        groups.setdefault((before, len(digits), after), []).append(int(digits or 0))
    return [before + _numbers(numbers, width) + after for (before, width, after), numbers in groups.items()]


def _numbers(numbers: List[int], width: int) -> str:
    if len(numbers) == 1:
        return str(numbers[0]).zfill(width) if width else ""
    return f"[{written_list(numbers, width)}]"


def abridged(names: Iterable[str], width: int = 60) -> str:
    """Folded onto one line, and cut where that gets too long."""
    text = " ".join(fold(itertools.islice(names, _MOST_NAMES)))
    return printable(
        text if len(text) <= width else text[: max(text.rfind(each, 0, width) for each in " ,[") + 1] + "..."
    )
