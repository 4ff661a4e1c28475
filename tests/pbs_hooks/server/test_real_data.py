"""Nodes, selects and scripts as they are at real sites."""

import json

import pytest

LISTING = """\
n1
     state = offline,down
     comment = fan = "broken, see 'ticket
     resources_available.mem = 65844884kb
     resources_available.ncpus = 16
     resources_available.Net-Speed = 56g
     resources_available.mig = 1g
     resources_available.cuda = 8.10
     resources_available.guid = 0xe41d2d03
     resources_available.owner = None
     resources_available.caps = "a, b"

n2
     state = free
     resources_available.mem = 65844112kb
     resources_available.Net-Speed = 100g
     resources_available.cuda = 8.6
     resources_available.caps = b,c

n3
     state = free
     resources_available.host = n3
     resources_available.ncpus = 0

n3[0]
     state = free
     resources_available.host = n3
     resources_available.ncpus = 8
     resources_available.mig = @n1
"""


@pytest.fixture
def nodes(tmp_path):
    (tmp_path / "nodes").write_text(LISTING)
    return ["--nodes", tmp_path / "nodes"]


@pytest.mark.parametrize(
    "text, names",
    [
        ("net-speed==56g", ["n1"]),
        ("mig==1g", ["n1", "n3[0]"]),
        ("guid==0xe41d2d03 and owner==None", ["n1"]),
        ("caps==b", ["n1", "n2"]),
        ("caps==a", ["n1"]),
        ("ncpus==0", ["n2", "n3"]),
        ("mem==0 and host_ncpus==8", ["n3", "n3[0]"]),
        ("cuda>8.6", ["n1"]),
    ],
)
def test_odd_values_read_correctly(cli, nodes, text, names):
    assert json.loads(cli("nodes", text, *nodes, "--json")[1]) == names


def test_a_guessed_type_is_warned_of_only_when_it_decides_the_answer(cli, nodes):
    assert "cuda is taken to be a string, and as a float the answer would differ" in cli("nodes", "cuda>8.6", *nodes)[2]
    assert "warning" not in cli("nodes", "cuda==8.6", *nodes)[2]


def test_nodes_that_report_nearly_the_same_memory_are_one_class_and_one_value(cli, nodes):
    assert json.loads(cli("classes", *nodes, "--by", "mem", "--json")[1])[0]["vnodes"] == ["n1", "n2"]
    assert cli("check", *nodes, "--", "-l", "select=2:ncpus=0:mem=60gb:node_filter=mem==pbs.same")[0] == 0


def test_a_filter_that_just_misses_is_told_what_the_nodes_report(cli, nodes):
    out = cli("check", *nodes, "--", "-l", "node_filter=mem>=64gb")[1]
    assert "Your 64gb nodes report 62.7gb. Write mem>=62.7gb." in out.splitlines()


@pytest.mark.parametrize(
    "content, cause",
    [
        ("vnode   state  njobs  run  susp  mem f/t\n-----\nn1  free  0  0  0  1gb/1gb\n", "no vnode with resources_av"),
        ('{"nodes": {"n1": {"comment": "a "b" c", "resources_available": {"ncpus": 1}}}}', "JSON"),
    ],
    ids=["-vSj", "an older server's JSON"],
)
def test_a_listing_that_cannot_be_read_names_the_right_command(cli, tmp_path, content, cause):
    (tmp_path / "nodes").write_text(content)
    status, _, error = cli("nodes", "ncpus>0", "--nodes", tmp_path / "nodes")
    assert (status, cause in error, error.endswith("pbsnodes -av\n")) == (2, True, True)


@pytest.mark.parametrize(
    "arguments, select",
    [
        (["-lselect=ncpus=2:nfilter=model==bro"], "ncpus=2:model=bro"),
        (["-IVl", "select=1:nfilter=model==bro+63"], "1:model=bro+63"),
        (["-l", "walltime=1:00:00,select=1:mem=5G:bigmem=1+1:mem=24576000KB"], "1:mem=5G:bigmem=1+1:mem=24576000KB"),
        (["-l", "select=vnode=gpu01[0]:nfilter=bigmem==false"], "vnode=gpu01[0]:bigmem=False"),
    ],
)
def test_selects_in_the_wild(cli, arguments, select):
    assert json.loads(cli("check", "--example", "--json", "--", *arguments)[1])["select"] == select


SCRIPT = "#!/bin/sh\n#PBS -l select=2:node_filter=model==bro\n# two\n#PBS -l place=scatter\nrun\n"


@pytest.mark.parametrize(
    "text, warning",
    [
        (SCRIPT, ""),
        (SCRIPT.replace("\n", "\r\n"), "has Windows line ends, which the job's shell would trip over. Run: dos2unix"),
        ("\ufeff" + SCRIPT, "starts with a byte order mark, so qsub would skip its #PBS lines."),
        (SCRIPT + "#PBS -l select=9\n", "qsub skips the #PBS line 6"),
    ],
)
def test_a_script_as_people_save_it(cli, tmp_path, text, warning):
    (tmp_path / "job.sh").write_bytes(text.encode())
    _, out, error = cli("check", "--example", "--json", "--", tmp_path / "job.sh")
    assert (json.loads(out)["select"], warning in error, bool(error)) == ("2:model=bro", True, bool(warning))
