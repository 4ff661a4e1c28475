"""Hooks on the execution host. Every expected value is what OpenPBS gives."""

import pytest

from pbs_hooks.testkit import (
    HOOK,
    JOB,
    MATCH_RE,
    MGR_CMD_CREATE,
    MGR_CMD_DELETE,
    MGR_CMD_SET,
    NODE,
    RSC,
    SERVER,
    UNSET,
)

from .probes import GROUP, finished, hook, job, said


@pytest.fixture
def server(pbs_server):
    pbs_server.manager(MGR_CMD_CREATE, RSC, {"type": "long", "flag": "h"}, "own")
    return pbs_server


def output(server):
    return (server.workdir / "out").read_text()


@pytest.mark.parametrize(
    "event, reaches_job, reaches_server",
    [
        ("begin", True, True),
        ("prologue", False, True),
        ("launch", False, True),
        ("epilogue", False, True),
        ("end", False, False),
    ],
)
def test_where_a_variable_and_a_used_resource_get_to(server, event, reaches_job, reaches_server):
    hook(server, f"execjob_{event}", "j.Variable_List['ADDED'] = 5; j.resources_used['own'] = 3; j.comment = 'mine'")
    shown = finished(server, "echo $ADDED")
    assert output(server) == ("5\n" if reaches_job else "\n")
    assert ("ADDED=5" in shown["Variable_List"], shown.get("resources_used.own") == "3") == (reaches_server,) * 2
    assert shown["comment"].startswith("Job run at")


def test_an_epilogue_can_replace_what_the_mom_has_measured(server):
    hook(server, "execjob_epilogue", "j.resources_used['mem'] = pbs.size('3gb')")
    assert server.accounting_match(f";E;{finished(server)['id']};.*resources_used.mem=3gb", regexp=True)


@pytest.mark.parametrize(
    "event, seen",
    [
        ("begin", "0 0 False False None False"),
        ("prologue", "4 41 True False None True"),
        ("launch", "4 41 True True None True"),
        ("epilogue", "5 50 True True 1 True"),
        ("end", "-1 58 True True 1 True"),
    ],
)
def test_how_far_the_job_has_got_in_each_event(server, event, seen):
    code = """
    say(j.job_state, j.substate, bool(j.stime), bool(j.session_id), j.resources_used["ncpus"], bool(j.stdout_file()))
    """
    hook(server, f"execjob_{event}", code)
    finished(server)
    assert said(server) == seen


def test_a_mom_is_sent_only_a_part_of_the_job(server):
    code = "j.Resource_List['soft_walltime'] = 9; j.Resource_List['site'] = 's'"
    hook(server, "queuejob", code, "first")
    names = "Account_Name project egroup Hold_Types Priority Mail_Points group_list ctime exec_host umask"
    hook(
        server,
        "execjob_begin",
        f"say(*(getattr(j, n) for n in {names.split()}), j.queue.name, j.queue.enabled, j.Resource_List)",
    )
    finished(server, Account_Name="a", group_list=GROUP, umask=22, select="1:mem=9mb", walltime=90, software="x")
    resources = "mem=9mb,walltime=00:01:30,ncpus=1,place=free,site=s"
    assert said(server) == f"a _pbs_project_default {GROUP} None None None {GROUP} None None 22 workq None {resources}"


def test_a_hook_on_the_mom_sees_the_jobs_share_of_a_vnode_and_can_ask_the_server(server):
    code = """
    mine = e.vnode_list[here]
    known = pbs.server().vnode(here)
    say(mine.state, mine.resources_assigned["ncpus"], mine.resources_available["own"], known.resources_available["own"],
        [(each.vnode_name, each.chunk_resources["ncpus"], each.chunk_resources["mem"]) for each in j.exec_vnode.chunks])
    """
    server.manager(MGR_CMD_SET, NODE, {"resources_available.own": 7}, server.hostname)
    hook(server, "execjob_begin", code)
    finished(server)
    assert said(server) == "None 1 None 7 [('HOST', 1, None)]"


def test_a_hook_on_the_mom_finds_its_own_files(server):
    code = """
    config = os.environ["PBS_HOOK_CONFIG_FILE"]
    say(config[len(pbs.pbs_conf["PBS_HOME"]):], open(config).read(), open(config[:-2] + "HK").read().split())
    """
    hook(server, "execjob_begin", code, alarm=40)
    server.import_hook_config("one", "text")
    finished(server)
    assert said(server) == "/mom_priv/hooks/one.CF text ['hook_name=one', 'event=execjob_begin', 'alarm=40']"


def test_a_replaced_hook_is_the_one_that_runs(server):
    for word in ("first", "second", "third"):
        hook(server, "execjob_begin", f"j.Variable_List['WORD'] = '{word}'")
        assert f"WORD={word}" in finished(server, "true")["Variable_List"]


def test_a_job_has_the_variables_of_pbs(server):
    finished(server, "echo $PBS_JOBNAME $PBS_QUEUE $PBS_ENVIRONMENT $USER $LIST", Variable_List="LIST='a,b'")
    assert output(server) == "STDIN workq PBS_BATCH pbsuser a,b\n"


@pytest.mark.parametrize(
    "event, code, status",
    [
        ("begin", "j.delete(); e.reject()", -19),
        ("prologue", "j.delete(); e.reject()", -17),
        ("launch", "e.reject()", -17),
        ("epilogue", "e.reject()", -19),
        ("end", "e.reject()", 0),
    ],
)
def test_a_rejection_ends_the_job(server, event, code, status):
    hook(server, f"execjob_{event}", code)
    shown = finished(server)
    assert (shown["Exit_status"], shown["run_count"]) == (str(status), "1")


def test_a_job_that_never_started_has_used_only_time(server):
    hook(server, "execjob_prologue", "j.delete(); e.reject()", "first")
    hook(server, "execjob_epilogue", "say(j.Exit_status, j.resources_used.keys())")
    finished(server)
    assert said(server) == "-17 ['walltime']"


@pytest.mark.parametrize("event", ["begin", "prologue"])
def test_a_rejection_queues_the_job_again(server, event):
    hook(server, f"execjob_{event}", "j.run_count < 3 and e.reject('not yet')")
    name = server.expect(JOB, {"substate": 42, "run_count": 3}, server.submit(job()))["id"]
    assert server.log_match(f"{name};not yet")


def test_a_job_that_is_always_rejected_is_held(server):
    hook(server, "execjob_begin", "e.reject()")
    wanted = {"Hold_Types": "s", "run_count": 21, "comment": "job held, too many failed attempts to run"}
    assert server.expect(JOB, wanted, server.submit(job()))


def test_an_array_is_held_with_its_subjob_and_released_with_it(server):
    hook(server, "execjob_begin", "e.reject()")
    array = server.submit(job(array_indices_submitted="1-2", **{"-W": "run_count=20"}))
    server.expect(JOB, {"job_state": "H", "comment": (MATCH_RE, "Job Array Held, too many failed attempts")}, array)
    server.manager(MGR_CMD_DELETE, HOOK, id="one")
    server.rlsjob(array, "s")
    assert server.expect(JOB, {"job_state": "R", "run_count": 22}, array.replace("[]", "[1]"))


def test_a_hook_that_rejects_can_hold_the_job_and_take_the_vnode_offline(server):
    code = "v = e.vnode_list[here]; v.state = pbs.ND_OFFLINE; v.comment = 'bad'; j.Hold_Types = pbs.hold_types('s')"
    hook(server, "execjob_begin", code + "; j.rerun(); e.reject()")
    server.expect(JOB, {"job_state": "H", "run_count": 1, "Exit_status": -18}, server.submit(job()))
    assert server.expect(NODE, {"state": "offline", "comment": "bad"}, server.hostname)


def test_preterm_fires_when_a_running_job_is_deleted(server):
    hook(server, "execjob_preterm", "say(j.job_state, j.Exit_status)")
    server.delete(server.expect(JOB, {"substate": 42}, server.submit(job()))["id"])
    assert said(server) == "4 None"


@pytest.mark.parametrize("event", ["execjob_begin", "execjob_prologue"])
def test_a_failure_takes_the_vnodes_offline_until_a_startup_hook_clears_them(server, event):
    hook(server, event, "1 / 0", fail_action="offline_vnodes")
    waiting = server.submit(job())
    server.expect(NODE, {"state": "offline", "comment": "offlined by hook 'one' due to hook error"}, server.hostname)
    server.expect(JOB, {"job_state": "Q", "run_count": 1}, waiting)
    server.delete(waiting, wait=True)
    hook(server, "exechost_startup", "pass", fail_action="clear_vnodes_upon_recovery")
    server.restart_mom()
    assert server.expect(NODE, {"state": "free", "comment": (UNSET, None)}, server.hostname)


def test_a_startup_hook_runs_only_when_the_mom_starts_and_wins_over_qmgr(server):
    server.manager(MGR_CMD_SET, NODE, {"resources_available.own": 1}, server.hostname)
    code = "has = e.vnode_list[here].resources_available; say(has.keys(), e.requestor); has['own'] = 2"
    hook(server, "exechost_startup", code)
    server.expect(NODE, {"resources_available.own": 1}, server.hostname, offset=1, max_attempts=1)
    server.restart_mom()
    assert server.expect(NODE, {"resources_available.own": 2}, server.hostname)
    assert said(server) == "['mem', 'ncpus'] pbs_mom"


def test_a_periodic_hook_runs_at_once_and_its_changes_count_even_if_it_rejects(server):
    hook(server, "exechost_periodic", "e.vnode_list[here].resources_available['own'] = 500; e.reject()", freq=500)
    assert server.expect(NODE, {"resources_available.own": 500}, server.hostname)


def test_a_periodic_hook_can_define_resources_and_add_a_vnode(server):
    code = """
    has = e.vnode_list[here].resources_available
    has["own"] = None
    has["newsize"], has["newlong"], has["newtext"], has["newflag"] = pbs.size("1gb"), 4, "x", True
    e.vnode_list["extra"] = pbs.vnode("extra")
    e.vnode_list["extra"].resources_available["ncpus"] = 3
    """
    hook(server, "exechost_periodic", code, freq=500)
    server.expect(NODE, {"resources_available.ncpus": 3, "resources_available.host": server.hostname}, "extra")
    server.expect(NODE, {"resources_available.own": 0, "resources_available.newflag": True}, server.hostname)
    types = {each["id"]: (each["type"], each["flag"]) for each in server.status(RSC) if each["id"].startswith("new")}
    kinds = {"newsize": "size", "newlong": "long", "newtext": "string", "newflag": "boolean"}
    assert types == {name: (kind, "hm") for name, kind in kinds.items()}


def test_a_periodic_hook_that_fails_is_rejected_and_changes_nothing(server):
    hook(server, "exechost_periodic", "e.vnode_list[here].resources_available['own'] = 1; 1 / 0", freq=500)
    server.log_match("exechost_periodic request rejected by 'one'")
    assert server.expect(NODE, "resources_available.own", server.hostname, op=UNSET, offset=1)


def test_a_periodic_hook_sees_the_vnodes_that_the_mom_declares(server):
    server.add_vnodes({"a1": {"resources_available.ncpus": 4, "resources_available.own": 2}})
    hook(server, "exechost_periodic", "say(sorted(e.vnode_list), e.vnode_list['a1'].resources_available)", freq=500)
    assert said(server) == "['a1', 'HOST'] ncpus=4,host=a1,own=2"


def test_a_periodic_hook_sees_running_jobs_and_reports_their_use(server):
    running = server.expect(JOB, {"substate": 42}, server.submit(job()))["id"]
    hook(server, "exechost_periodic", "for each in e.job_list.values(): each.resources_used['own'] = 6", freq=1)
    assert server.expect(JOB, {"resources_used.own": 6}, running)


@pytest.mark.parametrize("by_path", [False, True])
def test_a_hook_finds_a_fake_command(server, by_path):
    name = str(server.workdir / "nvidia-smi") if by_path else "nvidia-smi"
    path = server.fake_command(name, 'echo "2 $1"')
    code = f"""
    directly = subprocess.check_output([{name!r}, "-L"])
    say(os.path.isfile({str(path)!r}), directly.split(), os.popen({name!r}).read().split())
    """
    hook(server, "exechost_periodic", code, freq=500)
    assert said(server) == "True [b'2', b'-L'] ['2']"


@pytest.mark.parametrize("event", ["periodic", "exechost_periodic"])
def test_a_periodic_hook_reaches_the_server_through_a_shell(server, event):
    code = """
    os.environ["PATH"] += ":" + pbs.pbs_conf["PBS_EXEC"] + "/bin"
    say(os.system('qmgr -c "set server comment=hi" > /dev/null'), "comment = hi" in os.popen("qmgr -c 'p s'").read())
    """
    hook(server, event, code, freq=1)
    assert said(server) == "0 True"
    server.manager(MGR_CMD_DELETE, HOOK, id="one")
    assert server.expect(SERVER, {"comment": (MATCH_RE, "hi")})
