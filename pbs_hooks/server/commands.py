"""Running PBS's own commands.

Only the periodic hook may run one. In any other hook, the server would wait for itself.
"""

import os
import subprocess
from pathlib import Path
from typing import Mapping, Optional, Sequence

import attr

from nodefilter.errors import Error, excerpt

from .errors import failure_of
from .high_bytes import readable

_TIMEOUT = 600


@attr.frozen
class Commands:
    """Runs the commands of one installation of PBS, whose PBS_EXEC is `exec_folder` and whose PBS_HOME is `home`."""

    exec_folder: Path
    home: Path

    @classmethod
    def from_conf(cls, conf: Mapping[str, str]) -> "Commands":
        """Find PBS from settings such as those of pbs.conf, which must have PBS_EXEC and PBS_HOME."""
        return cls(Path(conf["PBS_EXEC"]), Path(conf["PBS_HOME"]))

    @classmethod
    def of_this_host(cls) -> "Commands":
        """Find PBS from this host's pbs.conf. The environment overrides that file, as it does for PBS."""
        path = Path(os.environ.get("PBS_CONF_FILE", "/etc/pbs.conf"))
        try:
            pairs = (line.partition("=") for line in path.read_text(errors="replace").splitlines())
            conf = {"PBS_HOME": "/var/spool/pbs", **{key.strip(): value.strip() for key, _, value in pairs}}
            return cls.from_conf({**conf, **os.environ})
        except (OSError, KeyError):
            raise Error(f"no PBS here: {path} is missing or has no PBS_EXEC.") from None

    def run(self, name: str, *arguments: str, given: str = "", user: Optional[str] = None) -> str:
        """Run a command such as qstat, with `given` as its standard input, and return what it prints.

        Only root can run it as another `user`. If the command fails, this raises a `CommandFailed`. If it cannot be
        started or takes too long, this raises a plain `Error`.
        """
        as_user = ["runuser", "-u", user, "--"] if user else []
        # runuser is in sbin, which cron and su leave off the PATH.
        path = os.environ.get("PATH", os.defpath) + (":/usr/sbin:/sbin" if user else "")
        try:
            done = subprocess.run(
                [*as_user, str(self.exec_folder / "bin" / name), *arguments],
                cwd="/" if user else None,
                input=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="surrogateescape",
                timeout=_TIMEOUT,
                # The times that we hand to qalter are UTC, which has no hour that happens twice.
                env={**os.environ, "TZ": "UTC", "PATH": path},
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Error(f"cannot run {name}: {excerpt(str(error), 300)}") from None
        # When qmgr reads its commands from a pipe, it ends with 0 whatever failed.
        if done.returncode or (given and "qmgr: " in done.stderr):
            raise failure_of(name, readable(done.stderr))
        return readable(done.stdout)

    def qmgr(self, lines: Sequence[str]) -> str:
        """Run the lines in one call of qmgr, and return what it prints. qmgr goes on after a line that fails."""
        if len(lines) == 1:
            return self.run("qmgr", "-c", lines[0])
        return self.run("qmgr", given="".join(line + "\n" for line in lines)) if lines else ""
