"""What the policies decide, on hosts and clusters that a test machine is not."""

import os

import pytest

from nodefilter.values import read_size
from pbs_hooks.mom.allocation import Chunk
from pbs_hooks.mom.hook.chunks import chunks_of, own_layout, parts_of, this_host
from pbs_hooks.mom.hook.job_folder import ForeignFolder, link_to, tmpdir_of, write_files
from pbs_hooks.mom.hook.report import report
from pbs_hooks.mom.hook.variables import open_mpi_agents, ours_among, with_record
from pbs_hooks.mom.launch_files import machinefile, rankfile
from placement.capacity.user_cap import CapRules, PresentCap, Use, next_cap
from placement.request.layout import LAYOUT_KEYS
from tests.topologies import allocation_of, topology

EXEC_HOST2 = "a.site:15002/0*4+a.site:15002/1*0+b.site:15002/0*4+b.site:15002/1*4"
CHUNKS = chunks_of(
    "1:ncpus=4:mpiprocs=1:ompthreads=4:mem=64gb+2:ncpus=4:mpiprocs=2:ompthreads=2",
    EXEC_HOST2,
    "(a[0]:ncpus=3+a[1]:ncpus=1)+(a[2])+(b:ncpus=4)+(b:ncpus=4)",
    lambda size: read_size(size) // 1024,
)


def test_each_host_has_its_own_chunks():
    first, *others = CHUNKS
    assert first == Chunk("a.site", ("a[0]", "a[1]"), 4, 1, 4, 64 << 20)
    assert others == [Chunk("b.site", ("b",), 4, 2, 2, index_on_host=index) for index in (0, 1)]
    assert [this_host(CHUNKS, name) for name in ("a[1]", "b")] == ["a.site", "b.site"]


def test_a_mom_of_another_name_is_found_by_its_address():
    elsewhere, here = (Chunk(host, ("n1",), 1, 1, 1) for host in ("192.0.2.1", "localhost"))
    assert this_host([elsewhere, here], "another-name") == "localhost"
    with pytest.raises(LookupError):
        this_host([elsewhere], "n2")


def test_a_part_follows_its_chunk_whatever_a_filter_hides_and_however_it_was_split():
    request = "v=1&select=1:nfilter=%22a+1:part=x%22:PART=%27Ice%27+ranks=5:part=sea+1:ncpus=1&filter=part=y"
    layouts = own_layout(request, "1:ncpus=1+1:mpiprocs=4+1:mpiprocs=1+1:ncpus=1", LAYOUT_KEYS)
    assert parts_of(layouts, "v=1/since=1/chunk=1/chunk=2/is.ngpus=0/chunk=2/chunk=3") == ["Ice", "sea", "sea", ""]


def test_a_sites_own_resource_is_no_layout_key():
    assert own_layout("v=1&select=1:part=a", "1:part=a", LAYOUT_KEYS) == [{}]


def test_the_rankfile_names_the_jobs_own_cores_by_their_place_in_its_cpuset():
    host = topology(sockets=2, cores=4, threads=2)
    allocation = allocation_of(CHUNKS, host, allowed={4, 5, 6, 7}, cpuset={2, 3, 4, 5, 6, 7})
    assert rankfile(allocation).splitlines() == [
        "rank 0=a.site slot=2,3,4,5",
        *(f"rank {n + 1}=b.site slot={2 * n},{2 * n + 1}" for n in range(4)),
    ]
    by_threads = allocation._replace(hardware=allocation.hardware._replace(ncpus_per_core=2))
    assert rankfile(by_threads).endswith("rank 4=b.site slot=3\n")


def test_the_machinefile_binds_on_another_host_only_if_the_job_has_all_of_it():
    shared = allocation_of(CHUNKS, topology(sockets=2, cores=4), allowed={4, 5, 6, 7})
    alone = shared._replace(hardware=shared.hardware._replace(has_host_alone=True))
    assert machinefile(alone) == "a.site:1 binding=user:4+5+6+7\nb.site:4 binding=core:2\n"
    assert machinefile(shared).endswith("b.site:4 binding=none\n")
    unlike = [*CHUNKS, Chunk("b.site", ("b",), 1, 1, 1)]
    assert machinefile(alone._replace(chunks=unlike)).endswith("b.site:5 binding=none\n")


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
        write_files(str(tmp_path / "pbs.7"), "root", {"rankfile": b"new"})
    assert not os.listdir(str(tmp_path / "other"))


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("maker, folder", [(12345, ""), (0, ".nodefilter")])
def test_a_folder_of_someone_elses_is_not_given_to_the_job(tmp_path, maker, folder):
    (tmp_path / ".nodefilter" / "secret").mkdir(parents=True)
    os.chown(str(tmp_path / folder), maker, -1)
    with pytest.raises(ForeignFolder):
        write_files(str(tmp_path), "nobody", {"rankfile": b"new"})
    assert (tmp_path / folder).stat().st_uid == maker


def test_a_link_in_the_place_of_a_file_is_replaced(tmp_path):
    (tmp_path / "other").write_text("old")
    (tmp_path / ".nodefilter").mkdir()
    (tmp_path / ".nodefilter/rankfile").symlink_to(tmp_path / "other")
    write_files(str(tmp_path), "root", {"rankfile": b"new"})
    assert [(tmp_path / name).read_text() for name in ("other", ".nodefilter/rankfile")] == ["old", "new"]


def test_a_job_has_a_plain_link_until_it_has_gone(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    for job in ("7[1].pbs-01", "7[2].pbs-01"):
        path = link_to(f"{tmp_path}/pbs.{job}/.nodefilter", job)
    assert path == f"{tmp_path}/nodefilter/7_2_.pbs_01"
    assert os.listdir(os.path.dirname(path)) == ["7_2_.pbs_01"]


def test_variables_from_another_job_are_ours_unless_its_script_has_changed_them():
    gpus = {"CUDA_VISIBLE_DEVICES": "0,1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    record = {"NF_HOST_GPUS": "CUDA_VISIBLE_DEVICES=0,1 CUDA_DEVICE_ORDER=PCI_BUS_ID"}
    ours = with_record({"NF_RANKS": "2", **open_mpi_agents("/run/nodefilter/7/bind", {}), **gpus, **record})
    changed = {"CUDA_VISIBLE_DEVICES": "1", "OMPI_MCA_orte_fork_agent": "valgrind"}
    inherited = {**ours, **changed, "NF_MINE": "1", "NF_RANK": "0"}
    assert set(ours_among(inherited)) == {*ours, "NF_RANK"} - set(changed)
    assert ours_among({"NF_RANK": "0"}) == []


def test_a_report_has_a_hint_for_each_figure_that_is_far_off_and_keeps_a_filter_as_text():
    asked = {"nf_request": "v=1&filter=a==%1b[2J%0ab", "walltime": "01:00:00"}
    assert report("7.pbs", CHUNKS, asked, {"cput": "00:29:30", "mem": "2097152kb", "walltime": "00:59:00"}) == (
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
    assert "hint" not in report("7.pbs", CHUNKS, asked, {"cput": "03:00:00", "mem": "40gb", "walltime": "00:50:00"})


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
