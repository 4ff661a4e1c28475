"""Times and durations, as PBS writes them."""

import calendar
import re
import time
from typing import Optional

_DURATION = re.compile(r"(?:(?:([0-9]{1,6}):)?([0-9]{1,6}):)?([0-9]{1,9})")


def read_time(text: Optional[str]) -> Optional[int]:
    """Convert a time from PBS to seconds since the epoch. A missing or empty one gives None.

    The IFL library gives seconds already. qstat gives a date, which is in UTC because `Commands` runs it so.

    >>> read_time("Fri Jan  2 00:00:00 1970")
    86400
    """
    if not text:
        return None
    return int(text) if text.isdigit() else calendar.timegm(time.strptime(text))


def read_duration(text: str) -> Optional[int]:
    """Convert a duration such as a walltime to seconds. Text that is not `[[HH:]MM:]SS` gives None.

    >>> read_duration("01:30:00")
    5400
    """
    found = _DURATION.fullmatch(text)
    if not found:
        return None
    hours, minutes, seconds = map(int, found.groups("0"))
    return hours * 3600 + minutes * 60 + seconds
