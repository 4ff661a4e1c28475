"""The per-user cap that follows the load. The cluster has 268 cores."""

import pytest

from pbs_hooks.period.user_cap import _cores_up
from pbs_hooks.testkit import JOB, MGR_CMD_SET, SERVER, TEST_USER, TEST_USER1

ON = {"enabled": True, "floor_percent": 25, "ceiling_percent": 90}


def limits(site):
    return set(site.server.status(SERVER)[0].get("max_run_res.ncpus", "").replace(" ", "").split(",")) - {""}


def running(site, user):
    jobs = (each for each in site.server.status(JOB) if each["job_state"] == "R" and each["euser"] == user)
    return [each["id"] for each in jobs]


def test_one_user_fills_the_cluster_and_a_second_gets_the_cores_that_come_free(bare):
    site = bare.install(user_cap=ON)
    site.until(lambda: limits(site), {"[u:PBS_GENERIC=241]"})
    site.qsub("-J 1-99 -l select=1:ncpus=8")
    site.until(lambda: len(running(site, TEST_USER)), 30)
    for _ in range(20):
        site.qsub("-l select=1:ncpus=8", TEST_USER1)
    site.until(lambda: limits(site), {"[u:PBS_GENERIC=134]"})
    assert site.server.log_match("to 134 of 268 cores.") and len(running(site, TEST_USER)) == 30
    before = len(running(site, TEST_USER1))
    site.server.delete(running(site, TEST_USER)[:10])
    site.until(lambda: (len(running(site, TEST_USER)), len(running(site, TEST_USER1))), (20, before + 10))


@pytest.mark.parametrize("own", [{"[u:alice=4]"}, {"[u:alice=4]", "[u:PBS_GENERIC=16]"}])
def test_named_limits_stay_and_the_admins_own_comes_back(bare, own):
    bare.server.manager(MGR_CMD_SET, SERVER, {"max_run_res.ncpus": ",".join(own)})
    for switch_off in (bare.install, lambda: bare.cli("uninstall")):
        site = bare.install(user_cap=ON)
        site.until(lambda: limits(bare), {"[u:alice=4]", "[u:PBS_GENERIC=241]"})
        switch_off()
        site.until(lambda: limits(bare), own)


def test_a_value_that_the_admin_sets_meanwhile_is_the_one_that_comes_back(bare):
    site = bare.install(user_cap=ON)
    site.until(lambda: limits(site), {"[u:PBS_GENERIC=241]"})
    site.qmgr('set server max_run_res.ncpus = "[u:PBS_GENERIC=50]"')
    site.until(lambda: limits(site), {"[u:PBS_GENERIC=241]"})
    site.install().until(lambda: limits(site), {"[u:PBS_GENERIC=50]"})


def test_the_cores_of_vnodes_that_are_out_of_use_do_not_count():
    states = ("free", "job-busy", "down,offline", "maintenance", "unresolvable", "state-unknown")
    assert _cores_up({state: {"state": state, "resources_available.ncpus": "8"} for state in states}) == 16
