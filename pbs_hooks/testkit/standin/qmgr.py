"""The stand-in's qmgr."""

import re
import shutil
from pathlib import Path
from typing import Dict, Iterator, List, Optional, Tuple

from pbs_hooks.server.sched_config import checked_resources

from ..errors import NotModelled
from . import listings, texts
from .database import AVAILABLE, HOST, RESOURCES, Attributes, Database, Refused
from .pbs_module import MOM_EVENTS, SERVER_EVENTS
from .resources import ILLEGAL

_SUFFIXES = {"application/x-python": ".PY", "application/x-config": ".CF"}
_SETTING = re.compile(r"""\s*([\w.-]+)\s*(?:([-+]?=)\s*("[^"]*"|'[^']*'|[^,]*))?\s*(?:,|$)""")
_LISTS = "resources_available resources_default resources_max default_chunk"
# The attributes that are modelled, or that change nothing here.
_MODELLED = {
    "server": f"{_LISTS} scheduling default_queue log_events comment job_history_enable node_group_enable "
    "node_group_key scheduler_iteration python_restart_max_hooks python_restart_min_interval max_run_res "
    "default_qsub_arguments",
    "queue": f"{_LISTS} resources_min queue_type enabled started route_destinations node_group_key comment",
    "node": "resources_available state queue comment",
    "hook": "event enabled order alarm freq debug user",
    "resource": "type flag",
    "sched": "log_events scheduling comment",
}
_BOOLEANS = ("scheduling", "enabled", "started", "job_history_enable", "node_group_enable", "debug")
_NEW = {
    "hook": {"type": "site", "enabled": "true", "user": "pbsadmin", "alarm": "30", "order": "1"},
    "resource": {"type": "string"},
}


class Qmgr:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._objects: Dict[str, Dict[str, Attributes]] = {
            "server": {HOST: database.server},
            "sched": {"default": database.sched},
            "queue": database.queues,
            "node": database.nodes,
            "hook": database.hooks,
            "resource": database.resources,
        }

    def reload_scheduler(self) -> None:
        self._database.checked = checked_resources((self._database.home / "sched_priv" / "sched_config").read_text())

    def line(self, text: str, is_root: bool) -> str:
        verb, kind, rest = [*text.split(None, 2), "", ""][:3]
        name, _, rest = (HOST, "", rest) if kind == "server" else rest.partition(" ")
        if kind not in self._objects or (verb, kind) == ("create", "node"):
            raise NotModelled(f"qmgr's '{verb} {kind}'")
        try:
            if not is_root and (kind == "hook" or verb not in ("list", "print")):
                raise Refused("Unauthorized Request ")
            return self._do(verb, kind, name, rest) or ""
        except Refused as reason:
            raise Refused(f"qmgr obj={name} svr=default: {reason}\nqmgr: Error returned from server") from None

    def _do(self, verb: str, kind: str, name: str, rest: str) -> Optional[str]:
        objects = self._objects[kind]
        if (verb, kind) == ("print", "server"):
            return "".join(line + "\n" for line in listings.print_server(self._database))
        if verb == "list" and name in ("", "@default", HOST):
            return listings.blocks(kind.title() + " ", objects)
        if verb == "create" and (name in objects or (kind == "resource" and self._database.defined(name))):
            raise Refused(f"{kind.title()} already exists")
        if verb != "create" and name not in objects:
            raise Refused(f"Unknown {kind} ")
        if kind == "resource" and verb in ("unset", "delete"):
            self._check_unused(name)
        if verb in ("create", "set", "unset"):
            self._set(kind, name, objects.get(name, _NEW.get(kind, {})), rest)
        elif verb == "import":
            self._import(name, *rest.split(None, 2))
        elif verb == "delete":
            self._delete(kind, name)
        else:
            raise NotModelled(f"qmgr's '{verb} {kind} {name}'")
        self._save(verb, kind, name)
        return None

    def _save(self, verb: str, kind: str, name: str) -> None:
        """The files in which PBS keeps resources and hooks."""
        database = self._database
        if kind == "resource":
            lines = [" ".join([each, *_pairs(attributes)]) for each, attributes in database.resources.items()]
            (database.home / "server_priv" / "resourcedef").write_text("".join(line + "\n" for line in lines))
        elif kind == "hook" and verb == "delete":
            database.hook_file(name, ".HK").unlink()
        elif kind == "hook" and verb != "import":
            database.hook_file(name, ".HK").write_text("".join(line + "\n" for line in _pairs(database.hooks[name])))

    def _set(self, kind: str, name: str, before: Attributes, text: str) -> None:
        attributes = dict(before)
        for key, operator, value in _settings(text):
            key, value = self.checked(kind, key, value)
            if key == "scheduling":
                scheduling = self._database.server["scheduling"]
                value = attributes[key] = scheduling if (operator, value) == ("+=", "False") else value
                self._database.server["scheduling"] = value
                self._database.cycle_due = True
            elif key.startswith("max_run_res."):
                attributes[key] = _with_limits(attributes.get(key, ""), operator, value)
            elif operator in ("+=", "-="):
                items = [item for item in attributes.get(key, "").split(",") if item and item != value]
                attributes[key] = ",".join(items + [value] * (operator == "+="))
            else:
                attributes[key] = value
        if kind == "hook" and "periodic" in attributes.get("event", ""):
            attributes.setdefault("freq", "120")
        stored = self._objects[kind].setdefault(name, {})
        stored.clear()
        stored.update({key: value for key, value in attributes.items() if value and (key, value) != ("state", "free")})
        if kind == "sched":
            stored.pop("scheduling", None)
            self.reload_scheduler()

    def checked(self, kind: str, key: str, value: str) -> Tuple[str, str]:
        """The attribute and its value as they are stored."""
        attribute, _, resource = key.partition(".")
        unmodelled = {
            "event": set(value.split(",")) - {"", *SERVER_EVENTS, *MOM_EVENTS},
            "state": value not in ("free", "offline"),
            "max_run_res": resource != "ncpus",
            "resources_available": kind != "node" and "q" in self._database.resources.get(resource, {}).get("flag", ""),
        }
        if attribute not in _MODELLED[kind].split() or unmodelled.get(attribute):
            raise NotModelled(f"{key} = {value} on a {kind}")
        defined = self._database.defined(resource) if resource else ""
        if defined is None:
            raise Refused(f"Unknown resource {key}")
        typed = self._database.kind(defined) if defined and attribute != "max_run_res" else "string"
        try:
            if value and not value.startswith("@"):
                value = texts.normal("boolean" if attribute in _BOOLEANS else typed, value)
        except ValueError:
            raise Refused(f"{ILLEGAL} {key}") from None
        if attribute == "queue_type":
            value = "Route" if value.lower().startswith("r") else "Execution"
        return f"{attribute}.{defined}".strip("."), value.lower() if kind == "hook" else value

    def _import(self, name: str, content_type: str, encoding: str, path: str) -> None:
        if content_type not in _SUFFIXES or encoding != "default":
            raise NotModelled(f"importing {content_type} as {encoding}")
        shutil.copyfile(str(Path(path).resolve()), str(self._database.hook_file(name, _SUFFIXES[content_type])))

    def _check_unused(self, resource: str) -> None:
        for each in [*self._database.jobs.values(), *self._database.reservations.values()]:
            if RESOURCES + resource in each.attributes or f":{resource}=" in each.attributes["schedselect"]:
                raise Refused("Resource busy on job")

    def _delete(self, kind: str, name: str) -> None:
        database = self._database
        records = [*database.jobs.values(), *database.reservations.values()]
        if kind == "queue" and any(each.attributes["queue"] == name for each in records):
            raise Refused("Cannot delete busy object")
        for suffix in _SUFFIXES.values() if kind == "hook" else ():
            if database.hook_file(name, suffix).exists():
                database.hook_file(name, suffix).unlink()
        for attributes in [database.server, *database.nodes.values()] if kind == "resource" else ():
            attributes.pop(AVAILABLE + name, None)
        del self._objects[kind][name]


def _pairs(attributes: Attributes) -> List[str]:
    return [f"{key}={value}" for key, value in attributes.items()]


def _settings(text: str) -> Iterator[Tuple[str, str, str]]:
    position = 0
    while position < len(text):
        found = _SETTING.match(text, position)
        if not found:
            raise Refused("Syntax error")
        key, operator, value = found.groups("")
        yield key, operator, value[1:-1] if value[:1] in ("'", '"') else value.strip()
        position = found.end()


def _with_limits(before: str, operator: str, value: str) -> str:
    """Limits such as [u:PBS_GENERIC=8],[u:alice=4]."""
    old, new = (dict(re.findall(r"\[(\w:\w+)=?([0-9]*)\]", text)) for text in (before, value))
    if any(not entity.startswith("u:") for entity in new):
        raise NotModelled("a limit on other than users")
    kept = {entity: limit for entity, limit in old.items() if operator in ("+=", "-=") and entity not in new}
    return ",".join(f"[{entity}={limit}]" for entity, limit in {**kept, **({} if operator == "-=" else new)}.items())
