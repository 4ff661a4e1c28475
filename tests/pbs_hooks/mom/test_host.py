"""What a job gets of a host, on copies of the files of the kernel, the MoM and the cgroups hook."""

import os
import struct

import pytest

from pbs_hooks.mom.allocation import Chunk
from pbs_hooks.mom.hook.claiming import LocalJob, claim
from pbs_hooks.mom.hook.core_record import CoreRecord
from pbs_hooks.mom.host import cgroups
from pbs_hooks.mom.host.topology import TOPOLOGY_FILE, read_topology, topology_here
from placement.vnodes.folding import written_list
from tests.topologies import xml


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def test_the_kernels_files_give_cores_numa_nodes_and_gpus(tmp_path):
    files = {"sys/devices/system/cpu/online": "0-7"}
    for n in range(8):
        own = f"sys/devices/system/cpu/cpu{n}/topology"
        socket = ",".join(map(str, range(n % 2, 8, 2)))
        files.update({f"sys/devices/system/node/node{n % 2}/cpulist": socket, f"{own}/core_siblings_list": socket})
        files.update({f"{own}/physical_package_id": str(n % 2), f"{own}/thread_siblings_list": f"{n % 4},{n % 4 + 4}"})
    kinds = ["030000 1a03", "030200 10de", "030200 10de", "038000 1002", "020000 10de"]
    for bus, (pci_class, vendor) in enumerate(map(str.split, kinds)):
        own = {"class": f"0x{pci_class}", "vendor": f"0x{vendor}", "device": "0x20b0", "local_cpulist": "1,3,5,7"}
        files.update({f"sys/bus/pci/devices/0000:0{bus}:00.0/{name}": text for name, text in own.items()})
    files["proc/driver/nvidia/gpus/0000:01:00.0/information"] = "Model: \t A\nGPU UUID: \t GPU-aa"
    files["proc/driver/nvidia/gpus/0000:02:00.0/information"] = "GPU UUID: \t GPU-????"
    files["sys/bus/pci/devices/0000:03:00.0/unique_id"] = "e850"
    write(tmp_path, files)
    found = read_topology(str(tmp_path))
    assert [(cpu.node, cpu.number) for cpu in found.cpus] == list(zip([0] * 4 + [1] * 4, [0, 4, 2, 6, 1, 5, 3, 7]))
    assert [(gpu.name, gpu.near) for gpu in found.gpus] == [
        (name, {1, 3, 5, 7}) for name in ("GPU-aa", "1", "GPU-e850")
    ]


def test_a_list_of_processors_may_end_in_a_nul(tmp_path):
    write(tmp_path, {"sys/devices/system/cpu/online": "0-1\n\0", "sys/devices/system/node/node3/cpulist": "0-1\n\0"})
    assert [(cpu.node, cpu.number) for cpu in read_topology(str(tmp_path)).cpus] == [(3, 0), (3, 1)]


def cards(vendor, *buses):
    own = {"class": "0x038000" if vendor == "1002" else "0x030200", "vendor": f"0x{vendor}", "unique_id": "e850"}
    files = {f"sys/bus/pci/devices/0000:{bus}:00.0/{name}": text for bus in buses for name, text in own.items()}
    return {"sys/devices/system/cpu/online": "0", **files}


def test_each_mig_instance_is_a_gpu(tmp_path):
    files = cards("10de", "01", "02")
    for minor, bus in enumerate(("02", "01")):
        files[f"proc/driver/nvidia/gpus/0000:{bus}:00.0/information"] = f"GPU UUID: GPU-{bus}\nDevice Minor: {minor}"
    files.update({f"proc/driver/nvidia/capabilities/gpu0/mig/gi{gi}/ci0/access": "" for gi in (1, 2)})
    write(tmp_path, files)
    assert [gpu.name for gpu in read_topology(str(tmp_path)).gpus] == ["GPU-01", "MIG-GPU-02/1/0", "MIG-GPU-02/2/0"]


def test_each_partition_of_an_amd_card_is_a_gpu(tmp_path):
    nodes = [(0, 0), (152, 0x1B00), (152, 0x1B01), (152, 0x0500), (152, 0x0501)]
    properties = {
        f"sys/class/kfd/kfd/topology/nodes/{number}/properties": f"simd_count {units}\nlocation_id {location}\ndomain 0"
        for number, (units, location) in enumerate(nodes)
    }
    write(tmp_path, {**cards("1002", "05", "1b"), **properties})
    assert [(gpu.address[5:7], gpu.name) for gpu in read_topology(str(tmp_path)).gpus] == [
        ("05", "2"),
        ("05", "3"),
        ("1b", "0"),
        ("1b", "1"),
    ]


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
    write(tmp_path, {path: "2-3,8"})
    assert [cgroups.cpuset_of(each, str(tmp_path)) for each in (job, "71.pbs")] == [{2, 3, 8}, set()]


class Mom:
    """Of two sockets, each with a GPU and four cores of two threads. The server says that it has so many `ncpus`."""

    def __init__(self, home):
        self.home = home
        self.logged = []
        write(home, {f"mom_priv/{TOPOLOGY_FILE}": xml(sockets=2, threads=2, gpus=(1, 0))})
        self.has_ncpus(8)

    def has_ncpus(self, *numbers):
        """For each of its vnodes."""
        lines = "".join(f"echo n; echo '     resources_available.ncpus = {number}'\n" for number in numbers)
        write(self.home, {"bin/pbsnodes": f"#!/bin/sh\n{lines}exit 1"})
        (self.home / "bin" / "pbsnodes").chmod(0o755)

    def start(self, job, ncpus, ngpus=0, place="free", vnode="n"):
        """The job's processors, and the names of its GPUs."""
        write(self.home, {f"mom_priv/jobs/{job}.JB": ""})
        chunks = [Chunk("n", (vnode,), ncpus, 1, ncpus, ngpus=ngpus)]
        claimed = claim(LocalJob(job, place, chunks), str(self.home / "mom_priv" / "nodefilter"), str(self.home))
        self.logged += filter(None, [claimed.shortage])
        found = claimed.hardware.host_map
        return " ".join([written_list(found.cpus), *(gpu.name for gpu in found.gpus)])


@pytest.fixture
def mom(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    return Mom(tmp_path)


def test_jobs_get_cores_and_gpus_of_their_own_and_give_them_back(mom):
    assert [mom.start("a", 2, 1), mom.start("b", 1, 1), mom.start("c", 3)] == ["0-1,8-9 1", "4,12 0", "5-7,13-15"]
    (mom.home / "mom_priv" / "jobs" / "a.JB").unlink()
    assert (mom.start("d", 4, 1), mom.logged) == ("0-3,8-11 1", [])


def test_where_ncpus_counts_threads_jobs_share_no_core_until_they_must(mom):
    mom.has_ncpus(16)
    jobs = [mom.start(job, ncpus) for job, ncpus in zip("abcde", (8, 1, 4, 1, 2))]
    assert (jobs, mom.logged) == (["0-3,8-11", "4", "5-6,13-14", "7", "12,15"], [])


@pytest.mark.parametrize(
    "ncpus, wanted",
    [([2] * 8, "2-3,18-19"), ([4] * 8, "2,18"), ([8] * 2, "8-9,24-25")],
    ids=["cores of NUMA nodes", "threads of NUMA nodes", "cores of sockets"],
)
def test_a_chunk_lies_on_its_own_vnode_however_the_host_is_divided(mom, monkeypatch, ncpus, wanted):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(32)))
    write(mom.home, {f"mom_priv/{TOPOLOGY_FILE}": xml(sockets=2, nodes=4, cores=2, threads=2)})
    mom.has_ncpus(*ncpus)
    assert mom.start("a", 2, vnode="n[1]") == wanted


def test_a_job_that_resumes_gets_whole_idle_cores_in_place_of_those_that_were_taken(mom):
    assert [mom.start("a", 2), mom.start("b", 2), mom.start("c", 4)] == ["0-1,8-9", "2-3,10-11", "4-7,12-15"]
    (mom.home / "mom_priv" / "jobs" / "a.JB").write_bytes(struct.pack("ii", 2200, 0x201))
    assert mom.start("d", 1) == "0,8"
    for job in "bc":
        (mom.home / "mom_priv" / "jobs" / f"{job}.JB").unlink()
    with CoreRecord(str(mom.home / "mom_priv" / "nodefilter")) as record:
        assert record.moves_to_idle_cpus("a", topology_here(str(mom.home / "mom_priv"))) == {0: 2, 8: 10}


def test_a_job_that_has_the_host_alone_gets_whole_cores(mom):
    mom.has_ncpus(16)
    assert mom.start("a", 8, place="scatter:excl") == "0-15"


def test_the_server_is_asked_once_and_its_silence_costs_no_job_its_cores(mom):
    assert mom.start("a", 1) == "0,8"
    mom.has_ncpus("")
    assert mom.start("b", 1) == "1,9"
    os.utime(str(mom.home / "mom_priv" / "nodefilter" / "vnodes"), (0, 0))
    assert mom.start("c", 1) == "2,10"


def test_a_suspended_jobs_share_is_used_before_a_running_ones(mom):
    _, at_rest = mom.start("a", 4, 1), mom.start("b", 4, 1)
    (mom.home / "mom_priv" / "jobs" / "b.JB").write_bytes(struct.pack("ii", 2200, 0x201))
    assert (mom.start("c", 4, 1), mom.logged) == (at_rest, [])
    mom.start("d", 1)
    assert mom.logged == ["PBS gave the job 1 cores here, and only 0 of the host's 16 are free. It runs anyway."]


def test_cores_that_the_mom_keeps_off_stay_the_systems(mom, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)) - {0, 8})
    assert mom.start("a", 7) == "1-7,9-15"


@pytest.mark.parametrize("name", ["0", "MIG-7"])
def test_what_the_cgroups_hook_has_given_is_all_that_a_job_has(mom, monkeypatch, name):
    monkeypatch.setattr(cgroups, "cpuset_of", lambda _: {6, 7, 14, 15})
    write(mom.home, {"aux/a.env": f"CUDA_VISIBLE_DEVICES={name}\nCUDA_DEVICE_ORDER=PCI_BUS_ID"})
    assert mom.start("a", 4, 1) == f"6-7,14-15 {name}"


def test_simultaneous_starts_get_disjoint_cores(mom):
    children = []
    for job in range(8):
        children.append(os.fork())
        if not children[-1]:
            try:
                (mom.home / f"got{job}").write_text(mom.start(str(job), 1))
            finally:
                os._exit(0)
    for child in children:
        os.waitpid(child, 0)
    assert len({(mom.home / f"got{job}").read_text() for job in range(8)}) == 8
