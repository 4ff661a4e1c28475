import io
import json
import sys

import pytest

from placement.request.select import parse_select
from placement.vnodes.folding import fold
from tests.conftest import DATA

FORMATS = ["pbsnodes-av.txt", "pbsnodes-av.json", "pbsnodes-av.dsv", "qmgr-print-node.txt"]
TYPES = ["--resources", DATA / "qmgr-print-server.txt"]
RESAVED = {
    "as printed": lambda text: text,
    "CRLF and BOM": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "pasted with prompts": lambda text: "[root@head ~]# pbsnodes -av\n" + text + "[root@head ~]# \n",
    "indented, with trailing spaces": lambda text: "".join(f"    {line}  \n" for line in text.splitlines()),
}


@pytest.mark.parametrize("resaved", RESAVED)
@pytest.mark.parametrize("types", [TYPES, []], ids=["declared", "inferred"])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_answers(cli, tmp_path, name, types, resaved):
    (tmp_path / "nodes").write_bytes(RESAVED[resaved]((DATA / name).read_text()).encode())
    for text, names in {
        "mem>=512gb and features==avx2": ["has001", "bro001"],
        "host_ngpus==4 and gpu_model!=v100 and ghz<2.3": ["gpu01[0]", "gpu01[1]"],
        "ncpus==0 or host==san[001-002]": ["pbsbox", "san001", "san002"],
    }.items():
        status, out, _ = cli("nodes", text, "--nodes", tmp_path / "nodes", *types, "--json")
        assert (status, json.loads(out)) == (0, names)


def test_a_version_is_read_as_a_string_and_json_gets_a_warning(cli):
    assert "has001" in cli("nodes", "os_version==8.10", "--nodes", DATA / FORMATS[0], "--json")[1]
    assert cli("nodes", "os_version==8.1", "--nodes", DATA / FORMATS[0], "--json")[:2] == (1, "[]\n")
    assert "so os_version may be misread" in cli("nodes", "os_version==8.10", "--nodes", DATA / FORMATS[1], *TYPES)[2]


def test_nodes_from_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((DATA / FORMATS[2]).read_bytes())))
    assert cli("nodes", "host==san[001-002]", "--nodes", "-")[:2] == (0, "san[001-002]\n")


@pytest.mark.parametrize(
    "content, problem",
    [
        (b"", "no vnode with resources_available is listed. Save the output of: pbsnodes -av"),
        (
            b"n1\n  resources_available.model = <various>\n",
            "n1 shows <various>, so this lists hosts and not vnodes. Save the output of: pbsnodes -av",
        ),
        (b"n1\n  resources_available.mem = lots\n", "n1 has a bad mem: 'lots' is not a size."),
        (b"n1\n  resources_available.mem = @n2\n", "n1 takes its mem from n2, which is not listed."),
        (b"Name=|resources_available.ncpus=2\n", "a vnode is listed without a name."),
        (b'{"nodes": {"": {"resources_available": {"ncpus": 2}}}}', "a vnode is listed without a name."),
        (b'{"jobs": {}}', "this JSON has no 'nodes' with attributes. Save the output of: pbsnodes -av"),
        ("n1\n".encode("utf-16"), "this is not plain text. Save it as UTF-8."),
    ],
)
def test_a_bad_file_is_named_with_its_cause(cli, tmp_path, content, problem):
    (tmp_path / "nodes").write_bytes(content)
    assert cli("nodes", "ncpus>0", "--nodes", tmp_path / "nodes") == (
        2,
        "",
        f"nodefilter: {tmp_path / 'nodes'}: {problem}\n",
    )


def test_exit_status_of_nodes(cli):
    assert cli("nodes", "bigmem", "--example") == (0, "has[001-004]\nbro[001-004]\n", "8 of 958 vnodes match.\n")
    assert cli("nodes", "mem>9tb", "--example")[0] == 1
    assert cli("nodes", "mem>", "--example")[0] == cli("nodes", "memory>0", "--example")[0] == 2


def test_without_a_server_the_other_sources_are_offered(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PBS_CONF_FILE", str(tmp_path / "none"))
    status, _, error = cli("nodes", "bigmem")
    assert (status, error.splitlines()[1]) == (2, "Without a server, give --nodes FILE or --example.")


def test_check_prints_the_rewritten_select_and_the_vnodes_of_each_chunk(cli):
    select = (
        "select=1:ncpus=28:ompthreads=1:node_filter=mem.ge.512gb+2:ncpus=64:ompthreads=1:node_filter=gpu_model==v100"
    )
    status, out, _ = cli("check", "--example", "--json", "--", "-l", select)
    data = json.loads(out)
    terms = {"nf_set": parse_select(data["select"])[0].get("nf_set")}
    spelt = ":".join(map("=".join, terms.items()))
    assert (status, data["accepted"], data["same"]) == (0, True, {})
    assert data["select"] == f"1:ncpus=28:ompthreads=1:{spelt}+2:ncpus=64:ompthreads=1:gpu_model=v100"
    assert data["chunks"] == [
        {"count": 1, "resources": {"ncpus": "28", "ompthreads": "1", **terms}, "vnodes": ["bro001", "bro002"]},
        {
            "count": 2,
            "resources": {"ncpus": "64", "ompthreads": "1", "gpu_model": "v100"},
            "vnodes": ["gpu03[0]", "gpu03[1]", "gpu04[0]", "gpu04[1]"],
        },
    ]


def test_down_and_offline_vnodes_count(cli):
    arguments = ["--", "-l", "select=14:node_filter=ncpus>=0", "-l", "place=vscatter"]
    assert "offline" in (DATA / FORMATS[0]).read_text()
    assert cli("check", "--nodes", DATA / FORMATS[0], *arguments)[0] == 0


def test_check_reads_the_scripts_directives_up_to_the_first_command(cli, tmp_path):
    script = tmp_path / "job.sh"
    script.write_text("#!/bin/sh\n\n#PBS -l select=9:node_filter=bigmem\n#PBS -l place=scatter\nrun\n#PBS -l x\n")
    assert cli("check", "--example", "--", script)[0] == 1
    assert cli("check", "--example", "--", "-l", "place=free", script)[0] == 0


@pytest.mark.parametrize(
    "option, message",
    [
        ("select=1:ncpu=4", "PBS would refuse the unknown resource 'ncpu'. Did you mean 'ncpus'?"),
        ("select=1:mem=1.5gb", "PBS would refuse mem=1.5gb. Write a whole number, such as 1536mb."),
        ("select=1,ncpus=4", "PBS would refuse -l ncpus= beside a select. Put it in the chunks."),
        ("select=1,place=scater", "qsub would refuse place=scater. Did you mean 'scatter'?"),
        ('select=1:nfilter=bigmem:arch="a\rb"', "'arch=a b' has a character that cannot be in a select. Retype it."),
        ("select='2\r:nfilter=bigmem'", "'2 ' has a character that cannot be in a select. Retype it."),
        ("""select='ranks=40:arch=a"b'""", """'arch=a"b' has a quote that is not closed."""),
        ("select=0:nfilter=bigmem", "PBS would refuse a select of no chunks."),
    ],
)
def test_check_refuses_what_pbs_would(cli, option, message):
    status, out, _ = cli("check", "--example", "--json", "--", "-l", option)
    assert (status, json.loads(out)) == (1, {"accepted": False, "message": message})


def test_folding():
    assert fold(["n01", "n02", "n04", "head", "n100", "g1[0]", "r1n1.ib", "r1n2.ib"]) == [
        "n[01-02,04]",
        "head",
        "n100",
        "g1[0]",
        "r1n[1-2].ib",
    ]


def test_classes_picks_the_telling_resources_and_lists_the_others(cli):
    status, out, _ = cli("classes", "--example")
    table, others = out.split("Other resources\n")
    headings, *rows = [line.split() for line in table.splitlines()]
    assert (status, headings[:4]) == (0, ["vnodes", "idle", "ncpus", "mem"])
    assert {"model", "gpu_model", "os_version"} < set(headings) and "switch" not in headings
    assert sum(int(row[0]) for row in rows) == 958
    assert [line.split()[0] for line in others.splitlines()] == ["arch", "host", "switch", "vnode"]
