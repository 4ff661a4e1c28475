"""What the kit needs of a server, real or not."""

import abc
from pathlib import Path
from typing import Dict, Iterable, List, Mapping, Optional, Sequence

import attr

# The daemons, and the logs.
SERVER = "server"
MOM = "mom"
SCHEDULER = "sched"
ACCOUNTING = "accounting"


@attr.frozen
class Result:
    """The exit status and the output of a command."""

    returncode: int
    stdout: str = ""
    stderr: str = ""


@attr.frozen
class Context:
    """Where a command runs, if not in `workdir`, and what it has in its environment beside the test's."""

    folder: Optional[Path] = None
    variables: Mapping[str, str] = attr.Factory(dict)


HERE = Context()


class Dealer:
    """Gives the hosts that a test adds to the MoMs in turn. `moms` may grow meanwhile."""

    def __init__(self, moms: Sequence[str]) -> None:
        self._moms = moms
        self._dealt: Dict[str, str] = {}

    def mom_of(self, vnode: Mapping[str, str]) -> str:
        """Return the MoM that gets this vnode. All the vnodes of one host get the same MoM."""
        following = self._moms[len(self._dealt) % len(self._moms)]
        return self._dealt.setdefault(vnode["resources_available.host"], following)


class Backend(abc.ABC):
    """A server that tests can run on, which is either the stand-in or a real one.

    `home` is PBS_HOME. Commands run in `workdir`, which every user can write.

    `hostnames` has each MoM's own vnode, and `hostname` the one on the server's host. A `host` is one of those
    names, and by default the server's.
    """

    hostname: str
    hostnames: List[str]
    home: Path
    exec_folder: Path
    workdir: Path
    is_live: bool

    @abc.abstractmethod
    def run(self, argv: Sequence[str], user: str, given: str = "", context: Context = HERE) -> Result:
        """Run one of PBS's commands as `user`, with `given` as its input, and return its exit status and output."""

    @abc.abstractmethod
    def shell(self, line: str, user: str) -> Result:
        """Run one of PBS's commands as `user`, from a line as typed in bash, and return its exit status and output."""

    @abc.abstractmethod
    def use_moms(self, number: int) -> bool:
        """Add MoMs up to `number` if this back end can, and say whether there are at least that many now."""

    @abc.abstractmethod
    def home_on(self, host: str) -> Path:
        """Return the path of PBS_HOME on this host."""

    @abc.abstractmethod
    def declare(self, vnodes: Mapping[str, Mapping[str, str]], host: Optional[str] = None) -> None:
        """Add vnodes to the MoM of `host`, or else deal their hosts out to all the MoMs in turn."""

    @abc.abstractmethod
    def fake(self, name: str, script: str) -> Path:
        """Make a script into the command `name` for the MoMs' hooks, and return the path at which they find it."""

    @abc.abstractmethod
    def restart_mom(self) -> None:
        """Restart every MoM. Running jobs go on."""

    @abc.abstractmethod
    def reload_mom(self, settings: Mapping[str, str], host: Optional[str] = None) -> None:
        """Add these settings to the config of the MoM on `host`, and send it SIGHUP."""

    @abc.abstractmethod
    def stop(self, daemon: str, signal: str = "TERM", host: Optional[str] = None) -> None:
        """Stop the server, the scheduler or the MoM on `host` with a signal. With TERM, a MoM kills its jobs."""

    @abc.abstractmethod
    def start(self, daemon: str, host: Optional[str] = None, keeps_jobs: bool = False) -> None:
        """Start a daemon that has been stopped. `keeps_jobs` is pbs_mom's -p."""

    @abc.abstractmethod
    def is_up(self, daemon: str, host: Optional[str] = None) -> bool:
        """Say whether a daemon is up, which it is taken to be unless the test has stopped it."""

    @abc.abstractmethod
    def sleep(self, seconds: float) -> None:
        """Let this many seconds pass, in which the server gets on with its work."""

    @abc.abstractmethod
    def read_log(self, name: str, host: Optional[str] = None) -> List[str]:
        """Return the lines that the log `name` has gained since the test began.

        For the MoMs' log, `host` picks one MoM. Without it, you get the lines of all MoMs.
        """

    @abc.abstractmethod
    def require(self, obj_type: str, attributes: Iterable[str]) -> None:
        """Raise NotModelled if PBS would show one of these attributes, and this back end does not."""

    def log(self) -> List[str]:
        """Return the lines that the server and the MoMs have logged since the test began, sorted by their time."""
        return sorted([*self.read_log(SERVER), *self.read_log(MOM)], key=lambda line: line.partition(";")[0])
