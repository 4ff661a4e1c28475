import copy
import json

import pytest

from pbs_hooks.sched_config import checked_resources, with_resource, without_resource
from tests.conftest import ROOT


def everything(server):
    files = {str(path): path.read_bytes() for path in server.home.rglob("*") if path.is_file()}
    return copy.deepcopy((server.resources, server.hooks, server.vnodes, files))


def test_a_dry_run_lists_the_steps_and_changes_nothing(bare, cli):
    before = everything(bare)
    status, out, _ = cli("install", "--dry-run")
    assert (status, everything(bare)) == (0, before)
    assert "qmgr: create resource nf_set type=string_array,flag=hr\n" in out
    assert f"add nf_set to the resources: line of {bare.sched_config}\n" in out


def test_installing_twice_equals_installing_once(server, cli):
    before = everything(server)
    assert (cli("install")[0], everything(server)) == (0, before)


def test_an_upgrade_keeps_the_config_and_the_queued_jobs(install, cli):
    server = install(aliases={"new": "ncpus==28"}, period=7)
    job = server.qsub("-l node_filter=new")
    assert cli("install")[0] == 0
    server.period()
    server.cycle()
    assert job.vnodes == ["bro1"]
    assert (server.qsub("-l node_filter=new").state, server.hooks["nodefilter_periodic"]["freq"]) == ("Q", "7")


def test_uninstall_undoes_it(bare, cli):
    before = everything(bare)
    cli("install")
    bare.qsub("-l node_filter=ncpus==28")
    bare.period()
    bare.jobs.clear()
    assert (cli("uninstall")[0], everything(bare)) == (0, before)
    assert cli("uninstall")[0] == 0


def test_uninstall_first_says_which_jobs_depend_on_us(server, cli):
    plain, job = server.qsub(""), server.qsub("-l node_filter=bigmem")
    before = everything(server)
    assert cli("uninstall") == (
        1,
        f"Depending on nodefilter: 1 job.\n  {job.id} (Q)\n"
        "Nothing was changed. Let them end, or give --force to hold them and go on.\n",
        "",
    )
    assert everything(server) == before
    assert cli("uninstall", "--force")[0] == 0
    assert (plain.state, job.state, server.hooks) == ("Q", "H", {})
    assert server.resources["node_filter"]["flag"] == "r"
    assert (cli("install")[0], server.resources["node_filter"]) == (0, {"type": "string"})


def test_a_resource_of_the_sites_own_stops_the_install(bare, cli):
    bare.qmgr("create resource nfilter type=long")
    before = everything(bare)
    error = "nodefilter: the server has a resource 'nfilter' of its own, and nodefilter needs that name.\n"
    assert (cli("install"), everything(bare)) == ((2, "", error), before)


@pytest.mark.parametrize(
    "aliases, problem",
    [({"new": "modle==bro"}, "unknown resource 'modle'"), ({"bigmem": "mem>1tb"}, "a resource has that name")],
)
def test_aliases_are_checked_against_the_server_before_import(bare, cli, tmp_path, aliases, problem):
    (tmp_path / "site.json").write_text(json.dumps({"aliases": aliases}))
    status, _, error = cli("install", "--config", tmp_path / "site.json")
    assert (status, bare.hooks) == (2, {})
    assert problem in error


def test_the_bundle_can_be_applied_by_hand(bare, cli, tmp_path, monkeypatch):
    assert cli("bundle", "--output", tmp_path / "bundle")[0] == 0
    monkeypatch.chdir(tmp_path / "bundle")
    bare.qmgr((tmp_path / "bundle" / "install.qmgr").read_text())
    bare.sched_config.write_text('resources: "ncpus, nf_set"\n')
    bare.period()
    job = bare.qsub("-l node_filter=ncpus==28")
    bare.period()
    bare.cycle()
    assert job.vnodes == ["bro1"]


@pytest.mark.parametrize("path", sorted((ROOT / "hook_configs").glob("*.qmgr")), ids=lambda path: path.stem)
def test_an_example_config_installs_either_way(server, cli, path, monkeypatch):
    config = path.with_suffix(".json")
    monkeypatch.chdir(path.parent)
    server.qmgr(path.read_text())
    assert {server.hook_file(name, ".CF").read_text() for name in server.hooks} == {config.read_text()}
    by_hand = copy.deepcopy(server.hooks)
    assert (cli("install", "--config", config)[0], server.hooks) == (0, by_hand)


@pytest.mark.parametrize(
    "before, after",
    [
        (
            '#resources: "x"\r\nresources: "ncpus, mem"\t# why\r\n',
            '#resources: "x"\r\nresources: "ncpus, mem, nf_set"\t# why\r\n',
        ),
        (
            'mom_resources: "a"\n resources :"ncpus, \\\n  mem"\n',
            'mom_resources: "a"\n resources :"ncpus, \\\n  mem, nf_set"\n',
        ),
        ('resources: "ncpus,nf_set2"\nresources: "mem"', 'resources: "ncpus,nf_set2, nf_set"\nresources: "mem"'),
    ],
)
def test_only_the_resources_line_is_edited(before, after):
    assert with_resource(before, "nf_set") == with_resource(after, "nf_set") == after
    assert without_resource(after, "nf_set") == before


def test_a_resource_that_is_infinite_when_unset_is_not_relied_on():
    text = 'resources: "ncpus, mem"\nresources: model\nresource_unset_infinite: "mem"\n'
    assert checked_resources(text) == {"ncpus", "model", "host", "vnode"}
