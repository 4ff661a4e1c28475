"""Running the hooks of an event, in their order."""

import contextlib
import time
from typing import Any, Callable, ContextManager, Dict, Iterator, List

from ..errors import NotModelled
from ..names import ROOT_USER
from . import values
from .database import Database, Refused
from .interpreter import SHARED, Interpreter
from .pbs_module import Event, Module

_RUNJOB_SETS = ("Hold_Types", "Execution_Time", "project", "Error_Path", "Output_Path", "Resource_List", "depend")


def permission(kind: str) -> Callable[[str], None]:
    """Raises, as PBS does, for an attribute of the event's job that a hook of this kind may not set."""

    def permit(name: str) -> None:
        if (kind, name) in (("modifyjob", "queue"), ("movejob", "Resource_List")):
            raise values.BadAttributeValueError(f"job attribute '{name}' is readonly")
        if (kind == "runjob" and name not in _RUNJOB_SETS) or (kind == "movejob" and name != "queue"):
            raise AssertionError(f"Cannot set the job's {name} under {kind.upper()} event")
        if kind.startswith("exec") or (kind == "periodic" and name != "resources_available"):
            raise NotModelled(f"setting {name} in a {kind} hook")

    return permit


class Hooks:
    """`inside` has the kinds of the events that are under way, outermost first."""

    def __init__(self, database: Database, conf: Dict[str, str]) -> None:
        self._database = database
        self._conf = conf
        self._events = 0
        self._restarted = time.time()
        self.inside: List[str] = []
        self.more_modules: Dict[str, Any] = {}

    def of(self, kind: str) -> List[str]:
        hooks = self._database.hooks
        enabled = (name for name, each in hooks.items() if each["enabled"] == "true")
        names = (name for name in enabled if kind in hooks[name].get("event", "").split(","))
        with_script = (name for name in names if self._database.hook_file(name, ".PY").exists())
        return sorted(with_script, key=lambda name: int(hooks[name]["order"]))

    def fire(self, kind: str, requestor: str, **parameters: Any) -> None:
        """Raises `Refused` if a hook rejects."""
        event = Event(kind, requestor, **parameters)
        names = self.of(kind)
        if names and not self.inside:
            self._restart_if_due()
        self.inside.append(kind)
        try:
            for name in names:
                event.hook_name = name
                self._run(kind, event, Interpreter() if kind.startswith("exec") else SHARED)
        finally:
            self.inside.pop()

    def fork(self) -> Callable[[], ContextManager[None]]:
        """Gives what a periodic hook's child enters whenever it runs."""
        interpreter = SHARED.fork()

        @contextlib.contextmanager
        def running() -> Iterator[None]:
            NotModelled.last = None
            self.inside.append("periodic")
            try:
                with interpreter():
                    yield
            finally:
                self.inside.pop()
            if NotModelled.last:
                raise NotModelled.last

        return running

    def fire_periodic(self, name: str, **parameters: Any) -> None:
        """In a child. Raises `Refused` if the hook rejects."""
        event = Event("periodic", ROOT_USER, **parameters)
        event.hook_name = name
        self._run("periodic", event, SHARED)

    def _restart_if_due(self) -> None:
        settings = self._database.server
        self._events += 1
        often = self._events >= int(settings.get("python_restart_max_hooks", 100))
        if often and time.time() - self._restarted >= values.duration(settings.get("python_restart_min_interval", 30)):
            SHARED.restart()
            self._events = 0
            self._restarted = time.time()

    def _run(self, kind: str, event: Event, interpreter: Interpreter) -> None:
        database = self._database
        name = event.hook_name
        began = time.monotonic()
        alarm = int(database.hooks[name]["alarm"])
        NotModelled.last = None
        try:
            modules = {"pbs": Module(database, event, self._conf), **self.more_modules}
            interpreter.run(database.hook_file(name, ".PY").read_bytes(), modules)
        except Exception as error:
            database.write_log("Hook", name, f"{type(error)}: {error}")
            database.write_log("Hook", name, f"{kind} hook '{name}' encountered an exception, request rejected")
            event._refusal = f"request rejected as filter hook '{name}' encountered an exception. Please inform Admin"
        if NotModelled.last:
            raise NotModelled.last
        if time.monotonic() - began > alarm:
            event._refusal = f"request rejected as filter hook '{name}' got an alarm call. Please inform Admin"
        if event._refusal is not None:
            database.write_log("Hook", name, f"{kind} request rejected by '{name}'")
            raise Refused(event._refusal)
