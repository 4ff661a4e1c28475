"""When we are broken, no job is lost or misplaced, plain jobs go through, and all heals once the cause is gone."""

import shutil

import pytest

from pbs_hooks.bundle import hook_script
from pbs_hooks.names import HOOKS
from pbs_hooks.testkit import MATCH_RE, MGR_CMD_UNSET, NODE

SNAPSHOT = (
    "the snapshot of the vnodes is missing or damaged. Try again in a minute. "
    "If this goes on, ask the admin to check the hook nodefilter_periodic."
)


def delete_state(site):
    shutil.rmtree(str(site.state))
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
        site.wait(waiting, job_state="Q", comment=(MATCH_RE, message[:40]))
    if fault is block_state:
        site.periodic(True)
        site.server.log_match("nodefilter: 'cannot write to")
        site.state.unlink()
    if fault in (break_config, break_code):
        site.install()
    site.periodic(True)
    assert site.models(waiting) == {"bro"}
    site.period()
    assert site.vnodes(site.qsub("-l node_filter=mem.ge.512gb")) == ["has3"]
    assert site.state.stat().st_mode & 0o777 == 0o700


def test_a_broken_config_does_not_stop_queued_jobs(site):
    site.periodic(False)
    job = site.qsub("-l node_filter=ncpus==28")
    break_config(site)
    site.periodic(True)
    assert site.models(job) == {"bro"}


def test_a_failure_of_our_code_is_logged_on_one_line(site):
    break_code(site)
    assert "No module named" in site.server.log_match("nodefilter failed: ")


def test_without_the_periodic_hook_known_filters_run_and_new_ones_wait(site):
    site.vnodes(site.qsub("-l node_filter=ncpus==28"))
    site.periodic(False)
    known, new = site.qsub("-l node_filter=ncpus==28"), site.qsub("-l node_filter=ncpus==24")
    assert (site.models(known), site.job(new)["job_state"]) == ({"bro"}, "W")
    site.periodic(True)
    assert site.models(new) == {"has"}


def test_tags_edited_by_hand_misplace_nothing_and_are_put_right(site):
    job = site.qsub("-h -l node_filter=ncpus==28")
    site.wait(job, Execution_Time=(UNSET, None))
    site.periodic(False)
    site.change("san1", nf_set=site.resources(job)["nf_set"] + ",junk")
    for vnode in ("bro1", "bro2", "bro3"):
        site.server.manager(MGR_CMD_UNSET, NODE, "resources_available.nf_set", vnode)
    site.server.rlsjob(job)
    site.wait(job, comment=(MATCH_RE, "san1 does not match"))
    site.periodic(True)
    assert (site.models(job), site.tags()["san1"]) == ({"bro"}, set())
