"""The server of the test that is running, which PTL's objects reach without being given it."""

import contextlib
import os
import pwd
import tempfile
import time
from pathlib import Path
from typing import Dict, Iterator, List, Optional, Sequence

from ..backend import HERE, Backend, Context, Result
from ..client import PbsServer
from ..errors import NotModelled
from ..names import ROOT_USER
from .errors import REFUSALS

# PTL makes these a manager, an operator and an admin of the server.
_MANAGER = "pbsmgr"
_PRIVILEGED = ("pbsoper", "pbsadmin")


class Session:
    """What PTL's objects share during one test. `scripts` has the text of each hook that the test has imported."""

    _current: Optional["Session"] = None

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.kit = PbsServer(backend)
        self.began = time.time()
        self.scripts: List[str] = []
        self.last = Result(0)

    @classmethod
    def current(cls) -> "Session":
        if cls._current is None:
            raise NotModelled("a server outside a test, as in setUpClass: each test gets one of its own")
        return cls._current

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        Session._current = self
        try:
            yield
        finally:
            Session._current = None

    def conf_on(self, host: Optional[str] = None) -> Dict[str, str]:
        backend = self.backend
        home = backend.home_on(host or backend.hostname)
        return {"PBS_HOME": str(home), "PBS_EXEC": str(backend.exec_folder), "PBS_SERVER": backend.hostname}

    def run(self, argv: Sequence[str], runas: object = None, given: str = "", context: Context = HERE) -> Result:
        user = str(runas or ROOT_USER)
        if user in _PRIVILEGED:
            raise NotModelled(f"the privileges of {user}")
        if self.backend.is_live and user not in {account.pw_name for account in pwd.getpwall()}:
            raise NotModelled(f"the user {user}, who has no account on this host")
        if user == _MANAGER:
            self.kit.manager("set", "server", {"managers+": f"{user}@*"})
        self.last = self.backend.run(argv, user, given, context)
        return self.last

    def request(self, kind: str, argv: Sequence[str], runas: object = None, context: Context = HERE) -> str:
        """Run a PBS command and return its output. A refusal raises PTL's exception for this `kind` of request."""
        __tracebackhide__ = True
        done = self.run(argv, runas, "", context)
        if done.returncode:
            raise REFUSALS[kind](rv=False, rc=done.returncode, msg=done.stderr.splitlines())
        return done.stdout

    def temporary_file(self, body: str, prefix: str, suffix: str = "", folder: Optional[str] = None) -> str:
        handle, name = tempfile.mkstemp(suffix, prefix, folder or str(self.backend.workdir))
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.write(body)
        Path(name).chmod(0o777)  # Any of the test's users may be its owner.
        return name
