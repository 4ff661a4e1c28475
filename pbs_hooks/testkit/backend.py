"""What the kit needs of a server, real or not."""

import abc
from pathlib import Path
from typing import Iterable, List, Mapping, Optional, Sequence

import attr

# The daemons, and the logs.
SERVER = "server"
MOM = "mom"
SCHEDULER = "sched"
ACCOUNTING = "accounting"


@attr.frozen
class Result:
    """Of a command."""

    returncode: int
    stdout: str = ""
    stderr: str = ""


@attr.frozen
class Context:
    """Where a command runs, if not in `workdir`, and what it has in its environment beside the test's."""

    folder: Optional[Path] = None
    variables: Mapping[str, str] = attr.Factory(dict)


HERE = Context()


class Backend(abc.ABC):
    """`home` is PBS_HOME. Commands run in `workdir`, which every user can write.

    `hostnames` has each MoM's own vnode, and `hostname` the one on the server's host.
    """

    hostname: str
    hostnames: Sequence[str]
    home: Path
    exec_folder: Path
    workdir: Path
    is_live: bool

    @abc.abstractmethod
    def run(self, argv: Sequence[str], user: str, given: str = "", context: Context = HERE) -> Result:
        """One of PBS's commands, with `given` as its input."""

    @abc.abstractmethod
    def shell(self, line: str, user: str) -> Result:
        """One of PBS's commands, as typed in bash."""

    @abc.abstractmethod
    def declare(self, vnodes: Mapping[str, Mapping[str, str]]) -> None:
        """Adds vnodes to the MoMs."""

    @abc.abstractmethod
    def fake(self, name: str, script: str) -> Path:
        """Makes a command for the MoMs' hooks, and gives the path at which they find it."""

    @abc.abstractmethod
    def restart_mom(self) -> None:
        """Running jobs go on."""

    @abc.abstractmethod
    def reload_mom(self, settings: Mapping[str, str]) -> None:
        """Adds these to the config of the MoM on this host, and sends it SIGHUP."""

    @abc.abstractmethod
    def stop(self, daemon: str, signal: str = "TERM") -> None:
        """On this host."""

    @abc.abstractmethod
    def start(self, daemon: str) -> None:
        """One that has been stopped."""

    @abc.abstractmethod
    def is_up(self, daemon: str) -> bool:
        """On this host."""

    @abc.abstractmethod
    def sleep(self, seconds: float) -> None:
        """Lets the server get on with its work."""

    @abc.abstractmethod
    def read_log(self, name: str) -> List[str]:
        """The lines since the test began."""

    @abc.abstractmethod
    def require(self, obj_type: str, attributes: Iterable[str]) -> None:
        """Raises NotModelled if PBS would show one of these attributes, and this back end does not."""

    def log(self) -> List[str]:
        """What the server and the MoMs have logged since the test began."""
        return sorted([*self.read_log(SERVER), *self.read_log(MOM)], key=lambda line: line.partition(";")[0])
