"""`report`, on a log that OpenPBS v23.06.06 wrote and on the server's own."""

import bz2
import gzip
import io
import json
import lzma

import pytest

from pbs_hooks.testkit import JOB, TEST_USER, TEST_USER1
from tests.conftest import DATA

SAMPLE = DATA / "accounting.txt"
# The sample is the log of these jobs.
JOBS = [
    (TEST_USER, "-l select=1:ncpus=2"),
    (TEST_USER, "-l node_filter=host!=san1"),
    (TEST_USER1, "-l 'node_filter=host!=san[1-2]'"),
    (TEST_USER1, "-J 1-2 -l select=1:node_filter=host.ne.san1"),
    (TEST_USER, """-l 'select=1:ncpus=28:node_filter="model==has else model==bro"'"""),
    (TEST_USER, "-l select=2:ncpus=28:node_filter=model==pbs.same.and.ngpus==0"),
    (TEST_USER1, "-l select=ranks=8:mem_per_rank=1gb"),
    (TEST_USER, "-l select=1:ncpus=99 -l select2=1:ncpus=16"),
    (TEST_USER1, "-A 'a user=root Resource_List.nf_request=v=1&filter=forged' -l select=1:ncpus=16"),
]
ONE, OTHER = TEST_USER, TEST_USER1
EXPECTED = {
    "jobs": {"using": 8, "plain": 2, "unreadable": 0},
    "filters": {
        "host!=san1": {OTHER: 2, ONE: 1},
        "host!=san[1-2]": {OTHER: 1},
        "model==has else model==bro": {ONE: 1},
        "model==pbs.same and ngpus==0": {ONE: 1},
    },
    "keys": {"mem_per_rank": {OTHER: 1}, "ranks": {OTHER: 1}, "select2": {ONE: 1}},
    "choices": {"alternative 2 of model==has else model==bro": {ONE: 1}, "model=bro": {ONE: 1}, "select2": {ONE: 1}},
    "excluded_hosts": {"san1": {OTHER: 3, ONE: 1}, "san2": {OTHER: 1}},
}


@pytest.fixture
def report(cli, tmp_path):
    def run(content, name="log"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status, out, error = cli("report", "--json", tmp_path / name)
        assert (status, error) == (0, "")
        return json.loads(out)

    return run


def who_used_what(summary):
    topics = {key: {each["name"]: each["users"] for each in summary[key]} for key in EXPECTED if key != "jobs"}
    return {"jobs": summary["jobs"], **topics}


def ended(fields="", wait=0, cores=1, user="ann", job="1.pbs"):
    times = f"qtime=1000 etime={1000 + wait} start={1000 + wait}"
    return (
        f"01/02/2026 03:04:05;E;{job};user={user} {times} Resource_List.ncpus={cores} {fields} end=9999 run_count=1\n"
    )


def filtered(text, **more):
    return ended(f'Resource_List.nf_request="v=1&filter={text}"', **more)


def test_the_log_of_a_server(site, report):
    site.write("job.sh", "#!/bin/sh\nsleep 1\n")
    for user, options in JOBS:
        job = site.qsub(options, user)
        site.server.sleep(2)
        site.until(lambda: [each["id"] for each in site.server.status(JOB)], [])
    paths = sorted((site.server.home / "server_priv" / "accounting").glob("2*"))
    first = int(job.partition(".")[0]) - len(JOBS) + 1
    lines = [line for path in paths for line in path.read_text().splitlines(keepends=True)]
    start = next(number for number, line in enumerate(lines) if f";Q;{first}." in line)
    summary = report("".join(lines[start:]))
    assert (who_used_what(summary), summary["skipped"]) == (EXPECTED, 0)


def test_the_sample(report):
    assert who_used_what(report(SAMPLE.read_bytes())) == EXPECTED


def test_a_log_that_is_packed_or_has_been_through_an_editor_gives_the_same(report):
    text = SAMPLE.read_text()
    edited = "\ufeff\n" + text.replace("\n", " \r\n\r\n").rstrip()
    assert report(text) == report(edited) == report(gzip.compress(text.encode()), "log.gz")


def test_a_file_that_is_named_twice_counts_once(cli):
    assert cli("report", SAMPLE, SAMPLE) == cli("report", SAMPLE)


def test_a_log_beside_its_copies_counts_once(cli, tmp_path):
    log = SAMPLE.read_bytes()
    beginning = b"".join(log.splitlines(keepends=True)[:9])
    copies = {"1.gz": gzip.compress(beginning), "2": log, "2.xz": lzma.compress(log), "2.bz2": bz2.compress(log)}
    for name, content in copies.items():
        (tmp_path / name).write_bytes(content)
    assert cli("report", "--json", tmp_path) == cli("report", "--json", SAMPLE)
    assert cli("report", tmp_path / "2.xz") == cli("report", tmp_path / "2.bz2") == cli("report", SAMPLE)


def test_a_day_counts_once_beside_a_file_of_several_days(cli, tmp_path):
    (tmp_path / "all").write_text(ended() + SAMPLE.read_text())
    assert cli("report", SAMPLE, tmp_path / "all")[1].startswith("11 jobs ended")


def test_the_wait_for_another_job_is_left_out(cli, report, tmp_path):
    """The server wrote this log for a job, three that depend on it, and one that `exclude` has altered.

    One of the three is an array, and one got its dependency by qalter.
    """
    lines = (DATA / "accounting-dependencies.txt").read_text().splitlines(keepends=True)
    summary = report("".join(lines))
    assert sum(summary["jobs"].values()) == 6
    assert [(each["cores"], each["using"]["jobs"], each["plain"]["jobs"]) for each in summary["waits"]] == [
        ([1, 3], 0, 1),
        ([16, 63], 1, 0),
    ]
    assert [each["name"] for each in summary["excluded_hosts"]] == ["bro1", "bro2", "san1"]
    (tmp_path / "queued").write_text("".join(lines[:9]))
    (tmp_path / "ended").write_text("".join(lines[9:]))
    assert json.loads(cli("report", "--json", tmp_path / "ended", tmp_path / "queued")[1]) == summary


def test_the_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAMPLE.read_bytes())))
    assert cli("report", "-") == cli("report", SAMPLE)


def test_a_job_of_unknown_size_has_a_row_of_its_own(cli, report, tmp_path):
    summary = report(ended(wait=9).replace("Resource_List.ncpus=1", ""))
    assert (summary["waits"], summary["waits_of_unknown_size"]["plain"]) == ([], {"jobs": 1, "median": 9, "p95": 9})
    assert "\n  unknown  " in cli("report", tmp_path / "log")[1]


@pytest.mark.parametrize("field", ["qtime=", "start=", "ncpus=", "end="])
def test_a_huge_number_is_a_damaged_line(report, field):
    summary = report(ended() + ended().replace(field, field + "9" * 400))
    assert (summary["records"], summary["skipped"]) == (1, 1)


def test_requests_that_differ_only_in_their_numbers_stay_apart(report):
    texts = ["{a1==007 or b==1.50} and c=='x%2C2'", "{a2==7 or b==10.5} and c=='x%2C33'"]
    names = [each["name"] for each in report("".join(map(filtered, texts)))["filters"]]
    assert names == [text.replace("%2C", ",") for text in texts]


def test_counts_that_do_not_stay_in_memory_are_added_up(report, monkeypatch):
    monkeypatch.setattr("pbs_hooks.deploy.tally._MOST_IN_MEMORY", 1)
    assert who_used_what(report(SAMPLE.read_bytes())) == EXPECTED


def test_cut_and_foreign_lines_are_counted_and_skipped(cli, report, tmp_path):
    whole = filtered("host!=n1")
    cut = [whole[:length] + "\n" for length in (10, 50, whole.index("host!=") + 7, whole.index("end=") + 4)]
    lines = [whole, "==> 20260102 <==\n", *cut, whole[:70] + whole, ended().replace("qtime=1000", "qtime=soon")]
    summary = report("".join(lines).encode() + b"caf\xe9\0\n")
    assert (summary["records"], summary["skipped"], summary["jobs"]["using"]) == (1, 8, 1)
    assert (
        f"Skipped as cut or foreign: 8 lines. The first is line 2 of {tmp_path}/log.\n"
        in cli("report", tmp_path / "log")[1]
    )


def test_a_damaged_request_is_counted_and_left_out(report):
    summary = report(ended("Resource_List.nf_request=v=9") + filtered("a==") + ended())
    assert summary["jobs"] == {"using": 0, "plain": 1, "unreadable": 2}


def test_a_file_that_is_no_log_is_refused(cli, tmp_path):
    (tmp_path / "wide").write_text(SAMPLE.read_text(), encoding="utf-16")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(SAMPLE.read_bytes())[:200])
    assert cli("report", tmp_path / "wide")[2].startswith("nodefilter: no line is an accounting record.")
    assert f"Leave out {tmp_path}/wide. " in cli("report", SAMPLE, tmp_path / "wide")[2]
    assert cli("report", tmp_path / "cut.gz")[2].startswith(f"nodefilter: cannot read {tmp_path}/cut.gz: Compressed")


def test_waits_are_beside_those_of_plain_jobs_of_like_size(report):
    lines = [filtered("bigmem", wait=wait, cores=16) for wait in range(100)]
    lines += [ended(wait=7, cores=63), ended(wait=5, cores=64)]
    none = {"jobs": 0, "median": None, "p95": None}
    assert report("".join(lines))["waits"] == [
        {
            "cores": [16, 63],
            "using": {"jobs": 100, "median": 49, "p95": 95},
            "plain": {"jobs": 1, "median": 7, "p95": 7},
        },
        {"cores": [64, 255], "using": none, "plain": {"jobs": 1, "median": 5, "p95": 5}},
    ]


@pytest.mark.parametrize(
    "text, hosts",
    [
        ("host!=N1.example.org", ["n1"]),
        ("not {host==n1 or host==n2}", ["n1", "n2"]),
        ("host not in [n1%2Cn2] and model!=san", ["n1", "n2"]),
        ("node.host!=n[1-2]|m1", ["m1", "n1", "n2"]),
        ("host!=10.0.0.5", ["10.0.0.5"]),
        ("host!=n1..n3", ["n1", "n2", "n3"]),
        ("vnode!=gpu1[0]", ["gpu1[0]"]),
        ("host==n1 and not host!=n2", []),
        ("host!=n* and host!=m[001-200]", []),
    ],
)
def test_what_counts_as_an_excluded_host(report, text, hosts):
    assert [each["name"] for each in report(filtered(text))["excluded_hosts"]] == hosts


def test_a_host_that_several_users_exclude_comes_before_one_users_array(report):
    log = filtered("host!=n1") * 50 + filtered("host!=n2") + filtered("host!=n2", user="bob")
    assert [(each["name"], each["jobs"]) for each in report(log)["excluded_hosts"]] == [("n2", 2), ("n1", 50)]
