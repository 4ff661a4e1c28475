"""Submitting a job with a filter."""

import time

import pytest

from pbs_hooks.job.job import Job
from pbs_hooks.job.record import digest
from pbs_hooks.job.stored import StoredRequest
from pbs_hooks.testkit import JOB, SERVER, TEST_USER, TEST_USER1
from placement.request.request import Request
from tests.site import at


def test_an_or_spans_both_models_and_nothing_else(site):
    job = site.qsub("""-l 'select=6:ncpus=16:node_filter="model==bro or model==has"' -l place=scatter""")
    assert sorted(site.vnodes(job)) == ["bro1", "bro2", "bro3", "has1", "has2", "has3"]
    assert site.resources(job)["place"] == "scatter"


def test_each_chunk_has_its_own_filter_and_all_have_the_job_wide_one(site):
    select = "1:nfilter=mem.ge.512gb+2:ncpus=16:nfilter=ncpus.lt.20+1:model=bro:ncpus=28"
    head, *middle, last = site.vnodes(site.qsub(f"-l select={select} -l node_filter=switch!=sw1"))
    assert (head, sorted(middle)) == ("has3", ["san2", "san3"]) and last in ("bro2", "bro3")


def test_the_rest_of_the_select_stays_as_written(site):
    job = site.qsub("-l select=02:mem=5G:node_filter=model==bro:ncpus=2:ompthreads=1+3")
    assert site.select(job) == "02:mem=5G:ncpus=2:ompthreads=1:model=bro+3"


def test_a_plain_job_is_untouched(site):
    site.scheduling(False)
    for line in ("", "-l select=2:ncpus=9999", "-l nodes=2:ppn=8", "-l select=1:model=filter"):
        job = site.job(site.qsub(line))
        assert (job["job_state"], job.get("comment")) == ("Q", None)
        assert "nf_" not in str(job)


def test_a_filter_that_needs_no_tag_starts_without_a_period(site):
    site.periodic(False)
    for text, added in {
        "model==bro": ":model=bro",
        "model==has.and..not.bigmem": ":model=has:bigmem=False",
        "vnode==gpu1[1]": ":vnode=gpu1[1]",
    }.items():
        job = site.qsub(f"-l select=1:ncpus=1:ompthreads=1:node_filter={text}")
        assert site.wait(job, job_state="R")["Resource_List.select"] == "1:ncpus=1:ompthreads=1" + added


def test_a_comparison_on_hardware_or_an_alias_needs_no_write_and_no_period(bare):
    site = bare.install(aliases={"odd": "host==san1|bro2"})
    site.periodic(False)
    for text, models in {
        "ncpus==24": {"has"},
        "model!=san": {"has", "bro"},
        "mem.ge.200gb.and.model!=rom": {"has"},
        "mem/ncpus.lt.3gb.and.ncpus.gt.0": {"san"},
        "odd": {"san", "bro"},
    }.items():
        job = site.qsub(f"-l select=1:node_filter={text}")
        assert site.models(job) <= models and site.select(job) == f"1:nf_set={site.tag(job)}"


@pytest.mark.parametrize("key", ["select=1:node_filter", "node_filter"])
def test_a_filter_that_was_used_before_needs_no_write(site, key):
    site.server.delete(site.wait(site.qsub(f"-l {key}=host!=san1"), job_state="R")["id"], wait=True)
    site.period(2)
    site.periodic(False)
    assert site.vnodes(site.qsub(f"-l {key}=host!=san1", TEST_USER1)) != ["san1"]


def test_a_value_never_becomes_part_of_the_select(bare):
    site = bare.install(no_match="queue")
    resources = site.resources(site.qsub("""-l "node_filter=\\"model=='x:ncpus=9+7:a=b'\\"" """))
    assert set(resources["select"].split(":")) == {"1", "ncpus=1", "nf_set=" + resources["nf_set"]}


def test_a_job_without_select_keeps_its_job_wide_resources(site):
    job = site.qsub("-l ncpus=4,mem=8gb,node_filter=ncpus==28")
    assert (site.models(job), site.request(job).select) == ({"bro"}, None)
    assert (site.resources(job)["ncpus"], site.resources(job)["mem"]) == ("4", "8gb")
    assert site.vnodes(site.qsub("-l ncpus=4,node_filter=bigmem")) == ["has3"]


def test_old_style_nodes_become_a_select(site):
    for old, select, place in [
        ("nodes=2:ppn=8", "2:ncpus=8:mpiprocs=8", "scatter"),
        ("nodes=2,mem=1gb", "2:ncpus=1:mem=524288kb", "scatter"),
        ("nodes=bro1+1:bigmem", "1:ncpus=1:host=bro1+1:ncpus=1:bigmem=True", "scatter"),
        ("nodes=2,model=has", "2:ncpus=1:model=has", "scatter"),
        ("nodes=2:ppn=2:cpp=3#excl", "2:ncpus=6:mpiprocs=2", "scatter:excl"),
    ]:
        job = site.qsub(f"-l {old},node_filter=model!=san")
        assert "san" not in site.models(job)
        assert (site.request(job).select, site.resources(job)["place"]) == (select, place)
        site.server.delete(job, wait=True)


def test_a_bad_request_is_rejected_with_its_cause(site):
    messages = {
        "-l select=1+1:nfilter=modle==bro": (
            "chunk 2: unknown resource 'modle'. Did you mean 'model'?\n    modle==bro\n    ^^^^^"
        ),
        "-l node_filter=": "the filter is empty. Write a condition such as mem>=64gb and model!=san.\n    \n    ^",
        "-l node_filter=mem.gt.1tb": (
            "the job can never run: no vnode matches.\nThe largest mem is 512gb.\n"
            f"chunk 1 (1)\n  all vnodes  {site.size}\n  mem>1tb      0\n  ncpus=1      0"
        ),
        "-l nodes=2:ppn=x,nfilter=bigmem": "'ppn=x' cannot be in nodes=. Write it like nodes=2:ppn=8, or use select=.",
        "-l nodes=2,ncpus=3,nfilter=bigmem": "ncpus=3 does not agree with the 2 cores in nodes=. Leave ncpus out.",
        "-l nodes=2,ncpus=8,nfilter=bigmem": (
            "with a filter, ncpus= can be job-wide only if that is the whole request. "
            "Write: -l select=2:ncpus=4,place=scatter"
        ),
    }
    assert {line: site.refusal(line) for line in messages} == messages


def test_a_job_that_waits_for_a_tag_keeps_its_place(site):
    filler = site.fill("bro2")
    site.periodic(False)
    first = site.qsub("-l select=1:ncpus=28:node_filter=host==b*2")
    second = site.qsub("-l select=1:ncpus=28:vnode=bro2")
    before = site.job(first)
    assert (before["job_state"], before.get("Execution_Time")) == ("Q", None)
    assert "nodefilter tags them within seconds" in site.cli("why", first)[1]
    site.periodic(True)
    site.period()
    assert site.job(first)["etime"] == before["etime"]
    site.server.delete(filler)
    assert (site.vnodes(first), site.job(second)["job_state"]) == (["bro2"], "Q")


def test_a_burst_is_served_at_once(site):
    site.scheduling(False)
    site.periodic(False)
    for _ in range(210):
        job = site.qsub("-l select=1:node_filter=host!=san1")
    site.periodic(True)
    site.until(lambda: "san2" in site.admitted(job), True)
    assert {each["Resource_List.select"] for each in site.server.status(JOB)} == {site.select(job)}


def test_neither_a_hold_nor_scheduling_false_is_overridden(site):
    site.scheduling(False)
    held, free = site.qsub("-h -l node_filter=host==h*1"), site.qsub("-l node_filter=host==b*1")
    site.period()
    assert (site.job(held)["Hold_Types"], site.job(free)["job_state"]) == ("u", "Q")
    assert site.server.status(SERVER)[0]["scheduling"] == "False"
    site.scheduling(True)
    assert (site.models(free), site.job(held)["job_state"]) == ({"bro"}, "H")


@pytest.mark.parametrize("delay", [20, 100_000])
def test_the_owners_start_time_survives_the_wait(site, delay):
    start = int(time.time()) + delay
    job = site.qsub(f"-a {at(start)} -l node_filter=host!=san1")
    site.period()
    assert site.wait(job, job_state="W", Execution_Time=time.ctime(start))


def test_a_start_time_set_during_the_wait_is_kept(site):
    site.periodic(False)
    job, later = site.qsub("-l node_filter=host!=san1"), int(time.time()) + 300
    site.run(f"qalter -a {at(later)} {job}")
    site.periodic(True)
    site.period()
    assert site.job(job)["Execution_Time"] == time.ctime(later)


def test_a_site_can_queue_jobs_for_nodes_that_will_come(bare):
    site = bare.install(no_match="queue")
    job = site.qsub("-l node_filter=mem.gt.1tb")
    site.wait(job, job_state="Q")
    site.add({"huge": {"ncpus": 8, "mem": "2tb"}})
    assert site.vnodes(job) == ["huge"]


def test_a_queued_job_keeps_the_meaning_that_its_alias_had(bare):
    site = bare.install(aliases={"new": "model==bro or gpu", "gpu": "ngpus>0", "unused": "bigmem"})
    job = site.qsub("-h -l node_filter=NEW")
    assert site.request(job).aliases == (("gpu", "ngpus>0"), ("new", "model==bro or gpu"))
    site.install(aliases={"new": "model==san"}).period()
    site.server.rlsjob(job)
    assert site.models(job) < {"bro", "gpu"}


def only_on(site, vnode, user=TEST_USER):
    """A job that needs a tag of its own, and then waits for as long as that vnode is busy."""
    return site.qsub(f"-l select=1:ncpus=16:node_filter=host=={vnode}*", user)


def test_past_a_limit_on_sets_a_job_waits_unaltered_and_deleting_another_frees_its_share(bare):
    site = bare.install(limits={"sets": 3, "sets_per_user": 2})
    site.fill("san1", "san2", "has1", "bro1", "bro2")
    site.period()
    first, second, third = (only_on(site, name) for name in ("san1", "san2", "bro1"))
    fourth, fifth = (only_on(site, name, TEST_USER1) for name in ("has1", "bro2"))
    jobs = (first, second, third, fourth, fifth)
    before = list(map(site.resources, jobs))
    site.period(2)
    assert list(map(site.admitted, jobs)) == [["san1"], ["san2"], [], ["has1"], []]
    assert {site.job(job)["job_state"] for job in jobs} == {"Q"}
    site.server.delete([first, second])
    site.until(lambda: list(map(site.admitted, jobs[2:])), [["bro1"], ["has1"], ["bro2"]])
    assert list(map(site.resources, jobs[2:])) == before[2:]


def test_a_set_goes_first_to_a_job_that_has_room_and_then_back(bare):
    site = bare.install(limits={"sets_per_user": 1})
    site.fill("san1")
    site.period()
    first = only_on(site, "san1")
    site.until(lambda: site.admitted(first), ["san1"])
    assert site.vnodes(only_on(site, "bro1")) == ["bro1"]
    site.until(lambda: site.admitted(first), ["san1"])


def test_a_set_goes_first_to_the_job_in_the_higher_queue(bare):
    bare.queue("high", Priority=100)
    site = bare.install(limits={"sets_per_user": 1})
    site.fill("san1", "bro1")
    site.period()
    first = only_on(site, "san1")
    site.until(lambda: site.admitted(first), ["san1"])
    second = site.qsub("-q high -l select=1:ncpus=16:node_filter=host==bro1*")
    site.until(lambda: (site.admitted(first), site.admitted(second)), ([], ["bro1"]))


def test_an_alteration_of_ours_never_wipes_a_start_time_set_meanwhile(site):
    site.fill("san1")
    job = only_on(site, "san1")
    site.period()
    seen = Job.from_status(job, site.job(job))
    later = int(time.time()) + 9000
    site.run(f"qalter -a {at(later)} {job}")
    stale = f"qalter -a {at(later - 9999)} -l nf_plan=v=1/was={digest(seen)} {job}"
    assert site.refused(stale, "root").startswith("the job was altered")
    site.period()
    assert site.job(job)["Execution_Time"] == time.ctime(later)


def test_a_job_past_the_limit_loses_a_tag_that_has_come_to_admit_too_much(bare):
    site = bare.install(limits={"sets": 1})
    site.fill("san1", "bro2")
    first = site.qsub("-l select=1:ncpus=16:node_filter=host==san1*.or.switch==new")
    site.period()
    second = only_on(site, "san1")
    assert site.select(first) == site.select(second)
    site.change("bro2", switch="new")
    site.until(lambda: (site.admitted(first), site.admitted(second)), (["bro2", "san1"], []))
    site.server.delete(first)
    site.until(lambda: site.admitted(second), ["san1"])


def test_one_job_cannot_need_more_sets_than_a_user_may_have(bare):
    site = bare.install(limits={"sets_per_user": 1})
    assert site.refusal("-l select=1:nfilter=host==san1*+1:nfilter=host==bro1*") == (
        "the job needs 2 new sets of vnodes, and may use 1 (limits.sets_per_user). Use fewer different filters."
    )


def test_version_1_of_the_stored_request_stays_readable():
    stored = (
        "v=1&select=2:node_filter=model in [a%2Cb] and cheap+1&filter=cpu==%27x%25%27"
        "&alias.cheap=ncpus<20&wait=9&start=7"
    )
    request = Request("2:node_filter=model in [a,b] and cheap+1", ("cpu=='x%'",), (("cheap", "ncpus<20"),))
    assert StoredRequest.decode(stored) == StoredRequest(request, 9, 7)
    assert StoredRequest(request, 9, 7).encode() == stored


def test_a_plain_resource_is_written_as_the_server_spells_it(bare):
    bare.qmgr("create resource FastDisk type=boolean,flag=h")
    bare.change("has2", FastDisk=True)
    site = bare.install()
    jobs = [site.qsub(f"-l {start}node_filter=fastdisk") for start in ("select=1:", "")]
    assert (site.select(jobs[0]), *map(site.vnodes, jobs)) == ("1:FastDisk=True", ["has2"], ["has2"])
