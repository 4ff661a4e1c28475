"""A job or a reservation as PBS shows it."""

import re
from typing import Dict, Mapping, Optional

import attr

from nodefilter.errors import Error, excerpt
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, RESERVED_KEY, WAIT_KEY
from pbs_hooks.qsub.values import subjobs
from pbs_hooks.server.pbsnodes import section
from pbs_hooks.server.times import read_duration, read_time
from placement.capacity.cluster import UNROUTED
from placement.capacity.queues import Queue
from placement.capacity.timeline import FOREVER
from placement.request.request import Request
from placement.request.select import FILTER_KEYS
from placement.request.terms import terms_in

from .stored import StoredRequest

# In place of qstat's letter, for a reservation.
_RESERVED = "reserved"


@attr.frozen
class Job:
    """`state` is qstat's letter. `schedselect` is the select with PBS's defaults filled in.

    The scheduler gives a top job an `estimated_start`. A reservation has its vnodes as `exec_vnode`. An array
    was submitted with so many subjobs, its `copies`.
    """

    id: str
    owner: str
    state: str
    queue: str
    resources: Dict[str, str]
    schedselect: str
    execution_time: Optional[int] = None
    eligible_since: Optional[int] = None
    comment: str = ""
    estimated_start: Optional[int] = None
    exec_vnode: str = ""
    copies: int = 1

    @classmethod
    def new(cls, owner: str, queue: str, resources: Optional[Dict[str, str]] = None, copies: int = 1) -> "Job":
        """One that is being submitted, and has no id yet."""
        return cls("", owner, "Q", queue, resources or {}, schedselect="", copies=copies)

    @classmethod
    def from_status(cls, name: str, attributes: Mapping[str, str]) -> "Job":
        """From what `qstat -f` or the IFL library gives."""
        resources = section(attributes, "Resource_List.")
        return cls(
            name,
            owner=attributes.get("Job_Owner", "").partition("@")[0],
            state=attributes.get("job_state", "?"),
            queue=attributes.get("queue", ""),
            resources=resources,
            schedselect=attributes.get("schedselect", resources.get("select", "1")),
            execution_time=read_time(attributes.get("Execution_Time")),
            eligible_since=read_time(attributes.get("etime")),
            comment=attributes.get("comment", ""),
            estimated_start=read_time(attributes.get("estimated.start_time")),
            copies=subjobs(attributes.get("array_indices_submitted", "")) or 1,
        )

    @classmethod
    def from_reservation(cls, name: str, attributes: Mapping[str, str]) -> "Job":
        """It needs its tags as a job does, and we cannot alter it."""
        listed = section(attributes, "Resource_List.")
        # One that is made by `pbs_rsub --job` has that job's resources.
        stored = listed.get(RESERVED_KEY) or listed.get(REQUEST_KEY, "")
        select = _before_shrinking(listed.get("select", "1"), stored)
        resources = {"select": select, REQUEST_KEY: stored, PLAN_KEY: listed.get(PLAN_KEY, "")}
        owner = attributes.get("Reserve_Owner", "").partition("@")[0]
        return cls(
            name, owner, _RESERVED, UNROUTED, resources, schedselect="", exec_vnode=attributes.get("resv_nodes", "")
        )

    @property
    def is_ours(self) -> bool:
        """A plain job is, if we keep it off spare vnodes. Then all that it has of ours are its terms."""
        select = self.resources.get("select", "")
        return self.is_guarded or (not self.is_reservation and "nf_" in select and bool(terms_in(select)))

    @property
    def is_guarded(self) -> bool:
        return any(self.resources.get(key) for key in (REQUEST_KEY, *FILTER_KEYS))

    @property
    def number(self) -> int:
        """With which its id begins."""
        found = re.match("[0-9]+", self.id)
        return int(found.group()) if found else 0

    @property
    def is_reservation(self) -> bool:
        return self.state == _RESERVED

    @property
    def is_subjob(self) -> bool:
        return "[" in self.id and "[]" not in self.id

    @property
    def is_array(self) -> bool:
        return "[]" in self.id

    @property
    def array_id(self) -> str:
        """Of a subjob."""
        return self.id.partition("[")[0] + "[]" + self.id.partition("]")[2]

    @property
    def is_eligible(self) -> bool:
        """Whether the scheduler may start it, or one of its subjobs."""
        return self.state in ("Q", "B")

    @property
    def alterable(self) -> bool:
        # The scheduler places a subjob by its parent's select, so changing its own would only mislead.
        return self.state in ("Q", "H", "W", "B") and not self.is_subjob

    @property
    def is_in_our_wait(self) -> bool:
        """Whether its Execution_Time is one that we have set."""
        return bool(self.execution_time) and self.execution_time == self.stored_request().wait

    def stored_request(self) -> StoredRequest:
        text = self.resources.get(REQUEST_KEY)
        return StoredRequest.decode(text) if text else StoredRequest(Request(None))


def _before_shrinking(select: str, stored: str) -> str:
    """Filters go with specifications by position, so those that pbs_ralter has dropped from a select still count."""
    try:
        rewritten = StoredRequest.decode(stored).rewritten
    except Error:
        return select
    return rewritten if rewritten and select.count("+") < rewritten.count("+") else select


def walltime_of(resources: Mapping[str, str], queue: Queue) -> int:
    """For how long a job needs its vnodes. The scheduler shrinks one with a min_walltime to fit."""
    filled = {**queue.most, **queue.defaults, **{name: text for name, text in resources.items() if text}}
    seconds = read_duration(filled.get("min_walltime") or filled.get("walltime", ""))
    return FOREVER if seconds is None else max(1, seconds)


def hold_out_seconds(resources: Mapping[str, str]) -> int:
    text = resources.get(WAIT_KEY) or "0"
    seconds = read_duration(text)
    if seconds is None:
        raise Error(f"{WAIT_KEY}={excerpt(text)} is not a time. Write it like {WAIT_KEY}=01:30:00.")
    return seconds
