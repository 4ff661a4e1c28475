"""What hooks on the server see and may set. Every expected value is what OpenPBS gives."""

import pytest

from pbs_hooks.testkit import JOB, MGR_CMD_CREATE, MGR_CMD_SET, QUEUE, RSC, SERVER, UNSET, Job, PbsSubmitError

from .probes import GROUP, OPEN, held, hook, job, said

IN_QUEUEJOB = {
    'j.Job_Name == "STDIN", str(j.Job_Name) == "STDIN", j.Rerunable == True': "(False, True, False)",
    'j.Job_Name.startswith("S")': "AttributeError",
    "j.Priority > 0": "TypeError",
    "j.Checkpoint, j.Keep_Files, j.Mail_Points, j.Join_Path, j.Priority": "(u, n, a, n, 0)",
    "j.Output_Path, j.euser, j.egroup, j.group_list, j.Mail_Users, j.server": "(None, None, None, None, None, None)",
    'j.Account_Name = "a"; j.Account_Name == "a"': "True",
    "j.Account_Name = None; j.Account_Name": "''",
    'j.project = "p"; j.project, j.project == "p"': "(p, False)",
    'j.Job_Name = "a b"; 1': "BadAttributeValueError",
    'j.Join_Path = "oe"; 1': "BadAttributeValueTypeError",
    'j.Mail_Points = "e"; 1': "BadAttributeValueTypeError",
    'j.group_list = "g"; 1': "BadAttributeValueTypeError",
    "j.Priority = 2000; 1": "BadAttributeValueError",
    'pbs.mail_points("x")': "BadAttributeValueError",
    'pbs.join_path("x")': "BadAttributeValueError",
    'pbs.hold_types("u") + pbs.hold_types("s"), pbs.hold_types("u") - pbs.hold_types("u")': "(us, n)",
    'j.euser = "x"; 1': "BadAttributeValueError",
    'j.Variable_List = "a=b"; 1': "BadAttributeValueError",
    'j.Variable_List["PBS_O_WORKDIR"] = "/"; 1': "BadAttributeValueError",
    '"PBS_O_QUEUE" in j.Variable_List, j.Variable_List["PBS_O_SYSTEM"]': "(False, 'Linux')",
    "j.Resource_List = 1; 1": "AssertionError",
    'j.resources_used["mem"]': "None",
    'j.resources_used["ncpus"] = 1; 1': "BadAttributeValueError",
    "j.Resource_List.keys(), str(j.Resource_List)": "(['mem', 'walltime', 'ncpus'], 'mem=1gb,walltime=90,ncpus=2')",
    'j.Resource_List["aoe"], j.Resource_List["soft_walltime"]': "(None, None)",
    'j.Resource_List["cput"] = None; "cput" in j.Resource_List.keys()': "True",
    'j.Resource_List["nice"] = 2.7; j.Resource_List["nice"]': "2",
    'j.Resource_List["software"] = "x"; 1': "BadResourceValueTypeError",
    'pbs.select(pbs.select("1"))': "TypeError",
    'pbs.select("3:ncpus=1+ncpus=2").increment_chunks(1)': "4:ncpus=1+2:ncpus=2",
    'pbs.select("1:ncpus=1+10").increment_chunks("25%")': "1:ncpus=1+13",
    'pbs.select("5+5").increment_chunks({0: 0, 1: "50%"})': "5+8",
    "j.in_ms_mom(), j.stdout_file(), j.is_checkpointed()": "(False, None, False)",
    "j.rerun()": "NotImplementedError",
    "e.job = None; 1": "BadAttributeValueError",
    "e.hook_type, e.freq, e.requestor_host == here": "('site', None, True)",
    "e.reject(5)": "TypeError",
    'pbs.logjobmsg(j.id, "x")': "ValueError",
    "pbs.EVENT_WARNING": "AttributeError",
    "pbs.EXECHOST_STARTUP, pbs.JOBOBIT, pbs.ND_OFFLINE, pbs.RESV_STATE_RUNNING": "(8192, 8388608, 1, 5)",
    "pbs.REVERSE_HOOK_EVENT[e.type], pbs.REVERSE_JOB_STATE[4]": "('HOOK_EVENT_QUEUEJOB', 'JOB_STATE_RUNNING')",
    "pbs.v1._exc_types.BadAttributeValueError is pbs.BadAttributeValueError": "True",
    'pbs.get_pbs_conf() == pbs.pbs_conf, pbs.pbs_conf["PBS_SERVER"] == here, pbs.to_bytes(pbs.size("1k"))': (
        "(True, True, 1024)"
    ),
    'os.environ["PATH"], "HOME" in os.environ, "PBS_HOOK_CONFIG_FILE" in os.environ': "('/bin:/usr/bin', False, False)",
    'os.getcwd() == pbs.pbs_conf["PBS_HOME"] + "/server_priv/hooks/tmp", __name__': "(True, 'builtins')",
    "import socket; socket.gethostname() == os.uname()[1] == here": "True",
    '"PBS_HOME=" + pbs.pbs_conf["PBS_HOME"] in open("/etc/pbs.conf").read()': "True",
    's = pbs.server(); s.name == here, s.total_jobs, s.queue("workq").total_jobs, s.resv("R1")': "(True, 0, 0, None)",
    's.queue("fresh").state_count': "Transit:0 Queued:0 Held:0 Waiting:0 Running:0 Exiting:0 Begun:0 ",
    's.queue("workq@x")': "AssertionError",
    's.queue("workq").bogus': "AttributeError",
    'v = s.vnode(here); v.state, v.jobs, v.queue, v.resources_assigned["mem"], v.sharing': "(0, None, None, 0kb, 1)",
}


def test_expressions_in_queuejob(pbs_server):
    # On a live server, workq's state_count can be wrong after the jobs of earlier tests.
    pbs_server.manager(MGR_CMD_CREATE, QUEUE, OPEN, "fresh")
    hook(pbs_server, "queuejob", f"for code in {list(IN_QUEUEJOB)!r}: say(code, '->', attempt(code))\ne.reject()")
    with pytest.raises(PbsSubmitError):
        pbs_server.submit(job(walltime=90, mem="1gb", ncpus=2))
    got = {code: pbs_server.log_match(f"said<{code} -> ".replace(pbs_server.hostname, "HOST")) for code in IN_QUEUEJOB}
    assert {code: line.partition(" -> ")[2][:-1] for code, line in got.items()} == IN_QUEUEJOB


def test_nothing_can_be_set_after_the_verdict(pbs_server):
    hook(pbs_server, "queuejob", "try:\n    e.accept()\nexcept SystemExit:\n    say(attempt('j.project = \"p\"; 1'))")
    pbs_server.expect(JOB, {"project": "_pbs_project_default"}, pbs_server.submit(held()))
    assert said(pbs_server) == "AssertionError"


def test_the_config_file_is_in_the_environment(pbs_server):
    hook(pbs_server, "queuejob", "say(open(os.environ['PBS_HOOK_CONFIG_FILE']).read())")
    pbs_server.import_hook_config("one", "the config")
    pbs_server.submit(held())
    assert said(pbs_server) == "the config"


@pytest.mark.parametrize(
    "first, select",
    [("pass", "select"), ("pbs.server().queue('workq')", "select"), ("pbs.server().queue('other')", "str")],
)
def test_looking_up_a_new_queue_turns_the_old_jobs_resources_into_text(pbs_server, first, select):
    pbs_server.manager(MGR_CMD_CREATE, QUEUE, OPEN, "other")
    waiting = pbs_server.submit(held(select=1))
    hook(pbs_server, "modifyjob", f"{first}\nsay(type(e.job_o.Resource_List['select']).__name__, j.queue)")
    pbs_server.alterjob(waiting, {"Resource_List.walltime": 5})
    assert said(pbs_server) == f"{select} None"


def test_looking_up_a_vnode_turns_a_queues_resources_into_values(pbs_server):
    pbs_server.manager(MGR_CMD_SET, QUEUE, {"resources_max.mem": "1gb", "resources_default.mem": "1gb"}, "workq")
    code = """
    q = pbs.server().queue("workq")
    before = q.resources_max["mem"]
    pbs.server().vnode(here)
    say(*(type(each).__name__ for each in (before, q.resources_max["mem"], q.resources_default["mem"])))
    """
    hook(pbs_server, "queuejob", code)
    pbs_server.submit(held())
    assert said(pbs_server) == "str str size"


def test_the_sum_of_a_resource_outlives_the_select_that_named_it_until_the_job_moves(pbs_server):
    pbs_server.manager(MGR_CMD_CREATE, QUEUE, OPEN, "other")
    waiting = pbs_server.submit(held(select="1:mem=10mb"))
    pbs_server.alterjob(waiting, {"Resource_List.select": "2:ncpus=1"})
    pbs_server.expect(JOB, {"Resource_List.mem": "10mb", "Resource_List.ncpus": 2}, waiting, max_attempts=1)
    pbs_server.movejob(waiting, "other")
    assert pbs_server.expect(JOB, "Resource_List.mem", waiting, op=UNSET, max_attempts=1)


def test_modifyjob_can_take_a_resource_out_of_the_request(pbs_server):
    waiting = pbs_server.submit(held(select=1, nice=3))
    code = "j.Resource_List['ncpus'] = j.Resource_List['nice'] = None; j.Resource_List['select'] = pbs.select('3')"
    hook(pbs_server, "modifyjob", code)
    pbs_server.alterjob(waiting, {"Resource_List.ncpus": 2})
    wanted = {"Resource_List.select": 3, "Resource_List.ncpus": 3, "Resource_List.nice": 0}
    assert pbs_server.expect(JOB, wanted, waiting, max_attempts=1)


def test_what_the_server_adds_to_a_job(pbs_server):
    names = "project Job_Owner euser egroup substate server hop_count Submit_Host array_index run_count"
    hook(
        pbs_server,
        "postqueuejob",
        f"say(*(getattr(j, name) for name in {names.split()}), j.Variable_List['PBS_O_QUEUE'])",
    )
    shown = pbs_server.expect(JOB, {}, pbs_server.submit(held()))
    assert said(pbs_server) == f"_pbs_project_default pbsuser@HOST pbsuser {GROUP} 20 HOST 1 HOST None None workq"
    number = shown["id"].partition(".")[0]
    assert shown["Output_Path"] == f"{pbs_server.hostname}:{pbs_server.workdir}/STDIN.o{number}"


def test_qsubs_options_reach_the_hook(pbs_server):
    names = "Mail_Points Mail_Users Keep_Files Checkpoint Shell_Path_List group_list umask sandbox"
    hook(
        pbs_server,
        "queuejob",
        f"say(*(getattr(j, name) for name in {names.split()}), str(j.Error_Path)[-4:], j.executable)",
    )
    options = f"-m abe -M a@b -k oe -c n -S /bin/bash -W group_list={GROUP} -W umask=022,sandbox=PRIVATE -e err"
    assert pbs_server.shell(f"qsub -h {options} -- /bin/true").returncode == 0
    assert said(pbs_server) == f"abe a@b oe n /bin/bash {GROUP} 22 PRIVATE /err /bin/true"


def test_a_generated_select_is_sorted_and_an_interactive_job_is_not_rerunnable(pbs_server):
    name = pbs_server.submit(held(ncpus=2, mpiprocs=2, mem="1mb", **{"-I": None}))
    wanted = {"Resource_List.select": "1:mem=1mb:mpiprocs=2:ncpus=2", "Rerunable": False}
    assert pbs_server.expect(JOB, wanted, name, max_attempts=1)


@pytest.mark.parametrize(
    "field, is_refused",
    [("ompthreads=4.0", False), ("own=1.5", False), ("ncpus=4.0", True), ("mpiprocs=x", True), ("mem=1.5gb", True)],
)
def test_the_server_checks_only_the_values_in_a_hooks_select_that_it_sums(pbs_server, field, is_refused):
    pbs_server.manager(MGR_CMD_CREATE, RSC, {"type": "long", "flag": "h"}, "own")
    hook(pbs_server, "queuejob", f"j.Resource_List['select'] = pbs.select('1:{field}')")
    refusal = pbs_server.shell("qsub -h -- /bin/true").stderr.strip()
    assert refusal == ("qsub: Illegal attribute or resource value" if is_refused else "")


def test_each_additional_attribute_of_a_script_counts(pbs_server):
    request = job(f"#PBS -h\n#PBS -W umask=077\n#PBS -W group_list={GROUP}\nsleep 9\n#PBS -W sandbox=PRIVATE")
    wanted = {"umask": 77, "group_list": GROUP, "sandbox": (UNSET, None)}
    assert pbs_server.expect(JOB, wanted, pbs_server.submit(request), max_attempts=1)


@pytest.mark.parametrize("option", ["-m x", "-j x", "-p 2000", "-N 'a b'"])
def test_qsub_refuses_a_bad_value(pbs_server, option):
    assert f"qsub: illegal {option[:2]} value" in pbs_server.shell(f"qsub {option} -- /bin/true").stderr


def test_variables_have_their_commas_protected_and_a_capital_v_adds_none(pbs_server, monkeypatch):
    monkeypatch.setenv("EXPORTED", "1")
    monkeypatch.setenv("NAMED", "a")
    hook(pbs_server, "queuejob", "say(*map(j.Variable_List.get, ['EXPORTED', 'NAMED', 'GIVEN', 'QUOTED']))")
    pbs_server.submit(Job(attrs={"-V": None, "Hold_Types": "u", "Variable_List": "NAMED,GIVEN=1,QUOTED='x,y'"}))
    assert said(pbs_server) == r"None a 1 x\,y"


def test_a_hook_sets_mail_a_group_and_a_soft_walltime(pbs_server):
    code = f"""
    j.Mail_Points = pbs.mail_points("ae")
    j.Mail_Users = pbs.email_list(e.requestor + "@example.org")
    j.group_list = pbs.group_list({GROUP!r})
    j.Resource_List["soft_walltime"] = 60
    j.topjob_ineligible = True
    j.Variable_List["ADDED"] = 5
    """
    hook(pbs_server, "queuejob", code)
    wanted = {"Mail_Points": "ae", "Mail_Users": "pbsuser@example.org", "egroup": GROUP, "topjob_ineligible": True}
    shown = pbs_server.expect(JOB, {**wanted, "Resource_List.soft_walltime": "00:01:00"}, pbs_server.submit(held()))
    assert "ADDED=5" in shown["Variable_List"]
    with pytest.raises(PbsSubmitError, match="Illegal attribute or resource value"):
        pbs_server.submit(held(walltime=59))


def test_a_user_cannot_set_a_soft_walltime(pbs_server):
    with pytest.raises(PbsSubmitError, match="read only or insufficient permission  Resource_List.soft_walltime"):
        pbs_server.submit(held(soft_walltime=5))


def test_root_needs_acl_roots_and_a_group_of_its_own(pbs_server):
    with pytest.raises(PbsSubmitError, match="Bad UID for job execution"):
        pbs_server.submit(held(user="root"))
    pbs_server.manager(MGR_CMD_SET, SERVER, {"acl_roots": "root"})
    with pytest.raises(PbsSubmitError, match="Bad GID for job execution"):
        pbs_server.submit(held(user="root", group_list="no-such-group"))


def test_a_subjob_knows_its_array(pbs_server):
    hook(pbs_server, "runjob", "say(j.array_index, j.array_id == j.id.replace('[3]', '[]'), j.array, j.run_count)")
    array = pbs_server.submit(job(array_indices_submitted="3-7:4"))
    assert said(pbs_server) == "3 True None None"
    assert [each["id"] for each in pbs_server.status(JOB)] == [array.replace("[]", n) for n in ("[]", "[3]", "[7]")]


def test_an_alarm_interrupts_a_hook_that_sleeps(pbs_server):
    hook(pbs_server, "queuejob", "try:\n    time.sleep(500)\nfinally:\n    say(sys.exc_info()[0].__name__)", alarm=1)
    with pytest.raises(PbsSubmitError, match="got an alarm call"):
        pbs_server.submit(held())
    assert said(pbs_server) == "KeyboardInterrupt"


def test_the_log_has_the_form_of_pbs(pbs_server):
    pbs_server.manager(MGR_CMD_SET, SERVER, {"log_events": 2047})
    hook(pbs_server, "postqueuejob", "pbs.logmsg(pbs.LOG_ERROR, 'plain'); pbs.logjobmsg(j.id, 'of the job'); 1 / 0")
    name = pbs_server.submit(held())
    server = f"Server@{pbs_server.hostname}"
    for line in (
        f";0400;{server};Hook;one;started",
        f";0006;{server};Hook;{server};plain",
        f";0008;{server};Job;{name};of the job",
        "PBS server internal error (15011) in Error evaluating Python script, division by zero",
        f";0100;{server};Hook;one;postqueuejob hook 'one' encountered an exception, request rejected",
    ):
        assert pbs_server.log_match(line, max_attempts=4)
