"""An admin's change holds for the next qsub, and the period reads it without waiting for its interval."""

import time

import pytest

from pbs_hooks.server.commands import Commands
from pbs_hooks.state.folder import State
from pbs_hooks.state.records import Records
from pbs_hooks.testkit import MATCH_RE, TEST_USER

NEVER = "the job can never run: no vnode matches."


@pytest.fixture
def slow(bare):
    """A site at which no whole period comes by itself during a test."""
    site = bare.install(period=600)
    settle(site)
    return site


def settle(site):
    site.until(State(site.state).is_outdated, False)
    site.server.sleep(1)


@pytest.mark.parametrize(
    "changes, options",
    [
        pytest.param(
            ["set node san2 resources_available.mem = 2tb"], "-l node_filter=mem.ge.1tb", marks=pytest.mark.core
        ),
        (["set node san2 resources_available.model = bra"], "-l node_filter=model==bra"),
        (["set node san2 resources_available.ncpus = 200"], "-l select=ranks=200 -l place=pack"),
        (
            ["create resource os type=string,flag=h", "set node san2 resources_available.os = rocky"],
            "-l node_filter=os==rocky",
        ),
        (
            ["create queue own queue_type=e,enabled=true,started=true", "set node san2 queue = own"],
            "-q own -l node_filter=ncpus.le.16",
        ),
    ],
)
def test_a_job_for_a_vnode_that_has_just_been_changed_is_accepted_and_runs_there(slow, changes, options):
    slow.qmgr(*changes)
    assert slow.vnodes(slow.qsub(options)) == ["san2"]


def test_a_job_that_is_accepted_before_the_change_is_read_is_judged_afterwards(site):
    site.periodic(False)
    site.change("san2", mem="64gb")
    job = site.qsub("-h -l node_filter=mem.ge.1tb")
    assert site.refused("pbs_rsub -R 2359 -D 60 -l select=1:node_filter=mem.ge.1tb").endswith("in a few seconds.")
    site.periodic(True)
    site.wait(job, comment=(MATCH_RE, NEVER))
    settle(site)
    assert site.refusal("-l node_filter=mem.ge.1tb").splitlines()[0] == NEVER


def test_the_tags_follow_a_change_although_no_job_waits(slow):
    slow.change("san2", model="bro", ncpus=28, mem="128gb")
    slow.until(lambda: slow.tags()["san2"], slow.tags()["bro2"])


def test_what_changes_nothing_for_us_starts_no_period_and_neither_can_a_user(slow):
    last = Records(State(slow.state)).last_period()
    slow.qmgr("set node san2 comment = fan", "set server scheduling = true")
    slow.refused("qmgr -c 'set node san2 resources_available.mem = 2tb'")
    assert slow.refusal("-l node_filter=mem.ge.1tb").splitlines()[0] == NEVER
    slow.server.sleep(2)
    assert Records(State(slow.state)).last_period() == last


@pytest.mark.pbs_live
def test_a_job_for_a_new_node_is_accepted_before_its_mom_has_reported(empty):
    """While the node is gone it runs PBS's commands itself, as the kit would wait for the node's MoM."""
    site = empty.install(period=600)
    commands = Commands.of_this_host()
    host = site.server.hostnames[-1]  # The kit needs the nodes to stay in their order.
    commands.qmgr([f"delete node {host}"])
    time.sleep(3)
    commands.qmgr([f"create node {host}"])
    jobs = []
    for _ in range(4):
        options = ["-h", "-k", "oe", "-l", f"node_filter=vnode=={host}.and.mem.ge.1mb", "--", "/bin/sleep", "300"]
        jobs.append(commands.run("qsub", *options, user=TEST_USER).strip())
        time.sleep(1)
    site.server.rlsjob(jobs[0])
    assert site.vnodes(jobs[0]) == [host]
