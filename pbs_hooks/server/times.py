"""Times and durations, as PBS writes them."""

import calendar
import re
import time
from typing import Optional

_DURATION = re.compile(r"(?:(?:([0-9]{1,6}):)?([0-9]{1,6}):)?([0-9]{1,9})")


def read_time(text: Optional[str]) -> Optional[int]:
    """The IFL library gives seconds. `Commands` runs qstat in UTC."""
    if not text:
        return None
    return int(text) if text.isdigit() else calendar.timegm(time.strptime(text))


def read_duration(text: str) -> Optional[int]:
    found = _DURATION.fullmatch(text)
    if not found:
        return None
    hours, minutes, seconds = map(int, found.groups("0"))
    return hours * 3600 + minutes * 60 + seconds
