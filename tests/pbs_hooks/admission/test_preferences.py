"""A job keeps to what it prefers while that can start it. After that the scheduler has all its choices."""

import json

import pytest

from pbs_hooks.job.trail import chosen
from pbs_hooks.testkit import MATCH_RE
from tests.site import SMALL, hosts

SAN, HAS, BRO = ([f"{model}{n}" for n in (1, 2, 3)] for model in ("san", "has", "bro"))
# Each with the group that keeps its choices apart. All prefer bro to has.
CHOICES = {
    "select=3:ncpus=24:node_filter=model==bro.else.model==has": "group=model",
    "select=3:ncpus=24:node_filter=ncpus==28.else.ncpus==24": "group=nf_g1",
    "select=3:ncpus=24:node_filter=host==bro*.else.host==has*": "group=nf_g1",
    "select=3:ncpus=24,node_filter=model==bro.else.model==has": "group=model",
    "select=3:ncpus=24:node_filter=ncpus==pbs.highest.and.ngpus==0": "group=nf_g1",
    "select=1:ncpus=24:node_filter=model==bro.else.model==has": "free",
    "ncpus=24,node_filter=model==bro.else.model==has": "pack",
    "select=3:ncpus=24:node_filter=model==bro.else.ncpus.ge.24.and.ngpus==0": "free",
}


@pytest.fixture
def slow(bare):
    return bare.install(period=300)


@pytest.mark.parametrize("request_", CHOICES)
def test_a_job_starts_in_the_cycle_in_which_its_second_choice_comes_free(slow, request_):
    slow.fill(*BRO)
    second = slow.fill(*HAS)
    job = slow.qsub(f"-l {request_}")
    slow.until(lambda: set(slow.admitted(job)) >= {*HAS, *BRO}, True)
    assert slow.resources(job)["place"].endswith(CHOICES[request_])
    slow.periodic(False)
    slow.server.delete(second)
    assert slow.models(job) == {"has"}
    assert list(chosen(slow.resources(job))) == ["ncpus=24" if "highest" in request_ else "alternative 2 of chunk 1"]


@pytest.mark.parametrize("request_", list(CHOICES)[::4])
def test_a_job_takes_its_first_choice_once_that_has_been_free_for_an_interval(site, request_):
    filler = site.fill(*BRO)
    site.period()
    held = site.qsub(f"-h -l {request_}")
    site.until(lambda: set(site.admitted(held)) >= set(HAS), True)
    site.server.delete(filler, wait=True)
    site.period()
    job = site.qsub(f"-l {request_}")
    assert site.models(job) == {"bro"}
    site.server.delete(job, wait=True)
    site.period()
    site.server.rlsjob(held)
    assert site.models(held) == {"bro"}


def test_a_job_takes_the_first_of_the_choices_that_are_free_although_the_snapshot_has_all_free(slow):
    slow.fill(*SAN)
    assert slow.models(slow.qsub("-l select=2:node_filter=model==san.else.model==bro.else.model==has")) == {"bro"}


def test_a_job_holds_out_for_its_node_filter_wait_and_no_longer(slow):
    slow.fill(*BRO)
    job = slow.qsub("-l select=3:ncpus=24:node_filter=model==bro.else.model==has,node_filter_wait=8")
    slow.server.sleep(4)
    assert slow.job(job)["job_state"] == "Q"
    assert slow.models(job) == {"has"}


def test_a_job_that_is_queued_again_is_not_bound_to_what_it_ran_on(slow):
    first = slow.fill(*BRO)
    second = slow.fill(*HAS)
    job = slow.qsub("-l select=3:ncpus=24:node_filter=model==bro.else.model==has")
    slow.wait(job, **{"Resource_List.place": (MATCH_RE, "group=model")})
    slow.server.delete(second)
    slow.wait(job, substate=42)
    slow.periodic(False)
    slow.qmgr("set node has1 state = offline")
    slow.server.delete(first, wait=True)
    slow.server.rerunjob(job)
    slow.wait(job, job_state="R", run_count=2)
    assert slow.models(job) == {"bro"}


@pytest.fixture
def gpus_first(empty):
    """The scheduler's first fit, and its smallest group, are the hosts with GPUs."""
    empty.add({**hosts("gpu", 2, 32, "256gb", ngpus=4), **{name: SMALL[name] for name in (*SAN, *BRO)}})
    return empty.install(period=300)


WITHOUT_GPUS = [
    "select=2:ncpus=16:node_filter=model==pbs.same",
    "select=ranks=60",
    "select=2:ncpus=16:node_filter=ncpus.ge.16",
]


@pytest.mark.parametrize("request_", WITHOUT_GPUS)
def test_a_job_that_asks_for_no_gpu_takes_one_only_if_nothing_else_can_start_it(gpus_first, request_):
    site = gpus_first
    job = site.qsub(f"-l {request_}")
    assert "gpu" not in site.models(job)
    site.server.delete(job, wait=True)
    site.fill(*SAN, *BRO)
    assert site.models(site.qsub(f"-l {request_}")) == {"gpu"}


@pytest.mark.parametrize(
    "text",
    ["ngpus=1:node_filter=ncpus.ge.16", "node_filter=model==gpu.else.model==bro", "node_filter=ncpus==pbs.highest"],
)
def test_what_its_owner_asks_for_outranks_that(gpus_first, text):
    assert gpus_first.models(gpus_first.qsub(f"-l select=1:{text}")) == {"gpu"}


def test_check_predicts_a_value_only_if_the_scheduler_has_no_other(site, cli):
    def predicted():
        answer = json.loads(cli("check", "--json", "--", "-l", "select=3:ncpus=24:node_filter=model==pbs.same")[1])
        return answer["same"], "will " in answer["message"]

    assert predicted() == ({}, False)
    site.fill(*HAS)
    assert predicted() == ({"model": "bro"}, True)
    assert site.models(site.qsub("-l select=3:ncpus=24:node_filter=model==pbs.same")) == {"bro"}


def test_a_range_without_room_waits_as_its_least(site):
    site.run("qsub -l select=3:ncpus=28:model=bro,walltime=3600 job.sh")
    site.until(lambda: "job-busy" in str(site.server.status("node", id="bro3")), True)
    site.period()
    job = site.qsub("-l select=ranks=20-80:model=bro")
    site.period(2)
    assert site.resources(job)["mpiprocs"] == "20"
