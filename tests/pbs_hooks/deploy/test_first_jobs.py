"""The README's three examples, on the vnodes of --example, after either kind of install."""

import re

import pytest

from pbs_hooks.cli.example import example_nodes, example_settings
from pbs_hooks.testkit import MGR_CMD_CREATE, RSC
from tests.conftest import ROOT
from tests.pbs_hooks.deploy.test_install import applied


def install_by_hand(site, folder):
    """As the top of install.qmgr says. Nobody sends the scheduler a signal."""
    assert site.cli("bundle", "--output", folder)[0] == 0
    site.sched_config.write_text(re.sub(r'(?m)^resources: "', 'resources: "nf_set, ', site.sched_config.read_text()))
    if site.is_live:
        site.run(f"cd {folder} && qmgr -a < install.qmgr", "root")
    else:
        applied(site, folder / "install.qmgr")
    site.period()


@pytest.mark.parametrize("by_hand", [False, True], ids=["install", "by hand"])
def test_the_readmes_examples_start(empty, cli, tmp_path, by_hand):
    site, server = empty, empty.server
    for name, definition in example_settings().resources.items():
        if not server.status(RSC, id=name):
            server.manager(MGR_CMD_CREATE, RSC, definition, name)
    server.add_vnodes({name: {k: v for k, v in own.items() if k != "state"} for name, own in example_nodes().items()})
    if by_hand:
        install_by_hand(site, tmp_path)
    else:
        assert cli("install")[::2] == (0, "")

    started = []
    for line in re.findall(r"(?m)^qsub .*", (ROOT / "README.md").read_text())[:3]:
        job = site.run(line)
        started.append((site.vnodes(job), sum(site.ranks(job).values())))
        server.delete(job, wait=True)
    (either, _), ((head, *same), _), (others, ranks) = started
    assert (len(set(either)), {vnode[:3] for vnode in either}) == (320, {"has", "bro"})
    assert head in ("has001", "has002", "bro001", "bro002")
    assert (len(same), len({vnode[:3] for vnode in same})) == (100, 1)
    assert ranks == 1600 and {"san001", "san002", "san003", "san004"}.isdisjoint(others)
    assert cli("doctor")[0] == 0
