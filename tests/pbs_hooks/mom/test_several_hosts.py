"""Jobs across MoMs. On a real server, one MoM should have a PBS_LEAF_NAME that is not its host's name."""

import pytest

from pbs_hooks.mom.host.topology import TOPOLOGY_FILE
from pbs_hooks.server.commands import Commands
from tests.pbs_hooks.mom.test_execution_hosts import CPUS, output, two_cores

pytestmark = two_cores

# Each on another MoM.
HOSTS = ("san1", "san2", "san3")
CORES = "$(env -u OMP_NUM_THREADS nproc)"


@pytest.fixture
def site(three_moms):
    return three_moms.install(environment={}, confinement={"enabled": True})


def select(*chunks):
    return "-l select=" + "+".join(f"1:{chunk}:nfilter=vnode=={host}" for chunk, host in zip(chunks, HOSTS))


def pbs(name):
    return Commands.of_this_host().exec_folder / "bin" / name


def test_each_mom_gives_a_task_its_own_cores_threads_and_ranks_whatever_its_launcher_passes_on(site):
    passing_on = "import pbs; pbs.event().env['PBS_NODENUM'] = '0'"
    site.server.create_import_hook("earlier", {"event": "execjob_launch", "order": 100}, passing_on)
    site.server.sleep(1)
    task = site.write("task", f"echo $(hostname) {CORES} $MKL_NUM_THREADS $NF_HOST_RANKS $NF_RANKS")
    body = f"for n in 0 1 2; do {pbs('pbsdsh')} -n $n -- /bin/sh {task}; done"
    text = output(site, select("ncpus=1", "ncpus=2", "ncpus=2:mpiprocs=2"), body)
    first, second, third = site.server.hostnames
    assert text.splitlines() == [f"{first} 1 1 1 4", f"{second} 2 2 1 4", f"{third} 2 1 2 4"]
    site.server.log_match("the job goes on without it", existence=False)


def test_each_host_has_the_map_of_its_own_ranks_and_the_hosts_of_each_part(site):
    rank = f"echo $(hostname) {CORES} $OMP_NUM_THREADS $NF_PART $NF_RANKS_SEA $(cat $NF_HOSTFILE_SEA | wc -l)"
    task = site.write("task", f"PMI_RANK=$1 PMI_SIZE=4 $NF_BIND sh {site.write('rank', rank)}")
    body = f"for n in 0 1 2 3; do {pbs('pbsdsh')} -n $n -- /bin/sh {task} $n; done"
    text = output(site, select("ncpus=1:ompthreads=3:part=io", "mpiprocs=2:part=sea", "ncpus=2:part=sea"), body)
    first, second, third = site.server.hostnames
    assert text.splitlines() == [f"{first} 1 3 io 3 3", *[f"{second} 1 1 sea 3 3"] * 2, f"{third} 2 2 sea 3 3"]


def test_a_host_that_cannot_make_its_map_still_has_the_wrapper(site):
    damaged = site.server.home / "mom_priv" / TOPOLOGY_FILE
    damaged.write_text("")
    try:
        text = output(site, select("ncpus=1"), "sh $TMPDIR/.nodefilter/bind echo ran")
    finally:
        damaged.unlink()
    assert text == "nodefilter: this host has no map for the job, so this rank is not bound.\nran\n"


def test_each_mom_confines_an_attached_process_and_names_itself_as_the_node_file_does(site):
    attach = f"taskset -c {CPUS[0]} {pbs('pbs_attach')} -j $PBS_JOBID -s env -u OMP_NUM_THREADS nproc"
    for vnode in HOSTS:
        text = output(site, f"-l select=1:ncpus=2:nfilter=vnode=={vnode}", f"cat $PBS_NODEFILE $NF_RANKFILE; {attach}")
        host, rank, cores = text.splitlines()
        assert (rank, cores) == (f"rank 0={host} slot=0,1", "2")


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
