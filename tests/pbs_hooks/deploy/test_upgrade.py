"""Installing over earlier releases, whose own hooks have stored the jobs, reservations, marks, tags and config."""

import json
import subprocess
import sys
import time

import pytest

from pbs_hooks.config import read_config, read_config_file
from pbs_hooks.job.decide import keep
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import Record
from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.state.site import Site
from pbs_hooks.testkit import JOB, MATCH_RE, NODE, RESV, RSC, SERVER, TEST_USER, TEST_USER1, Reservation
from placement.capacity.load import CORES
from placement.planner.defaults import need_of
from placement.request.select_text import keys_in
from placement.request.terms import is_mark
from placement.vnodes.bitset import union
from tests.conftest import DATA, ROOT
from tests.pbs_hooks.deploy.test_install import applied
from tests.site import SMALL, at, available

CONFIG = {
    "period": 1,
    "aliases": {"new": "ncpus==28"},
    "environment": {"enabled": False},
    "user_cap": {"enabled": True},
}
SAN, HAS, BRO = ({f"{model}{n}" for n in (1, 2, 3)} for model in ("san", "has", "bro"))
# What is submitted, and where it may run.
JOBS = {
    "-l select=1:node_filter=new": BRO,
    "-l node_filter=ncpus==24": HAS,
    "-l node_filter=model==bro": BRO,
    "-l nodes=2,node_filter=ncpus==24": HAS,
    "-l select=1:node_filter=model==san.and.host!=san1": {"san2", "san3"},
    "-l select=2:node_filter=model==pbs.same.and.ncpus==24": HAS,
    "-l 'select=2:node_filter=model==pbs.same.a[/chunk=9/].and.ncpus==28'": BRO,
    """-l 'select=1:node_filter="ncpus==28 else ncpus==99"'""": BRO,
    "-l select=ranks=4-6:mem_per_rank=1gb:node_filter=ncpus==24": HAS,
}


def install_release(site, commit, config, folder):
    """By hand, from the bundle that the commit's own code writes."""
    archive = subprocess.run(["git", "-C", str(ROOT), "archive", commit], stdout=subprocess.PIPE)
    if archive.returncode:
        pytest.skip(f"this needs a git clone that has the commit {commit}")
    subprocess.run(["tar", "-x", "-C", str(folder)], input=archive.stdout, check=True)
    code = f"from pbs_hooks.cli import main; main(['bundle', '--config', {str(config)!r}, '--output', 'bundle'])"
    subprocess.run([sys.executable, "-c", code], cwd=str(folder), stdout=subprocess.DEVNULL, check=True)
    applied(site, folder / "bundle" / "install.qmgr")
    site.server.add_sched_resource("nf_set")


def test_an_upgrade_from_6f3b183_loses_nothing(bare, cli, tmp_path):
    site = bare
    site.qmgr('set server max_run_res.ncpus = "[u:PBS_GENERIC=200]"')
    install_release(site, "6f3b183", site.write("old.json", json.dumps(CONFIG)), tmp_path)
    site.until(lambda: (site.state / "snapshot").exists(), True)
    running = site.qsub("-l select=1:node_filter=ncpus==16")
    site.vnodes(running)
    start = int(time.time()) + 9999
    attributes = {"Resource_List.select": "1:node_filter=ncpus==16", "reserve_start": start, "reserve_end": start + 60}
    reservation = site.server.submit(Reservation(attrs=attributes))
    site.server.expect(RESV, {"reserve_state": "RESV_CONFIRMED"}, reservation)
    array = site.qsub("-h -J 1-2 -l select=1:node_filter=ncpus==28")
    site.until(lambda: site.admitted(array), sorted(BRO))
    # Its periodic hook would not survive one of these jobs, so the others are still waiting for their tags.
    site.periodic(False)
    site.server.sleep(3)
    held = {site.qsub(f"-h {options}"): allowed for options, allowed in JOBS.items()}
    waiting = site.qsub("-l select=1:node_filter=switch==sw2.and.ncpus==28")
    later = int(time.time()) + 25
    timed = site.qsub(f"-a {at(later)} -l select=1:node_filter=switch==sw3.and.ncpus==28")
    site.wait(waiting, job_state="W")
    tagged = {job: site.select(job) for job in (running, array)}

    assert cli("install")[::2] == (0, "")

    assert site.server.expect(JOB, {"exec_vnode": (MATCH_RE, "bro2")}, waiting, max_attempts=40)
    site.wait(timed, Execution_Time=time.ctime(later))
    assert {job: site.select(job) for job in tagged} == tagged
    assert site.admitted(running) == ["san1", "san2", "san3"]
    site.until(lambda: sum("group=model" in site.resources(job)["place"] for job in held), 2)
    site.server.rlsjob([array, *held])
    assert [job for job, allowed in held.items() if not set(site.vnodes(job)) <= allowed] == []
    assert site.models(array.replace("[]", "[2]")) == site.models(site.qsub("-l node_filter=new")) == {"bro"}
    site.server.expect(RESV, {"reserve_state": "RESV_CONFIRMED"}, reservation)
    site.period()
    assert cli("doctor")[0] == 0
    site.install()
    site.server.expect(SERVER, {"max_run_res.ncpus": "[u:PBS_GENERIC=200]"})


LATER_CONFIG = {
    **CONFIG,
    "user_cap": {"enabled": False},
    "spare": {"filters": ["bigmem"], "plain_jobs": True},
    "access": {"users": [TEST_USER]},
    "features": {"ranks": True},
}
LATER_JOBS = {
    "-l select=1:ncpus=24": HAS - {"has3"} | BRO | {"gpu1[0]", "gpu1[1]"},
    "-l select=2:node_filter=ncpus==pbs.same.and.ncpus==28": BRO,
    "-l select=1:whole_node=true:node_filter=model==san.and.host!=san3": {"san1", "san2"},
    "-l select=1:node_filter=new,walltime=100 -l select2=1:node_filter=ncpus==28,walltime2=200": BRO,
    "-l select=2:node_filter=switch==pbs.distinct.and.ncpus==28": BRO,
}


def marks(site):
    return sorted(each["id"] for each in site.server.status(RSC) if is_mark(each["id"]))


def test_an_upgrade_from_88ebf2b_carries_marks_over_and_deletes_them(bare, cli, tmp_path):
    site = bare
    install_release(site, "88ebf2b", site.write("old.json", json.dumps(LATER_CONFIG)), tmp_path)
    site.until(lambda: (site.state / "plain_queues").exists() and "nf_ready" in str(site.server.status(NODE)), True)
    site.period()
    running = site.qsub("-l select=1:node_filter=ncpus==24")
    site.wait(running, substate=42)
    start = int(time.time()) + 9999
    attributes = {"Resource_List.select": "1:node_filter=ncpus==16", "reserve_start": start, "reserve_end": start + 60}
    reservation = site.server.submit(Reservation(attrs=attributes))
    reserved = site.server.expect(RESV, {"reserve_state": "RESV_CONFIRMED"}, reservation)["Resource_List.select"]
    array = site.qsub("-h -J 1-2 -l select=1:node_filter=ncpus==28")
    held = {site.qsub(f"-h {options}"): allowed for options, allowed in {**JOBS, **LATER_JOBS}.items()}
    site.period(3)
    assert all("nf_ready" in select for select in (reserved, site.select(running), site.select(array)))
    assert any("nf_g1" in site.resources(job)["place"] for job in held)

    assert cli("install")[::2] == (0, "")

    site.until(lambda: [job for job in (*held, array) if any(map(is_mark, keys_in(site.select(job))))], [])
    assert not any(is_mark(name) for job in held for name in site.resources(job))
    site.server.rerunjob(running)
    site.wait(running, job_state="R", run_count=2)
    for job, allowed in {running: HAS, **held}.items():
        site.server.rlsjob(job)
        assert set(site.vnodes(job)) <= allowed
        site.server.delete(job, wait=True)
    site.server.rlsjob(array)
    assert site.models(array.replace("[]", "[2]")) == {"bro"}
    assert read_config_file(site.state / "sound_config") == read_config(json.dumps(LATER_CONFIG))

    named = sorted(filter(is_mark, keys_in(reserved)))
    for _ in range(4):
        if marks(site) != named:
            site.server.sleep(30)
    assert (marks(site), cli("doctor")[0]) == (named, 0)
    site.server.delete(reservation, wait=True)
    site.until(lambda: marks(site), [])


def test_an_upgrade_from_143094c_ends_its_waits_and_widens_its_jobs(bare, cli, tmp_path):
    site = bare
    site.queue("apart", **{"resources_default.place": "scatter"})
    config = {**LATER_CONFIG, "access": {}, "limits": {"sets_per_user": 8}}
    install_release(site, "143094c", site.write("old.json", json.dumps(config)), tmp_path)
    site.until(lambda: (site.state / "plain_queues").exists() and all(site.tags().values()), True)
    filler = site.fill(*sorted(SAN))
    site.period()
    start = int(time.time()) + 9999
    attributes = {"Resource_List.select": "1:node_filter=ncpus==24", "reserve_start": start, "reserve_end": start + 60}
    reservation = site.server.submit(Reservation(attrs=attributes))
    site.server.expect(RESV, {"reserve_state": "RESV_CONFIRMED"}, reservation)
    sets = [f"san{n}|{other}" for n in (1, 2, 3) for other in ("has1", "has2", "bro1")]
    select = "1:ncpus=16:model=san+1:ncpus=1:node_filter=host=="
    *within_it, past_the_limit = [site.qsub(f"-l 'select={select}{hosts}'", TEST_USER1) for hosts in sets]
    site.wait(past_the_limit, job_state="W")
    by_default = site.qsub("-h -q apart -l select=2:node_filter=model==pbs.same.and.ncpus==28")
    narrowed = site.qsub("-h -l select=2:ncpus=16:node_filter=model==san.else.model==bro")
    array = site.qsub("-h -J 1-2 -l select=1:node_filter=ncpus==28")
    held = {site.qsub(f"-h {options}"): allowed for options, allowed in {**JOBS, **LATER_JOBS}.items()}
    site.period(2)
    assert site.admitted(narrowed) == sorted(SAN)

    assert cli("install")[::2] == (0, "")

    site.wait(past_the_limit, job_state="Q")
    site.until(lambda: site.admitted(narrowed), sorted(BRO))
    site.server.rlsjob([narrowed, by_default])
    assert site.models(narrowed) == site.models(by_default) == {"bro"} and len(set(site.vnodes(by_default))) == 2
    site.server.delete([*within_it, filler, narrowed, by_default], wait=True)
    assert site.vnodes(past_the_limit)[1] in ("san3", "bro1")
    site.server.delete(past_the_limit, wait=True)
    for job, allowed in held.items():
        site.server.rlsjob(job)
        assert set(site.vnodes(job)) <= allowed
        site.server.delete(job, wait=True)
    site.server.rlsjob(array)
    assert site.models(array.replace("[]", "[2]")) == {"bro"}
    assert site.server.expect(RESV, {"reserve_state": "RESV_CONFIRMED"}, reservation)["resv_nodes"].startswith("(has")
    assert cli("doctor")[0] == 0


def test_a_mark_is_deleted_soon_after_the_history_has_let_go_of_it(site):
    site.qmgr("set server job_history_enable = true", "create resource nf_m01 type = boolean, flag = h")
    site.qmgr("set hook nodefilter_queuejob enabled = false", "set hook nodefilter_periodic enabled = false")
    job = site.qsub("-h -l select=1:nf_m01=False")
    site.run(f"qdel {job}")
    site.install()
    site.server.sleep(40)
    assert marks(site) == ["nf_m01"]
    site.run(f"qdel -x {job}")
    site.until(lambda: marks(site), [])


SAMPLES = json.loads((DATA / "stored.json").read_text())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["commit"])
def test_what_an_earlier_release_has_stored_is_read_whole(sample):
    """It needs no history: `stored.json` has the jobs and reservations above, as each commit wrote them."""
    texts = {name: {key: str(value) for key, value in own.items()} for name, own in SMALL.items()}
    nodes = {name: available({"host": name, "vnode": name, **own}) for name, own in texts.items()}
    types = {"model": "string", "switch": "string", "bigmem": "boolean", "ngpus": "long"}
    settings = ServerSettings({name: {"type": each, "flag": "h"} for name, each in types.items()})
    site = Site.idle(cluster_of(nodes, settings), read_config(json.dumps(sample["config"])))
    job = (Job.from_reservation if sample["is_reservation"] else Job.from_status)("1", sample["attributes"])
    desired = keep(Record.of(job, site.cluster, {}), site, 0)
    usable = union(need_of(planned, desired.option.context).eligible for planned in desired.plan.planned_chunks)
    ncpus = int(desired.chunks[0].chunk.get("ncpus") or 1)
    big_enough = site.cluster.inventory.mask(site.cluster.meeting(CORES, ncpus))
    assert set() < set(site.cluster.inventory.named(usable & big_enough)) <= set(sample["allowed"])
