"""The stand-in as a back end: its parts, and what happens as its clock moves."""

import contextlib
import functools
import os
import threading
from pathlib import Path
from typing import Iterable, Iterator, List, Mapping, Optional, Sequence
from unittest import mock

from ..backend import HERE, MOM, SCHEDULER, SERVER, Backend, Context, Result
from ..errors import NotModelled, PbsManagerError
from .api import schemas
from .clock import Clock, real_sleep
from .commands import settings
from .commands.calls import Call
from .commands.commands import QUERIES, Commands
from .commands.ifl import Ifl
from .commands.qmgr import Qmgr
from .database import AVAILABLE, HOST, Database, Refused
from .hooks import processes, vnode_lists
from .hooks.journal import Journal
from .hooks.periodic import Periodic
from .hooks.runner import Hooks
from .hooks.surroundings import Machine
from .jobs.admission import Admission
from .jobs.lifecycle import Lifecycle
from .jobs.reservations import Reservations
from .jobs.scheduler import Scheduler
from .mom.events import Events
from .mom.mom import Mom

_STEP = 0.5
_FOLDERS = (
    "server_priv/hooks/tmp",
    "sched_priv",
    "mom_priv/jobs",
    "mom_priv/hooks/tmp",
    "spool",
    "tmp",
    "aux",
    "fakes",
)
_SCHEMAS = {
    "job": schemas.JOB,
    "resv": schemas.RESERVATION,
    "node": schemas.VNODE,
    "queue": schemas.QUEUE_SCHEMA,
    "server": schemas.SERVER_SCHEMA,
}
# Hooks cannot read these, but commands show them.
_SHOWN = ("resv", "max_run_res", "max_queued_res", "mailer")


class StandIn(Backend):
    """If `takes_sleeps`, `time.sleep` in the test moves the clock too."""

    is_live = False

    def __init__(self, folder: Path, runs_scripts: bool) -> None:
        self.hostname = HOST
        self.hostnames = [HOST]
        self.home = folder / "home"
        self.exec_folder = folder / "exec"
        self.workdir = folder / "work"
        self.conf_file = folder / "pbs.conf"
        self.conf = {"PBS_HOME": str(self.home), "PBS_EXEC": str(self.exec_folder), "PBS_SERVER": HOST}
        self._make_files()
        self.clock = Clock()
        self.takes_sleeps = False
        self._thread = threading.current_thread()
        self._last_cycle = self.clock.now()
        self._assemble(runs_scripts)

    def _make_files(self) -> None:
        for name in _FOLDERS:
            (self.home / name).mkdir(parents=True)
        self.workdir.mkdir()
        self.conf_file.write_text("".join(f"{key}={value}\n" for key, value in self.conf.items()))
        (self.home / "server_priv" / "resourcedef").touch()
        (self.home / "sched_priv" / "sched_config").write_text('resources: "ncpus, mem, arch, host, vnode, aoe, eoe"\n')

    def _assemble(self, runs_scripts: bool) -> None:
        self._database = database = Database(self.home, self.workdir)
        conf = {
            **self.conf,
            "PBS_ENVIRONMENT": str(self.home / "pbs_environment"),
            "PBS_TMPDIR": str(self.home / "tmp"),
        }
        conf.update(dict.fromkeys(("PBS_MOM_HOME", "PBS_SERVER_HOST_NAME", "PBS_PRIMARY", "PBS_SCP"), ""))
        conf.update(PBS_CP="/bin/cp", PBS_RCP=str(self.exec_folder / "sbin" / "pbs_rcp"))
        self._machine = machine = Machine(database, self.clock, conf, self.conf_file)
        processes.make_traps(machine)
        self.processes = processes.Processes(machine, self._spawned, self._event)
        self.hooks = hooks = Hooks(database, self.clock, machine, self.processes.is_any_running)
        self._events = Events(database, hooks)
        self._mom = Mom(database, self._events, machine, runs_scripts)
        admission = Admission(database, hooks)
        self._lifecycle = Lifecycle(database, hooks, admission, self._mom)
        self._reservations = Reservations(database, hooks, admission, self._lifecycle.delete)
        self._scheduler = Scheduler(database, self._lifecycle, self._reservations)
        self._manager = Qmgr(database)
        self._manager.reload_scheduler()
        self._commands = Commands(
            database,
            self._manager,
            admission=admission,
            lifecycle=self._lifecycle,
            reservations=self._reservations,
            scheduler=self._scheduler,
        )
        on_server = functools.partial(vnode_lists.start_periodic, database, hooks)
        self._periodic = Periodic(
            database, hooks, {"periodic": on_server, "exechost_periodic": self._events.start_periodic}
        )
        hooks.more_modules["pbs_ifl"] = Ifl(database, admission, self._manager, lambda: self._check_caller("pbs_ifl"))

    def _event(self) -> Optional[str]:
        return self.hooks.inside[-1] if self.hooks.inside else None

    def _check_caller(self, command: str) -> None:
        event = self._event()
        if not event or event.endswith("periodic") or event == "exechost_startup":
            return
        if not event.startswith("execjob"):
            raise NotModelled(f"a PBS command in a {event} hook. A server would wait for itself")
        if command not in QUERIES and (command != "qmgr" or event == "execjob_launch"):
            raise NotModelled(f"{command} in a hook for {event}")

    def run(self, argv: Sequence[str], user: str, given: str = "", context: Context = HERE) -> Result:
        environment = {**os.environ, **context.variables}
        return self._run(argv, Call(list(argv[1:]), user, given, context.folder or self.workdir, environment))

    def _spawned(self, argv: Sequence[str], given: str, environment: Mapping[str, str]) -> Result:
        user, command = processes.as_user(argv)
        return self._run(command, Call(list(command[1:]), user, given, self.workdir, environment))

    def _run(self, argv: Sequence[str], call: Call) -> Result:
        name = os.path.basename(argv[0])
        self._check_caller(name)
        done = self._commands.run(name, call)
        if not self.hooks.inside:
            self._catch_up()
        return done

    def shell(self, line: str, user: str) -> Result:
        words = processes.plain_words(line)
        if not words:
            raise NotModelled(f"what bash would make of: {line}")
        return self.run(words, user)

    def declare(self, vnodes: Mapping[str, Mapping[str, str]]) -> None:
        database = self._database
        for name, attributes in vnodes.items():
            try:
                checked = dict(settings.checked(database, "node", *pair) for pair in attributes.items())
            except Refused as reason:
                raise PbsManagerError(f"{name}: {reason}") from None
            database.nodes.setdefault(name, {AVAILABLE + "arch": "linux", AVAILABLE + "vnode": name}).update(checked)
            database.declared.setdefault(name, {}).update(checked)
        self.reload_mom({})

    def fake(self, name: str, script: str) -> Path:
        machine = self._machine
        path = machine.fakes_folder / name.replace("/", "_")
        path.write_text(script)
        path.chmod(0o755)
        machine.fakes[name] = path
        self.reload_mom({})
        return Path(name) if os.path.isabs(name) else path

    def restart_mom(self) -> None:
        self.reload_mom({})

    def reload_mom(self, settings: Mapping[str, str]) -> None:
        for key, value in settings.items():
            if key != "$logevent":
                raise NotModelled(f"{key} in the MoM's config")
            self._database.logs.mom_events = int(value, 0)
        self._events.start_up()
        self._catch_up()

    def stop(self, daemon: str, signal: str = "TERM") -> None:
        if daemon == MOM and signal != "KILL" and any(self._database.running()):
            raise NotModelled("stopping a MoM that has jobs, other than with SIGKILL")
        self._database.stopped.setdefault(daemon, self.clock.now())

    def start(self, daemon: str) -> None:
        database = self._database
        if daemon == MOM and any(database.running()):
            raise NotModelled("starting a MoM whose jobs have not been requeued")
        database.stopped.pop(daemon, None)
        if daemon == SERVER:
            self.hooks.restart()
        elif daemon == SCHEDULER:
            self._manager.reload_scheduler()
        else:
            self._events.start_up()
        database.cycle_due = True
        self._catch_up()

    def is_up(self, daemon: str) -> bool:
        return daemon not in self._database.stopped

    def sleep(self, seconds: float) -> None:
        """While a job's script is really running, the clock is the real one."""
        end = self.clock.now() + seconds
        while True:
            step = max(0.0, min(_STEP, end - self.clock.now()))
            if self._mom.has_processes:
                real_sleep(min(step, 0.05))
            else:
                self.clock.skip(step)
            self._periodic.go_on()
            self._catch_up()
            if self.clock.now() >= end:
                return

    def any_sleep(self, seconds: float) -> None:
        """In place of `time.sleep`."""
        if self.hooks.is_in_hook():
            self.hooks.sleep(seconds)
        elif self.takes_sleeps and threading.current_thread() is self._thread and not self.hooks.inside:
            self.sleep(seconds)
        else:
            real_sleep(seconds)

    def _catch_up(self) -> None:
        database = self._database
        if SERVER in database.stopped:
            return
        self._periodic.start_new()
        self._lifecycle.catch_up()
        self._reservations.catch_up()
        is_late = self.clock.now() - self._last_cycle >= int(database.server["scheduler_iteration"])
        database.cycle_due |= is_late or self._scheduler.is_spinning
        while database.cycle_due and database.server["scheduling"] == "True" and SCHEDULER not in database.stopped:
            database.cycle_due = False
            self._last_cycle = self.clock.now()
            self._scheduler.cycle()

    def read_log(self, name: str) -> List[str]:
        if name == SCHEDULER:
            raise NotModelled("the scheduler's log")
        return self._database.logs.read(name)

    def require(self, obj_type: str, attributes: Iterable[str]) -> None:
        lacking = _SCHEMAS[obj_type].lacking if obj_type in _SCHEMAS else frozenset()
        for key in attributes:
            name = key.partition(".")[0]
            if name in lacking and name not in _SHOWN:
                raise NotModelled(f"the {name} of a {obj_type}")

    def skip_to_reservation(self) -> None:
        """To the start of the next, however far off that is."""
        starts = [int(each.attributes["reserve_start"]) for each in self._database.reservations.values()]
        self.clock.skip(max(0, min(starts, default=0) - self.clock.now()))
        self._catch_up()

    def keep_journal(self) -> Journal:
        self.hooks.journal = Journal(self._database)
        return self.hooks.journal

    def shut_down(self) -> None:
        self._periodic.shut_down()
        self._mom.shut_down()


@contextlib.contextmanager
def stand_in(folder: Path, runs_scripts: bool = True) -> Iterator[StandIn]:
    """Meanwhile `time.time` is the stand-in's clock, and `subprocess` and `os.system` reach its commands."""
    server = StandIn(folder, runs_scripts)
    replacements = {
        "subprocess.Popen": server.processes.popen,
        "os.system": server.processes.system,
        "os._exit": server.hooks.leave,
        "time.time": server.clock.now,
        "time.sleep": server.any_sleep,
    }
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, PBS_CONF_FILE=str(server.conf_file), **server.conf))
        for target, replacement in replacements.items():
            stack.enter_context(mock.patch(target, replacement))
        stack.callback(server.shut_down)
        yield server
