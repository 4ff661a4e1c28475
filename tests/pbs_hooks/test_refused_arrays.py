"""Whatever else fails, an array whose subjobs the guard refuses gets out of the way of plain jobs."""

import pytest

from pbs_hooks.hook import stopgap
from pbs_hooks.names import ARRAY_HOLD
from pbs_hooks.server.sched_config import without_resource
from pbs_hooks.testkit import JOB, MATCH_RE, SCHED
from tests.pbs_hooks.hook.test_faults import break_code

NO_ALTERATIONS = "import pbs; pbs.event().reject('nothing is altered here')"
# Half a minute. A scheduler that spins does so for twenty, and `benchmarks.start array` has the time that it takes.
SOON = 120


def without_a_period(site):
    site.periodic(False)
    return lambda: site.periodic(True)


def with_every_alteration_refused(site):
    site.server.create_import_hook("frozen", {"event": "modifyjob", "order": 2}, NO_ALTERATIONS)
    return lambda: (site.qmgr("delete hook frozen"), site.install())


def with_broken_code(site):
    break_code(site)
    return site.install


@pytest.mark.pbs_live
@pytest.mark.parametrize("fault", [without_a_period, with_every_alteration_refused, with_broken_code])
def test_an_array_is_held_when_the_period_cannot_make_it_wait(site, cli, fault):
    site.scheduling(False)
    array = site.qsub("-J 1-50 -l select=1:node_filter=switch!=new")
    plain = site.qsub("")
    cure = fault(site)
    site.change("san1", switch="new")
    site.scheduling(True)
    site.server.expect(JOB, {"job_state": "R"}, plain, max_attempts=SOON)
    assert site.job(array)["Hold_Types"] == ARRAY_HOLD == stopgap.HOLD
    assert f"{array}: the guard refuses its subjobs" in cli("doctor")[1]
    assert "holds the array for a minute" in cli("why", array)[1]
    cure()
    assert site.vnodes(array.replace("[]", "[1]")) != ["san1"]


@pytest.fixture
def second(site):
    """The config of a second scheduler, which serves the bro nodes through the queue `other`."""
    others = [each for each in site.server.status(SCHED) if each["id"] != "default" and "partition" in each]
    if not others:
        pytest.skip("needs a second scheduler with a partition")
    site.queue("other", partition=others[0]["partition"])
    site.qmgr(*(f"set node bro{n} partition = {others[0]['partition']}" for n in (1, 2, 3)))
    site.period()
    return others[0]


@pytest.mark.pbs_live
def test_a_second_scheduler_places_jobs_by_marks_and_tags(site, second):
    assert site.vnodes(site.qsub("-q other -l select=1:node_filter=host!=bro1.and.host!=bro2")) == ["bro3"]
    assert site.vnodes(site.qsub("-q other -l select=1:node_filter=host==*2")) == ["bro2"]
    assert site.models(site.qsub("-q other -l select=2:node_filter=model==pbs.same")) == {"bro"}


@pytest.mark.pbs_live
@pytest.mark.parametrize("periodic", [True, False], ids=["by the period", "without a period"])
def test_a_second_scheduler_does_not_spin_on_a_refused_subjob(site, second, cli, periodic):
    config = site.server.home / second["sched_priv"] / "sched_config"
    config.write_text(without_resource(config.read_text(), "nf_set"))
    site.qmgr(f"set sched {second['id']} log_events = 767", f"set sched {second['id']} scheduling = false")
    array = site.qsub("-q other -J 1-50 -l select=1:ncpus=16:node_filter=host==b*3")
    plain = site.qsub("-q other")
    site.period()
    site.periodic(periodic)
    site.qmgr(f"set sched {second['id']} scheduling = true")
    site.server.expect(JOB, {"job_state": "R"}, plain, max_attempts=SOON)
    site.wait(array, job_state=(MATCH_RE, "[WH]"))
    assert f"{second['id']} ignores filters" in cli("doctor")[1]


@pytest.mark.pbs_live
@pytest.mark.parametrize("options", ["", "-J 1-3"], ids=["job", "array"])
def test_a_refusal_for_a_second_scheduler_does_not_stop_the_default_one(site, second, options):
    job = site.qsub(f"-h -q other {options} -l select=1:node_filter=switch!=new")
    site.periodic(False)
    site.change("bro1", switch="new")
    site.run(f"qrls {job}")
    site.server.log_match("the guard refused its start")
    site.server.sleep(1)
    assert site.vnodes(site.qsub("-l select=1:host=san1")) == ["san1"]
