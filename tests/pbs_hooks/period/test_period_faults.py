"""No job and no vnode can stop a period."""

import os
import time

import pytest

from pbs_hooks.names import PERIODIC_HOOK, WRITER_HOOKS
from pbs_hooks.server.commands import Commands
from pbs_hooks.state.folder import State
from pbs_hooks.testkit import MATCH_RE, MGR_CMD_DELETE, NODE, RESV, RSC, TEST_USER1, UNSET, Reservation
from tests.site import SMALL

NEW_FILTER = "-l select=2:ncpus=28:node_filter=model==bro.and.host!=bro1"
FORGER = """
import pbs
job = pbs.event().job
if str(job.Job_Name) == "odd":
    job.Resource_List["nf_plan"] = "v=1/chunk=9"
"""
REFUSER = """
import pbs
event = pbs.event()
if event.requestor == "root" and str(event.job_o.Job_Name) == "frozen":
    event.reject("this job must stay as it is")
"""


def periods_go_on(site):
    assert sorted(site.vnodes(site.qsub(NEW_FILTER, TEST_USER1))) == ["bro2", "bro3"]


def logged(site, text):
    site.server.log_match(text)
    return sum(text in line for line in site.server._backend.log())


def test_an_exception_about_one_job_is_logged_once_shown_on_it_and_stops_nothing(site, cli):
    site.server.create_import_hook("forger", {"event": "queuejob", "order": 2}, FORGER)
    job = site.qsub("-h -N odd -l select=2:node_filter=model==pbs.same")
    site.wait(job, comment=(MATCH_RE, "^nodefilter: an internal error: IndexError"))
    periods_go_on(site)
    site.install().period()
    assert logged(site, f"nodefilter: {job}: an internal error") == 1
    status, out, _ = cli("doctor")
    assert status == 1 and [line.split()[1:3] for line in out.splitlines() if "FAULT" in line] == [["jobs", job + ":"]]


def test_a_problem_that_has_gone_is_no_longer_shown(site):
    job = site.qsub("-h -l node_filter=switch==sw1")
    site.server.manager(MGR_CMD_DELETE, RSC, id="switch")
    site.wait(job, comment=(MATCH_RE, "^nodefilter: unknown resource 'switch'"))
    site.qmgr("create resource switch type=string,flag=h", "set node san1 resources_available.switch = sw1")
    site.wait(job, comment=(UNSET, None))


def test_a_value_that_points_nowhere(site, cli):
    site.qmgr("create resource rack type=string,flag=h")
    site.change("san1", rack="r1")
    site.change("san2", rack="@san1")
    site.server.manager(MGR_CMD_DELETE, NODE, id="san1")
    problem = "san2 takes its rack from san1, which is not listed."
    site.period(2)
    # PBS's own scheduler starts no job of several chunks while such a value is there.
    job = site.qsub(f"-h {NEW_FILTER}")
    site.until(lambda: site.admitted(job), ["bro2", "bro3"])
    assert logged(site, problem) == 1
    assert problem in cli("doctor")[1] and cli("nodes", "rack==pbs.any")[0] == 1


def test_a_comment_of_three_lines_on_a_vnode_that_is_written(site, cli):
    comment = "fan broken\nticket\nstate = offline"
    if site.is_live:  # qmgr takes no line break, and pbsnodes sets a comment on all the vnodes of a MoM.
        site.run(f"pbsnodes -C '{comment}' {site.server.hostname}", "root")
    else:
        site.server._backend._database.nodes["bro1"]["comment"] = comment
    try:
        periods_go_on(site)
        assert cli("nodes", "model==bro")[1:] == ("bro[1-3]\n", f"3 of {site.size} vnodes match.\n")
        assert cli("doctor")[0] == 0
    finally:
        site.qmgr(f"unset node {site.server.hostname} comment")


def test_a_finished_job_of_an_ended_reservation_in_the_history(site, cli):
    site.qmgr("set server job_history_enable = true")
    reservation = site.server.submit(Reservation(attrs={"reserve_start": int(time.time()) + 6}))
    queue = site.server.expect(RESV, {"reserve_state": "RESV_RUNNING"}, reservation)["queue"]
    job = site.qsub(f"-q {queue} -l select=1:node_filter=ncpus.ge.0")
    site.vnodes(job)
    site.server.delete(reservation, wait=True)
    site.wait(job, job_state="F")
    site.install().period()
    periods_go_on(site)
    assert cli("doctor")[0] == 0


def test_a_tag_is_not_offered_until_it_is_seen_on_its_vnodes(site):
    site.qmgr(*(f"set hook {name} enabled = false" for name in WRITER_HOOKS))
    first = site.qsub("-l select=1:node_filter=host==b*1")
    site.period(2)
    second = site.qsub("-h -l select=1:node_filter=host==br*1")
    assert site.job(first)["job_state"] == "Q" and site.tag(first) not in State(site.state).snapshot().tagging.tags
    site.qmgr(f"set hook {WRITER_HOOKS[0]} enabled = true")
    assert site.vnodes(first) == ["bro1"]
    site.until(lambda: site.admitted(second), ["bro1"])


def test_failed_alterations_crowd_out_no_others(site):
    site.server.create_import_hook("refuser", {"event": "modifyjob", "order": 2}, REFUSER)
    site.scheduling(False)
    frozen = [site.qsub("-N frozen -l select=1:node_filter=ncpus.lt.64") for _ in range(30)]
    others = [site.qsub("-l select=1:node_filter=ncpus.lt.64"), site.qsub("-l node_filter=ncpus.lt.64", TEST_USER1)]
    site.change("san1", ncpus=64)
    site.until(lambda: ["san1" in site.admitted(job) for job in others], [False, False])
    assert logged(site, f"nodefilter: {frozen[0]}: the job cannot be altered: this job must stay as it is") == 1


def test_a_job_that_cannot_be_altered_gets_its_tag_written(site):
    site.server.create_import_hook("refuser", {"event": "modifyjob", "order": 2}, REFUSER)
    assert sorted(site.vnodes(site.qsub(f"-N frozen {NEW_FILTER}"))) == ["bro2", "bro3"]


def failing_while(switch):
    return f"lambda real, *given: 1 / (not __import__('os').path.exists({str(switch)!r})) and real(*given)"


def test_an_exception_in_the_period_itself_is_logged_once_and_the_next_starts_afresh(site):
    switch = site.write("broken", "")
    site.inject(PERIODIC_HOOK, "pbs_hooks.period.period", "Period.run", failing_while(switch))
    site.server.sleep(6)
    assert logged(site, "nodefilter: the periodic hook has failed: an internal error: ZeroDivisionError") == 1
    switch.unlink()
    periods_go_on(site)


def test_a_vnode_that_takes_no_writes_is_given_up_and_others_are_served(site):
    without_it = "lambda real, pbs, order: real(pbs, {name: order[name] for name in order if name != 'new1'})"
    for name in WRITER_HOOKS:
        site.inject(name, "pbs_hooks.period.writer", "_write", without_it)
    site.add({"new1": {"ncpus": 64, "mem": "1gb"}})
    assert logged(site, "nodefilter: new1 takes no tags, so some filters keep off it.") == 1
    periods_go_on(site)


def test_a_damaged_record_of_the_user_cap_stops_nothing_else(site):
    site.qmgr("set server resources_available.nf_cap = damaged")
    site.period(3)
    assert logged(site, "nodefilter: the user cap stays as it is: nf_cap is damaged") == 1
    periods_go_on(site)


@pytest.mark.parametrize("change, kept", [("select=2:node_filter=ncpus.gt.1", "2:"), ("walltime=200", "00:03:20")])
def test_a_qalter_between_the_periods_reading_and_its_alteration_is_kept(site, change, kept):
    site.queue("new", **{"resources_default.node_filter": "model==bro"})
    job = site.qsub("-h -l select=1:node_filter=ncpus.lt.64 -l walltime=100")
    qalter = [str(Commands.of_this_host().exec_folder / "bin/qalter"), "-l", change, job]
    once = str(site.write("once", ""))
    is_first = f"alterations and __import__('os').path.exists({once!r}) and not __import__('os').unlink({once!r})"
    overlap = f"({is_first}) and __import__('subprocess').check_call({qalter!r}) or real(self, alterations, connection)"
    site.inject(
        PERIODIC_HOOK,
        "pbs_hooks.period.altering",
        "Alterer.alter",
        f"lambda real, self, alterations, connection: {overlap}",
    )
    site.run(f"qmove new {job}")
    site.until(lambda: set(site.admitted(job)) & set(SMALL), {"bro1", "bro2", "bro3"})
    assert not os.path.exists(once) and site.resources(job)[change.partition("=")[0]].startswith(kept)


@pytest.mark.parametrize("chore", ["_show_site", "_move_cap", "_unset_copied_limits"])
def test_a_chore_that_fails_stops_no_other_work(site, chore):
    site.inject(PERIODIC_HOOK, "pbs_hooks.period.chores", f"Chores.{chore}", failing_while(site.write("broken", "")))
    assert logged(site, "stays as it is: an internal error: ZeroDivisionError") == 1
    periods_go_on(site)


@pytest.mark.pbs_live
def test_a_wake_is_served_after_the_server_has_closed_the_idle_connection(bare):
    """It takes 17 minutes, as the server's limit of 900 s cannot be set."""
    site = bare.install(period=9999)
    site.server.sleep(1000)
    assert site.server.log_match("timeout connection from")
    periods_go_on(site)
    assert not any("the periodic hook has failed" in line for line in site.server._backend.log())
