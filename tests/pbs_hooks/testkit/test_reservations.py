"""Standing and degraded reservations. Every expected value is what OpenPBS gives."""

import time

import pytest

from pbs_hooks.testkit import JOB, MGR_CMD_SET, NODE, RESV, SERVER, PbsSubmitError, Reservation

from .probes import hook, job

TELLS = """
r = e.resv
say(pbs.REVERSE_HOOK_EVENT[e.type][16:], r.reserve_state, r.reserve_substate, r.reserve_index, r.resv_nodes)
"""


@pytest.fixture
def server(pbs_server):
    pbs_server.add_vnodes({name: {"resources_available.ncpus": 1} for name in ("n1", "n2")})
    pbs_server.manager(MGR_CMD_SET, SERVER, {"reserve_retry_time": 3, "log_events": 1023})
    hook(pbs_server, "resv_confirm,resv_begin,resv_end", TELLS)
    return pbs_server


def reserve(server, start=600, length=30, select="1:ncpus=1", **attributes):
    times = {"reserve_start": int(time.time()) + start, "reserve_duration": length}
    return server.submit(Reservation(attrs={**times, "Resource_List.select": select, **attributes}))


def state(server, name, word, substate, **more):
    return server.expect(RESV, {"reserve_state": "RESV_" + word, "reserve_substate": substate, **more}, name)


def test_each_occurrence_begins_and_ends_and_only_jobs_that_wait_stay(server):
    name = reserve(server, 4, 6, "1:vnode=n1", reserve_rrule="FREQ=MINUTELY;COUNT=2")
    state(server, name, "CONFIRMED", 2, reserve_index=1, reserve_count=2, reserve_rrule="FREQ=MINUTELY;COUNT=2")
    first, second = (server.submit(job("exec sleep 100", queue=name.partition(".")[0])) for _ in range(2))
    server.expect(JOB, {"job_state": "R"}, first)
    state(server, name, "CONFIRMED", 2, reserve_index=2)
    assert [(each["id"], each["job_state"]) for each in server.status(JOB)] == [(second, "Q")]
    server.expect(JOB, {"job_state": "R"}, second)
    for words in ("CONFIRM 2 2 1", "BEGIN 5 5 1", "END 5 5 1", "BEGIN 5 5 2", "END 5 5 2"):
        server.log_match(f"said<{words} (n1:ncpus=1)>")
    server.log_match("said<CONFIRM 2 2 2", existence=False)
    assert name.startswith("S") and server.accounting_match("recurrence_rrule=FREQ=MINUTELY;COUNT=2 timezone=UTC")


def test_every_occurrence_has_its_vnodes(server):
    until = time.strftime("%Y%m%dT%H%M%S", time.gmtime(time.time() + 600 + 4.5 * 3600))
    hook(server, "resv_confirm", "say(e.resv.reserve_execvnodes, e.resv.reserve_standing, e.resv.reserve_timezone)")
    name = reserve(server, select="1:vnode=n1", reserve_rrule=f"FREQ=HOURLY;INTERVAL=2;UNTIL={until}")
    state(server, name, "CONFIRMED", 2, reserve_count=3)
    server.log_match("said<3#(n1:ncpus=1){0-2} 1 UTC>")
    state(server, reserve(server, 600 + 3600, select="1:vnode=n1"), "CONFIRMED", 2)
    assert server.log_match(f"{reserve(server, 600 + 7200, select='1:vnode=n1')};Reservation denied")


def test_a_rule_is_refused(pbs_server):
    for rule, message in [
        ("junk", "Undefined iCalendar syntax$"),
        ("FREQ=MINUTELY", "A valid COUNT or UNTIL is required"),
        ("FREQ=MINUTELY;COUNT=2", "MINUTELY recurrence duration cannot exceed 1 minute"),
    ]:
        with pytest.raises(PbsSubmitError, match=message):
            reserve(pbs_server, length=200, reserve_rrule=rule)
    assert "a valid PBS_TZID" in pbs_server.shell("pbs_rsub -R 2359 -D 60 -r FREQ=DAILY").stderr


def test_a_reservation_is_degraded_until_its_vnode_is_back(server):
    name = reserve(server, select="1:vnode=n1")
    state(server, name, "CONFIRMED", 2)
    server.manager(MGR_CMD_SET, NODE, {"state": "offline"}, "n1")
    state(server, name, "DEGRADED", 10)
    server.log_match(f"{name};Next attempt to reconfirm reservation")
    server.manager(MGR_CMD_SET, NODE, {"state-": "offline"}, "n1")
    assert state(server, name, "CONFIRMED", 2, resv_nodes="(n1:ncpus=1)")


@pytest.mark.parametrize("start, word, number", [(600, "CONFIRMED", 2), (3, "RUNNING", 5)])
def test_a_degraded_reservation_is_confirmed_again_on_another_vnode(server, start, word, number):
    name = reserve(server, start, 120)
    lost = state(server, name, word, number)["resv_nodes"][1:3]
    server.manager(MGR_CMD_SET, NODE, {"state": "offline"}, lost)
    other = "(n2:ncpus=1)" if lost == "n1" else "(n1:ncpus=1)"
    state(server, name, word, number, resv_nodes=other)
    assert server.log_match(f"said<CONFIRM {number} {number} None {other}>", max_attempts=4)


def test_a_degraded_reservation_begins_and_ends(server):
    name = reserve(server, 6, 4, "2:ncpus=1")
    state(server, name, "CONFIRMED", 2)
    server.manager(MGR_CMD_SET, NODE, {"state": "offline"}, "n2")
    assert server.log_match("said<BEGIN 5 10 None") and server.log_match("said<END 5 10 None")
