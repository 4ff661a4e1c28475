"""postqueuejob, runjob, jobobit and the events of reservations. Every expected value is what OpenPBS gives."""

import time

import pytest

from pbs_hooks.testkit import (
    JOB,
    MATCH_RE,
    MGR_CMD_CREATE,
    MGR_CMD_SET,
    NODE,
    QUEUE,
    RESV,
    RSC,
    SCHED,
    SERVER,
    TEST_USER,
    TEST_USER1,
    UNSET,
    PbsAlterError,
    PbsSubmitError,
    Reservation,
)

from .probes import OPEN, finished, held, hook, job, said


@pytest.fixture
def routed(pbs_server):
    pbs_server.manager(MGR_CMD_CREATE, QUEUE, {**OPEN, "queue_type": "route", "route_destinations": "workq"}, "route")
    return pbs_server


def test_postqueuejob_fires_in_each_queue_and_sees_its_defaults(routed):
    routed.manager(MGR_CMD_SET, QUEUE, {"resources_default.nice": 5}, "route")
    routed.manager(MGR_CMD_SET, QUEUE, {"resources_default.nice": 7}, "workq")
    hook(routed, "postqueuejob", "say(e.requestor, j.queue, j.Resource_List['nice'])")
    routed.expect(JOB, {"queue": "workq", "Resource_List.nice": 7}, routed.submit(job(queue="route")))
    assert routed.log_match("said<root route 5>") and routed.log_match("said<root workq 7>")


def test_a_held_job_stays_in_a_routing_queue(routed):
    waiting = routed.submit(held(queue="route"))
    routed.expect(JOB, {"queue": "route"}, waiting, offset=1, max_attempts=1)
    routed.manager(MGR_CMD_SET, QUEUE, {"route_held_jobs": True}, "route")
    assert routed.expect(JOB, {"queue": "workq"}, routed.submit(held(queue="route")))


def test_a_queues_default_gives_way_to_that_of_the_next_queue(pbs_server):
    pbs_server.manager(MGR_CMD_CREATE, RSC, {"type": "string"}, "own")
    pbs_server.manager(MGR_CMD_SET, QUEUE, {"resources_default.own": "first"}, "workq")
    pbs_server.manager(MGR_CMD_CREATE, QUEUE, {**OPEN, "resources_default.own": "second"}, "other")
    waiting = pbs_server.expect(JOB, {"Resource_List.own": "first"}, pbs_server.submit(held()))["id"]
    pbs_server.movejob(waiting, "other")
    assert pbs_server.expect(JOB, {"Resource_List.own": "second"}, waiting, max_attempts=1)


@pytest.mark.parametrize("verdict, cores, project", [("accept", 2, "p"), ("reject", 1, "_pbs_project_default")])
def test_postqueuejob_changes_resources_and_the_project_if_it_accepts(pbs_server, verdict, cores, project):
    hook(pbs_server, "postqueuejob", f"j.Resource_List['ncpus'] = 2; j.project = j.Job_Name = 'p'; e.{verdict}()")
    wanted = {"Resource_List.select": f"1:ncpus={cores}", "project": project, "Job_Name": "STDIN"}
    assert pbs_server.expect(JOB, wanted, pbs_server.submit(held()), max_attempts=1)


def test_postqueuejob_can_hold_a_job(pbs_server):
    hook(pbs_server, "postqueuejob", "j.Hold_Types = pbs.hold_types('s')")
    assert pbs_server.expect(JOB, {"job_state": "H", "Hold_Types": "s"}, pbs_server.submit(job()))


def test_what_runjob_sets_is_logged_and_accounted(pbs_server):
    hook(pbs_server, "runjob", "j.Resource_List['site'] = 'here'")
    name = finished(pbs_server)["id"]
    assert pbs_server.log_match(f"{name};'one' hook set job's Resource_List.site = here")
    assert pbs_server.accounting_match(f";a;{name};Resource_List.site=here")
    assert pbs_server.accounting_match(f";E;{name};user=pbsuser .*site=here .*Exit_status=0 .*run_count=1", regexp=True)


def test_runjob_can_hold_a_job_only_if_it_rejects(pbs_server):
    hook(pbs_server, "runjob", "j.Hold_Types = pbs.hold_types('u')")
    message = "request rejected by filter hook 'one': cannot modify job after runjob request has been accepted."
    waiting = pbs_server.expect(JOB, {"comment": f"Not Running: PBS Error: {message}"}, pbs_server.submit(job()))["id"]
    hook(pbs_server, "runjob", "j.Hold_Types = pbs.hold_types('u'); e.reject()")
    pbs_server.manager(MGR_CMD_SET, SERVER, {"scheduling": True})
    assert pbs_server.expect(JOB, {"job_state": "H"}, waiting)


def test_an_array_whose_subjob_is_rejected_starts_once_the_hook_is_off(pbs_server):
    hook(pbs_server, "runjob", "e.reject('no')")
    array = pbs_server.submit(job(array_indices_submitted="1-2"))
    pbs_server.expect(JOB, {"job_state": "Q", "comment": "Not Running: PBS Error: no"}, array)
    pbs_server.manager(MGR_CMD_SET, "hook", {"enabled": False}, "one")
    assert pbs_server.expect(JOB, {"job_state": "B"}, array)


def test_a_running_job_has_hosts_and_shows_on_its_vnode(pbs_server):
    host = pbs_server.hostname
    pbs_server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": 3}, host)
    first = pbs_server.expect(JOB, {"exec_host": f"{host}/0*2", "substate": 42}, pbs_server.submit(job(ncpus=2)))["id"]
    second = pbs_server.expect(JOB, {"exec_host": f"{host}/1"}, pbs_server.submit(job()))["id"]
    assert pbs_server.expect(NODE, {"jobs": f"{first}/0, {first}/1, {second}/2", "state": "job-busy"}, host)


@pytest.mark.parametrize(
    "script, status, substate, word", [("sleep 1", 0, 92, "finished"), ("exit 3", 3, 93, "failed")]
)
def test_jobobit_sees_how_a_job_has_ended(pbs_server, script, status, substate, word):
    code = "say(repr(e.requestor), j.job_state, j.Exit_status, j.resources_used['ncpus'], j.obittime >= j.stime)"
    hook(pbs_server, "jobobit", code + "; e.reject()")
    shown = finished(pbs_server, script)
    assert said(pbs_server) == f"'' 5 {status} 1 True"
    assert (shown["substate"], shown["comment"].rpartition(" and ")[2]) == (str(substate), word)


def test_jobobit_fires_for_a_rerun_and_a_deletion_but_not_for_a_job_that_never_ran(pbs_server):
    hook(pbs_server, "jobobit", "say(j.Job_Name, j.run_count, j.Exit_status)")
    pbs_server.delete(pbs_server.submit(held(Job_Name="never")), wait=True)
    name = pbs_server.expect(JOB, {"substate": 42}, pbs_server.submit(job()))["id"]
    pbs_server.rerunjob(name)
    pbs_server.expect(JOB, {"substate": 42, "run_count": 2}, name)
    pbs_server.delete(name, wait=True)
    assert said(pbs_server) == "STDIN 1 -11" and pbs_server.log_match("said<STDIN 2 ")
    for letter in "QSRDE":
        assert pbs_server.accounting_match(f";{letter};{name};")


def test_an_array_is_accounted_and_its_subjobs_stay_in_the_history(pbs_server):
    hook(pbs_server, "jobobit", "say(j.id.partition('[')[2], j.resv)")
    array = finished(pbs_server, array_indices_submitted="1-2")["id"]
    pbs_server.expect(JOB, {"job_state": "F", "substate": 92}, array.replace("[]", "[2]"))
    assert pbs_server.accounting_match(f";S;{array};") and pbs_server.log_match("said<].HOST None>")


def reserve(server, start=3600, length=60, **attributes):
    begins = int(time.time()) + start
    return server.submit(Reservation(attrs={"reserve_start": begins, "reserve_end": begins + length, **attributes}))


def confirmed(server, **options):
    return server.expect(RESV, {"reserve_state": "RESV_CONFIRMED"}, reserve(server, **options))["id"]


def test_a_reservation_is_confirmed_begins_and_ends_whatever_the_hooks_say(pbs_server):
    code = "say(pbs.REVERSE_HOOK_EVENT[e.type][11:], e.requestor, e.resv.reserve_state, e.resv.resv_nodes); e.reject()"
    hook(pbs_server, "resv_confirm,resv_begin,resv_end", code)
    name = confirmed(pbs_server, start=4, length=3)
    for words in ("RESV_CONFIRM Scheduler 2", "RESV_BEGIN root 5", "RESV_END root 5"):
        assert pbs_server.log_match(f"said<{words} (HOST:ncpus=1)>")
    for letter in "UYBK":
        assert pbs_server.accounting_match(f";{letter};{name};")


def test_resv_end_fires_for_a_deletion_and_can_set_nothing(pbs_server):
    hook(pbs_server, "resv_end", "say(e.requestor, attempt('e.resv.Reserve_Name = \"x\"; 1'))")
    pbs_server.delete(confirmed(pbs_server), runas=TEST_USER)
    assert said(pbs_server) == "pbsuser BadAttributeValueError"


def test_resvsub_can_change_the_name_and_the_users(pbs_server):
    code = "r = e.resv; say(r.reserve_duration, r.Resource_List['walltime'], r.Reserve_Name); r.Reserve_Name = 'named'"
    hook(pbs_server, "resvsub", code + "; r.Authorized_Users = pbs.acl('pbsuser1')")
    shown = pbs_server.expect(RESV, {"reserve_state": "RESV_CONFIRMED"}, pbs_server.submit(Reservation()))
    assert (said(pbs_server), shown["Reserve_Name"]) == ("None 3600 None", "named")
    assert pbs_server.submit(job(user=TEST_USER1, queue=shown["queue"]))


def test_a_job_knows_its_reservation(pbs_server):
    name = confirmed(pbs_server)
    hook(pbs_server, "postqueuejob,modifyjob", "e.type == pbs.MODIFYJOB and say(e.job_o.resv.resvid.split('.')[0])")
    pbs_server.alterjob(pbs_server.submit(job(queue=name.partition(".")[0])), {"Priority": 1})
    assert said(pbs_server) == name.partition(".")[0]


def test_only_its_owner_may_use_a_reservation(pbs_server):
    with pytest.raises(PbsSubmitError, match="Unauthorized Request"):
        pbs_server.submit(job(user=TEST_USER1, queue=confirmed(pbs_server).partition(".")[0]))


def test_modifyresv_sees_the_change_beside_the_old_reservation(pbs_server):
    pbs_server.manager(MGR_CMD_SET, SERVER, {"log_events": 1023})
    name = confirmed(pbs_server)
    hook(pbs_server, "modifyresv", "say(e.resv.reserve_duration, e.resv.reserve_end, e.resv_o.reserve_duration, e.job)")
    pbs_server.alterresv(name, {"reserve_duration": 90}, runas=TEST_USER)
    pbs_server.expect(RESV, {"reserve_state": "RESV_CONFIRMED", "Resource_List.walltime": "00:01:30"}, name)
    assert said(pbs_server) == "90 None 60 None"
    assert pbs_server.log_match(f"{name};Reservation alter confirmed")


def test_modifyresv_can_refuse(pbs_server):
    name = confirmed(pbs_server)
    hook(pbs_server, "modifyresv", "e.reject('leave it')")
    with pytest.raises(PbsAlterError, match="pbs_ralter: leave it"):
        pbs_server.alterresv(name, {"Reserve_Name": "new"})


def test_a_reservation_waits_for_the_scheduler(pbs_server):
    pbs_server.manager(MGR_CMD_SET, SERVER, {"scheduling": False})
    name = reserve(pbs_server)
    pbs_server.expect(RESV, {"reserve_state": "RESV_UNCONFIRMED", "resv_nodes": (UNSET, None)}, name, offset=1)
    pbs_server.manager(MGR_CMD_SET, SERVER, {"scheduling": True})
    assert pbs_server.expect(RESV, {"reserve_state": "RESV_CONFIRMED"}, name)


def test_a_reservation_keeps_only_its_own_time(pbs_server):
    if len(pbs_server.status(SCHED)) > 1:
        pytest.skip("needs a single scheduler, as PBS denies a reservation only when each of them has")
    for other in pbs_server.hostnames[1:]:
        pbs_server.manager(MGR_CMD_SET, NODE, {"state": "offline"}, other)
    pbs_server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": 1}, pbs_server.hostname)
    confirmed(pbs_server)
    confirmed(pbs_server, start=7200)
    assert pbs_server.log_match(f"{reserve(pbs_server)};Reservation denied")
    endless = pbs_server.submit(job())
    pbs_server.expect(JOB, {"job_state": "R"}, pbs_server.submit(job(walltime=200)))
    assert pbs_server.expect(JOB, {"job_state": "Q", "comment": (MATCH_RE, "Not Running")}, endless)


def test_a_value_with_a_space_is_accounted_in_quotes(pbs_server):
    hook(pbs_server, "queuejob", "j.Resource_List['site'] = 'a b'")
    assert 'Resource_List.site="a b"' in pbs_server.accounting_match(f";Q;{pbs_server.submit(job())};")


def test_a_scheduler_that_waits_proposes_a_refused_subjob_again_at_once(pbs_server):
    pbs_server.manager(MGR_CMD_SET, SERVER, {"scheduling": False})
    code = """
    with open(j.Variable_List["PBS_O_WORKDIR"] + "/proposed", "a") as proposed:
        proposed.write("x")
        proposed.tell() < 3 and e.reject()
    """
    hook(pbs_server, "runjob", code)
    array = pbs_server.submit(job(array_indices_submitted="1-2"))
    pbs_server.submit(job())
    pbs_server.manager(MGR_CMD_SET, SERVER, {"scheduling": True})
    assert pbs_server.expect(JOB, {"job_state": "R"}, array.replace("[]", "[1]"))
