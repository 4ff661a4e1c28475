"""Jobs across MoMs. On a real server, one MoM should have a PBS_LEAF_NAME that is not its host's name."""

import pytest

from tests.pbs_hooks.mom.jobs import (
    CPUS,
    HOSTS,
    made_up_host,
    output,
    outputs,
    pbs,
    program,
    select,
    told,
    two_cores,
)
from tests.pbs_hooks.mom.launchers import OPEN_MPI, module, without_noise
from tests.pbs_hooks.mom.test_run import RUN, named

pytestmark = two_cores

CORES = "$(env -u OMP_NUM_THREADS nproc)"


@pytest.fixture
def site(three_moms):
    return three_moms.install(environment={}, confinement={"enabled": True})


def test_each_mom_gives_a_task_its_own_cores_and_ranks_whatever_its_launcher_passes_on(site):
    passing_on = "import pbs; pbs.event().env['PBS_NODENUM'] = '0'"
    site.server.create_import_hook("earlier", {"event": "execjob_launch", "order": 100}, passing_on)
    site.server.sleep(1)
    task = site.write("task", f"echo $(hostname) {CORES} $NF_HOST_RANKS $NF_RANKS")
    body = f"for n in 0 1 2; do {pbs('pbsdsh')} -n $n -- /bin/sh {task}; done"
    text = output(site, select("ncpus=1", "ncpus=2", "ncpus=2:mpiprocs=2"), body)
    first, second, third = site.server.hostnames
    assert text.splitlines() == [f"{first} 1 1 4", f"{second} 2 1 4", f"{third} 2 2 4"]
    site.server.log_match("the job goes on without it", existence=False)


def test_each_host_has_the_map_of_its_own_ranks_and_the_hosts_of_each_part(site):
    rank = f"echo $(hostname) {CORES} $OMP_NUM_THREADS $NF_PART $NF_RANKS_SEA $(cat $NF_HOSTFILE_SEA | wc -l)"
    task = site.write("task", f"PMI_RANK=$1 PMI_SIZE=4 $NF_BIND sh {site.write('rank', rank)}")
    body = f"for n in 0 1 2 3; do {pbs('pbsdsh')} -n $n -- /bin/sh {task} $n; done"
    text = output(site, select("ncpus=1:ompthreads=3:part=io", "mpiprocs=2:part=sea", "ncpus=2:part=sea"), body)
    first, second, third = site.server.hostnames
    assert text.splitlines() == [f"{first} 1 3 io 3 3", *[f"{second} 1 1 sea 3 3"] * 2, f"{third} 2 2 sea 3 3"]


def test_a_host_that_cannot_make_its_map_still_has_the_wrapper(site):
    with made_up_host(site, ""):
        text = output(site, select("ncpus=1"), "$TMPDIR/.nodefilter/bind echo ran")
    assert text == "nodefilter: this host has no map for the job, so this rank is not bound.\nran\n"


@pytest.mark.core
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


PLACE = "echo $NF_RANK$PMI_RANK$OMPI_COMM_WORLD_RANK/$NF_RANKS $(hostname) $OMP_NUM_THREADS $NF_PART"
# The second and the last of these share a host.
BEFORE_RELEASE = (
    "-l select=1:vnode=san1:ncpus=1:ompthreads=2:part=a+1:vnode=san3:ncpus=1:ompthreads=3:part=b+1:vnode=san2:part=gone"
    "+1:vnode=san1:ncpus=1:ompthreads=4:part=c+1:vnode=san3:ncpus=1:ompthreads=5:part=d"
)
AFTER_RELEASE = ["0/4 n0 2 a", "1/4 n2 3 b", "2/4 n0 4 c", "3/4 n2 5 d"]
RELEASING = "touch asking; until [ -e released ]; do sleep 0.05; done"


def after_release(site, **bodies):
    program(site, "place", PLACE)
    script = "".join(f"({body}) &> {name}\n" for name, body in bodies.items())
    job, printed = told(site, BEFORE_RELEASE, f"{RELEASING}\n{script}")
    site.until((site.server.workdir / "asking").exists, True)
    site.wait(job, substate=42)
    site.run(f"pbs_release_nodes -j {job} san2")
    site.write("released", "")
    assert printed() == ""
    return {name: named(site, without_noise((site.server.workdir / name).read_text().splitlines())) for name in bodies}


@pytest.mark.core
def test_after_pbs_release_nodes_our_launcher_and_files_go_by_the_hosts_left(three_moms):
    site = three_moms.install(environment={})
    assert after_release(
        site,
        all=f"{RUN} ./place",
        gone=f"{RUN} --part gone ./place",
        files='eval "$($NF_RUN --refresh)"; echo $NF_RANKS $NF_RANKS_GONE;cut -d" " -f2 $NF_RANKFILE $NF_HOSTFILE_GONE',
    ) == {
        "all": AFTER_RELEASE,
        "gone": ["nodefilter: the job has no part 'gone'. Its parts are a, b, c, d."],
        "files": ["0=n0", "1=n2", "2=n0", "3=n2", "4 0"],
    }


@pytest.mark.pbs_live
@pytest.mark.parametrize("name", [*OPEN_MPI, "MPICH 4"])
def test_after_pbs_release_nodes_a_users_own_launch_keeps_its_binding(three_moms, name):
    loading = module(three_moms, name)
    site = three_moms.install(environment={})
    in_order = {"Open MPI 4": "--mca rmaps seq", "Open MPI 5": "--map-by seq --hostfile $PBS_NODEFILE"}.get(name, "")
    with_file = {"Open MPI 4": "--rankfile $NF_RANKFILE", "Open MPI 5": "--map-by rankfile:file=$NF_RANKFILE"}
    assert after_release(
        site,
        own=f"{loading}mpirun -np 4 {in_order} $NF_BIND ./place",
        with_file=f"{loading}mpirun {with_file.get(name, '-f $NF_MACHINEFILE')} $NF_BIND ./place",
    ) == {"own": AFTER_RELEASE, "with_file": AFTER_RELEASE}


# It adds a spare chunk to each specification but the first, and releases what is not needed when the script starts.
SPARE_NODES = """
import pbs
event = pbs.event()
resources = event.job.Resource_List
if event.type == pbs.QUEUEJOB:
    resources["site"] = str(resources["select"])
    resources["select"] = resources["select"].increment_chunks(1)
    event.job.tolerate_node_failures = "job_start"
elif event.job.in_ms_mom() and event.env["PBS_TASKNUM"] == "1":
    # pbs_python crashes if the result is not kept.
    pruned = event.job.release_nodes(keep_select=resources["site"])
"""


@pytest.mark.core
def test_spare_nodes_are_in_none_of_our_variables_and_files(three_moms):
    site = three_moms.install(environment={})
    site.server.create_import_hook("spare", {"event": "queuejob,execjob_launch", "order": 500}, SPARE_NODES)
    program(site, "place", PLACE)
    printed = outputs(
        site,
        "-l select=1:ncpus=16:ompthreads=3:part=a+1:ncpus=16:mpiprocs=2:part=b -l node_filter=model==san",
        # PBS holds the script back until the hooks have seen the release. The stand-in does not.
        counts=f"sleep {0 if site.is_live else 0.5}\n"
        "echo $NF_RANKS $NF_RANKS_B $(cat $NF_RANKFILE $NF_MACHINEFILE $NF_HOSTFILE_B | wc -l)",
        all=f"{RUN} ./place | sort",
    )
    assert printed["counts"] == ["3 2 7"]
    assert named(site, printed["all"]) == ["0/3 n0 3 a", "1/3 n1 8 b", "2/3 n1 8 b"]
