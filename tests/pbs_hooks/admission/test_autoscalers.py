"""A job for machines that do not exist yet asks for them in plain resources."""

import json

import pytest

from pbs_hooks.job.asking import INTERVALS_OF_A_TURN
from pbs_hooks.period.comments import NO_MACHINE
from pbs_hooks.testkit import MATCH_RE
from tests.conftest import ROOT
from tests.site import hosts

CLOUD = {**json.loads((ROOT / "hook_configs" / "cloud.json").read_text()), "period": 1}
EITHER = "2:ncpus=4:node_filter=model==hb.or.model==hc"
# What a job asks for, and the select with which it waits.
ASKED = {
    f"select={EITHER}": "2:ncpus=4:model=hb",
    "select=2:ncpus=4:node_filter=model==hc.else.model==hb": "2:ncpus=4:model=hc",
    "select=2:ncpus=4:node_filter=model=hb|hc.and.model==pbs.same.and.bigmem": "2:ncpus=4:model=hb:bigmem=True",
    "select=2:ncpus=8:node_filter=model==hb.and.ncpus.ge.8.and.host!=gone": "2:ncpus=8:model=hb",
    "select=1:node_filter=switch==far.or.model==hc": "1:model=hc",
    "select=1:node_filter=model==hb+2:node_filter=model=hb|hc": "1:model=hb+2:model=hb",
    "select=ranks=240:model=hb": "1:model=hb:ncpus=1:mpiprocs=1:ompthreads=1"
    "+1:model=hb:ncpus=239:mpiprocs=239:ompthreads=1",
    "select=ranks=9:model=hb,place=pack": "1:model=hb:ncpus=9:mpiprocs=9:ompthreads=1",
    "select=ranks=9:ranks_per_node=4:model=hb,place=scatter": "3:model=hb:ncpus=3:mpiprocs=3:ompthreads=1",
    "select=ranks=112:model=bro": "4:model=bro:ncpus=28:mpiprocs=28:ompthreads=1",
    "select=2:whole_node=true:model=hb": "2:model=hb:ncpus=1",
    "node_filter=model==hb.or.model==hc": "1:model=hb:ncpus=1",
}
UNSAYABLE = [
    "select=1:node_filter=mem.ge.9tb",
    "select=1:ncpus=100:node_filter=model!=san",
    "select=1:node_filter=switch==far",
    "select=2:model=hb:node_filter=switch==pbs.same",
    "select=3:ncpus=16:node_filter=model==san.and.host!=san1",
]


@pytest.fixture
def cloud(bare):
    return bare.install(**CLOUD)


def test_a_job_waits_with_plain_resources_or_says_that_no_machine_will_come(cloud):
    asking = {cloud.qsub(f"-l '{options}'"): select for options, select in ASKED.items()}
    unsayable = [cloud.qsub(f"-l '{options}'") for options in UNSAYABLE]
    cloud.period(2)
    assert {job: set(cloud.select(job).split(":")) for job in asking} == {
        job: set(select.split(":")) for job, select in asking.items()
    }
    assert not any("nodefilter" in cloud.job(job).get("comment", "") for job in asking)
    for job in unsayable:
        assert "nf_set=" in cloud.select(job)
        cloud.wait(job, comment=f"nodefilter: {NO_MACHINE}")


@pytest.mark.parametrize("options", [f"select={EITHER}", "node_filter=model==hb.else.model==hc"])
def test_a_job_asks_for_each_alternative_in_turn(cloud, options):
    job = cloud.qsub(f"-l {options}")
    for now, then in (("hb", "hc"), ("hc", "hb")):
        cloud.server.sleep(INTERVALS_OF_A_TURN - 15)
        assert f"model={now}" in cloud.select(job)
        cloud.until(lambda then=then: f"model={then}" in cloud.select(job), True)


def test_a_job_starts_on_whichever_of_its_machines_come(cloud):
    either, ranks = cloud.qsub(f"-l select={EITHER},place=scatter"), cloud.qsub("-l select=ranks=24:model=hc")
    cloud.period()
    cloud.add(hosts("hc", 2, 16, "32gb"))
    assert sorted(cloud.vnodes(either)) == ["hc1", "hc2"]
    assert sum(cloud.ranks(ranks).values()) == 24


def test_whole_nodes_learn_their_size_from_the_first_machine_and_never_start_on_less(cloud):
    job = cloud.qsub("-l select=2:whole_node=true:model=hb")
    machines = hosts("hb", 2, 12, "32gb")
    cloud.add({"hb1": machines["hb1"]})
    cloud.wait(job, job_state="Q", **{"Resource_List.select": (MATCH_RE, "^2:(?!.*nf_set).*ncpus=12")})
    cloud.add({"hb2": machines["hb2"]})
    assert cloud.ranks(job) == {"hb1": 12, "hb2": 12}


def test_ranks_learn_the_size_of_a_machine_from_the_first(cloud):
    job = cloud.qsub("-l select=ranks=36:model=hb")
    first, *others = hosts("hb", 3, 12, "32gb").items()
    cloud.add(dict([first]))
    cloud.wait(job, **{"Resource_List.select": "3:model=hb:ncpus=12:mpiprocs=12:ompthreads=1"})
    cloud.add(dict(others))
    assert cloud.ranks(job) == {"hb1": 12, "hb2": 12, "hb3": 12}


def test_a_job_whose_vnodes_are_busy_asks_for_more_and_takes_what_comes_free(cloud):
    cloud.fill("has1", "has2", "has3")
    filler = cloud.fill("bro1", "bro2", "bro3")
    cloud.period()
    job = cloud.qsub("-l select=2:ncpus=4:node_filter=model==has.or.model==bro")
    assert cloud.select(job) == "2:ncpus=4:model=has"
    cloud.server.delete(filler)
    assert cloud.models(job) == {"bro"}


def test_without_an_autoscaler_a_job_whose_vnodes_are_busy_keeps_all_its_choices(bare):
    site = bare.install(no_match="queue")
    site.fill("has1", "has2", "has3", "bro1", "bro2", "bro3")
    site.period()
    job = site.qsub("-l select=2:ncpus=4:node_filter=model==has.or.model==bro")
    site.until(lambda: len(site.admitted(job)), 6)


def test_the_guard_holds_while_a_job_asks(cloud):
    job = cloud.qsub(f"-l select={EITHER}")
    refusal = cloud.refused(f"qrun -H '(san1:ncpus=4)+(san2:ncpus=4)' {job}", "root")
    assert refusal.startswith("san1 does not match the filter of chunk 1")
