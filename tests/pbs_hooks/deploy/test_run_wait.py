"""A scheduler waits for a start just when it would without nodefilter."""

import pytest

from pbs_hooks.server.commands import Commands
from pbs_hooks.server.run_wait import run_wait_commands
from pbs_hooks.server.schedulers import list_schedulers
from pbs_hooks.testkit import JOB
from tests.pbs_hooks.deploy.test_doctor import said
from tests.pbs_hooks.deploy.test_install import applied, everything


def waits(name="default"):
    return list_schedulers(Commands.of_this_host())[name]["job_run_wait"]


def add_runjob_hook(site, enabled=True):
    site.server.create_import_hook("own", {"event": "runjob", "enabled": enabled}, "import pbs\n")


@pytest.mark.parametrize(
    "before, own_hook, installed",
    [
        ("runjob_hook", False, "none"),
        ("runjob_hook", True, "runjob_hook"),
        ("execjob_hook", False, "execjob_hook"),
        ("none", False, "none"),
    ],
)
def test_install_keeps_what_a_scheduler_did_and_uninstall_puts_its_setting_back(bare, cli, before, own_hook, installed):
    bare.qmgr(f"set sched default job_run_wait = {before}")
    add_runjob_hook(bare, own_hook)
    settings = everything()
    bare.install().install()
    assert (waits(), cli("doctor")[0]) == (installed, 0)
    assert (cli("uninstall")[0], everything()) == (0, settings)


def test_the_setting_comes_after_the_guards_script_and_before_it_is_on(bare, cli):
    out = cli("install", "--dry-run")[1]
    lines = ["import hook nodefilter_runjob", "job_run_wait = none", 'set hook nodefilter_runjob enabled = "true"']
    assert sorted(lines, key=out.index) == lines


def test_without_a_period_doctor_names_a_scheduler_that_only_our_guard_makes_wait_and_install_frees_it(site, cli):
    site.periodic(False)
    site.qmgr("set sched default job_run_wait = runjob_hook", "delete hook nodefilter_run_wait_default")
    assert "FAULT schedulers default waits for each start only because of our hook" in said(cli)[1]
    assert (cli("install")[0], waits(), cli("uninstall")[0], waits()) == (0, "none", 0, "runjob_hook")


def test_without_a_period_doctor_names_a_scheduler_that_does_not_wait_for_the_sites_hook(site, cli):
    site.periodic(False)
    add_runjob_hook(site)
    assert "FAULT schedulers default does not wait for the site's runjob hook" in said(cli)[1]
    assert (cli("install")[0], waits(), cli("doctor")[0]) == (0, "runjob_hook", 0)


REFUSES_ONE = """
import pbs
if str(pbs.event().job.Job_Name) == "refused" or pbs.event().job.Resource_List["ncpus"] is None:
    pbs.event().reject("not this one")
"""


@pytest.mark.core
def test_a_runjob_hook_that_the_site_adds_later_starves_no_job_and_may_go_again(bare, cli):
    before = everything()
    site = bare.install(period=600)
    site.server.create_import_hook("own", {"event": "runjob", "order": 2}, REFUSES_ONE)
    site.scheduling(False)
    refused = site.qsub("-N refused -l select=1:ncpus=16:host=san1")
    behind = site.qsub("-l select=1:ncpus=16:host=san1")
    site.scheduling(True)
    assert (site.vnodes(behind), site.job(refused)["job_state"], waits()) == (["san1"], "Q", "runjob_hook")
    site.qmgr("delete hook own")
    site.until(waits, "none")
    site.server.delete([refused, behind])
    site.until(lambda: site.server.status(JOB), [])
    assert (cli("uninstall")[0], everything()) == (0, before)


@pytest.mark.pbs_live
@pytest.mark.parametrize("options", ["-l select=1:ncpus=1", "-l select=1:node_filter=model!=san"])
def test_the_guard_gives_a_queued_job_no_default_that_was_set_after_its_submission(site, options):
    """PBS does that after any runjob hook that leaves the job's Resource_List in the event."""
    job = site.qsub(f"-h {options}")
    site.qmgr("set queue workq resources_default.walltime = 00:00:30")
    site.period()
    site.server.rlsjob(job)
    assert "Resource_List.walltime" not in site.wait(job, job_state="R")


def test_a_scheduler_that_is_reset_is_followed_on_a_server_without_jobs(site):
    site.period()
    site.qmgr("set sched default job_run_wait = runjob_hook")
    site.until(waits, "none")


def test_what_the_admin_has_set_since_stays(site, cli):
    site.qmgr("set sched default job_run_wait = execjob_hook")
    assert (cli("uninstall")[0], waits()) == (0, "execjob_hook")


def test_an_install_by_hand_does_the_same(bare, cli, tmp_path):
    before = everything()
    assert cli("bundle", "--output", tmp_path)[0] == 0
    applied(bare, tmp_path / "install.qmgr")
    assert (waits(), cli("uninstall")[0], everything()) == ("none", 0, before)


def test_the_record_of_a_deleted_scheduler_goes():
    hooks = {"nodefilter_run_wait_gone": {"enabled": "false"}}
    assert list(run_wait_commands({}, hooks, with_guard=True)) == ["delete hook nodefilter_run_wait_gone"]


@pytest.mark.pbs_live
def test_each_scheduler_has_its_own_record(bare, cli):
    bare.qmgr("create sched second", "create sched third", "set sched third job_run_wait = none")
    bare.install()
    assert [waits(name) for name in ("default", "second", "third")] == ["none", "none", "none"]
    assert cli("uninstall")[0] == 0
    assert [waits(name) for name in ("default", "second", "third")] == ["runjob_hook", "runjob_hook", "none"]
