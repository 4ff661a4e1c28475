"""What `doctor` finds out about the site's hooks, the period and real jobs."""

import pytest

from pbs_hooks.server.sched_config import without_resource
from pbs_hooks.testkit import JOB, MATCH_RE, TEST_USER

ONLY_LISTED = """
import pbs
for chunk in str(pbs.event().job.Resource_List["select"]).split("+"):
    for key in [field.split("=")[0] for field in chunk.split(":")[1:]]:
        if key not in {allowed!r}:
            pbs.event().reject(key + " is not allowed")
"""
NEEDS_AN_ACCOUNT = """
import pbs
if not pbs.event().job.Account_Name:
    pbs.event().reject("give an account")
"""
OURS = ["nf_set"]


def said(cli, *arguments):
    status, out, _ = cli("doctor", *arguments)
    return status, " ".join(out.split())


def site_hook(site, body):
    site.server.create_import_hook("own", {"event": "queuejob", "order": 2}, body)


def test_a_hook_that_allows_only_listed_resources_is_found_out(site, cli):
    site_hook(site, ONLY_LISTED.format(allowed=["ncpus", *OURS[:-1]]))
    status, out = said(cli)
    assert status == 1
    assert "FAULT site hooks one refuses a job with our resources: nf_set is not allowed Have it allow nf_set " in out
    site_hook(site, ONLY_LISTED.format(allowed=["ncpus", *OURS]))
    assert (cli("doctor")[0], site.server.status(JOB)) == (0, [])


def test_a_hook_that_refuses_any_bare_job_is_no_fault_and_options_get_past_it(site, cli):
    site_hook(site, NEEDS_AN_ACCOUNT)
    assert "ok site hooks not checked, as they refuse a plain job too (give an account)." in said(cli)[1]
    assert (
        "FAULT probe a plain job was refused: qsub failed: qsub: give an account" in said(cli, "--probe", TEST_USER)[1]
    )
    status, out = said(cli, "--probe", TEST_USER, "--", "-A", "physics")
    assert status == 0 and "ok site hooks they let our resources through" in out


def test_the_probe_starts_two_jobs_of_the_user_and_deletes_them(site, cli):
    site.qmgr("set server job_history_enable = true")
    status, out = said(cli, "--probe", TEST_USER)
    assert status == 0 and "ok probe a plain job started on san1 ok probe a job with vnode!=" in out
    site.server.expect(JOB, {"job_state": "F", "euser": TEST_USER})
    assert len(site.server.status(JOB)) == 2


def test_the_probe_reports_a_filtered_job_that_does_not_start(site, cli, monkeypatch):
    monkeypatch.setattr("pbs_hooks.deploy.trials._SECONDS_TO_START", 5)
    site.qmgr("set hook nodefilter_writer1 enabled = false", "set hook nodefilter_writer2 enabled = false")
    assert "did not start within 5 s." in said(cli, "--probe", TEST_USER)[1].partition("FAULT probe a job with")[2]
    site.until(lambda: site.server.status(JOB), [])


@pytest.mark.parametrize(
    "name, order, enabled, cure",
    [
        ("own_cgroups", 100, True, None),
        ("own_cgroups", 300, False, None),
        ("health", 300, True, None),
        ("own_cgroups", 200, True, "nodefilter_begin order = 201"),
        ("own_cgroups", 1000, True, "own_cgroups order = 100"),
    ],
)
def test_a_cgroups_hook_must_run_before_ours_on_the_execution_hosts(bare, cli, name, order, enabled, cure):
    site = bare.install(environment={"enabled": True})
    site.server.create_import_hook(name, {"event": "execjob_begin", "order": order, "enabled": enabled}, "import pbs\n")
    if cure:
        problem = "own_cgroups may run after nodefilter_begin, which would then miss the job's cpuset and GPUs."
        assert f"FAULT order {problem} Run: qmgr -c 'set hook {cure}'" in said(cli)[1]
        site.qmgr(f"set hook {cure}")
    assert "ok order" in said(cli)[1]


def test_a_period_that_fails_is_reported(site, cli):
    site.inject("nodefilter_periodic", "pbs_hooks.period.period", "Period.run", "lambda *given: 1 / 0")
    site.server.log_match("the periodic hook has failed")
    assert "FAULT periodic hook its last pass has failed: an internal error: ZeroDivisionError" in said(cli)[1]


def test_the_line_that_release_0_1_0_made_of_one_in_single_quotes_is_reported(site, cli):
    site.sched_config.write_text("""resources: "'ncpus,, nf_set" mem, host'\n""")
    assert "FAULT schedulers default cannot read this line of" in said(cli)[1]


def test_a_job_that_the_guard_keeps_refusing_is_reported(site, cli):
    site.sched_config.write_text(without_resource(site.sched_config.read_text(), "nf_set"))
    site.qmgr("set sched default log_events = 767")
    site.period()
    job = site.qsub("-l node_filter=host==b*3")
    site.wait(job, job_state="W", **{"Resource_List.nf_request": (MATCH_RE, "refusals=[3-6]")})
    assert f"FAULT jobs {job}: its start is refused again and again." in said(cli)[1]


@pytest.mark.pbs_live
def test_the_probe_finds_runuser_off_the_path_and_blames_no_busy_cluster_for_an_unknown_user(site, cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nowhere")
        assert "ok probe a plain job started" in said(cli, "--probe", TEST_USER)[1]
    status, out = said(cli, "--probe", "nobody_here")
    assert status == 1 and "It needs runuser, and an account for nobody_here on this host." in out and "busy" not in out
