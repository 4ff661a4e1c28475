import copy

import pytest

from pbs_hooks.testkit.objects import Rejected

TWO_CHUNKS = "-l select=1:node_filter=ngpus.gt.0+2:node_filter=model!=san"


def refusal(server, job, exec_vnode, requestor="root"):
    with pytest.raises(Rejected) as caught:
        server.run(job, exec_vnode, requestor)
    return str(caught.value)


def test_qrun_onto_an_excluded_vnode_is_refused_and_changes_nothing(server):
    job = server.qsub("-l select=1:node_filter=model==bro")
    before = dict(job.resources)
    assert (
        refusal(server, job, "(san1:ncpus=1)") == "nodefilter: san1 does not match the filter of chunk 1 (model==bro)."
    )
    assert (job.resources, job.state) == (before, "Q")


@pytest.mark.parametrize(
    "exec_vnode",
    [
        "(gpu1[0]:ncpus=1)+(has1:ncpus=1)+(bro1:ncpus=1)",
        "(gpu1[0]:ncpus=1+gpu1[1]:mem=1kb)+(has1:ncpus=1)+(has1:ncpus=1)",
        "(gpu1[0]:ncpus=1)+(gpu1[1])+(has1:ncpus=1)+(bro1:ncpus=1)",
        "gpu1[1]+has1+bro1",
        "(gpu1[0])",
    ],
)
def test_a_start_on_the_right_vnodes_goes_ahead(server, exec_vnode):
    job = server.qsub(TWO_CHUNKS)
    server.run(job, exec_vnode)
    assert job.state == "R"


@pytest.mark.parametrize(
    "exec_vnode, culprit",
    [
        ("(has1:ncpus=1)+(gpu1[0]:ncpus=1)+(bro1:ncpus=1)", "has1"),
        ("(gpu1[0]:ncpus=1)+(has1:ncpus=1)+(san1:ncpus=1)", "san1"),
        ("(gpu1[0]:ncpus=1+has1:mem=1kb)+(bro1:ncpus=1)+(bro1:ncpus=1)", "has1"),
        ("(gpu1[0]:ncpus=1)+(has1:ncpus=1)", "has1"),
        ("(gpu1[0]:ncpus=1)+(gpu1[0]:ncpus=1)+(gpu1[0]:ncpus=1)+(san1)", "san1"),
        ("nowhere", "nowhere"),
    ],
)
def test_every_vnode_is_held_to_its_own_chunk(server, exec_vnode, culprit):
    assert refusal(server, server.qsub(TWO_CHUNKS), exec_vnode).startswith(f"nodefilter: {culprit} does not match")


def test_exclhost_may_add_excluded_vnodes_of_the_same_host(server):
    job = server.qsub("-l select=1:node_filter=vnode==gpu1[0] -l place=exclhost")
    server.run(job, "(gpu1[0]:ncpus=1)+(gpu1[1])", "Scheduler")
    assert job.state == "R"


def test_the_scheduler_is_refused_when_it_ignores_the_tag(server):
    job = server.qsub("-l node_filter=ncpus==28")
    server.sched_config.write_text('resources: "ncpus, mem"\n')
    server.period()
    server.cycle()
    assert job.comment == (
        "Not Running: PBS Error: nodefilter: san1 does not match the filter of chunk 1 (ncpus==28). "
        "Ask the admin to put nf_set on the resources: line of sched_config."
    )


@pytest.mark.parametrize("text, change", [("mem.gt.200gb", {"mem": "1gb"}), ("host_ngpus==4", {"ngpus": "1"})])
def test_vnodes_are_judged_as_they_are_now(server, text, change):
    job = server.qsub(f"-l node_filter={text}")
    server.period()
    server.vnodes["has3"].update(change)
    server.vnodes["gpu1[1]"].update(change)
    server.cycle()
    assert job.state == "Q" and "does not match the filter" in job.comment


def test_resources_with_capitals_and_shared_values_are_read(server):
    server.qmgr("create resource Scratch type=size,flag=hn")
    server.vnodes["gpu1[0]"]["Scratch"], server.vnodes["gpu1[1]"]["Scratch"] = "10gb", "@gpu1[0]"
    server.period()
    job = server.qsub("-l node_filter=scratch==10gb.and.host_scratch==10gb")
    assert "san1 does not match" in refusal(server, job, "(san1)")
    server.run(job, "(gpu1[1])")


def test_a_select_that_no_longer_says_the_filter_is_corrected(server):
    job = server.qsub("-l select=1:node_filter=ncpus.ge.16")
    server.vnodes["san1"]["ncpus"] = "2"
    server.cycle()
    assert job.state == "W" and "nf_set=" in job.resources["select"]
    server.period()
    job.execution_time = None
    server.cycle()
    assert job.vnodes == ["san2"]


def test_a_subjobs_select_is_never_changed(server):
    job = server.qsub("-l select=1:node_filter=ncpus.ge.16")
    parent, select = copy.deepcopy(job), job.resources["select"]
    job.id, parent.id, parent.held = "0[3].standin", "0[].standin", True
    server.jobs[parent.id] = parent
    server.vnodes["san1"]["ncpus"] = "2"
    server.cycle()
    assert (job.state, job.resources["select"]) == ("Q", select)


def test_a_filter_that_came_after_queuejob_is_honoured(server):
    job = server.qsub("-l select=1")
    job.resources["node_filter"] = "ncpus==28"  # As a queue's resources_default would.
    server.cycle()
    server.period()
    job.execution_time = None
    server.cycle()
    assert job.vnodes == ["bro1"]


def test_a_select_that_another_hook_split_is_refused_if_its_filters_differ(server):
    same, differing = server.qsub("-l select=2:nfilter=model==bro"), server.qsub(TWO_CHUNKS)
    same.resources["select"], differing.resources["select"] = "1+1", "1+1+1"
    server.run(same, "(bro1)+(bro2)")
    assert refusal(server, differing, "(gpu1[0])+(gpu1[0])+(gpu1[0])") == (
        "nodefilter: the filters were written for 2 chunk specifications, and the select now has 3. "
        "Submit the job again."
    )


def test_a_request_from_a_later_release_is_not_guessed_at(server):
    job = server.qsub("-l node_filter=bigmem")
    job.resources["nf_request"] = "v=99&rule=x"
    assert "from a later release" in refusal(server, job, "(has3)")


@pytest.mark.parametrize("change", [{"select": "1:ncpus=1"}, {"node_filter": ""}, {"select": "1:nfilter=bigmem"}])
def test_qalter_cannot_shed_a_filter(server, change):
    job = server.qsub("-l node_filter=model==bro")
    with pytest.raises(Rejected, match="qalter cannot"):
        server.alter(job, change)
    server.alter(job, {"walltime": "60"})
    server.cycle()
    assert (job.vnodes, job.resources["walltime"]) == (["bro1"], "60")
