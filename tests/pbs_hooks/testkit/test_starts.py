"""Whether the scheduler hears of a refused start, and acting as a job's owner. Every value is what OpenPBS gives."""

import pytest

from pbs_hooks.testkit import JOB, MGR_CMD_SET, MGR_CMD_UNSET, NODE, QUEUE, SCHED, SERVER, PbsError

from .probes import held, hook, job, said

AS_OWNER = """
import pwd
for each in pbs.server().jobs():
    account = pwd.getpwnam(each.euser)
    def become():
        os.setgroups(os.getgrouplist(account.pw_name, account.pw_gid))
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    argv = [pbs.pbs_conf["PBS_EXEC"] + "/bin/qalter", "-l", "select=%d:ncpus=1", each.id]
    done = subprocess.run(argv, preexec_fn=become, stderr=subprocess.PIPE, universal_newlines=True, cwd="/")
    say(done.returncode != 0, done.stderr.strip().replace(each.id, "JOB"))
"""


def test_job_run_wait_and_throughput_mode_go_together(pbs_server):
    for command, change, wait, throughput in [
        (MGR_CMD_SET, {"log_events": 767}, "runjob_hook", "True"),
        (MGR_CMD_SET, {"job_run_wait": "none"}, "none", None),
        (MGR_CMD_UNSET, "throughput_mode", "none", None),
        (MGR_CMD_UNSET, "job_run_wait", "runjob_hook", "True"),
        (MGR_CMD_SET, {"throughput_mode": False}, "execjob_hook", "False"),
        (MGR_CMD_UNSET, "job_run_wait", "runjob_hook", "False"),
        (MGR_CMD_SET, {"job_run_wait": "execjob_hook"}, "execjob_hook", "False"),
        (MGR_CMD_UNSET, "throughput_mode", "execjob_hook", "True"),
        (MGR_CMD_SET, {"job_run_wait": "none"}, "none", None),
    ]:
        pbs_server.manager(command, SCHED, change)
        (shown,) = pbs_server.status(SCHED, id="default")
        assert (shown["job_run_wait"], shown.get("throughput_mode")) == (wait, throughput), change
    with pytest.raises(PbsError, match="Illegal attribute or resource value"):
        pbs_server.manager(MGR_CMD_SET, SCHED, {"job_run_wait": "soon"})


@pytest.mark.parametrize(
    "refusal, comment",
    [("e.reject('no')", "Not Running: PBS Error: no"), ("j.Execution_Time = int(time.time()) + 600", None)],
)
def test_a_scheduler_that_does_not_wait_believes_that_a_refused_job_runs(pbs_server, refusal, comment):
    pbs_server.manager(MGR_CMD_SET, SCHED, {"job_run_wait": "none"})
    pbs_server.manager(MGR_CMD_SET, SERVER, {"scheduling": False})
    pbs_server.add_vnodes({"n1": {"resources_available.ncpus": 4}})
    hook(pbs_server, "runjob", f"if str(j.Job_Name) == 'bad': say(j.id); {refusal}")
    array = pbs_server.submit(job(Job_Name="bad", array_indices_submitted="1-2"))
    bad, fits, kept_off = (pbs_server.submit(job(Job_Name=name)) for name in ("bad", "good", "good"))
    pbs_server.manager(MGR_CMD_SET, SERVER, {"scheduling": True})
    pbs_server.expect(JOB, {"job_state": "R"}, fits)
    assert pbs_server.expect(JOB, {"job_state": "Q"}, bad).get("comment") == comment
    assert "comment" not in pbs_server.expect(JOB, {"job_state": "Q"}, array)
    assert pbs_server.log_match(f"said<{array.partition('[')[0]}[2].HOST>")
    assert pbs_server.expect(JOB, {"job_state": "Q"}, kept_off, offset=1, max_attempts=1)


def test_a_runjob_hook_can_list_the_vnodes(pbs_server):
    pbs_server.add_vnodes({"n1": {"resources_available.ncpus": 4}})
    hook(pbs_server, "runjob", "say([v.resources_available['ncpus'] for v in pbs.server().vnodes() if v.name == 'n1'])")
    pbs_server.submit(job())
    assert said(pbs_server) == "[4]"
    assert pbs_server.expect(NODE, {"resources_assigned.ncpus": 1}, "n1")


@pytest.mark.parametrize(
    "kind, limit, chunks, message",
    [
        (QUEUE, {"resources_max.ncpus": 2}, 3, "Job violates queue and/or server resource limits"),
        (QUEUE, {"resources_min.ncpus": 2}, 1, "Job violates queue and/or server resource limits"),
        (QUEUE, {"max_queued_res.ncpus": "[o:PBS_ALL=2]"}, 3, "would exceed limit on resource ncpus in queue workq"),
        (
            QUEUE,
            {"max_queued_res.ncpus": "[u:pbsuser=2]"},
            3,
            "would exceed user pbsuser's limit on resource ncpus in queue workq",
        ),
        (
            SERVER,
            {"max_queued_res.ncpus": "[u:PBS_GENERIC=2]"},
            3,
            "would exceed per-user limit on resource ncpus in complex",
        ),
    ],
)
def test_limits_bind_a_periodic_hook_that_alters_as_the_owner(pbs_server, kind, limit, chunks, message):
    pbs_server.manager(MGR_CMD_SET, kind, limit, "workq" if kind == QUEUE else None)
    name = pbs_server.submit(held(select="2:ncpus=1"))
    hook(pbs_server, "periodic", AS_OWNER % chunks, freq=1)
    assert said(pbs_server) == f"True qalter: {message} JOB"
    pbs_server.expect(JOB, {"Resource_List.ncpus": 2}, name)
    pbs_server.alterjob(name, {"Resource_List.select": f"{chunks}:ncpus=1"})


def test_hooks_see_the_owner_as_whom_a_periodic_hook_alters(pbs_server):
    name = pbs_server.submit(held(select="2:ncpus=1"))
    hook(pbs_server, "modifyjob", "say('by', e.requestor)", name="two")
    hook(pbs_server, "periodic", AS_OWNER % 3, freq=1)
    pbs_server.expect(JOB, {"Resource_List.ncpus": 3}, name)
    assert pbs_server.log_match("said<by pbsuser>")


def test_a_limit_on_queued_resources_counts_all_of_a_users_jobs(pbs_server):
    pbs_server.manager(MGR_CMD_SET, SERVER, {"max_queued_res.ncpus": "[u:PBS_GENERIC=5]"})
    pbs_server.submit(held(ncpus=2, array_indices_submitted="1-2"))
    with pytest.raises(PbsError, match="would exceed per-user limit on resource ncpus in complex"):
        pbs_server.submit(held(ncpus=2))
    assert pbs_server.submit(held(ncpus=1))


@pytest.mark.parametrize("ending, is_honoured", [("e.reject()", True), ("1 / 0", False)])
def test_a_hook_that_fails_cannot_end_the_cycle(pbs_server, ending, is_honoured):
    pbs_server.manager(MGR_CMD_SET, SERVER, {"scheduling": False})
    code = f"""
    with open(j.Variable_List["PBS_O_WORKDIR"] + "/proposed", "a") as proposed:
        proposed.write(str(j.Job_Name))
        is_first = proposed.tell() == 1
    if is_first:
        pbs.server().scheduler_restart_cycle()
        {ending}
    """
    hook(pbs_server, "runjob", code)
    for name in "ab":
        pbs_server.submit(job(Job_Name=name))
    pbs_server.manager(MGR_CMD_SET, SERVER, {"scheduling": True})
    pbs_server.sleep(2)
    assert ((pbs_server.workdir / "proposed").read_text()[:2] == "ab") != is_honoured
