"""Access lists, limits, and what qmgr says of hooks. Every expected value is what OpenPBS gives."""

import pytest

from pbs_hooks.testkit import (
    HOOK,
    JOB,
    MATCH_RE,
    MGR_CMD_CREATE,
    MGR_CMD_SET,
    MGR_CMD_UNSET,
    NODE,
    QUEUE,
    SERVER,
    TEST_USER1,
    PbsSubmitError,
)

from .probes import GROUP, OPEN, held, job


def refusal(server, request):
    with pytest.raises(PbsSubmitError) as caught:
        server.submit(request)
    return str(caught.value)[len("qsub: ") :]


@pytest.mark.parametrize(
    "settings",
    [
        {"acl_user_enable": True, "acl_users": "pbsuser1"},
        {"acl_user_enable": True, "acl_users": "-pbsuser,+"},
    ],
)
def test_an_access_list_lets_in_only_some(pbs_server, settings):
    pbs_server.manager(MGR_CMD_SET, QUEUE, settings, "workq")
    assert refusal(pbs_server, held()) == "Unauthorized Request"
    assert pbs_server.submit(held(user=TEST_USER1))


def test_a_queue_has_an_access_list_of_groups(pbs_server):
    pbs_server.manager(MGR_CMD_SET, QUEUE, {"acl_group_enable": True, "acl_groups": "root"}, "workq")
    assert refusal(pbs_server, held()) == "Unauthorized Request"
    pbs_server.manager(MGR_CMD_SET, QUEUE, {"acl_groups": GROUP}, "workq")
    assert pbs_server.submit(held())


def test_the_server_has_an_access_list_too(pbs_server):
    pbs_server.manager(MGR_CMD_SET, SERVER, {"acl_user_enable": True, "acl_users": "pbsuser1"})
    assert refusal(pbs_server, held()).startswith("Unauthorized Request")


@pytest.mark.parametrize(
    "kind, settings, message",
    [
        (QUEUE, {"max_queued": "[o:PBS_ALL=1]"}, "Maximum number of jobs already in queue workq"),
        (QUEUE, {"max_queued": "[u:pbsuser=1]"}, "Maximum number of jobs for user pbsuser already in queue workq"),
        (QUEUE, {"max_queued": "[u:PBS_GENERIC=1]"}, "would exceed queue generic's per-user limit"),
        (QUEUE, {"max_queued": "[g:PBS_GENERIC=1]"}, "would exceed queue workq's per-group limit"),
        (QUEUE, {"max_queued": "[p:x=1]"}, "Maximum number of jobs for project x already in queue workq"),
        (SERVER, {"max_queued": "[o:PBS_ALL=1]"}, "Maximum number of jobs already in complex"),
        (SERVER, {"max_queued": f"[g:{GROUP}=1]"}, f"Maximum number of jobs for group {GROUP} already in complex"),
        (SERVER, {"max_queued": "[u:PBS_GENERIC=1]"}, "would exceed complex's per-user limit"),
    ],
)
def test_a_limit_on_queued_jobs(pbs_server, kind, settings, message):
    pbs_server.manager(MGR_CMD_SET, kind, settings, "workq" if kind == QUEUE else None)
    pbs_server.submit(held(project="x"))
    assert refusal(pbs_server, held(project="x")) == message


def test_a_limit_on_the_size_of_an_array(pbs_server):
    pbs_server.manager(MGR_CMD_SET, QUEUE, {"max_array_size": 2}, "workq")
    assert refusal(pbs_server, held(array_indices_submitted="1-3")) == "Array job exceeds server or queue size limit"


def test_a_queue_may_take_only_routed_jobs(pbs_server):
    pbs_server.manager(MGR_CMD_SET, QUEUE, {"from_route_only": True}, "workq")
    pbs_server.manager(MGR_CMD_CREATE, QUEUE, {**OPEN, "queue_type": "route", "route_destinations": "workq"}, "route")
    assert refusal(pbs_server, job()) == "Access to queue is denied"
    assert pbs_server.expect(JOB, {"queue": "workq"}, pbs_server.submit(job(queue="route")))


def test_a_job_waits_in_a_routing_queue_for_a_destination_that_is_closed(pbs_server):
    pbs_server.manager(MGR_CMD_SET, QUEUE, {"enabled": False}, "workq")
    pbs_server.manager(MGR_CMD_CREATE, QUEUE, {**OPEN, "queue_type": "route", "route_destinations": "workq"}, "route")
    assert pbs_server.expect(JOB, {"queue": "route"}, pbs_server.submit(job(queue="route")), offset=1, max_attempts=1)


@pytest.mark.parametrize("settings", [{"max_run": "[u:PBS_GENERIC=1]"}, {"max_run_res.mem": "[u:pbsuser=15mb]"}])
def test_a_limit_on_running_jobs_holds_back_one_user(pbs_server, settings):
    pbs_server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": 3}, pbs_server.hostname)
    pbs_server.manager(MGR_CMD_SET, QUEUE, settings, "workq")
    _, second = (pbs_server.submit(job(mem="10mb")) for _ in range(2))
    pbs_server.expect(JOB, {"job_state": "R"}, pbs_server.submit(job(user=TEST_USER1, mem="10mb")))
    assert pbs_server.expect(JOB, {"job_state": "Q", "comment": (MATCH_RE, "limit")}, second)


@pytest.mark.parametrize(
    "line, message",
    [
        ("create hook one", "hook name 'one' already registered, try another name"),
        ("set hook one event=periodic,freq=0", "set_hook_freq: freq value '0' of a hook must be > 0"),
        ("set hook one freq=5", "Can't set hook freq value"),
        ("set hook one alarm=-1", "set_hook_alarm: alarm value '-1' of a hook must be > 0"),
        ("set hook one order=1001", "order given (1001) is outside the acceptable range of [1, 1000]"),
        ("set hook one event=bogus", "invalid argument (bogus) to event"),
        ("set hook one fail_action=offline_vnodes", "Can't set hook fail_action value to 'offline_vnodes'"),
        ("set hook one user=pbsuser", "Can't set hook user value to 'pbsuser'"),
        ("set hook one enabled=maybe", "unexpected value 'maybe'"),
        ("set hook one bogus=1", "Undefined attribute  - bogus"),
        ("s h none enabled=1", "none does not exist!\nqmgr: hook error returned from server"),
        ("l h none", "hook not found"),
        ("import hook one application/x-python default broken.py", "Failed to compile script"),
        ("delete queue none", "Unknown queue\nqmgr: Error (15018) returned from server"),
    ],
)
def test_qmgr_refuses(pbs_server, line, message):
    pbs_server.manager(MGR_CMD_CREATE, HOOK, id="one")
    (pbs_server.workdir / "broken.py").write_text("def (\n")
    done = pbs_server.shell(f"qmgr -c '{line}'", "root")
    assert done.returncode and message in done.stderr


def test_a_hook_is_listed_with_its_defaults_and_its_events_in_the_order_of_pbs(pbs_server):
    # Not the server's periodic event: PBS keeps the timer of a hook that loses it, and may then log without end.
    pbs_server.create_import_hook("one", {"event": "exechost_periodic,execjob_begin,queuejob"}, "pass\n")
    pbs_server.manager(MGR_CMD_SET, HOOK, {"event-": "queuejob", "fail_action": "offline_vnodes"}, "one")
    pbs_server.expect(
        HOOK, {"event": "execjob_begin,exechost_periodic", "freq": 120, "debug": "false"}, "one", max_attempts=1
    )
    assert pbs_server.shell("qmgr -c 'export hook one application/x-python default'", "root").stdout == "pass\n"
    pbs_server.manager(MGR_CMD_UNSET, HOOK, "event", "one")
    assert pbs_server.expect(HOOK, {"event": '""', "fail_action": "none"}, "one", max_attempts=1)


def test_the_older_limits(pbs_server):
    pbs_server.manager(MGR_CMD_SET, QUEUE, {"max_queuable": 2, "max_user_run": 1}, "workq")
    _, second = (pbs_server.submit(job()) for _ in range(2))
    assert refusal(pbs_server, job()) == "Maximum number of jobs already in queue"
    assert pbs_server.expect(JOB, {"job_state": "Q", "comment": (MATCH_RE, "limit")}, second)


def test_what_an_owner_may_not_ask(pbs_server):
    running = pbs_server.expect(JOB, {"substate": 42}, pbs_server.submit(job(Rerunable="n")))["id"]
    waiting = pbs_server.submit(held())
    for line in (f"qhold -h s {waiting}", f"qrun {waiting}", f"qrerun {running}"):
        assert "Unauthorized Request" in pbs_server.shell(line).stderr
    assert "job is not rerunnable" in pbs_server.shell(f"qrerun {running}", "root").stderr


def test_a_vnode_is_taken_offline_and_a_number_is_added_to(pbs_server):
    host = pbs_server.hostname
    pbs_server.shell(f"pbsnodes -o -C why {host}", "root")
    pbs_server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": 5}, host)
    pbs_server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus+": 2}, host)
    wanted = {"state": "offline", "comment": "why", "resources_available.ncpus": 7}
    assert pbs_server.expect(NODE, wanted, host, max_attempts=4)
