"""The stand-in as a back end: its parts, and what happens as its clock moves."""

import contextlib
import functools
import os
import threading
from pathlib import Path
from typing import Iterable, Iterator, List, Mapping, Optional, Sequence
from unittest import mock

from ..backend import HERE, MOM, SCHEDULER, SERVER, Backend, Context, Dealer, Result
from ..errors import NotModelled, PbsManagerError
from .api import schemas
from .api.scope import Scope
from .clock import Clock, real_sleep
from .commands import hook_settings, settings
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
from .hosts import Host
from .jobs.admission import Admission
from .jobs.lifecycle import Lifecycle
from .jobs.reservations import Reservations
from .jobs.scheduler import Scheduler
from .jobs.starts import Starts
from .mom.events import Events
from .mom.moms import Moms

_STEP = 0.5
_FOLDERS = ("server_priv/hooks/tmp", "sched_priv", "fakes")
_SCHEMAS = {
    "job": schemas.JOB,
    "resv": schemas.RESERVATION,
    "node": schemas.VNODE,
    "queue": schemas.QUEUE_SCHEMA,
    "server": schemas.SERVER_SCHEMA,
}
# Hooks cannot read these, but commands show them.
_SHOWN = ("resv", "max_run_res", "max_run_res_soft", "max_queued_res", "mailer")


class StandIn(Backend):
    """A PBS server with its scheduler and MoMs, inside the test's process.

    If `takes_sleeps`, `time.sleep` in the test moves the clock too.
    """

    is_live = False

    def __init__(self, folder: Path, runs_scripts: bool) -> None:
        self._database = database = Database(folder)
        self.hostname = HOST
        self.hostnames = [HOST]
        self.home = database.home
        self.exec_folder = database.exec_folder
        self.workdir = database.workdir
        self.first_host = database.hosts[HOST]
        self._dealer = Dealer(self.hostnames)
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
        (self.home / "server_priv" / "resourcedef").touch()
        (self.home / "sched_priv" / "sched_config").write_text('resources: "ncpus, mem, arch, host, vnode, aoe, eoe"\n')

    def _assemble(self, runs_scripts: bool) -> None:
        database = self._database
        self._machine = machine = Machine(database, self.clock)
        processes.make_traps(machine)
        self.processes = processes.Processes(machine, self._spawned, self._event)
        self.hooks = hooks = Hooks(database, self.clock, machine, self.processes.is_any_running)
        self._events = Events(database, hooks)
        self._moms = Moms(database, self._events, machine, runs_scripts)
        admission = Admission(database, hooks)
        self._lifecycle = Lifecycle(database, hooks, admission, self._moms)
        self._reservations = Reservations(database, hooks, admission, self._lifecycle.delete)
        starts = Starts(database, hooks, admission, self._moms, self._lifecycle)
        self._scheduler = Scheduler(database, starts, self._reservations)
        self._manager = Qmgr(database, hooks)
        self._manager.reload_scheduler()
        self._commands = Commands(
            database,
            self._manager,
            admission=admission,
            starts=starts,
            lifecycle=self._lifecycle,
            reservations=self._reservations,
            scheduler=self._scheduler,
        )
        on_server = functools.partial(vnode_lists.start_periodic, database, hooks)
        self._periodic = Periodic(
            database, hooks, {"periodic": on_server, "exechost_periodic": self._moms.start_periodic}
        )
        hooks.more_modules["pbs_ifl"] = Ifl(database, admission, self._manager, lambda: self._check_caller("pbs_ifl"))

    def _event(self) -> Optional[Scope]:
        return self.hooks.inside[-1] if self.hooks.inside else None

    def _check_caller(self, command: str) -> None:
        scope = self._event()
        event = scope.event if scope else ""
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
        variables, words = processes.assignments_of(processes.plain_words(line) or [])
        if not words:
            raise NotModelled(f"what bash would make of: {line}")
        return self.run(words, user, "", Context(None, variables))

    def use_moms(self, number: int) -> bool:
        while len(self.hostnames) < number:
            host = self._database.add_host()
            self.hostnames.append(host.name)
            self._send_hooks(host)
            self._events.start_up(host)
        return True

    def _send_hooks(self, host: Host) -> None:
        had = [path.stem for path in host.hook_file("*", ".HK").parent.glob("*.HK")]
        for name in {*had, *self._database.hooks}:
            hook_settings.send(self._database, name, host)

    def _host(self, name: Optional[str]) -> Host:
        return self._database.hosts[name or HOST]

    def home_on(self, host: str) -> Path:
        return self._host(host).home

    def declare(self, vnodes: Mapping[str, Mapping[str, str]], host: Optional[str] = None) -> None:
        database = self._database
        told = {}
        for name, attributes in vnodes.items():
            try:
                checked = dict(settings.checked(database, "node", *pair) for pair in attributes.items())
            except Refused as reason:
                raise PbsManagerError(f"{name}: {reason}") from None
            owner = told[name] = self._host(host or self._dealer.mom_of(attributes))
            if name not in database.nodes:
                database.add_vnode(name, owner, {AVAILABLE + "arch": "linux"})
            database.nodes[name].update(checked)
            owner.declared.setdefault(name, {}).update(checked)
        for owner in dict.fromkeys(told.values()):
            self.reload_mom({}, owner.name)

    def fake(self, name: str, script: str) -> Path:
        machine = self._machine
        path = machine.fakes_folder / name.replace("/", "_")
        path.write_text(script)
        path.chmod(0o755)
        machine.fakes[name] = path
        self.restart_mom()
        return Path(name) if os.path.isabs(name) else path

    def restart_mom(self) -> None:
        for name in self.hostnames:
            self.reload_mom({}, name)

    def reload_mom(self, settings: Mapping[str, str], host: Optional[str] = None) -> None:
        for key, value in settings.items():
            if key != "$logevent":
                raise NotModelled(f"{key} in the MoM's config")
            self._host(host).log_events = int(value, 0)
        if self._host(host).is_up:
            self._events.start_up(self._host(host))
        self._catch_up()

    def stop(self, daemon: str, signal: str = "TERM", host: Optional[str] = None) -> None:
        if daemon != MOM:
            self._database.stopped.add(daemon)
        elif self._host(host).is_up:
            self._moms.stop_mom(self._host(host), kills_jobs=signal == "TERM")
            self._catch_up()

    def start(self, daemon: str, host: Optional[str] = None, keeps_jobs: bool = False) -> None:
        if self.is_up(daemon, host):
            return
        database = self._database
        database.stopped.discard(daemon)
        if daemon == SERVER:
            self.hooks.restart()
        elif daemon == SCHEDULER:
            self._manager.reload_scheduler()
        else:
            self._moms.start_mom(self._host(host), keeps_jobs)
            self._send_hooks(self._host(host))
            self._events.start_up(self._host(host))
        database.cycle_due = True
        self._catch_up()

    def is_up(self, daemon: str, host: Optional[str] = None) -> bool:
        return self._host(host).is_up if daemon == MOM else daemon not in self._database.stopped

    def sleep(self, seconds: float) -> None:
        """Move the clock forward, and do what falls due on the way.

        While a job's script is really running, the clock is the real one.
        """
        end = self.clock.now() + seconds
        while True:
            step = max(0.0, min(_STEP, end - self.clock.now()))
            if self._moms.has_processes:
                real_sleep(min(step, 0.05))
            else:
                self.clock.skip(step)
            self._periodic.go_on()
            self._catch_up()
            if self.clock.now() >= end:
                return

    def any_sleep(self, seconds: float) -> None:
        """Take the place of `time.sleep`, for hooks and for the test.

        A hook's sleep goes to `Hooks.sleep`, and the test's moves the clock if `takes_sleeps`. Any other is real.
        """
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
            self._lifecycle.catch_up()

    def read_log(self, name: str, host: Optional[str] = None) -> List[str]:
        if name == SCHEDULER:
            raise NotModelled("the scheduler's log")
        if name != MOM:
            return self._database.logs.files[name].read()
        return [line for each in ([host] if host else self.hostnames) for line in self._host(each).log_file.read()]

    def require(self, obj_type: str, attributes: Iterable[str]) -> None:
        lacking = _SCHEMAS[obj_type].lacking if obj_type in _SCHEMAS else frozenset()
        for key in attributes:
            name = key.partition(".")[0]
            if name in lacking and name not in _SHOWN:
                raise NotModelled(f"the {name} of a {obj_type}")

    def skip_to_reservation(self) -> None:
        """Move the clock to the start of the next reservation, however far off that is."""
        starts = [int(each.attributes["reserve_start"]) for each in self._database.reservations.values()]
        self.clock.skip(max(0, min(starts, default=0) - self.clock.now()))
        self._catch_up()

    def keep_journal(self, hook: str) -> Journal:
        """Record each run of that hook from now on."""
        self.hooks.journal = Journal(self._database, hook)
        return self.hooks.journal

    def shut_down(self) -> None:
        self.hooks.shut_down()
        self._moms.shut_down()


@contextlib.contextmanager
def stand_in(folder: Path, runs_scripts: bool = True) -> Iterator[StandIn]:
    """Give a stand-in server for the length of a `with` block.

    Meanwhile `time.time` is the stand-in's clock, and `subprocess` and `os.system` reach its commands.
    """
    server = StandIn(folder, runs_scripts)
    replacements = {
        "subprocess.Popen": server.processes.popen,
        "os.system": server.processes.system,
        "os._exit": server.hooks.leave,
        "time.time": server.clock.now,
        "time.sleep": server.any_sleep,
    }
    with contextlib.ExitStack() as stack:
        host = server.first_host
        stack.enter_context(mock.patch.dict(os.environ, {"PBS_CONF_FILE": str(host.conf_file), **host.written_conf}))
        for target, replacement in replacements.items():
            stack.enter_context(mock.patch(target, replacement))
        stack.callback(server.shut_down)
        yield server
