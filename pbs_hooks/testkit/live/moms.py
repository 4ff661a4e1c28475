"""The MoMs of a live server. The first is on this host, and any others are reached through a remote shell."""

import shlex
import subprocess
from pathlib import Path
from typing import Dict, List, Sequence

import attr

from pbs_hooks.server.commands import Commands
from pbs_hooks.server.pbsnodes import read_nodes

from ..errors import PbsManagerError

# The server takes new vnodes only from a list that is newer, by a whole second, than the last.
_AWAIT_NEXT_SECOND = "until [ $(date +%s) -gt $(stat -c %Y mom.lock config.d | sort | tail -n 1) ]; do sleep 0.1; done"


@attr.frozen
class Mom:
    """One MoM of a live server.

    `vnode` is its own, and `host` that vnode's Mom attribute. `shell` takes a command as its next argument.
    """

    vnode: str
    host: str
    shell: Sequence[str]
    commands: Commands

    def _run(self, *lines: str) -> str:
        script = "\n".join(["set -e", f"cd {shlex.quote(str(self.commands.home / 'mom_priv'))}", *lines])
        done = subprocess.run(
            [*self.shell, script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        if done.returncode:
            raise PbsManagerError(f"on {self.vnode}: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout.decode(errors="replace")

    @property
    def _program(self) -> str:
        return shlex.quote(str(self.commands.exec_folder / "sbin" / "pbs_mom"))

    def insert(self, definitions: Path) -> None:
        insert = f"{self._program} -s insert {definitions.name} {shlex.quote(str(definitions))}"
        self._run("mkdir -p config.d", _AWAIT_NEXT_SECOND, insert, "kill -HUP $(cat mom.lock)")

    def remove(self, name: str) -> None:
        self._run(f"{self._program} -s remove {name}")

    def restart(self) -> None:
        self.stop("INT")
        self.start(keeps_jobs=True)

    def stop(self, signal: str) -> None:
        """Send the MoM a signal, and wait until its process has ended.

        We watch /proc/PID/exe, since a process that has ended has no program even if nobody has reaped it.
        """
        gone = "while [ -e /proc/$0/exe ]; do sleep 0.05; done"
        self._run("pid=$(cat mom.lock)", f"kill -{shlex.quote(signal)} $pid", f"timeout 120 sh -c '{gone}' $pid")

    def start(self, keeps_jobs: bool) -> None:
        # As a daemon it would keep our streams open.
        self._run(f"{self._program} {'-p' * keeps_jobs} > /dev/null 2>&1")

    def reload(self) -> None:
        """Send the MoM SIGHUP, and wait until its log shows that it has taken the signal."""
        size = self.log_size()
        self._run("kill -HUP $(cat mom.lock)")
        caught = f"cat ../mom_logs/* | tail -c +{size + 1} | grep -q 'Log opened'"
        self._run(f"timeout 120 sh -c {shlex.quote(f'until {caught}; do sleep 0.05; done')}")

    def read(self, path: Path) -> str:
        return self._run(f"cat {shlex.quote(str(path))}")

    def write(self, path: Path, text: str) -> None:
        self._run(f"printf %s {shlex.quote(text)} > {shlex.quote(str(path))}")

    def link(self, path: Path, target: Path) -> None:
        """Make `path` a symbolic link to `target` on the MoM's host.

        It never replaces a file. The link may be there already, in a folder that the hosts share.
        """
        name, wanted = shlex.quote(str(path)), shlex.quote(str(target))
        self._run(f'[ "$(readlink {name})" = {wanted} ] || ln -sT {wanted} {name}')

    def unlink(self, path: Path) -> None:
        self._run(f"rm -f {shlex.quote(str(path))}")

    def hook_files(self) -> Dict[str, str]:
        """Return the checksum of each hook file on this MoM, by its name."""
        lines = self._run("find hooks -maxdepth 1 -type f -exec sha256sum {} + || true").splitlines()
        return {Path(line.split(None, 1)[1]).name: line.split()[0] for line in lines}

    def has_jobs(self) -> bool:
        return ".JB" in self._run("ls jobs")

    def log_size(self) -> int:
        return int(self._run("cat ../mom_logs/* | wc -c"))

    def log(self, since: int) -> List[str]:
        return self._run(f"cat ../mom_logs/* | tail -c +{since + 1}").splitlines()


def find_moms(commands: Commands, remote_shell: str) -> List[Mom]:
    """List the server's MoMs, beginning with the one on this host."""
    own_vnodes: Dict[str, str] = {}
    for vnode, attributes in read_nodes(commands.run("pbsnodes", "-av")).items():
        own_vnodes.setdefault(attributes["Mom"], vnode)
    moms: List[Mom] = []
    for host, vnode in own_vnodes.items():
        shell = [*shlex.split(remote_shell), host] if moms else ["sh", "-c"]
        moms.append(Mom(vnode, host, shell, commands))
    return moms
