"""The example hook in hook_configs/ that fills resources from a host's hardware."""

import shutil
import subprocess

import pytest

from pbs_hooks.testkit import JOB, MGR_CMD_SET, NODE, ROOT_USER, UNSET, Job
from tests.conftest import ROOT

AVAILABLE = "resources_available."
LSCPU = """cat <<END
Architecture:            x86_64
Vendor ID:               GenuineIntel
  Model name:            Intel(R) Xeon(R) CPU E5-2680 v4 @ 2.40GHz
    BIOS Model name:     Other
END"""
LLDPCTL = """cat <<END
lldp.eth0.via=LLDP
lldp.eth0.chassis.name=sw07.example.org
lldp.eth1.chassis.name=management
END"""
TWO_GPUS = "echo NVIDIA A100-SXM4-80GB; echo NVIDIA A100-SXM4-80GB"


@pytest.fixture
def server(pbs_server):
    """A server with the hook, installed by its own qmgr script."""
    # A MoM would go on reporting what the hook has told it in an earlier test.
    pbs_server.restart_mom()
    for path in (ROOT / "hook_configs" / "hardware").glob("*.*"):
        shutil.copy(str(path), str(pbs_server.workdir))
    for line in (pbs_server.workdir / "install.qmgr").read_text().splitlines():
        if not line.startswith("#"):
            done = pbs_server.shell(f"qmgr -c '{line}'", ROOT_USER)
            assert done.returncode == 0, done.stderr
    return pbs_server


def boot(server, lscpu=LSCPU, lldpctl=LLDPCTL):
    """Start the MoM on a host with two GPUs, whose commands are these scripts."""
    for name, script in {"lscpu": lscpu, "lldpctl": lldpctl, "nvidia-smi": TWO_GPUS}.items():
        server.fake_command(name, script)
    server.restart_mom()


def expect(server, vnode, **resources):
    return server.expect(NODE, {AVAILABLE + name: value for name, value in resources.items()}, vnode)


def test_a_filter_finds_what_the_hook_has_set(server):
    boot(server)
    found = expect(server, server.hostname, model="bro", gpu_model="a100-80g", ngpus=2, switch="sw07")
    version = subprocess.check_output(["sh", "-c", '. /etc/os-release; printf %s "$VERSION_ID"'])
    assert found.get(AVAILABLE + "os_version", "") == version.decode()
    server.add_sched_resource("ngpus")
    server.install_nodefilter()
    select = "1:ngpus=1:node_filter=model==bro.and.gpu_model!=v100.and.switch==sw07"
    server.expect(JOB, {"job_state": "R"}, server.submit(Job(attrs={"Resource_List.select": select})))


def test_each_vnode_of_a_host_is_described_and_keeps_its_own_gpus(server):
    sockets = server.create_vnodes("socket", {AVAILABLE + "ncpus": 1, AVAILABLE + "ngpus": 1}, 2, vnodes_per_host=2)
    boot(server)
    for vnode in sockets:
        expect(server, vnode, model="bro", gpu_model="a100-80g", ngpus=1)
    expect(server, server.hostname, model="bro", ngpus=(UNSET, None))


def test_what_the_hook_cannot_find_out_is_left_as_it_is(server):
    server.manager(MGR_CMD_SET, NODE, {AVAILABLE + "switch": "ib3"}, server.hostname)
    boot(server, lscpu="echo 'Model name: Intel(R) Xeon(R) CPU E5-26709'", lldpctl="exit 1")
    expect(server, server.hostname, gpu_model="a100-80g", switch="ib3", model=(UNSET, None))
    server.log_match("hardware: the hook's config has no name for Intel(R) Xeon(R) CPU E5-26709")
