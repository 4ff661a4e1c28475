"""What the policies decide, on hosts and clusters that a test machine is not."""

import os
import struct

import pytest

from pbs_hooks.mom.environment import earlier_ones, thread_counts
from pbs_hooks.mom.job_folder import ForeignFolder, plain_path, tmpdir_of, write_files
from pbs_hooks.mom.launch_files import machinefile, rankfile, ranks_of
from pbs_hooks.mom.ledger import Ledger
from pbs_hooks.mom.report import report
from pbs_hooks.mom.shares import Share, shares_of, this_host
from pbs_hooks.mom.topology import cpuset_of, own_cores, read_topology
from placement.capacity.user_cap import CapRules, PresentCap, Use, next_cap


@pytest.fixture
def cpus(tmp_path):
    """Two sockets of four cores, numbered alternately, with second threads from 8."""
    files = {"cpu/online": "0-15"}
    for n in range(16):
        files[f"node/node{n % 2}/cpulist"] = files[f"cpu/cpu{n}/topology/core_siblings_list"] = ",".join(
            map(str, range(n % 2, 16, 2))
        )
        files[f"cpu/cpu{n}/topology/thread_siblings_list"] = f"{n % 8},{n % 8 + 8}"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    return read_topology(str(tmp_path))


@pytest.fixture
def grant(tmp_path, cpus):
    (tmp_path / "jobs").mkdir()

    def run(job, wanted):
        (tmp_path / "jobs" / f"{job}.JB").touch()
        with Ledger(str(tmp_path / "nodefilter")) as ledger:
            return ledger.grant(job, wanted, cpus)

    return run


def test_jobs_get_whole_cores_in_one_numa_node_while_there_are_any(grant):
    granted = [grant(job, wanted)[0] for job, wanted in zip("abcde", (1, 4, 2, 1, 4))]
    assert granted == [[0], [1, 3, 5, 7], [2, 4], [6], [8, 10, 12, 14]]
    assert grant("b", 4) == ([1, 3, 5, 7], None)
    assert grant("f", 5)[1] == "PBS gave the job 5 cores here, and only 4 of the host's 16 are free. It runs anyway."


def test_a_job_too_large_for_a_numa_node_spans_as_few_as_it_can(grant):
    assert grant("a", 6)[0] == [0, 1, 2, 3, 4, 6]


def test_the_cores_of_a_suspended_job_are_used_before_anyone_shares(grant, tmp_path):
    grant("a", 8)
    at_rest, _ = grant("b", 8)
    (tmp_path / "jobs" / "b.JB").write_bytes(struct.pack("ii", 2200, 0x201))
    assert grant("c", 8) == (at_rest, None)


def test_simultaneous_starts_get_disjoint_cores(grant):
    children = []
    for job in range(16):
        children.append(os.fork())
        if not children[-1]:
            try:
                grant(str(job), 1)
            finally:
                os._exit(0)
    for child in children:
        os.waitpid(child, 0)
    assert sorted(grant(str(job), 1)[0][0] for job in range(16)) == list(range(16))


EXEC_HOST2 = "a.site:15002/0*4+a.site:15002/1*0+b.site:15002/0*4+b.site:15002/1*4"
SHARES = shares_of(
    "1:ncpus=4:mpiprocs=1:ompthreads=4:mem=64gb+2:ncpus=4:mpiprocs=2:ompthreads=2",
    EXEC_HOST2,
    "(a[0]:ncpus=3+a[1]:ncpus=1)+(a[2])+(b:ncpus=4)+(b:ncpus=4)",
)


def test_each_host_has_its_own_share():
    assert [Share("a.site", ("a[0]", "a[1]"), 4, 1, 4, "64gb"), *[Share("b.site", ("b",), 4, 2, 2, "0")] * 2] == SHARES
    assert [this_host(SHARES, name) for name in ("a[1]", "b")] == ["a.site", "b.site"]


def test_a_mom_of_another_name_is_found_by_its_address():
    elsewhere, here = (Share(host, ("n1",), 1, 1, 1, "0") for host in ("192.0.2.1", "localhost"))
    assert this_host([elsewhere, here], "another-name") == "localhost"
    with pytest.raises(LookupError):
        this_host([elsewhere], "n2")


def test_the_rankfile_names_the_jobs_own_cores_by_their_place_in_its_cpuset(cpus):
    assert [core.slot for core in own_cores(cpus, {1, 3, 5, 9, 11}, {3, 5, 11})] == [1, 2]
    assert rankfile(ranks_of(SHARES, "a.site", own_cores(cpus, set(range(16)), {1, 3, 5, 7}))).splitlines() == [
        "rank 0=a.site slot=4,5,6,7",
        *(f"rank {n + 1}=b.site slot={2 * n},{2 * n + 1}" for n in range(4)),
    ]


def test_the_machinefile_binds_each_host_in_its_own_way(cpus):
    cores = own_cores(cpus, set(range(16)), {1, 3, 5, 7})
    ranks = ranks_of(SHARES, "a.site", cores)
    assert machinefile(ranks) == "a.site:1 binding=user:1+3+5+7\nb.site:4 binding=core:2\n"
    unlike = [*SHARES, Share("b.site", ("b",), 1, 1, 1, "0")]
    assert machinefile(ranks_of(unlike, "a.site", cores)).endswith("b.site:5 binding=none\n")


@pytest.mark.parametrize(
    "job, path",
    [
        ("7[1].pbs", "cpuset/pbs_jobs.service/jobid/7[1].pbs/cpuset.cpus"),
        ("7.pbs", "cpuset/pbs_jobs.service/jobid/7.pbs/cpus"),
        ("7.pbs", "pbs_jobs.service/jobid/7.pbs/cpuset.cpus"),
        ("7.pbs", "pbs_jobs.service/jobs/7.1/cpuset.cpus"),
        ("7[3].pbs", "pbs_jobs.service/jobs/7.3/cpuset.cpus"),
    ],
)
def test_the_cpuset_of_a_job_is_found(tmp_path, job, path):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text("2-3,8\n")
    assert (cpuset_of(job, str(tmp_path)), cpuset_of("71.pbs", str(tmp_path))) == ({2, 3, 8}, set())


def test_tmpdir_follows_the_moms_config(tmp_path):
    assert tmpdir_of("7.pbs", str(tmp_path), "/var/tmp") == "/var/tmp/pbs.7.pbs"
    (tmp_path / "config").write_text('# $tmpdir /old\n$tmpdir  "/scratch/"\r\n')
    assert tmpdir_of("7.pbs", str(tmp_path), "/var/tmp") == "/scratch/pbs.7.pbs"


@pytest.mark.parametrize("link", ["pbs.7", "pbs.7/.nodefilter"])
def test_no_link_in_the_place_of_a_folder_is_followed(tmp_path, link):
    (tmp_path / "other").mkdir()
    (tmp_path / link).parent.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(tmp_path / "other")
    with pytest.raises(ForeignFolder):
        write_files(str(tmp_path / "pbs.7"), "root", {"rankfile": "new"})
    assert not os.listdir(str(tmp_path / "other"))


def test_a_link_in_the_place_of_a_file_is_replaced(tmp_path):
    (tmp_path / "other").write_text("old")
    (tmp_path / ".nodefilter").mkdir()
    (tmp_path / ".nodefilter/rankfile").symlink_to(tmp_path / "other")
    write_files(str(tmp_path), "root", {"rankfile": "new"})
    assert [(tmp_path / name).read_text() for name in ("other", ".nodefilter/rankfile")] == ["old", "new"]


def test_an_awkward_path_gets_a_link_until_its_job_has_gone(tmp_path):
    for job in ("7[1].pbs-01", "7[2].pbs-01"):
        path = plain_path(f"{tmp_path}/pbs.{job}/.nodefilter", job, str(tmp_path))
    assert path == f"{tmp_path}/nodefilter_links/7_2_.pbs_01"
    assert os.listdir(os.path.dirname(path)) == ["7_2_.pbs_01"]


def test_variables_from_another_job_are_ours_unless_its_script_has_changed_them():
    ours = thread_counts(4, {"OMP_NUM_THREADS": "8", "NCPUS": "8"})
    assert set(ours.values()) == {"4"}
    inherited = {**ours, "NF_VARIABLES": ":".join(ours), "MKL_NUM_THREADS": "1"}
    assert earlier_ones(inherited) == ["NF_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS"]


def test_a_report_has_a_hint_for_each_figure_that_is_far_off_and_keeps_a_filter_as_text():
    asked = {"nf_request": "v=1&filter=a==%1b[2J%0ab", "walltime": "01:00:00"}
    assert report("7.pbs", SHARES, asked, {"cput": "00:29:30", "mem": "2097152kb", "walltime": "00:59:00"}) == (
        "\nUsage of job 7.pbs\n"
        "  filter  a==?[2J b\n"
        "  nodes   a[0] a[1] b\n"
        "  cores   4 asked, 0.5 used on average (cput 00:29:30)\n"
        "  memory  64gb asked, 2gb used\n"
        "  time    01:00:00 asked, 00:59:00 used\n"
        "  note    Cores and memory are those on a.site. For all hosts: qstat -xf 7.pbs\n"
        "  hint    Most cores were idle. Ask for fewer, or check that the program runs in parallel.\n"
        "  hint    Most of the memory was unused. With less, the job may start sooner.\n"
        "  hint    The job used nearly all of its time. Ask for a longer walltime.\n"
    )
    assert "hint" not in report("7.pbs", SHARES, asked, {"cput": "03:00:00", "mem": "40gb", "walltime": "00:50:00"})


HOG = Use("a", 1, 900, 5000)


@pytest.mark.parametrize(
    "others, present, settled, cap",
    [
        ([], None, False, 900),
        ([Use("b", 10, 0, 30)], 900, False, 700),
        ([Use("b", 1, 0, 999)], 900, False, 500),
        ([Use(user, 1, 0, 999) for user in "bcdef"], 900, False, 250),
        # Hysteresis.
        ([Use("b", 10, 0, 32)], 700, True, 700),
        ([], 500, False, 500),
        ([], 880, True, 900),
        # A job that fits the ceiling is never barred, and one that does not counts for nothing.
        ([Use("b", 800, 0, 1)], 500, False, 800),
        ([Use("b", 950, 0, 1)], 900, True, 900),
        # This user has a limit of 200.
        ([Use("named", 1, 0, 999)], 900, False, 800),
    ],
)
def test_the_next_cap(others, present, settled, cap):
    assert next_cap(CapRules(True), 1000, [HOG, *others], {"named": 200}, PresentCap(present, settled)) == cap
