"""Running the hooks of an event, in their order."""

import contextlib
import os
import threading
import time
from typing import Any, Callable, ContextManager, Dict, Iterator, List, NoReturn, Optional

from ...errors import NotModelled
from .. import logs, texts
from ..api.event import Event
from ..api.management import management
from ..api.module import Module
from ..api.scope import Scope
from ..clock import Clock, real_sleep
from ..database import HOST, Database, Refused
from ..hosts import Host
from .children import Child, Ended
from .interpreter import SHARED, Interpreter
from .journal import Journal
from .surroundings import Machine

real_exit = os._exit
_IN_CHILDREN = ("periodic", "exechost_periodic", "execjob_epilogue", "execjob_end")
_INTERRUPTED = "PBS server internal error (15011) in Python script received a KeyboardInterrupt, "
_SCRIPT_ERROR = "PBS server internal error (15011) in Error evaluating Python script, "

# Is told, after each hook, its name and whether it accepted.
Sequel = Callable[[str, bool], None]


class Rejected(Refused):
    """A hook called `reject`."""


class Failed(Refused):
    """The hook `hook` raised an exception, or ran past its alarm. A MoM has it `logged` so, and its `status`."""

    def __init__(self, hook: str, how: str, logged: str, status: int) -> None:
        super().__init__(f"request rejected as filter hook '{hook}' {how}. Please inform Admin")
        self.hook = hook
        self.logged = logged
        self.status = status


class Hooks:
    """Runs the hooks of each event, in their order.

    `inside` has the events that are under way, outermost first.

    `is_waiting` says whether a hook has a process of its own that is still running.
    """

    def __init__(self, database: Database, clock: Clock, machine: Machine, is_waiting: Callable[[], bool]) -> None:
        self._database = database
        self._clock = clock
        self.machine = machine
        self._is_waiting = is_waiting
        self._events = 0
        self._restarted = time.time()
        self._process = os.getpid()
        # When the alarm of the hook in each thread goes off.
        self._alarms: Dict[int, float] = {}
        self.inside: List[Scope] = []
        self._children: List[Child] = []
        self.more_modules: Dict[str, Any] = {}
        self.journal: Optional[Journal] = None

    def of(self, kind: str) -> List[str]:
        hooks = self._database.hooks
        enabled = (name for name, each in hooks.items() if each["enabled"] == "true")
        names = (name for name in enabled if kind in hooks[name]["event"].split(","))
        with_script = (name for name in names if self._database.hook_file(name, ".PY").exists())
        return sorted(with_script, key=lambda name: int(hooks[name]["order"]))

    def scope(self, kind: str, host: Optional[Host] = None) -> Scope:
        return Scope(self._database, kind, host or self._database.hosts[HOST])

    def fire(self, event: Event, sequel: Optional[Sequel] = None) -> None:
        """Run the hooks of an event in their order. Raise `Refused` if a hook rejects or fails."""
        scope = event._scope
        names = self.of(scope.event)
        if names and not self.inside and not scope.on_mom:
            self._restart_if_due()
        for name in names:
            try:
                with self._entry(scope, name)():
                    self._run(name, event, Interpreter() if scope.on_mom else SHARED)
            except Refused as refusal:
                if sequel and not isinstance(refusal, Failed):
                    sequel(name, False)
                raise
            if sequel:
                sequel(name, True)

    def tell_managers(self, requestor: str, request: management) -> None:
        """Fire the management event. It comes after the request, and a hook's verdict changes nothing."""
        with contextlib.suppress(Refused):
            self.fire(Event(self.scope("management"), requestor, management=request))

    def start_child(self, name: str, event: Event, conclude: Callable[[Optional[Refused]], None]) -> Child:
        """Start a child for a hook that may sleep while all else goes on.

        `conclude` gets the hook's refusal or None, unless the child exits first.
        """
        interpreter = Interpreter() if event._scope.on_mom else SHARED
        isolated = interpreter.fork()
        entry = self._entry(event._scope, name)

        @contextlib.contextmanager
        def running() -> Iterator[None]:
            with entry(), isolated():
                yield

        def work() -> None:
            try:
                self._run(name, event, interpreter)
            except Refused as refusal:
                conclude(refusal)
            else:
                conclude(None)

        self._children = [*(child for child in self._children if not child.has_ended), Child(work, running)]
        return self._children[-1]

    def shut_down(self) -> None:
        for child in self._children:
            child.kill()

    def _entry(self, scope: Scope, name: str) -> Callable[[], ContextManager[None]]:
        surroundings = self.machine.surroundings(self._config_file(scope, name), scope)

        @contextlib.contextmanager
        def entered() -> Iterator[None]:
            before = NotModelled.last
            self.inside.append(scope)
            try:
                with surroundings.entered():
                    yield
            finally:
                self.inside.pop()
                if NotModelled.last and NotModelled.last is not before:
                    raise NotModelled.last from None
                self.machine.check_mark()

        return entered

    def _config_file(self, scope: Scope, name: str) -> Optional[str]:
        path = scope.host.hook_file(name, ".CF") if scope.on_mom else self._database.hook_file(name, ".CF")
        return str(path) if path.exists() else None

    def restart(self) -> None:
        SHARED.restart()
        self._events = 0
        self._restarted = time.time()

    def _restart_if_due(self) -> None:
        settings = self._database.server
        self._events += 1
        often = self._events >= int(settings.get("python_restart_max_hooks", 100))
        if often and time.time() - self._restarted >= texts.seconds(settings.get("python_restart_min_interval", "30")):
            self.restart()

    def _run(self, name: str, event: Event, interpreter: Interpreter) -> None:
        scope = event._scope
        settings = self._database.hooks[name]
        event._begin(name, int(settings["freq"]) if scope.event == "periodic" else None)
        journal = self.journal
        with journal.entry(event) if journal and journal.hook == event.hook_name else contextlib.ExitStack():
            self._execute(name, event, interpreter, int(settings["alarm"]))
            self._database.cycle_ended |= scope.restarts_cycle  # Not after a failure.
            if event._refusal is not None:
                self._log_refusal(scope, name, event._refusal)
                raise Rejected(event._refusal)

    def _execute(self, name: str, event: Event, interpreter: Interpreter, alarm: int) -> None:
        scope = event._scope
        log = scope.log
        modules = {"pbs": Module(event, self._config_file(scope, name)), **self.more_modules}
        failure: Optional[BaseException] = None
        log(logs.DEBUG3, "Hook", name, "started")
        with self._alarm(alarm) as deadline:
            try:
                interpreter.run(self._database.hook_file(name, ".PY").read_bytes(), modules)
            except KeyboardInterrupt:
                if time.time() < deadline:  # Somebody has pressed Ctrl-C.
                    raise
            except Exception as error:
                failure = error
        if time.time() >= deadline and not scope.on_mom:
            log(logs.DEBUG2, "Hook", "catch_hook_alarm", "alarm call received, interrupting hook execution.")
            for text in ("<class 'KeyboardInterrupt'>", "<could not figure out the exception value>"):
                log(logs.ERROR, "Svr", f"Server@{HOST}", _INTERRUPTED + text)
        log(logs.DEBUG3, "Hook", name, "finished")
        if time.time() >= deadline:
            logged = f"alarm call while running {scope.event} hook '{name}', request rejected"
            log(logs.DEBUG2, "Hook", name, logged)
            raise Failed(name, "got an alarm call", logged, 253)
        if failure:
            for part in (type(failure), failure):
                log(logs.ERROR, "Svr", "pbs_python" if scope.on_mom else f"Server@{HOST}", f"{_SCRIPT_ERROR}{part}")
            logged = f"{scope.event} hook '{name}' encountered an exception, request rejected"
            log(logs.DEBUG2, "Hook", name, logged)
            raise Failed(name, "encountered an exception", logged, 254) from failure

    @contextlib.contextmanager
    def _alarm(self, seconds: int) -> Iterator[float]:
        thread = threading.get_ident()
        outer = self._alarms.get(thread)
        self._alarms[thread] = time.time() + seconds
        try:
            yield self._alarms[thread]
        finally:
            del self._alarms[thread]
            if outer:
                self._alarms[thread] = outer

    def _log_refusal(self, scope: Scope, name: str, refusal: str) -> None:
        plain = f"{scope.event} request rejected by '{name}'"
        write = scope.host.log if scope.on_mom else self._database.logs.server
        level = logs.DEBUG2 if scope.on_mom or scope.event == "periodic" else logs.DEBUG3
        write(level, "Hook", name, plain)
        if refusal != plain and not scope.event.startswith("execjob"):
            write(level, "Hook", name, refusal)

    def is_in_hook(self) -> bool:
        return threading.get_ident() in self._alarms

    def sleep(self, seconds: float) -> None:
        """Sleep in place of a hook's `time.sleep`.

        As in PBS, the hook's alarm ends the sleep with a KeyboardInterrupt.
        """
        left = self._alarms[threading.get_ident()] - time.time()
        length = max(0.0, min(seconds, left))
        thread = threading.current_thread()
        if self._is_waiting():
            real_sleep(length)
        elif isinstance(thread, Child) and self.inside[-1].event in _IN_CHILDREN:
            thread.sleep(length)
        else:
            self._clock.skip(length)
        if seconds >= left:
            raise KeyboardInterrupt

    def leave(self, status: int) -> NoReturn:
        """End the child of a periodic hook, in place of `os._exit`.

        Outside a hook, or in a forked process, this really exits. In any other hook it is not modelled.
        """
        if os.getpid() != self._process or not self.is_in_hook():
            real_exit(status)
        if self.inside[-1].event.endswith("periodic"):
            raise Ended
        raise NotModelled(f"os._exit in a hook for {self.inside[-1].event}")
