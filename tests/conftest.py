import gc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pbs_hooks.cli import main
from pbs_hooks.cli.example import example_nodes, example_settings
from pbs_hooks.server.clusters import cluster_of
from tests.site import SMALL, Site

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# At the default of 700, collecting takes a tenth of the suite's time.
gc.set_threshold(200_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"pbs_server", "lasting_site"} & set(item.fixturenames):
            item.add_marker("server")


@pytest.fixture(scope="session")
def example():
    return cluster_of(example_nodes(), example_settings())


@pytest.fixture
def cli(capsys):
    """Runs the command, and gives its exit status, output and error output."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return (status, *capsys.readouterr())

    return run


@pytest.fixture
def empty(pbs_server, cli, pytestconfig, monkeypatch):
    """The site's resources, with no vnodes and no nodefilter."""
    # The installer waits for the periodic hooks, which the stand-in runs only while its clock moves.
    monkeypatch.setattr("pbs_hooks.deploy.steps.pause", lambda: pbs_server.sleep(0.25))
    return Site(pbs_server, cli, pytestconfig.getoption("--pbs-live"))


@pytest.fixture
def bare(empty):
    """A small cluster without nodefilter."""
    empty.add(SMALL)
    return empty


@pytest.fixture
def site(bare):
    return bare.install()
