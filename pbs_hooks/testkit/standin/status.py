"""Objects as the server reports them: what it keeps, and what it works out when it is asked."""

import collections
from typing import Dict, Iterable, List, Tuple

from . import texts
from .database import ASSIGNED, AVAILABLE, HOST, VERSION, Attributes, Database, Record
from .hosts import HARDWARE, PORT

# For each vnode and resource.
Amounts = Dict[Tuple[str, str], float]

_SUBSTATES = {"T": "0", "Q": "10", "H": "20", "W": "30", "R": "42", "E": "53", "X": "69", "B": "70"}
_HELD_BY_DEPENDENCY = "22"
_COUNTED = {"Transit": "T", "Queued": "Q", "Held": "H", "Waiting": "W", "Running": "R", "Exiting": "E", "Begun": "B"}
_COUNTED_SUBJOBS = {"Queued": "Q", "Running": "R", "Exiting": "E", "Expired": "X"}
_ALWAYS_ASSIGNED = ("mem", "ncpus", "vmem")


def assigned(database: Database, exec_vnodes: Iterable[str]) -> Amounts:
    """Add up how much of each resource these `exec_vnode` values take on each vnode."""
    used: Amounts = collections.defaultdict(float)
    for group in (group for text in exec_vnodes for group in texts.exec_chunks(text)):
        for vnode, given in group:
            for name, text in given.items():
                used[vnode, name] += texts.amount(database.kind(name), text)
    return used


def of_nodes(database: Database, names: Iterable[str]) -> Dict[str, Attributes]:
    """Give what `pbsnodes -v` shows of these vnodes."""
    used = assigned(database, (job.attributes["exec_vnode"] for job in database.running()))
    consumed = sorted({resource for _, resource in used})
    jobs = _slots(database)
    reservations: Dict[str, List[str]] = collections.defaultdict(list)
    for reservation in database.reservations.values():
        for vnode in texts.vnodes_of(reservation.attributes.get("resv_nodes", "")):
            reservations[vnode].append(reservation.id)
    nodes = {}
    for name in names:
        own = database.nodes[name]
        node = nodes[name] = {"Mom": own["Mom"], "Port": PORT, "pbs_version": VERSION, "ntype": "PBS", **own}
        node["state"] = _state(database, own, used[name, "ncpus"])
        if name in database.hosts:
            node["pcpus"] = HARDWARE["ncpus"]
        for key, holders in (("jobs", jobs), ("resv", reservations)):
            if name in holders:
                node[key] = ", ".join(holders[name])
        for resource in (*_ALWAYS_ASSIGNED, *(each for each in consumed if (name, each) in used)):
            node[ASSIGNED + resource] = texts.written(database.kind(resource), used.get((name, resource), 0))
        if "comment" in own:  # As in PBS, it comes near the end.
            node["comment"] = node.pop("comment")
        node.update(resv_enable="True", sharing="default_shared")
    return nodes


def _state(database: Database, node: Attributes, busy_cores: float) -> str:
    states = [] if database.hosts[node["Mom"]].is_up else ["down"]
    if node.get("state") == "offline":
        states.append("offline")
    if not states and 0 < int(node.get(AVAILABLE + "ncpus", 0)) <= busy_cores:
        states.append("job-busy")
    return ",".join(states) or "free"


def _slots(database: Database) -> Dict[str, List[str]]:
    """List the jobs on each vnode, as a job's id with the number of each core that it has there."""
    slots: Dict[str, List[str]] = {}
    for job in database.running():
        for vnode, given in (share for group in texts.exec_chunks(job.attributes["exec_vnode"]) for share in group):
            taken = slots.setdefault(vnode, [])
            taken += [f"{job.id}/{len(taken) + number}" for number in range(int(given.get("ncpus", 1)))]
    return slots


def of_job(database: Database, job: Record) -> Attributes:
    """Give what `qstat -f` shows of a job."""
    shown = dict(job.attributes)
    if job.parent and job.follows_parent:
        shown = {**job.parent.attributes, **as_subjob(job), "job_state": job.state}
    reservation = f"{shown['queue']}.{HOST}"
    if reservation in database.reservations:
        shown["reserve_ID"] = reservation
    if "[]" in job.id:
        states = [each.state for each in database.subjobs(job)]
        shown["array_state_count"] = _counts(_COUNTED_SUBJOBS, states)
    if job.state == "F":
        shown["substate"] = job.attributes["substate"]
    else:
        awaits = job.state == "H" and "depend" in shown
        shown["substate"] = _HELD_BY_DEPENDENCY if awaits else _SUBSTATES[job.state]
    return {key: text for key, text in shown.items() if text}


def as_subjob(subjob: Record) -> Attributes:
    """Return the attributes that a subjob has in place of its array's. An empty value unsets the array's."""
    number, _, rest = subjob.id.partition("[")
    index, _, server = rest.partition("]")
    return {
        "array_id": f"{number}[]{server}",
        "array_index": index,
        "array": "",
        "array_indices_submitted": "",
        "max_run_subjobs": "",
        "stime": "",
    }


def _counts(names: Dict[str, str], states: List[str]) -> str:
    return " ".join(f"{name}:{states.count(letter)}" for name, letter in names.items())


def _totals(jobs: Iterable[Record]) -> Attributes:
    states = [job.state for job in jobs if not job.parent]
    return {"total_jobs": str(len(states)), "state_count": _counts(_COUNTED, states) + " "}


def of_queue(database: Database, name: str) -> Attributes:
    """Give what qmgr lists of a queue."""
    jobs = (job for job in database.jobs.values() if job.attributes["queue"] == name)
    has_nodes = any(node.get("queue") == name for node in database.nodes.values())
    return {**database.queues[name], **_totals(jobs), **({"hasnodes": "True"} if has_nodes else {})}


def of_server(database: Database) -> Attributes:
    """Give what qmgr lists of the server."""
    while_on = "Scheduling" if database.is_in_cycle else "Active"
    state = while_on if database.server["scheduling"] == "True" else "Idle"
    fixed = {"server_state": state, "server_host": HOST, "pbs_version": VERSION}
    return {**fixed, **database.server, **_totals(database.jobs.values())}
