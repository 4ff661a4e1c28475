"""pbs.same, else and layouts, on a cluster that fills and empties."""

import collections
import time

import pytest

from pbs_hooks.names import PERIODIC_HOOK
from pbs_hooks.testkit import MATCH_RE, MGR_CMD_SET, QUEUE, SERVER, UNSET
from tests.site import PERIOD

HAS, BRO = ("has1", "has2", "has3"), ("bro1", "bro2", "bro3")
# With its free head chunk, the choice is not one that the scheduler could make.
ONE_MODEL = "-l select=3:ncpus=24:node_filter=model==pbs.same+1:ncpus=1:model=san"


def body(site, job):
    return {vnode[:3] for vnode in site.vnodes(job)[:3]}


def model(site, job):
    return site.resources(job)["nf_plan"].partition("is.model=")[2][:3]


def test_a_waiting_job_starts_within_two_periods_of_the_other_model_coming_free(bare):
    site, period = bare.install(period=4), 4
    fillers = {"has": site.fill(*HAS), "bro": site.fill(*BRO)}
    site.server.sleep(period + 1)
    job = site.qsub(ONE_MODEL)
    (other,) = set(fillers) - {model(site, job)}
    submitted = site.job(job)["qtime"]
    site.server.delete(fillers[other], wait=True)
    site.server.sleep(2 * period)
    assert (site.job(job)["job_state"], body(site, job), site.job(job)["qtime"]) == ("R", {other}, submitted)


def test_a_binding_that_is_no_better_is_left_alone(site):
    site.fill(*HAS, *BRO)
    site.period()
    job = site.qsub(ONE_MODEL)
    plan = site.resources(job)["nf_plan"]
    site.period(8)
    assert site.resources(job)["nf_plan"] == plan


def test_a_burst_spreads_over_the_models_and_the_plainest_goes_first(site):
    site.install(period=300)
    jobs = [site.qsub("-l select=3:ncpus=16:node_filter=model==pbs.same+1:ncpus=1:model=rom") for _ in range(3)]
    assert [body(site, job) for job in jobs] == [{"san"}, {"has"}, {"bro"}]


def test_rebinding_keeps_what_the_owner_has_altered(site):
    fillers = {"has": site.fill(*HAS), "bro": site.fill(*BRO)}
    site.period()
    job = site.qsub(ONE_MODEL)
    site.run(f"qalter -l select={site.select(job).replace('3:', '3:mem=1gb:', 1)} -l walltime=999 {job}")
    (other,) = set(fillers) - {model(site, job)}
    site.server.delete(fillers[other])
    assert (body(site, job), len(site.vnodes(job))) == ({other}, 4)
    assert (site.resources(job)["mem"], site.resources(job)["walltime"]) == ("3gb", "00:16:39")


def test_a_binding_made_for_an_older_state_of_the_job_is_refused(site):
    job = site.qsub("-h " + ONE_MODEL)
    stale = site.resources(job)["nf_plan"].replace("/chunk", "/was=00000000/chunk")
    message = site.refused(f"qalter -l select=3:ncpus=24:model=bro -l nf_plan={stale} {job}", "root")
    assert message.startswith("the job was altered while its new binding was being worked out.")


def test_an_array_is_rebound_through_its_parent(site):
    site.fill(*BRO)
    site.period()
    array = site.qsub("-J 1-2 " + ONE_MODEL)
    first, second = (array.replace("[]", f"[{number}]") for number in (1, 2))
    select = site.wait(first, job_state="R")["Resource_List.select"]
    site.server.delete(site.server.status("job")[0]["id"])
    assert (body(site, first), body(site, second), site.select(first)) == ({"has"}, {"bro"}, select)


def test_a_binding_lies_within_the_vnodes_of_the_queue(site):
    site.queue("new", *BRO)
    site.period()
    assert site.models(site.qsub("-q new -l select=2:node_filter=model==pbs.same")) == {"bro"}


def test_with_node_group_key_a_job_gets_one_model_and_one_switch(site):
    site.change("bro2", switch="sw3")
    site.server.manager(MGR_CMD_SET, SERVER, {"node_group_key": "switch", "node_group_enable": True})
    site.period()
    job = site.qsub("-l select=2:ncpus=16:node_filter=model==pbs.same.and.ngpus==0")
    assert "model=bro" in site.select(job) or site.admitted(job) == list(BRO)
    if site.is_live:  # The stand-in's first fit knows no groups.
        assert sorted(site.vnodes(job)) == ["bro2", "bro3"]


def test_a_queues_default_place_survives(site):
    site.server.manager(MGR_CMD_SET, QUEUE, {"resources_default.place": "scatter:excl"}, "workq")
    site.period()
    job = site.qsub("-l select=3:node_filter=model==pbs.same")
    assert (len(set(site.vnodes(job))), len(site.models(job))) == (3, 1)
    assert site.resources(job)["place"] == "scatter:excl:group=model"


def test_groups_of_pbs_same_are_independent(site):
    job = site.qsub("-l select=3:ncpus=28:nfilter=model==pbs.same.a+3:ncpus=20:nfilter=model==pbs.same.b")
    assert [vnode[:3] for vnode in site.vnodes(job)][:3] == ["bro"] * 3
    assert len({vnode[:3] for vnode in site.vnodes(job)[3:]} - {"bro"}) == 1


def test_else_takes_the_first_alternative_that_can_start(site):
    line = """-l 'select=3:ncpus=24:node_filter="model==bro else model==has"'"""
    assert site.models(site.qsub(line)) == {"bro"}
    site.period()
    assert site.models(site.qsub(line)) == {"has"}


def test_node_filter_wait_holds_out_for_the_earlier_alternative(site):
    site.fill(*BRO)
    site.period()
    began = time.time()
    job = site.qsub("""-l 'select=3:ncpus=24:node_filter="model==bro else model==has"' -l node_filter_wait=00:00:08""")
    site.server.sleep(4 * PERIOD)
    assert site.job(job)["job_state"] == "Q"
    assert site.models(job) == {"has"} and time.time() - began >= 7


@pytest.mark.parametrize("free, ranks", [(16, 12), (7, 7)])
def test_a_range_of_ranks_takes_as_many_as_are_free(site, free, ranks):
    site.fill("san2", "san3", *HAS, *BRO, "gpu1[0]", "gpu1[1]")
    site.change("san1", ncpus=free)
    site.period()
    assert site.ranks(site.qsub("-l select=ranks=4-12:mem_per_rank=1gb")) == {"san1": ranks}


def test_a_range_starts_with_its_most_on_an_idle_cluster_and_waits_for_its_least(site):
    assert sum(site.ranks(site.qsub("-l select=ranks=4-12")).values()) == 12
    filler = site.fill(*BRO)
    site.period()
    job = site.qsub("-l select=ranks=30-50:model=bro")
    site.period()
    assert site.job(job)["job_state"] == "Q"
    site.server.delete(filler)
    assert 30 <= sum(site.ranks(job).values()) <= 50


def test_ranks_are_exact_and_keep_to_one_shape(site):
    job = site.qsub("-l select=ranks=60:mem_per_rank=4gb:nfilter=ngpus==0 -l place=scatter")
    assert (sum(site.ranks(job).values()), len(site.models(job))) == (60, 1)
    assert site.resources(job)["mem"] == "240gb"


def test_a_site_can_lay_out_plain_jobs_too(bare):
    line, too_many = "-l select=2:mpiprocs=4:ompthreads=2", "-l select=1:ncpus=4:mpiprocs=4:ompthreads=2"
    assert bare.install().select(bare.qsub(line)) == "2:mpiprocs=4:ompthreads=2"
    site = bare.install(layout={"plain_jobs": True, "oversubscription": "reject"})
    assert site.select(site.qsub(line)) == "2:mpiprocs=4:ompthreads=2:ncpus=8"
    assert "mpiprocs" in site.refusal(too_many)
    site = bare.install(layout={"plain_jobs": True, "oversubscription": "correct"})
    fields = collections.ChainMap(
        *(dict([each.split("=")]) for each in site.select(site.qsub(too_many)).split(":")[1:])
    )
    assert int(fields["mpiprocs"]) * int(fields["ompthreads"]) <= int(fields["ncpus"])


CEILING = "-l select=ranks=8:ranks_per_node=4"


def test_ranks_are_laid_out_again_when_qalter_changes_place(site):
    job = site.qsub(f"-h {CEILING} -l place=scatter")
    assert "can never run" in site.refused(f"qalter -l place=pack {job}")
    site.periodic(False)
    site.run(f"qalter -l place=free {job}")
    site.periodic(True)
    site.server.rlsjob(job)
    assert list(site.ranks(job).values()) == [4, 4]


def test_ranks_are_laid_out_again_when_qmove_changes_place(site):
    site.queue("apart", started=False, **{"resources_default.place": "scatter"})
    site.period()
    job = site.qsub(f"-q apart {CEILING}")
    site.server.movejob(job, "workq")
    assert list(site.ranks(job).values()) == [4, 4]


def test_a_job_that_the_scheduler_cannot_place_is_told_why_until_that_is_mended(site):
    job = site.qsub("-l select=1:ncpus=16:node_filter=model==san+1:ncpus=16:node_filter=host==s*1")
    site.wait(job, comment=(MATCH_RE, "^nodefilter: there is room, but .* Put the most demanding chunk first"))
    site.scheduling(False)
    site.run(f"qalter -l select=1:ncpus=16:node_filter=host==s*1+1:ncpus=16:node_filter=model==san {job}")
    site.wait(job, comment=(UNSET, None))


def test_every_such_job_is_told_although_a_period_has_time_for_only_one(site):
    site.inject(PERIODIC_HOOK, "pbs_hooks.period.comments", "in_turns", "lambda real, jobs, *rest: jobs[:1]")
    jobs = [site.qsub("-l select=1:ncpus=16:node_filter=model==san+1:ncpus=16:node_filter=host==s*1") for _ in range(3)]
    for job in reversed(jobs):
        site.wait(job, comment=(MATCH_RE, "^nodefilter: there is room, but "))


@pytest.mark.pbs_live
def test_a_chunk_that_vscatter_keeps_from_spanning_vnodes_is_told_so(site):
    job = site.qsub("-l select=1:ncpus=48:node_filter=ngpus.gt.0 -l place=vscatter")
    site.wait(job, comment=(MATCH_RE, "^nodefilter: chunk 1 needs several vnodes of a host, .* place=scatter"))
    site.run(f"qalter -l place=scatter {job}")
    site.scheduling(True)
    assert site.vnodes(job) == ["gpu1[0]", "gpu1[1]"]
