"""The stand-in as a back end: its clock, and what happens as that moves."""

import contextlib
import os
import shlex
import time
from pathlib import Path
from typing import Iterator, List, Mapping, Sequence
from unittest import mock

from ..backend import Backend, Result
from ..errors import NotModelled, PbsManagerError
from . import children
from .admission import Admission
from .commands import Call, Commands
from .database import AVAILABLE, HOST, Database, Refused
from .hooks import Hooks
from .ifl import Ifl
from .lifecycle import Lifecycle
from .mom import Mom
from .periodic import Periodic
from .processes import as_user, routing_popen

_REAL_TIME = time.time
_STEP = 0.5


class StandIn(Backend):
    def __init__(self, folder: Path) -> None:
        self.hostname = HOST
        self.hostnames = [HOST]
        self.home = folder / "home"
        self.workdir = folder / "work"
        for name in ("server_priv/hooks", "sched_priv", "mom_priv/jobs", "spool", "aux"):
            (self.home / name).mkdir(parents=True)
        self.workdir.mkdir()
        (self.home / "log").touch()
        (self.home / "server_priv" / "resourcedef").touch()
        (self.home / "sched_priv" / "sched_config").write_text('resources: "ncpus, mem, arch, host, vnode, aoe, eoe"\n')
        self.conf = {
            "PBS_HOME": str(self.home),
            "PBS_MOM_HOME": "",
            "PBS_EXEC": str(folder / "exec"),
            "PBS_SERVER": HOST,
        }
        self._database = database = Database(self.home, self.workdir)
        self._hooks = Hooks(database, self.conf)
        self._mom = Mom(database, self._hooks)
        admission = Admission(database, self._hooks)
        self._lifecycle = Lifecycle(database, self._hooks, admission, self._mom)
        self._commands = Commands(database, admission, self._lifecycle)
        self._commands.manager.reload_scheduler()
        self._skipped = 0.0
        self._last_cycle = _REAL_TIME()
        self._periodic = Periodic(database, self._hooks, self._commands.manager)
        self._hooks.more_modules["pbs_ifl"] = Ifl(database, admission, self._commands.manager, self._check_caller)

    def now(self) -> float:
        return _REAL_TIME() + self._skipped

    def _check_caller(self) -> None:
        if self._hooks.inside and self._hooks.inside[-1] != "periodic":
            raise NotModelled(f"a PBS command in a {self._hooks.inside[-1]} hook. A server would wait for itself")

    def run(self, argv: Sequence[str], user: str, given: str = "", in_utc: bool = False) -> Result:
        self._check_caller()
        done = self._commands.run(os.path.basename(argv[0]), Call(list(argv[1:]), user, given, in_utc))
        if not self._hooks.inside:
            self._catch_up()
        return done

    def spawned(self, argv: Sequence[str], given: str, environment: Mapping[str, str]) -> Result:
        user, command = as_user(argv)
        return self.run(command, user, given, environment.get("TZ") == "UTC")

    def shell(self, line: str, user: str) -> Result:
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.wordchars += "".join(set(line) - set(lexer.punctuation_chars + lexer.whitespace + lexer.quotes + "\\"))
        lexer.commenters = ""
        words = shlex.split(line)
        if list(lexer) != words or "$" in line or "`" in line:
            raise NotModelled(f"what bash would make of: {line}")
        return self.run(words, user)

    def declare(self, vnodes: Mapping[str, Mapping[str, str]]) -> None:
        for name, attributes in vnodes.items():
            try:
                checked = dict(self._commands.manager.checked("node", *pair) for pair in attributes.items())
            except Refused as reason:
                raise PbsManagerError(f"{name}: {reason}") from None
            self._database.nodes.setdefault(name, {AVAILABLE + "arch": "linux", AVAILABLE + "vnode": name}).update(
                checked
            )

    def restart_mom(self) -> None:
        """Its hooks get a new interpreter for each event, so it has nothing to lose."""

    def sleep(self, seconds: float) -> None:
        """While a script is really running, the clock is the real one."""
        end = self.now() + seconds
        while True:
            step = max(0.0, min(_STEP, end - self.now()))
            if self._mom.has_processes:
                time.sleep(min(step, 0.05))
            else:
                self._skipped += step
            self._periodic.go_on()
            self._catch_up()
            if self.now() >= end:
                return

    def _catch_up(self) -> None:
        database = self._database
        self._lifecycle.catch_up()
        database.cycle_due |= self.now() - self._last_cycle >= int(database.server["scheduler_iteration"])
        while database.cycle_due and database.server["scheduling"] == "True":
            database.cycle_due = False
            self._last_cycle = self.now()
            self._lifecycle.cycle()

    def log(self) -> List[str]:
        return (self.home / "log").read_text(encoding="utf-8").splitlines()

    def shut_down(self) -> None:
        self._periodic.shut_down()
        self._mom.shut_down()


@contextlib.contextmanager
def stand_in(folder: Path) -> Iterator[Backend]:
    """Meanwhile `time.time` is the stand-in's clock, and `subprocess` reaches its commands."""
    server = StandIn(folder)
    (folder / "pbs.conf").write_text("".join(f"{key}={value}\n" for key, value in server.conf.items()))
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, PBS_CONF_FILE=str(folder / "pbs.conf"), **server.conf))
        stack.enter_context(mock.patch("subprocess.Popen", routing_popen(server.spawned)))
        stack.enter_context(mock.patch("time.time", server.now))
        stack.enter_context(mock.patch("time.sleep", children.sleep))
        stack.enter_context(mock.patch("os._exit", children.leave))
        stack.callback(server.shut_down)
        yield server
