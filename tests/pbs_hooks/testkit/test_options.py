"""The rarer options of qsub, and holds. Every expected value is what OpenPBS gives."""

import os
import time

import pytest

from pbs_hooks.testkit import JOB, MGR_CMD_SET, NODE, Job

from .probes import held, hook, job, said


def test_what_a_hook_sees_of_options(pbs_server):
    hook(pbs_server, "queuejob", "say(j.User_List, j.stagein, j.array_indices_submitted, j.max_run_subjobs, j.block)")
    options = "-u pbsuser -J 1-4%2 -W stagein=a@h:/b -W block=false -W create_resv_from_job=false"
    name = pbs_server.shell(f"qsub -h {options} -- /bin/true").stdout.strip()
    assert said(pbs_server) == "pbsuser a@h:/b 1-4 2 None"
    wanted = {"User_List": "pbsuser", "max_run_subjobs": 2, "stagein": "a@h:/b", "create_resv_from_job": False}
    assert pbs_server.expect(JOB, wanted, name, max_attempts=1)


def test_what_qsub_refuses(pbs_server, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    for line, message in [
        ("qsub -X", "DISPLAY not set"),
        ("DISPLAY=:0 qsub -X", "X11 Forwarding possible only for interactive jobs"),
        ("qsub -u pbsuser1", "Bad UID for job execution"),
        ("qsub -u pbsuser@elsewhere", "Bad UID for job execution"),
        ("qsub -W stageout=a", "illegal -W value"),
    ]:
        assert f"qsub: {message}" in pbs_server.shell(f"{line} -h -- /bin/true").stderr


def test_a_hook_sees_that_an_interactive_job_forwards_x(pbs_server, monkeypatch):
    xauth = pbs_server.workdir / "xauth"
    xauth.write_text("#!/bin/sh\necho host/unix:0 MIT-MAGIC-COOKIE-1 00ff\n")
    xauth.chmod(0o755)
    monkeypatch.setenv("PATH", f"{pbs_server.workdir}:{os.environ['PATH']}")
    monkeypatch.setenv("DISPLAY", ":0")
    hook(pbs_server, "queuejob", "say(bool(j.interactive), bool(j.forward_x11_port))")
    pbs_server.submit(Job(attrs={"-I": None, "-X": None, "-h": None}))
    assert said(pbs_server) == "True True"


def test_a_short_time_is_the_next_such(pbs_server):
    for ahead, form in [(7200, "%H%M"), (86400 - 7200, "%H%M.%S"), (26 * 86400, "%d%H%M"), (330 * 86400, "%m%d%H%M")]:
        moment = time.localtime((time.time() + ahead) // 60 * 60)
        name = pbs_server.submit(job(Execution_Time=time.strftime(form, moment)))
        assert pbs_server.expect(JOB, {"Execution_Time": time.asctime(moment)}, name, max_attempts=1)


def test_an_array_runs_only_so_many_subjobs(pbs_server):
    pbs_server.manager(MGR_CMD_SET, NODE, {"resources_available.ncpus": 4}, pbs_server.hostname)
    array = pbs_server.submit(job(array_indices_submitted="1-3%2"))
    pbs_server.expect(JOB, {"job_state": "R"}, pbs_server.submit(job()))
    assert pbs_server.expect(JOB, {"array_state_count": "Queued:1 Running:2 Exiting:0 Expired:0"}, array)


@pytest.mark.parametrize("user", ["pbsuser", "root"])
def test_each_kind_of_hold(pbs_server, user):
    name = pbs_server.submit(held())
    is_root = user == "root"
    for command, holds in [
        ("qhold -h p", "up" if is_root else "u"),
        ("qrls -h u", "p" if is_root else "n"),
        ("qhold -h os", "sop" if is_root else "n"),
        ("qrls -h p", "so" if is_root else "n"),
        ("qalter -h s", "s" if is_root else "n"),
    ]:
        done = pbs_server.shell(f"{command} {name}", user)
        assert pbs_server.status(JOB, id=name)[0]["Hold_Types"] == holds, (command, done)
