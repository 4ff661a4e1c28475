"""Putting a live server's settings back as they were."""

import contextlib
import time
from pathlib import Path
from typing import Dict, Iterator

import attr

from nodefilter.errors import Error
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.pbsnodes import read_nodes
from pbs_hooks.server.qmgr import Objects, read_listing, read_server
from pbs_hooks.server.schedulers import list_schedulers, sched_configs

from .client import assignments

# What PBS reports of a vnode or a scheduler, and nobody sets.
_REPORTED = ("resources_assigned.", "last_", "jobs", "resv", "license", "pcpus", "pbs_version", "Mom", "Port")
_CONTENT_TYPES = {".PY": "application/x-python", ".CF": "application/x-config"}
# Each kind may name those before it.
_KINDS = ("resource", "queue", "node", "sched", "hook", "server")
_MANY_VNODES = 50
_SECONDS_FOR_THE_MOM = 5


def _settable(objects: Objects) -> Objects:
    return {
        name: {key: value for key, value in each.items() if not key.startswith(_REPORTED) and key != "state"}
        for name, each in objects.items()
    }


@attr.frozen
class Settings:
    """The settings of a live server at one moment.

    `objects` has each kind of qmgr's. `files` has the hooks' scripts and configs, and each sched_config.
    """

    objects: Dict[str, Objects]
    files: Dict[Path, bytes]

    @classmethod
    def read(cls, commands: Commands) -> "Settings":
        server = read_server(commands.qmgr(["print server"]))
        nodes = read_nodes(commands.run("pbsnodes", "-av"))
        hooks = read_listing(commands.qmgr(["list hook"]))
        offline = {name: {"state": "offline" if "offline" in each["state"] else "free"} for name, each in nodes.items()}
        objects = {
            "resource": server.resources,
            "queue": server.queues,
            "node": {name: {**each, **offline[name]} for name, each in _settable(nodes).items()},
            "sched": _settable(read_listing(commands.qmgr(["list sched"]))),
            "hook": hooks,
            "server": {"": server.server},
        }
        scripts = (commands.home / "server_priv" / "hooks" / (name + end) for name in hooks for end in _CONTENT_TYPES)
        configs = sched_configs(list_schedulers(commands), commands.home).values()
        paths = filter(Path.exists, [*scripts, *configs])
        return cls(objects, {path: path.read_bytes() for path in paths})

    def remove_new_hooks(self, commands: Commands) -> None:
        names = read_listing(commands.qmgr(["list hook"]))
        commands.qmgr([f"delete hook {name}" for name in names if name not in self.objects["hook"]])

    def restore(self, commands: Commands, scratch: Path) -> None:
        # A periodic hook that is running may undo some of this, so hooks go first and the rest gets more tries.
        self.remove_new_hooks(commands)
        now = Settings.read(commands)
        if len(now.objects["node"]) > len(self.objects["node"]) + _MANY_VNODES:
            # Released PBS saves every vnode after each request to delete one. The server's own are then made again.
            nodes = read_nodes(commands.run("pbsnodes", "-v", *self.objects["node"]))
            commands.qmgr(["delete node @default"])
            commands.qmgr([f"create node {name} Mom={each['Mom']}" for name, each in nodes.items()])
            time.sleep(_SECONDS_FOR_THE_MOM)
        for _ in range(3):
            with contextlib.suppress(Error):
                commands.qmgr(list(self._commands(Settings.read(commands), scratch)))
                if Settings.read(commands) == self:
                    return
        left = "\n".join(self._commands(Settings.read(commands), scratch))
        raise Error(f"the server is not as it was before the test. Still to do in qmgr:\n{left}")

    def _commands(self, now: "Settings", scratch: Path) -> Iterator[str]:
        for kind in _KINDS:
            for name, attributes in self.objects[kind].items():
                if name not in now.objects[kind]:
                    yield f"create {kind} {name}"
                yield from _changes(f"{kind} {name}", attributes, now.objects[kind].get(name, {}))
        for path, content in self.files.items():
            if now.files.get(path) != content:
                yield _put_back(path, content, scratch, self.objects["sched"])
        for kind in reversed(_KINDS):
            yield from (f"delete {kind} {name}" for name in now.objects[kind] if name not in self.objects[kind])


def _changes(subject: str, wanted: Dict[str, str], has: Dict[str, str]) -> Iterator[str]:
    yield from (f"unset {subject} {key}" for key in has if key not in wanted)
    yield from (f"set {subject} {assignments({key: value})}" for key, value in wanted.items() if has.get(key) != value)


def _put_back(path: Path, content: bytes, scratch: Path, schedulers: Objects) -> str:
    if path.suffix in _CONTENT_TYPES:
        copy = scratch / (path.name + ".txt")
        copy.write_bytes(content)
        return f"import hook {path.stem} {_CONTENT_TYPES[path.suffix]} default {copy}"
    path.write_bytes(content)
    # Setting any attribute makes a scheduler read its config again.
    return "\n".join(f"set sched {name} log_events = {each['log_events']}" for name, each in schedulers.items())
