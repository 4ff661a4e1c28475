import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pbs_hooks.cli import main
from pbs_hooks.clusters import cluster_of
from pbs_hooks.example import example_nodes, example_settings
from pbs_hooks.testkit.fixture import stand_in  # noqa: F401

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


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
def bare(stand_in):  # noqa: F811
    """A small cluster without nodefilter. The scheduler checks `model`, and not `switch`."""
    stand_in.qmgr(
        """create resource model type=string,flag=h
        create resource switch type=string,flag=h
        create resource bigmem type=boolean,flag=h
        create resource ngpus type=long,flag=hn"""
    )
    stand_in.sched_config.write_text('# A comment\nresources: "ncpus, mem, arch, host, vnode, model, ngpus"\n')
    for model, ncpus, mem in (("san", 16, "32gb"), ("has", 24, "128gb"), ("bro", 28, "128gb")):
        for number in (1, 2, 3):
            stand_in.add_vnode(f"{model}{number}", model=model, ncpus=ncpus, mem=mem, switch=f"sw{number}")
    stand_in.vnodes["has3"].update(mem="512gb", bigmem="True")
    for socket in (0, 1):
        stand_in.add_vnode(f"gpu1[{socket}]", host="gpu1", model="rom", ncpus=32, mem="256gb", ngpus=2)
    return stand_in


@pytest.fixture
def install(bare, cli, tmp_path):
    """Installs or upgrades, with the keyword arguments as the config."""

    def run(**config):
        (tmp_path / "site.json").write_text(json.dumps(config))
        assert cli("install", "--config", tmp_path / "site.json")[::2] == (0, "")
        return bare

    return run


@pytest.fixture
def server(install):
    return install()
