"""An array that the guard refuses, or that is deleted during a cycle, keeps no plain job waiting."""

import pytest

from pbs_hooks.server.sched_config import without_resource
from pbs_hooks.testkit import JOB, MATCH_RE, SCHED
from tests.pbs_hooks.hook.test_faults import break_code
from tests.site import hosts

NO_ALTERATIONS = "import pbs; pbs.event().reject('nothing is altered here')"
# Half a minute. A scheduler that spins does so for twenty, and `benchmarks.guest` has the time that it takes.
SOON = 120


def starts_soon(site, job):
    return site.server.expect(JOB, {"job_state": (MATCH_RE, "[REF]")}, job, max_attempts=SOON)


def ignore_tags(site, config, scheduler="default"):
    config.write_text(without_resource(config.read_text(), "nf_set"))
    site.qmgr(f"set sched {scheduler} log_events = 767")


@pytest.fixture(params=["no other runjob hook", "the site's own runjob hook"])
def either(bare, request):
    """With a runjob hook of its own, a site has a scheduler that waits for it."""
    if "own" in request.param:
        bare.server.create_import_hook("own", {"event": "runjob", "order": 2}, "import pbs")
    return bare.install()


@pytest.mark.pbs_live
@pytest.mark.parametrize("history", [False, True], ids=["no history", "history"])
@pytest.mark.parametrize("options", ["", "-l node_filter=ncpus==8"], ids=["plain", "filtered"])
def test_a_deleted_array_stops_no_scheduling(empty, history, options):
    empty.add(hosts("many", 200, 8, "1gb"))
    site = empty.install()
    site.qmgr(f"set server job_history_enable = {history}", "set server scheduling = false")
    array = site.qsub(f"-J 1-5000 -l select=2:ncpus=8 -l place=scatter {options}")
    plain = site.qsub("")
    begun = f"until qstat {array} | grep -q ' B '; do :; done"
    site.run(f"qmgr -c 'set server scheduling = true'; {begun}; qdel {array}", "root")
    starts_soon(site, plain)
    assert sum("Failed to run" in line for line in site.server._backend.read_log("sched")) < 200


@pytest.mark.parametrize("history", [False, True], ids=["no history", "history"])
def test_a_refused_array_makes_way_for_a_plain_job_that_needs_its_vnodes(either, history):
    site = either
    site.qmgr(f"set server job_history_enable = {history}", "set server scheduling = false")
    ignore_tags(site, site.sched_config)
    array = site.qsub("-J 1-50 -l select=1:ncpus=16:node_filter=host==b*3")
    plain = site.qsub("-l select=1:ncpus=16:host=san1")
    site.period()
    site.scheduling(True)
    starts_soon(site, plain)
    site.wait(array, comment=(MATCH_RE, "^nodefilter: .* does not match the filter"))
    assert site.job(array)["Hold_Types"] == "n"
    # Cycles go on.
    site.server.delete(array)
    starts_soon(site, site.qsub("-l select=1:host=san2"))


def without_a_period(site):
    site.periodic(False)
    return lambda: site.periodic(True)


def with_every_alteration_refused(site):
    site.server.create_import_hook("frozen", {"event": "modifyjob", "order": 2}, NO_ALTERATIONS)
    return lambda: None


def with_broken_code(site):
    break_code(site)
    return site.install


@pytest.mark.parametrize("fault", [without_a_period, with_every_alteration_refused, with_broken_code])
def test_the_cycle_goes_on_when_the_period_cannot_make_an_array_wait(site, fault):
    site.scheduling(False)
    array = site.qsub("-J 1-2 -l select=1:ncpus=16:node_filter=switch!=new.and.model==san")
    plain = site.qsub("-l select=1:model=bro")
    cure = fault(site)
    site.change("san1", switch="new")
    site.scheduling(True)
    starts_soon(site, plain)
    cure()
    assert {site.vnodes(array.replace("[]", f"[{number}]"))[0] for number in (1, 2)} == {"san2", "san3"}


def test_refusals_never_stop_the_cycles_of_a_scheduler_that_does_not_wait(site):
    ignore_tags(site, site.sched_config)
    for number in range(6):
        refused = site.qsub(f"{'-J 1-2' * (number % 2)} -l select=1:node_filter=host==b*3")
        site.wait(refused, comment=(MATCH_RE, "does not match the filter"))
        site.server.delete([refused, starts_soon(site, site.qsub("-l select=1:host=san2"))["id"]])
    site.server.log_match("requested for scheduler to restart cycle", existence=False)


@pytest.fixture
def second(either):
    """The config of a second scheduler, which serves the bro nodes through the queue `other`."""
    site = either
    others = [each for each in site.server.status(SCHED) if each["id"] != "default" and "partition" in each]
    if not others:
        pytest.skip("needs a second scheduler with a partition")
    site.queue("other", partition=others[0]["partition"])
    site.qmgr(*(f"set node bro{n} partition = {others[0]['partition']}" for n in (1, 2, 3)))
    site.period()
    return others[0]


@pytest.mark.pbs_live
def test_a_second_scheduler_places_jobs_by_tags(either, second):
    assert either.vnodes(either.qsub("-q other -l select=1:node_filter=host!=bro1.and.host!=bro2")) == ["bro3"]
    assert either.models(either.qsub("-q other -l select=2:node_filter=model==pbs.same")) == {"bro"}


@pytest.mark.pbs_live
def test_a_refused_array_stops_neither_of_two_schedulers(either, second, cli):
    site = either
    ignore_tags(site, site.server.home / second["sched_priv"] / "sched_config", second["id"])
    site.qmgr(f"set sched {second['id']} scheduling = false")
    array = site.qsub("-q other -J 1-50 -l select=1:ncpus=16:node_filter=host==b*3")
    plain = site.qsub("-q other -l select=1:ncpus=16:host=bro1")
    site.period()
    site.qmgr(f"set sched {second['id']} scheduling = true")
    starts_soon(site, plain)
    site.wait(array, comment=(MATCH_RE, "does not match the filter"))
    starts_soon(site, site.qsub("-l select=1:host=san1"))
    assert f"{second['id']} ignores filters" in cli("doctor")[1]


@pytest.mark.pbs_live
def test_a_deleted_array_does_not_stop_a_second_scheduler(either, second):
    site = either
    if second["job_run_wait"] != "none":
        pytest.skip("with a runjob hook of its own, that is the site's problem with or without nodefilter")
    site.qmgr("set server job_history_enable = true", f"set sched {second['id']} scheduling = false")
    array = site.qsub("-q other -J 1-5000 -l select=1:ncpus=1")
    plain = site.qsub("-q other")
    begun = f"until qstat {array} | grep -q ' B '; do :; done"
    site.run(f"qmgr -c 'set sched {second['id']} scheduling = true'; {begun}; qdel {array}", "root")
    starts_soon(site, plain)
