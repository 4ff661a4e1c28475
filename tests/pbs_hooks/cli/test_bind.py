"""The command `bind`."""

import json
import os
import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import ROOT
from tests.topologies import xml

HOW = "Write one with: lstopo FILE.xml"


@pytest.fixture
def bind(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NF_BIND", raising=False)
    (tmp_path / "host.xml").write_text(xml(sockets=2, gpus=(1, 0)))
    return lambda line: cli("bind", *shlex.split(line))


def test_the_picture_in_the_docs(bind):
    line, shown = re.search(
        r"(?s)\$ nodefilter bind (.*?)\n(.*?)```", (ROOT / "docs" / "binding.md").read_text()
    ).groups()
    assert bind(line) == (0, shown, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_has_an_object_for_each_rank_however_the_file_was_saved(bind, tmp_path, encoding):
    text = xml(sockets=2, gpus=(1, 0)).replace("\n", "\r\n").replace("UTF-8", encoding.replace("-sig", ""))
    (tmp_path / "host.xml").write_bytes(text.encode(encoding))
    assert json.loads(bind("--topology host.xml --json 1:ncpus=2:ngpus=1:model=x:nfilter=a+1:part=io")[1]) == [
        {"rank": 0, "threads": 2, "cpus": [0, 1], "gpus": ["0000:02:00.0"]},
        {"rank": 1, "threads": 1, "cpus": [2], "gpus": []},
    ]


@pytest.mark.parametrize(
    "chunks, ranks",
    [
        ("whole_node=true:ompthreads=2", 4),
        ("ranks=1-99:ranks_per_gpu=3", 6),
        ("ranks=2|4:ranks_per_node=3", 2),
        ("ranks=2-8+1:ncpus=1", 8),
    ],
)
def test_keys_that_leave_a_choice_fill_the_host(bind, chunks, ranks):
    assert len(json.loads(bind(f"--topology host.xml --json {chunks}")[1])) == ranks


CHUNKS = st.one_of(
    st.builds("{}:ncpus={}".format, st.integers(1, 2), st.integers(1, 4)),
    st.builds(
        "ranks={}{}".format,
        st.sampled_from(["1", "3", "2-8", "1-99", "2|4", "1|3|6"]),
        st.sampled_from(["", ":ompthreads=2", ":ranks_per_node=3", ":gpus_per_rank=1", ":ranks_per_gpu=2"]),
    ),
    st.sampled_from(["whole_node=true", "whole_node=true:ompthreads=3"]),
)


@settings(max_examples=60)
@given(st.lists(CHUNKS, min_size=1, max_size=3).map("+".join))
def test_bind_and_check_agree(bind, cli, tmp_path, select):
    (tmp_path / "nodes.txt").write_text("n1\n  resources_available.ncpus = 8\n  resources_available.ngpus = 2\n")
    checked = json.loads(cli("check", "--nodes", "nodes.txt", "--json", "--", "-l", f"select={select}")[1])
    status, out, _ = bind(f"--topology host.xml --json {select}")
    assert (status == 0) == checked["accepted"]
    chunks = [each["resources"] for each in checked.get("chunks", ()) for _ in range(each["count"])]
    threads = [int(own.get("ompthreads", own["ncpus"])) for own in chunks for _ in range(int(own.get("mpiprocs", 1)))]
    assert [rank["threads"] for rank in json.loads(out or "[]")] == threads


def test_without_a_topology_it_is_this_host(bind):
    (rank,) = json.loads(bind("--json 1")[1])
    assert rank["cpus"] and set(rank["cpus"]) <= os.sched_getaffinity(0)


@pytest.mark.parametrize("chunks", ["1:ngpus=999", "1:ncpus=99999"])
def test_chunks_that_are_too_large_for_this_host_point_to_the_topology_of_another(cli, chunks):
    assert cli("bind", chunks)[2].endswith("run `lstopo host.xml` there, and give --topology host.xml.\n")


@pytest.mark.parametrize(
    "line, message",
    [
        ("1:ngpus=3", "the chunks have 3 GPUs, and the host has 2."),
        ("9:ncpus=1", "the chunks have ncpus=9 in all, and the host has 8 processors."),
        ("999999999:ncpus=0", "the chunks must all lie on one host, which takes at most 4,096 ranks."),
        ("1+1:gpu_per_rank=1", "chunk 2: there is no key 'gpu_per_rank'. Did you mean 'gpus_per_rank'?"),
        (
            "whole_node=true:ompthreads=99",
            "on one host of 8 cores the job can never run: it asks for 1 whole node, and there is room for 0.",
        ),
        ("1:ncpus=two", "ncpus=two is not a whole number."),
        ("ranks=4:ranks_per_node=2", "ranks_per_node=2 puts these ranks on several hosts. Give the chunks of one."),
        ("--allowed 3-1 1", "'3-1' is no processor's number and no range. Write a list like 1-7,9-15."),
        ("--allowed 50 1", "--allowed has none of the host's processors, 0-7."),
        ("", "--topology and --allowed need chunks, as in: nodefilter bind 1:mpiprocs=4:ompthreads=2"),
    ],
)
def test_a_bad_call_is_told_its_cause(bind, line, message):
    assert bind(f"--topology host.xml {line}") == (2, "", f"nodefilter: {message}\n")


@pytest.mark.parametrize(
    "text, message",
    [
        ("Machine (8GB total)", "it is not hwloc's XML (syntax error: line 1, column 0)."),
        ("<svg/>", "it is XML, but holds no topology of hwloc's."),
        ("<topology><object/></topology>", "it has no processors."),
        (
            xml().replace('"PU" os_index', '"PU" x'),
            "an object in it lacks an attribute, or has a bad one ('os_index').",
        ),
    ],
    ids=["text", "other XML", "empty", "damaged"],
)
def test_a_file_that_is_no_topology_is_named(bind, tmp_path, text, message):
    (tmp_path / "host.xml").write_text(text)
    assert bind("--topology host.xml 1") == (2, "", f"nodefilter: host.xml: {message} {HOW}\n")


def test_outside_a_job_it_needs_chunks(bind):
    assert bind("")[2].startswith("nodefilter: this is no job with a filter or a layout key. Give chunks")
