import contextlib
import json
import os
import re
from unittest import mock

import pytest

from nodefilter import Error
from pbs_hooks.deploy.install import installed_config
from pbs_hooks.deploy.steps import check_version, require_recent_pbs
from pbs_hooks.names import HOOKS, WRITER_HOOKS
from pbs_hooks.period.lock import await_period, turn
from pbs_hooks.server.commands import Commands
from pbs_hooks.testkit import HOOK, RSC
from pbs_hooks.testkit.restore import Settings
from tests.conftest import ROOT


def everything():
    return Settings.read(Commands.of_this_host())


def our_hooks(site):
    return [each for each in site.server.status(HOOK) if each["id"].startswith("nodefilter")]


def test_a_dry_run_lists_the_steps_and_changes_nothing(bare, cli):
    before = everything()
    status, out, _ = cli("install", "--dry-run")
    assert (status, everything(), bare.state.exists()) == (0, before, False)
    assert "qmgr: create resource nf_set type=string_array,flag=hr\n" in out
    assert f"add nf_set to the resources: line of {bare.sched_config}\n" in out


def test_installing_twice_equals_installing_once(site, cli):
    before = everything()
    assert (cli("install")[0], everything().files) == (0, before.files)
    assert everything().objects == before.objects


def test_an_upgrade_keeps_the_config_and_the_queued_jobs(bare, cli):
    site = bare.install(aliases={"new": "ncpus==28"}, period=2)
    job = site.qsub("-h -l node_filter=new")
    assert (cli("install")[0], cli("uninstall")[0]) == (0, 1)
    site.server.rlsjob(job)
    assert site.models(job) == site.models(site.qsub("-l node_filter=new")) == {"bro"}
    assert installed_config(Commands.of_this_host()).period == 2


def test_uninstall_undoes_it(bare, cli):
    before = everything()
    job = bare.install().qsub("-l node_filter=ncpus==28")
    bare.vnodes(job)
    bare.server.delete(job, wait=True)
    assert (cli("uninstall")[0], everything(), bare.state.exists()) == (0, before, False)
    assert cli("uninstall")[0] == 0


@contextlib.contextmanager
def a_period_under_way(site):
    """As a child that PBS has left running."""
    site.periodic(False)
    await_period(site.server.home, lambda: site.server.sleep(0.25))
    with turn(site.server.home, mock.Mock(is_over=lambda: False)) as may_run:
        assert may_run
        yield


def test_uninstall_waits_for_a_period_that_is_under_way(site, cli, monkeypatch):
    period = contextlib.ExitStack()
    period.enter_context(a_period_under_way(site))
    pauses = []

    def pause():
        if not our_hooks(site):
            pauses.append(site.state.exists())
            period.close()

    monkeypatch.setattr("pbs_hooks.deploy.steps.pause", pause)
    assert (cli("uninstall")[0], pauses, site.state.exists()) == (0, [True], False)
    site.server.sleep(3)
    assert not site.state.exists()


def test_no_period_runs_beside_one_that_an_upgrade_has_left_running(site):
    with a_period_under_way(site):
        site.install()
        job = site.qsub("-l node_filter=host==b*1")
        site.server.sleep(4)
        assert not any(site.tags().values())
    assert site.models(job) == {"bro"}


def test_uninstall_first_says_which_jobs_depend_on_us(site, cli):
    site.scheduling(False)
    plain, job = site.qsub(""), site.qsub("-l node_filter=bigmem")
    before = everything()
    assert cli("uninstall") == (
        1,
        f"Depending on nodefilter: 1 job.\n  {job} (Q)\n"
        "Nothing was changed. Let them end, or give --force to hold them and go on.\n",
        "",
    )
    assert everything() == before
    assert cli("uninstall", "--force")[0] == 0
    assert (site.job(plain)["job_state"], site.job(job)["job_state"], our_hooks(site)) == ("Q", "H", [])
    assert site.server.status(RSC, id="node_filter")[0]["flag"] == "r"
    assert (cli("install")[0], site.server.status(RSC, id="node_filter")[0].get("flag")) == (0, None)


def test_a_resource_of_the_sites_own_stops_the_install(bare, cli):
    bare.qmgr("create resource nfilter type=long")
    before = everything()
    error = "nodefilter: the server has a resource 'nfilter' of its own, and nodefilter needs that name.\n"
    assert (cli("install"), everything()) == ((2, "", error), before)


def test_aliases_are_checked_against_the_server_before_import(bare, cli):
    for aliases, problem in (({"new": "modle==bro"}, "unknown resource"), ({"bigmem": "mem>1tb"}, "has that name")):
        status, _, error = cli("install", "--config", bare.write("site.json", json.dumps({"aliases": aliases})))
        assert (status, our_hooks(bare), problem in error) == (2, [], True)


def applied(site, script):
    """As `qmgr < script` in the script's folder."""
    lines = [line for line in script.read_text().splitlines() if line and line[0] != "#"]
    site.qmgr(*(line.replace(" default ", f" default {script.parent}{os.sep}") for line in lines))


def test_the_bundle_can_be_applied_by_hand(bare, cli, tmp_path):
    assert cli("bundle", "--output", tmp_path, "--config", bare.write("site.json", '{"period": 1}'))[0] == 0
    applied(bare, tmp_path / "install.qmgr")
    bare.server.add_sched_resource("nf_set")
    bare.server.sleep(4)
    assert bare.models(bare.qsub("-l node_filter=ncpus==28")) == {"bro"}


@pytest.mark.parametrize("path", sorted((ROOT / "hook_configs").glob("*.qmgr")), ids=lambda path: path.stem)
def test_an_example_config_installs_either_way(bare, cli, path):
    site, config = bare.install(environment={}), path.with_suffix(".json")
    applied(site, path)
    folder = site.server.home / "server_priv" / "hooks"
    assert {(folder / f"{name}.CF").read_text() for name in HOOKS if name not in WRITER_HOOKS} == {config.read_text()}
    by_hand = site.server.status(HOOK)
    assert (cli("install", "--config", config)[0], site.server.status(HOOK)) == (0, by_hand)


@pytest.mark.parametrize("line", ["resources: 'ncpus, mem, host, vnode, model'", ""], ids=["single quotes", "none"])
def test_other_forms_of_the_resources_line(bare, cli, line):
    bare.sched_config.write_text(re.sub(r"(?m)^resources:.*", line, bare.sched_config.read_text()))
    before = bare.sched_config.read_text()
    site = bare.install()
    assert site.vnodes(site.qsub("-l select=1:ncpus=28:node_filter=host==b*3")) == ["bro3"]
    assert site.models(site.qsub("-l select=1:model=has")) == {"has"}
    assert cli("doctor")[0] == cli("uninstall", "--force")[0] == 0
    assert site.sched_config.read_text() == before


@pytest.mark.pbs_live
def test_a_scheduler_that_has_never_been_started_stops_no_install(bare, cli):
    bare.qmgr("create sched unstarted")
    status, out, _ = cli("install")
    assert status == 0 and "skip the scheduler 'unstarted'" in out
    assert "unstarted has no " in cli("doctor")[1]


@pytest.mark.parametrize("installed", [False, True], ids=["first install", "upgrade"])
def test_an_install_that_fails_half_way_leaves_the_site_as_it_was(bare, cli, monkeypatch, installed):
    if installed:
        bare.install(retire_after=77)
    before = everything()
    qmgr = Commands.qmgr

    def failing(self, lines):
        if lines and lines[0].endswith("nodefilter_queuejob.py"):
            raise Error("qmgr failed: the disk is full")
        return qmgr(self, lines)

    monkeypatch.setattr(Commands, "qmgr", failing)
    status, _, error = cli(
        "install", "--config", bare.write("other.json", '{"period": 1, "report": {"enabled": true}}')
    )
    assert (status, error) == (2, "nodefilter: qmgr failed: the disk is full\nThe steps so far have been undone.\n")
    bare.until(everything, before)
    assert bare.state.exists() == installed


def test_no_job_slips_in_while_nodefilter_is_removed(site, cli, monkeypatch):
    site.write("job.sh", "#!/bin/sh\nsleep 999\n")
    run = Commands.run
    accepted = []

    def with_submissions(self, name, *arguments, **more):
        if name == "qhold" or "hook" in str(arguments) or "filter" in str(arguments) or "sched" in str(arguments):
            for options in ("-l select=1:node_filter=host==b*3", "-l node_filter=host==b*3"):
                if len(accepted) < 12 or name != "qhold":
                    accepted.extend(site.server.shell(f"qsub {options} job.sh").stdout.split())
        return run(self, name, *arguments, **more)

    monkeypatch.setattr(Commands, "run", with_submissions)
    assert cli("uninstall", "--force")[0] == 0
    monkeypatch.setattr(Commands, "run", run)
    site.server.sleep(2)
    places = {site.job(job).get("exec_vnode", site.job(job)["job_state"]) for job in accepted}
    assert accepted and places <= {"H", "(bro3:ncpus=1)"}


def test_an_old_release_of_pbs_is_refused():
    for version in ("22.05.11", "23.06.06", "2022.1.3.2023", "2024.1.0", ""):
        check_version(version)
    for version in ("19.1.3", "20.0.1", "2021.1.3"):
        with pytest.raises(Error, match=f"this is PBS {version}. nodefilter needs OpenPBS 22.05 or PBS Pro 2022.1"):
            check_version(version)


def test_22_05_is_told_from_20_0_0_although_it_gives_that_version(tmp_path):
    commands = mock.Mock(exec_folder=tmp_path, qmgr=lambda _: "Server pbs\n    pbs_version = 20.0.0\n")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "pbs_python").write_bytes(b"resvsub\0modifyresv\0")
    require_recent_pbs(commands)
    (tmp_path / "bin" / "pbs_python").write_bytes(b"resvsub\0")
    with pytest.raises(Error, match="this is PBS 20.0.0. nodefilter needs"):
        require_recent_pbs(commands)
