import time

import pytest

from pbs_hooks.record import Record
from pbs_hooks.testkit.objects import Rejected
from placement.request import Request


def started(server, line):
    job = server.qsub(line)
    server.period()
    server.cycle()
    return job


def refusal(server, line, **options):
    with pytest.raises(Rejected) as caught:
        server.qsub(line, **options)
    return str(caught.value)


def test_an_or_spans_both_models_and_nothing_else(server):
    job = started(server, """-l 'select=6:ncpus=16:node_filter="model==bro or model==has"' -l place=scatter""")
    assert job.vnodes == ["has1", "has2", "has3", "bro1", "bro2", "bro3"]
    assert job.resources["place"] == "scatter"


def test_each_chunk_has_its_own_filter_and_all_have_the_job_wide_one(server):
    job = started(server, "-l select=1:nfilter=mem.ge.512gb+2:ncpus=16:nfilter=model!=has+1 -l node_filter=switch!=sw1")
    assert job.vnodes == ["has3", "san2", "san3", "has2"]


def test_the_rest_of_the_select_stays_as_written(server):
    job = server.qsub("-l select=02:mem=5G:node_filter=model==bro:ncpus=2:ompthreads=1+3")
    assert job.resources["select"] == "02:mem=5G:ncpus=2:ompthreads=1:model=bro+3"


@pytest.mark.parametrize("line", ["", "-l select=2:ncpus=9999", "-l nodes=2:ppn=8", "-l select=1:model=filter"])
def test_a_plain_job_is_untouched(server, line):
    job = server.qsub(line)
    assert (job.state, job.comment) == ("Q", "")
    assert not any("nf_" in name + value for name, value in job.resources.items())


@pytest.mark.parametrize(
    "text, added",
    [
        ("model==bro", ":model=bro"),
        ("model==has.and..not.bigmem", ":model=has:bigmem=False"),
        ("vnode==gpu1[1]", ":vnode=gpu1[1]"),
        ("ncpus.ge.16", ""),
    ],
)
def test_a_filter_that_needs_no_tag_starts_at_once(server, text, added):
    job = server.qsub(f"-l select=1:ncpus=1:ompthreads=1:node_filter={text}")
    server.cycle()
    assert (job.resources["select"], job.state) == ("1:ncpus=1:ompthreads=1" + added, "R")


@pytest.mark.parametrize(
    "chunk", ["node_filter=switch==sw2", "node_filter=ncpus==24", "model=has:node_filter=switch==sw1"]
)
def test_what_plain_resources_would_not_say_exactly_gets_a_tag(server, chunk):
    assert ":nf_set=" in server.qsub(f"-l select=1:{chunk}").resources["select"]


def test_a_value_never_becomes_part_of_the_select(install):
    server = install(no_match="queue")
    job = server.qsub("""-l "node_filter=\\"model=='x:ncpus=9+7:a=b'\\"" """)
    assert job.resources["select"] == "1:nf_set=" + job.resources["nf_set"]


def test_a_job_without_select_keeps_its_job_wide_resources(server):
    job = started(server, "-l ncpus=4,mem=8gb,node_filter=ncpus.gt.24")
    assert (job.vnodes, job.own_select) == (["bro1"], False)
    assert (job.resources["ncpus"], job.resources["mem"]) == ("4", "8gb")
    assert started(server, "-l ncpus=4,node_filter=bigmem").vnodes == ["has3"]


@pytest.mark.parametrize(
    "old, chunks, place",
    [
        ("nodes=2:ppn=8", ["2:ncpus=8:mpiprocs=8"], "scatter"),
        ("nodes=2:ppn=2:cpp=3#excl", ["2:ncpus=6:mpiprocs=2"], "scatter:excl"),
        ("nodes=2,ncpus=8,mem=1gb", ["2:ncpus=4:mem=524288kb"], "scatter"),
        ("nodes=bro1+1:bigmem", ["1:ncpus=1:host=bro1", "1:ncpus=1:bigmem=True"], "scatter"),
        ("nodes=2,model=has", ["2:ncpus=1:model=has"], "scatter"),
    ],
)
def test_old_style_nodes_become_a_select(server, old, chunks, place):
    job = started(server, f"-l {old},node_filter=model!=san")
    assert Record.decode(job.resources["nf_request"]).request.select == "+".join(chunks)
    assert (job.resources["place"], job.state, "nodes" in job.resources) == (place, "R", False)
    assert not any(vnode.startswith("san") for vnode in job.vnodes)


@pytest.mark.parametrize(
    "line, message",
    [
        (
            "-l select=1+1:nfilter=modle==bro",
            "chunk 2: unknown resource 'modle'. Did you mean 'model'?\n    modle==bro\n    ^^^^^",
        ),
        ("-l node_filter=", "the filter is empty. Write a condition such as mem>=64gb and model!=san.\n    \n    ^"),
        (
            "-l node_filter=mem.gt.1tb",
            "the job can never run: no vnode matches.\n  chunk 1 (1): mem.gt.1tb matches 0 vnodes",
        ),
        ("-l nf_request=v=1", "nf_request is set by nodefilter. Remove it and give a node_filter."),
        (
            "-l select=1:nf_set=s1234567:nfilter=bigmem",
            "nf_set is set by nodefilter. Remove it and give a node_filter.",
        ),
        (
            "-l nodes=2:ppn=x,nfilter=bigmem",
            "'ppn=x' cannot be in nodes=. Write it like nodes=2:ppn=8, or use select=.",
        ),
        ("-l nodes=2,ncpus=3,nfilter=bigmem", "ncpus=3 does not agree with the 2 cores in nodes=. Leave ncpus out."),
        (
            """-l 'select=1:nfilter=bigmem:arch="a\rb"'""",
            "'arch=a b' has a character that cannot be in a select. Retype it.",
        ),
    ],
)
def test_a_bad_request_is_rejected_with_its_cause(server, line, message):
    assert refusal(server, line) == "nodefilter: " + message


def test_a_new_filter_waits_one_period_with_a_plain_reason(server):
    job = server.qsub("-l node_filter=ncpus.gt.16")
    server.cycle()
    assert (job.state, job.comment) == ("W", "Waiting for nodefilter to mark the vnodes that match, about 15 s at most")
    server.period()
    assert (job.state, job.comment) == ("Q", "")
    assert server.qsub("-l node_filter=ncpus.gt.16").state == "Q"
    assert not any("scheduling =" in word for command in server.commands for word in command)


def test_a_hold_survives_the_wait(server):
    job = server.qsub("-l node_filter=ncpus.gt.16")
    job.held = True
    server.period()
    assert (job.state, job.execution_time) == ("H", None)


@pytest.mark.parametrize("delay", [100, 100_000])
def test_the_owners_start_time_survives_the_wait(server, delay):
    start = int(time.time()) + delay
    job = server.qsub("-l node_filter=ncpus.gt.16", start=start)
    server.period()
    assert job.execution_time == start


def test_a_start_time_set_during_the_wait_is_kept(server):
    job = server.qsub("-l node_filter=ncpus.gt.16")
    job.execution_time = later = job.execution_time + 5
    server.period()
    assert job.execution_time == later


def test_a_site_can_queue_jobs_for_nodes_that_will_come(install):
    server = install(no_match="queue")
    job = started(server, "-l node_filter=mem.gt.1tb")
    assert job.state == "Q"
    server.add_vnode("huge", ncpus=8, mem="2tb")
    server.period()
    job.execution_time = None
    server.cycle()
    assert job.vnodes == ["huge"]


def test_a_queued_job_keeps_the_meaning_that_its_alias_had(install):
    server = install(aliases={"new": "model==bro or gpu", "gpu": "ngpus>0", "unused": "bigmem"})
    job = server.qsub("-l node_filter=NEW")
    assert Record.decode(job.resources["nf_request"]).request.aliases == (
        ("gpu", "ngpus>0"),
        ("new", "model==bro or gpu"),
    )
    install(aliases={"new": "model==san"}).period()
    server.cycle()
    assert job.vnodes == ["bro1"]


def test_limits_on_sets(install):
    server = install(limits={"sets": 3, "sets_per_user": 2})
    advice = "Reuse a filter of a queued job, or wait for jobs to end."
    for text in ("host!=san1", "host!=san2", "vnode!=san1"):
        server.qsub(f"-l node_filter={text}")
    assert refusal(server, "-l node_filter=host!=san3") == (
        f"nodefilter: alice may use at most 2 different sets of vnodes at a time (limits.sets_per_user). {advice}"
    )
    server.qsub("-l node_filter=host!=san3", user="bob")
    server.period()
    assert refusal(server, "-l node_filter=host!=bro1", user="carol") == (
        f"nodefilter: the site allows 3 different sets of vnodes at a time (limits.sets). {advice}"
    )
    assert server.qsub("-l node_filter=host!=san1", user="carol").state == "Q"
    server.jobs.clear()
    server.period()
    server.period()
    assert server.qsub("-l node_filter=host!=bro1").state == "W"


def test_version_1_of_the_stored_request_stays_readable():
    stored = (
        "v=1&select=2:node_filter=model in [a%2Cb] and cheap+1&filter=cpu==%27x%25%27"
        "&alias.cheap=ncpus<20&wait=9&start=7"
    )
    request = Request("2:node_filter=model in [a,b] and cheap+1", ("cpu=='x%'",), (("cheap", "ncpus<20"),))
    assert Record.decode(stored) == Record(request, 9, 7)
    assert Record(request, 9, 7).encode() == stored
