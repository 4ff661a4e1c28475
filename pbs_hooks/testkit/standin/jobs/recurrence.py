"""When the occurrences of a standing reservation start."""

import contextlib
import os
import re
import time
from typing import Iterator, List
from unittest import mock

from ...errors import NotModelled
from ..database import Refused

# The seconds from one occurrence to the next, and PBS's words for that.
_FREQUENCIES = {
    "SECONDLY": (1, "1 second"),
    "MINUTELY": (60, "1 minute"),
    "HOURLY": (3600, "1 hour"),
    "DAILY": (86400, "24 hours"),
    "WEEKLY": (604800, "1 week"),
}
_PART = re.compile(r"(?:COUNT|INTERVAL)=[1-9][0-9]{0,3}|UNTIL=[0-9]{8}T[0-9]{6}|FREQ=(?:%s)" % "|".join(_FREQUENCIES))
_UNDEFINED = "Undefined iCalendar syntax"


def starts(rule: str, zone: str, first: int, length: int) -> List[int]:
    """List the times at which the occurrences of an iCalendar rule start."""
    if "FREQ=" not in rule:
        raise Refused(_UNDEFINED)
    if not all(map(_PART.fullmatch, rule.split(";"))) or ("COUNT" in rule and "UNTIL" in rule):
        raise NotModelled(f"the rule {rule}, which is not FREQ, perhaps INTERVAL, and either COUNT or UNTIL")
    parts = dict(part.split("=") for part in rule.split(";"))
    if not parts.keys() & {"COUNT", "UNTIL"}:
        raise Refused(f"{_UNDEFINED}. A valid COUNT or UNTIL is required")
    longest, words = _FREQUENCIES[parts["FREQ"]]
    if length > longest:
        raise Refused(f"{parts['FREQ']} recurrence duration cannot exceed {words}")
    step = longest * int(parts.get("INTERVAL", 1))
    with _in_zone(zone):
        if "COUNT" in parts:
            last = first + step * (int(parts["COUNT"]) - 1)
        else:
            last = int(time.mktime(time.strptime(parts["UNTIL"], "%Y%m%dT%H%M%S")))
        found = list(range(first, last + 1, step))
        if len({time.localtime(each).tm_gmtoff for each in found}) != 1:
            raise NotModelled("a standing reservation with no occurrence, or across a change of the clocks")
    return found


@contextlib.contextmanager
def _in_zone(zone: str) -> Iterator[None]:
    try:
        with mock.patch.dict(os.environ, TZ=zone):
            time.tzset()
            yield
    finally:
        time.tzset()
