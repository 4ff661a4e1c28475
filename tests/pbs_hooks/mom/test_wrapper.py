"""$NF_BIND under each launcher's documented variables. A stand-in for `taskset` prints what it is asked for."""

import shlex
import shutil
import subprocess

import pytest

from pbs_hooks.deploy.mom_hooks import wrapper_script
from pbs_hooks.mom import wrapper_map
from pbs_hooks.mom.hook.chunks import Chunk
from pbs_hooks.mom.host.topology import inherited_affinity, kernel_name
from tests.topologies import claim_of, topology

# This host is b, with the job's ranks 1, 2 and 4.
SHARES = [
    Chunk("a", ("a",), 3, 1, 3, part="head"),
    Chunk("b", ("b",), 4, 2, 2, ngpus=2, part="Sea"),
    Chunk("a", ("a",), 1, 1, 1, part="air"),
    Chunk("b", ("b",), 1, 1, 1, part="air"),
]
FROM_THE_SCRIPT = "OMP_NUM_THREADS=3 NCPUS=3 NF_THREADS=3 MKL_NUM_THREADS=3"
PROGRAM = ["/bin/sh", "-c", "echo $OMP_NUM_THREADS $MKL_NUM_THREADS gpus=${CUDA_VISIBLE_DEVICES-all} $NF_PART"]
UNTOUCHED = "3 3 gpus=all"
SEA_1 = "2 2 gpus=0 Sea"
BOUND_SEA_1 = f"on 108-109 {SEA_1}"
ALL_OF_THE_JOBS = "on 102-104,108-109 3 3 gpus=0,1"
OPEN_MPI = "OMPI_COMM_WORLD_RANK={} OMPI_COMM_WORLD_SIZE={} OMPI_COMM_WORLD_LOCAL_RANK={} OMPI_COMM_WORLD_LOCAL_SIZE={}"
MPICH = "PMI_RANK={} PMI_SIZE={} MPI_LOCALRANKID={} MPI_LOCALNRANKS={}"
LAUNCHERS = {
    "Open MPI": OPEN_MPI,
    "MPICH and Intel MPI": MPICH,
    "MVAPICH2": OPEN_MPI.replace("OMPI", "MV2"),
    "PALS": "PALS_RANKID={0} PALS_LOCAL_RANKID={2} PALS_LOCAL_SIZE={3}",
}
RANK_2 = (2, 5, 1, 3)


@pytest.fixture(params=[name for name in ("dash", "bash") if shutil.which(name)] or ["sh"])
def run(request, tmp_path):
    folder = tmp_path / ".nodefilter"
    folder.mkdir()
    (folder / "bind").write_text(wrapper_script())
    (tmp_path / "taskset").write_text('#!/bin/sh\nprintf "on %s " "$2" >&3\n')
    (tmp_path / "taskset").chmod(0o755)
    (tmp_path / "sh").symlink_to(shutil.which(request.param))
    host = topology(sockets=2, cores=6, gpus=(1, 0))
    # Numbers that this machine's own affinity cannot equal.
    host = host._replace(
        cpus=tuple(cpu._replace(core=cpu.core + 100, number=cpu.number + 100) for cpu in host.cpus),
        gpus=tuple(gpu._replace(near=frozenset(number + 100 for number in gpu.near)) for gpu in host.gpus),
    )
    claim = claim_of(SHARES, host, allowed={102, 103, 104, 108, 109, 110}, name="b")

    def start(variables, options="", is_bound=False, program=PROGRAM, parent=None, **settings):
        """What the program and `taskset` print, and then any error output. A `parent` has that command line."""
        facts = {"unbound": "" if is_bound else inherited_affinity(), "blas": "MKL_NUM_THREADS", **settings}
        (folder / f"map.{kernel_name()}").write_text(wrapper_map.map_text(SHARES, "b", claim, facts))
        environment = dict(word.split("=", 1) for word in shlex.split(f"PATH={tmp_path} {FROM_THE_SCRIPT} {variables}"))
        words = [str(tmp_path / "sh"), str(folder / "bind"), *options.split(), *program]
        (tmp_path / "parent").write_text(f"{' '.join(map(shlex.quote, words))} 3>&1; exit $?")
        launcher = ["/bin/sh", str(tmp_path / "parent"), *(parent or "").split()]
        done = subprocess.run(launcher, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, input=b"in")
        start.status = done.returncode
        return (done.stdout + done.stderr).decode().strip()

    return start


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_rank_gets_its_own_under_each_launcher(run, launcher):
    ranks = [run(LAUNCHERS[launcher].format(rank, 5, local, 3)) for local, rank in enumerate((1, 2, 4))]
    assert ranks == ["on 102-103 2 2 gpus=1 Sea", BOUND_SEA_1, "on 104 1 1 gpus= air"]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_the_ranks_of_a_part_count_from_0(run, launcher):
    assert run(LAUNCHERS[launcher].format(1, 2, 1, 2), "--part sea") == BOUND_SEA_1
    assert run(LAUNCHERS[launcher].format(1, 2, 0, 1), "--part=AIR") == "on 104 1 1 gpus= air"


def test_parts_may_be_named_in_one_world(run):
    assert run(MPICH.format(*RANK_2), "--part Sea") == BOUND_SEA_1
    assert run(MPICH.format(*RANK_2), "--part air").startswith(ALL_OF_THE_JOBS)


def test_a_launcher_that_comes_to_a_host_twice_counts_its_ranks_anew(run):
    assert run(MPICH.format(4, 5, 0, 1)) == "on 104 1 1 gpus= air"


def test_the_program_gets_its_arguments_and_input_and_gives_its_status(run):
    program = ["/bin/sh", "-c", 'read x; echo "$x|$1|$2|$MV2_ENABLE_AFFINITY"; exit 7', "sh", "a  *", "--part"]
    assert (run(MPICH.format(*RANK_2), program=program), run.status) == ("on 108-109 in|a  *|--part|0", 7)


@pytest.mark.parametrize(
    "variables, settings, printed",
    [
        ("OMP_NUM_THREADS=7", {}, "7 7 gpus=0"),
        ("OMP_NUM_THREADS=7,2 MKL_NUM_THREADS=5", {}, "7,2 5 gpus=0"),
        ("", {"submitted": "6"}, "6 6 gpus=0"),
        ("", {"blas": ""}, "2 3 gpus=0"),
        ("CUDA_VISIBLE_DEVICES=5", {}, "2 2 gpus=5"),
        ("CUDA_VISIBLE_DEVICES=", {}, "2 2 gpus="),
        # These lists are the cgroups hook's, for this host and for the first.
        ("CUDA_VISIBLE_DEVICES=A,B", {"named_gpus": "A,B"}, "2 2 gpus=0"),
        ("CUDA_VISIBLE_DEVICES=C NF_HOST_GPUS=C", {"named_gpus": "A,B"}, "2 2 gpus=0"),
    ],
)
def test_the_users_threads_and_gpus_win(run, variables, settings, printed):
    assert run(f"{MPICH.format(*RANK_2)} {variables}", **settings) == f"on 108-109 {printed} Sea"


@pytest.mark.parametrize(
    "launcher, variables, is_the_users",
    [
        (MPICH, "", True),
        (MPICH, "I_MPI_PIN_INFO=0", False),
        (MPICH, "I_MPI_PIN_INFO=0 I_MPI_PIN_DOMAIN=socket", True),
        (LAUNCHERS["MVAPICH2"], "MV2_CPU_MAPPING=0:1", True),
        (OPEN_MPI, "", False),
        (OPEN_MPI, "OMPI_MCA_rmaps_base_mapping_policy=node", False),
        (OPEN_MPI, "OMPI_MCA_rmaps_base_mapping_policy=node:PE=2", True),
        (OPEN_MPI, "OMPI_MCA_rmaps_base_mapping_policy=socket", True),
        (OPEN_MPI, "OMPI_MCA_hwloc_base_binding_policy=core", True),
        (OPEN_MPI, "OMPI_MCA_hwloc_base_cpu_set=1", True),
        (OPEN_MPI, "OMPI_MCA_orte_rankfile=mine", True),
        (OPEN_MPI, "OMPI_MCA_orte_rankfile=/tmp/pbs.1/.nodefilter/rankfile", False),
    ],
)
def test_a_binding_stays_if_the_user_has_asked_for_it(run, launcher, variables, is_the_users):
    assert run(f"{launcher.format(*RANK_2)} {variables}", is_bound=True) == (SEA_1 if is_the_users else BOUND_SEA_1)


def test_bind_to_none_leaves_ranks_unbound_unless_the_wrapper_is_named(run):
    variables = f"{OPEN_MPI.format(*RANK_2)} OMPI_MCA_hwloc_base_binding_policy=none"
    assert [run(variables, "--agent"), run(variables)] == [SEA_1, BOUND_SEA_1]


@pytest.mark.parametrize(
    "parent, settings, is_the_users",
    [
        ("prterun -np 5 ./a type=x", {"is_bound": True}, False),
        ("prterun --bind-to core ./a", {"is_bound": True}, True),
        ("prterun --bind-to none ./a", {}, True),
        ("prterun --map-by rankfile:file=mine ./a", {"is_bound": True}, True),
        ("prted --prtemca ess_base_nspace prterun-a", {"is_bound": True, "cores": f"x {inherited_affinity()}"}, False),
        ("prted --prtemca ess_base_nspace prterun-a", {"is_bound": True}, True),
        ("prted --prtemca ess_base_nspace prterun-a", {}, True),
        ("prted --prtemca ess_base_nspace prterun-a", {"is_crowded": "1"}, False),
    ],
)
def test_open_mpi_5_shows_its_options_on_its_own_host_and_only_their_effect_elsewhere(
    run, parent, settings, is_the_users
):
    printed = run(f"{OPEN_MPI.format(*RANK_2)} PRTE_LAUNCHED=1", "--agent", parent=parent, **settings)
    assert printed == (SEA_1 if is_the_users else BOUND_SEA_1)


def test_a_job_with_only_a_filter_is_left_alone_unless_it_uses_our_rankfile(run):
    variables = OPEN_MPI.format(*RANK_2)
    assert run(variables, "--rankfile-agent") == UNTOUCHED
    assert run(f"{variables} OMPI_MCA_orte_rankfile=/x/.nodefilter/rankfile", "--rankfile-agent") == BOUND_SEA_1


def test_confinement_alone_changes_no_threads_or_gpus(run):
    assert run(OPEN_MPI.format(*RANK_2), "--agent", only_pins="1") == f"on 108-109 {UNTOUCHED}"


def test_small_launches_side_by_side_get_all_the_jobs_cores(run):
    assert run(OPEN_MPI.format(0, 1, 0, 1), "--agent", is_bound=True) == ALL_OF_THE_JOBS
    assert run(MPICH.format(0, 1, 0, 1)).splitlines() == [
        ALL_OF_THE_JOBS,
        "nodefilter: the job has 5 ranks and 3 here, unlike this launch, so this process gets no cores of its own.",
    ]


@pytest.mark.parametrize(
    "variables, options, fault",
    [("", "", "no launcher has set a rank"), (MPICH.format(*RANK_2), "--part $(x)", "the job has no part '$(x)'")],
)
def test_without_a_rank_or_its_part_the_program_runs_as_it_would_have(run, variables, options, fault):
    assert run(variables, options) == f"{UNTOUCHED}\nnodefilter: {fault}, so this process gets no cores of its own."


def test_without_taskset_or_a_map_the_program_runs_with_one_line_of_error_output(run, tmp_path):
    (tmp_path / "taskset").unlink()
    assert run(MPICH.format(*RANK_2)).splitlines() == [
        SEA_1,
        "nodefilter: taskset is missing or may not use the processors 108-109, so this rank is not bound.",
    ]
    (tmp_path / ".nodefilter" / f"map.{kernel_name()}").unlink()
    done = subprocess.run(["sh", str(tmp_path / ".nodefilter" / "bind"), "sh", "-c", "exit 7"], stderr=subprocess.PIPE)
    assert done.returncode == 7
    assert done.stderr == b"nodefilter: this host has no map for the job, so this rank is not bound.\n"
