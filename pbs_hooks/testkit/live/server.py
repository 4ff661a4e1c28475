"""The back end that drives the PBS server on this host."""

import contextlib
import os
import pty
import pwd
import signal as signals
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Dict, Iterable, Iterator, List, Mapping, Optional, Sequence, Set, Tuple

from nodefilter.errors import Error
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.pbsnodes import read_nodes
from pbs_hooks.server.qstat import read_status

from ..backend import ACCOUNTING, HERE, MOM, SCHEDULER, SERVER, Backend, Context, Dealer, Result
from ..errors import PbsManagerError
from ..names import ROOT_USER, TEST_USER, TEST_USER1
from ..restore import Settings
from .hooks import HookDelivery
from .moms import Mom, find_moms

_USERS = (TEST_USER, TEST_USER1)
_PATIENCE = 120
_LOGS = {SERVER: "server_logs", SCHEDULER: "sched_logs", ACCOUNTING: "server_priv/accounting"}


class Unfit(Exception):
    """The server is none to run tests on."""


class Live(Backend):
    """The real server on this host, for the length of one test."""

    is_live = True

    def __init__(self, commands: Commands, folder: Path, moms: Sequence[Mom]) -> None:
        self._commands = commands
        self.home = commands.home
        self.exec_folder = commands.exec_folder
        self.workdir = folder
        self._moms = moms
        self.hostname = moms[0].vnode
        self.hostnames = [mom.vnode for mom in moms]
        self._read_before = {path: path.stat().st_size for name in _LOGS for path in self._logs(name)}
        self._mom_logs_before = [mom.log_size() for mom in moms]
        self._vnodes_before = set(read_nodes(commands.run("pbsnodes", "-av")))
        self._declared: List[Tuple[Mom, str]] = []
        self._dealer = Dealer(self.hostnames)
        self._terminals: Dict[int, "subprocess.Popen[bytes]"] = {}
        self._delivery = HookDelivery(self.home, moms)
        # Each daemon that the test has stopped, with its host.
        self._stopped: Set[Tuple[str, str]] = set()
        # Puts back the files that the test has changed on the MoMs' hosts.
        self._undo = contextlib.ExitStack()
        self._jobs_before = set(self._jobs())

    def _as(self, user: str, argv: Sequence[str]) -> List[str]:
        path = f"PATH={self._commands.exec_folder}/bin:{os.environ['PATH']}"
        # qsub leaves a daemon behind, found through this folder. One test must not get another's.
        scratch = f"PBS_TMPDIR={self.workdir}"
        return [*([] if user == ROOT_USER else ["runuser", "-u", user, "--"]), "env", path, scratch, *argv]

    def run(self, argv: Sequence[str], user: str, given: str = "", context: Context = HERE) -> Result:
        self.await_hooks()
        command = self._as(user, [*map("=".join, context.variables.items()), *argv])
        folder = context.folder or self.workdir
        if argv[0] == "qsub" and "-I" in argv:
            return self._interactive(command, folder)
        done = subprocess.run(
            command,
            cwd=str(folder),
            input=given.encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            timeout=_PATIENCE,
        )
        self.await_hooks()
        return Result(done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))

    def await_hooks(self) -> None:
        if self._are_all_up():
            self._until(self._delivery.is_complete, "the MoMs to get the hooks")

    def _are_all_up(self) -> bool:
        """Say whether the server and all the MoMs are up. The scheduler does not count."""
        return all(daemon == SCHEDULER for daemon, _ in self._stopped)

    def _mom(self, host: Optional[str]) -> Mom:
        return self._moms[self.hostnames.index(host or self.hostname)]

    def use_moms(self, number: int) -> bool:
        return len(self._moms) >= number

    def home_on(self, host: str) -> Path:
        return self.home

    def _interactive(self, command: Sequence[str], folder: Path) -> Result:
        """Start `qsub -I`, and return the job's id or else qsub's error.

        That qsub needs a terminal, and stays until the job ends.
        """
        ours, theirs = pty.openpty()
        process = self._terminals[ours] = subprocess.Popen(
            command, cwd=str(folder), stdin=theirs, stdout=theirs, stderr=subprocess.PIPE
        )
        os.close(theirs)
        with contextlib.suppress(OSError):  # It has ended.
            return Result(0, os.read(ours, 4096).decode().partition("waiting for job ")[2].split()[0])
        return Result(process.wait(), "", process.communicate()[1].decode(errors="replace"))

    def shell(self, line: str, user: str) -> Result:
        return self.run(["bash", "-c", line], user)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def _logs(self, name: str) -> List[Path]:
        return sorted((self.home / _LOGS[name]).iterdir())[-2:]

    def read_log(self, name: str, host: Optional[str] = None) -> List[str]:
        lines: List[str] = []
        if name == MOM:
            for mom, since in zip(self._moms, self._mom_logs_before):
                lines += mom.log(since) if host in (None, mom.vnode) else []
            return lines
        for path in self._logs(name):
            with path.open("rb") as file:
                file.seek(self._read_before.get(path, 0))
                lines += file.read().decode(errors="replace").splitlines()
        return lines

    def require(self, obj_type: str, attributes: Iterable[str]) -> None:
        """Do nothing, since a real server shows every attribute."""

    def fake(self, name: str, script: str) -> Path:
        """Make a script into the command `name` for the MoMs' hooks, and return the path at which they find it.

        A MoM takes the PATH of its hooks from pbs_environment, so the script's folder is added there.
        """
        path = self.workdir / "fakes" / name.replace("/", "_")
        path.parent.mkdir(exist_ok=True)
        is_new = not path.exists()
        path.write_text(script)
        path.chmod(0o755)
        for mom in self._moms:
            if is_new and os.path.isabs(name):
                mom.link(Path(name), path)
                self._undo.callback(mom.unlink, Path(name))
            self._edit(
                mom, self.home / "pbs_environment", lambda text: text.replace("PATH=", f"PATH={path.parent}:", 1)
            )
        return Path(name) if os.path.isabs(name) else path

    def reload_mom(self, settings: Mapping[str, str], host: Optional[str] = None) -> None:
        lines = "".join(f"{key} {value}\n" for key, value in settings.items())
        self._edit(self._mom(host), self.home / "mom_priv" / "config", lambda text: text + lines)

    def _edit(self, mom: Mom, path: Path, change: Callable[[str], str]) -> None:
        before = mom.read(path)
        self._undo.callback(mom.reload)
        self._undo.callback(mom.write, path, before)
        mom.write(path, change(before))
        mom.reload()

    def _pid(self, daemon: str) -> int:
        return int((self.home / f"{daemon}_priv" / f"{daemon}.lock").read_text())

    def stop(self, daemon: str, signal: str = "TERM", host: Optional[str] = None) -> None:
        self._stopped.add((daemon, host or self.hostname))
        if daemon == MOM:
            self._mom(host).stop(signal)
            return
        pid = self._pid(daemon)
        os.kill(pid, signals.Signals["SIG" + signal])
        self._until(lambda: not _is_running(pid), f"the {daemon} to stop")

    def start(self, daemon: str, host: Optional[str] = None, keeps_jobs: bool = False) -> None:
        if self.is_up(daemon, host):
            return
        if daemon == MOM:
            self._mom(host).start(keeps_jobs)
        else:
            program = str(self.exec_folder / "sbin" / f"pbs_{daemon}")
            subprocess.run([program], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        if daemon == SERVER:
            self._until(lambda: not self.run(["qstat", "-B"], ROOT_USER).returncode, "the server")
        self._stopped.discard((daemon, host or self.hostname))
        if self._are_all_up():
            self.await_mom()

    def is_up(self, daemon: str, host: Optional[str] = None) -> bool:
        return (daemon, host or self.hostname) not in self._stopped

    def declare(self, vnodes: Mapping[str, Mapping[str, str]], host: Optional[str] = None) -> None:
        owners = {name: host or self._dealer.mom_of(own) for name, own in vnodes.items()}
        for mom in self._moms:
            share = {name: own for name, own in vnodes.items() if owners[name] == mom.vnode}
            if share:
                self._declare_on(mom, share)

    def _declare_on(self, mom: Mom, vnodes: Mapping[str, Mapping[str, str]]) -> None:
        path = self.workdir / f"testkit{len(self._declared):04}"
        lines = [f"{vnode}: {key} = {value}" for vnode, own in vnodes.items() for key, value in own.items()]
        path.write_text("\n".join(["$configversion 2", *lines, ""]))
        self._declared.append((mom, path.name))
        mom.insert(path)
        self._until(lambda: set(vnodes) <= set(read_nodes(self._commands.run("pbsnodes", "-av"))), "the vnodes")

    def restart_mom(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Mom.restart, self._moms))
        self.await_mom()

    def await_mom(self) -> None:
        self._until(lambda: not {"down", "state-unknown"} & self._states(), "the MoMs")

    def _states(self) -> Set[str]:
        nodes = read_nodes(self._commands.run("pbsnodes", "-v", *self.hostnames))
        return {state for each in nodes.values() for state in each["state"].split(",")}

    def _until(self, done: Callable[[], object], what: str) -> None:
        deadline = time.time() + _PATIENCE
        while not done():
            if time.time() > deadline:
                raise PbsManagerError(f"gave up waiting for {what}. See the MoM's log.")
            time.sleep(0.05)

    def _jobs(self) -> Dict[str, Dict[str, str]]:
        return read_status(self.run(["qstat", "-fx"], ROOT_USER).stdout or self._commands.run("qstat", "-f"))

    def _own_jobs(self) -> List[str]:
        jobs = self._jobs()
        return [name for name in jobs.keys() - self._jobs_before if _is_ours(jobs[name]["Job_Owner"])]

    def _own_reservations(self) -> List[str]:
        listed = read_status(self._commands.run("pbs_rstat", "-f"))
        return [name for name, each in listed.items() if _is_ours(each["Reserve_Owner"])]

    def _cleared(self) -> bool:
        jobs = self._own_jobs()
        reservations = self._own_reservations()
        for first in range(0, len(jobs), 1000):
            for history in ([], ["-x"]):
                self.run(["qdel", *history, "-Wforce", *jobs[first : first + 1000]], ROOT_USER)
        for name in reservations:
            self.run(["pbs_rdel", name], ROOT_USER)
        return not jobs and not reservations

    def clear(self) -> None:
        """Removes the test's jobs and reservations."""
        for daemon, host in sorted(self._stopped, reverse=True):  # The server first.
            self.start(daemon, host)
        self._commands.qmgr(["set server scheduling = false"])
        self._until(self._cleared, "the jobs to go")
        self._until(lambda: not any(map(Mom.has_jobs, self._moms)), "the MoMs to end the jobs")
        for terminal, process in self._terminals.items():
            process.terminate()
            process.communicate()
            os.close(terminal)

    def reset_moms(self) -> None:
        """Take the test's vnodes and files off the MoMs, once the test's hooks are gone from them."""
        self.await_hooks()
        self._undo.close()
        for mom, name in self._declared:
            mom.remove(name)
        vnodes = read_nodes(self._commands.run("pbsnodes", "-av"))
        # Hooks can add vnodes too, or claim another MoM's. On SIGHUP a MoM would not forget them.
        has_claimed = any("owned by a different mom" in line for line in self.read_log(SERVER))
        if self._declared or vnodes.keys() - self._vnodes_before or has_claimed:
            self.restart_mom()


def _is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def _is_ours(owner: str) -> bool:
    """Say whether the owner of a job or a reservation is root or one of the test users.

    A number at the end of the name is ignored, since PTL's other users have names such as pbsuser2.
    """
    return owner.partition("@")[0].rstrip("0123456789") in (ROOT_USER, TEST_USER)


def _fit_server() -> Commands:
    try:
        commands = Commands.of_this_host()
        others = [*commands.run("qselect").split(), *read_status(commands.run("pbs_rstat", "-f"))]
    except Error as error:
        raise Unfit(str(error)) from None
    if others:
        raise Unfit(f"the server has jobs or reservations, such as {others[0]}. Use a test server with none.")
    if os.geteuid() or not (commands.home / "mom_priv" / "mom.lock").exists():
        raise Unfit("run this as root, on a host with the server and a MoM.")
    missing = set(_USERS) - {account.pw_name for account in pwd.getpwall()}
    if missing:
        raise Unfit(f"jobs are submitted as PTL's test users. Create {' and '.join(sorted(missing))}.")
    return commands


@contextlib.contextmanager
def live_server(folder: Path, remote_shell: str = "ssh") -> Iterator[Backend]:
    """Give this host's server to a test, and afterwards put it back as it was."""
    commands = _fit_server()
    folder.chmod(0o1777)
    server = Live(commands, folder, find_moms(commands, remote_shell))
    server.await_mom()
    before = Settings.read(commands)
    with contextlib.ExitStack() as stack:
        stack.callback(server.await_hooks)
        stack.callback(before.restore, commands, folder)
        stack.callback(server.reset_moms)
        stack.callback(before.remove_new_hooks, commands)
        stack.callback(server.clear)
        yield server
