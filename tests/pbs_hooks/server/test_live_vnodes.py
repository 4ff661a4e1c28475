"""What the guard reads from the server."""

from nodefilter.conditions import Resource
from nodefilter.values import ResourceType
from pbs_hooks.server.live_vnodes import LiveVnodes
from placement import Inventory
from placement.planner.placed import HOST

MODEL = Resource("model", ResourceType.STRING)


def test_no_value_comes_from_the_snapshot():
    snapshot = Inventory.from_mapping({"old": {"host": "before", "model": "before"}})
    vnodes = LiveVnodes(lambda vnode, resource: "now", snapshot)
    assert vnodes.value("old", HOST) == vnodes.value("old", MODEL) == vnodes.value("new", HOST) == "now"
