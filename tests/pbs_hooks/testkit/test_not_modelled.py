"""Where the stand-in cannot tell what PBS would do, it says so, and nothing of a hook's reaches a real server."""

import os

import pytest

from pbs_hooks.testkit import JOB, MGR_CMD_CREATE, NotModelled, PbsServer, Reservation
from pbs_hooks.testkit.standin import stand_in

from .probes import finished, held, hook, job, said
from .test_starts import AS_OWNER


@pytest.fixture
def server(tmp_path):
    """Never the real one."""
    with stand_in(tmp_path / "pbs") as backend:
        yield PbsServer(backend)


@pytest.fixture
def real_qmgr(tmp_path):
    """A program in the place of a real qmgr, which notes the conf file that it would have used."""
    path = tmp_path / "bin" / "qmgr"
    path.parent.mkdir()
    path.write_text(f'#!/bin/sh\necho "$PBS_CONF_FILE" > {tmp_path}/reached\n')
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    "code, what",
    [
        ("j.eligible_time", "job.eligible_time"),
        ("j.stagein = None", "setting job.stagein"),
        ("j.Resource_List['aoe'] = 'x'", "the resource aoe"),
        ("pbs.server().license_count", "server.license_count"),
        (
            "pbs.server().vnode(here).state = pbs.ND_OFFLINE",
            "setting state on a vnode that did not come with the event",
        ),
        ("pbs.reboot()", "pbs.reboot"),
        ("os._exit(0)", "os._exit in a hook for queuejob"),
        ("os.execv('/bin/true', ['true'])", "os.exec or os.spawn in a hook"),
        ("os.system(pbs.pbs_conf['PBS_EXEC'] + '/bin/qstat -f')", "A server would wait for itself"),
    ],
)
def test_even_a_hook_that_catches_everything_is_stopped(server, code, what):
    hook(server, "queuejob", f"try:\n    {code}\nexcept BaseException:\n    pass")
    with pytest.raises(NotModelled, match=what):
        server.submit(held(user="nobody-here"))


@pytest.mark.parametrize(
    "code, what",
    [
        ("os.system('qmgr -c \"p s\"')", "whether qmgr is on a hook's PATH"),
        ("os.system('{qmgr} -c \"p s\" | cat')", "a PBS command as a part of a line of shell"),
        ("os.popen('cd /; {qmgr}').read()", "a PBS command as a part of a line of shell"),
        ("subprocess.call(['sh', '-c', '{qmgr}'])", "a PBS command that is run through sh"),
        ("subprocess.call(['{script}'], env=dict(PATH='{folder}:/bin:/usr/bin'))", "qmgr, run by another program"),
    ],
)
def test_a_pbs_command_that_cannot_be_followed_is_not_run(server, real_qmgr, tmp_path, code, what):
    script = tmp_path / "script"
    script.write_text("#!/bin/sh\nqmgr -c 'p s'\n")
    script.chmod(0o755)
    hook(server, "periodic", code.format(qmgr=real_qmgr, folder=real_qmgr.parent, script=script), freq=1)
    with pytest.raises(NotModelled, match=what):
        server.sleep(2)
    assert not (tmp_path / "reached").exists()


def test_a_real_command_that_a_script_names_by_its_path_gets_the_stand_ins_conf(server, real_qmgr, tmp_path):
    (tmp_path / "script").write_text(str(real_qmgr))
    hook(server, "periodic", f"subprocess.call(['sh', '{tmp_path}/script'], env={{}})", freq=1)
    server.sleep(2)
    assert (tmp_path / "reached").read_text().strip() == str(tmp_path / "pbs" / "pbs.conf")


def test_a_jobs_script_cannot_run_a_pbs_command(server):
    with pytest.raises(NotModelled, match="qstat, run by another program"):
        finished(server, "qstat")


@pytest.mark.parametrize(
    "event, code, what",
    [
        ("execjob_begin", "j.Resource_List['walltime'] = 5", "setting job.Resource_List in a hook for execjob_begin"),
        ("execjob_begin", "j.rerun()", "job.rerun in a hook for execjob_begin that accepts"),
        ("execjob_epilogue", "j.rerun()", "job.rerun in a hook for execjob_epilogue"),
    ],
)
def test_on_the_mom(server, event, code, what):
    hook(server, event, code)
    with pytest.raises(NotModelled, match=what):
        finished(server)


def test_an_attribute_that_is_never_shown_cannot_be_expected(server):
    with pytest.raises(NotModelled, match="the estimated of a job"):
        server.expect(JOB, "estimated.start_time", server.submit(held()), op="unset")


def test_an_event_that_never_fires_cannot_be_asked_for(server):
    with pytest.raises(NotModelled, match="the event modifyvnode"):
        server.manager(MGR_CMD_CREATE, "hook", {"event": "modifyvnode"}, "one")


@pytest.mark.parametrize("rule", ["FREQ=WEEKLY;BYDAY=MO;COUNT=2", "FREQ=WEEKLY;COUNT=52"])
def test_a_standing_reservation_keeps_to_even_steps(server, rule):
    with pytest.raises(NotModelled, match="BYDAY|a change of the clocks"):
        server.submit(Reservation(attrs={"reserve_rrule": rule, "reserve_timezone": "CET-1CEST"}))


def test_a_management_hook_cannot_read_how_a_reservations_queue_is_made(server):
    hook(server, "management", "e.management.attribs")
    with pytest.raises(NotModelled, match="the queue of a reservation"):
        server.submit(Reservation())


def test_a_job_is_not_started_without_its_files(server):
    with pytest.raises(NotModelled, match="the start of a job with stagein"):
        server.submit(job(**{"-W": "stagein=here@host:/there"}))


def test_a_sister_cannot_be_stopped(server):
    server.use_moms(2)
    server.submit(job(select="2", place="scatter"))
    with pytest.raises(NotModelled, match="a job's sister"):
        server.stop_mom(server.hostnames[1])


def test_a_job_cannot_wait_behind_a_subjob_that_is_rejected_again_and_again(server):
    hook(server, "runjob", "e.reject()")
    server.submit(job(array_indices_submitted="1-2"))
    with pytest.raises(NotModelled, match="other jobs behind a subjob"):
        server.submit(job())


def test_a_hook_leaves_the_tests_environment_and_folder_alone(server):
    before = (dict(os.environ), os.getcwd())
    hook(server, "queuejob", "os.environ['ADDED'] = '1'; os.chdir('/'); say('done')")
    server.submit(held())
    assert said(server) == "done" and (dict(os.environ), os.getcwd()) == before


def test_a_hook_can_act_as_an_owner_who_has_no_account_here(server):
    name = server.submit(held(user="nobody-here", select="1:ncpus=1"))
    hook(server, "modifyjob", "say(e.requestor)", name="two")
    hook(server, "periodic", AS_OWNER % 2, freq=1)
    server.expect(JOB, {"Resource_List.ncpus": 2}, name)
    assert said(server) == "nobody-here"
