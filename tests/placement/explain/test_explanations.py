"""What `check` and a rejection say."""

import io
import json
import re
import shlex
import sys

import pytest

from pbs_hooks.check.dry_run import dry_run
from pbs_hooks.config import Config
from pbs_hooks.hook.launcher import shortened
from pbs_hooks.state.site import Site
from placement import Inventory
from placement.capacity.cluster import Cluster
from tests.conftest import DATA


def said(cli, options, *source):
    return cli("check", *(source or ["--example"]), "--", *shlex.split(options))[1]


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_refusal_has_the_cause_the_nearest_request_and_the_counts(cli):
    assert said(cli, "-l 'select=9:ncpus=2:node_filter=\"bigmem and model!=san\"' -l place=scatter") == (
        "No: the job can never run: it asks for 9 chunks, and there is room for 8, one to a host (place=scatter).\n"
        "8 chunks would fit.\n"
        "chunk 1 (9:ncpus=2)\n"
        "  all vnodes  958\n"
        "  bigmem        8\n"
        "  model!=san    8\n"
        "  ncpus=2       8  has[001-004] bro[001-004]\n"
        "          needed  exist  free\n"
        "  chunks       9      8     8\n"
        "  ncpus       18    208   208\n"
    )


@pytest.mark.parametrize(
    "options, line",
    [
        ("-l select=1+1:node_filter=mem.gt.2tb", "Chunk 2: The largest mem is 512gb."),
        ("-l select=1:node_filter=model==brp", "No vnode has model 'brp'. Did you mean 'bro'?"),
        (
            "-l select=1:ncpus=30:node_filter=bigmem",
            "The largest ncpus on one host among the vnodes that the rest allows is 28.",
        ),
        ("-l select=200:node_filter=ncpus.ge.28,place=scatter", "With ncpus>=24 there would be room."),
        (
            "-l select=4:node_filter=mem.gt.300gb+5:model=san+5:node_filter=bigmem,place=scatter",
            "Chunks 1 and 3 compete for 4 vnodes: has[001-002] bro[001-002]",
        ),
        ("-l select=220:node_filter=model==pbs.same,place=scatter", "has 10 nodes short"),
        ("-l select=220:node_filter=model==pbs.same,place=scatter", "ivy fits now"),
    ],
)
def test_a_line_of_an_explanation(cli, options, line):
    assert line in words(said(cli, options))


@pytest.mark.parametrize("comparison", [">=1gb", "<1gb", "<4gb", "==1gb"])
@pytest.mark.parametrize("cores_elsewhere", [0, 4])
def test_no_nearest_mem_per_core_is_offered_for_vnodes_without_cores(comparison, cores_elsewhere):
    vnodes = {"io": {"ncpus": 0, "mem": "8gb"}, "other": {"ncpus": cores_elsewhere, "mem": "8gb"}}
    site = Site.idle(Cluster(Inventory.from_mapping(vnodes)), Config())
    select = f'select=1:ncpus=0:node_filter="vnode==io and mem_per_core{comparison}"'
    assert words(dry_run(["-l", select], "", site).message)[:2] == [
        "the job can never run: no vnode matches.",
        "chunk 1 (1:ncpus=0)",
    ]


def test_a_long_explanation_is_cut_at_a_line_and_keeps_its_cause(cli):
    chunk = "900:ncpus=2:mem=1gb:node_filter=" + ".and.".join(f"host!=san{n:03}" for n in range(1, 9))
    text = said(cli, "-l place=scatter -l select=" + "+".join([chunk] * 30))
    assert len(shortened(text * 3)) <= 3000 and shortened(text * 3).endswith("\n...")
    assert text.startswith("No: the job can never run: it asks for 27,000 chunks")
    assert text.endswith("... and 24 more chunks\n")


@pytest.mark.parametrize(
    "value",
    [
        'select=1:node_filter="mem>=64gb && ncpus>=20"',
        "select=1:node_filter=\u201cmem>=64gb and ncpus>=20\u201d",
        'select=1:node_filter="(model==bro or model==has) and ncpus>=20"+1',
        "select=1:ncpus=4-12",
        "select=2-8:ncpus=4",
    ],
)
def test_a_spelling_that_qsub_refuses_is_explained_with_one_that_works(cli, value):
    status, out, _ = cli("check", "--example", "--", "-l", value)
    assert status == 1 and out.startswith("No: qsub would refuse")
    assert said(cli, out.partition("This works:\n")[2]).startswith("Yes")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_bars_and_unless_no_color_is_set_colour(cli, monkeypatch, no_color):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    plain = said(cli, "-l select=2:node_filter=bigmem")
    monkeypatch.setattr(sys, "stdout", Terminal())
    said(cli, "-l select=2:node_filter=bigmem")
    shown = sys.stdout.getvalue()
    assert ("\x1b[" in shown, "\x1b[" in plain) == (not no_color, False)
    assert len(re.sub(r"\x1b\[[0-9;]*m", "", shown)) > len(plain)


def test_classes(cli):
    found = json.loads(cli("classes", "--example", "--by", "model,bigmem", "--json")[1])
    assert sum(each["count"] for each in found) == 958
    assert {
        "count": 4,
        "resources": {"model": "has", "bigmem": "True"},
        "vnodes": [f"has00{n}" for n in "1234"],
    } in found
    assert cli("classes", "--example", "--by", "modle")[::2] == (
        2,
        "nodefilter: --by: unknown resource 'modle'. Did you mean 'model'?\n",
    )


def test_a_file_without_queues_refuses_no_job_for_its_queue(cli):
    assert said(cli, "-l select=1", "--nodes", DATA / "pbsnodes-av.txt").startswith("Yes")
