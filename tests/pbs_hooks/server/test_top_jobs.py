"""The vnodes that the scheduler keeps for a top job."""

from pbs_hooks.server.calendars import Work, holds_of
from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.server.vnode_state import load_with
from pbs_hooks.state.snapshot import Snapshot
from placement.tags.tagging import Tagging

NODES = {name: {"resources_available.ncpus": "8"} for name in ("n1", "n2")}
CLUSTER = cluster_of(NODES, ServerSettings())
TOP_JOB = {"job_state": "Q", "estimated.start_time": "2000", "estimated.exec_vnode": "(n1:ncpus=8)+(n2:ncpus=1)"}
WORK = Work({"7.pbs": TOP_JOB}, now=1000)


def names(holds):
    return [list(CLUSTER.inventory.named(hold.vnodes)) for hold in holds]


def test_they_are_held_against_every_job_but_itself_also_in_a_snapshot():
    load = Snapshot.decode(Snapshot(CLUSTER, Tagging(), load_with(NODES, CLUSTER, WORK)).encode()).load
    assert [names(load.for_job(job).calendar.holds) for job in ("", "8.pbs", "7.pbs")] == [[["n1"]], [["n1"]], []]


def test_a_suggestion_keeps_off_even_a_small_part():
    assert names(holds_of(WORK, CLUSTER, however_small=True)) == [["n1", "n2"]]
