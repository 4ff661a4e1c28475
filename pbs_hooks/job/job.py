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
    """A job, a job array or a reservation, with the attributes that we need of it.

    `state` is qstat's letter, and `schedselect` is the select with PBS's defaults filled in. The scheduler gives a top
    job an `estimated_start`. A reservation has its vnodes as `exec_vnode`. `copies` is the number of subjobs with which
    an array was submitted.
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
        """Build a job that is being submitted, and so has no id yet."""
        return cls("", owner, "Q", queue, resources or {}, schedselect="", copies=copies)

    @classmethod
    def from_status(cls, name: str, attributes: Mapping[str, str]) -> "Job":
        """Build a job from the attributes that `qstat -f` or the IFL library gives."""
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
        """Build one from a reservation's attributes. It needs its tags as a job does, but we cannot alter it."""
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
        """Whether it has a filter, a stored request or our terms.

        A plain job counts if we keep it off spare vnodes. All that it then has of ours are its terms.
        """
        select = self.resources.get("select", "")
        return self.is_guarded or (not self.is_reservation and "nf_" in select and bool(terms_in(select)))

    @property
    def is_guarded(self) -> bool:
        """Whether the guard checks its vnodes before it starts, as it has a stored request or a job-wide filter."""
        return any(self.resources.get(key) for key in (REQUEST_KEY, *FILTER_KEYS))

    @property
    def number(self) -> int:
        """The number with which its id begins, or 0 if it begins with none."""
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
        """The id of a subjob's array, such as `7[].server` for `7[3].server`."""
        return self.id.partition("[")[0] + "[]" + self.id.partition("]")[2]

    @property
    def is_eligible(self) -> bool:
        """Whether the scheduler may start it, or one of its subjobs."""
        return self.state in ("Q", "B")

    @property
    def alterable(self) -> bool:
        """Whether we may change its request: it waits, or is an array that has begun, and is not a subjob."""
        # The scheduler places a subjob by its parent's select, so changing its own would only mislead.
        return self.state in ("Q", "H", "W", "B") and not self.is_subjob

    @property
    def is_in_our_wait(self) -> bool:
        """Whether its Execution_Time is one that we have set."""
        return bool(self.execution_time) and self.execution_time == self.stored_request().wait

    def stored_request(self) -> StoredRequest:
        """Decode the job's `nf_request`. A job without one gives an empty request."""
        text = self.resources.get(REQUEST_KEY)
        return StoredRequest.decode(text) if text else StoredRequest(Request(None))


def _before_shrinking(select: str, stored: str) -> str:
    """Return a reservation's select as it was before pbs_ralter dropped any of its specifications.

    Filters go with specifications by position, so those that were dropped still count.
    """
    try:
        rewritten = StoredRequest.decode(stored).rewritten
    except Error:
        return select
    return rewritten if rewritten and select.count("+") < rewritten.count("+") else select


def walltime_of(resources: Mapping[str, str], queue: Queue) -> int:
    """Return for how many seconds a job needs its vnodes, or `FOREVER` if neither it nor its queue says.

    A min_walltime counts in place of the walltime, as the scheduler shrinks such a job to fit.
    """
    filled = {**queue.most, **queue.defaults, **{name: text for name, text in resources.items() if text}}
    seconds = read_duration(filled.get("min_walltime") or filled.get("walltime", ""))
    return FOREVER if seconds is None else max(1, seconds)


def hold_out_seconds(resources: Mapping[str, str]) -> int:
    """Return the job's `node_filter_wait` in seconds, for which it keeps to its first choice. The default is 0."""
    text = resources.get(WAIT_KEY) or "0"
    seconds = read_duration(text)
    if seconds is None:
        raise Error(f"{WAIT_KEY}={excerpt(text)} is not a time. Write it like {WAIT_KEY}=01:30:00.")
    return seconds
