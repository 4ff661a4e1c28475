"""Choices on a busy cluster, by the calendar and by the rules that PBS applies."""

import json
import time

import pytest

from pbs_hooks.testkit import MATCH_RE, RESV, SET, TEST_USER1
from tests.site import SMALL, at

SAN, HAS, BRO = ([f"{model}{n}" for n in (1, 2, 3)] for model in ("san", "has", "bro"))
HOUR = "-l walltime=1:00:00"
CHOICES = {
    "same": "-l select=3:ncpus=24:node_filter=model==pbs.same -l place=scatter",
    "head": "-l select=3:ncpus=24:node_filter=model==pbs.same+1:ncpus=1 -l place=scatter",
    "else": """-l 'select=3:ncpus=24:node_filter="model==has else model==bro"' -l place=scatter""",
}
choices = pytest.mark.parametrize("choice", CHOICES.values(), ids=list(CHOICES))


def occupy(site, vnodes, walltime, seconds=999, more=""):
    select = "+".join(f"1:ncpus={SMALL[name]['ncpus']}:vnode={name}" for name in vnodes)
    job = site.run(f"qsub {more} -l select={select} -l walltime={walltime} -- /bin/sleep {seconds}", TEST_USER1)
    site.vnodes(job)
    return job


def body(site, job):
    return {vnode[:3] for vnode in site.vnodes(job)[:3]}


def strict_ordering(site):
    if site.is_live:
        site.sched_config.write_text(site.sched_config.read_text() + "\nstrict_ordering: True ALL\n")
        site.run(f"kill -HUP $(cat {site.sched_config.parent}/sched.lock)", "root")


def checked(site, cli, *options):
    return json.loads(cli("check", "--json", "--", *options)[1])


@choices
def test_the_job_waits_for_the_model_that_comes_free_first_and_later_jobs_do_not_take_it(site, choice):
    strict_ordering(site)
    occupy(site, HAS, "10:00:00")
    soon = occupy(site, BRO, "60")
    site.period()
    job = site.qsub(f"{choice} {HOUR}")
    later = [site.qsub(f"-l select=1:ncpus=28:model=bro {HOUR}") for _ in range(3)]
    site.period()
    site.periodic(False)
    site.server.delete(soon)
    assert body(site, job) == {"bro"}
    assert [site.job(each)["job_state"] for each in later] == ["Q"] * 3


def test_a_job_moves_when_another_choice_becomes_clearly_earlier(site):
    has = occupy(site, HAS, "2:00:00")
    occupy(site, BRO, "5:00:00")
    site.period()
    job = site.qsub(f"{CHOICES['head']} {HOUR}")
    assert "model=has" in site.select(job)
    site.run(f"qalter -l walltime=10:00:00 {has}", "root")
    site.wait(job, **{"Resource_List.select": (MATCH_RE, "model=bro")})


@pytest.mark.parametrize("choice", [*CHOICES.values(), "-l select=ranks=72"], ids=[*CHOICES, "ranks"])
@pytest.mark.parametrize("queue", ["long", "router"])
def test_a_job_keeps_to_the_vnodes_of_its_queues_default_chunk(bare, cli, choice, queue):
    bare.qmgr("create resource Qlist type=string_array,flag=h")
    bare.server.add_sched_resource("Qlist")
    for vnode in SMALL:
        bare.change(vnode, Qlist="short,long" if vnode in (*BRO, "san3") else "short")
    bare.queue("long", **{"default_chunk.Qlist": "long"})
    bare.queue("router", queue_type="route", route_destinations="long")
    site = bare.install()
    assert body(site, site.qsub(f"-q {queue} {choice}")) == {"bro"}
    assert site.models(site.qsub("-l select=1:ncpus=8:node_filter=qlist==long")) == {"san"}
    answer = checked(site, cli, "-q", queue, "-l", "select=3:ncpus=24:node_filter=model==pbs.same")
    assert (answer["now"], answer["same"]) == (False, {"model": "bro"})


def test_a_filter_wins_over_the_queues_default_or_is_refused_with_the_reason(site, cli):
    site.queue("old", **{"default_chunk.model": "san"})
    site.period()
    assert checked(site, cli, "-q", "old", "-l", "select=1:node_filter=model==bro")["chunks"][0]["vnodes"] == BRO
    assert site.models(site.qsub("-q old -l select=1:node_filter=model==bro")) == {"bro"}
    assert site.models(site.qsub("-q old -l node_filter=model==bro")) == {"bro"}
    assert site.models(site.qsub("-q old -l select=1:node_filter=model!=has")) == {"san"}
    assert site.models(site.qsub("-q old -l 'select=3:ncpus=24:node_filter=model=bro|has.and.model==pbs.same'")) == {
        "has"
    }
    assert site.refusal("-q old -l 'select=1:node_filter=model=bro|has'").splitlines()[0] == (
        "the job can never run: the queue old adds model=san to each chunk (default_chunk), and PBS lets only one "
        "value take its place. Name one model, or add 'and model==pbs.same', or join the values with 'else'."
    )


@pytest.mark.parametrize(
    "limit",
    [
        'set server max_run_res.ncpus = "[u:PBS_GENERIC=100]"',
        pytest.param(
            'set queue workq max_run_res.ncpus = "[u:PBS_GENERIC=10],[u:pbsuser=100]"', marks=pytest.mark.pbs_live
        ),
        "set queue workq resources_max.ncpus = 100",
        "set server resources_max.ncpus = 100",
    ],
)
def test_a_range_takes_no_more_than_the_limits_allow(site, limit):
    site.qmgr(limit)
    site.period()
    assert 64 <= sum(site.ranks(site.qsub("-l select=ranks=64-256")).values()) <= 100


def test_a_range_leaves_room_for_its_owners_running_jobs(site):
    site.qmgr('set server max_run_res.ncpus = "[u:PBS_GENERIC=60]"')
    site.fill("san1")
    site.period()
    assert sum(site.ranks(site.qsub("-l select=ranks=10-80")).values()) == 44


@pytest.mark.pbs_live
def test_else_falls_back_when_the_free_nodes_are_held_for_a_top_job(site):
    strict_ordering(site)
    occupy(site, ["has3"], "600")
    top = site.qsub(f"-l select=3:ncpus=24:model=has {HOUR}", TEST_USER1)
    site.wait(top, **{"estimated.start_time": (SET, None)})
    site.period()
    line = """-l 'select=1:ncpus=24:node_filter="model==has else model==bro"' -l walltime="""
    assert (site.models(site.qsub(line + "3600")), site.models(site.qsub(line + "100"))) == ({"bro"}, {"has"})


@pytest.mark.pbs_live
def test_a_job_that_does_not_start_where_we_expect_it_to_tries_its_next_choice(site):
    for vnode in HAS:
        site.qmgr(f"set node {vnode} no_multinode_jobs = true")
    assert body(site, site.qsub(CHOICES["else"])) == {"bro"}


@pytest.mark.pbs_live
@choices
def test_an_express_job_goes_where_it_can_preempt(site, choice):
    site.queue("express", Priority=200)
    occupy(site, HAS, "600", more="-q express")
    occupy(site, BRO, "10:00:00")
    site.period()
    assert body(site, site.qsub(f"-q express {choice} {HOUR}")) == {"bro"}


def reserve(site, choice, start):
    answer = site.run(f"pbs_rsub -I 30 -R {at(start)} -D 600 {choice}")
    assert answer.endswith(" CONFIRMED")
    return site.server.status(RESV, id=answer.split()[0])[0]["resv_nodes"][1:4]


@pytest.mark.pbs_live
@choices
def test_a_reservation_gets_a_model_that_is_free_in_its_window(site, choice):
    start = time.time() + 3600
    occupy(site, BRO, "600")
    assert reserve(site, "-l select=3:ncpus=24:model=has", start) == "has"
    site.period()
    assert reserve(site, choice, start + 300) == "bro"
    assert reserve(site, choice, start + 2000) == "has"


@pytest.mark.pbs_live
@pytest.mark.parametrize(
    "options",
    [
        "-l min_walltime=3:00:00",
        "-l min_walltime=1:00:00,max_walltime=3:00:00",
        "-l min_walltime=10",
        "-l min_walltime=1:00:00,max_walltime=30:00",
        "-l max_walltime=1:00:00",
        "-l min_walltime=1:00:00 -J 1-2",
    ],
)
def test_the_dry_run_refuses_the_jobs_that_shrink_to_fit_which_pbs_refuses(site, cli, options):
    site.qmgr("set queue workq resources_max.walltime = 2:00:00", "set queue workq resources_min.walltime = 60")
    assert site.refusal(f"-l select=1:node_filter=bigmem {options}")
    assert not checked(site, cli, "-l", "select=1:node_filter=bigmem", *options.split())["accepted"]


@pytest.mark.pbs_live
def test_a_job_that_shrinks_to_fit_has_room_only_if_its_least_walltime_does(site, cli):
    reserve(site, "-l select=3:ncpus=24:model=has", time.time() + 1800)
    options = ["-l", "select=1:node_filter=model==has", "-l"]
    answers = [checked(site, cli, *options, f"min_walltime={least},max_walltime=9000")["now"] for least in (600, 3600)]
    assert answers == [True, False]
    assert site.models(site.qsub(" ".join([*options, "min_walltime=600,max_walltime=9000"]))) == {"has"}


def test_check_and_why_say_when_the_job_and_each_choice_would_start(site, cli):
    occupy(site, HAS, "10:00:00")
    bro = occupy(site, BRO, "3:00:00")
    free = int(time.mktime(time.strptime(site.wait(bro, stime=(SET, None))["stime"]))) + 3 * 3600
    options = ["-l", "select=3:ncpus=24:node_filter=model==pbs.same", "-l", "place=scatter", *HOUR.split()]
    answer = checked(site, cli, *options)
    assert (answer["start"], answer["same"]) == (free, {})
    lines = [" ".join(line.split()) for line in answer["message"].splitlines()]
    assert {"bro fits in about 3 hours", "has fits in about 10 hours"} < set(lines)
    said = f"It would not start before {time.ctime(free)}, in about 3 hours, unless running jobs end early."
    assert said in answer["message"].splitlines()
    assert said in cli("why", site.qsub(" ".join(options)))[1]


def test_there_is_no_telling_behind_jobs_without_a_walltime(site, cli):
    site.fill(*BRO)
    answer = checked(site, cli, "-l", "select=1:node_filter=model==bro")
    assert answer["start"] is None
    assert "There is no telling when it would start, as it waits for jobs that have no walltime." in answer["message"]


def test_running_subjobs_are_in_the_calendar(site):
    has = occupy(site, HAS, "2:00:00")
    array = site.qsub("-J 1-3 -l select=1:ncpus=28:model=bro -l walltime=5:00:00")
    site.vnodes(array.replace("[]", "[3]"))
    site.period()
    site.run(f"qalter -l walltime=10:00:00 {has}", "root")
    site.period()
    assert "model=bro" in site.select(site.qsub(f"-h {CHOICES['head']} {HOUR}"))
    site.run(f"qalter -l walltime=1:00:00 {has}", "root")
    site.period()
    job = site.qsub(f"{CHOICES['head']} {HOUR}")
    assert "model=has" in site.select(job)
