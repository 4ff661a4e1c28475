"""Sets follow their filters as vnodes come, go and change."""

import pytest

from pbs_hooks.testkit import JOB, MGR_CMD_DELETE, MGR_CMD_UNSET, NODE, RSC

BRO = ["bro1", "bro2", "bro3"]


def test_a_tag_follows_its_filter_without_a_change_to_the_job(site):
    job = site.qsub("-h -l select=1:node_filter=ncpus==28")
    site.until(lambda: site.tagged(job), BRO)
    select = site.select(job)
    site.add({"new1": {"ncpus": 28, "mem": "1gb"}})
    site.change("bro2", ncpus=14)
    site.server.manager(MGR_CMD_DELETE, NODE, id="bro3")
    site.period()
    assert (site.tagged(job), site.select(job)) == (["bro1", "new1"], select)


def test_a_vnode_that_comes_to_match_is_used_without_another_event(site):
    site.fill("san1")
    job = site.qsub("-l select=1:node_filter=host==san1.or.switch==new")
    site.wait(job, job_state="Q")
    site.period()
    site.change("has2", switch="new")
    assert site.vnodes(job) == ["has2"]


@pytest.mark.parametrize("key", ["select=1:node_filter", "node_filter"])
def test_filters_share_a_tag_until_they_disagree(site, key):
    first, second = site.qsub(f"-h -l {key}=ncpus==28"), site.qsub(f"-h -l {key}=model==b*")
    assert site.select(first) == site.select(second)
    site.change("san1", ncpus=28)
    site.until(lambda: (site.tagged(first), site.tagged(second)), ([*BRO, "san1"], BRO))
    assert ("nf_set" in site.resources(second)) == (key == "node_filter")


def test_a_filter_that_stops_matching_everything_gets_a_tag(site):
    job = site.qsub("-h -l select=1:node_filter=ncpus.lt.64")
    assert "nf_set" not in site.select(job)
    site.change("san1", ncpus=64)
    site.until(lambda: set(site.tags()) - set(site.tagged(job)), {"san1"})


def test_a_set_that_nothing_needs_is_retired(bare):
    site = bare.install(retire_after=8)
    kept, ended = site.qsub("-h -l node_filter=ncpus==28"), site.qsub("-h -l node_filter=ncpus==24")
    site.period()
    site.server.delete(ended)
    site.period()
    assert site.tags()["has1"]
    site.until(lambda: site.tags()["has1"], set())
    assert site.tagged(kept) == BRO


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
    files = {path: path.stat().st_mtime_ns for path in [spy, *site.state.rglob("*")]}
    site.period(2)
    assert spy.read_text() and {path: path.stat().st_mtime_ns for path in [spy, *site.state.rglob("*")]} == files


def test_one_job_with_a_lost_resource_stops_no_other(site):
    site.scheduling(False)
    broken, sound = site.qsub("-l node_filter=switch==sw1"), site.qsub("-l node_filter=ncpus==28")
    site.server.manager(MGR_CMD_DELETE, RSC, id="switch")
    site.server.log_match(f"nodefilter: {broken}: unknown resource 'switch'.")
    site.scheduling(True)
    assert site.models(sound) == {"bro"}
    assert site.server.expect(JOB, {"job_state": "Q"}, broken)


def test_an_unset_value_is_followed_too(site):
    job = site.qsub("-h -l node_filter=switch==sw1.and.ncpus.lt.28")
    site.until(lambda: site.tagged(job), ["has1", "san1"])
    site.server.manager(MGR_CMD_UNSET, NODE, "resources_available.switch", "san1")
    site.until(lambda: site.tagged(job), ["has1"])


def test_a_server_without_matching_vnodes_lets_no_filter_go_untagged(empty):
    site = empty.install(no_match="queue")
    assert "nf_set" in site.resources(site.qsub("-l node_filter=ncpus.gt.4000"))
