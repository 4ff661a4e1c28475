"""What `doctor` reports."""

from typing import Iterator, List, Optional

import attr

INSTALL = "Run: nodefilter install"


@attr.frozen
class Finding:
    """The result of one of `doctor`'s checks. A fault has a `cure`, which tells the admin what to do about it."""

    subject: str
    text: str
    cure: Optional[str] = None


def or_well(subject: str, faults: Iterator[Finding], text: str) -> List[Finding]:
    """Return the faults or, if there are none, one finding whose `text` says that all is well."""
    return list(faults) or [Finding(subject, text)]
