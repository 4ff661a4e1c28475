import shutil
import tempfile
from pathlib import Path

import pytest

from pbs_hooks.cli import main
from pbs_hooks.testkit import PbsServer
from pbs_hooks.testkit.live import live_server
from tests.site import SMALL, Site


@pytest.fixture
def three_moms(empty):
    """The small cluster without nodefilter, with its hosts dealt out to three MoMs."""
    empty.server.use_moms(3)
    empty.add(SMALL)
    return empty


@pytest.fixture(scope="module")
def modules_live_site(pytestconfig):
    """Its second MoM has another $tmpdir than the rest."""
    with tempfile.TemporaryDirectory() as folder, live_server(
        Path(folder), pytestconfig.getoption("--pbs-rsh")
    ) as live:
        site = Site(PbsServer(live), lambda *words: (main(list(map(str, words))), "", ""), is_live=True)
        site.server.use_moms(3)
        site.add(SMALL)
        live.reload_mom({"$tmpdir": "/tmp"}, site.server.hostnames[1])
        yield site.install(environment={})


@pytest.fixture
def lasting_site(request):
    """Three MoMs with nodefilter, for a module whose tests change only jobs and files.

    Setting up a real server takes ten times as long as such a test, so there they share one.
    """
    if not request.config.getoption("--pbs-live"):
        yield request.getfixturevalue("three_moms").install(environment={})
        return
    site = request.getfixturevalue("modules_live_site")
    before = set(site.server.workdir.iterdir())
    yield site
    site.server._backend.clear()
    site.scheduling(True)
    for path in set(site.server.workdir.iterdir()) - before:
        if path.is_dir():
            shutil.rmtree(str(path))
        elif path.is_file():
            path.unlink()
