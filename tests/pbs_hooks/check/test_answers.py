"""The dry run through the server, and the commands that ask a live one."""

import json
import sys
import time

import pytest

from pbs_hooks.server.sched_config import without_resource
from pbs_hooks.testkit import JOB, MGR_CMD_DELETE, MGR_CMD_SET, QUEUE, RSC, TEST_USER1
from tests.site import at

TO_THE_GPU_QUEUE = """
import pbs
job = pbs.event().job
if "ngpus=" in str(job.Resource_List["select"]):
    job.queue = pbs.server().queue("gpu")
"""
GPU_JOB = "-l select=1:ngpus=1:node_filter=mem.gt.200gb"


def test_the_dry_run_sees_what_the_sites_other_hooks_do(site):
    site.queue("gpu", "gpu1[0]", "gpu1[1]")
    site.period()
    assert site.refusal(f"-l node_filter_check=ever {GPU_JOB}").startswith("No: the job can never run")
    site.server.create_import_hook("gpus", {"event": "queuejob", "order": 10}, TO_THE_GPU_QUEUE)
    answer = site.refusal(f"-l node_filter_check=ever {GPU_JOB}").splitlines()
    assert (answer[0], site.server.status(JOB)) == ("Yes: the job can run in the queue gpu, and there is room now.", [])
    job = site.qsub(GPU_JOB)
    assert (site.models(job), f"select={site.select(job)}") == ({"gpu"}, answer[1])


def test_the_dry_run_of_plain_jobs_and_of_now(site):
    site.fill("bro1")
    site.period()
    answers = {
        "ever -l select=3:ncpus=28:model=bro": "Yes: the job can run in the queue workq, but its vnodes are busy.",
        "now -l select=3:ncpus=28:model=bro": "Not now: the job can run in the queue workq, but its vnodes are busy.",
        "NOW -l ncpus=4": "Yes: the job can run in the queue workq, and there is room now.",
        "ever -l ncpus=99": "No: the job can never run: no host has what one chunk asks for.",
        "ever -l bogus=1": "No: PBS would refuse 'bogus', which is no resource.",
        "ever -l nfilter=modle==x": "No: unknown resource 'modle'. Did you mean 'model'?",
        "soon": "node_filter_check takes ever or now, not 'soon'.",
    }
    assert {line: site.refusal(f"-l node_filter_check={line}").splitlines()[0] for line in answers} == answers
    assert (len(site.server.status(JOB)), list(site.state.glob("claim.*"))) == (1, [])


def test_a_dry_run_is_never_queued_even_without_our_hooks(site):
    site.qmgr("set hook nodefilter_check enabled = false", "set hook nodefilter_queuejob enabled = false")
    assert site.refusal("-l node_filter_check=ever").startswith("Unknown resource")


def test_check_gives_what_the_hook_gives_with_the_installed_config_and_the_queues_defaults(bare, cli):
    bare.server.manager(MGR_CMD_SET, QUEUE, {"default_chunk.ncpus": 20, "resources_default.place": "scatter"}, "workq")
    site = bare.install(aliases={"old": "ncpus<28"})
    line = "select=1:node_filter=mem>=512gb and ncpus>1+2:nfilter=old"
    answer = json.loads(cli("check", "--json", "--", "-l", line)[1])
    assert (answer["select"], answer["chunks"][1]["vnodes"]) == (
        site.select(site.qsub(f"-l '{line}'")),
        ["has1", "has2", "has3"],
    )
    status, out, _ = cli("check", "--", "-l", line.replace("+2", "+3"))
    assert status == 1 and "Chunks 1 and 2 compete for 1 vnode: has3" in out
    other_hooks = "the site's other hooks (to run them without queueing a job, give qsub -l node_filter_check=ever)"
    assert out.endswith(f"Not considered:\n  {other_hooks}\n")


def test_check_now(site, cli):
    site.fill("has3")
    assert [cli("check", *now, "--", "-l", "node_filter=bigmem")[0] for now in ([], ["--now"])] == [0, 1]


def test_a_rejection_and_the_command_explain_alike(site, cli):
    line = "select=4:ncpus=24:node_filter=model==pbs.same"
    assert "No: " + site.refusal(f"-l {line}") in cli("check", "--", "-l", line)[1]


def test_why(site, cli):
    running = site.fill("has3")
    held, busy = site.qsub("-h -l node_filter=ncpus==28"), site.qsub("-l select=1:node_filter=bigmem")
    site.period()
    assert cli("why", running)[:2] == (0, f"{running} does not wait: it is running.\n")
    assert cli("why", held)[1].splitlines()[:3] == [
        f"{held} is in state H.",
        f"It is held by its owner. To release it: qrls -h u {held}",
        "The job can run in the queue workq, and there is room now.",
    ]
    status, out, _ = cli("why", busy)
    assert status == 0 and "PBS says: Not Running" in out and "but its vnodes are busy" in out
    site.change("has3", bigmem=False)
    status, out, _ = cli("why", busy)
    assert status == 1 and "The job can never run: no vnode matches." in out
    assert [cli("why", name)[0] for name in ("99999", "job")] == [2, 2]


def test_doctor_finds_a_sound_installation_sound(site, cli):
    site.vnodes(site.qsub("-l node_filter=ncpus==28"))
    status, out, _ = cli("doctor")
    assert (status, {line.split()[0] for line in out.splitlines()}) == (0, {"ok"})


FAULTS = {
    "resources": lambda site: site.server.manager(MGR_CMD_DELETE, RSC, id="else"),
    "schedulers": lambda site: site.sched_config.write_text(without_resource(site.sched_config.read_text(), "nf_set")),
    "config": lambda site: site.server.import_hook_config("nodefilter_runjob", {"period": 0}),
    "hooks": lambda site: site.periodic(False),
    "order": lambda site: site.server.create_import_hook("own", {"event": "queuejob"}, "import pbs\n"),
    "versions": lambda site: site.qmgr(
        f"import hook nodefilter_check application/x-python default {site.write('old.py', 'import pbs')}"
    ),
}


@pytest.mark.parametrize("subject", FAULTS)
def test_doctor_names_a_fault_and_its_cure_works(site, cli, subject):
    FAULTS[subject](site)
    status, out, _ = cli("doctor")
    (number,) = [n for n, line in enumerate(out.splitlines()) if line.split()[:2] == ["FAULT", subject]]
    cure = out.splitlines()[number + 1].strip()
    if cure.startswith("Run: qmgr"):
        site.run(cure[len("Run: ") :], "root")
    else:
        assert cure.startswith("Run: nodefilter install")
        site.install()
    site.period()
    assert (status, cli("doctor")[0]) == (1, 0)


def test_doctor_compares_the_snapshot_and_the_tags_with_the_truth(site, cli):
    site.vnodes(site.qsub("-l node_filter=ncpus==28"))
    site.periodic(False)
    site.qmgr("unset node san1 resources_available.nf_set")
    assert "FAULT tags wrong on 1 vnode: san1" in " ".join(cli("doctor")[1].split())
    site.change("san1", model="bro", ncpus=28, mem="128gb")
    assert "the vnodes have changed since. Wait 2 s." in " ".join(cli("doctor")[1].split())


def test_a_route_that_every_destinations_limits_refuse(site, cli):
    site.queue("small", **{"resources_max.ncpus": 4})
    site.queue("long", **{"resources_min.walltime": "10:00:00"})
    site.queue("closed", enabled=False)
    site.queue("route", queue_type="route", route_destinations="small,long,closed")
    status, out, _ = cli("check", "--", "-q", "route", "-l", "select=2:ncpus=4:nfilter=ncpus==28,walltime=1:00:00")
    assert (status, out.splitlines()[:4]) == (
        1,
        [
            "No: no destination of the queue route would take the job.",
            "  PBS would refuse the job for the queue small: its ncpus is 8, and must be at most 4.",
            "  PBS would refuse the job for the queue long: its walltime is 1:00:00, and must be at least 10:00:00.",
            "  PBS would refuse the job for the queue closed: it is not enabled.",
        ],
    )


def test_each_reason_that_why_gives(site, cli):
    def reason(job):
        return cli("why", job)[1].splitlines()[1]

    running = site.fill("has3")
    dependent = site.qsub(f"-W depend=afterany:{running} -l node_filter=bigmem")
    assert reason(dependent).startswith(f"It waits for other jobs: afterany:{running}")
    for letter, holder in {"o": "an operator", "s": "the system"}.items():
        job = site.qsub("-l node_filter=bigmem")
        site.server.holdjob(job, letter)
        assert reason(job) == f"It is held by {holder}. To release it: qrls -h {letter} {job}"
    later = int(time.time()) + 9000
    assert reason(site.qsub(f"-a {at(later)} -l node_filter=bigmem")) == f"It may not start before {time.ctime(later)}."
    site.queue("stopped", started=False)
    assert reason(site.qsub("-q stopped -l node_filter=bigmem")) == "The queue stopped is not started."
    site.scheduling(False)
    tagged = site.qsub("-l node_filter=host==b*1")
    assert reason(tagged) == "The admin has turned scheduling off."
    site.sched_config.write_text(without_resource(site.sched_config.read_text(), "nf_set"))
    assert (
        "\nThe scheduler ignores filters. Ask the admin to put nf_set on its resources: line.\n"
        in cli("why", tagged)[1]
    )


def test_why_about_a_job_that_the_server_hides(site, cli, monkeypatch):
    """With query_other_jobs false, qstat prints nothing and succeeds."""
    monkeypatch.setattr("pbs_hooks.server.commands.Commands.run", lambda *_: "")
    message = "nodefilter: the server does not show you 7. Only its owner and admins may ask about it.\n"
    assert cli("why", "7") == (2, "", message)
    monkeypatch.undo()


@pytest.mark.pbs_live
def test_why_as_a_user_when_query_other_jobs_is_false(site):
    site.qmgr("set server query_other_jobs = false")
    job = site.qsub("-h -l node_filter=bigmem")
    command = f"{sys.executable} -c 'from pbs_hooks.cli import main; exit(main())' why {job}"
    assert "It is held by its owner." in site.run(command)
    done = site.server.shell(command, TEST_USER1)
    assert (done.returncode, done.stderr[:12], done.stderr.count("\n")) == (2, "nodefilter: ", 1)
