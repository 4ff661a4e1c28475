import shutil
import time

import pytest


def tagged(server, job):
    tag = job.resources["select"].partition("nf_set=")[2].partition(":")[0]
    return sorted(name for name, has in server.vnodes.items() if tag in has.get("nf_set", "").split(","))


def state_folder(server):
    return server.home / "server_priv" / "nodefilter"


@pytest.fixture
def later(monkeypatch):
    def advance(seconds):
        now = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: now)

    return advance


def test_a_tag_follows_its_filter_without_a_change_to_the_job(server):
    job = server.qsub("-l select=1:node_filter=ncpus==28")
    server.period()
    select = job.resources["select"]
    server.add_vnode("new1", ncpus=28, mem="1gb")
    server.vnodes["bro2"]["ncpus"] = "14"
    del server.vnodes["bro3"]
    server.period()
    assert (tagged(server, job), job.resources["select"]) == (["bro1", "new1"], select)


def test_newly_tagged_vnodes_start_a_cycle_without_turning_scheduling_on(server):
    server.qsub("-l select=1:node_filter=ncpus==28")
    server.period()
    server.add_vnode("new1", ncpus=28, mem="1gb")
    server.period()
    assert server.commands[-1] == ["qmgr", "-c", "set sched default scheduling += false"]


@pytest.mark.parametrize("key", ["select=1:node_filter", "node_filter"])
def test_filters_share_a_tag_until_they_disagree(server, key):
    first, second = server.qsub(f"-l {key}=ncpus==28"), server.qsub(f"-l {key}=model==b*")
    assert first.resources["select"] == second.resources["select"]
    server.add_vnode("new1", ncpus=28, model="sky")
    server.period()
    assert tagged(server, first) == ["bro1", "bro2", "bro3", "new1"]
    assert tagged(server, second) == ["bro1", "bro2", "bro3"]
    assert second.own_select == key.startswith("select")


def test_a_filter_that_stops_matching_everything_gets_a_tag(server):
    job = server.qsub("-l select=1:node_filter=ncpus.ge.16")
    server.add_vnode("tiny", ncpus=2)
    server.period()
    assert tagged(server, job) == sorted(set(server.vnodes) - {"tiny"})


def test_a_set_that_nothing_needs_is_retired(server, later):
    kept, ended = server.qsub("-l node_filter=ncpus==28"), server.qsub("-l node_filter=ncpus==24")
    server.period()
    del server.jobs[ended.id]
    server.period()
    later(3500)
    server.period()
    server.period()
    assert tagged(server, ended) == ["has1", "has2", "has3"]
    later(200)
    server.period()
    server.period()
    assert (tagged(server, ended), tagged(server, kept)) == ([], ["bro1", "bro2", "bro3"])
    assert "nf_set" not in server.vnodes["has1"]


def test_a_period_with_nothing_to_do_changes_nothing(server):
    server.qsub("-l node_filter=ncpus==28")
    server.period()
    server.cycle()
    server.period()
    before = (state_folder(server) / "snapshot").stat().st_ino
    server.commands.clear()
    server.period()
    assert server.commands == [["pbsnodes", "-av"], ["qmgr", "-c", "print server"], ["qmgr", "-c", "list sched"]]
    assert (state_folder(server) / "snapshot").stat().st_ino == before


def test_the_state_folder_is_rebuilt_from_the_jobs(server):
    job = server.qsub("-l node_filter=ncpus==28")
    shutil.rmtree(str(state_folder(server)))
    server.period()
    server.cycle()
    assert job.vnodes == ["bro1"]
    assert state_folder(server).stat().st_mode & 0o777 == 0o700


def test_tags_edited_by_hand_are_put_right(server):
    job = server.qsub("-l node_filter=ncpus==28")
    server.period()
    server.vnodes["san1"]["nf_set"] = server.vnodes["bro1"].pop("nf_set") + ",junk"
    server.period()
    assert (tagged(server, job), "nf_set" in server.vnodes["san1"]) == (["bro1", "bro2", "bro3"], False)


def test_one_job_with_a_lost_resource_stops_no_other(server):
    broken, sound = server.qsub("-l node_filter=switch==sw1"), server.qsub("-l node_filter=ncpus==28")
    server.qmgr("delete resource switch")
    server.period()
    server.cycle()
    assert (broken.state, sound.state) == ("Q", "R")
    assert any(line.startswith(f"nodefilter: {broken.id}: unknown resource 'switch'.") for line in server.log)


def test_a_server_without_vnodes_lets_no_filter_go_untagged(install):
    server = install(no_match="queue")
    server.vnodes.clear()
    server.period()
    assert "nf_set" in server.qsub("-l node_filter=ncpus.gt.4").resources
