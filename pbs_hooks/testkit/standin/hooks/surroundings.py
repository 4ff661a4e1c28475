"""The process in which PBS runs a hook, inside this one: its environment, its folder, its host and its files."""

import builtins
import contextlib
import io
import os
import platform
import pwd
import socket
import time
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Mapping, NoReturn, Optional, Tuple

from ...errors import NotModelled
from .. import accounts
from ..api.scope import Scope
from ..clock import Clock
from ..database import Database
from ..hosts import Host

DEFAULT_PATH = "/bin:/usr/bin"
_CONF_FILE = "/etc/pbs.conf"

Patch = Tuple[Any, str, Any]


class Machine:
    """What is the same for all hooks. `fakes` has the file that stands for each command that a test has faked."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self.exec_folder = database.exec_folder
        self.fakes: Dict[str, Path] = {}
        self.fakes_folder = database.home / "fakes"
        self._mark = database.home / "not-modelled"
        self.mark_command = f'echo "$(basename "$0"), run by another program" > \'{self._mark}\''

    def path(self, on_mom: bool) -> str:
        return f"{self.fakes_folder}:{DEFAULT_PATH}" if on_mom and self.fakes else DEFAULT_PATH

    def surroundings(self, config_file: Optional[str], scope: Scope) -> "Surroundings":
        on_mom = scope.on_mom
        environment = {"PATH": self.path(on_mom), "PBS_CONF_FILE": str(scope.host.conf_file)}
        if on_mom:  # The MoMs share this machine, so each is told of a /run of its own, as systemd would tell it.
            environment["RUNTIME_DIRECTORY"] = str(scope.host.home / "run")
        if config_file:
            environment["PBS_HOOK_CONFIG_FILE"] = config_file
        if "TZ" in os.environ:  # This process has only one time zone.
            environment["TZ"] = os.environ["TZ"]
        folder = scope.host.home / ("mom_priv" if on_mom else "server_priv") / "hooks" / "tmp"
        return Surroundings(environment, str(folder), self._patches(scope.host, on_mom))

    def mark(self, what: str) -> None:
        """Note in a file that something is not modelled. That is how a process other than the test's says so."""
        self._mark.write_text(what)

    def check_mark(self) -> None:
        if self._mark.exists():
            what = self._mark.read_text().strip()
            self._mark.unlink()
            raise NotModelled(what)

    def _patches(self, host: Host, on_mom: bool) -> List[Patch]:
        files = {**(self.fakes if on_mom else {}), _CONF_FILE: host.conf_file}
        files = {name: path for name, path in files.items() if os.path.isabs(name)}
        readers = ((builtins, "open"), (io, "open"), (os, "stat"), (os, "access"))
        system = os.uname()
        return [
            *((module, name, _redirected(getattr(module, name), files)) for module, name in readers),
            (socket, "gethostname", lambda: host.name),
            (platform, "node", lambda: host.name),
            (os, "uname", lambda: type(system)((system[0], host.name, *system[2:]))),
            (os, "execv", self._refuse_exec),
            (os, "execve", self._refuse_exec),
            (pwd, "getpwnam", self._knowing_users(pwd.getpwnam)),
            (pwd, "getpwuid", self.account_with_number),
            (time, "monotonic", self._clock.monotonic),
            # The child of a periodic hook is a thread here, so its server is this process.
            *([] if on_mom else [(os, "getppid", os.getpid)]),
        ]

    def _refuse_exec(self, *_: object) -> NoReturn:
        what = "os.exec or os.spawn in a hook"
        self.mark(what)
        raise NotModelled(what)

    def _knowing_users(self, look_up: Callable[[str], Any]) -> Callable[[str], Any]:
        return lambda user: accounts.account_of(user) if user in self._database.users else look_up(user)

    def account_with_number(self, number: int) -> pwd.struct_passwd:
        return accounts.with_number(number, self._database.users)


def _redirected(function: Callable[..., Any], files: Mapping[str, Path]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        if arguments and isinstance(arguments[0], (str, Path)) and str(arguments[0]) in files:
            arguments = (str(files[str(arguments[0])]), *arguments[1:])
        return function(*arguments, **options)

    return call


class Surroundings:
    """The process's surroundings for one run of one hook.

    A periodic hook leaves them whenever it sleeps, and finds them as it left them.
    """

    def __init__(self, environment: Dict[str, str], folder: str, patches: List[Patch]) -> None:
        self._environment = environment
        self._folder = folder
        self._patches = patches

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        self._swap()
        try:
            with patched(self._patches):
                yield
        finally:
            self._swap()

    def _swap(self) -> None:
        """Exchange the environment and the working directory that this object has with those of the process."""
        environment = dict(os.environ)
        for name in environment.keys() - self._environment.keys():
            del os.environ[name]
        os.environ.update(self._environment)
        self._environment = environment
        folder = os.getcwd()
        os.chdir(self._folder)
        self._folder = folder


@contextlib.contextmanager
def patched(patches: List[Patch]) -> Iterator[None]:
    """Replace attributes for the length of a `with` block.

    `mock.patch` does the same, but would take much of the time of a short hook.
    """
    replaced = [(module, name, getattr(module, name)) for module, name, _ in patches]
    try:
        for module, name, value in patches:
            setattr(module, name, value)
        yield
    finally:
        for module, name, value in replaced:
            setattr(module, name, value)
