"""What qstat, pbsnodes and qmgr print."""

import re
import time
from typing import Callable, Dict, Iterable, Iterator, Mapping

from . import texts
from .database import AVAILABLE, HOST, Attributes, Database, Record
from .first_fit import assigned

_MOMENTS = ("ctime", "qtime", "etime", "stime", "Execution_Time", "reserve_start", "reserve_end")
_COUNTED = {"Queued": "Q", "Running": "R", "Exiting": "E", "Expired": "X"}

Clock = Callable[[float], time.struct_time]


def node_attributes(database: Database, names: Iterable[str]) -> Dict[str, Attributes]:
    used = assigned(database, (job.attributes["exec_vnode"] for job in database.running()))
    reserved = {
        name: assigned(database, [each.attributes["resv_nodes"]]) for name, each in database.reservations.items()
    }
    nodes = {}
    consumed = {resource for _, resource in used}
    for name in names:
        own = database.nodes[name]
        full = 0 < int(own.get(AVAILABLE + "ncpus", 0)) <= used[name, "ncpus"]
        within = ", ".join(each for each, amounts in reserved.items() if any(vnode == name for vnode, _ in amounts))
        nodes[name] = {
            "Mom": HOST,
            "state": "job-busy" if full else "free",
            **own,
            **({"resv": within} if within else {}),
        }
        for resource in ("ncpus", *(each for each in consumed if (name, each) in used)):
            nodes[name][f"resources_assigned.{resource}"] = texts.written(database.kind(resource), used[name, resource])
        if "comment" in own:  # As in PBS, it comes near the end.
            nodes[name]["comment"] = nodes[name].pop("comment")
        nodes[name]["resv_enable"] = "True"
    return nodes


def array_counts(database: Database, job: Record) -> Attributes:
    """Nothing, for a job that is no array."""
    if "[]" not in job.id:
        return {}
    states = [each.state for each in database.subjobs(job)]
    return {"array_state_count": " ".join(f"{name}:{states.count(letter)}" for name, letter in _COUNTED.items())}


def blocks(heading: str, objects: Mapping[str, Attributes]) -> str:
    lines = ([heading + name, *(f"    {k} = {v}" for k, v in each.items()), ""] for name, each in objects.items())
    return "".join(line + "\n" for block in lines for line in block)


def status(heading: str, records: Iterable[Record], clock: Clock) -> str:
    return blocks(heading, {each.id: dict(_shown(each, clock)) for each in records})


def _shown(record: Record, clock: Clock) -> Attributes:
    fresh = record.parent and "run_count" not in record.attributes
    shown = (
        {**record.parent.attributes, "job_state": record.state} if record.parent and fresh else dict(record.attributes)
    )
    shown.update({key: time.asctime(clock(int(shown[key]))) for key in _MOMENTS if key in shown})
    if "Submit_arguments" in shown:
        shown["Submit_arguments"] = re.sub(r"<[^>]*>", " ", shown["Submit_arguments"]).strip()
    shown.pop("exec_host2", None)
    return shown


def print_server(database: Database) -> Iterator[str]:
    reserved = {each.attributes["queue"] for each in database.reservations.values()}
    for kind, objects in (("resource", database.resources), ("queue", database.queues)):
        for name in (name for name in objects if name not in reserved):
            yield f"create {kind} {name}"
            yield from _assignments(f"{kind} {name}", objects[name])
    yield from _assignments("server", database.server)


def _assignments(subject: str, attributes: Attributes) -> Iterator[str]:
    """As in PBS, a value with commas takes a line for each part."""
    for key, value in attributes.items():
        for number, part in enumerate(value.split(",")):
            quoted = f'"{part}"' if " " in part or part.startswith("[") else part
            yield f"set {subject} {key} {'+=' if number else '='} {quoted}"
