import json
import shutil

import pytest

from nodefilter import Error
from pbs_hooks.cli import main
from pbs_hooks.sched_config import without_resource
from tests.test_quoting import HOW, SEEN, name


def models(vnodes):
    return {vnode[:3] for vnode in vnodes}


def test_an_or_across_models(live):
    job = live.submit(
        """qsub -l 'select=320:ncpus=16:node_filter="model==bro or model==has"' -l place=scatter job.sh"""
    )
    vnodes = live.vnodes(job)
    assert (len(set(vnodes)), models(vnodes)) == (320, {"has", "bro"})


def test_a_large_head_and_another_filter_on_the_rest(live):
    select = "1:node_filter=mem.ge.512gb+100:ncpus=12:node_filter=ncpus.gt.16.and.ncpus.lt.24"
    head, *rest = live.vnodes(live.submit(f"qsub -l select={select} -l place=scatter job.sh"))
    assert head in ("has001", "has002", "bro001", "bro002")
    assert (len(set(rest)), models(rest)) == (100, {"ivy"})


def test_a_host_exclusion(live):
    job = live.submit(
        """qsub -l 'select=305:node_filter="model==san and host!=san[001-004,009]"' -l place=scatter job.sh"""
    )
    assert sorted(live.vnodes(job)) == [f"san{n:03}" for n in range(5, 311) if n != 9]


def test_the_unprotected_spelling(live):
    job = live.submit('qsub -l select=2:node_filter="mem>=64gb and ncpus>=20"+1:ncpus=1 job.sh')
    *filtered, free = live.vnodes(job)
    assert len(filtered) == 2 and models(filtered) <= {"ivy", "has", "bro", "gpu"} and free
    assert "Resource_List.and" not in live.job(job)


def test_jobs_without_a_select(live):
    small = live.submit("qsub -l ncpus=4,mem=8gb,node_filter=gpu_model==v* job.sh")
    old = live.submit("""qsub -l nodes=2:ppn=8 -l 'node_filter="not cheap and ghz<2.5 and ngpus==0"' job.sh""")
    boolean = live.submit("qsub -l node_filter=bigmem job.sh")
    assert live.vnodes(small)[0][:5] in ("gpu03", "gpu04")
    assert (len(set(live.vnodes(old))), models(live.vnodes(old))) == (2, {"bro"})
    assert int(live.vnodes(boolean)[0][3:]) <= 4


def test_a_chunk_spans_the_vnodes_of_a_host(live):
    job = live.submit("qsub -l select=1:ncpus=48:node_filter=host_ngpus.ge.4.and.gpu_model==*40g job.sh")
    assert live.vnodes(job) == ["gpu02[0]", "gpu02[1]"]


def test_exclhost_passes_the_guard(live):
    job = live.submit("qsub -l 'select=1:node_filter=vnode==gpu03[1]|gpu04[1]' -l place=exclhost job.sh")
    assert live.vnodes(job) == ["gpu03[1]", "gpu03[0]"]


def test_qrun_onto_an_excluded_vnode_is_refused(live):
    live.qmgr("set server scheduling = false")
    job = live.submit("qsub -l select=1:node_filter=model!=san job.sh")
    live.wait(job, "job_state", "Q")
    with pytest.raises(Error, match="san001 does not match the filter of chunk 1") as caught:
        live.run("qrun", "-H", "(san001:ncpus=1)", job)
    print(caught.value)
    live.run("qrun", "-H", "(bro007:ncpus=1)", job)
    assert live.vnodes(job) == ["bro007"]


def test_the_schedulers_choice_is_refused_when_the_tag_is_off_the_resources_line(live):
    text = live.sched_config.read_text()
    live.schedule_by(without_resource(text, "nf_set"))
    live.periods()
    job = live.submit("qsub -l select=1:node_filter=ncpus==28 job.sh")
    waiting = live.wait(job, "comment", "Ask the admin to put nf_set on the resources: line")
    print(waiting["comment"])
    assert waiting["job_state"] == "Q"
    live.schedule_by(text)
    live.qmgr("set server scheduling = true")
    assert models(live.vnodes(job)) == {"bro"}


def test_a_new_filter_waits_with_a_plain_reason(live):
    job = live.submit("qsub -l node_filter=host==ivy[101-102] job.sh")
    comments = set()
    live.until(
        lambda: comments, lambda: comments.add(live.job(job).get("comment", "")) or live.job(job)["job_state"] == "R"
    )
    assert all(
        comment.startswith(("Waiting for nodefilter", "Job run at", "Job was sent")) for comment in comments - {""}
    )


def test_neither_a_hold_nor_scheduling_false_is_overridden(live):
    live.qmgr("set server scheduling = false")
    held = live.submit("qsub -h -l node_filter=host==ivy[111-112] job.sh")
    free = live.submit("qsub -l node_filter=host==ivy[113-114] job.sh")
    live.periods(2)
    assert (live.job(held)["Hold_Types"], live.job(free)["job_state"]) == ("u", "Q")
    assert "scheduling = False" in live.qmgr("list server")
    live.qmgr("set server scheduling = true")
    assert (live.vnodes(free), live.job(held)["job_state"]) == (["ivy113"], "H")


def test_every_subjob_of_an_array_obeys(live):
    array = live.submit("qsub -J 1-3 -l select=1:ncpus=20:node_filter=host==ivy[121-123] job.sh")
    live.wait(array, "job_state", "B")
    assert {live.vnodes(array.replace("[]", f"[{n}]"))[0] for n in (1, 2, 3)} == {"ivy121", "ivy122", "ivy123"}


def test_a_vnode_that_comes_to_match_is_used_without_another_event(live):
    live.vnodes(live.submit("qsub -l select=1:ncpus=16:host=san300 job.sh"))
    job = live.submit("qsub -l select=1:ncpus=16:node_filter=host==san300.or.ghz.gt.5 job.sh")
    live.wait(job, "comment", "Not Running")
    live.qmgr("set node san301 resources_available.ghz = 5.5")
    try:
        assert live.vnodes(job) == ["san301"]
    finally:
        live.qmgr("set node san301 resources_available.ghz = 2.6")


def test_the_guard_corrects_a_select_that_the_cluster_has_outgrown(live):
    live.qmgr("set hook nodefilter_periodic enabled = false")
    live.periods()
    try:
        live.qmgr("set node san001 resources_available.ghz = 9")
        job = live.submit("qsub -l select=1:ncpus=1:node_filter=ghz.lt.5 job.sh")
        live.wait(job, "Resource_List.select", "nf_set=")
        live.qmgr("set hook nodefilter_periodic enabled = true")
        assert live.vnodes(job) == ["san002"]
    finally:
        live.qmgr("set node san001 resources_available.ghz = 2.6", "set hook nodefilter_periodic enabled = true")


def test_an_upgrade_and_a_lost_state_folder_leave_queued_jobs_whole(live):
    live.qmgr("set server scheduling = false")
    job = live.submit("qsub -l node_filter=cheap.and.ncpus.gt.16 job.sh")
    assert (main(["install"]), main(["uninstall"])) == (0, 1)
    shutil.rmtree(str(live.commands.home / "server_priv" / "nodefilter"))
    assert live.shell("qsub -h job.sh")[0] == 0
    live.periods(2)
    live.qmgr("set server scheduling = true")
    assert models(live.vnodes(job)) == {"ivy"}


def test_a_filter_cannot_be_forged_or_shed(live):
    job = live.submit("qsub -h -l select=1:node_filter=ncpus==28 job.sh")
    for line in (
        f"qalter -l select=1 {job}",
        f"qalter -l nf_request=v=1 {job}",
        "qsub -l select=1:nf_set=s0000000 job.sh",
    ):
        assert live.shell(line)[0] != 0
    assert live.shell(f"qalter -l walltime=60 {job}")[0] == 0


def test_check_agrees_with_the_hook(live, capsys):
    option = "select=2:node_filter=mem>=256gb and ngpus==0+1:nfilter=bigmem"
    assert main(["check", "--json", "--", "-l", option]) == 0
    select = json.loads(capsys.readouterr().out.splitlines()[-1])["select"]
    assert live.job(live.submit(f"qsub -h -l '{option}' job.sh"))["Resource_List.select"] == select


@pytest.mark.parametrize(
    "row",
    [
        row
        for row in SEEN
        if "pbs.same" not in row["typed"] and "ranks=" not in row["typed"] and ":gigs_per" not in row["typed"]
    ],
    ids=name,
)
def test_a_recorded_spelling_is_accepted_whole_or_shown_the_quoting(live, row):
    live.qmgr("set server scheduling = false")
    live.write("directive.sh", f"#!/bin/sh\n{row['typed']}\nsleep 300\n")
    status, output = live.shell(row["typed"] if row["where"] == "bash" else "qsub directive.sh")
    if status:
        assert HOW in output
    else:
        job = live.job(output)
        assert job["Resource_List.select"].count("+") == row["typed"].count("+")
        assert all(word in job["Resource_List.nf_request"] for word in (" and ", " or ") if word in row["typed"])
