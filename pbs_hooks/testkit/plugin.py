"""The pytest plugin: the `pbs_server` fixture, the marker `pbs_live`, and `--pbs-live`, `--pbs-rsh` and `--ptl`."""

import functools
import tempfile
from pathlib import Path
from typing import Any, Iterator, List

import pytest

from .client import PbsServer
from .live import Unfit, live_server
from .ptl.plugin import PtlPlugin
from .standin import stand_in


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--pbs-live", action="store_true", help="run pbs_server tests on this host's PBS server, as root")
    parser.addoption("--pbs-rsh", default="ssh", help="the remote shell that reaches the other MoMs' hosts as root")
    parser.addoption("--ptl", action="store_true", help="run tests that were written for PTL, as they are")


def pytest_configure(config: Any) -> None:
    if config.getoption("--pbs-live") and getattr(config.option, "numprocesses", None):
        raise pytest.UsageError("--pbs-live has one server, so its tests must run one at a time. Leave out -n.")
    if config.getoption("--ptl"):
        config.pluginmanager.register(PtlPlugin(config))
    config.addinivalue_line("markers", "pbs_live: needs a real PBS server, so it is skipped without --pbs-live")


def pytest_collection_modifyitems(config: Any, items: List[Any]) -> None:
    for item in items:
        if item.get_closest_marker("pbs_live") and not config.getoption("--pbs-live"):
            item.add_marker(pytest.mark.skip(reason="needs a real PBS test server: give --pbs-live"))


@pytest.fixture
def pbs_server(request: Any) -> Iterator[PbsServer]:
    """Give the test a server with the queue `workq`, one vnode and no jobs."""
    live = functools.partial(live_server, remote_shell=request.config.getoption("--pbs-rsh"))
    backend = live if request.config.getoption("--pbs-live") else stand_in
    with tempfile.TemporaryDirectory(prefix="pbs-test-") as folder:
        try:
            with backend(Path(folder)) as server:
                yield PbsServer(server)
        except Unfit as reason:
            pytest.exit(f"--pbs-live: {reason}", 2)
