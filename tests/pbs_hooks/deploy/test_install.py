import contextlib
import json
import os
import re
import time
from unittest import mock

import pytest

from pbs_hooks.deploy.install import installed_config
from pbs_hooks.names import HOOKS, WRITER_HOOKS
from pbs_hooks.period.lock import await_period, turn
from pbs_hooks.server.commands import Commands
from pbs_hooks.testkit import HOOK, JOB, QUEUE, RESV, RSC, Reservation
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


def test_install_shows_its_progress_and_the_qmgr_commands_only_on_request(bare, cli):
    lines = cli("install")[1].splitlines()
    assert lines.count("import the hooks and their config") == 1
    assert [line for line in lines if line.startswith("qmgr:")] == []
    assert lines[-1].startswith("nodefilter is installed.")
    assert "qmgr: import hook nodefilter_queuejob " in cli("install", "--verbose")[1]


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
        if "nodefilter_runjob" not in [each["id"] for each in our_hooks(site)]:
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
        assert site.admitted(job) == []
    assert site.models(job) == {"bro"}


def test_uninstall_first_says_which_jobs_depend_on_us(site, cli):
    site.scheduling(False)
    plain, job = site.qsub(""), site.qsub("-l node_filter=bigmem")
    before = everything()
    assert cli("uninstall") == (
        1,
        f"These have a filter. With --force:\n  job {job} (Q) gets an operator hold\nNothing was changed.\n",
        "",
    )
    assert everything() == before
    status, out, _ = cli("uninstall", "--force")
    assert status == 0 and "removed" not in out and "cannot go yet: " in out
    assert (site.job(plain)["job_state"], site.job(job)["job_state"], our_hooks(site)) == ("Q", "H", [])
    assert site.server.status(RSC, id="node_filter")[0]["flag"] == "r"
    assert (cli("install")[0], site.server.status(RSC, id="node_filter")[0].get("flag")) == (0, None)


def test_a_resource_of_the_sites_own_stops_the_install(bare, cli):
    bare.qmgr("create resource nfilter type=long")
    before = everything()
    error = "nodefilter: the server has a resource 'nfilter' of its own, and nodefilter needs that name.\n"
    assert (cli("install"), everything()) == ((2, "", error), before)
    assert (cli("uninstall")[0], everything()) == (0, before)


def test_aliases_are_checked_against_the_server_before_import(bare, cli):
    for aliases, problem in (({"new": "modle==bro"}, "unknown resource"), ({"bigmem": "mem>1tb"}, "has that name")):
        status, _, error = cli("install", "--config", bare.write("site.json", json.dumps({"aliases": aliases})))
        assert (status, our_hooks(bare), problem in error) == (2, [], True)


def lines_of(script):
    """As qmgr reads them in the script's folder."""
    lines = [line for line in script.read_text().splitlines() if line and line[0] != "#"]
    return [re.sub(r"(?<=^import )(.* default )", rf"\1{script.parent}{os.sep}", line) for line in lines]


def applied(site, script):
    site.qmgr(*lines_of(script))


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
    site.server.delete([each["id"] for each in site.server.status(JOB)], wait=True)
    assert cli("doctor")[0] == cli("uninstall")[0] == 0
    assert site.sched_config.read_text() == before


@pytest.mark.pbs_live
def test_a_scheduler_that_has_never_been_started_stops_no_install(bare, cli):
    bare.qmgr("create sched unstarted")
    status, out, _ = cli("install")
    assert status == 0 and "skip the scheduler 'unstarted'" in out
    assert "unstarted has no " in cli("doctor")[1]


def test_uninstall_unsets_a_queues_filter_and_says_so_first(site, cli):
    site.queue("new", **{"resources_default.node_filter": "model!=san"})
    job = site.qsub("-h -q new")
    status, out, _ = cli("uninstall")
    assert status == 1 and "  queue new loses its resources_default.node_filter = model!=san\n" in out
    assert cli("uninstall", "--force")[0] == 0
    assert "resources_default.node_filter" not in site.server.status(QUEUE, id="new")[0]
    assert "o" in site.job(job)["Hold_Types"]


@pytest.mark.pbs_live
def test_a_reservation_keeps_off_what_it_excluded_after_uninstall(site, cli):
    site.qmgr("set server reserve_retry_time = 2")
    site.vnodes(site.qsub("-l node_filter=host==bro[2-3]"))
    start = int(time.time()) + 600
    select = "1:ncpus=16:node_filter=host==bro[2-3]"
    attributes = {"Resource_List.select": select, "reserve_start": start, "reserve_end": start + 60}
    reservation = site.server.submit(Reservation(attrs=attributes))
    first = site.server.expect(RESV, {"reserve_state": "RESV_CONFIRMED"}, reservation)["resv_nodes"][1:5]
    site.server.delete([each["id"] for each in site.server.status(JOB)], wait=True)
    status, out, _ = cli("uninstall")
    assert status == 1 and f"  reservation {reservation} keeps to the vnodes that match it today\n" in out
    assert cli("uninstall", "--force")[0] == 0
    site.qmgr(f"set node {first} state = offline")
    (other,) = {"bro2", "bro3"} - {first}
    site.server.expect(RESV, {"resv_nodes": f"({other}:ncpus=16)"}, reservation)
    site.server.delete(reservation, wait=True)
    assert cli("uninstall")[1].endswith("nodefilter is removed.\n")
    assert "nf_set" not in site.sched_config.read_text()
