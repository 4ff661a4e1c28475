"""When periodic hooks run, on the server and on the MoMs: a child for each, one at a time."""

import time
from typing import Callable, Dict, List, Tuple

from ...backend import SERVER
from ..database import HOST, Database
from ..hosts import Host
from .children import Child
from .runner import Hooks

# An event, the name of a hook, and where it runs.
Key = Tuple[str, str, Host]
Starter = Callable[[str, Host], Child]


class Periodic:
    """Starts the periodic hooks when they are due.

    `starters` has, for each of the two events, what starts the child of a hook.
    """

    def __init__(self, database: Database, hooks: Hooks, starters: Dict[str, Starter]) -> None:
        self._database = database
        self._hooks = hooks
        self._starters = starters
        self._last_turn: Dict[Key, float] = {}
        self._latest: Dict[Key, Child] = {}
        self._imported: Dict[Key, bytes] = {}
        # As in PBS, the child of a hook that has been deleted or switched off goes on.
        self._children: List[Child] = []

    def _keys(self, event: str) -> List[Key]:
        database = self._database
        if event == "periodic":
            hosts = [] if SERVER in database.stopped else [database.hosts[HOST]]
        else:
            hosts = [host for host in database.hosts.values() if host.is_up]
        return [(event, name, host) for name in self._hooks.of(event) for host in hosts]

    def start_new(self) -> None:
        """Start each exechost_periodic hook whose script is new to its MoM.

        A MoM runs a periodic hook as soon as it gets its script. The server waits for one interval.
        """
        keys = self._keys("exechost_periodic")
        scripts = {key: self._database.hook_file(key[1], ".PY").read_bytes() for key in keys}
        new = [key for key in keys if self._imported.get(key) != scripts[key]]
        self._imported = scripts
        for key in new:
            self._last_turn[key] = time.time()
            self._start(key)
            self._latest[key].go_on()

    def go_on(self) -> None:
        now = time.time()
        keys = [key for event in self._starters for key in self._keys(event)]
        self._last_turn = {key: self._last_turn.get(key, now) for key in keys}
        for key in keys:
            interval = int(self._database.hooks[key[1]]["freq"])
            if key[0] == "exechost_periodic" and self._is_running(key):
                self._last_turn[key] = now  # A MoM counts from the end of a run, and the server from its start.
            elif now - self._last_turn[key] >= interval:
                self._last_turn[key] = now - (now - self._last_turn[key]) % interval
                self._start(key)
        for child in self._children:
            child.go_on()
        self._children = [child for child in self._children if not child.has_ended]

    def _is_running(self, key: Key) -> bool:
        return key in self._latest and not self._latest[key].has_ended

    def _start(self, key: Key) -> None:
        event, name, host = key
        if not self._is_running(key):
            self._latest[key] = self._starters[event](name, host)
            self._children.append(self._latest[key])
