"""A request stays as its owner wrote it."""

import pytest

from pbs_hooks.testkit import MATCH_RE

EITHER = "-l select=3:ncpus=8:node_filter=model==bro.else.model==has"
HAS, BRO = ([f"{model}{n}" for n in (1, 2, 3)] for model in ("has", "bro"))


@pytest.fixture
def two_queues(bare):
    bare.queue("a", **{"resources_default.place": "scatter"})
    bare.queue("b", **{"resources_default.place": "free"})
    return bare.install()


@pytest.mark.parametrize("snapshot", ["old", "new"])
@pytest.mark.parametrize(("given", "hosts"), [("by qsub", 3), ("by qalter", 3), ("not at all", 1)])
def test_an_own_place_that_equals_the_default_survives_a_qmove(two_queues, given, hosts, snapshot):
    site = two_queues
    site.periodic(snapshot == "new")
    filler = site.fill(*HAS, *BRO)
    if snapshot == "new":
        site.period()
    job = site.qsub(f"-q a {EITHER}" + " -l place=scatter" * (given == "by qsub"))
    if given == "by qalter":
        site.run(f"qalter -l place=scatter {job}")
    site.periodic(True)
    site.wait(job, **{"Resource_List.place": "scatter:group=model"})
    assert ("-l place=scatter" in site.cli("show", job)[1]) == (hosts == 3)
    site.run(f"qmove b {job}")
    site.period()
    site.server.delete(filler)
    assert len(set(site.vnodes(job))) == hosts


@pytest.mark.parametrize(
    "select",
    [
        "2:ncpus=4:mem_per_core=1gb:node_filter=ncpus.ge.24",
        "ranks=8:mem_per_rank=1gb:node_filter=model==bro",
        "1:whole_node=true",
        "1:mem=1gb:node_filter=model==has+2:mpiprocs=2:mem_per_rank=1gb",
    ],
)
def test_a_term_that_is_added_at_the_end_stays_there_and_can_be_cut_off_again(site, select):
    job = site.qsub(f"-h -l select={select}")
    shown = site.select(job)
    site.run(f"qalter -l select={shown}:switch=sw1 {job}")
    assert site.select(job) == f"{shown}:switch=sw1"
    site.run(f"qalter -l select={site.select(job).partition(':switch')[0]} {job}")
    assert site.select(job) == shown


def test_the_period_keeps_that_order_when_it_lays_the_job_out_again(site):
    site.scheduling(False)
    job = site.qsub("-l select=ranks=48:mem_per_rank=1gb,place=scatter")
    site.run(f"qalter -l select={'+'.join(each + ':arch=linux' for each in site.select(job).split('+'))} {job}")
    before = site.select(job)
    site.qmgr(*(f"set node {name} state = offline" for name in site.admitted(job)))
    site.until(lambda: site.select(job) != before, True)
    site.wait(job, **{"Resource_List.select": (MATCH_RE, "^[^+]*mem=[^+]*:arch=linux")})


def test_a_job_that_is_narrowed_again_follows_the_default_of_its_next_queue(two_queues):
    site = two_queues
    filler = site.fill(*HAS, *BRO)
    site.period()
    job = site.qsub(f"-h -q a {EITHER}")
    assert site.resources(job)["place"] == "scatter:group=model"
    site.server.delete(filler)
    site.until(lambda: site.admitted(job), BRO)
    site.run(f"qmove b {job}")
    site.wait(job, **{"Resource_List.place": "free:group=model"})
    site.server.rlsjob(job)
    assert site.vnodes(job) == ["bro1"] * 3
