"""Reading what `qstat -f` and `pbs_rstat -f` print."""

import re

from .qmgr import Objects, read_listing

_HEADING = re.compile(r"(?:Job Id|Resv ID): (\S+)\s*")


def read_status(text: str) -> Objects:
    """Return the attributes of each job or reservation in the listing, by its id.

    >>> read_status("Job Id: 7.server\\n    job_state = Q\\n")
    {'7.server': {'job_state': 'Q'}}
    """
    return read_listing(text, _HEADING)
