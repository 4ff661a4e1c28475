"""A job's resources_used: what its first MoM measures, and what the hooks on all its hosts have set."""

import json
import time
from typing import List

from ...errors import NotModelled
from .. import logs, texts
from ..database import RESOURCES, USED, Database
from .runs import Run

_MEASURED = ("cpupercent", "cput", "mem", "ncpus", "vmem", "walltime")


def elapsed(run: Run) -> float:
    """Give the seconds for which a job has run."""
    return min(time.time(), run.ends) - int(run.job.attributes["stime"])


def measure(run: Run, only_time: bool = False) -> None:
    """Update a job's resources_used with what its first MoM measures. What a hook has set is left alone."""
    job = run.job
    used = {
        "cpupercent": "0",
        "cput": texts.written("time", run.cpu_seconds),
        "mem": f"{run.kilobytes}kb",
        # This stays when vnodes are released.
        "ncpus": job.attributes.get(USED + "ncpus") or job.attributes.get(RESOURCES + "ncpus", "0"),
        "vmem": f"{run.kilobytes}kb",
        "walltime": texts.written("time", elapsed(run)),
    }
    names = ["walltime"] if only_time else used
    job.attributes.update({USED + name: used[name] for name in names if name not in run.first.used})


def report(database: Database, run: Run) -> None:
    """Report a job's resources_used to the server at its end, adding in what hooks have set on its sisters."""
    job = run.job
    undefined = [name for name in run.first.used if not database.has_resource(name)]
    if undefined:  # The server then takes nothing that a hook has set.
        database.logs.server(logs.ERROR, "Job", job.id, f"unable to update attribute {USED}{undefined[0]} in job_obit")
        job.change({USED + name: "" for name in run.first.used})
        return
    for name in dict.fromkeys(name for sister in run.sisters for name in sister.used):
        if name in _MEASURED or name not in run.first.used:
            raise NotModelled(f"{USED}{name} from a sister, unless it is the site's and the first host has it too")
        given = [part.used[name] for part in run.parts if name in part.used]
        job.change({USED + name: _accumulated(database.kind(name), given)})


def _accumulated(kind: str, given: List[str]) -> str:
    """Combine the values that a job's MoMs have for one used resource: add up numbers, and merge strings.

    Strings count only if all are JSON objects.
    """
    if kind in ("long", "float", "size"):
        return texts.written(kind, sum(texts.amount(kind, text) for text in given))
    if kind != "string":
        raise NotModelled(f"a {kind} in the resources_used of a sister")
    try:
        merged = {key: value for text in [*given[1:], given[0]] for key, value in json.loads(text).items()}
    except (ValueError, AttributeError):
        return ""
    return f"'{json.dumps(merged)}'"
