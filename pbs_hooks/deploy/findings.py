"""What `doctor` reports."""

from typing import Iterator, List, Optional

import attr

INSTALL = "Run: nodefilter install"


@attr.frozen
class Finding:
    """Without a `cure` all is well."""

    subject: str
    text: str
    cure: Optional[str] = None


def or_well(subject: str, faults: Iterator[Finding], text: str) -> List[Finding]:
    return list(faults) or [Finding(subject, text)]
