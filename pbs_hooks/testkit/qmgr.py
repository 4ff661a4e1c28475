"""The stand-in for qmgr and pbsnodes. A command that is not modelled raises NotImplementedError."""

import shutil
from typing import Dict, Iterator, Tuple

from .first_fit import in_use
from .objects import Database, Rejected

_AVAILABLE = "resources_available."
_SUFFIXES = {"application/x-python": ".PY", "application/x-config": ".CF"}


def pbsnodes(database: Database) -> str:
    if not database.vnodes:
        raise Rejected("pbsnodes: Server has no node list")
    used, lines = in_use(database), []
    for name, values in database.vnodes.items():
        lines += [
            name,
            "     state = free",
            *([f"     queue = {database.tied[name]}"] if name in database.tied else []),
        ]
        lines += [f"     {_AVAILABLE}{key} = {value}" for key, value in values.items()]
        lines += [f"     resources_assigned.{key} = {amount}" for (vnode, key), amount in used.items() if vnode == name]
    return "\n".join(lines)


def qmgr(database: Database, line: str) -> str:
    if not line.strip() or line.startswith("#"):
        return ""
    verb, kind, name, rest = [*line.split(None, 3), "", ""][:4]
    if verb in ("print", "list"):
        return "".join(text + "\n" for text in _listing(database, kind))
    if kind == "server" and verb == "set":
        database.settings.update([_pair(f"{name} {rest}")])
        return ""
    if kind == "sched" and verb == "set":
        return ""
    objects = {
        "resource": database.resources,
        "hook": database.hooks,
        "node": database.vnodes,
        "queue": database.queues,
    }[kind]
    if (verb == "create") == (name in objects):
        raise Rejected(f"qmgr: cannot {verb} {kind} {name}")
    if verb == "create":
        objects[name] = dict(_pair(pair) for pair in rest.split(","))
    elif verb == "set":
        objects[name].update([_pair(rest)])
    elif verb == "unset":
        objects[name].pop(_pair(rest)[0], None)
    elif verb == "import":
        content, _, path = rest.split()
        shutil.copy(path, str(database.hook_file(name, _SUFFIXES[content])))
    elif verb == "delete":
        _delete(database, kind, name)
        del objects[name]
    else:
        raise NotImplementedError(line)
    return ""


def _pair(text: str) -> Tuple[str, str]:
    key, _, value = text.partition("=")
    return key.strip().replace(_AVAILABLE, ""), value.strip().strip('"')


def _delete(database: Database, kind: str, name: str) -> None:
    if kind == "hook":
        for path in database.hook_file(name, "").parent.glob(name + ".*"):
            path.unlink()
    elif kind == "resource":
        if any(name in job.resources for job in database.jobs.values()):
            raise Rejected(f"qmgr: {name}: Resource busy on job")
        for values in database.vnodes.values():
            values.pop(name, None)


def _listing(database: Database, kind: str) -> Iterator[str]:
    if kind == "server":
        for each, objects in (("resource", database.resources), ("queue", database.queues)):
            for name, attributes in objects.items():
                yield f"create {each} {name}"
                yield from (f"set {each} {name} {key} = {value}" for key, value in attributes.items())
        yield from (f"set server {key} = {value}" for key, value in database.settings.items())
        return
    schedulers: Dict[str, Dict[str, str]] = {"default": {"sched_priv": str(database.sched_config.parent)}}
    for name, attributes in {"hook": database.hooks, "sched": schedulers}[kind].items():
        yield f"{kind.title()} {name}"
        yield from (f"    {key} = {value}" for key, value in attributes.items())
