"""What the accounting log says of a job."""

import time
from typing import Dict

from .. import logs
from ..database import RESOURCES, USED, Database, Record

_NAMED = {"user": "euser", "group": "egroup", "account": "Account_Name", "project": "project", "jobname": "Job_Name"}


def _fields(job: Record, *more: str) -> Dict[str, str]:
    attributes = job.attributes
    fields = {label: attributes[key] for label, key in _NAMED.items() if key in attributes}
    if "account" in fields:
        fields["account"] = f'"{fields["account"]}"'
    fields.update({key: attributes.get(key, "0") for key in ("queue", "ctime", "qtime", "etime")})
    fields.update({"start" if key == "stime" else key: attributes[key] for key in more if key in attributes})
    return {**fields, **_sorted(job, RESOURCES)}


def _sorted(job: Record, prefix: str) -> Dict[str, str]:
    keys = sorted(job.attributes, key=str.lower)
    return {key: _quoted(job.attributes[key]) for key in keys if key.startswith(prefix)}


def _quoted(value: str) -> str:
    if " " not in value or value[0] == value[-1] == "'":
        return value
    return f"'{value}'" if '"' in value else f'"{value}"'


def queued(database: Database, job: Record) -> None:
    """Write the job's Q record."""
    database.logs.account("Q", job.id, _fields(job))


def started(database: Database, job: Record) -> None:
    """Write the job's S record."""
    database.logs.account("S", job.id, _fields(job, "stime", "exec_host", "exec_vnode"))


def ended(database: Database, job: Record, letter: str, exit_status: str = "") -> None:
    """Write the record of the end of a job's run. `letter` is E, or R for a job that will run again."""
    attributes = job.attributes
    outcome = {"Exit_status": exit_status or attributes.get("Exit_status", "0"), **_sorted(job, USED)}
    fields = _fields(job, "stime", "exec_host", "exec_vnode")
    fields.update(session=attributes.get("session_id", "0"), end=str(int(time.time())), **outcome)
    database.logs.account(letter, job.id, {**fields, "run_count": attributes.get("run_count", "0")})
    if letter == "E":
        database.logs.server(logs.USAGE, "Job", job.id, " ".join(map("=".join, outcome.items())))
