"""A job that the guard refuses gets out of the way of others, also when the period is late, fails or has no disk."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from pbs_hooks.names import REFUSED
from pbs_hooks.period.lock import is_child_running
from pbs_hooks.server.sched_config import without_resource
from pbs_hooks.testkit import MATCH_RE
from tests.conftest import ROOT
from tests.pbs_hooks.hook.test_faults import children, start_server


@pytest.fixture
def misled(bare):
    """The scheduler ignores our tags, so it proposes san1 for any job."""
    site = bare.install(period=600)
    site.sched_config.write_text(without_resource(site.sched_config.read_text(), "nf_set"))
    site.qmgr("set sched default log_events = 767", "set server scheduling = false")
    site.server.sleep(3)
    return site


def starts_behind_a_refused_job(site, options):
    site.qsub(f"{options} -l select=1:ncpus=16:node_filter=ncpus.gt.16")
    plain = site.qsub("-l select=1:ncpus=16:host=san1")
    site.scheduling(True)
    return site.vnodes(plain) == ["san1"]


@contextlib.contextmanager
def full_disk(site):
    """The state folder is on a file system of its own, which has no block left."""
    kept = site.server.workdir / "kept"
    site.periodic(False)
    shutil.copytree(str(site.state), str(kept))
    subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=8m,mode=700", "tmpfs", str(site.state)])
    try:
        subprocess.check_call(["cp", "-a", f"{kept}/.", str(site.state)])
        with contextlib.suppress(OSError):
            (site.state / "filler").write_bytes(bytes(9 << 20))
        site.periodic(True)
        yield
    finally:
        subprocess.check_call(["umount", "--lazy", str(site.state)])


@pytest.mark.pbs_live
@pytest.mark.parametrize("options", ["", "-J 1-2"])
def test_with_a_full_disk_a_refused_job_starves_no_plain_job(misled, options):
    with full_disk(misled):
        misled.change("bro1", switch="other")
        misled.server.log_match("the periodic hook has failed: cannot write")
        assert starts_behind_a_refused_job(misled, options)


@pytest.mark.parametrize("options", ["", "-J 1-2"])
def test_while_the_period_fails_a_refused_job_starves_no_plain_job(misled, options):
    misled.inject("nodefilter_periodic", "pbs_hooks.period.period", "Period.run", "lambda *given: 1 / 0")
    misled.server.log_match("the periodic hook has failed")
    assert starts_behind_a_refused_job(misled, options)


def test_a_job_waits_if_the_guard_cannot_leave_its_note(misled):
    job = misled.qsub("-l select=1:ncpus=16:node_filter=ncpus.gt.16")
    misled.inject("nodefilter_periodic", "pbs_hooks.period.schedule", "Schedule._run_if_due", "lambda *given: None")
    (misled.state / (REFUSED + job)).symlink_to("/nowhere/note")
    misled.server.sleep(3)
    misled.scheduling(True)
    misled.wait(job, job_state="W")


def test_a_second_refusal_during_a_slow_period_gets_the_shortest_wait(misled):
    job = misled.qsub("-l select=1:ncpus=16:node_filter=ncpus.gt.16")
    misled.inject("nodefilter_periodic", "pbs_hooks.period.schedule", "Schedule._run_if_due", "lambda *given: None")
    misled.server.sleep(3)
    misled.scheduling(True)
    misled.until((misled.state / (REFUSED + job)).exists, True)
    misled.server.sleep(6)
    misled.scheduling(True)
    misled.wait(job, **{"Resource_List.nf_request": (MATCH_RE, "refusals=")})
    assert misled.stored(job).wait < time.time() + 10


ORPHAN = """
import os, time
from pbs_hooks.period.parent import is_orphan
reading, writing = os.pipe()
with open("/proc/self/comm", "w") as name:
    name.write("a_server")
server = os.getpid()
if os.fork():
    os.read(reading, 1)
    os._exit(0)
before = is_orphan()
os.write(writing, b"x")
while os.getppid() == server:
    time.sleep(0.01)
print(before, is_orphan())
"""


def test_a_child_knows_that_its_server_has_died_without_having_noted_which_that_was():
    assert subprocess.check_output([sys.executable, "-c", ORPHAN], cwd=str(ROOT)) == b"False True\n"


@pytest.mark.pbs_live
def test_a_child_whose_server_is_killed_before_it_has_loaded_our_code_leaves(site):
    server = int((site.server.home / "server_priv" / "server.lock").read_text())
    site.periodic(False)
    writers = set(children(server))
    slow_start = (
        "import time; time.sleep(2)\n" + (site.server.home / "server_priv/hooks/nodefilter_periodic.PY").read_text()
    )
    site.qmgr(f"import hook nodefilter_periodic application/x-python default {site.write('slow.py', slow_start)}")
    site.periodic(True)
    site.until(lambda: bool(set(children(server)) - writers), True)
    os.kill(server, signal.SIGKILL)
    try:
        time.sleep(5)
        assert not is_child_running(site.server.home)
    finally:
        start_server(site)
