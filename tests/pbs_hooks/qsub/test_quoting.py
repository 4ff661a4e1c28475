"""Every spelling that a real qsub was given, and what its hook then saw."""

import json
import re
import shlex

import pytest

from pbs_hooks.check.dry_run import dry_run
from pbs_hooks.config import Config
from pbs_hooks.qsub.options import decode_arguments, read_request
from pbs_hooks.state.site import Site
from tests.conftest import DATA
from tests.site import SMALL

ROWS = [json.loads(line) for line in (DATA / "qsub-quoting.jsonl").read_text(encoding="utf-8").splitlines()]
SEEN = [row for row in ROWS if "hook_sees" in row]
HOW = "Put the filter in double quotes and the whole value in single quotes, in a #PBS line too:"

BIG, BRO_HAS = "has3", "bro1 bro2 bro3 has1 has2 has3"
NOT_SAN = "bro1 bro2 bro3 gpu1[0] gpu1[1] has1 has2 has3"
ALL = NOT_SAN + " san1 san2 san3"
# The start of what was typed, without quotes: the count and the vnodes that were meant for each chunk.
MEANT = {
    "select=1:mpiprocs=1:model=has:nfilter": [(1, BIG), (100, ALL)],
    # No model has 100 vnodes here. test_example_cluster.py starts this one.
    "select=1:mpiprocs=2:nfilter": [(1, ""), (100, "")],
    "select=ranks=4-12": [(1, ALL.replace(" gpu1[0] gpu1[1]", ""))],
    "select=1600": [(1600, ALL)],
    "select=1:node_filter=mem>=512gb+2": [(1, BIG), (2, ALL)],
    "select=1:node_filter=mem>=512gb and ncpus": [(1, BIG), (2, ALL)],
    "select=1:node_filter=model==bro or": [(1, BRO_HAS)],
    "select=1:node_filter=mem>=512gb and bigmem": [(1, BIG)],
    "select=1:node_filter=not bigmem": [(1, ALL.replace(" has3", ""))],
    "select=1:node_filter=mem >= 1gb": [(1, ALL)],
    "select=1:node_filter=model in [bro,has] job": [(1, BRO_HAS)],
    "select=1:node_filter=model in [bro,has] and": [(1, BRO_HAS), (2, ALL)],
    "select=1:node_filter=node[resources_available][model]==bro": [(1, "bro1 bro2 bro3"), (2, ALL)],
    "select=1:node_filter=mem>3gb and (": [(1, BRO_HAS), (2, ALL)],
    "select=1:node_filter={model==": [(1, BRO_HAS), (2, ALL)],
    "select=1:node_filter=(model==": [(1, BRO_HAS), (2, ALL)],
    "select=1:node_filter=mem.ge.512gb": [(1, BIG), (2, ALL)],
    "select=1:node_filter={model.eq.": [(1, BRO_HAS)],
    "select=1:node_filter=model.ne.san": [(1, NOT_SAN)],
    "select=1:node_filter=model=bro|has": [(1, BRO_HAS)],
    "select=1:node_filter=host!=san[001-004]": [(1, ALL)],
    "node_filter=mem>=512gb and": [(1, BIG)],
    "node_filter=(model==": [(1, BRO_HAS)],
    "nodes=2:ppn=8": [(2, "bro1 bro2 bro3")],
}
# qsub makes strays of these that no hook can drop.
UNRECOVERABLE = ("mem >= 1gb", '"model in [bro,has]"', "model==bro,has")


def name(row):
    return f"{row['where']}-{ROWS.index(row)}"


def as_typed(row):
    """The arguments and the script."""
    return (shlex.split(row["typed"])[1:], "") if row["where"] == "bash" else (["job.sh"], row["typed"])


def recorded_resources(row):
    listed = row["hook_sees"]["str(Resource_List)"]
    pairs = re.findall(r'([^=,]+)=("[^"]*"|[^,]*)', listed)
    return {key: value.strip('"') for key, value in pairs}


def meant(row):
    plain = re.sub(r"""["'\\]""", "", row["typed"]).partition("-l ")[2] + " job"
    (chunks,) = [chunks for start, chunks in MEANT.items() if plain.startswith(start)]
    return chunks


def allowed(site, job):
    """For each chunk, the vnodes that carry all that it asks for besides amounts."""
    site.wait(job, job_state="Q")
    if "nf_set" in site.select(job):
        site.period(2)
    found = []
    for number, chunk in enumerate(site.select(job).split("+")):
        admitted = [name for name in site.admitted(job, number) if name in SMALL]
        found.append((int(chunk.partition(":")[0]), " ".join(admitted)))
    return found


@pytest.mark.parametrize("row", SEEN, ids=name)
def test_our_model_of_qsub_sends_what_qsub_sent(row):
    arguments, script = as_typed(row)
    assert read_request(arguments, script).resources == recorded_resources(row)
    assert decode_arguments(row["hook_sees"]["Submit_arguments"]) == tuple(arguments)


@pytest.mark.parametrize("row", [row for row in ROWS if "qsub_error" in row], ids=name)
def test_check_refuses_what_qsub_refused(row, example):
    assert not dry_run(*as_typed(row), Site.idle(example, Config())).accepted


def directive(site, line):
    return "qsub " + site.write("directive.sh", f"#!/bin/sh\n{line}\nsleep 300\n").name


@pytest.mark.parametrize("where", ["bash", "directive"])
def test_each_row_gives_what_was_meant_or_shows_the_quoting(site, where):
    # With no room elsewhere, a job does not keep off the GPUs.
    site.fill(*SMALL)
    site.install(no_match="queue").scheduling(False)
    for row in (row for row in SEEN if row["where"] == where):
        line = row["typed"] if where == "bash" else directive(site, row["typed"])
        was_cut = bool(set(recorded_resources(row)) - {"select", "nodes", "node_filter"})
        if was_cut and (where == "directive" or any(text in line for text in UNRECOVERABLE)):
            message, _, option = site.refused(line).rpartition("\n")
            assert message.endswith(HOW), line
            if where == "bash" and "bro,has " not in line:
                assert allowed(site, site.qsub(option)) == meant(row), line
                assert allowed(site, site.run(directive(site, "#PBS" + option))) == meant(row), line
        elif "san[001" in row["typed"]:
            assert site.refused(line).startswith("no vnode has host 'san[001-003]'. Did you mean 'san[1-3]'?")
        else:
            job = site.run(line)
            assert allowed(site, job) == meant(row), line
            assert not {"and", "or", "bigmem"} & set(site.resources(job))


def test_a_cut_directive_is_shown_how_to_quote(site):
    assert site.refused(directive(site, '#PBS -l select=2:node_filter="mem>=64gb and ncpus>=20"+1:ncpus=1')) == (
        f"qsub cut the filter at a space or a comma. {HOW}\n    -l 'select=2:node_filter=\"mem>=64gb ...\"'"
    )


RECOVERED = [
    (
        '-l select=2:node_filter="mem>=64gb and ncpus>=20"+1:ncpus=1,walltime=1:00:00',
        "2:node_filter=mem>=64gb and ncpus>=20+1:ncpus=1",
        (),
    ),
    ('-hlselect=1:nfilter="bigmem OR not model==san" -l walltime=60', "1:nfilter=bigmem OR not model==san", ()),
    ("""-l select=1:nfilter="model!='a b' and bigmem":arch=x""", "1:nfilter=model!='a b' and bigmem:arch=x", ()),
    ('-l node_filter="not bigmem",walltime=60', None, ("not bigmem",)),
    ('-l "node_filter=bigmem walltime=60"', None, ("bigmem",)),
    ('-l node_filter="model in [bro]"', None, ("model in [bro]",)),
    (
        "-l node_filter=model!=san -l node_filter=model!=bro,nfilter=ncpus.gt.1",
        None,
        ("model!=san", "model!=bro", "ncpus.gt.1"),
    ),
]


def test_recovery_keeps_the_rest_of_the_command_line(bare):
    site = bare.install(no_match="queue")
    for line, select, filters in RECOVERED:
        job = site.qsub(line)
        assert (site.request(job).select, site.request(job).filters) == (select, filters)
        assert ("walltime" in site.resources(job)) == ("walltime" in line)


def test_a_cut_that_might_lose_something_is_refused(site):
    for line, script in [
        # The command line's stray `and` hides the script's.
        ('-l select=1:node_filter="bigmem and ncpus>1"', '#PBS -l node_filter="ncpus>1 and model==san"'),
        # The stray has displaced the script's model.
        ('-l node_filter="not model==bro"', "#PBS -l model=has"),
        ('-l select=1:node_filter="not ngpus=0"', ""),
        ('-l bigmem=true -l node_filter="not bigmem"', ""),
        ("", '#PBS -l node_filter="not model=bro"'),
        ("", '#PBS -l node_filter="model==bro switch==sw1"'),
        ("", "#PBS -l select=1:node_filter=host!=san[1-2,3]"),
    ]:
        assert site.refused(directive(site, script).replace("qsub", f"qsub {line}")).startswith("qsub cut the filter")


def test_a_cut_select_that_another_hook_changed_is_refused(site):
    site.qmgr("set hook nodefilter_queuejob order = 5")
    body = "import pbs; r = pbs.event().job.Resource_List; r['select'] = pbs.select(str(r['select']) + ':mem=1gb')"
    site.server.create_import_hook("early", {"event": "queuejob"}, body)
    assert site.refusal('-l select=1:node_filter="bigmem or ncpus>1"').startswith("qsub cut the filter")


def test_our_keywords_do_not_let_a_cut_plain_job_in(site):
    assert "'or' is not a resource that a job can ask for" in site.refusal('-l select=1:model="bro or has"')


@pytest.mark.parametrize("flag", ["hr", "hi"])
def test_recovery_does_not_smuggle_in_a_restricted_resource(site, flag):
    site.qmgr(f"create resource secret type=string,flag={flag}")
    site.period()
    line = '-l select=1:node_filter="bigmem and ncpus>1"+1:secret=x'
    assert "users may not ask for 'secret' in a select" in site.refusal(line)
