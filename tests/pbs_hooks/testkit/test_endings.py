"""How a job ends when it is forced to, or when its MoM stops. Every expected value is what OpenPBS gives."""

import pytest

from pbs_hooks.testkit import JOB, MGR_CMD_CREATE, MGR_CMD_SET, NODE, RSC, SERVER

from .probes import finished, hook, job, said


@pytest.fixture
def server(pbs_server):
    pbs_server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True, "node_fail_requeue": 300})
    hook(pbs_server, "jobobit", "say('obit', j.job_state, j.substate, j.Exit_status)", "obit")
    hook(pbs_server, "execjob_epilogue,execjob_end", "say(e.type == pbs.EXECJOB_END, j.Exit_status)", "ends")
    return pbs_server


def running(server, seconds=100, **attributes):
    """It will not start again."""
    request = job(f"exec sleep {seconds}", select=f"1:vnode={server.hostname}", **attributes)
    name = server.expect(JOB, {"substate": 42}, server.submit(request))["id"]
    server.manager(MGR_CMD_SET, SERVER, {"scheduling": False})
    return name


def accounted(server, letter, name, status):
    return server.accounting_match(f";{letter};{name};.*Exit_status={status} ", regexp=True)


@pytest.mark.parametrize(
    "command, state, obituary, letter, status",
    [
        ("qdel -Wforce", "F", "5 53 None", "E", 265),
        ("qrerun", "Q", "5 63 -11", "R", -11),
        # PBS both signals the job and discards it, and either of the MoM's answers may come first.
        ("qrerun -Wforce", "Q", "(4 63 None|5 6[03] -11)", "R", -11),
    ],
)
def test_a_job_is_taken_off_a_mom_that_is_up(server, command, state, obituary, letter, status):
    name = running(server)
    server.shell(f"{command} {name}", "root")
    server.expect(JOB, {"job_state": state}, name)
    assert server.log_match(f"said<obit {obituary}>", regexp=True) and accounted(server, letter, name, status)
    assert server.log_match("said<True ")


def test_a_job_is_exiting_while_its_end_hook_sleeps_and_all_else_goes_on(pbs_server):
    hook(pbs_server, "execjob_end", "say('began'); time.sleep(5); say('ended')")
    name = pbs_server.submit(job("sleep 1"))
    pbs_server.log_match("said<began>")
    pbs_server.expect(JOB, {"job_state": "E"}, name, max_attempts=1)
    pbs_server.expect(JOB, {"substate": 42}, pbs_server.submit(job()))
    pbs_server.log_match("said<ended>", existence=False)
    assert pbs_server.log_match("said<ended>")


def test_a_hook_at_a_jobs_end_can_set_an_alarm_of_its_own(pbs_server):
    code = """
    import signal
    signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
    signal.alarm(1)
    say(attempt("time.sleep(5)"), signal.alarm(0))
    """
    hook(pbs_server, "execjob_epilogue", code)
    finished(pbs_server)
    assert said(pbs_server) == "ZeroDivisionError 0"


@pytest.mark.parametrize(
    "signal, rerunnable, state, letter", [("TERM", "y", "Q", "R"), ("KILL", "y", "Q", "R"), ("TERM", "n", "F", "E")]
)
def test_a_mom_that_starts_again_ends_the_jobs_that_it_had(server, signal, rerunnable, state, letter):
    name = running(server, 20, Rerunable=rerunnable)
    server.stop_mom(signal=signal)
    server.expect(NODE, {"state": "down"}, server.hostname)
    assert f"Server could not connect to MOM {name}" in server.shell(f"qdel {name}").stderr
    server.expect(JOB, {"job_state": "R"}, name, max_attempts=1)
    server.start_mom()
    server.expect(JOB, {"job_state": state, "Exit_status": -4}, name)
    assert (
        accounted(server, letter, name, -4) and server.log_match("said<False -4>") and server.log_match("said<True -4>")
    )


def test_a_mom_can_keep_its_jobs(server):
    name = running(server, 3)
    server.stop_mom(signal="INT")
    server.sleep(3)
    server.start_mom(keep_jobs=True)
    assert server.expect(JOB, {"job_state": "F", "Exit_status": 0, "run_count": 1}, name)


@pytest.mark.parametrize("rerunnable, state, obituary", [("y", "Q", "4 63 -20"), ("n", "F", "4 42 -20")])
def test_the_server_gives_up_on_a_mom_which_ends_the_job_when_it_is_back(server, rerunnable, state, obituary):
    server.manager(MGR_CMD_SET, SERVER, {"node_fail_requeue": 2})
    name = running(server, Rerunable=rerunnable)
    server.stop_mom()
    server.expect(JOB, {"job_state": state, "Exit_status": -20}, name)
    server.log_match(f"said<obit {obituary}>")
    server.start_mom()
    assert server.log_match("said<True -4>") and server.expect(JOB, {"job_state": state, "Exit_status": -20}, name)


def test_a_resource_that_is_not_defined_costs_the_job_all_that_hooks_have_set(pbs_server):
    pbs_server.manager(MGR_CMD_CREATE, RSC, {"type": "long", "flag": "h"}, "own")
    hook(pbs_server, "execjob_epilogue", "j.resources_used['own'] = 1; j.resources_used['bogus'] = 1")
    name = finished(pbs_server, "sleep 4")["id"]
    assert pbs_server.log_match(f"{name};unable to update attribute resources_used.bogus in job_obit")
    assert "resources_used.own" not in pbs_server.accounting_match(f";E;{name};")


@pytest.mark.parametrize("script", ["echo script", "sleep 50"])
@pytest.mark.parametrize(
    "code, status, printed",
    [
        ("e.progname = '/bin/echo'; e.argv = ['name', 'a b', 5]", "0", "a b 5"),
        ("e.progname = '/bin/cat'", "0", ".SC"),
        ("e.progname = '/none'", "254", "failed with error: No such file or directory"),
    ],
)
def test_a_launch_hook_can_run_another_program(pbs_server, script, code, status, printed):
    hook(pbs_server, "execjob_launch", code)
    assert finished(pbs_server, script, Join_Path="oe")["Exit_status"] == status
    assert (pbs_server.workdir / "out").read_text().endswith(printed + "\n")
