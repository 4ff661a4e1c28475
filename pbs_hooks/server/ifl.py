"""One connection to the server, through PBS's own IFL library. Only the child of a periodic hook may open one.

A PBS command would tie up one of the host's 512 reserved ports for a minute, and take three lines in the log.
"""

import time
from typing import Any, Dict, Iterable, List, Mapping, Optional, Sequence

from nodefilter.errors import Error, excerpt

from .qmgr import Objects

# The server closes a connection that has been idle for 900 s.
_LONGEST_IDLE_SECONDS = 600
_OF_A_VNODE = (
    "Mom",
    "resv_enable",
    "no_multinode_jobs",
    "sharing",
    "state",
    "queue",
    "partition",
    "resv",
    "resources_available",
    "resources_assigned",
)
_OF_A_JOB = (
    "Job_Owner",
    "euser",
    "job_state",
    "queue",
    "Resource_List",
    "schedselect",
    "Execution_Time",
    "etime",
    "comment",
    "array_state_count",
    "array_indices_submitted",
    "stime",
    "exec_vnode",
    "estimated",
)


class Connection:
    """A connection to the server, for listing its objects and altering jobs.

    Objects come with their attributes as text, under names such as `Resource_List.select`.
    """

    def __init__(self, ifl: Any) -> None:
        self._ifl = ifl
        self._socket = -1
        self._used_at = 0.0

    def open(self) -> None:
        """Connect, unless there is a connection that was used lately. Call this before each use."""
        if time.time() - self._used_at > _LONGEST_IDLE_SECONDS:
            self.close()
        if self._socket < 0:
            self._socket = self._ifl.pbs_connect(None)
        if self._socket < 0:
            raise Error(f"cannot connect to the server (PBS error {self._ifl.get_pbs_errno()}).")
        self._used_at = time.time()

    def close(self) -> None:
        if self._socket >= 0:
            self._ifl.pbs_disconnect(self._socket)
        self._socket = -1

    def vnodes(self, name: str = "") -> Objects:
        """List all vnodes, or only the one that is named. A vnode that has been deleted gives an empty result."""
        wanted = self._names(_OF_A_VNODE)
        status = self._ifl.pbs_statvnode(self._socket, name, wanted[0], None)
        return self._objects(status, self._ifl.PBSE_NONODES, self._ifl.PBSE_UNKNODE)

    def server(self) -> Dict[str, str]:
        """Return the attributes of the server itself."""
        (attributes,) = self._objects(self._ifl.pbs_statserver(self._socket, None, None)).values()
        return attributes

    def queues(self) -> Objects:
        return self._objects(self._ifl.pbs_statque(self._socket, "", None, None))

    def schedulers(self) -> Objects:
        return self._objects(self._ifl.pbs_statsched(self._socket, None, None))

    def reservations(self) -> Objects:
        return self._objects(self._ifl.pbs_statresv(self._socket, "", None, None))

    def jobs(self) -> Objects:
        """List the jobs in the server's order, without subjobs and finished jobs."""
        wanted = self._names(_OF_A_JOB)
        return self._objects(self._ifl.pbs_statjob(self._socket, "", wanted[0], None))

    def running_subjobs(self) -> Objects:
        """List the subjobs of arrays that are running, which `jobs` leaves out."""
        test = self._chain(self._ifl.attropl, {"job_state": "R"}, self._ifl.EQ)
        wanted = self._names(_OF_A_JOB)
        running = self._objects(self._ifl.pbs_selstat(self._socket, test[0], wanted[0], "T"))
        return {name: attributes for name, attributes in running.items() if "[" in name}

    def jobs_above(self, resource: str, text: str) -> Objects:
        """List the jobs whose value of a string resource sorts after `text`.

        `text` must not be empty, as that would crash the server.
        """
        test = self._chain(self._ifl.attropl, {f"Resource_List.{resource}": text}, self._ifl.GT)
        wanted = self._names(_OF_A_JOB)
        return self._objects(self._ifl.pbs_selstat(self._socket, test[0], wanted[0], None))

    def alter_job(self, job_id: str, attributes: Mapping[str, str]) -> None:
        """Set attributes of a job, as qalter does. An empty value unsets its attribute."""
        changes = self._chain(self._ifl.attrl, attributes, self._ifl.SET)
        if self._ifl.pbs_alterjob(self._socket, job_id, changes[0], None):
            raise self._error()

    def start_cycle(self, schedulers: Iterable[str]) -> None:
        """Have each of the named schedulers start a cycle. `schedulers.start_cycle` explains how that works."""
        ifl = self._ifl
        for name in schedulers:
            change = self._chain(ifl.attropl, {"scheduling": "False"}, ifl.INCR)
            # A scheduler that has been deleted meanwhile needs none.
            ifl.pbs_manager(self._socket, ifl.MGR_CMD_SET, ifl.MGR_OBJ_SCHED, name, change[0], None)

    def _names(self, names: Sequence[str]) -> List[Any]:
        return self._chain(self._ifl.attrl, dict.fromkeys(names, ""), self._ifl.SET)

    def _chain(self, link_type: Any, attributes: Mapping[str, str], operator: int) -> List[Any]:
        """Build a linked list for the library. Its links do not keep each other alive, so the caller holds them all."""
        links: List[Any] = []
        for key, value in attributes.items():
            name, _, resource = key.partition(".")
            link = link_type()
            link.name = name
            link.resource = resource or None
            link.value = value
            link.op = operator
            if links:
                links[-1].next = link
            links.append(link)
        return links

    def _objects(self, first: Optional[Any], *meaning_none: int) -> Objects:
        if first is None:
            if self._ifl.get_pbs_errno() not in (0, *meaning_none):
                raise self._error()
            return {}
        objects = {}
        status = first
        while status is not None:
            objects[status.name] = _attributes(status.attribs)
            status = status.next
        self._ifl.pbs_statfree(first)
        return objects

    def _error(self) -> Error:
        message = self._ifl.pbs_geterrmsg(self._socket)
        return Error(excerpt(message, 600) if message else f"PBS error {self._ifl.get_pbs_errno()}.")


def _attributes(link: Optional[Any]) -> Dict[str, str]:
    attributes: Dict[str, str] = {}
    while link is not None:
        resource = link.resource
        key = f"{link.name}.{resource}" if resource else link.name
        # Limits come one by one, under one name.
        attributes[key] = f"{attributes[key]},{link.value}" if key in attributes else link.value
        link = link.next
    return attributes
