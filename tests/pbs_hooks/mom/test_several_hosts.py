"""Jobs across MoMs, with real MPI launchers. One MoM should have a PBS_LEAF_NAME that is not its host's name."""

import os
import re
import subprocess

import pytest

from pbs_hooks.server.commands import Commands
from tests.conftest import ROOT
from tests.pbs_hooks.mom.test_execution_hosts import AFFINITY, CPUS, output, told, two_cores

pytestmark = [pytest.mark.pbs_live, two_cores]

MANUAL = (ROOT / "docs" / "policies.md").read_text()
LINES = {name: line for line, name in re.findall(r"(?m)^(mpi\w+ .*?) +# (.*)$", MANUAL)}
OWN_THREADS = re.search(r"(?m)^env -u .*", MANUAL).group()
# What each says of its version.
LAUNCHERS = {"Open MPI 4": r"Open ?(MPI|RTE)\) 4", "Open MPI 5": r"Open MPI\) 5", "MPICH": "HYDRA"}
# The launchers start their daemons through PBS, whose pbs_tmrsh uses no shell.
AGENT = '#!/bin/sh\nhost=$1; shift; exec {folder}/bin/pbs_tmrsh "$host" /bin/sh -c "$*"\n'
AGENT_KEYS = ("OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent", "HYDRA_LAUNCHER_EXEC")
# Each on another MoM, if there are three.
HOSTS = ("san1", "san2", "san3")


@pytest.fixture
def site(bare):
    if len(bare.server.hostnames) < 3:
        pytest.skip("needs three MoMs")
    return bare.install(environment={}, confinement={"enabled": True})


def select(*chunks):
    return "-l select=" + "+".join(f"1:{chunk}:nfilter=vnode=={host}" for chunk, host in zip(chunks, HOSTS))


def pbs(name):
    return Commands.of_this_host().exec_folder / "bin" / name


def launcher(name):
    for folder in os.get_exec_path():
        for program in ("mpirun", "mpiexec.hydra"):
            path = os.path.join(folder, program)
            if os.path.exists(path) and re.search(
                LAUNCHERS[name], subprocess.check_output([path, "--version"]).decode()
            ):
                return path
    return pytest.skip(f"needs {name} on the PATH")


def mpi_script(site, name, program):
    site.write("agent", AGENT.format(folder=Commands.of_this_host().exec_folder)).chmod(0o755)
    body = f"#!/bin/sh\necho rank $PMI_RANK$OMPI_COMM_WORLD_RANK $(hostname) $({AFFINITY}) $(nproc)\n"
    site.write("program", body).chmod(0o755)
    agents = " ".join(f"{key}={site.server.workdir}/agent" for key in AGENT_KEYS)
    arguments = LINES[name].partition(" ")[2].replace("./program", program)
    return f"HYDRA_LAUNCHER=rsh {agents} timeout 40 {launcher(name)} {arguments} | sort"


def test_each_mom_gives_a_task_its_own_cores_threads_and_ranks(site):
    cores = "$(env -u OMP_NUM_THREADS nproc)"
    task = site.write("task", f"echo $(hostname) {cores} $MKL_NUM_THREADS $NF_HOST_RANKS $NF_RANKS")
    body = f"for n in 0 1 2; do {pbs('pbsdsh')} -n $n -- /bin/sh {task}; done"
    text = output(site, select("ncpus=1", "ncpus=2", "ncpus=2:mpiprocs=2"), body)
    first, second, third = site.server.hostnames
    assert text.splitlines() == [f"{first} 1 1 1 4", f"{second} 2 2 1 4", f"{third} 2 1 2 4"]
    site.server.log_match("the job goes on without it", existence=False)


def test_a_task_is_confined_as_on_its_own_host_whatever_its_launcher_passes_on(site):
    task = site.write("task", "env -u OMP_NUM_THREADS nproc")
    line = f"{pbs('pbs_tmrsh')} $(tail -n 1 $PBS_NODEFILE) PBS_NODENUM=0 /bin/sh {task}"
    assert output(site, select("ncpus=1", "ncpus=2"), line) == "2\n"


@pytest.mark.parametrize("vnode", HOSTS)
def test_each_mom_confines_an_attached_process_and_names_itself_as_the_node_file_does(site, vnode):
    attach = f"taskset -c {CPUS[0]} {pbs('pbs_attach')} -j $PBS_JOBID -s env -u OMP_NUM_THREADS nproc"
    text = output(site, f"-l select=1:ncpus=2:nfilter=vnode=={vnode}", f"cat $PBS_NODEFILE $NF_RANKFILE; {attach}")
    host, rank, cores = text.splitlines()
    assert (rank, cores) == (f"rank 0={host} slot=0,1", "2")


@pytest.mark.parametrize("name", LAUNCHERS)
def test_the_documented_line_binds_chunks_that_differ(site, name):
    text = output(site, select("ncpus=2", "ncpus=2:mpiprocs=2", "ncpus=2"), mpi_script(site, name, OWN_THREADS))
    first, second, third = site.server.hostnames
    both = f"{CPUS[0]}-{CPUS[1]}"
    # On a loaded host Open MPI may warn of a race in starting its remote shell.
    assert [line for line in text.splitlines() if "plm:ssh: Warning" not in line] == [
        f"rank 0 {first} {both} 2",
        f"rank 1 {second} {CPUS[0]} 1",
        f"rank 2 {second} {CPUS[1]} 1",
        f"rank 3 {third} {both} 2",
    ]


@pytest.mark.parametrize("name", LAUNCHERS)
def test_the_documented_line_keeps_off_the_core_of_another_job(site, name):
    taken = told(site, select("ncpus=1"))[1]()
    text = output(site, select("ncpus=1"), mpi_script(site, name, "./program"))
    assert (taken, text) == (str(CPUS[0]), f"rank 0 {site.server.hostname} {CPUS[1]} 1\n")


def test_releasing_nodes_is_no_error_and_a_rerun_keeps_the_filters(site, cli):
    job = site.qsub("-l select=1:ncpus=16:nfilter=host==s*1+2:ncpus=16:nfilter=model==san.and.host!=san1")
    assert site.vnodes(job) == list(HOSTS)
    site.wait(job, substate=42)
    site.run(f"pbs_release_nodes -j {job} san3")
    site.wait(job, exec_vnode="(san1:ncpus=16)+(san2:ncpus=16)")
    site.run(f"pbs_release_nodes -j {job} -a")
    site.period(2)
    site.server.log_match(f"nodefilter: {job}", existence=False)
    assert cli("doctor")[0] == 0
    site.server.rerunjob(job)
    site.wait(job, job_state="R", run_count=2)
    assert site.vnodes(job) == list(HOSTS)
