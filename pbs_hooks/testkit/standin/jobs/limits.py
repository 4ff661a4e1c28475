"""Who may use a queue, and how many jobs they may have there."""

import re
from typing import Dict, Iterator, List, Mapping, Tuple

from ...names import ROOT_USER
from .. import texts
from ..database import UNAUTHORIZED, Attributes, Database, Record, Refused, is_listed, section
from . import resources

OVER_LIMIT = "Job violates queue and/or server resource limits"
_LIMIT = re.compile(r"\[\s*(\w:[\w.-]+)\s*=?\s*(\w*)\s*\]")
_ENTITIES = {"u": ("user", "euser"), "g": ("group", "egroup"), "p": ("project", "project")}


class Full(Refused):
    """A refusal that may pass, so a routing queue keeps the job and tries again."""


def read_limits(text: str) -> Dict[str, str]:
    """Read limits such as [u:PBS_GENERIC=8],[g:physics=4], and return each value by whose limit it is."""
    return dict(_LIMIT.findall(text))


def check_entry(database: Database, job: Record, name: str, routed: bool) -> None:
    """Refuse a job that may not enter the queue `name`. The job must already have that queue's defaults."""
    queue = database.queues[name]
    if not _allows(queue, "acl_group", job.attributes["egroup"]):
        raise Refused(UNAUTHORIZED)
    if queue.get("enabled") != "True":
        raise Full("Queue is not enabled")
    if queue.get("from_route_only") == "True" and not routed:
        raise Refused("Access to queue is denied")
    if not _allows(queue, "acl_user", job.owner):
        raise Refused(UNAUTHORIZED)
    _check_counts(database, job, name)
    check_resources(database, job, name)


def check_resources(database: Database, job: Record, name: str) -> None:
    """Refuse a job that breaks a limit of the queue or the server on resources.

    This is for a job that enters the queue `name`, or that its owner alters there.
    """
    queue = database.queues[name]
    if not resources.within_limits(database, job, queue):
        raise Refused(OVER_LIMIT)
    for settings, where in ((queue, f"queue {name}"), (database.server, "complex")):
        for resource, text in section(settings, "max_queued_res.").items():
            kind = database.kind(resource)
            present = _others(database, job, name if settings is queue else "")
            for entity, most, counted in _applying(text, job, present) if resource in job.resources else ():
                requests = [*[job] * _size(job), *(each.parent or each for each in counted)]
                if _total(kind, resource, requests) > texts.amount(kind, most):
                    raise Full(_too_much(entity, resource, where))


def _total(kind: str, resource: str, jobs: List[Record]) -> float:
    return sum(texts.amount(kind, each.resources.get(resource, "0")) for each in jobs)


def _others(database: Database, job: Record, queue: str = "") -> List[Record]:
    """Return the other jobs that count towards a limit on queued jobs, in one queue or in all.

    An array counts by its subjobs.
    """
    waiting = (each for each in database.jobs.values() if each.state not in ("F", "X") and "[]" not in each.id)
    others = (each for each in waiting if (each.parent or each).id != job.id)
    return [each for each in others if queue in ("", (each.parent or each).attributes["queue"])]


def _too_much(entity: str, resource: str, where: str) -> str:
    letter, _, name = entity.partition(":")
    if letter == "o":
        return f"would exceed limit on resource {resource} in {where}"
    kind = _ENTITIES[letter][0]
    whose = f"per-{kind}" if name == "PBS_GENERIC" else f"{kind} {name}'s"
    return f"would exceed {whose} limit on resource {resource} in {where}"


def check_access(database: Database, user: str) -> None:
    """Refuse a user whom the server's access list leaves out."""
    if user != ROOT_USER and not _allows(database.server, "acl_user", user):
        raise Refused(UNAUTHORIZED)


def check_owner(database: Database, user: str) -> None:
    """Refuse a job of root's, unless `acl_roots` allows it."""
    if user == ROOT_USER and not is_listed(database.server.get("acl_roots", ""), user):
        raise Refused("Bad UID for job execution")


def _allows(settings: Mapping[str, str], acl: str, name: str) -> bool:
    return settings.get(acl + "_enable") != "True" or is_listed(settings.get(acl + "s", ""), name)


def _size(job: Record) -> int:
    return len(texts.indices(job.attributes.get("array_indices_submitted", ""))) or 1


def _check_counts(database: Database, job: Record, name: str) -> None:
    queue = database.queues[name]
    for settings in (queue, database.server):
        if _size(job) > int(settings.get("max_array_size", _size(job))):
            raise Refused("Array job exceeds server or queue size limit")
    if not ("max_queuable" in queue or "max_queued" in queue or "max_queued" in database.server):
        return
    others = _others(database, job)
    inside = _others(database, job, name)
    if "max_queuable" in queue and len(inside) + _size(job) > int(queue["max_queuable"]):
        raise Full("Maximum number of jobs already in queue")
    for settings, where, present in ((queue, f"queue {name}", inside), (database.server, "complex", others)):
        for entity, most, counted in _applying(settings.get("max_queued", ""), job, present):
            if len(counted) + _size(job) > int(most):
                raise Full(_too_many(entity, where))


def _applying(text: str, job: Record, others: List[Record]) -> Iterator[Tuple[str, str, List[Record]]]:
    """Yield each limit that applies to the job: whose it is, its value, and the other jobs that count towards it."""
    limits = read_limits(text)
    if "o:PBS_ALL" in limits:
        yield "o:PBS_ALL", limits["o:PBS_ALL"], others
    for letter, (_, attribute) in _ENTITIES.items():
        own = job.attributes[attribute]
        entity = next((each for each in (f"{letter}:{own}", f"{letter}:PBS_GENERIC") if each in limits), None)
        if entity:
            yield entity, limits[entity], [each for each in others if each.attributes[attribute] == own]


def _too_many(entity: str, where: str) -> str:
    letter, _, name = entity.partition(":")
    if letter == "o":
        return f"Maximum number of jobs already in {where}"
    kind = _ENTITIES[letter][0]
    if name != "PBS_GENERIC":
        return f"Maximum number of jobs for {kind} {name} already in {where}"
    # Only for users does PBS give "generic" in place of the queue's name.
    owner = "queue generic" if letter == "u" and where != "complex" else where
    return f"would exceed {owner}'s per-{kind} limit"


def check_start(database: Database, job: Record, running: List[Record]) -> None:
    """Refuse to start a job that would break the scheduler's limits on running jobs, or on their resources."""
    name = job.attributes["queue"]
    inside = [each for each in running if each.attributes["queue"] == name]
    for settings, where, present in ((database.server, "server", running), (database.queues[name], "queue", inside)):
        for _, most, counted in _applying(_run_limits(settings), job, present):
            if len(counted) >= int(most):
                raise Refused(f"User {job.owner} has reached {where} running job limit")
        for resource, text in section(settings, "max_run_res.").items():
            kind = database.kind(resource)
            for _, most, counted in _applying(text, job, present):
                if _total(kind, resource, [job, *counted]) > texts.amount(kind, most):
                    raise Refused(f"User {job.owner} has reached {where} resource limit on resource {resource}")


def _run_limits(settings: Attributes) -> str:
    old = {"max_running": "o:PBS_ALL", "max_user_run": "u:PBS_GENERIC", "max_group_run": "g:PBS_GENERIC"}
    return settings.get("max_run", "") + "".join(f"[{old[key]}={settings[key]}]" for key in old if key in settings)
