"""A preference costs no running job its work, and no waiting job its place. Only a real server preempts."""

import pytest

from pbs_hooks.names import WAKE_WHOLE
from pbs_hooks.testkit import MATCH_RE, SET, TEST_USER1
from tests.pbs_hooks.admission.test_start_times import BRO, HAS, HOUR, SAN, occupy, strict_ordering
from tests.site import SMALL

GPU = ["gpu1[0]", "gpu1[1]"]


@pytest.fixture
def express(bare):
    """The snapshot has the cluster idle, and stays so unless a job of ours wakes the period."""
    bare.queue("express", Priority=200)
    bare.queue("router", queue_type="route", route_destinations="express")
    bare.qmgr("create resource ghz type=float,flag=h")
    for name in SMALL:
        bare.change(name, ghz=3.5 if name in ("san1", "bro1") else 2.5)
    return bare.install(period=300)


def is_undisturbed(site, job):
    attributes = site.job(job)
    return (attributes["job_state"], attributes["run_count"]) == ("R", "1")


def run_express(site, options, busy):
    """Runs a job while the snapshot has the `busy` vnodes idle. Gives its models, and whether it preempted."""
    site.server.sleep(1)
    before = site.state.joinpath("last_period").read_text()
    (site.state / WAKE_WHOLE).touch()
    site.until(lambda: site.state.joinpath("last_period").read_text() != before, True)
    running = occupy(site, busy, "10:00:00")
    job = site.qsub(options)
    outcome = site.models(job), not is_undisturbed(site, running)
    site.server.delete(job, wait=True)
    site.wait(running, job_state="R")
    site.server.delete(running, wait=True)
    return outcome


def test_an_express_job_takes_an_idle_later_choice_and_preempts_nothing(express):
    for options in [
        "-q express -l select=3:ncpus=24:node_filter=model==has.else.model==bro",
        "-q router -l select=3:ncpus=24:node_filter=model==has.else.model==bro",
        "-q express -l select=3:ncpus=24:node_filter=ncpus==pbs.lowest.and.ngpus==0",
        "-q express -l select=2:ncpus=24:node_filter=model==has.else.model==bro+1:ncpus=1:model=bro",
        "-q express -l select=3:ncpus=24:model=has -l select2=3:ncpus=24:model=bro",
        "-q express -l select=3:whole_node=true:node_filter=model==has.else.model==bro",
    ]:
        assert run_express(express, options, HAS) == ({"bro"}, False), options


def test_an_express_job_takes_idle_vnodes_with_gpus_and_preempts_nothing(express):
    express.qmgr(*(f"set node {host} state = offline" for host in express.server.hostnames))
    for select in ["2:ncpus=16:node_filter=ncpus.ge.16", "ranks=40", "ranks=40-48", "ranks=24,place=scatter"]:
        assert run_express(express, f"-q express -l select={select}", [*SAN, *HAS, *BRO]) == ({"gpu"}, False), select


@pytest.mark.core
def test_an_express_job_does_not_preempt_for_a_vnode_that_has_just_changed(express):
    running = occupy(express, ["san1"], "10:00:00")
    express.change("san1", ghz=2.5)
    express.change("bro1", ghz=2.5)
    express.change("has2", ghz=3.5)
    job = express.qsub("-q express -l select=1:ncpus=16:node_filter=ghz.ge.3.5")
    assert express.vnodes(job) == ["has2"]
    assert is_undisturbed(express, running) and not express.stored(job).refusals


@pytest.mark.pbs_live
def test_an_express_job_preempts_for_its_first_choice_if_it_holds_out_for_that(express):
    running = occupy(express, HAS, "10:00:00")
    job = express.qsub("-q express -l select=3:ncpus=24:node_filter=model==has.else.model==bro,node_filter_wait=600")
    assert express.models(job) == {"has"} and not is_undisturbed(express, running)


@pytest.mark.parametrize(
    "select", ["3:ncpus=24:node_filter=model==bro.else.model==has", "ranks=72:node_filter=ncpus.ge.24.and.ngpus==0"]
)
def test_a_job_whose_first_choice_is_busy_starts_in_its_qsub_and_is_not_overtaken(bare, select):
    strict_ordering(bare)
    occupy(bare, BRO, "10:00:00")
    site = bare.install(period=300)
    site.periodic(False)
    job = site.qsub(f"-l select={select} {HOUR}")
    later = site.qsub("-l select=1:ncpus=24:model=has -l walltime=10:00:00", TEST_USER1)
    assert site.models(job) == {"has"} and site.job(later)["job_state"] == "Q"


def test_a_job_with_a_new_exclusion_waits_for_one_write_although_the_snapshot_is_old(bare):
    site = bare.install(period=300)
    site.server.sleep(3)
    occupy(site, BRO, "10:00:00")
    before = set.union(*site.tags().values())
    job = site.qsub("-l select=2:ncpus=24:node_filter=model==bro.else.model==has,node_filter=host!=bro1.and.host!=has1")
    assert sorted(site.vnodes(job)) == ["has2", "has3"]
    assert set.union(*site.tags().values()) - before == {site.tag(job)}


@pytest.mark.parametrize("place", ["free", "scatter"])
def test_ranks_start_on_idle_hosts_of_several_shapes(site, place):
    occupy(site, ["san1", "san2", "has1", "has2", "bro1", "bro2", *GPU], "2:00:00")
    site.period()
    ranks = site.ranks(site.qsub(f"-l select=ranks=60,place={place} {HOUR}"))
    assert sum(ranks.values()) == 60 and set(ranks) >= {"san3", "has3", "bro3"}


@pytest.mark.core
def test_ranks_that_wait_start_in_the_cycle_in_which_enough_cores_come_free(site):
    occupy(site, ["san1", "san2", "has1", "has2", "bro1", "bro2", *GPU], "10:00:00")
    soon = occupy(site, ["san3", "has3", "bro3"], "1:00:00")
    site.period()
    job = site.qsub(f"-l select=ranks=60:mem_per_rank=1gb {HOUR}")
    assert site.select(job) == "60:ncpus=1:mpiprocs=1:ompthreads=1:mem=1gb"
    site.periodic(False)
    site.server.delete(soon)
    assert sum(site.ranks(job).values()) == 60


@pytest.mark.parametrize("insisting", [":node_filter=ncpus==pbs.same", ",node_filter_wait=600"])
def test_ranks_can_insist_on_one_shape(site, insisting):
    occupy(site, ["san1", "san2", "has1", "has2", "bro1", "bro2", *GPU], "2:00:00")
    site.period()
    job = site.qsub(f"-l select=ranks=60{insisting} {HOUR}")
    site.period(2)
    assert site.job(job)["job_state"] == "Q" and ":mpiprocs=1:" not in site.select(job)


def test_ranks_keep_their_layout_in_a_queue_that_limits_the_number_of_chunks(site):
    occupy(site, list(SMALL), "2:00:00")
    site.qmgr("set queue workq resources_max.nodect = 4")
    site.period()
    assert int(site.resources(site.qsub("-l select=ranks=60"))["nodect"]) <= 4


def test_the_periods_first_look_moves_a_job_that_was_bound_on_an_old_snapshot(bare):
    site = bare.install(period=300)
    occupy(site, [*SAN, *HAS, *GPU], "10:00:00")
    occupy(site, BRO, "1:40:00")
    job = site.qsub(f"-l select=ranks=72,place=scatter {HOUR}")
    site.wait(job, **{"Resource_List.select": (MATCH_RE, "mpiprocs=28")})
    site.server.log_match(f";{job};nodefilter: compiled select=ranks=72 to select=3:ncpus=24:mpiprocs=24")


def test_a_job_leaves_a_switch_that_has_gone_offline_at_once(bare):
    occupy(bare, list(SMALL), "10:00:00")
    site = bare.install(period=15)
    job = site.qsub(f"-l select=4:ncpus=24:node_filter=switch==pbs.atmost.2,place=scatter {HOUR}")
    for _ in range(2):
        site.server.sleep(3)
        bound = {SMALL[name]["switch"] for name in site.admitted(job)}
        gone = [name for name, own in SMALL.items() if own.get("switch") == min(bound)]
        site.qmgr(*(f"set node {name} state = offline" for name in gone))
        site.until(lambda gone=gone: bool(site.admitted(job)) and set(site.admitted(job)).isdisjoint(gone), True)
        site.qmgr(*(f"set node {name} state = free" for name in gone))


def test_a_job_gives_up_holding_out_as_soon_as_its_owner_says_so(bare):
    occupy(bare, BRO, "10:00:00")
    site = bare.install(period=300)
    job = site.qsub("-l select=3:ncpus=24:node_filter=model==bro.else.model==has,node_filter_wait=10:00:00")
    site.server.sleep(4)
    assert site.job(job)["job_state"] == "Q"
    site.run(f"qalter -l node_filter_wait=0 {job}")
    assert site.models(job) == {"has"}


@pytest.mark.pbs_live
def test_a_job_that_waits_for_a_set_keeps_its_eligible_time_and_lets_an_express_job_pass(bare):
    bare.qmgr("set server eligible_time_enable = true")
    bare.queue("express", Priority=200)
    occupy(bare, SAN, "10:00:00", more="-q express")
    site = bare.install(limits={"sets_per_user": 1})
    first, second = (site.qsub(f"-l select=1:ncpus=16:node_filter=host==san{number}*") for number in (1, 2))
    site.wait(second, job_state="Q", comment=(SET, None))
    site.server.sleep(4)
    assert (site.admitted(first), site.admitted(second)) == (["san1"], [])
    assert site.job(second)["eligible_time"] >= "00:00:04"
    assert site.vnodes(site.qsub("-q express -l select=1:ncpus=16:node_filter=host==bro2*")) == ["bro2"]
