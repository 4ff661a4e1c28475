"""Whatever a message tells a user to type must work."""

import shlex

import pytest

from pbs_hooks.testkit import TEST_USER

# The options as typed, and those that the message shows.
RESPELT = {
    "-l node_filter=host!=has1,has2": """-l 'node_filter="host!=has1|has2"'""",
    "-l select=2:node_filter=host!=has1,has2+1:ncpus=2": """-l 'select=2:node_filter="host!=has1|has2"+1:ncpus=2'""",
    "-l 'node_filter=model in [bro,has]'": """-l 'node_filter="model in [bro,has]"'""",
    "-l 'node_filter=ncpus >= 24'": """-l 'node_filter="ncpus >= 24"'""",
    "-l 'node_filter=bigmem&&ncpus>1'": """-l 'node_filter="bigmem and ncpus>1"'""",
    "-l 'select=1:node_filter=(bigmem).or.ncpus>1'": """-l 'select=1:node_filter="{bigmem}.or.ncpus>1"'""",
    "-l node_filter=\u201cmodel==bro\u201d": """-l 'node_filter="model==bro"'""",
    "-l select=1:ncpus=4-12": "-l select=ranks=4-12",
    "-l ncpus=4-12": "-l select=ranks=4-12 -l place=pack",
    "-l select=2-3:ncpus=4:mem=8gb": "-l select=ranks=8-12:ranks_per_node=4:mem_per_rank=2gb",
}


def answer(cli, options):
    return cli("check", "--", *shlex.split(options))[1]


def shown_in(message):
    return [line.strip() for line in message.splitlines() if line.startswith("    -l ")]


def test_every_line_that_is_shown_is_taken_by_qsub(site, cli):
    assert {typed: shown_in(answer(cli, typed)) for typed in RESPELT} == {key: [each] for key, each in RESPELT.items()}
    assert [
        line for line in RESPELT.values() if site.server.shell(f"qsub -h {line} job.sh", TEST_USER).returncode
    ] == []
    assert shown_in(site.refusal("-l node_filter=host!=has1,has2")) == ["""-l 'node_filter="host!=has1|has2"'"""]


@pytest.mark.parametrize("text", ["host!=has007 has008", "model==bro,bigmem", "bigmem,ncpus>4"])
def test_no_line_is_shown_for_a_filter_that_is_malformed_too(cli, text):
    status, out, _ = cli("check", "--example", "--", "-l", f"node_filter={text}")
    assert (status, shown_in(out), "^" in out) == (1, [], True)


def test_a_spelling_that_would_be_refused_is_not_said_to_work(cli):
    assert cli("check", "--example", "--", "-l", "node_filter=bigmem&&modle==bro")[1].splitlines()[1:4] == [
        "It would be spelt:",
        """    -l 'node_filter="bigmem and modle==bro"'""",
        "But then: unknown resource 'modle'. Did you mean 'model'?",
    ]


def test_a_number_that_only_a_whole_host_has(cli):
    out = cli("check", "--example", "--", "-l", "select=1:whole_node=true:node_filter=ngpus>=4")[1]
    hint = "The largest ngpus is 2. That is on one vnode. For the sum over a host, write host_ngpus>=4."
    assert out.splitlines()[1] == hint
    assert cli("check", "--example", "--", "-l", "select=1:whole_node=true:node_filter=host_ngpus>=4")[0] == 0
    assert "host_ngpus" not in cli("check", "--example", "--", "-l", "node_filter=ngpus>=5")[1]


@pytest.mark.parametrize(
    "options, second_line, kept, lost",
    [
        ("", "#PBS -l node_filter=model==has", "model==bro", "model==has"),
        ("-l node_filter=model==has", "", "model==has", "model==bro"),
    ],
)
def test_a_filter_that_qsub_would_not_send(site, cli, options, second_line, kept, lost):
    script = site.write("two.sh", f"#!/bin/sh\n#PBS -l node_filter=model==bro\n{second_line}\nsleep 300\n")
    assert answer(cli, f"{options} {script}").splitlines()[1] == (
        f"Warning: qsub sends only one node_filter, so node_filter={kept} replaces the script's node_filter={lost}. "
        "Join them with 'and'."
    )
    assert site.resources(site.run(f"qsub -h {options} two.sh"))["node_filter"] == kept
