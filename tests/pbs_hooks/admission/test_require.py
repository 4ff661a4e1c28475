"""The config's `require`: a filter that holds for every job of a queue, or for all, and that no request lifts."""

import json
import time

import pytest

from nodefilter import Error
from pbs_hooks.config import read_config
from pbs_hooks.testkit import JOB, MATCH_RE, RESV, TEST_USER, UNSET
from tests.pbs_hooks.deploy.test_doctor import said
from tests.pbs_hooks.hook.test_faults import break_code, delete_state, truncate_state
from tests.site import at

# The scheduler would take san first.
NOT_SAN = {"*": "model!=san"}


def refusals(site):
    return json.loads(site.cli("status", "--json")[1])["refusals"]["total"]


def install(site, *options, **config):
    path = site.write("new.json", json.dumps({"period": 1, "environment": {"enabled": False}, **config}))
    return site.cli("install", "--config", path, *options)


@pytest.fixture
def retired(bare):
    return bare.install(require=NOT_SAN)


REQUESTS = [
    "",
    "-l select=2:ncpus=1",
    "-l ncpus=2",
    "-l nodes=2:ppn=1",
    "-l select=1:node_filter=model==san.or.model==has",
    "-l node_filter=mem.ge.1gb",
    "-l select=1:node_filter=model==san.else.model==has",
    "-l select=ranks=3",
]


def test_no_new_job_starts_on_a_retired_vnode_and_the_guard_has_nothing_to_refuse(retired):
    jobs = [retired.qsub(options) for options in REQUESTS]
    assert ["san" in retired.models(job) for job in jobs] == [False] * len(jobs)
    assert (refusals(retired), "nf_request" in retired.resources(jobs[1])) == (0, False)


@pytest.mark.core
def test_jobs_that_were_queued_before_keep_off_too_and_plain_ones_stay_plain(site):
    site.scheduling(False)
    jobs = [site.qsub(options) for options in REQUESTS]
    site.install(require=NOT_SAN)
    site.scheduling(True)
    assert ["san" in site.models(job) for job in jobs] == [False] * len(jobs)
    assert ["nf_request" in site.resources(job) for job in jobs[:4]] == [False] * 4


@pytest.mark.parametrize("options", ["nodes=2:ppn=1", "nodes=2,ncpus=2"])
def test_a_queued_job_with_nodes_keeps_a_host_for_each_when_it_gets_its_tag_and_is_moved(bare, options):
    bare.queue("other")
    site = bare.install()
    job = site.qsub(f"-h -l {options}")
    site.install(require=NOT_SAN)
    site.until(lambda: "nf_set" in site.select(job), True)
    site.run(f"qmove other {job}")
    site.server.rlsjob(job)
    assert (len(set(site.vnodes(job))), site.resources(job)["place"]) == (2, "scatter")


def put_aside_by_the_guard(site, options):
    """A plain job that the scheduler proposes for san1 while no period runs to give it its tag."""
    site.scheduling(False)
    site.periodic(False)
    site.qmgr("set hook nodefilter_queuejob enabled = false")
    job = site.qsub(options)
    site.qmgr("set hook nodefilter_queuejob enabled = true")
    site.scheduling(True)
    site.wait(job, job_state="W", comment=(MATCH_RE, "san1 does not match .* The site requires that"))
    return job


@pytest.mark.parametrize("options", ["-l select=2:ncpus=1", "-l ncpus=2"])
def test_the_guard_holds_a_plain_job_that_has_no_tag_until_a_period_runs_again(retired, options):
    job = put_aside_by_the_guard(retired, options)
    retired.periodic(True)
    assert "san" not in retired.models(job)


def test_uninstall_holds_no_plain_job_that_the_guard_has_made_wait(retired, cli):
    job = put_aside_by_the_guard(retired, "-l select=1:ncpus=1")
    assert cli("uninstall", "--force")[0] == 0
    retired.scheduling(True)
    assert retired.models(job) == {"san"}


def test_neither_qalter_nor_an_operators_qrun_lifts_it(retired):
    job = retired.qsub("-h -l select=1:ncpus=1")
    retired.run(f"qalter -l select=1:ncpus=2 {job}")
    retired.run(f"qalter -l node_filter=pbs.any {job}")
    retired.scheduling(False)
    retired.server.rlsjob(job)
    assert "san1 does not match" in retired.refused(f"qrun -H '(san1:ncpus=2)' {job}", "root")
    retired.scheduling(True)
    assert "san" not in retired.models(job)


@pytest.mark.parametrize(
    "options, cause",
    [
        ("-l node_filter=model==san", "The site requires 'model!=san' here, and no request lifts that."),
        ("-l select=1:model=san", "Its queue adds the filter model!=san"),
    ],
)
def test_a_new_job_that_only_retired_vnodes_could_hold_is_refused_with_the_cause(retired, options, cause):
    # Until the period has read what the install has changed, such a job is given the benefit of the doubt.
    retired.period()
    first, second, *_ = retired.refusal(options).splitlines()
    assert (first.partition(":")[0], second) == ("the job can never run", cause)


@pytest.mark.parametrize("is_queued_before", [False, True])
def test_every_subjob_of_an_array_keeps_to_it(site, is_queued_before):
    site.scheduling(False)
    early = site.qsub("-J 1-4 -l select=1:ncpus=16") if is_queued_before else None
    site.install(require=NOT_SAN)
    array = early or site.qsub("-J 1-4 -l select=1:ncpus=16")
    site.scheduling(True)
    subjobs = [array.replace("[]", f"[{number}]") for number in range(1, 5)]
    assert "san" not in set().union(*map(site.models, subjobs))


def test_a_queue_is_defined_by_its_filter_also_behind_a_routing_queue_and_after_a_qmove(bare):
    bare.queue("Short", **{"resources_max.walltime": "01:00:00"})
    bare.queue("long")
    bare.qmgr(
        "create queue route queue_type=route,started=true",
        'set queue route route_destinations="Short,long"',
        "set queue route enabled=true",
    )
    site = bare.install(require={"*": "host!=bro1", "Short": "model==bro", "long": "mem>=512gb"})
    short = site.qsub("-q route -l select=1:ncpus=1,walltime=600")
    long = site.qsub("-q route -l ncpus=1,walltime=2:00:00")
    assert (site.vnodes(short), site.vnodes(long), site.vnodes(site.qsub(""))) == (["bro2"], ["has3"], ["san1"])
    moved = site.qsub("-h -q Short -l select=1:ncpus=1")
    site.run(f"qmove long {moved}")
    site.server.rlsjob(moved)
    assert site.vnodes(moved) == ["has3"]


@pytest.mark.parametrize("select", ["2:ncpus=16", "2:ncpus=16:node_filter=ncpus.le.24"])
def test_a_new_reservation_keeps_to_what_is_required_of_all_and_its_jobs_run(retired, select):
    name = retired.run(f"pbs_rsub -R {at(time.time() + 8)} -D 300 -l select={select}").split()[0]
    held = retired.server.expect(RESV, {"reserve_state": (MATCH_RE, "RESV_RUNNING|5")}, name)["resv_nodes"]
    job = retired.qsub(f"-q {name.partition('.')[0]} -l select=2:ncpus=16")
    assert ("san" in held, "san" in retired.models(job)) == (False, False)


@pytest.mark.pbs_live
def test_reservations_without_a_select_work_as_without_us(retired):
    def confirmed(line, user):
        name = retired.run(line, user).split()[0]
        return name, retired.server.expect(RESV, {"reserve_state": (MATCH_RE, "RESV_RUNNING|5")}, name)["resv_nodes"]

    retired.qmgr("set server acl_roots = root")
    assert confirmed(f"pbs_rsub -R {at(time.time() + 3)} -D 300 --hosts san1", "root")[1].startswith("(san1:")
    assert confirmed(f"pbs_rsub -R {at(time.time() + 3)} -D 300 --hosts has1", "root")[1].startswith("(has1:")
    name, _ = confirmed(f"pbs_rsub -R {at(time.time() + 6)} -D 300 -l ncpus=2", TEST_USER)
    assert retired.models(retired.qsub(f"-q {name.partition('.')[0]} -l ncpus=1")) != {"san"}
    job = retired.qsub("-l select=1:ncpus=4:model=bro,walltime=300")
    (vnode,) = retired.vnodes(job)
    assert confirmed(f"pbs_rsub --job {job}", TEST_USER)[1] == f"({vnode}:ncpus=4)"


def test_a_job_in_an_earlier_reservation_waits_rather_than_run_on_a_retired_vnode(site):
    name = site.run(f"pbs_rsub -R {at(time.time() + 8)} -D 300 -l select=1:ncpus=16:model=san").split()[0]
    job = site.qsub(f"-h -q {name.partition('.')[0]} -l select=1:ncpus=16")
    assert f"It strands 1 waiting job, which could then never start: {job}\n" in install(site, require=NOT_SAN)[1]
    site.server.expect(RESV, {"reserve_state": (MATCH_RE, "RESV_RUNNING|5")}, name)
    site.server.rlsjob(job)
    site.period(2)
    site.wait(job, exec_vnode=(UNSET, None), comment=(MATCH_RE, "can never run|Can Never Run|Insufficient"))


def test_it_follows_an_alias_although_a_queued_job_keeps_its_own(bare):
    site = bare.install(aliases={"good": "model==san|has"}, require={"*": "good"})
    job = site.qsub("-h -l node_filter=good")
    site.install(aliases={"good": "model==has|bro"}, require={"*": "good"})
    site.server.rlsjob(job)
    assert site.models(job) == {"has"}


def test_waiting_jobs_get_their_select_back_when_it_goes_and_so_they_do_from_uninstall(retired, cli):
    job = retired.qsub("-h -l select=1:ncpus=2")
    retired.install()
    retired.until(lambda: retired.select(job), "1:ncpus=2")
    retired.install(require=NOT_SAN)
    retired.until(lambda: "nf_set" in retired.select(job), True)
    assert cli("uninstall")[:2] == (
        1,
        "These have a filter. With --force:\n  require.* = model!=san no longer holds\nNothing was changed.\n",
    )
    assert (cli("uninstall", "--force")[0], retired.select(job)) == (0, "1:ncpus=2")
    assert retired.job(job)["Hold_Types"] == "u"


@pytest.mark.parametrize(
    "fault, cause",
    [
        (delete_state, "the snapshot is missing or damaged"),
        (truncate_state, "the snapshot is missing or damaged"),
        (break_code, "the code of nodefilter_runjob may be broken"),
    ],
)
def test_plain_jobs_go_through_if_we_are_broken_and_doctor_says_so(retired, cli, fault, cause):
    assert "ok require our runjob hook holds every job to it" in said(cli)[1]
    waiting = retired.qsub("-h -l select=1:ncpus=1")
    retired.periodic(False)
    fault(retired)
    retired.server.rlsjob(waiting)
    assert ("san" in retired.models(waiting), retired.models(retired.qsub("-l select=1:model=san"))) == (False, {"san"})
    assert f"FAULT require plain jobs may now start on vnodes that it excludes, as {cause}." in said(cli)[1]


def test_a_filter_whose_resource_is_deleted_stops_no_job_and_doctor_says_so(bare, cli):
    site = bare.install(require={"workq": "switch==sw2"})
    site.qmgr("delete resource switch")
    site.period()
    assert site.vnodes(site.qsub("")) == ["san1"]
    assert "as require.workq does not fit the server." in said(cli)[1]


def test_install_counts_the_jobs_that_it_would_strand_and_not_those_that_are_stranded_already(site):
    lines = ["-l select=1:model=san", "-l node_filter=ncpus==16", "-l select=1:ncpus=1", "-l select=1:ncpus=99"]
    jobs = [site.qsub(f"-h {options}") for options in lines]
    status, out, _ = install(site, "--dry-run", require=NOT_SAN)
    assert (status, out.splitlines()[1:3]) == (
        0,
        [
            '  require.*: none -> "model!=san"',
            f"It strands 2 waiting jobs, which could then never start: {jobs[0]} {jobs[1]}",
        ],
    )
    assert "It strands no waiting job.\n" in install(site, "--dry-run", require={"*": "model!=has"})[1]
    assert len(site.server.status(JOB)) == len(jobs)


@pytest.mark.parametrize(
    "require, start",
    [
        ({"wokq": "bigmem"}, "require: there is no queue 'wokq'. Did you mean 'workq'?"),
        ({"route": "bigmem"}, "require: no job runs in the routing queue 'route'."),
        ({"*": "modle==bro"}, "require.*: unknown resource 'modle'. Did you mean 'model'?"),
        ({"*": "model!=San"}, "require.*: no vnode has model 'San'. Did you mean 'san'?"),
        ({"*": "model==pbs.same"}, "require.*: 'model==pbs.same' leaves a choice."),
    ],
)
def test_one_that_does_not_fit_the_server_is_refused_before_anything_changes(bare, require, start):
    bare.qmgr("create queue route queue_type=route,route_destinations=workq")
    status, out, error = install(bare, require=require)
    assert (status, out, error[: len("nodefilter: " + start)]) == (2, "", "nodefilter: " + start)


@pytest.mark.parametrize(
    "text, message",
    [
        ('"os>=8"', "require must be a JSON object, in braces."),
        ('{"*": ["a", "b"]}', 'require.* must be a filter in quotes, such as "os_version>=8".'),
        ('{"*": " "}', 'require.* must be a filter in quotes, such as "os_version>=8".'),
        ('{"a,b": "x"}', "require: 'a,b' is not one queue. Give each a key of its own, or use \"*\" for all."),
        ('{"*": "a else b"}', "require.*: 'else' makes no sense here. Use 'or'."),
    ],
)
def test_a_bad_one_is_named(text, message):
    with pytest.raises(Error) as raised:
        read_config(f'{{"require": {text}}}')
    assert str(raised.value) == message


def test_the_names_of_queues_keep_their_case_through_saving_and_reading():
    config = read_config('{"Require": {" GPU ": " ngpus>0 "}}')
    assert (config.require, read_config(config.to_json())) == ({"GPU": "ngpus>0"}, config)
