"""When we are broken, no job is lost or misplaced, plain jobs go through, and all heals once the cause is gone."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from pbs_hooks.deploy.script import hook_script
from pbs_hooks.job.stored import StoredPlan
from pbs_hooks.names import HOOKS
from pbs_hooks.server.commands import Commands
from pbs_hooks.testkit import JOB, MATCH_RE, MGR_CMD_UNSET, NODE, TEST_USER1, UNSET
from tests.conftest import ROOT
from tests.site import SMALL, hosts

SNAPSHOT = (
    "the snapshot of the vnodes is missing or damaged. Try again in a minute. "
    "If this goes on, ask the admin to check the hook nodefilter_periodic."
)


def delete_state(site):
    """In one step, since a running period makes new files at once."""
    moved = site.state.with_name("nodefilter.deleted")
    site.state.rename(moved)
    shutil.rmtree(str(moved))
    return SNAPSHOT


def truncate_state(site):
    for path in filter(lambda path: path.is_file(), site.state.rglob("*")):
        path.write_bytes(path.read_bytes()[:50])
    return SNAPSHOT


def block_state(site):
    """Root can write to any folder, so a file takes its place."""
    delete_state(site)
    site.state.write_text("")
    return SNAPSHOT


def break_config(site):
    """And loses the last one that was sound."""
    (site.state / "sound_config").unlink()
    for name in HOOKS:
        site.server.import_hook_config(name, {"no_match": "maybe"})
    cause = 'no_match must be "reject" or "queue".'
    return f"the site's config is broken, so no filter can be accepted. Tell the admin: {cause}"


def break_code(site):
    script = (
        hook_script().replace("import lark\n", "import lurk\n").replace("(pbs, '_nodefilter_", "(pbs, '_nodefilter_x")
    )
    for name in HOOKS:
        site.qmgr(f"import hook {name} application/x-python default {site.write('broken.py', script)}")
    return "an internal error keeps filters from working. Ask the admin to look in the server's log."


@pytest.mark.parametrize("fault", [delete_state, truncate_state, block_state, break_config, break_code])
def test_a_fault_is_survived(site, fault):
    waiting = site.qsub("-h -l node_filter=ncpus==28")
    site.wait(waiting, Execution_Time=(UNSET, None))
    site.periodic(False)
    message = fault(site)
    plain = site.qsub("-h -l select=2:ncpus=1")
    site.run(f"qalter -l select=1:ncpus=2 {plain}")
    site.server.rlsjob([plain, waiting])
    assert site.wait(plain, job_state="R")["Resource_List.select"] == "1:ncpus=2"
    assert [site.refusal(line) for line in ("-l node_filter=bigmem", "-l select=1+1:NFILTER=bigmem")] == [message] * 2
    if fault is not break_config:
        site.wait(waiting, job_state="W", comment=(MATCH_RE, message[:40]))
    if fault is block_state:
        site.periodic(True)
        site.server.log_match("nodefilter: the periodic hook has failed: cannot write to")
        site.state.unlink()
    if fault in (break_config, break_code):
        site.install()
    site.periodic(True)
    assert site.models(waiting) == {"bro"}
    site.period()
    assert site.vnodes(site.qsub("-l node_filter=mem.ge.512gb")) == ["has3"]
    assert site.state.stat().st_mode & 0o777 == 0o700


def test_a_config_that_is_no_json_is_named_also_after_python_has_restarted(site):
    job = site.qsub("-h -l node_filter=ncpus==28")
    site.periodic(False)
    (site.state / "sound_config").unlink()
    for name in HOOKS:
        site.server.import_hook_config(name, "{")
    for number in range(2):
        site.qmgr(f"create resource restart{number}")
        assert "not valid JSON" in site.refusal("-l node_filter=bigmem")
    site.server.rlsjob(job)
    assert site.models(job) == {"bro"}


def test_a_broken_config_does_not_stop_queued_jobs(site):
    site.periodic(False)
    job = site.qsub("-l node_filter=ncpus==28")
    break_config(site)
    site.periodic(True)
    assert site.models(job) == {"bro"}


@pytest.mark.parametrize("loses_state", [False, True])
def test_the_last_sound_config_stays_in_force(bare, cli, loses_state):
    site = bare.install(aliases={"new": "ncpus==28"}, spare={"filters": ["bigmem"], "plain_jobs": True})
    site.queue("fast", **{"resources_default.node_filter": "new"})
    site.period()
    queued, plain = site.qsub("-h -q fast -l select=1"), site.qsub("-h -l select=1")
    for name in HOOKS:
        site.server.import_hook_config(name, "{")
    if loses_state:
        site.periodic(False)
        delete_state(site)
        site.periodic(True)
    site.period(2)
    site.server.rlsjob(queued)
    assert site.models(queued) == site.models(site.qsub("-l node_filter=new")) == {"bro"}
    assert "has3" not in site.admitted(plain) and "has2" in site.admitted(plain)
    assert [line.split()[1] for line in cli("doctor")[1].splitlines() if "FAULT" in line] == ["config"] * len(HOOKS)


def test_a_failure_of_our_code_is_logged_on_one_line(site):
    break_code(site)
    assert "No module named" in site.server.log_match("nodefilter failed: ")


@pytest.mark.parametrize("group", ["a[/chunk=9/]", "a/else", "a%2fb"])
def test_the_name_of_a_group_stays_text_in_the_stored_plan(site, group):
    job = site.qsub(f"-h -l 'select=2:node_filter=model==pbs.same.{group}'")
    site.period()
    site.server.rlsjob(job)
    (model,) = site.models(job)
    assert StoredPlan.decode(site.resources(job)["nf_plan"]).same == ((f"model.{group}", model),)
    site.server.log_match("nodefilter failed", existence=False)


def test_without_the_periodic_hook_known_filters_run_and_new_ones_wait(site):
    site.vnodes(site.qsub("-l node_filter=host==b*1"))
    site.periodic(False)
    known, new = site.qsub("-l node_filter=host==b*1"), site.qsub("-l node_filter=host==h*1")
    assert (site.models(known), site.job(new)["job_state"]) == ({"bro"}, "Q")
    site.periodic(True)
    assert site.models(new) == {"has"}


@pytest.mark.parametrize("text", ["host==b*1", "ncpus==28"])
def test_tags_edited_by_hand_misplace_nothing_and_are_put_right(site, text):
    job = site.qsub(f"-h -l node_filter={text}")
    site.period()
    before = site.tags()
    site.periodic(False)
    site.change("san1", nf_set=site.resources(job)["nf_set"] + ",junk")
    site.server.manager(MGR_CMD_UNSET, NODE, "resources_available.nf_set", "bro1")
    site.server.rlsjob(job)
    site.wait(job, comment=(MATCH_RE, "san1 does not match"))
    site.periodic(True)
    assert (site.models(job), site.tags()) == ({"bro"}, before)


def children(pid):
    return subprocess.run(["pgrep", "-P", str(pid)], stdout=subprocess.PIPE).stdout.decode().split()


def in_mid_publish(site):
    """The ids of the server and of its periodic children, while the writer has an order for 500 vnodes."""
    site.add(hosts("idle", 500, 1, "1gb"))
    site.until(lambda: bool(site.tags()["idle500"]), True)
    site.period(2)
    server = int((site.server.home / "server_priv" / "server.lock").read_text())
    site.qsub("-h -l node_filter=host==idle[1-200]")
    deadline = time.time() + 60
    while not list(site.state.glob("order*")):
        assert time.time() < deadline, "the vnodes were never seen being tagged"
    return [server, *map(int, children(server))]


def kill_the_periodic_child(site):
    for pid in in_mid_publish(site)[1:]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def kill_the_server(site):
    for pid in in_mid_publish(site):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    time.sleep(1)
    start_server(site)


def start_server(site):
    program, quiet = Commands.of_this_host().exec_folder / "sbin" / "pbs_server", subprocess.DEVNULL
    subprocess.check_call([str(program)], stdin=quiet, stdout=quiet, stderr=quiet)
    site.until(lambda: site.server.shell("qstat -B").returncode, 0)
    # PBS starts no cycle when the MoM is back, so even a plain job that came sooner would wait for scheduler_iteration.
    site.until(lambda: [each["id"] for each in site.server.status(NODE) if "down" in each["state"]], [])


def mislabel(site):
    tags = set.union({"junk"}, *site.tags().values())
    site.change("san1", nf_set=",".join(sorted(tags)))
    site.server.manager(MGR_CMD_UNSET, NODE, "resources_available.nf_set", "san2")


def use_up_the_sets(site):
    site.install(limits={"sets_per_user": 2})
    for name in SMALL:
        site.qsub(f"-h -l 'node_filter=vnode=={name}|none'", TEST_USER1)
    site.server.delete([each["id"] for each in site.server.status(JOB) if each["euser"] == TEST_USER1])


# Each with its cure, if it needs one.
UNDER_LOAD = {
    "kill -9 of the server": pytest.param(kill_the_server, None, marks=pytest.mark.pbs_live),
    "kill -9 of the periodic child": pytest.param(kill_the_periodic_child, None, marks=pytest.mark.pbs_live),
    "state deleted": (delete_state, None),
    "state truncated": (truncate_state, None),
    "state unwritable": (
        lambda site: (site.periodic(False), block_state(site), site.periodic(True)),
        lambda site: site.state.unlink(),
    ),
    "config broken": (break_config, lambda site: site.install()),
    "periodic hook off": (lambda site: site.periodic(False), lambda site: site.periodic(True)),
    "tags edited": (mislabel, None),
    "vnode changed": (lambda site: site.change("bro1", switch="gone"), None),
    "upgrade": (lambda site: site.install(retire_after=60), None),
    "set limit": (use_up_the_sets, lambda site: site.install()),
}
FLOW = {
    "select=2:ncpus=20:nfilter=ncpus==24": {"has1", "has2", "has3"},
    "select=1:ncpus=24:nfilter=switch==sw1.or.switch==sw2": {"has1", "has2", "bro1", "bro2"},
    "select=2:ncpus=16:nfilter=model==pbs.same.and.ncpus.lt.20": {"san1", "san2", "san3"},
    "select=1:ncpus=16:nfilter=model==san.and.host!=san1": {"san2", "san3"},
    "select=1:ncpus=1": None,
}


@pytest.mark.parametrize("fault, cure", list(UNDER_LOAD.values()), ids=list(UNDER_LOAD))
def test_with_jobs_flowing_none_is_lost_or_misplaced(site, fault, cure):
    site.qmgr("set server job_history_enable = true")
    site.write("job.sh", "#!/bin/sh\nsleep 1\n")
    accepted = {}

    def flow(options="", may_be_refused=False):
        for select in FLOW:
            done = site.server.shell(f"qsub {options} -l {select} job.sh")
            assert done.returncode == 0 or (may_be_refused and FLOW[select] and "nodefilter: " in done.stderr)
            accepted.update({done.stdout.strip(): FLOW[select]} if done.stdout else {})

    flow()
    flow("-h")
    held = list(accepted)[-len(FLOW) :]
    site.period()
    fault(site)
    site.server.rlsjob(held)
    flow(may_be_refused=True)
    site.wait(list(accepted)[-1], job_state="F")
    if cure:
        cure(site)
    site.until(lambda: site.refusal("-l node_filter_check=ever,node_filter=bigmem")[:4], "Yes:")
    flow()
    for job, allowed in accepted.items():
        vnodes = {part[1:].partition(":")[0] for part in site.wait(job, job_state="F")["exec_vnode"].split("+")}
        gone = (
            {"bro1"}
            if job in held and site.server.status(NODE, id="bro1")[0]["resources_available.switch"] == "gone"
            else set()
        )
        assert allowed is None or vnodes <= allowed - gone


def test_the_commands_of_a_hook_get_the_conf_file_that_the_server_has_dropped():
    code = "import os; from pbs_hooks.hook.launcher import *; os.environ.clear(); print(server_environment())"
    environment = {"PBS_CONF_FILE": "/etc/second.conf", "OTHER": "x"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=str(ROOT))
    assert printed == b"{'PBS_CONF_FILE': '/etc/second.conf'}\n"
