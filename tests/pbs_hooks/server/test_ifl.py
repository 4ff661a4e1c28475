"""The period's connection to the server."""

import time
from unittest import mock

import pytest

from pbs_hooks.server.ifl import Connection


@pytest.mark.parametrize("idle, connections", [(15, 1), (899, 4), (9999, 4)])
def test_no_connection_is_used_that_the_server_may_have_closed(monkeypatch, idle, connections):
    ifl = mock.Mock(**{"pbs_connect.return_value": 3})
    connection = Connection(ifl)
    began = time.time()
    for period in range(4):
        monkeypatch.setattr(time, "time", mock.Mock(return_value=began + period * idle))
        connection.open()
    assert (ifl.pbs_connect.call_count, ifl.pbs_disconnect.call_count) == (connections, connections - 1)
