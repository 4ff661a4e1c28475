"""PTL's DshUtils, for the files of this machine."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Dict, List, Mapping, Optional, Sequence, Union

from ..backend import Context, Result
from ..errors import NotModelled
from ..names import ROOT_USER
from ..standin.hooks.processes import is_pbs, plain_words
from .lacking import Partial, lenient
from .session import Session

# The stand-in runs no other of the host's commands, since a test for PTL may change its host as root.
_READERS = ("cat", "ls", "grep", "tail", "head", "stat", "test", "wc", "diff", "cmp", "echo")


def _reply(done: Result) -> Dict[str, Any]:
    return {"rc": done.returncode, "out": done.stdout.splitlines(), "err": done.stderr.splitlines()}


class DshUtils(Partial):
    """PTL's object for files and commands, which is `self.du`."""

    def get_platform(self, hostname: object = None, pyexec: object = None) -> str:
        return "linux"

    def get_current_user(self) -> str:
        """Return the user as whom the test's commands run, which is root."""
        return ROOT_USER

    def is_localhost(self, host: Optional[str] = None) -> bool:
        return host in (None, "localhost", Session.current().backend.hostname)

    def parse_pbs_config(self, hostname: Optional[str] = None) -> Dict[str, str]:
        return Session.current().conf_on(hostname)

    def get_tempdir(self, hostname: Optional[str] = None) -> str:
        return str(Session.current().backend.workdir)

    @lenient
    def create_temp_file(
        self,
        hostname: Optional[str] = None,
        suffix: str = "",
        prefix: str = "PtlPbs",
        dirname: Optional[str] = None,
        text: bool = False,
        asuser: object = None,
        body: Union[str, Sequence[str], None] = None,
    ) -> str:
        content = body if isinstance(body, str) else "\n".join(body or ())
        return Session.current().temporary_file(content, prefix, suffix, dirname)

    @lenient
    def create_temp_dir(
        self,
        hostname: Optional[str] = None,
        suffix: str = "",
        prefix: str = "PtlPbs",
        dirname: Optional[str] = None,
        asuser: object = None,
        asgroup: object = None,
        mode: object = None,
    ) -> str:
        folder = tempfile.mkdtemp(suffix, prefix, dirname or self.get_tempdir())
        os.chmod(folder, 0o777)  # Any of the test's users may be its owner.
        return folder

    @lenient
    def isfile(self, hostname: Optional[str] = None, path: str = "", sudo: bool = False, runas: object = None) -> bool:
        return os.path.isfile(path)

    @lenient
    def isdir(self, hostname: Optional[str] = None, path: str = "", sudo: bool = False, runas: object = None) -> bool:
        return os.path.isdir(path)

    @lenient
    def listdir(
        self,
        hostname: Optional[str] = None,
        path: str = "",
        sudo: bool = False,
        runas: object = None,
        fullpath: bool = True,
    ) -> Optional[List[str]]:
        if path.rstrip("/").endswith("hooks/tmp") and not Session.current().backend.is_live:
            raise NotModelled("the files that a hook with debug=true leaves")
        if not os.path.isdir(path):
            return None
        return [os.path.join(path, name) if fullpath else name for name in sorted(os.listdir(path))]

    @lenient
    def cat(
        self, hostname: Optional[str] = None, filename: str = "", sudo: bool = False, runas: object = None
    ) -> Dict[str, Any]:
        return self.run_cmd(hostname, ["cat", filename])

    @lenient
    def rm(
        self,
        hostname: Optional[str] = None,
        path: Union[str, Sequence[str]] = (),
        sudo: bool = False,
        runas: object = None,
        recursive: bool = False,
        force: bool = False,
    ) -> bool:
        paths = [_own(each) for each in ([path] if isinstance(path, str) else path)]
        found = list(filter(Path.exists, paths))
        for each in found:
            (shutil.rmtree if recursive and each.is_dir() else os.remove)(str(each))
        return force or found == paths

    @lenient
    def run_cmd(
        self,
        hosts: Optional[str] = None,
        cmd: Union[str, Sequence[str]] = (),
        sudo: bool = False,
        input: Optional[str] = None,
        cwd: Optional[str] = None,
        env: Optional[Mapping[str, str]] = None,
        runas: object = None,
        as_script: bool = False,
    ) -> Dict[str, Any]:
        session = Session.current()
        if not self.is_localhost(hosts) and (session.backend.is_live or hosts not in session.backend.hostnames):
            raise NotModelled(f"a command on the host {hosts}")
        line = cmd if isinstance(cmd, str) else " ".join(cmd)
        argv = shlex.split(line) if isinstance(cmd, str) or as_script else list(cmd)
        context = Context(Path(cwd) if cwd else None, env or {})
        if session.backend.is_live:
            return _reply(session.run(["sh", "-c", line] if as_script else argv, runas, input or "", context))
        if is_pbs(argv[0]) and (not as_script or plain_words(line)):
            return _reply(session.run(argv, runas, input or "", context))
        if as_script or os.path.basename(argv[0]) not in _READERS:
            raise NotModelled(f"running {argv[0]} on the host of a test server")
        done = subprocess.run(
            argv, input=input or "", cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
        )
        return _reply(Result(done.returncode, done.stdout, done.stderr))


def _own(name: str) -> Path:
    """Return the path of a file or folder to remove, or raise NotModelled unless it is the test's own.

    A test for PTL takes the whole host to be its own, and this host may be somebody's workstation.
    """
    backend = Session.current().backend
    path = Path(name).resolve()
    if not {backend.workdir.resolve(), backend.home.resolve()} & set(path.parents) or "*" in name:
        raise NotModelled(f"removing {name}, which is not one file or folder of the test's")
    return path
