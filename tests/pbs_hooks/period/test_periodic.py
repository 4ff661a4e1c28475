"""Tags follow the filters as vnodes come, go and change."""

import shutil
import time

import pytest

from pbs_hooks.period.memory import Memory
from pbs_hooks.state.folder import State
from pbs_hooks.testkit import MGR_CMD_DELETE, MGR_CMD_UNSET, NODE, RESV, RSC, Reservation
from tests.site import SMALL, at

BRO = ["bro1", "bro2", "bro3"]


def test_a_tag_follows_its_filter_without_a_change_to_the_job(site):
    job = site.qsub("-h -l select=1:node_filter=host==b*2.or.host==new*.or.switch==new")
    site.until(lambda: site.admitted(job), ["bro2"])
    select = site.select(job)
    site.add({"new1": {"ncpus": 28, "mem": "1gb"}})
    site.change("san1", switch="new")
    site.server.manager(MGR_CMD_DELETE, NODE, id="bro2")
    site.until(lambda: site.admitted(job), ["new1", "san1"])
    assert site.tag(job) and site.select(job) == select


@pytest.mark.parametrize("key", ["select=1:node_filter", "node_filter"])
def test_a_tag_stays_right_as_vnodes_come_change_and_go(site, key):
    job = site.qsub(f"-h -l {key}=ncpus==28")
    assert site.tag(job) and site.admitted(job) == BRO
    site.add({"new1": {"ncpus": 28, "mem": "1gb"}, "new2": {"ncpus": 64, "mem": "1gb"}})
    assert "new2" not in site.admitted(job)
    site.change("bro2", ncpus=14)
    site.server.manager(MGR_CMD_DELETE, NODE, id="bro3")
    site.until(lambda: site.admitted(job), ["bro1", "new1"])
    assert site.resources(job).get("nf_set") == (site.tag(job) if key == "node_filter" else None)


def test_a_new_kind_is_never_open_to_a_job_that_excludes_it(site):
    site.fill(*BRO)
    job = site.qsub("-l select=1:ncpus=28:node_filter=ncpus==28")
    site.add({"new1": {"ncpus": 64, "mem": "1gb"}})
    site.until(lambda: bool(site.tags()["new1"]), True)
    site.period()
    assert (site.admitted(job), "refusals" in site.resources(job)["nf_request"]) == (BRO, False)


def test_a_rolling_upgrade_alters_no_job_that_does_not_ask_about_it(bare):
    bare.qmgr("create resource os type=string,flag=h")
    for name, own in SMALL.items():
        bare.change(name, os="7" if own["model"] == "san" else "8")
    site = bare.install()
    job = site.qsub("-h -l select=1:node_filter=model!=san")
    select, admitted = site.select(job), site.admitted(job)
    for name in ("san1", "bro1", "san2"):
        site.change(name, os="9")
        site.period()
    assert (site.select(job), site.admitted(job)) == (select, admitted)
    assert site.admitted(site.qsub("-h -l select=1:node_filter=os==9")) == ["bro1", "san1", "san2"]


def test_a_cluster_of_many_kinds(bare):
    bare.add({f"odd{cores}": {"ncpus": cores, "mem": f"{2 * cores}gb"} for cores in range(40, 80)})
    site = bare.install()
    job = site.qsub("-h -l select=1:node_filter=ncpus.ge.77.or.model==bro")
    site.until(lambda: site.admitted(job), [*BRO, "odd77", "odd78", "odd79"])


def test_a_threshold_through_a_kind_is_exact(bare):
    bare.add({f"odd{n}": {"ncpus": 8, "mem": f"{65_000 + 100 * n}mb"} for n in range(8)})
    site = bare.install()
    job = site.qsub("-h -l select=1:node_filter=mem.ge.64gb.and.ncpus==8")
    site.until(lambda: site.admitted(job), ["odd6", "odd7"])


def test_a_reservation_keeps_off_a_new_kind_although_it_cannot_be_altered(site):
    start = int(time.time()) + 9999
    attributes = {"Resource_List.select": "1:node_filter=ncpus==28", "reserve_start": start, "reserve_end": start + 9}
    select = site.server.expect(
        RESV, {"reserve_state": "RESV_CONFIRMED"}, site.server.submit(Reservation(attrs=attributes))
    )
    job = site.qsub("-h -l select=1:node_filter=ncpus!=16")
    site.add({"new1": {"ncpus": 64, "mem": "1gb"}})
    site.until(lambda: "new1" in site.admitted(job), True)
    tag = select["Resource_List.select"].partition("nf_set=")[2]
    assert sorted(name for name, tags in site.tags().items() if tag in tags) == BRO


def test_a_vnode_that_comes_to_match_is_used_without_another_event(site):
    site.fill("san1")
    job = site.qsub("-l select=1:node_filter=host==san1.or.switch==new")
    site.wait(job, job_state="Q")
    site.period()
    site.change("has2", switch="new")
    assert site.vnodes(job) == ["has2"]


@pytest.mark.parametrize("key", ["select=1:node_filter", "node_filter"])
def test_filters_share_a_tag_until_they_disagree(site, key):
    first = site.qsub(f"-h -l {key}=host==b*2.or.switch==new")
    site.period()
    second = site.qsub(f"-h -l {key}=host==br*2")
    assert site.tag(first) and site.select(first) == site.select(second)
    site.change("san1", switch="new")
    site.until(lambda: (site.admitted(first), site.admitted(second)), (["bro2", "san1"], ["bro2"]))
    assert ("nf_set" in site.resources(second)) == (key == "node_filter")


def test_a_filter_that_matches_everything_keeps_off_a_vnode_that_changes_and_one_that_comes(site):
    job = site.qsub("-h -l select=1:node_filter=ncpus.lt.64.and.ngpus.ge.0")
    site.add({"new1": {"ncpus": 64, "mem": "1gb"}})
    assert "new1" not in site.admitted(job)
    site.change("san1", ncpus=64)
    site.until(lambda: set(site.tags()) - set(site.admitted(job)), {"san1", "new1"})


def test_a_tag_that_nothing_needs_is_retired(bare):
    site = bare.install(retire_after=12)
    kept, ended = site.qsub("-h -l node_filter=host==b*2"), site.qsub("-h -l node_filter=host==h*1")
    site.period()
    tag = site.tag(ended)
    site.server.delete(ended)
    site.period()
    assert tag in site.tags()["has1"]
    site.until(lambda: tag in site.tags()["has1"], False)
    assert site.admitted(kept) == ["bro2"]


def test_tags_are_found_again_after_the_state_folder_is_lost(site):
    jobs = [site.qsub(f"-h -l select=1:node_filter={text}") for text in ("ncpus==28", "host!=bro2", "host==h*1")]
    site.period()
    before = site.tags(), list(map(site.select, jobs))
    site.periodic(False)
    shutil.rmtree(str(site.state))
    site.periodic(True)
    site.until(lambda: site.cli("doctor")[0], 0)
    site.period()
    assert (site.tags(), list(map(site.select, jobs))) == before


SPY = """
import pbs
with open({path!r}, "a") as file:
    file.write("x")
pbs.event().reject("not now")
"""


def test_a_period_with_nothing_to_do_writes_nothing_and_starts_no_cycle(site):
    site.vnodes(site.qsub("-l node_filter=ncpus==28"))
    spy = site.write("spy", "")
    site.server.create_import_hook("spy", {"event": "runjob,modifyjob"}, SPY.format(path=str(spy)))
    site.qsub("-l node_filter=ncpus==28")
    site.period(4)

    def files():
        return {path: path.stat().st_mtime_ns for path in [spy, *site.state.rglob("*")] if path.name != "last_period"}

    before = files()
    site.server.sleep(5)
    assert spy.read_text() and files() == before


def test_one_job_with_a_lost_resource_stops_no_other(site):
    site.scheduling(False)
    broken, sound = site.qsub("-l node_filter=switch==sw1"), site.qsub("-l node_filter=ncpus==28")
    site.server.manager(MGR_CMD_DELETE, RSC, id="switch")
    site.server.log_match(f"nodefilter: {broken}: unknown resource 'switch'.")
    site.scheduling(True)
    assert site.models(sound) == {"bro"}
    assert site.job(broken)["job_state"] in "QW"


def test_an_unset_value_is_followed_too(site):
    job = site.qsub("-h -l node_filter=switch==sw1.and.ncpus.lt.28")
    site.until(lambda: site.admitted(job), ["has1", "san1"])
    site.server.manager(MGR_CMD_UNSET, NODE, "resources_available.switch", "san1")
    site.until(lambda: site.admitted(job), ["has1"])


def test_a_server_without_matching_vnodes_lets_no_filter_go_without_terms(empty):
    site = empty.install(no_match="queue")
    assert "nf_set" in site.resources(site.qsub("-l node_filter=ncpus.gt.4000"))


@pytest.mark.pbs_live
def test_which_queues_preempt_is_followed_while_nothing_starts_or_ends(site):
    site.period()
    site.qmgr("set sched default preempt_queue_prio = 77")
    site.until(lambda: State(site.state).snapshot().load.calendar.express, 77)


def test_a_job_that_has_come_too_close_to_a_reservation_gives_its_set_to_one_that_has_room(bare):
    site = bare.install(limits={"sets": 1})
    start = time.time() + 600
    site.run(f"pbs_rsub -I 30 -R {at(start)} -D 3600 -l select=1:ncpus=28:vnode=bro1")
    site.scheduling(False)
    site.period()
    older = site.qsub(f"-l select=1:ncpus=28:node_filter=host==b*1,walltime={start - time.time() - 8:.0f}")
    site.server.sleep(10)
    site.qsub("-l select=1:node_filter=host==s*1")
    site.until(lambda: list(Memory.read(State(site.state)).over_limit), [older])
