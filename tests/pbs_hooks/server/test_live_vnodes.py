"""What the guard reads from the server."""

import pytest

from nodefilter.conditions import Resource
from nodefilter.values import ResourceType
from pbs_hooks.server.live_vnodes import LiveVnodes
from placement import Inventory
from placement.planner.placed import HOST

MODEL = Resource("model", ResourceType.STRING)


@pytest.mark.parametrize("chunks, host", [(1000, "now"), (1001, "before")])
def test_only_the_names_of_a_large_jobs_known_vnodes_come_from_the_snapshot(chunks, host):
    snapshot = Inventory.from_mapping({"old": {"host": "before", "model": "before"}})
    vnodes = LiveVnodes(lambda vnode, resource: "now", snapshot, chunks)
    assert vnodes.value("old", HOST) == host
    assert vnodes.value("old", MODEL) == vnodes.value("new", HOST) == "now"
