"""Periodic hooks: a child for each, one at a time, whose changes to vnodes count if it accepts."""

import contextlib
import functools
import time
from typing import Dict, List

from . import views
from .children import Child
from .database import Database, Refused
from .hooks import Hooks, permission
from .qmgr import Qmgr


class Periodic:
    def __init__(self, database: Database, hooks: Hooks, manager: Qmgr) -> None:
        self._database = database
        self._hooks = hooks
        self._manager = manager
        self._last_start: Dict[str, float] = {}
        self._latest: Dict[str, Child] = {}
        # As in PBS, the child of a hook that has been deleted or switched off goes on.
        self._children: List[Child] = []

    def go_on(self) -> None:
        names = self._hooks.of("periodic")
        self._last_start = {name: self._last_start.get(name, time.time()) for name in names}
        for name in names:
            if time.time() - self._last_start[name] >= int(self._database.hooks[name]["freq"]):
                self._last_start[name] = time.time()
                self._start(name)
        for child in self._children:
            child.go_on()
        self._children = [child for child in self._children if not child.has_ended]

    def shut_down(self) -> None:
        for child in self._children:
            child.kill()

    def _start(self, name: str) -> None:
        if name in self._latest and not self._latest[name].has_ended:
            return
        self._latest[name] = Child(functools.partial(self._run, name), self._hooks.fork())
        self._children.append(self._latest[name])

    def _run(self, name: str) -> None:
        database = self._database
        permit = permission("periodic")
        vnodes = {each: views.Vnode(database, each, own, permit) for each, own in database.nodes.items()}
        reservations = {each.resvid: each for each in views.Server(database).resvs()}
        with contextlib.suppress(Refused):
            self._hooks.fire_periodic(name, vnode_list=vnodes, resv_list=reservations)
            self._save(vnodes)

    def _save(self, vnodes: Dict[str, views.Vnode]) -> None:
        for name, vnode in vnodes.items():
            attributes = self._database.nodes.get(name, {})
            for key, text in views.changes_of(vnode).items():
                key, text = self._manager.checked("node", key, text)
                self._database.write_log("Node", name, f"attributes set: {key} = {text}")
                if text:
                    attributes[key] = text
                else:
                    attributes.pop(key, None)
