"""Installing over release 0.1.0, whose own hooks have stored the jobs, the reservation, the tags and the config."""

import json
import subprocess
import sys
import time

import pytest

from pbs_hooks.testkit import JOB, MATCH_RE, RESV, SERVER, Reservation
from tests.conftest import ROOT
from tests.pbs_hooks.deploy.test_install import applied
from tests.site import at

RELEASE = "6f3b183"
CONFIG = {
    "period": 1,
    "aliases": {"new": "ncpus==28"},
    "environment": {"enabled": False},
    "user_cap": {"enabled": True},
}
BRO, HAS = {"bro1", "bro2", "bro3"}, {"has1", "has2", "has3"}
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


def test_an_upgrade_loses_nothing(bare, cli, tmp_path):
    site = bare
    site.qmgr('set server max_run_res.ncpus = "[u:PBS_GENERIC=200]"')
    install_release(site, RELEASE, site.write("old.json", json.dumps(CONFIG)), tmp_path)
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
