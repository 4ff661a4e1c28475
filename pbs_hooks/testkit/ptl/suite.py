"""The class from which PTL's tests derive, and PTL's decorators."""

import importlib.util
import inspect
import logging
import textwrap
import unittest
from typing import Any, Callable, Dict, Iterator, TypeVar

import pytest

from ..client import PbsServer
from ..standin.server import StandIn
from .daemons import Daemons, MoM, Scheduler
from .files import DshUtils
from .lacking import Absent
from .server import Server
from .session import Session

T = TypeVar("T")

# What the layer can give. It has as many MoMs as are asked for.
_AT_MOST = {"num_servers": 1, "num_comms": 1, "num_clients": 1}
_NEVER = ("no_mom_on_server", "no_comm_on_server")


class PBSTestSuite(unittest.TestCase):
    """The root of PTL's test classes. Each test gets a server of its own, so `setUp` has nothing to revert."""

    logger = logging.getLogger("ptl")
    du = DshUtils()
    conf: Dict[str, Any] = {}
    _num_moms = 1
    server: Any = Absent("a server outside a test, as in setUpClass: each test gets one of its own")
    mom = moms = scheduler = server
    comm = comms = Absent("PTL's object for pbs_comm")
    add_pbs_python_path_to_sys_path = Absent("importing PBS's own Python modules into a test")
    revert_server = revert_mom = revert_moms = revert_scheduler = Absent("PTL's reverting within a test")

    @pytest.fixture(autouse=True)
    def _with_a_server(self, pbs_server: PbsServer) -> Iterator[None]:
        backend = pbs_server._backend
        if isinstance(backend, StandIn):
            backend.takes_sleeps = True
        number = getattr(getattr(self, self._testMethodName), "_num_moms", self._num_moms)
        pbs_server.use_moms(number)
        for name in backend.hostnames[number:]:
            pbs_server.manager("set", "node", {"state": "offline"}, name)
        session = Session(backend)
        self.conf = dict(self.conf)
        self.moms = Daemons({name: MoM(session, name) for name in backend.hostnames[:number]})
        self.mom = self.moms[backend.hostname]
        self.server = Server(session, self.moms)
        self.servers = Daemons({backend.hostname: self.server})
        self.scheduler = Scheduler(session)
        self.scheds = Daemons({"default": self.scheduler})
        with session.entered():
            yield

    def skip_test(self, reason: str = "") -> None:
        self.skipTest(reason)


class TestFunctional(PBSTestSuite):
    """The class from which PTL's functional tests derive."""


def unchanged(test: T) -> T:
    """Return the test as it is. This stands for PTL's decorators that skip a test on other platforms than Linux."""
    return test


def ignored(*_: object, **__: object) -> Callable[[T], T]:
    """Make a decorator that does nothing, in place of PTL's `tags` and `timeout`.

    pytest has its own ways to choose tests and to limit their time.
    """
    return unchanged


def skip(reason: str = "Skipped test execution") -> Any:
    return unittest.skip(reason)


def checkModule(modname: str) -> Any:
    """Make a decorator that skips a test unless this module is installed."""
    return unittest.skipUnless(importlib.util.find_spec(modname), f"needs the module {modname}")


def requirements(**needs: Any) -> Any:
    """Make a decorator that notes how many MoMs a test needs, and skips it if we lack anything else."""
    unmet = [name for name, value in needs.items() if value > _AT_MOST.get(name, value) or (value and name in _NEVER)]

    def decorate(test: Any) -> Any:
        if "num_moms" in needs:
            test._num_moms = needs["num_moms"]
        return unittest.skipIf(bool(unmet), "needs " + ", ".join(f"{name}={needs[name]}" for name in unmet))(test)

    return decorate


def parameters(**defaults: object) -> Callable[[Any], Any]:
    """Make a decorator that gives a test parameters, as PTL's `testparams` does.

    The test finds each in `conf`, after the name of its class and a dot.
    """

    def decorate(test: Any) -> Any:
        suite = test.__qualname__.split(".")[0]
        PBSTestSuite.conf.update({f"{suite}.{name}": value for name, value in defaults.items()})
        return test

    return decorate


parameters.__test__ = False  # type: ignore[attr-defined]


def generate_hook_body_from_func(hook_func: Callable[..., object], *args: object) -> str:
    """Return a hook script that has the function's source, and then a call of it with these arguments."""
    source = textwrap.dedent(inspect.getsource(hook_func))
    return f"{source}\n{hook_func.__name__}(*{args!r})\n"
