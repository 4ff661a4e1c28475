"""Every way in which a job reaches PBS, or changes there."""

import time

import pytest

from pbs_hooks.testkit import (
    JOB,
    MGR_CMD_SET,
    QUEUE,
    RESV,
    TEST_USER,
    TEST_USER1,
    Job,
    PbsSubmitError,
    Reservation,
)

BRO = "-l select=1:node_filter=ncpus==28"


def ours(site, job):
    return {key for key, value in site.resources(job).items() if "nf_" in key + value or "filter" in key + value}


def altered(site, submitted, *changes):
    job = site.qsub("-h " + submitted)
    for change in changes:
        site.run(f"qalter {change} {job}")
    site.server.rlsjob(job)
    return job


@pytest.mark.parametrize(
    "submitted, change, models",
    [
        ("-l select=2", "-l select=2:node_filter=ncpus==24", {"has"}),
        ("-l select=2", "-l node_filter=ncpus==24", {"has"}),
        ("-l ncpus=2", "-l node_filter=ncpus==24", {"has"}),
        ("-l mpiprocs=4,node_filter=ncpus==28", "-l node_filter=ncpus==24", {"has"}),
        (BRO, "-l select=1:node_filter=ncpus==24", {"has"}),
        ("-l node_filter=model==bro", "-l node_filter=ncpus==24", {"has"}),
        ("-l node_filter=ncpus==28", """-l 'node_filter="model==rom or model==has"'""", {"gpu", "has"}),
        ("-l select=1:nfilter=ncpus.gt.16", "-l node_filter=ncpus.lt.28", {"has"}),
        ("-l select=ranks=4:nfilter=ncpus==28", "-l node_filter=switch==sw2", {"bro"}),
    ],
)
def test_qalter_adds_or_changes_a_filter(site, submitted, change, models):
    assert site.models(altered(site, submitted, change)) <= models


@pytest.mark.parametrize(
    "submitted, change",
    [
        (BRO, "-l select=1:node_filter=pbs.any"),
        ("-l node_filter=ncpus==28", "-l node_filter="),
        ("-l node_filter=model==bro", "-l node_filter=pbs.any"),
        ("-l select=2:nfilter=model==pbs.same.and.ncpus==28", "-l select=2:nfilter=pbs.any"),
    ],
)
def test_qalter_removes_a_filter_and_leaves_nothing_stale(site, submitted, change):
    site.fill("bro1", "bro2", "bro3")
    job = altered(site, submitted, change)
    assert "bro" not in site.models(job)
    assert (ours(site, job), "model" in str(site.resources(job))) == (set(), False)


def test_editing_the_rewritten_select_keeps_the_filter(site):
    job = site.qsub("-h -l select=1:node_filter=ncpus==28+1:node_filter=model==has")
    site.run(f"qalter -l select={site.select(job).replace('1:', '2:ncpus=24:')} {job}")
    site.run(f"qalter -l select=2:ncpus=20+3:ncpus=20 {job}")
    assert site.refused(f"qalter -l select=5 {job}").startswith(
        "the job's chunks have different filters, and this select has 1 in place of 2. "
        "Give each chunk its node_filter again, or node_filter=pbs.any for none."
    )
    site.server.rlsjob(job)
    assert [vnode[:3] for vnode in site.vnodes(job)] == ["bro"] * 2 + ["has"] * 3


def test_qalter_of_a_job_that_has_gone_gets_the_answer_of_pbs(site):
    job = site.qsub("-h -l node_filter=model==bro")
    site.run(f"qdel {job}")
    assert "Unknown Job Id" in site.server.shell(f"qalter -l node_filter=model==has {job}", TEST_USER).stderr
    assert not any("nodefilter failed" in line for line in site.server._backend.log())


def test_a_refused_qalter_changes_nothing(site):
    job = site.qsub("-h " + BRO)
    before = site.resources(job)
    assert "unknown resource 'modle'" in site.refused(f"qalter -l select=1:node_filter=modle==x {job}")
    assert "can never run" in site.refused(f"qalter -l select=999 {job}")
    assert site.refused(f"qalter -l select=1:node_filter=bigmem {job}", TEST_USER1).startswith("Unauthorized")
    assert site.resources(job) == before


def test_a_running_jobs_filter_cannot_be_altered(site):
    job = site.wait(site.qsub(BRO), job_state="R")["id"]
    assert "only be altered while the job waits" in site.refused(f"qalter -l node_filter=bigmem {job}")


def test_a_user_cannot_forge_our_resources(site):
    filtered, plain = site.qsub("-h -l select=1:node_filter=host==b*1"), site.qsub("-h -l select=1")
    tag = site.select(filtered).partition("nf_set=")[2]
    before = [site.resources(filtered), site.resources(plain)]
    for option in ("nf_request=v=1", "nf_plan=v=1", "nf_reserved=v=1", "nf_site=x", f"nf_set={tag}"):
        for line in (f"qsub -l {option} job.sh", f"qalter -l {option} {filtered}", f"qalter -l {option} {plain}"):
            assert site.refused(line)
    assert site.refusal(f"-l select=1:nf_set={tag}") == 'Resource invalid in "select" specification: nf_set'
    assert site.refused(f"qalter -l select=1:nf_set={tag} {plain}").startswith("nf_set is set by nodefilter.")
    assert [site.resources(filtered), site.resources(plain)] == before
    site.run(f"qalter -l select=1:nf_set=s0000000 {filtered}")
    assert site.tag(filtered) == tag


def test_every_subjob_of_an_array_obeys(site):
    array = site.qsub("-J 1-3 -l select=1:ncpus=20:node_filter=ncpus==28")
    site.wait(array, job_state="B")
    assert {site.vnodes(array.replace("[]", f"[{n}]"))[0] for n in (1, 2, 3)} == {"bro1", "bro2", "bro3"}


def test_an_interactive_job(site):
    job = site.server.submit(Job(attrs={"interactive": "", "Resource_List.node_filter": "ncpus==28"}))
    assert site.models(job) == {"bro"}


def test_a_dependency(site):
    first = site.qsub("-l select=1:node_filter=ncpus==24")
    second = site.qsub(f"-W depend=afterany:{first} {BRO}")
    site.vnodes(first)
    site.period()
    assert site.job(second)["job_state"] == "H"
    site.server.delete(first)
    assert site.models(second) == {"bro"}


def test_a_hold_that_comes_during_the_wait_for_a_set(site):
    site.periodic(False)
    job = site.qsub("-l select=1:node_filter=host==b*1")
    site.server.holdjob(job, runas=TEST_USER)
    site.periodic(True)
    site.period()
    assert site.job(job)["job_state"] == "H"
    site.server.rlsjob(job, runas=TEST_USER)
    assert site.models(job) == {"bro"}


def test_qrerun_judges_the_vnodes_again(site):
    job = site.qsub("-l select=1:node_filter=switch==sw1.and.ncpus.lt.28")
    (first,) = site.vnodes(job)
    site.change(first, switch="new")
    site.server.rerunjob(job)
    site.wait(job, job_state="R", run_count=2)
    assert {first, *site.vnodes(job)} == {"san1", "has1"}


def test_qmove_takes_a_filter_along_and_the_binding_follows_the_queue(site):
    site.queue("new", "bro2", "bro3")
    site.server.manager(MGR_CMD_SET, QUEUE, {"started": False}, "workq")
    site.period()
    filtered, bound = site.qsub("-l node_filter=switch==sw3"), site.qsub("-l select=2:node_filter=model==pbs.same")
    site.server.movejob([filtered, bound], "new", runas=TEST_USER)
    assert (site.vnodes(filtered), site.models(bound)) == (["bro3"], {"bro"})


def test_a_routing_queue(site):
    site.queue("small", "san1", "san2", **{"resources_max.ncpus": 4})
    site.queue("large", "has2", "bro1", "bro2")
    site.queue("route", queue_type="route", route_destinations="small,large")
    site.period()
    assert site.vnodes(site.qsub("-q route -l ncpus=2,node_filter=switch==sw2")) == ["san2"]
    assert site.models(site.qsub("-q route -l select=2:ncpus=20:node_filter=model==pbs.same")) == {"bro"}


def reserve(site, **resources):
    attributes = {f"Resource_List.{name}": value for name, value in resources.items()}
    name = site.server.submit(Reservation(attrs={**attributes, "reserve_start": int(time.time()) + 6}))
    return site.server.expect(RESV, {"reserve_state": "RESV_RUNNING"}, name)


def test_a_job_inside_a_reservation(site):
    queue = reserve(site, select="1:ncpus=8:vnode=san1+1:ncpus=8:vnode=bro2+1:ncpus=8:vnode=bro3")["queue"]
    site.period()
    assert site.vnodes(site.qsub(f"-q {queue} -l select=1:node_filter=switch==sw2")) == ["bro2"]
    assert site.vnodes(site.qsub(f"-q {queue} -l select=2:ncpus=6:node_filter=model==pbs.same")) in (
        ["bro2", "bro3"],
        ["bro3", "bro2"],
    )


def test_a_reservation_with_a_filter(site):
    reservation = reserve(site, select="2:ncpus=20:node_filter=ncpus==24")
    assert reservation["resv_nodes"].count("(has") == 2
    plain, filtered = (
        site.qsub(f"-q {reservation['queue']} -l select=1{more}") for more in ("", ":nfilter=mem.lt.200gb")
    )
    assert site.models(plain) == site.models(filtered) == {"has"}
    assert site.server.expect(JOB, {"job_state": "R"})


@pytest.mark.parametrize(
    "select, vnodes",
    [
        ("2:ncpus=16:node_filter=model==san.and.host!=san1", "san2 san3"),
        ("3:ncpus=16:node_filter=host==san[2-3]|bro1", "bro1 san2 san3"),
        ("6:ncpus=24:node_filter=model==bro.or.model==has", "bro1 bro2 bro3 has1 has2 has3"),
        ("8:ncpus=16:node_filter=host!=has2.and.ngpus==0", "bro1 bro2 bro3 has1 has3 san1 san2 san3"),
    ],
)
def test_a_reservation_whose_vnodes_have_no_tag_is_confirmed_at_the_first_try(site, cli, select, vnodes):
    site.periodic(False)
    held = reserve(site, select=select)["resv_nodes"]
    assert " ".join(sorted(part[1:].partition(":")[0] for part in held.split("+"))) == vnodes
    site.periodic(True)
    site.period()
    assert cli("doctor")[0] == 0


def test_a_reservation_in_pieces_takes_hosts_that_are_free(site):
    site.fill("san2")
    site.period()
    assert reserve(site, select="1:ncpus=16:node_filter=host==san[2-3]")["resv_nodes"].startswith("(san3")
    site.period()
    with pytest.raises(PbsSubmitError, match="too few of the vnodes that match are free in its window"):
        reserve(site, select="1:ncpus=16:node_filter=host==san[2-3]")


def test_a_reservation_that_needs_no_set_or_can_have_none(site):
    assert reserve(site, ncpus=2, node_filter="model==bro")["resv_nodes"].startswith("(bro")
    with pytest.raises(PbsSubmitError, match="no vnode matches"):
        reserve(site, select="1:node_filter=mem.gt.9tb")


def test_other_hooks_get_a_plain_select(site):
    body = "import pbs; pbs.event().job.Account_Name = str(pbs.event().job.Resource_List['select']).replace('+', ';')"
    site.server.create_import_hook("later", {"event": "queuejob", "order": 2}, body)
    job = site.qsub("""-l 'select=1:nfilter="host in [a,bro1] or mem>=512gb"+ranks=4:mem_per_rank=1.5gb'""")
    chunks = [chunk.split(":") for chunk in site.job(job)["Account_Name"].split(";")]
    assert [(chunk[0], sorted(field.split("=")[0] for field in chunk[1:])) for chunk in chunks] == [
        ("1", ["nf_set"]),
        ("1", ["mem", "mpiprocs", "ncpus", "nf_set", "ompthreads"]),
    ]
