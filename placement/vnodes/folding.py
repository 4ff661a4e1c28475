"""Node names, folded as in `san[001-004,009]`. The result can be pasted into a filter."""

import itertools
import re
from typing import Dict, Iterable, List, Tuple

from nodefilter.errors import printable

# Enough to fill a line, however well they fold.
_MOST_NAMES = 20_000
_NUMBERED = re.compile(r"([^\[\]]*?)([0-9]{1,18})([^0-9\[\]]*)")


def fold(names: Iterable[str]) -> List[str]:
    groups: Dict[Tuple[str, int, str], List[int]] = {}
    for name in names:
        found = _NUMBERED.fullmatch(name)
        before, digits, after = found.groups() if found else (name, "", "")
        groups.setdefault((before, len(digits), after), []).append(int(digits or 0))
    return [before + _numbers(sorted(numbers), width) + after for (before, width, after), numbers in groups.items()]


def _numbers(numbers: List[int], width: int) -> str:
    if len(numbers) == 1:
        return str(numbers[0]).zfill(width) if width else ""
    runs = ([n for _, n in run] for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return "[" + ",".join("-".join(str(n).zfill(width) for n in sorted({run[0], run[-1]})) for run in runs) + "]"


def abridged(names: Iterable[str], width: int = 60) -> str:
    """Folded onto one line, and cut where that gets too long."""
    text = " ".join(fold(itertools.islice(names, _MOST_NAMES)))
    return printable(
        text if len(text) <= width else text[: max(text.rfind(each, 0, width) for each in " ,[") + 1] + "..."
    )
