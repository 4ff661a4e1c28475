"""What qstat, pbsnodes and qmgr print."""

import html
import re
import time
from typing import Callable, Iterator, Mapping

from ..database import Attributes, Database

_MOMENTS = (
    "ctime",
    "qtime",
    "etime",
    "stime",
    "obittime",
    "Execution_Time",
    "reserve_start",
    "reserve_end",
    "reserve_retry",
)
_HIDDEN = ("exec_host2", "hop_count", "reserve_standing", "reserve_timezone", "reserve_execvnodes")

Clock = Callable[[float], time.struct_time]


def blocks(heading: str, objects: Mapping[str, Attributes]) -> str:
    """Print each object as a heading with its attributes below it."""
    lines = ([heading + name, *(f"    {k} = {v}" for k, v in each.items()), ""] for name, each in objects.items())
    return "".join(line + "\n" for block in lines for line in block)


def records(heading: str, objects: Mapping[str, Attributes], clock: Clock) -> str:
    """Print jobs or reservations as `qstat -f` does."""
    return blocks(heading, {name: shown(attributes, clock) for name, attributes in objects.items()})


def shown(attributes: Attributes, clock: Clock) -> Attributes:
    """Return the attributes of a job or a reservation as qstat and pbs_rstat print them."""
    texts = {key: text for key, text in attributes.items() if key not in _HIDDEN}
    texts.update({key: time.asctime(clock(int(texts[key]))) for key in _MOMENTS if key in texts})
    if "Submit_arguments" in texts:
        texts["Submit_arguments"] = html.unescape(re.sub(r"(<[^>]*>)+", " ", texts["Submit_arguments"]).strip())
    if "executable" in texts:
        texts["executable"] = f"<jsdl-hpcpa:Executable>{texts['executable']}</jsdl-hpcpa:Executable>"
    return texts


def print_server(database: Database) -> Iterator[str]:
    reserved = {each.attributes["queue"] for each in database.reservations.values()}
    for kind, objects in (("resource", database.resources), ("queue", database.queues)):
        for name in (name for name in objects if name not in reserved):
            yield f"create {kind} {name}"
            yield from _assignments(f"{kind} {name}", objects[name])
    yield from _assignments("server", database.server)


def _assignments(subject: str, attributes: Attributes) -> Iterator[str]:
    """Yield the `set` lines that qmgr prints for these attributes.

    As in PBS, a value with commas takes a line for each part.
    """
    for key, value in attributes.items():
        for number, part in enumerate(value.split(",")):
            quoted = f'"{part}"' if " " in part or part.startswith("[") else part
            yield f"set {subject} {key} {'+=' if number else '='} {quoted}"
