"""$NF_BIND under each launcher's documented variables. A stand-in for `taskset` prints what it is asked for."""

import getpass
import shlex
import subprocess
from types import SimpleNamespace

import pytest

from pbs_hooks.deploy.mom_hooks import wrapper_script
from pbs_hooks.mom.allocation import Chunk, own_file
from pbs_hooks.mom.hook.mom_event import MomEvent
from pbs_hooks.mom.hook.script_gpus import preset_gpus, scripts_gpus
from pbs_hooks.mom.hook.variables import open_mpi_agents
from pbs_hooks.mom.host.topology import inherited_affinity
from pbs_hooks.mom.wrapper_map import map_text
from tests.pbs_hooks.mom.jobs import AFFINITY, cores_0_and_1
from tests.topologies import AMD, INTEL_OF_TWO_TILES, NVIDIA, allocation_of, topology

# This host is b, with the job's ranks 1, 2 and 4.
CHUNKS = [
    Chunk("a", ("a",), 3, 1, 3, part="head"),
    Chunk("b", ("b",), 4, 2, 2, ngpus=2, part="Sea"),
    Chunk("a", ("a",), 1, 1, 1, part="air"),
    Chunk("b", ("b",), 1, 1, 1, part="air"),
]
FROM_THE_SCRIPT = "OMP_NUM_THREADS=3 NCPUS=3"
PROGRAM = ["/bin/sh", "-c", "echo $OMP_NUM_THREADS gpus=${CUDA_VISIBLE_DEVICES-all} $NF_PART"]
UNTOUCHED = "3 gpus=all"
SEA_1 = "2 gpus=0 Sea"
BOUND_SEA_1 = f"on 108-109 {SEA_1}"
ALL_OF_THE_JOBS = "on 102-104,108-109 3 gpus=0,1"
OPEN_MPI = "OMPI_COMM_WORLD_RANK={} OMPI_COMM_WORLD_SIZE={} OMPI_COMM_WORLD_LOCAL_RANK={} OMPI_COMM_WORLD_LOCAL_SIZE={}"
MPICH = "PMI_RANK={} PMI_SIZE={} MPI_LOCALRANKID={} MPI_LOCALNRANKS={}"
LAUNCHERS = {
    "Open MPI": OPEN_MPI,
    "MPICH and Intel MPI": MPICH,
    "MVAPICH2": OPEN_MPI.replace("OMPI", "MV2"),
    "PALS": "PALS_RANKID={0} PALS_LOCAL_RANKID={2} PALS_LOCAL_SIZE={3}",
}
RANK_2 = (2, 5, 1, 3)


def host_with(**shape):
    host = topology(**{"sockets": 2, "cores": 6, "gpus": (1, 0), **shape})
    # Numbers that this machine's own affinity cannot equal.
    return host._replace(
        cpus=tuple(cpu._replace(core=cpu.core + 100, number=cpu.number + 100) for cpu in host.cpus),
        gpus=tuple(gpu._replace(near=frozenset(number + 100 for number in gpu.near)) for gpu in host.gpus),
    )


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / ".nodefilter"
    folder.mkdir()
    (folder / "bind").write_text(wrapper_script())
    (tmp_path / "taskset").write_text('#!/bin/sh\nprintf "on %s " "$2" >&3\n')
    (tmp_path / "taskset").chmod(0o755)

    def start(variables, options="", is_bound=False, program=PROGRAM, parent="sh", host=None, more="", **settings):
        """What the program and `taskset` print, and then any error output.

        The option --agent has Open MPI's agent run. `parent` is its parent's command line, and `more` ends the map.
        """
        facts = {"unbound": "" if is_bound else inherited_affinity(), "unasked": "cores threads gpus", **settings}
        allocation = allocation_of(CHUNKS, host or host_with(), {102, 103, 104, 108, 109, 110}, name="b", **facts)
        (folder / own_file("map")).write_text(map_text(allocation) + more)
        environment = dict(word.split("=", 1) for word in shlex.split(f"PATH={tmp_path} {FROM_THE_SCRIPT} {variables}"))
        words = ["/bin/bash", "-p", str(folder / "bind"), *options.split(), *program]
        if options == "--agent":
            agent = open_mpi_agents(str(folder / "bind"), {})["OMPI_MCA_orte_fork_agent"]
            words = [*agent.split(" "), *program]
        # The parent is a shell under another name, whose own words look like an option and its value.
        script = f"{' '.join(map(shlex.quote, words))} 3>&1; exit $?"
        name, *arguments = parent.split()
        done = subprocess.run(
            [name, "-pc", script, "--first", *arguments],
            executable="/bin/bash",
            env=environment,
            cwd=str(tmp_path),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            input=b"in",
        )
        start.status = done.returncode
        return (done.stdout + done.stderr).decode().strip()

    return start


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_rank_gets_its_own_under_each_launcher(run, launcher):
    ranks = [run(LAUNCHERS[launcher].format(rank, 5, local, 3)) for local, rank in enumerate((1, 2, 4))]
    assert ranks == ["on 102-103 2 gpus=1 Sea", BOUND_SEA_1, "on 104 1 gpus= air"]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_the_ranks_of_a_part_count_from_0(run, launcher):
    assert run(LAUNCHERS[launcher].format(1, 2, 1, 2), "--part sea") == BOUND_SEA_1
    assert run(LAUNCHERS[launcher].format(1, 2, 0, 1), "--part=AIR") == "on 104 1 gpus= air"


def test_parts_may_be_named_in_one_world(run):
    assert run(MPICH.format(*RANK_2), "--part Sea") == BOUND_SEA_1
    assert run(MPICH.format(*RANK_2), "--part air").startswith(ALL_OF_THE_JOBS)


def test_a_launcher_that_comes_to_a_host_twice_counts_its_ranks_anew(run):
    assert run(MPICH.format(4, 5, 0, 1)) == "on 104 1 gpus= air"


def test_the_program_gets_its_arguments_and_input_and_gives_its_status(run):
    program = ["/bin/sh", "-c", 'read x; echo "$x|$1|$2|$MV2_ENABLE_AFFINITY"; exit 7', "sh", "a  *", "--part"]
    assert (run(MPICH.format(*RANK_2), program=program), run.status) == ("on 108-109 in|a  *|--part|0", 7)


@pytest.mark.parametrize(
    "variables, settings, printed",
    [
        ("OMP_NUM_THREADS=7", {}, "7 gpus=0"),
        ("OMP_NUM_THREADS=7,2", {}, "7,2 gpus=0"),
        ("", {"threads": "6"}, "6 gpus=0"),
        ("CUDA_VISIBLE_DEVICES=5", {}, "2 gpus=5"),
        ("CUDA_VISIBLE_DEVICES=0,1", {}, "2 gpus=0,1"),
        ("CUDA_VISIBLE_DEVICES=", {}, "2 gpus="),
        # These lists are the cgroups hook's: for this host, for the first, and for a first host without GPUs.
        ("CUDA_VISIBLE_DEVICES=A,B", {"preset_gpus": "CUDA_VISIBLE_DEVICES=A,B"}, "2 gpus=0"),
        ("CUDA_VISIBLE_DEVICES=C NF_HOST_GPUS=CUDA_VISIBLE_DEVICES=C", {}, "2 gpus=0"),
        ("CUDA_VISIBLE_DEVICES=", {"preset_gpus": "CUDA_VISIBLE_DEVICES=A,B CUDA_VISIBLE_DEVICES="}, "2 gpus=0"),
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


@cores_0_and_1
def test_a_confined_job_that_has_been_moved_is_not_taken_for_bound_by_its_user(tmp_path):
    # The job began on the processors 2 and 3 of four, and a resume or a resize has left it on 0 and 1.
    chunks = [Chunk("a", ("a",), 2, 2, 1)]
    moved = allocation_of(chunks, topology(sockets=1, cores=4), {0, 1}, unbound="0-3 2-3")
    (tmp_path / "jobs").mkdir()
    pbs = SimpleNamespace(event=lambda: SimpleNamespace(job=SimpleNamespace(id=moved.job, euser=getpass.getuser())))
    MomEvent(pbs, {}, str(tmp_path), "", dict).save(moved._replace(tmpdir=str(tmp_path)))
    wrapper = tmp_path / ".nodefilter" / "bind"
    wrapper.write_text(wrapper_script())
    words = ["env", *MPICH.format(1, 2, 1, 2).split(), "bash", str(wrapper), "sh", "-c", AFFINITY]
    assert subprocess.check_output(words) == b"1\n"


def test_bind_to_none_leaves_ranks_unbound_unless_the_wrapper_is_named(run):
    variables = f"{OPEN_MPI.format(*RANK_2)} OMPI_MCA_hwloc_base_binding_policy=none"
    assert [run(variables, "--agent"), run(variables)] == [SEA_1, BOUND_SEA_1]


HERE = inherited_affinity()
PRTED = "prted --prtemca ess_base_nspace prterun-a"


@pytest.mark.parametrize(
    "parent, settings, is_the_users",
    [
        ("prterun -np 5 ./a type=x", {"is_bound": True}, False),
        ("prterun -np 5 ./a --num-cpus-per-worker 4 heat-map-by-region.nc --bind-to core", {"is_bound": True}, False),
        ("prterun --oversubscribe ./a --map-by socket", {"is_bound": True}, False),
        ("prterun -np 1 ./b --bind-to core : -np 4 ./a", {"is_bound": True}, False),
        ("prterun --map-by slot --mca btl tcp ./a", {}, False),
        ("prterun --bind-to core ./a", {"is_bound": True}, True),
        ("prterun --mca btl tcp -x A --oversubscribe --bind-to=core ./a", {"is_bound": True}, True),
        ("prterun --prtemca hwloc_default_binding_policy none ./a", {}, True),
        ("prterun --bind-to none ./a", {}, True),
        ("prterun --map-by slot:PE=2 ./a", {"is_bound": True}, True),
        ("prterun --map-by rankfile:file=mine ./a", {"is_bound": True}, True),
        ("prterun --map-by rankfile:file=/run/nodefilter/7/rankfile --bind-to core ./a", {"is_bound": True}, False),
        (PRTED, {"is_bound": True, "more": f"nf_cores[1]={HERE}"}, False),
        (PRTED, {"is_bound": True, "more": f"nf_numa_nodes[1]={HERE}"}, False),
        (PRTED, {"is_bound": True}, True),
        (PRTED, {}, True),
        # With --map-by slot it binds to a NUMA node, which here is the whole host. With too few cores it does not bind.
        (PRTED, {"more": f"nf_numa_nodes=({HERE})"}, False),
        (PRTED, {"more": "nf_cores=(0 1)"}, False),
    ],
)
def test_open_mpi_5_shows_its_options_on_its_own_host_and_only_their_effect_elsewhere(
    run, parent, settings, is_the_users
):
    printed = run(f"{OPEN_MPI.format(*RANK_2)} PRTE_LAUNCHED=1 OMPI_COMMAND=a", "--agent", parent=parent, **settings)
    assert printed == (SEA_1 if is_the_users else BOUND_SEA_1)


@pytest.mark.parametrize("unasked, printed", [("cores", UNTOUCHED), ("cores threads", "2 gpus=all Sea")])
def test_unasked_the_wrapper_does_only_what_the_jobs_keys_call_for(run, unasked, printed):
    assert run(OPEN_MPI.format(*RANK_2), "--agent", unasked=unasked) == f"on 108-109 {printed}"
    assert run(OPEN_MPI.format(*RANK_2), unasked=unasked) == BOUND_SEA_1


@pytest.mark.parametrize("has_wrapper", [True, False])
def test_open_mpis_agent_finds_a_program_as_open_mpi_does_and_keeps_exported_functions(run, tmp_path, has_wrapper):
    for folder in ("sub", "bin"):
        (tmp_path / folder).mkdir()
    for name in ("here", "sub/there"):
        (tmp_path / name).write_text('#!/bin/bash\ngreet "$@"')
        (tmp_path / name).chmod(0o755)
    if not has_wrapper:
        (tmp_path / ".nodefilter" / "bind").unlink()
    variables = f"""{OPEN_MPI.format(*RANK_2)} OMPI_MCA_hwloc_base_binding_policy=none OMPI_exec_path=sub PATH=bin
        'BASH_FUNC_greet%%=() {{ printf "[%s]" "$@"; }}'"""
    assert [run(variables, "--agent", program=[name, "", "a  *"]) for name in ("here", "there")] == ["[][a  *]"] * 2


GPUS = [
    "/bin/sh",
    "-c",
    "/usr/bin/env | /bin/grep '_DEVICES=\\|^ZE_[AF]\\|^NF_GPUS' | /bin/grep -v ^NF_H | /usr/bin/sort",
]


def gpus_of(run, rank, variables="", options="", **shape):
    """The variables of one of the ranks 1, 2 and 4."""
    launch = f"{MPICH.format(rank, 5, (1, 2, 4).index(rank), 3)} {variables}"
    return " ".join(run(launch, options, program=GPUS, host=host_with(**shape)).split()[2:])


def test_with_all_gpus_a_rank_sees_the_jobs_and_is_told_its_own(run):
    assert [gpus_of(run, rank, options="--all-gpus") for rank in (1, 2, 4)] == [
        f"CUDA_VISIBLE_DEVICES=0,1 NF_GPUS={own}" for own in ("1", "0", "")
    ]


def test_each_makers_variable_has_only_its_own_cards(run):
    assert [gpus_of(run, rank, gpu_type=[NVIDIA, AMD]) for rank in (1, 2)] == [
        "CUDA_VISIBLE_DEVICES= HIP_VISIBLE_DEVICES=0 NF_GPUS=0 ROCR_VISIBLE_DEVICES=0",
        "CUDA_VISIBLE_DEVICES=0 HIP_VISIBLE_DEVICES= NF_GPUS=0 ROCR_VISIBLE_DEVICES=",
    ]
    assert gpus_of(run, 1, "HIP_VISIBLE_DEVICES=1", gpu_type=AMD) == "HIP_VISIBLE_DEVICES=1"


def test_a_rank_gets_intels_cards_or_their_tiles_and_without_one_sees_none(run):
    def of(rank, variables=""):
        return gpus_of(run, rank, variables, gpu_type=INTEL_OF_TWO_TILES)

    assert of(1) == "NF_GPUS=0 ZE_AFFINITY_MASK=1 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"
    assert of(1, "ZE_FLAT_DEVICE_HIERARCHY=FLAT") == "NF_GPUS=0,1 ZE_AFFINITY_MASK=2,3 ZE_FLAT_DEVICE_HIERARCHY=FLAT"
    assert of(4) == "NF_GPUS= ZE_AFFINITY_MASK=9999 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"


def test_the_script_has_uuids_only_if_no_launcher_can_take_them_to_another_host():
    host = host_with()
    host = host._replace(gpus=tuple(gpu._replace(name=f"GPU-{gpu.name}") for gpu in host.gpus))
    on_one, on_two = (allocation_of(chunks, host, name="b") for chunks in (CHUNKS[1:2], CHUNKS))
    assert [scripts_gpus(each, {})["CUDA_VISIBLE_DEVICES"] for each in (on_one, on_two)] == ["GPU-0,GPU-1", "0,1"]


def test_behind_a_head_chunk_without_gpus_an_empty_list_is_the_cgroups_hooks():
    head = allocation_of(CHUNKS, host_with())
    assert (scripts_gpus(head, {}), preset_gpus(head, [])["CUDA_VISIBLE_DEVICES"]) == ({}, "")


def test_exported_options_of_the_shell_reach_the_program(run):
    program = ["/usr/bin/printenv", "SHELLOPTS"]
    assert run(MPICH.format(*RANK_2), program=["/bin/sh", "-c", "echo ${SHELLOPTS-none}"]) == "on 108-109 none"
    wrapper = ["/usr/bin/env", "SHELLOPTS=pipefail", "/bin/bash", "-p", ".nodefilter/bind"]
    assert run(MPICH.format(*RANK_2), program=[*wrapper, *program]) == "on 108-109 on 108-109 pipefail"


def test_a_launchers_numbers_are_never_taken_for_code(run):
    assert run("PMI_RANK=1 MPI_LOCALRANKID='a[$(exit)]'").endswith(
        "no launcher has set a rank, so this process gets no cores of its own."
    )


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
    (tmp_path / ".nodefilter" / own_file("map")).unlink()
    done = subprocess.run(
        ["bash", str(tmp_path / ".nodefilter" / "bind"), "sh", "-c", "exit 7"], stderr=subprocess.PIPE
    )
    assert done.returncode == 7
    assert done.stderr == b"nodefilter: this host has no map for the job, so this rank is not bound.\n"
