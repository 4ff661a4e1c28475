import time
from types import SimpleNamespace

import pytest

from nodefilter import parse
from pbs_hooks.period.marker import Marker
from pbs_hooks.period.pace import Pace
from placement.marks.marking import Marking


@pytest.mark.parametrize("flooder_owes, written", [(False, 957), (True, 1)])
def test_one_users_mark_does_not_wait_for_the_tags_of_a_user_who_has_had_their_share(example, flooder_owes, written):
    inventory = example.inventory
    one = inventory.with_names(inventory.match(parse("host==bro001")))
    many = inventory.all & ~inventory.with_names(["bro002"])
    view = SimpleNamespace(cluster=example, marking=Marking(inventory.all))
    allocation = SimpleNamespace(
        marking=Marking(inventory.all, {"nf_m31": one}, {"tag": many}),
        waiting_users={"flooder", "newcomer"},
        users_waiting_for_tags={"flooder"},
    )
    pace = Pace()
    for _ in range(4 if flooder_owes else 0):
        pace.spend(1, {"flooder"}, time.time())
    orders = []

    assert Marker(SimpleNamespace(place=orders.append), pace).order(view, allocation, urgent=False) is None
    assert len(orders[0]) == written
    assert orders[0]["bro001"]["nf_m31"] is True
