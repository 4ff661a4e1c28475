"""Placing chunks on the first vnodes that hold them. It is no scheduler: a chunk never spans vnodes."""

import collections
import re
from typing import Dict, Iterator, Optional, Tuple

from .objects import Database, StandInJob

_UNITS = "bkmgt"


def chunks(select: str) -> Iterator[Tuple[int, Dict[str, str]]]:
    for text in select.split("+"):
        fields = text.split(":")
        count = int(fields.pop(0)) if fields[0].isdigit() else 1
        yield count, {key: value for key, _, value in (field.partition("=") for field in fields)}


def _amount(text: str) -> int:
    digits = text.lower().rstrip(_UNITS)
    return int(digits) << 10 * _UNITS.index(text.lower()[len(digits) :][:1] or "b")


def in_use(database: Database) -> "collections.Counter[Tuple[str, str]]":
    used: collections.Counter[Tuple[str, str]] = collections.Counter()
    for job in database.jobs.values():
        for part in filter(None, (job.exec_vnode or "").split("+")):
            vnode, *fields = part.strip("()").split(":")
            used.update({(vnode, key): _amount(value) for key, _, value in (f.partition("=") for f in fields)})
    return used


def first_fit(database: Database, job: StandInJob) -> Optional[str]:
    """An exec_vnode. As in PBS, a resource that is not on the resources: line is ignored, unless it is a boolean."""
    checked = re.findall(r"\w+", re.findall(r"(?m)^resources:(.*)", database.sched_config.read_text())[0])
    types, used = database.types(), in_use(database)
    own = job.queue if job.queue in database.tied.values() else None
    usable = {vnode: has for vnode, has in database.vnodes.items() if database.tied.get(vnode) == own}
    placed: Dict[int, Tuple[str, str]] = {}
    for count, written in chunks(job.resources["select"]):
        asked = {k: v for k, v in {"ncpus": "1", **written}.items() if k in checked or types[k] == "boolean"}
        amounts = {key: _amount(value) for key, value in asked.items() if types[key] in ("long", "size")}
        wanted = len(placed) + count
        for vnode, has in usable.items():
            suits = all(key in amounts or value in has.get(key, "False").split(",") for key, value in asked.items())
            while suits and len(placed) < wanted:
                if "scatter" in job.resources.get("place", "") and any(vnode == at for at, _ in placed.values()):
                    break
                if any(used[vnode, key] + amount > _amount(has.get(key, "0")) for key, amount in amounts.items()):
                    break
                used.update({(vnode, key): amount for key, amount in amounts.items()})
                placed[len(placed)] = vnode, "".join(f":{key}={asked[key]}" for key in amounts)
        if len(placed) < wanted:
            return None
    return "+".join(f"({vnode}{fields})" for vnode, fields in placed.values())
