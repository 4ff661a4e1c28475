"""What the server does around a hook. Every expected value is what OpenPBS gives."""

import textwrap
import time

import pytest

from pbs_hooks.testkit import (
    HOOK,
    JOB,
    MATCH_RE,
    MGR_CMD_CREATE,
    MGR_CMD_DELETE,
    MGR_CMD_SET,
    NODE,
    QUEUE,
    RESV,
    RSC,
    SERVER,
    TEST_USER,
    TEST_USER1,
    UNSET,
    Job,
    PbsAlterError,
    PbsManagerError,
    PbsRunError,
    PbsSubmitError,
    Reservation,
)

OPEN = {"queue_type": "execution", "enabled": True, "started": True}


def hook(server, event, code, name="one", **attributes):
    body = "import pbs, sys, time\ne = pbs.event()\n" + textwrap.dedent(code)
    server.create_import_hook(name, {"event": event, **attributes}, body)


def job(user=TEST_USER, held=False, **resources):
    attributes = {f"Resource_List.{name}": value for name, value in resources.items()}
    return Job(user, {**attributes, **({"Hold_Types": "u"} if held else {})})


def refusal(server, request):
    with pytest.raises(PbsSubmitError) as caught:
        server.submit(request)
    return str(caught.value)


@pytest.fixture
def server(pbs_server):
    pbs_server.manager(MGR_CMD_CREATE, RSC, {"type": "string", "flag": "h"}, "model")
    pbs_server.manager(MGR_CMD_CREATE, RSC, {"type": "string", "flag": "r"}, "locked")
    pbs_server.manager(MGR_CMD_CREATE, RSC, {"type": "string", "flag": "hr"}, "tag")
    has = {"resources_available.ncpus": 4, "resources_available.mem": "4gb"}
    pbs_server.add_vnodes({name: {**has, "resources_available.model": name[0]} for name in ("a1", "b1")})
    return pbs_server


@pytest.mark.parametrize(
    "resources, message",
    [
        ({"bogus": 1}, "Unknown resource Resource_List.bogus"),
        ({"select": "1:bogus=1"}, "Unknown resource: bogus"),
        ({"locked": "x"}, "Cannot set attribute, read only or insufficient permission  Resource_List.locked"),
        ({"select": "1:tag=x"}, 'Resource invalid in "select" specification: tag'),
        ({"select": "1:walltime=5"}, 'Resource invalid in "select" specification: walltime'),
        ({"select": 1, "ncpus": 2}, '"-lresource=" cannot be used with "select" or "place", resource is: ncpus'),
        ({"place": "free"}, 'Cannot have "place" without "select"'),
        ({"mem": "1.5gb"}, "Illegal attribute or resource value Resource_List.mem"),
        ({"select": "1:mem=x"}, "Illegal attribute or resource value select.mem"),
        ({"select": "1:model="}, "Illegal attribute or resource value Resource_List.select"),
        ({"select": 0}, "Illegal attribute or resource value"),
        (
            {"select": "1:ncpus=1:ncpus=2"},
            "duplicated resource within a section of a select specification, resource is: ncpus",
        ),
    ],
)
def test_the_server_refuses(server, resources, message):
    assert refusal(server, job(**resources)) == "qsub: " + message


def test_accept_and_reject_end_the_hook(server):
    hook(server, "queuejob", "e.accept()\ne.reject('too late')")
    server.submit(job())
    hook(server, "queuejob", "e.reject('first\\nsecond')\ne.accept()")
    assert refusal(server, job()) == "qsub: first\nsecond"


def test_a_bare_except_swallows_the_exit_but_not_the_verdict(server):
    hook(server, "queuejob", "try:\n    e.accept()\nexcept:\n    e.reject('caught')")
    assert refusal(server, job()) == "qsub: caught"


def test_a_reject_without_a_message_names_the_hook(server):
    hook(server, "queuejob", "e.reject()")
    assert refusal(server, job()) == "qsub: queuejob request rejected by 'one'"


def test_a_long_message_is_cut(server):
    hook(server, "queuejob", "e.reject('x' * 5000)")
    assert refusal(server, job()) == "qsub: " + "x" * 3170


def test_an_exception_rejects_and_is_logged(server):
    hook(server, "queuejob", "raise KeyError('oops')")
    expected = "qsub: request rejected as filter hook 'one' encountered an exception. Please inform Admin"
    assert refusal(server, job()) == expected
    assert "oops" in server.log_match("oops")


def test_the_alarm_rejects(server):
    hook(server, "queuejob", "time.sleep(1.2)", alarm=1)
    assert (
        refusal(server, job()) == "qsub: request rejected as filter hook 'one' got an alarm call. Please inform Admin"
    )


def test_hooks_run_in_order_and_see_each_others_changes(server):
    hook(server, "queuejob", "e.job.Job_Name = str(e.job.Job_Name) + 'late'", "late", order=9)
    hook(server, "queuejob", "e.job.Job_Name = 'early'", "early", order=2)
    hook(server, "queuejob", "e.reject('off')", "off", enabled=False)
    assert server.expect(JOB, {"Job_Name": "earlylate"}, server.submit(job()))


def test_debug_classes_are_logged_only_if_the_server_wants_them(server):
    hook(server, "queuejob", "pbs.logmsg(pbs.EVENT_DEBUG3, 'quiet'); pbs.logmsg(pbs.LOG_DEBUG, 'loud')")
    server.submit(job())
    assert server.log_match("loud") and not server.log_match("quiet", existence=False)


def test_a_hook_reads_its_config(server):
    hook(server, "queuejob", "import json; e.job.project = json.load(open(pbs.hook_config_filename))['project']")
    server.import_hook_config("one", {"project": "fusion"})
    assert server.expect(JOB, {"project": "fusion"}, server.submit(job()))


COUNTER = """
import types
state = sys.modules.setdefault("{name}", types.ModuleType("{name}"))
state.count = getattr(state, "count", 0) + 1
seen = "seen" in globals()
e.reject("%d %s" % (state.count, seen))
"""


def test_modules_outlive_an_event_and_globals_do_not(server):
    server.manager(MGR_CMD_SET, SERVER, {"python_restart_min_interval": 9999})
    hook(server, "queuejob", COUNTER.format(name=server.workdir.parent.name + server.workdir.name))
    assert [refusal(server, job()) for _ in range(2)] == ["qsub: 1 False", "qsub: 2 False"]


def test_the_interpreter_restarts(server):
    server.manager(MGR_CMD_SET, SERVER, {"python_restart_min_interval": 1, "python_restart_max_hooks": 1})
    hook(server, "queuejob", COUNTER.format(name="lost"))
    refusal(server, job())
    server.sleep(2.1)
    assert refusal(server, job()) == "qsub: 1 False"


def test_a_hook_may_set_what_a_user_may_not(server):
    code = "e.job.Resource_List['locked'] = 'x'; e.job.Resource_List['select'] = pbs.select('2:tag=t')"
    hook(server, "queuejob", code)
    assert server.expect(JOB, {"Resource_List.locked": "x", "schedselect": "2:tag=t:ncpus=1"}, server.submit(job()))


def test_a_hook_can_drop_an_unknown_key_and_unset_a_resource(server):
    hook(server, "queuejob", "e.job.Resource_List['select'] = pbs.select('1'); e.job.Resource_List['walltime'] = None")
    assert server.expect(JOB, "Resource_List.walltime", server.submit(job(select="1:bogus=1", walltime=5)), op=UNSET)


def test_a_hook_cannot_unset_a_whole_number(server):
    hook(server, "queuejob", "e.job.Resource_List['nice'] = None")
    assert server.expect(JOB, {"Resource_List.nice": 0}, server.submit(job(nice=5, held=True)))


def test_a_hook_that_refuses_a_subjob_ends_the_cycle(server):
    server.manager(MGR_CMD_SET, SERVER, {"scheduling": False})
    hook(server, "runjob", "if '[' in e.job.id: pbs.server().scheduler_restart_cycle(); e.reject('not ' + e.job.id)")
    array, later = server.submit(Job(attrs={"array_indices_submitted": "1-2"})), server.submit(job())
    server.manager(MGR_CMD_SET, SERVER, {"scheduling": True})
    server.expect(JOB, {"job_state": "Q"}, later, offset=2, max_attempts=1)
    server.alterjob(array, {"Execution_Time": time.time() + 100})
    server.manager(MGR_CMD_SET, SERVER, {"scheduling": True})
    assert server.expect(JOB, {"job_state": "R"}, later)


def test_defaults_come_after_queuejob(server):
    server.manager(MGR_CMD_SET, QUEUE, {"resources_default.walltime": 90, "default_chunk.mem": "1gb"}, "workq")
    hook(server, "queuejob", "e.job.Job_Name = str(e.job.Resource_List['walltime'])")
    wanted = {"Job_Name": "None", "Resource_List.walltime": "00:01:30", "Resource_List.mem": "2gb"}
    assert server.expect(JOB, {**wanted, "Resource_List.nodect": 2}, server.submit(job(select=2)))


def test_a_job_without_select_gets_one(server):
    wanted = {"Resource_List.select": "1:ncpus=2", "Resource_List.place": "pack"}
    assert server.expect(JOB, wanted, server.submit(job(ncpus=2)))


def test_nodes_become_a_select(server):
    wanted = {"Resource_List.select": "2:ncpus=2:mpiprocs=2", "Resource_List.place": "scatter"}
    assert server.expect(JOB, wanted, server.submit(job(nodes="2:ppn=2")))


def test_a_queues_select_wins_over_job_wide_resources(server):
    server.manager(MGR_CMD_SET, QUEUE, {"resources_default.select": "2:ncpus=1"}, "workq")
    assert server.expect(JOB, {"schedselect": "2:ncpus=1"}, server.submit(job(model="a")))


def test_a_limit_refuses_and_is_also_a_default(server):
    server.manager(MGR_CMD_SET, QUEUE, {"resources_max.walltime": 60}, "workq")
    assert refusal(server, job(walltime=61)) == "qsub: Job violates queue and/or server resource limits"
    assert server.expect(JOB, {"Resource_List.walltime": "00:01:00"}, server.submit(job()))


def test_a_hook_moves_a_job_to_another_queue(server):
    server.manager(MGR_CMD_CREATE, QUEUE, OPEN, "other")
    hook(server, "queuejob", "e.job.queue = pbs.server().queue('other')")
    assert server.expect(JOB, {"queue": "other"}, server.submit(job()))
    assert refusal(server, Job(attrs={"Resource_List.bogus": 1, "queue": "none"})).startswith("qsub: Unknown")


def test_a_routing_queue_takes_the_first_destination_that_fits(server):
    server.manager(MGR_CMD_CREATE, QUEUE, {**OPEN, "resources_max.ncpus": 2}, "small")
    server.manager(MGR_CMD_CREATE, QUEUE, {**OPEN, "queue_type": "route", "route_destinations": "small,workq"}, "route")
    for cores, queue in ((2, "small"), (3, "workq")):
        assert server.expect(
            JOB, {"queue": queue}, server.submit(Job(attrs={"queue": "route", "Resource_List.ncpus": cores}))
        )


def test_the_command_line_wins_over_the_script_and_that_over_the_server(server):
    server.manager(MGR_CMD_SET, SERVER, {"default_qsub_arguments": "-l cput=9 -N server -P server"})
    request = job(walltime=1, held=True)
    request.create_script("#PBS -l walltime=2,cput=3 -N first\n#PBS -l cput=4 -N second\nsleep 9\n#PBS -A late\n")
    wanted = {"Resource_List.walltime": "00:00:01", "Resource_List.cput": "00:00:03", "Account_Name": (UNSET, None)}
    assert server.expect(
        JOB, {**wanted, "Job_Name": "second", "project": "server"}, server.submit(request), max_attempts=1
    )


def test_modifyjob_sees_only_the_change_beside_the_old_job(server):
    held = server.submit(job(held=True, ncpus=2))
    hook(server, "modifyjob", "e.reject('%s %s' % (e.job.Resource_List.keys(), e.job_o.Resource_List['ncpus']))")
    with pytest.raises(PbsAlterError, match=r"\['walltime'\] 2"):
        server.alterjob(held, {"Resource_List.walltime": 5})


def test_modifyjob_runs_before_the_owner_is_checked(server):
    held = server.submit(job(held=True))
    hook(server, "modifyjob", "pbs.logmsg(pbs.LOG_DEBUG, 'by ' + e.requestor)")
    with pytest.raises(PbsAlterError, match="Unauthorized Request"):
        server.alterjob(held, {"Resource_List.walltime": 5}, runas=TEST_USER1)
    assert server.log_match("by pbsuser1")


def test_qalter_lets_a_user_put_a_read_only_resource_in_a_select(server):
    held = server.submit(job(held=True, select=1))
    server.alterjob(held, {"Resource_List.select": "2:tag=x"}, runas=TEST_USER)
    assert server.expect(JOB, {"Resource_List.select": "2:tag=x", "Resource_List.ncpus": 2}, held)


def test_a_generated_select_follows_qalter_and_an_own_one_forbids_it(server):
    generated, own = server.submit(job(held=True, ncpus=1)), server.submit(job(held=True, select=1))
    server.alterjob(generated, {"Resource_List.ncpus": 3})
    assert server.expect(JOB, {"Resource_List.select": "1:ncpus=3"}, generated)
    with pytest.raises(PbsAlterError, match="cannot be used with"):
        server.alterjob(own, {"Resource_List.ncpus": 3})


def test_a_running_jobs_select_cannot_be_altered(server):
    running = server.expect(JOB, {"job_state": "R"}, server.submit(job(select=1)))["id"]
    with pytest.raises(PbsAlterError, match="Cannot modify attribute while job running"):
        server.alterjob(running, {"Resource_List.locked": "x"})


def test_runjob_sees_the_proposal_and_its_message_becomes_the_comment(server):
    hook(server, "runjob", "e.reject('%s by %s' % (e.job.exec_vnode, e.requestor))")
    wanted = {"job_state": "Q", "comment": "Not Running: PBS Error: (a1:ncpus=1) by Scheduler"}
    queued = server.expect(JOB, wanted, server.submit(job()))["id"]
    with pytest.raises(PbsRunError, match=r"\(b1:ncpus=1\) by root"):
        server.runjob(queued, "(b1:ncpus=1)")


def test_runjob_changes_a_select_only_when_it_rejects(server):
    hook(server, "runjob", "e.job.Resource_List['select'] = pbs.select('2')")
    queued = server.submit(job(select="1"))
    server.expect(JOB, {"comment": (MATCH_RE, "request rejected by filter hook"), "job_state": "Q"}, queued)
    hook(server, "runjob", "e.job.Resource_List['select'] = pbs.select('2'); e.reject('later')")
    server.manager(MGR_CMD_SET, SERVER, {"scheduling": True})
    assert server.expect(JOB, {"Resource_List.select": "2"}, queued)


def test_runjob_cannot_change_a_select_that_the_server_made(server):
    hook(server, "runjob", "e.job.Resource_List['select'] = pbs.select('2'); e.reject('later')")
    wanted = {"comment": "Not Running: PBS Error: later", "Resource_List.select": "1:ncpus=1"}
    assert server.expect(JOB, wanted, server.submit(job()))


def test_runjob_changes_a_job_wide_resource_when_it_accepts(server):
    hook(server, "runjob", "e.job.Resource_List['locked'] = 'x'")
    assert server.expect(JOB, {"job_state": "R", "Resource_List.locked": "x"}, server.submit(job()))


def test_runjob_may_not_set_a_name(server):
    hook(server, "runjob", "e.job.Job_Name = 'x'")
    assert server.expect(JOB, {"comment": (MATCH_RE, "encountered an exception")}, server.submit(job()))


def test_movejob_sees_both_queues(server):
    server.manager(MGR_CMD_CREATE, QUEUE, OPEN, "other")
    hook(server, "movejob", "pbs.logmsg(pbs.LOG_DEBUG, 'from %s to %s' % (e.src_queue, e.job.queue))")
    held = server.submit(job(held=True))
    server.movejob(held, "other")
    assert server.expect(JOB, {"queue": "other"}, held) and server.log_match("from workq to other")


def test_a_periodic_hook_may_call_commands(server):
    code = (
        "import subprocess; subprocess.call([pbs.pbs_conf['PBS_EXEC'] + '/bin/qmgr', '-c', 'set node a1 comment=hi'])"
    )
    hook(server, "periodic", code, freq=1)
    assert server.expect(NODE, {"comment": "hi"}, "a1")
    server.manager(MGR_CMD_DELETE, HOOK, id="one")


def test_a_periodic_hook_that_accepts_writes_vnodes_and_one_that_exits_does_not(server):
    code = "pbs.event().vnode_list['a1'].resources_available['model'] = '{}'; import os; {}"
    hook(server, "periodic", code.format("lost", "os._exit(0)"), freq=1)
    assert server.expect(NODE, {"resources_available.model": "a"}, "a1", offset=4, max_attempts=1)
    hook(server, "periodic", code.format("kept", "pbs.event().accept()"), freq=1)
    assert server.expect(NODE, {"resources_available.model": "kept"}, "a1")
    server.manager(MGR_CMD_DELETE, HOOK, id="one")


def test_no_second_child_starts_while_a_periodic_hook_sleeps(server):
    path = server.workdir / "starts"
    hook(
        server, "periodic", f"import os, time; print(file=open({str(path)!r}, 'a')); time.sleep(9); os._exit(0)", freq=1
    )
    server.sleep(7)
    server.manager(MGR_CMD_DELETE, HOOK, id="one")
    assert path.read_text() == "\n"


def test_a_periodic_hook_may_list_and_alter_jobs_through_ifl(server):
    held = server.submit(Job(attrs={"Hold_Types": "u"}))
    code = (
        "import os, pbs_ifl as ifl; socket = ifl.pbs_connect(None); "
        "name = ifl.pbs_statjob(socket, '', None, None).name; "
        "link = ifl.attrl(); link.name, link.value = 'comment', name; ifl.pbs_alterjob(socket, name, link, None); "
        "os._exit(0)"
    )
    hook(server, "periodic", code, freq=1)
    assert server.expect(JOB, {"comment": held}, held)
    server.manager(MGR_CMD_DELETE, HOOK, id="one")


def test_a_resource_off_the_resources_line_is_ignored(server):
    assert server.expect(JOB, {"exec_vnode": "(a1:ncpus=1)"}, server.submit(job(select="1:model=b")))
    server.add_sched_resource("model")
    assert server.expect(JOB, {"exec_vnode": "(b1:ncpus=1)"}, server.submit(job(select="1:model=b")))


def test_scatter_and_a_chunk_that_spans_a_host(server):
    server.create_vnodes("twin", {"resources_available.ncpus": 3}, 2, vnodes_per_host=2)
    wanted = {"exec_vnode": "(twin[0]:ncpus=3+twin[1]:ncpus=2)+(a1:ncpus=1)+(b1:ncpus=1)"}
    assert server.expect(JOB, wanted, server.submit(job(select="1:ncpus=5+2", place="scatter")))


def test_a_queue_with_vnodes_uses_only_those_and_others_keep_off(server):
    server.manager(MGR_CMD_CREATE, QUEUE, OPEN, "other")
    server.manager(MGR_CMD_SET, NODE, {"queue": "other"}, "a1")
    assert server.expect(JOB, {"exec_vnode": "(b1:ncpus=1)"}, server.submit(job()))
    assert server.expect(JOB, {"exec_vnode": "(a1:ncpus=1)"}, server.submit(Job(attrs={"queue": "other"})))


def test_adding_false_leaves_scheduling_as_it_is(server):
    for value in ("False", "True"):
        server.manager(MGR_CMD_SET, SERVER, {"scheduling": value})
        assert server.shell("qmgr -c 'set sched default scheduling += false'", "root").returncode == 0
        assert server.expect(SERVER, {"scheduling": value}, max_attempts=1)


def test_a_start_time_and_a_dependency_keep_a_job_waiting(server):
    first = Job(attrs={"Execution_Time": time.time() + 2})
    first.set_sleep_time(1)
    waiting = server.expect(JOB, {"job_state": "W"}, server.submit(first))["id"]
    second = server.submit(Job(attrs={"depend": f"afterok:{waiting}"}))
    server.expect(JOB, {"job_state": "H", "Hold_Types": "s"}, second)
    assert server.expect(JOB, {"job_state": "R"}, second)


def test_a_dependency_is_on_the_job_that_it_names_even_by_its_number_alone(server):
    short = job(held=True)
    short.set_sleep_time(1)
    held = [server.submit(short) for _ in range(11)]
    waiting = server.submit(Job(attrs={"depend": f"afterok:{held[-1].partition('.')[0]}"}))
    # On a new server, the first job's id is the end of the last one's.
    server.delete(held[:-1], wait=True)
    server.expect(JOB, {"job_state": "H", "Hold_Types": "s"}, waiting)
    server.rlsjob(held[-1])
    assert server.expect(JOB, {"job_state": "R"}, waiting)


def test_runjob_fires_for_each_subjob(server):
    hook(server, "runjob", "pbs.logmsg(pbs.LOG_DEBUG, 'starting ' + e.job.id)")
    array = server.expect(JOB, {"job_state": "B"}, server.submit(Job(attrs={"array_indices_submitted": "1-2"})))["id"]
    assert server.log_match("starting " + array.replace("[]", "[2]"))


def test_a_reservations_resources_become_its_queues_limits_and_defaults(server):
    hook(server, "resvsub", "e.resv.Resource_List['locked'] = 'x'")
    reservation = server.submit(Reservation(attrs={"Resource_List.select": "1:ncpus=2"}))
    queue = server.expect(RESV, {"reserve_state": "RESV_CONFIRMED", "resv_nodes": "(a1:ncpus=2)"}, reservation)["queue"]
    assert server.expect(
        JOB, {"Resource_List.locked": "x"}, server.submit(Job(attrs={"queue": queue, "Resource_List.ncpus": 1}))
    )


def test_a_resource_that_a_job_names_cannot_be_deleted(server):
    server.submit(job(held=True, select="1:model=a"))
    with pytest.raises(PbsManagerError, match="Resource busy on job"):
        server.manager(MGR_CMD_DELETE, RSC, id="model")


def test_a_launch_hook_changes_the_environment_and_an_epilogue_appends_to_the_output(server):
    server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
    hook(server, "execjob_launch", "e.env['SEEN'] = '%s %s' % (e.job.schedselect, e.job.Resource_List['model'])")
    hook(server, "execjob_epilogue", "open(e.job.stdout_file(), 'a').write('exit %d' % e.job.Exit_status)", "two")
    server.sleep(1)
    request = Job(attrs={"Resource_List.select": "1:ncpus=4:mpiprocs=2", "Output_Path": "out"})
    request.create_script("echo $SEEN $OMP_NUM_THREADS $(wc -l < $PBS_NODEFILE); exit 3\n")
    server.expect(JOB, {"job_state": "F", "Exit_status": 3}, server.submit(request))
    assert (server.workdir / "out").read_text() == "1:ncpus=4:mpiprocs=2 None 4 2\nexit 3"


def test_the_server_is_active_only_while_scheduling_is_on_and_no_cycle_runs(server):
    seen = "'seen %s %d %s' % (e.type, pbs.server().server_state, pbs.server().queue('workq').partition)"
    hook(server, "queuejob,runjob", f"pbs.logmsg(pbs.LOG_WARNING, {seen})")
    server.sleep(2)
    server.shell("qsub -- /bin/true", TEST_USER)
    assert server.log_match("seen 1 3 None") and server.log_match("seen 16 0 None")
    server.manager(MGR_CMD_SET, SERVER, {"scheduling": False})
    server.shell("qsub -- /bin/true", TEST_USER)
    assert server.log_match("seen 1 0 None")


def test_qsub_z_prints_no_id(server):
    done = server.shell("qsub -z -h -- /bin/true", TEST_USER)
    assert (done.returncode, done.stdout, len(server.status(JOB))) == (0, "", 1)


def test_qdel_x_takes_a_job_out_of_the_history(server):
    server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
    name = server.submit(job(held=True))
    server.shell(f"qdel {name}", TEST_USER)
    assert "job_state = F" in server.shell(f"qstat -fx {name}", TEST_USER).stdout
    assert server.shell(f"qdel -x {name}", TEST_USER).returncode == 0
    assert "Unknown Job Id" in server.shell(f"qstat -fx {name}", TEST_USER).stderr


def test_a_job_is_killed_once_it_exceeds_its_walltime(server):
    server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
    name = server.shell("qsub -l walltime=2 -- /bin/sleep 300", TEST_USER).stdout.strip()
    for _ in range(60):
        listed = server.shell(f"qstat -fx {name}", TEST_USER).stdout
        if "job_state = F" in listed:
            break
        server.sleep(1)
    assert "Exit_status = -29" in listed
