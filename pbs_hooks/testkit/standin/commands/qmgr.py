"""The stand-in's qmgr."""

from pathlib import Path
from typing import Dict, List, Optional, Sequence, Tuple

from pbs_hooks.server.sched_config import checked_resources

from ...errors import NotModelled
from ...names import ROOT_USER
from .. import logs, status, texts
from ..api.management import management
from ..database import AVAILABLE, HOST, RESOURCES, UNAUTHORIZED, Attributes, Database, Refused
from ..hooks.runner import Hooks
from . import hook_settings, listings, settings

# A word may be cut short, and the first that fits is meant.
_VERBS = ("create", "delete", "set", "unset", "list", "print", "import", "export")
_KINDS = ("server", "queue", "node", "resource", "hook", "sched")
_UNKNOWN = {
    "queue": ("Unknown queue", 15018),
    "node": ("Unknown node ", 15062),
    "resource": ("Unknown resource", 15035),
    "sched": ("Unknown Scheduler", 15214),
}
_EXISTING = {"queue": ("Queue already exists", 15025), "resource": ("Duplicate entry in list ", 15055)}
_ASKING = ("list", "print")
# qmgr finds some of these itself, and then sends no request.
_PERHAPS_BY_QMGR = (15004, 15014)
_LOGGED_AS = {"server": "Svr", "queue": "Que", "node": "Node"}
_HOOK_ERROR = 15136
_NO_PERMISSION = 15007
_BUSY = 15027
_RESOURCE_BUSY = 15174
# What the server goes back to when these are unset.
_SERVER_NEEDS = {"scheduling": "False", "log_events": "511", "scheduler_iteration": "600"}


class Qmgr:
    """Runs qmgr's directives on the stand-in's database."""

    def __init__(self, database: Database, hooks: Hooks) -> None:
        self._database = database
        self._hooks = hooks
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

    def line(self, text: str, user: str, folder: Path = Path()) -> str:
        words = [*text.split(None, 2), "", ""]
        verb = _spelt_out(words[0], _VERBS)
        kind = _spelt_out(words[1], _KINDS)
        if not verb or not kind or (verb, kind) in (("create", "node"), ("create", "sched")):
            raise NotModelled(f"qmgr's '{words[0]} {words[1]}'")
        name, _, rest = words[2].partition(" ")
        if kind == "server" and name not in (HOST, "@default"):
            name, rest = "", words[2]
        if "," in name:
            raise NotModelled("a qmgr command for several objects")
        try:
            self._authorize(user, verb, kind)
            if verb in ("import", "export"):
                printed = self._transfer(verb, name, rest.split(None, 2), folder)
            else:
                printed = self._do(verb, kind, HOST if kind == "server" else name, rest) or ""
        except Refused as reason:
            code = _HOOK_ERROR if kind == "hook" else reason.code
            self._tell_hooks(user, (verb, kind, name, rest), Refused(str(reason), code))
            source = "hook error" if kind == "hook" else f"Error ({code})"
            raise Refused(f"qmgr obj={name} svr=default: {reason}\nqmgr: {source} returned from server", code) from None
        self._tell_hooks(user, (verb, kind, name, rest), None)
        return printed

    def set_offline(self, name: str, is_offline: bool, comment: Optional[str], user: str) -> None:
        """Do what `pbsnodes -o` or `-r` does. Its request is for the host, and not for a vnode."""
        self._authorize(user, "set", "node")
        commented = f',comment="{comment}"' if comment is not None else ""
        self._set("node", name, f"state={'offline' if is_offline else 'free'}{commented}")
        given = [("state", "+=" if is_offline else "-=", "offline"), *settings.read(commented[1:])]
        self._hooks.tell_managers(user, management("set", "host", name, given, None))

    def _authorize(self, user: str, verb: str, kind: str) -> None:
        if user != ROOT_USER and kind == "hook":
            raise Refused(f"{user}@{HOST} is unauthorized to access hooks data from server {HOST}")
        if not self._database.is_manager(user) and verb not in _ASKING:
            raise Refused(UNAUTHORIZED, _NO_PERMISSION)

    def _tell_hooks(self, user: str, request: Tuple[str, str, str, str], refusal: Optional[Refused]) -> None:
        """Fire the management event for a request of qmgr's: its verb, kind, name and the rest of its line."""
        verb, kind, name, rest = request
        if verb in _ASKING or not self._hooks.of("management"):
            return
        is_transfer = verb in ("import", "export")
        if refusal and (is_transfer or refusal.code in _PERHAPS_BY_QMGR):
            raise NotModelled(f"whether a management hook hears of a request that ends in: {refusal}")
        # qmgr sends the last attribute first.
        given = self._of_transfer(verb, name, rest.split()) if is_transfer else list(settings.read(rest))[::-1]
        self._hooks.tell_managers(user, management(verb, kind, name, given, refusal))

    def _of_transfer(self, verb: str, name: str, words: List[str]) -> List[settings.Setting]:
        """Return the settings that a management hook sees for the import or export of a hook.

        The file that they name is qmgr's own copy, whose name in PBS differs each time.
        """
        given = {"input-file" if verb == "import" else "output-file": "qmgr_hook"}
        given.update({"content-encoding": words[1], "content-type": words[0]})
        if verb == "import" and hook_settings.SUFFIXES[words[0]] == ".PY":
            given["output-file"] = str(self._database.hook_file(name, ".PY"))
        return [(key, "=", value) for key, value in given.items()]

    def _do(self, verb: str, kind: str, name: str, rest: str) -> Optional[str]:
        if (verb, kind, rest) == ("print", "server", ""):
            return "".join(line + "\n" for line in listings.print_server(self._database))
        if verb == "list":
            return self._list(kind, name, rest)
        if verb == "print" or name in ("", "@default"):
            raise NotModelled(f"qmgr's '{verb} {kind} {name}'")
        if verb == "create":
            self._check_new(kind, name)
        else:
            self._check_known(kind, name)
        if kind == "resource" and verb in ("unset", "delete"):
            self._check_unused(name)
        if verb == "delete":
            self._delete(kind, name)
        elif kind == "hook":
            self._set_hook(verb, name, rest)
        else:
            self._set(kind, name, rest)
        if kind == "resource":
            self._save_resources()
        return None

    def _check_new(self, kind: str, name: str) -> None:
        if kind == "hook" and name in self._objects[kind]:
            raise Refused(f"hook name '{name}' already registered, try another name")
        if name in self._objects[kind] or (kind == "resource" and self._database.defined(name)):
            raise Refused(*_EXISTING[kind])

    def _check_known(self, kind: str, name: str) -> None:
        if name not in self._objects[kind]:
            raise Refused(f"{name} does not exist!") if kind == "hook" else Refused(*_UNKNOWN[kind])

    def _list(self, kind: str, name: str, wanted: str) -> str:
        database = self._database
        names = list(self._objects[kind]) if name in ("", "@default") else [name]
        for each in names:
            if kind == "hook" and each not in database.hooks:
                raise Refused("hook not found")
            self._check_known(kind, each)
        objects = {each: self._objects[kind][each] for each in names}
        if kind == "node":
            objects = status.of_nodes(database, names)
        elif kind == "queue":
            objects = {each: status.of_queue(database, each) for each in names}
        elif kind == "server":
            objects = {HOST: status.of_server(database)}
        keys = [key for key, _, _ in settings.read(wanted)]
        return listings.blocks(kind.title() + " ", {each: _only(keys, objects[each]) for each in names})

    def _save_resources(self) -> None:
        resources = self._database.resources
        lines = (" ".join([name, *map("=".join, attributes.items())]) + "\n" for name, attributes in resources.items())
        (self._database.home / "server_priv" / "resourcedef").write_text("".join(lines))

    def _set_hook(self, verb: str, name: str, text: str) -> None:
        database = self._database
        database.hooks[name] = hook_settings.updated(database.hooks.get(name, {}), settings.read(text))
        hook_settings.save(database, name)
        done = "created" if verb == "create" else f"mgr_hook_{verb}"
        database.logs.server(logs.ADMIN, "Hook", name, f"{done} at request of {ROOT_USER}@{HOST}")

    def _set(self, kind: str, name: str, text: str) -> None:
        database = self._database
        attributes = dict(self._objects[kind].get(name, {"type": "string"} if kind == "resource" else {}))
        for key, operator, value in settings.read(text):
            key, value = settings.checked(database, kind, key, value)
            if kind in _LOGGED_AS and operator == "=":
                subject = f"Server@{HOST}" if kind == "server" else name
                database.logs.server(logs.ADMIN, _LOGGED_AS[kind], subject, f"attributes set: {key} = {value}")
            if key == "scheduling":
                keeps = (operator, value) == ("+=", "False")
                value = attributes[key] = database.server[key] if keeps else value or "False"
                database.server[key] = value
                database.cycle_due = True
            else:
                attributes[key] = settings.combined(database, attributes.get(key, ""), (key, operator, value))
            if kind == "sched":
                attributes.update(settings.linked(attributes, key))
            if not operator:  # A list of resources can be unset as a whole.
                attributes = {each: text for each, text in attributes.items() if not each.startswith(key + ".")}
        kept = {key: value for key, value in attributes.items() if value and (key, value) != ("state", "free")}
        stored = self._objects[kind].setdefault(name, {})
        stored.clear()
        stored.update({**(_SERVER_NEEDS if kind == "server" else {}), **kept})
        if kind == "sched":
            stored.pop("scheduling", None)
            self.reload_scheduler()

    def _transfer(self, verb: str, name: str, words: List[str], folder: Path) -> str:
        """Import or export a hook's script or config, and return what qmgr prints.

        `words` are the content type, the encoding and the file.
        """
        if len(words) < 2 or words[0] not in hook_settings.SUFFIXES or words[1] != "default":
            raise NotModelled(f"qmgr's '{verb} hook' with '{' '.join(words)}'")
        self._check_known("hook", name)
        suffix = hook_settings.SUFFIXES[words[0]]
        path = folder / words[2].strip("\"'") if words[2:] else None
        if verb == "import" and not (path and path.is_file()):
            raise Refused(f"{path} - No such file or directory")
        if path and verb == "import":
            hook_settings.import_file(self._database, name, suffix, path)
            return ""
        stored = self._database.hook_file(name, suffix)
        content = stored.read_bytes() if stored.exists() else b""
        if path:
            path.write_bytes(content)
        return "" if path else content.decode(errors="replace")

    def _check_unused(self, resource: str) -> None:
        for each in [*self._database.jobs.values(), *self._database.reservations.values()]:
            if RESOURCES + resource in each.attributes or f":{resource}=" in each.attributes["schedselect"]:
                raise Refused("Resource busy on job", _RESOURCE_BUSY)

    def _delete(self, kind: str, name: str) -> None:
        database = self._database
        records = [*database.jobs.values(), *database.reservations.values()]
        if kind == "queue" and any(each.attributes["queue"] == name and each.state != "F" for each in records):
            raise Refused("Cannot delete busy object", _BUSY)
        if kind in ("server", "sched") or (kind == "node" and name in database.hosts):
            raise NotModelled(f"deleting the {kind} {name}")
        if kind == "node" and any(name in texts.vnodes_of(job.attributes["exec_vnode"]) for job in database.running()):
            raise Refused("Cannot delete busy object", _BUSY)
        for attributes in [database.server, *database.nodes.values()] if kind == "resource" else ():
            attributes.pop(AVAILABLE + name, None)
        del self._objects[kind][name]
        if kind == "hook":
            hook_settings.remove(database, name)
            database.logs.server(logs.ADMIN, "Hook", name, f"deleted at request of {ROOT_USER}@{HOST}")


def _spelt_out(word: str, words: Sequence[str]) -> str:
    return next((each for each in words if word and each.startswith(word.lower())), "")


def _only(keys: List[str], attributes: Attributes) -> Attributes:
    return {key: text for key, text in attributes.items() if not keys or key in keys or key.partition(".")[0] in keys}
