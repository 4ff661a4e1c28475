"""Who is stuck: stranded jobs, vnodes that are out of use, and draining by a filter."""

import json
import time

import pytest

from pbs_hooks.testkit import NODE, RESV, TEST_USER, TEST_USER1
from tests.site import at


def rows(out):
    return [line.split(None, 6) for line in out.splitlines()[1:]]


def drain(site, *vnodes):
    """pbsnodes takes only the hosts of MoMs, and these vnodes all share one."""
    for vnode in vnodes:
        site.qmgr(f"set node {vnode} state = offline", f"set node {vnode} comment = 'new disks'")


@pytest.fixture
def stranded(site):
    """A job whose only vnode has changed while it waited."""
    site.fill("has3")
    job = site.qsub("-l node_filter=bigmem")
    site.change("has3", bigmem=False)
    site.period()
    return job


@pytest.mark.core
def test_a_stranded_job_is_counted_everywhere(site, stranded):
    other = site.qsub("-l select=1:vnode=has3", TEST_USER1)
    reason = "the job can never run: no vnode matches."
    waiting = json.loads(site.cli("status", "--json")[1])["waiting"]
    assert waiting == [{"job": stranded, "user": TEST_USER, "cause": "stranded", "reason": reason}]
    assert f"Stranded: 1 job\n  {stranded}  {TEST_USER}  {reason}\n" in site.cli("status")[1]
    assert 'nodefilter_waiting_jobs{cause="stranded"} 1\n' in site.cli("status", "--prometheus")[1]
    status, out, _ = site.cli("doctor")
    assert (status, f"FAULT  jobs           no vnodes can run 1 waiting job: {stranded}\n" in out) == (1, True)
    status, out, _ = site.cli("why", "--all")
    assert (status, [row[:6] for row in rows(out)]) == (
        1,
        [
            [stranded, TEST_USER, "job.sh", "workq", "Q", "never"],
            [other, TEST_USER1, "job.sh", "workq", "Q", "unknown"],
        ],
    )


def test_why_as_json(site, stranded):
    status, out, _ = site.cli("why", "--all", "--json")
    (found,) = json.loads(out)
    assert (status, site.cli("why", "--json", stranded)[0]) == (1, 1)
    wanted = {"job": stranded, "user": TEST_USER, "name": "job.sh", "queue": "workq", "state": "Q", "never": True}
    assert found.items() >= {**wanted, "now": False, "start": None}.items()
    assert found["reason"] == "The job can never run: no vnode matches."
    assert [(each["change"], each["now"]) for each in found["sooner"]] == [("drop bigmem", True)]


def test_a_plain_job_that_a_requirement_strands_is_counted(site):
    site.scheduling(False)
    job = site.qsub("-l select=1:model=san")
    site.cli("install", "--config", site.write("more.json", json.dumps({"require": {"*": "model!=san"}})))
    assert [(each["job"], each["cause"]) for each in json.loads(site.cli("status", "--json")[1])["waiting"]] == [
        (job, "stranded")
    ]


def test_a_job_that_waits_for_new_vnodes_is_no_fault(bare):
    site = bare.install(no_match="queue")
    job = site.qsub("-l select=1:node_filter=ncpus.ge.99")
    site.period()
    assert site.cli("doctor")[0] == 0
    assert f"Stranded: 1 job\n  {job}" in site.cli("status")[1]


def test_without_says_whom_retiring_vnodes_would_strand(site):
    site.scheduling(False)
    requests = ["1:node_filter=model==san", "1:model=san", "1:node_filter=ncpus.le.24", "9:ncpus=16,place=scatter"]
    jobs = [site.qsub(f"-l select={each}") for each in requests]
    assert site.cli("why", "--all")[0] == 0
    status, out, error = site.cli("why", "--all", "--without", "model==san")
    assert (status, error) == (1, "As if 3 vnodes had been deleted: san[1-3]\n")
    assert [row[0] for row in rows(out) if row[5] == "never"] == [jobs[0], jobs[1], jobs[3]]
    assert [row[5] for row in rows(site.cli("why", "--all", "--without", "pbs.any")[1])] == ["never"] * 4
    assert "no vnode matches --without" in site.cli("why", "--all", "--without", "ncpus>99")[2]
    assert site.cli("why", "--all", "--without", "modle==san")[0] == site.cli("why", "--all", jobs[0])[0] == 2


@pytest.mark.parametrize("gone", ["vnode==san1", "model==san"])
def test_a_job_is_stranded_without_the_vnodes_of_its_reservation(site, gone):
    name = site.run(f"pbs_rsub -R {at(time.time() + 3600)} -D 3600 -l select=2:ncpus=16:model=san").split()[0]
    site.until(lambda: "resv_nodes" in site.server.status(RESV, id=name)[0], True)
    site.qsub(f"-q {name.partition('.')[0]} -l select=2:ncpus=16")
    assert site.cli("why", "--all", "--without", "model==bro")[0] == 0
    status, out, _ = site.cli("why", "--all", "--without", gone)
    assert (status, rows(out)[0][5]) == (1, "never")


def test_draining_by_a_filter_and_what_a_job_is_then_told(site):
    status, names, _ = site.cli("nodes", "--list", "model==bro or vnode=='gpu1[0]'")
    assert (status, sorted(names.splitlines())) == (0, ["bro1", "bro2", "bro3", "gpu1[0]"])
    drain(site, *names.split())
    job = site.qsub("-l select=2:ncpus=28:node_filter=model==bro")
    assert site.server.status(NODE, id="gpu1[0]")[0]["state"] == "offline"
    out = site.cli("why", job)[1]
    assert "The job can run in the queue workq, but its vnodes are offline.\n" in out
    assert "\nOffline: bro[1-3] (new disks)\n" in out
    assert rows(site.cli("why", "--all")[1])[0][6] == "Its vnodes are offline (new disks)."
    site.qmgr("set node bro1 state = free")
    assert "but its vnodes are partly offline.\n" in site.cli("why", job)[1]
    site.period()
    assert "its vnodes are partly down or offline" in site.refusal(
        "-l select=2:ncpus=28:model=bro,node_filter_check=now"
    )


@pytest.mark.pbs_live
def test_pbsnodes_takes_the_list(bare):
    host = bare.server.hostname
    names = bare.cli("nodes", "--list", f"vnode=={host}")[1]
    bare.run(f"pbsnodes -o -C 'old system' {names}", "root")
    drained = bare.server.status(NODE, id=host)[0]
    bare.run(f"pbsnodes -r -C '' {names}", "root")
    assert (drained["state"], drained["comment"]) == ("offline", "old system")


def test_a_job_whose_other_vnodes_would_do_is_told_that_they_are_busy(site):
    site.fill("bro1", "bro2")
    drain(site, "bro3")
    assert "but its vnodes are busy.\n" in site.cli("check", "--", "-l", "select=2:ncpus=28:model=bro")[1]


@pytest.mark.pbs_live
def test_a_job_is_told_of_the_reservation_that_has_its_vnodes(site):
    name = site.run(f"pbs_rsub -R {at(time.time() + 6)} -D 3600 -l select=3:ncpus=28:model=bro").split()[0]
    site.until(lambda: site.server.status(RESV, id=name)[0]["reserve_state"], "RESV_RUNNING")
    out = site.cli("check", "--", "-l", "select=1:model=bro")[1]
    assert "but its vnodes are reserved.\n" in out
    assert f"\nReserved: bro[1-3] ({name.partition('.')[0]})\n" in out


def test_a_saved_listing_says_down_with_the_comment(cli, tmp_path):
    listing = "n1\n state = state-unknown,down\n comment = node down: \x1b[2Jclosed\n resources_available.ncpus = 4\n"
    (tmp_path / "nodes").write_text(listing)
    out = cli("check", "--nodes", tmp_path / "nodes", "--", "-l", "ncpus=1")[1]
    assert out.startswith("Yes: the job can run, but its vnodes are down.\n")
    assert "\nDown: n1 (node down: ?[2Jclosed)\n" in out


@pytest.mark.pbs_live
def test_the_scheduler_writes_over_any_better_comment_and_why_translates_its_own(site):
    site.fill("has3")
    job = site.qsub("-l select=1:ncpus=4:node_filter=mem.ge.500gb")
    start = "Not Running: Insufficient amount of resource: "
    site.until(lambda: site.job(job).get("comment", "").startswith(start), True)
    print(site.job(job)["comment"])
    site.run(f"qalter -W 'comment=Its vnodes are busy' {job}", "root")
    site.scheduling(True)
    site.until(lambda: site.job(job)["comment"].startswith(start), True)
    assert "nf_set is how nodefilter says which vnodes the job may use." in site.cli("why", job)[1]
