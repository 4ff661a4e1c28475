"""The runjob hook."""

import pytest

from pbs_hooks.server.sched_config import without_resource
from pbs_hooks.testkit import JOB, MATCH_RE, MGR_CMD_SET, QUEUE, SCHED, PbsRunError

TWO_CHUNKS = "-l select=1:node_filter=ngpus.gt.0+2:node_filter=model!=san"


@pytest.fixture
def stopped(site):
    site.scheduling(False)
    return site


def queued(site, line):
    return site.wait(site.qsub(line), job_state="Q")["id"]


def refusal(site, job, exec_vnode):
    with pytest.raises(PbsRunError) as caught:
        site.server.runjob(job, exec_vnode)
    return str(caught.value).partition("nodefilter: ")[2].replace(job, "").strip()


def test_qrun_onto_an_excluded_vnode_is_refused_and_changes_nothing(stopped):
    job = queued(stopped, "-l select=1:node_filter=model==bro")
    before = stopped.resources(job)
    assert refusal(stopped, job, "(san1:ncpus=1)") == "san1 does not match the filter of chunk 1 (model==bro)."
    assert (stopped.resources(job), stopped.job(job)["job_state"]) == (before, "Q")
    stopped.server.runjob(job, "(bro2:ncpus=1)")
    assert stopped.vnodes(job) == ["bro2"]


def test_a_start_on_the_right_vnodes_goes_ahead(stopped):
    for exec_vnode in (
        "(gpu1[0]:ncpus=1)+(has1:ncpus=1)+(bro1:ncpus=1)",
        "(gpu1[0]:ncpus=1+gpu1[1]:mem=1kb)+(has1:ncpus=1)+(has1:ncpus=1)",
        "(gpu1[0]:ncpus=1)+(gpu1[1])+(has1:ncpus=1)+(bro1:ncpus=1)",
        "(gpu1[0]:ncpus=1)",
    ):
        job = queued(stopped, TWO_CHUNKS)
        stopped.server.runjob(job, exec_vnode)
        assert stopped.vnodes(job)[0] == "gpu1[0]"


def test_every_vnode_is_held_to_its_own_chunk(stopped):
    job = queued(stopped, TWO_CHUNKS)
    for exec_vnode, culprit in {
        "(has1:ncpus=1)+(gpu1[0]:ncpus=1)+(bro1:ncpus=1)": "has1",
        "(gpu1[0]:ncpus=1)+(has1:ncpus=1)+(san1:ncpus=1)": "san1",
        "(gpu1[0]:ncpus=1+has1:mem=1kb)+(bro1:ncpus=1)+(bro1:ncpus=1)": "has1",
        "(gpu1[0]:ncpus=1)+(has1:ncpus=1)": "has1",
        "(gpu1[0]:ncpus=1)+(gpu1[0]:ncpus=1)+(gpu1[0]:ncpus=1)+(san1)": "san1",
        "gpu1[1]+has1+san1": "san1",
    }.items():
        assert refusal(stopped, job, exec_vnode).startswith(f"{culprit} does not match")


def test_a_chunk_spans_the_vnodes_of_a_host(site):
    assert site.vnodes(site.qsub("-l select=1:ncpus=48:node_filter=host_ngpus.ge.4")) == ["gpu1[0]", "gpu1[1]"]


def test_exclhost_may_add_excluded_vnodes_of_the_same_host(site):
    assert site.vnodes(site.qsub("-l 'select=1:node_filter=vnode==gpu1[1]|none' -l place=exclhost"))[0] == "gpu1[1]"


def test_the_scheduler_is_refused_when_the_tag_is_off_the_resources_line(site):
    site.sched_config.write_text(without_resource(site.sched_config.read_text(), "nf_set"))
    site.server.manager(MGR_CMD_SET, SCHED, {"log_events": 767})
    site.period()
    job = site.qsub("-l 'node_filter=host==san2|has2'")
    advice = r"does not match the filter of chunk 1 \(.*\)\. Ask the admin to put nf_set on the resources: line"
    site.wait(job, comment=(MATCH_RE, advice))
    site.server.add_sched_resource("nf_set")
    assert site.vnodes(job)[0] in ("san2", "has2")


@pytest.mark.parametrize("text, change", [("mem.gt.200gb", {"mem": "1gb"}), ("host_ngpus==4", {"ngpus": "1"})])
def test_vnodes_are_judged_as_they_are_now(stopped, text, change):
    job = queued(stopped, f"-l node_filter={text}")
    stopped.periodic(False)
    for vnode in ("has3", "gpu1[0]", "gpu1[1]"):
        stopped.change(vnode, **change)
    stopped.scheduling(True)
    assert stopped.wait(job, comment=(MATCH_RE, "does not match the filter"))["job_state"] != "R"


@pytest.mark.pbs_live
def test_resources_with_capitals_and_shared_values_are_read(stopped):
    stopped.qmgr("create resource Scratch type=size,flag=hn")
    stopped.change("gpu1[0]", Scratch="10gb")
    stopped.change("gpu1[1]", Scratch="@gpu1[0]")
    stopped.period()
    job = queued(stopped, "-l node_filter=scratch==10gb.and.host_scratch==10gb")
    assert "san1 does not match" in refusal(stopped, job, "(san1)")
    stopped.server.runjob(job, "(gpu1[1])")
    stopped.qmgr("unset node gpu1[1] resources_available.Scratch")


def outgrown(site):
    """The snapshot says that `switch!=new` allows every vnode, and then it allows only one."""
    site.periodic(False)
    for vnode in set(site.tags()) - {"bro2"}:
        site.change(vnode, switch="new")


def test_a_tag_that_no_longer_says_the_filter_is_moved(site):
    outgrown(site)
    job = site.qsub("-l select=1:node_filter=switch!=new")
    site.wait(job, job_state="W", comment=(MATCH_RE, "does not match the filter"))
    site.periodic(True)
    assert site.vnodes(job) == ["bro2"]


def test_a_subjobs_select_is_never_changed(site):
    outgrown(site)
    array = site.qsub("-J 1-2 -l select=1:node_filter=switch!=new")
    site.until(lambda: len(list(site.state.glob("refused.*"))), 1)
    subjobs = [array.replace("[]", f"[{number}]") for number in (1, 2)]
    assert list(map(site.select, subjobs)) == [site.select(array)] * 2
    site.periodic(True)
    assert list(map(site.vnodes, subjobs)) == [["bro2"], ["bro2"]]


def test_an_array_that_the_guard_keeps_refusing_makes_way_for_other_jobs(site):
    site.sched_config.write_text(without_resource(site.sched_config.read_text(), "nf_set"))
    site.server.manager(MGR_CMD_SET, SCHED, {"log_events": 767})
    array = site.qsub("-J 1-50 -l select=1:ncpus=16:node_filter=host==b*3")
    site.wait(array, comment=(MATCH_RE, "does not match the filter"))
    site.wait(site.qsub(""), job_state="R")
    site.server.add_sched_resource("nf_set")
    assert site.vnodes(array.replace("[]", "[1]")) == ["bro3"]


def test_a_job_is_not_refused_cycle_after_cycle(site):
    site.sched_config.write_text(without_resource(site.sched_config.read_text(), "nf_set"))
    site.server.manager(MGR_CMD_SET, SCHED, {"log_events": 767})
    site.period()
    job = site.qsub("-l node_filter=host==b*3")
    for _ in range(30):
        site.scheduling(True)
        site.server.sleep(0.5)
    assert (site.job(job)["job_state"], site.stored(job).refusals) == ("W", 3)
    assert "nodefilter has refused its start, and it is tried again at" in site.cli("why", job)[1]


def test_a_filter_that_a_queue_gives_by_default_is_honoured(site):
    site.server.manager(MGR_CMD_SET, QUEUE, {"resources_default.node_filter": "ncpus==28"}, "workq")
    assert site.models(site.qsub("-l select=1")) == {"bro"}


def test_a_select_that_another_hook_split_is_refused_if_its_filters_differ(stopped):
    body = "import pbs; pbs.event().job.Resource_List['select'] = pbs.select('1+1+1')"
    stopped.server.create_import_hook("split", {"event": "queuejob", "order": 2}, body)
    same, differing = queued(stopped, "-l select=3:nfilter=model==bro"), queued(stopped, TWO_CHUNKS)
    stopped.server.runjob(same, "(bro1)+(bro2)+(bro3)")
    assert refusal(stopped, differing, "(gpu1[0])+(gpu1[0])+(gpu1[0])") == (
        "the filters were written for 2 chunk specifications, and the select now has 3. Submit the job again."
    )


def test_a_request_from_a_later_release_is_not_guessed_at(stopped):
    body = "import pbs; pbs.event().job.Resource_List['nf_request'] = 'v=99&rule=x'"
    stopped.server.create_import_hook("later", {"event": "queuejob", "order": 2}, body)
    assert "from a later release" in refusal(stopped, queued(stopped, "-l node_filter=bigmem"), "(has3)")


def test_an_operator_may_choose_any_one_value_but_not_two(stopped):
    job = queued(stopped, "-l select=2:node_filter=model==pbs.same")
    assert refusal(stopped, job, "(has1)+(bro1)") == "the vnodes differ in model, which the job asks to be the same."
    stopped.server.runjob(job, "(bro3)+(bro1)")
    assert stopped.vnodes(job) == ["bro3", "bro1"] and "/same.model=bro/" in stopped.resources(job)["nf_plan"]


def test_the_layout_is_checked(stopped):
    job = queued(stopped, "-l select=ranks=8:ranks_per_node=4:mem_per_rank=1gb -l place=scatter")
    whole = "(has1:ncpus=4:mem=4gb)"
    assert refusal(stopped, job, f"{whole}+{whole}") == "has1 would get 8 ranks, and ranks_per_node is 4."
    assert refusal(stopped, job, f"{whole}+(has2:ncpus=4:mem=1gb)") == "has2 would give less than the layout's mem=4gb."
    assert refusal(stopped, job, whole) == "the vnodes do not pair up with the chunks of the job's layout."


NO_NEW_SELECT = """
import pbs
if pbs.event().job.Resource_List["select"] is not None:
    pbs.event().reject("a select is never altered here")
"""


def test_an_array_makes_way_although_a_hook_refuses_to_have_its_select_mended(site, cli):
    site.server.create_import_hook("frozen", {"event": "modifyjob", "order": 2}, NO_NEW_SELECT)
    array = site.qsub("-h -J 1-50 -l select=1:node_filter=switch!=new")
    site.change("san1", switch="new")
    site.server.log_match(f"{array}: the job cannot be altered: a select is never altered here")
    assert "the job cannot be altered" in cli("doctor")[1]
    site.scheduling(False)
    site.server.rlsjob(array)
    plain = site.qsub("")
    site.scheduling(True)
    site.server.expect(JOB, {"job_state": "R"}, plain, max_attempts=20)


@pytest.mark.pbs_live
@pytest.mark.parametrize("owner", ["gpu1[0]", "has1"], ids=["same host", "another host"])
def test_indirect_strings_match_on_a_host_with_several_vnodes(site, owner):
    site.qmgr("create resource rack type=string,flag=h", "create resource tools type=string_array,flag=h")
    site.server.add_sched_resource("rack", "tools")
    site.change(owner, rack="r1", tools="a,b")
    borrowers = sorted({"gpu1[0]", "gpu1[1]"} - {owner})
    for vnode in borrowers:
        site.change(vnode, rack=f"@{owner}", tools=f"@{owner}")
    site.period(2)
    try:
        for text in ("rack==r1", "tools==b", "rack==pbs.same"):
            job = site.qsub(f"-l select=1:ncpus=64:node_filter={text} -l place=scatter")
            assert site.vnodes(job) == ["gpu1[0]", "gpu1[1]"]
            site.server.delete(job, wait=True)
    finally:
        site.qmgr(*(f"unset node {name} resources_available.{key}" for name in borrowers for key in ("rack", "tools")))
