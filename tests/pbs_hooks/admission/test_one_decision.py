"""Admission, the period, the guard and the dry run agree on what a job is to become."""

import json
import os
import signal
import time

import pytest

from nodefilter import Error
from pbs_hooks.config import Config
from pbs_hooks.guard import Start, judge
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import digest
from pbs_hooks.server.sched_config import without_resource
from pbs_hooks.state.folder import State
from pbs_hooks.testkit import MATCH_RE, RESV, Reservation
from tests.site import SMALL

SAN, HAS, BRO = ([f"{model}{n}" for n in (1, 2, 3)] for model in ("san", "has", "bro"))
HEAD = "-l select=3:ncpus=24:node_filter=model==pbs.same+1:ncpus=1:model=san"
SPARE_NODE = """
import pbs
resources = pbs.event().job.Resource_List
resources["select"] = resources["select"].increment_chunks(1)
"""


def given_back(site, job):
    """As some sites' hooks do with every job."""
    resources = site.resources(job)
    select = "+".join(chunk + ":bigmem=False" for chunk in resources["select"].split("+"))
    site.run(f"qalter -l select={select} -l place={resources['place']} {job}", "root")


@pytest.mark.parametrize(
    "select, kept",
    [
        ("1:whole_node=true:node_filter=model==bro", "whole_node=true"),
        ("ranks=8-48:model=bro", "ranks=8-48"),
        ("1:ncpus=2:mpiprocs=2:mem_per_rank=1gb+ranks=4:node_filter=model==pbs.same", "mem_per_rank=1gb"),
        ("2:node_filter=model==pbs.same.and.ncpus==28", "node_filter=model==pbs.same"),
    ],
)
def test_a_qalter_with_the_select_that_qstat_shows_keeps_the_layout_keys(site, select, kept):
    job = site.qsub(f"-h -l select={select}")
    before = site.resources(job)
    given_back(site, job)
    assert kept in site.request(job).select and "bigmem=False" in site.select(job)
    assert [site.resources(job).get(key) for key in ("ncpus", "mem", "place")] == list(
        map(before.get, ("ncpus", "mem", "place"))
    )


def test_such_a_qalter_keeps_the_whole_alternatives(site):
    site.fill(*BRO)
    site.period()
    job = site.qsub("-h -l select=1:node_filter=model==bro,walltime=100 -l select2=ranks=4:model=san,walltime2=200")
    given_back(site, job)
    first, second = site.request(job).alternatives
    assert (first.select, "ranks=4" in second.select, site.resources(job)["walltime"]) == (
        "1:node_filter=model==bro",
        True,
        "00:03:20",
    )


def test_a_qalter_that_gives_another_shape_drops_the_layout_keys(site):
    job = site.qsub("-h -l select=ranks=8:node_filter=ncpus==28")
    site.run(f"qalter -l select=2:ncpus=3 {job}")
    assert site.request(job).select == "2:ncpus=3:node_filter=ncpus==28"


def test_excluding_a_node_changes_no_jobs_size(site):
    job = site.qsub("-h -l select=1:mpiprocs=8")
    for change in ("-l node_filter=host!=has1", "-l node_filter=host!=has2"):
        site.run(f"qalter {change} {job}")
    given_back(site, job)
    site.period()
    assert (site.resources(job)["ncpus"], "ompthreads" in site.select(job)) == ("1", False)


def test_a_job_starts_with_the_spare_node_that_a_later_hook_has_added(site):
    site.server.create_import_hook("spare", {"event": "queuejob", "order": 2}, SPARE_NODE)
    job = site.qsub("-h -l select=ranks=32:model=san")
    site.period(2)
    site.server.rlsjob(job)
    assert sorted(site.vnodes(job)) == SAN


def test_the_scheduler_may_not_start_a_job_on_another_choice_than_its_select_says(site):
    site.scheduling(False)
    job = site.qsub(HEAD)
    assert "model=has" in site.select(job)
    start = Start(
        Job.from_status(job, site.job(job)), "+".join(f"({name}:ncpus=24)" for name in BRO) + "+(san1:ncpus=1)", True
    )
    cluster = State(site.state).snapshot().cluster
    with pytest.raises(Error, match="the vnodes are not those of the choice that was made for the job"):
        judge(start, cluster, Config(), lambda vnode, name: str({"host": vnode, **SMALL[vnode]}.get(name, "")), 0)


STOPS_THE_SCHEDULER = """
import os, signal
import pbs
if pbs.event().job.Resource_List["nf_request"] is None:
    os.kill({scheduler}, signal.SIGSTOP)
"""


@pytest.mark.pbs_live
def test_the_accounting_record_of_a_job_that_is_moved_during_a_cycle_says_what_ran(site):
    """The scheduler stands still from the start of the job before it until the job has been moved."""
    site.qmgr("set sched default job_run_wait = runjob_hook", "set server scheduling = false")
    site.periodic(False)
    scheduler = int(site.sched_config.with_name("sched.lock").read_text())
    site.server.create_import_hook("stop", {"event": "runjob"}, STOPS_THE_SCHEDULER.format(scheduler=scheduler))
    plain = site.qsub("-l select=1:model=rom")
    job = site.qsub(HEAD)
    plan = (
        site.resources(job)["nf_plan"]
        .replace("=has", "=bro")
        .replace("/chunk", f"/was={digest(Job.from_status(job, site.job(job)))}/chunk", 1)
    )
    try:
        site.scheduling(True)
        site.wait(plain, job_state="R")
        site.run(f"qalter -l select={site.select(job).replace('=has', '=bro')} -l nf_plan={plan} {job}", "root")
    finally:
        os.kill(scheduler, signal.SIGCONT)
    site.server.log_match("its start was refused: the job was altered while the scheduler was placing it.")
    site.periodic(True)
    model = site.vnodes(job)[0][:3]
    site.server.accounting_match(f";S;{job};.*Resource_List.select=3:ncpus=24:model={model}", regexp=True)


def test_qstat_and_show_agree_on_the_walltimes_after_a_qalter_and_a_move(site, cli):
    fillers = site.fill(*BRO), site.fill(*SAN)
    site.period()
    job = site.qsub("-l select=3:ncpus=28:model=bro,walltime=100 -l select2=3:ncpus=16:model=san,walltime2=200")
    site.run(f"qalter -l walltime=150 {job}")
    site.server.delete(fillers[1])
    assert (site.models(job), site.resources(job)["walltime"]) == ({"san"}, "00:03:20")
    assert "-l walltime=00:02:30" in cli("show", job)[1] and "-l walltime2=200" in cli("show", job)[1]


def test_a_job_that_we_have_made_wait_gets_its_comment_back(bare, cli):
    """A restart of the server forgets it."""
    site = bare.install()
    site.sched_config.write_text(without_resource(site.sched_config.read_text(), "nf_set"))
    site.server.add_sched_resource("model")
    job = site.qsub("-l select=1:node_filter=switch==sw2.and.ncpus==28")
    # Two cycles in quick succession can take the count past 3 at once.
    comment = site.wait(job, job_state="W", **{"Resource_List.nf_request": (MATCH_RE, "refusals=[3-9]")})["comment"]
    site.periodic(False)
    if site.is_live:
        site.server._backend.stop("server")
        site.server._backend.start("server")
    else:
        site.server.alterjob(job, {"comment": "forgotten"})
    (waiter,) = json.loads(cli("status", "--json")[1])["waiting"]
    assert waiter["reason"].endswith(comment.partition("nodefilter: ")[2])
    site.periodic(True)
    site.wait(job, comment=comment)


@pytest.fixture
def tied(bare):
    bare.qmgr("create resource Qlist type=string_array,flag=h")
    bare.server.add_sched_resource("Qlist")
    for vnode in SMALL:
        bare.change(vnode, Qlist="small" if vnode in SAN else "large")
    bare.queue("small", **{"default_chunk.Qlist": "small"})
    bare.queue("old", **{"default_chunk.model": "san"})
    bare.queue("router", queue_type="route", route_destinations="small")
    return bare.install()


@pytest.mark.parametrize("options", ["-q old -l select=1:node_filter=bigmem", "-q small -l node_filter=mem.ge.250gb"])
def test_qsub_refuses_what_can_never_run_in_its_queue_with_the_reason_that_check_gives(tied, cli, options):
    status, out, _ = cli("check", "--", *options.split())
    assert (status, "No: " + tied.refusal(options).splitlines()[0]) == (1, out.splitlines()[0])
    tied.server.log_match("nodefilter: refused a request of pbsuser: the job can never run")


def test_a_later_hook_may_still_give_such_a_job_another_queue(tied):
    body = "import pbs; pbs.event().job.queue = pbs.server().queue('workq')"
    tied.server.create_import_hook("sorter", {"event": "queuejob", "order": 2}, body)
    assert tied.vnodes(tied.qsub("-q small -l node_filter=bigmem")) == ["has3"]


@pytest.mark.parametrize("options", ["-q router", "-N sorted"])
def test_a_job_that_a_route_or_a_hook_takes_to_such_a_queue_is_told(tied, options):
    body = (
        "import pbs\nif str(pbs.event().job.Job_Name) == 'sorted': pbs.event().job.queue = pbs.server().queue('small')"
    )
    tied.server.create_import_hook("sorter", {"event": "queuejob", "order": 2}, body)
    job = tied.qsub(f"{options} -l node_filter=mem.ge.250gb")
    tied.wait(
        job, comment=(MATCH_RE, "^nodefilter: in the queue small, the job can never run: .* its queue with qmove")
    )


def reserve(site, select, **more):
    attributes = {
        "Resource_List.select": select,
        "reserve_start": int(time.time()) + 9999,
        "reserve_duration": 60,
        **more,
    }
    return site.server.expect(
        RESV, {"reserve_state": "RESV_CONFIRMED"}, site.server.submit(Reservation(attrs=attributes))
    )


def test_qsub_refuses_what_can_never_run_in_a_reservation(bare):
    site = bare.install(period=300)
    queue = reserve(site, "2:ncpus=16:model=san")["queue"]
    site.until(lambda: queue in State(site.state).snapshot().cluster.queues, True)
    assert site.refusal(f"-q {queue} -l node_filter=model==bro").startswith("the job can never run")


@pytest.mark.parametrize("is_changed_first", [True, False], ids=["before it is confirmed", "afterwards"])
def test_the_owner_of_a_reservation_with_an_excluded_vnode_is_told(site, cli, is_changed_first):
    mail = site.server.workdir / "mail"
    mailer = site.write("mailer", f'#!/bin/sh\n(echo "$@"; cat) >> {mail}\n')
    mailer.chmod(0o755)
    site.qmgr(f"set server mailer = {mailer}")
    site.periodic(False)
    if is_changed_first:
        site.change("san1", switch="new")
    name = reserve(site, "3:ncpus=16:model=san:node_filter=switch!=new", Reserve_Name="mine")["id"]
    site.change("san1", switch="new")
    site.periodic(True)
    site.server.expect(RESV, {"Reserve_Name": "EXCLUDED_NODES.mine"}, name)
    site.period(2)
    assert mail.read_text().count("san1 does not match the filter of chunk 1 (switch!=new).") == 1
    assert "-- pbsuser@" in mail.read_text() and f"{name}: it holds excluded vnodes" in cli("doctor")[1]
