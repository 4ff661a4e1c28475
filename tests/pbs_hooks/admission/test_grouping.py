"""A pbs.same on every chunk is left to the scheduler, as place=group=."""

import time

import pytest

from pbs_hooks.job.stored import Grouping, StoredPlan
from pbs_hooks.testkit import MATCH_RE, RESV
from tests.site import at, hosts

HAS, BRO = ("has1", "has2", "has3"), ("bro1", "bro2", "bro3")
ONE_MODEL = "-l select=3:ncpus=24:node_filter=model==pbs.same"
EXCLUSIVE = {"resources_default.place": "scatter:excl"}
DEFAULT_PLACE = """
import pbs
resources = pbs.event().job.Resource_List
if resources["place"] is None:
    resources["place"] = pbs.place("vscatter")
"""


def place(site, job):
    return site.resources(job)["place"]


def told(site, job):
    site.vnodes(job)
    return dict(StoredPlan.decode(site.resources(job)["nf_plan"]).same)


def test_the_job_takes_whichever_model_comes_free_with_no_help_from_the_period(site):
    site.fill(*HAS)
    filler = site.fill(*BRO)
    site.periodic(False)
    job = site.qsub(f"{ONE_MODEL} -l place=scatter")
    assert place(site, job) == "scatter:group=model"
    site.server.delete(filler)
    assert (site.models(job), told(site, job)) == ({"bro"}, {"model": "bro"})


def test_each_subjob_is_told_its_own_value(site):
    array = site.qsub(f"-J 1-2 {ONE_MODEL}")
    subjobs = [array.replace("[]", f"[{number}]") for number in (1, 2)]
    found = sorted((*site.models(each), told(site, each)["model"]) for each in subjobs)
    assert found == [("bro", "bro"), ("has", "has")]


def test_another_hook_still_sees_that_the_owner_gave_no_place(site):
    site.server.create_import_hook("site", {"event": "queuejob", "order": 5}, DEFAULT_PLACE)
    assert place(site, site.qsub(ONE_MODEL)) == "vscatter:group=model"


@pytest.mark.parametrize("period_is_on", [True, False])
def test_after_a_qmove_the_job_has_the_default_place_of_its_new_queue(site, period_is_on):
    site.queue("parked", started=False)
    site.queue("whole", **EXCLUSIVE)
    site.period()
    job = site.qsub("-q parked -l select=2:node_filter=model==pbs.same")
    site.periodic(period_is_on)
    site.server.movejob(job, "whole")
    site.scheduling(True)  # qmove starts no cycle.
    if not period_is_on:
        site.wait(job, job_state="W", comment=(MATCH_RE, "the default place of its former queue"))
        site.periodic(True)
    assert (len(set(site.vnodes(job))), len(site.models(job))) == (2, 1)
    assert place(site, job).startswith("scatter:excl")


def test_the_owners_place_stays_after_a_qmove(site):
    site.queue("whole", **EXCLUSIVE)
    site.period()
    job = site.qsub(f"-h {ONE_MODEL} -l place=vscatter")
    site.server.movejob(job, "whole")
    site.period()
    assert place(site, job) == "vscatter:group=model"


def test_a_routed_job_is_grouped_once_it_has_its_queues_place(site):
    site.queue("whole", started=False, **EXCLUSIVE)
    site.queue("router", queue_type="route", route_destinations="whole")
    site.period()
    site.wait(site.qsub(f"-q router {ONE_MODEL}"), **{"Resource_List.place": "scatter:excl:group=model"})


def test_qalter_changes_the_rest_of_place_and_our_group_goes_with_the_filter(site):
    job = site.qsub(f"-h {ONE_MODEL}")
    site.run(f"qalter -l place=scatter {job}")
    assert place(site, job) == "scatter:group=model"
    site.run(f"qalter -l select=2:ncpus=24 {job}")
    assert place(site, job) == "scatter:group=model"
    site.run(f"qalter -l select=2:node_filter=bigmem.or.ncpus==28 {job}")
    assert place(site, job) == "scatter"


@pytest.mark.parametrize("owners", [True, False], ids=["the owner's", "node_group_key"])
def test_a_derived_group_keeps_the_topology_that_the_job_would_have_had(site, owners):
    site.change("bro2", switch="sw3")
    site.change("has2", switch="sw3")
    if not owners:
        site.qmgr("set server node_group_key = switch", "set server node_group_enable = true")
    fillers = [site.fill(vnode) for vnode in ("has3", "bro3")]
    site.period()
    line = "-l select=2:ncpus=24:node_filter=model==pbs.same.and.ngpus==0 -l place=scatter" + ":group=switch" * owners
    first = site.qsub(line)
    site.wait(first, **{"Resource_List.place": "scatter:group=nf_g1"})
    site.periodic(False)
    second = site.qsub(line)
    assert (place(site, second), site.job(first)["job_state"]) == ("scatter:group=nf_g1", "Q")
    site.server.delete(fillers[1])
    assert (sorted(site.vnodes(first)), told(site, first)) == (["bro2", "bro3"], {"model": "bro"})


@pytest.mark.parametrize("same", ["ncpus==pbs.same", "mem==pbs.same.and.model==pbs.same"])
def test_a_derived_group_serves_for_numbers_and_for_several_resources_and_follows_the_vnodes(site, same):
    job = site.qsub(f"-h -l select=2:ncpus=16:node_filter={same}.and.switch!=sw1.and.ngpus==0 -l place=scatter")
    site.wait(job, **{"Resource_List.place": "scatter:group=nf_g1"})
    site.fill("san2", "has2")
    site.change("bro2", model="has", ncpus=24, mem="512gb")
    site.until(
        lambda: len({site.server.status("node", id=name)[0]["resources_available.nf_g1"] for name in ("bro2", "has3")}),
        1,
    )
    site.period()
    site.server.rlsjob(job)
    assert sorted(site.vnodes(job)) == ["bro2", "has3"]


def test_a_switch_that_serves_one_model_stands_for_both(empty):
    vnodes = {**hosts("has", 4, 24, "128gb"), **hosts("bro", 4, 28, "128gb")}
    empty.add({name: {**own, "switch": f"{name[:3]}sw{int(name[3]) % 2}"} for name, own in vnodes.items()})
    empty.qmgr("set server node_group_key = switch", "set server node_group_enable = true")
    site = empty.install()
    small, large = (site.qsub(f"-h -l select={n}:ncpus=24:node_filter=model==pbs.same") for n in (2, 3))
    assert (place(site, small), place(site, large)) == ("free:group=switch", "free:group=model")


def test_a_resource_is_grouped_by_as_the_server_spells_it(bare):
    bare.qmgr("create resource Rack type=string,flag=h")
    for vnode in ("san1", "has2", "bro3"):
        bare.change(vnode, Rack="r1" if vnode == "san1" else "r2")
    site = bare.install()
    job = site.qsub("-l select=2:node_filter=rack==pbs.same -l place=scatter")
    assert (place(site, job), sorted(site.vnodes(job))) == ("scatter:group=Rack", ["bro3", "has2"])


def test_a_job_that_no_longer_fits_any_group_never_spans_two(site):
    job = site.qsub(f"-h {ONE_MODEL}.and.ngpus==0 -l place=scatter")
    site.periodic(False)
    for vnode in ("has1", "bro1"):
        site.change(vnode, model="odd" + vnode)
    site.server.rlsjob(job)
    site.server.sleep(3)
    site.periodic(True)
    site.period(2)
    assert site.job(job)["job_state"] != "R"
    site.change("bro1", model="bro")
    assert site.models(job) == {"bro"}


def test_any_number_of_jobs_can_ask_for_one_switch(empty):
    vnodes = hosts("has", 80, 24, "128gb")
    empty.add({name: {**own, "switch": f"sw{int(name[3:]) % 40}"} for name, own in vnodes.items()})
    site = empty.install()
    jobs = [site.qsub("-l select=2:ncpus=24:node_filter=switch==pbs.same") for _ in range(40)]
    assert [len({int(vnode[3:]) % 40 for vnode in site.vnodes(job)}) for job in jobs] == [1] * 40


@pytest.mark.pbs_live
def test_a_grouped_job_runs_in_a_reservation(site):
    moved = site.qsub(f"-h {ONE_MODEL}")
    answer = site.run(f"pbs_rsub -I 20 -R {at(time.time() + 12)} -D 300 -l select=3:ncpus=28:model=bro")
    queue = answer.partition(".")[0]
    site.server.expect(RESV, {"reserve_state": (MATCH_RE, "CONFIRMED|RUNNING")}, answer.split()[0])
    site.server.movejob(moved, queue)
    site.server.rlsjob(moved)
    assert site.models(moved) == {"bro"}


def test_a_grouping_is_stored_as_text():
    stored = "v=1/since=7/group=Rack/default=scatter%3Aexcl/same.rack=r2/chunk=1"
    plan = StoredPlan.decode(stored)
    assert (plan.grouping, plan.encode()) == (Grouping("Rack", "scatter:excl", is_default=True), stored)


@pytest.mark.pbs_live
def test_our_group_does_not_hide_a_misspelt_one(site):
    assert "Unknown resource" in site.refusal("-l select=1:node_filter=model==pbs.same -l place=group=swich")
