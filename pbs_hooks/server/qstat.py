"""`qstat -f` and `pbs_rstat -f`."""

import re

from .qmgr import Objects, read_listing

_HEADING = re.compile(r"(?:Job Id|Resv ID): (\S+)\s*")


def read_status(text: str) -> Objects:
    return read_listing(text, _HEADING)
