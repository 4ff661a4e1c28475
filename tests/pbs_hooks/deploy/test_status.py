"""`status`, and the trail in the server's log."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pbs_hooks.testkit import JOB, TEST_USER


def status(site):
    code, out, _ = site.cli("status", "--json")
    assert code == 0
    return json.loads(out)


def metrics(site):
    families = text_string_to_metric_families(site.cli("status", "--prometheus")[1])
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_status_has_each_tag_with_its_jobs_and_who_waits(bare):
    site = bare.install(limits={"sets_per_user": 1})
    site.fill("bro1", "bro2", "bro3")
    likely = site.qsub("-l select=1:ncpus=28:model=bro:node_filter=ncpus.ge.24")
    tagged = site.qsub("-l select=1:ncpus=28:node_filter=host==bro[2-3].and.switch==sw2")
    waiting = site.qsub("-l select=1:ncpus=28:node_filter=host==bro[2-3].and.switch==sw3")
    site.period(2)
    found = status(site)
    assert [each["users"] for each in found["kinds"] + found["ahead"] if likely in each["jobs"]] == [[TEST_USER]]
    assert [(each["vnodes"], each["jobs"]) for each in found["sets"]] == [(1, [tagged])]
    assert ("model=san", 3) in [(each["meaning"], each["vnodes"]) for each in found["kinds"]]
    assert [(each["job"], each["cause"]) for each in found["waiting"]] == [(waiting, "limit")]
    assert (found["period"]["problems"], found["vnodes"], found["jobs"]) == ([], site.size, 3)
    wanted = {("nodefilter_sets",): 1, ("nodefilter_waiting_jobs", "limit"): 1}
    wanted["nodefilter_guard_refusals_total",] = 0
    assert metrics(site).items() >= wanted.items()
    assert f"{waiting}  {TEST_USER}  it gets a tag when earlier jobs have started" in site.cli("status")[1]


def test_a_refusal_by_the_guard_is_counted_and_logged(site):
    site.scheduling(False)
    job = site.qsub("-l select=1:node_filter=model==bro")
    site.refused(f"qrun -H '(san1:ncpus=1)' {job}", "root")
    reason = "san1 does not match the filter of chunk 1 (model==bro)."
    assert [(each["job"], each["reason"]) for each in status(site)["refusals"]["latest"]] == [(job, reason)]
    assert metrics(site)["nodefilter_guard_refusals_total",] == 1
    assert f"its start was refused: {reason}" in site.trail(job)


def test_status_says_when_the_period_is_overdue(site):
    site.period()
    site.periodic(False)
    (site.state / "last_period").write_text("[1000, 0.1]")
    assert status(site)["period"]["problems"] == ["the periodic hook is late: a pass is due every 1 s."]


def test_a_job_that_cannot_be_read_keeps_no_command_from_the_others(site, cli):
    site.periodic(False)
    sound = site.qsub("-h -l node_filter=bigmem")
    body = "import pbs; pbs.event().job.Resource_List['nf_request'] = 'v=99&rule=x'"
    site.server.create_import_hook("later", {"event": "queuejob", "order": 2}, body)
    damaged = site.qsub("-a 204001020900 -l node_filter=bigmem")
    reason = "the job's stored request is damaged, or from a later release of nodefilter."
    assert status(site)["waiting"] == [{"job": damaged, "user": TEST_USER, "cause": "problem", "reason": reason}]
    code, out, _ = cli("why", damaged, sound)
    assert code == 1
    assert out.startswith(f"{damaged} is in state W.\nT{reason[1:]}\n\n{sound} is in state H.\n")
    assert f"FAULT  jobs           {damaged}: {reason}" in cli("doctor")[1]
    assert cli("uninstall", "--force")[0] == 0


def test_status_needs_an_installation(bare, cli):
    assert cli("status") == (
        2,
        "",
        "nodefilter: nodefilter is not installed here, or by another release. Run: nodefilter doctor\n",
    )


def test_a_job_that_starts_at_once_is_logged_once(site):
    job = site.qsub("-l select=1:node_filter=model==bro")
    site.vnodes(job)
    site.period()
    assert site.trail(job) == ["compiled select=1:node_filter=model==bro to select=1:model=bro"]


def test_the_trail_tells_of_a_move_and_its_reason(site):
    site.fill("bro1", "bro2", "bro3")
    job = site.qsub("-l select=3:ncpus=24:node_filter=model==bro.else.model==has")
    site.vnodes(job)
    site.period()
    assert sorted(site.trail(job)) == [
        "compiled select=3:ncpus=24:node_filter=model==bro.else.model==has to select=3:ncpus=24:model=bro",
        "it may start, with alternative 2 of chunk 1",
        "moved to select=3:ncpus=24:model=has (alternative 2 of chunk 1), as another choice can start now",
    ]


@pytest.mark.pbs_live
def test_tracejob(site):
    job = site.run(
        """qsub -l 'select=2:node_filter="model==pbs.same and ncpus==28"+1:nfilter=model==pbs.same' -- /bin/true"""
    )
    site.until(lambda: site.server.status(JOB), [])
    assert "nodefilter: it may start, with model=bro" in site.run(f"tracejob -w 500 {job}", "root")
