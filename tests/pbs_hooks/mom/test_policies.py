"""What the policies decide, on hosts and clusters that a test machine is not."""

import os

import pytest

from pbs_hooks.mom.environment import thread_counts
from pbs_hooks.mom.launch_files import machinefile, rankfile, ranks_of, write
from pbs_hooks.mom.ledger import Ledger
from pbs_hooks.mom.report import report
from pbs_hooks.mom.shares import Share, attaching_host, launching_host, shares_of
from pbs_hooks.mom.topology import own_cores, read_topology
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

    def run(job, wanted, pid=None):
        (tmp_path / "jobs" / f"{job}.JB").touch()
        with Ledger(str(tmp_path / "nodefilter")) as ledger:
            return ledger.grant(job, pid or os.getpid(), wanted, cpus)

    return run


def test_jobs_get_whole_cores_in_one_numa_node_while_there_are_any(grant):
    granted = [grant(job, wanted)[0] for job, wanted in zip("abcde", (1, 4, 2, 1, 4))]
    assert granted == [[0], [1, 3, 5, 7], [2, 4], [6], [8, 10, 12, 14]]
    assert grant("b", 4) == ([1, 3, 5, 7], None)
    assert grant("f", 5)[1] == "PBS gave the job 5 cores here, and only 4 of the host's 16 are free. It runs anyway."


def test_a_job_too_large_for_a_numa_node_spans_as_few_as_it_can(grant):
    assert grant("a", 6)[0] == [0, 1, 2, 3, 4, 6]


def test_the_cores_of_a_dead_job_are_used_before_anyone_shares(grant):
    grant("a", 8)
    dead, _ = grant("b", 8, pid=2**22 + 1)
    assert grant("c", 8) == (dead, None)


def test_simultaneous_starts_get_disjoint_cores(grant):
    parent, children = os.getpid(), []
    for job in range(16):
        children.append(os.fork())
        if not children[-1]:
            try:
                grant(str(job), 1, parent)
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
    assert [launching_host(EXEC_HOST2, number) for number in "01"] == ["a.site", "b.site"]


def test_an_attached_process_finds_its_mom_by_address():
    elsewhere, here = (Share(host, ("n1",), 1, 1, 1, "0") for host in ("192.0.2.1", "localhost"))
    assert attaching_host([elsewhere, here], "another-name") == "localhost"
    with pytest.raises(LookupError):
        attaching_host([elsewhere], "n1")


def test_the_rankfile_names_the_jobs_own_cores_by_their_place_in_its_cpuset(cpus):
    assert [core.slot for core in own_cores(cpus, {1, 3, 5, 9, 11}, {3, 5, 11})] == [1, 2]
    assert rankfile(ranks_of(SHARES, [], "a.site", own_cores(cpus, set(range(16)), {1, 3, 5, 7}))).splitlines() == [
        "rank 0=a.site slot=4,5,6,7",
        *(f"rank {n + 1}=b.site slot={2 * n},{2 * n + 1}" for n in range(4)),
    ]


def test_the_machinefile_binds_each_host_in_its_own_way_under_its_name_in_the_node_file(cpus):
    cores = own_cores(cpus, set(range(16)), {1, 3, 5, 7})
    ranks = ranks_of(SHARES, ["a-ib", *["b-ib"] * 4], "a.site", cores)
    assert machinefile(ranks) == "a-ib:1 binding=user:1+3+5+7\nb-ib:4 binding=core:2\n"
    unlike = [*SHARES, Share("b.site", ("b",), 1, 1, 1, "0")]
    assert machinefile(ranks_of(unlike, [], "a.site", cores)).endswith("b.site:5 binding=none\n")


def test_the_path_of_a_rankfile_has_no_hyphen_or_bracket_from_the_jobs_id(tmp_path):
    for folder in ("aux", "mom_priv/jobs"):
        (tmp_path / folder).mkdir(parents=True)
    assert write(str(tmp_path), "7[1].pbs-01", "rankfile", "") == f"{tmp_path}/aux/nf_7_1__pbs_01.rankfile"


def test_a_task_gets_its_own_hosts_threads_but_keeps_what_the_script_has_exported():
    first_host = {"NCPUS": "4", **thread_counts([4], {"NCPUS": "4", "OMP_NUM_THREADS": "4"}, {})}
    assert set(thread_counts([2], first_host, {}).values()) == {"2"}
    assert "MKL_NUM_THREADS" not in thread_counts([2], {**first_host, "MKL_NUM_THREADS": "1"}, {})
    assert thread_counts([2], {**first_host, "OMP_NUM_THREADS": "3"}, {})["OMP_NUM_THREADS"] == "3"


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
