"""What the kit needs of a server, real or not."""

import abc
from pathlib import Path
from typing import List, Mapping, Sequence

import attr


@attr.frozen
class Result:
    """Of a command."""

    returncode: int
    stdout: str = ""
    stderr: str = ""


class Backend(abc.ABC):
    """`home` is PBS_HOME. Commands run in `workdir`, which every user can write.

    `hostnames` has each MoM's own vnode, and `hostname` the one on the server's host.
    """

    hostname: str
    hostnames: Sequence[str]
    home: Path
    workdir: Path

    @abc.abstractmethod
    def run(self, argv: Sequence[str], user: str, given: str = "") -> Result:
        """One of PBS's commands, with `given` as its input."""

    @abc.abstractmethod
    def shell(self, line: str, user: str) -> Result:
        """One of PBS's commands, as typed in bash."""

    @abc.abstractmethod
    def declare(self, vnodes: Mapping[str, Mapping[str, str]]) -> None:
        """Adds vnodes to the MoMs."""

    @abc.abstractmethod
    def restart_mom(self) -> None:
        """Running jobs go on."""

    @abc.abstractmethod
    def sleep(self, seconds: float) -> None:
        """Lets the server get on with its work."""

    @abc.abstractmethod
    def log(self) -> List[str]:
        """What the server and the MoM have logged since the test began."""
