"""Stopping an install, an upgrade or an uninstall at each step, while jobs with a filter arrive."""

import signal
import subprocess
import sys

import attr
import pytest

from nodefilter import Error
from pbs_hooks.cli import admin
from pbs_hooks.server.commands import Commands
from pbs_hooks.testkit import JOB
from tests.pbs_hooks.deploy.test_install import everything, lines_of
from tests.pbs_hooks.deploy.test_upgrade import install_release

SAFE = "It is safe to stop here. Run the same command again to finish.\n"
# The scheduler would put each on san, were its filter ignored.
FILTERED = ("-l node_filter=model!=san", "-l select=1:node_filter=host==b*")


class Arrivals:
    def __init__(self, site):
        self.site = site
        self.accepted = []

    def submit(self, requests=FILTERED):
        for options in requests:
            self.accepted += self.site.server.shell(f"qsub {options} job.sh").stdout.split()

    def misplaced(self):
        jobs = self.site.server.status(JOB)
        return [job["id"] for job in jobs if job["id"] in self.accepted and "san" in job.get("exec_vnode", "")]

    def assert_all_run_rightly(self):
        assert self.accepted and not any("san" in self.site.models(job) for job in self.accepted)


def stop_at_each_step(site, monkeypatch, arguments, at_each_stop):
    """Runs the command again and again. Each run gets one step further, and Ctrl-C comes before the next.

    A real server would take many minutes to repeat the earlier steps in each run, so there they are left out.
    """
    taken = set()
    take = admin._take

    def take_one_more(steps, options):
        known = len(taken)

        def watched(step):
            def run():
                if len(taken) > known:
                    raise KeyboardInterrupt
                name = step.description.partition(" default /")[0]
                is_repeated = name in taken
                taken.add(name)
                return None if is_repeated and site.is_live else step.run()

            return attr.evolve(step, run=run)

        take([watched(step) for step in steps], options)

    with monkeypatch.context() as patch:
        patch.setattr(admin, "_take", take_one_more)
        while True:
            status, _, error = site.cli(*arguments)
            at_each_stop()
            if status == 0:
                return len(taken)
            assert (status, error) == (2, f"nodefilter: interrupted. {SAFE}")


@pytest.mark.parametrize("release", [None, "88ebf2b"])
def test_an_install_or_upgrade_can_be_stopped_at_each_step(bare, cli, monkeypatch, tmp_path, release):
    config = bare.write("site.json", '{"period": 1, "environment": {"enabled": false}}')
    if release:
        install_release(bare, release, config, tmp_path)
    arrivals = Arrivals(bare)
    assert stop_at_each_step(bare, monkeypatch, ["install", "--config", config], arrivals.submit) > 15
    arrivals.assert_all_run_rightly()
    bare.period()
    assert cli("doctor")[0] == 0


def test_an_install_by_hand_can_be_stopped_at_each_line(bare, cli, tmp_path):
    config = bare.write("site.json", '{"period": 1, "environment": {"enabled": false}}')
    assert cli("bundle", "--output", tmp_path, "--config", config)[0] == 0
    bare.server.add_sched_resource("nf_set")
    arrivals = Arrivals(bare)
    for line in lines_of(tmp_path / "install.qmgr"):
        bare.qmgr(line)
        arrivals.submit()
        bare.server.sleep(0.1)
    arrivals.assert_all_run_rightly()
    bare.period()
    assert cli("doctor")[0] == 0


def test_an_uninstall_can_be_stopped_at_each_step(bare, cli, monkeypatch):
    before = everything()
    site = bare.install()
    site.fill("has3")
    arrivals = Arrivals(site)
    requests = (*FILTERED, "-l node_filter=mem.ge.512gb")
    assert stop_at_each_step(bare, monkeypatch, ["uninstall", "--force"], lambda: arrivals.submit(requests)) > 40
    site.scheduling(True)
    site.server.sleep(2)
    assert {site.job(job)["job_state"] for job in arrivals.accepted} == {"R", "H"}
    assert arrivals.misplaced() == []
    site.server.delete([job["id"] for job in site.server.status(JOB)], wait=True)
    assert (cli("uninstall")[0], everything()) == (0, before)


def test_a_step_that_fails_says_how_to_go_on(bare, cli, monkeypatch):
    qmgr = Commands.qmgr

    def failing(self, lines):
        if lines and lines[0].endswith("nodefilter_queuejob.py"):
            raise Error("qmgr failed: the disk is full")
        return qmgr(self, lines)

    with monkeypatch.context() as patch:
        patch.setattr(Commands, "qmgr", failing)
        status, _, error = cli("install")
        assert status == 2 and error.startswith("nodefilter: qmgr: import hook nodefilter_queuejob ")
        assert error.endswith(f"\nqmgr failed: the disk is full\n{SAFE}")
    assert "node_filter" in bare.refusal(FILTERED[0])
    assert bare.install().models(bare.qsub(FILTERED[1])) == {"bro"}


def test_an_install_after_half_an_uninstall_keeps_the_config(bare, cli):
    site = bare.install(aliases={"new": "ncpus==28"})
    site.qmgr("delete hook nodefilter_queuejob")
    assert cli("install")[0] == 0
    assert site.models(site.qsub("-l node_filter=new")) == {"bro"}


def test_only_one_command_changes_the_server_at_a_time(bare, cli):
    refusal = (2, "", "nodefilter: another install or uninstall is running. Wait until it has ended.\n")
    with admin._changing_server():
        assert cli("install") == cli("uninstall") == refusal
    assert cli("install")[0] == 0


@pytest.mark.pbs_live
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_real_signal(bare, cli, stop):
    program = "import signal, sys; from pbs_hooks.cli import main; "
    program += "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main(['install', '--verbose']))"
    process = subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    next(line for line in process.stdout if b"create hook nodefilter_queuejob" in line)
    process.send_signal(stop)
    assert process.communicate()[1].decode() == (f"nodefilter: interrupted. {SAFE}" if stop == signal.SIGINT else "")
    arrivals = Arrivals(bare)
    arrivals.submit()
    assert cli("install")[0] == 0
    arrivals.submit()
    arrivals.assert_all_run_rightly()
