"""$NF_RUN with real launchers and real PyTorch, on three MoMs of two cores."""

import os
import shutil

import pytest

from tests.pbs_hooks.mom.jobs import HOSTS, changed, cores_0_and_1, options_of, output, program, select, told
from tests.pbs_hooks.mom.launchers import LAUNCHERS, OPEN_MPI, compile_ranks, find, module
from tests.pbs_hooks.mom.test_run import ALIVE, CLINGING, RECIPES, RETURNING, named, ran

pytestmark = [cores_0_and_1, pytest.mark.pbs_live]


@pytest.fixture
def site(lasting_site):
    return lasting_site


def test_the_systems_open_mpi_starts_under_the_default_path_of_pbs(site):
    if os.path.realpath("/bin/mpiexec") != os.path.realpath(find("Open MPI 4")):
        pytest.skip("needs Open MPI 4 as /bin/mpiexec")
    compile_ranks(site, "Open MPI 4", "model")
    counted = "./model | grep -c sum=10"
    bodies = {"found": f"PATH=/bin:/usr/bin $NF_RUN {counted}", "named": f"$NF_RUN --mpi /bin/mpiexec {counted}"}
    assert ran(site, RETURNING, **bodies) == {"found": ["5"], "named": ["5"]}


@pytest.mark.core
@pytest.mark.parametrize("name", LAUNCHERS)
def test_a_compiled_program_has_its_rank_host_cores_and_threads(site, name):
    compile_ranks(site, name, "model", "other")
    compile_ranks(site, "MPICH 4" if name in OPEN_MPI else "Open MPI 4", "foreign")
    program(site, "clinging", CLINGING)
    loading = module(site, name)
    bodies = {
        "all": "$NF_RUN ./model | sort",
        "programs": "$NF_RUN --part air ./other : --part sea model | sort",
        "alone": "$NF_RUN --part head ./model",
        "surroundings": "f() { echo $1; }; export -f f; echo in | A=$'$a\\n\"b' "
        "$NF_RUN --part sea bash -c 'f \"$A $(cat)\"' | sort",
        "crash": "$NF_RUN ./model 4 crash > /dev/null 2> errors; echo $?; grep -a ^nodefilter errors",
        "abort": "$NF_RUN ./model 2 abort > /dev/null 2> errors; echo $?; grep -ac ^nodefilter errors",
        "foreign": "$NF_RUN ./foreign 2>&1 | grep -o 'would run as.*rank\\.'",
        "killed": f"""{ALIVE}$NF_RUN ./clinging & until_ '[ $(cat pids 2>&- | wc -l) = 5 ]'
            disown; kill -9 $!; $NF_RUN --mpi none true
            echo $? $(alive) $(pgrep -u $USER -r R,S,D,T -f '(^|/)ort[e]d|prt[e]|hydr[a]|mpiexe[c]|/stu[b]')""",
    }
    assert ran(site, RETURNING, **{key: loading + body for key, body in bodies.items()}) == {
        "all": [
            "model 0 sum=10 n0 cpus=0 threads=3",
            "model 1 sum=10 n1 cpus=0 threads=1",
            "model 2 sum=10 n1 cpus=1 threads=1",
            "model 3 sum=10 n0 cpus=1 threads=1",
            "model 4 sum=10 n2 cpus=0 threads=1",
        ],
        "programs": [
            "model 2 sum=6 n1 cpus=0 threads=1",
            "model 3 sum=6 n1 cpus=1 threads=1",
            "other 0 sum=6 n0 cpus=1 threads=1",
            "other 1 sum=6 n2 cpus=0 threads=1",
        ],
        "alone": ["model 0 sum=0 n0 cpus=0 threads=3"],
        "surroundings": ['$a "b', '$a "b in'],
        "crash": ["139", "nodefilter: rank 4 on n2 was killed by SIGSEGV (11)."],
        "abort": ["5", "1"],
        "foreign": ["would run as 5 worlds of one rank."],
        "killed": ["0"],
    }

    # Two jobs share the hosts, and launch at the same time.
    one_on_each = select("ncpus=1", "ncpus=1:ompthreads=2", "ncpus=1")
    together = (
        f"{loading}touch up.$PBS_JOBID; until [ $(ls up.* | wc -l) = 2 ]; do sleep 0.05; done; $NF_RUN ./model | sort"
    )
    jobs = [told(site, one_on_each, together)[1] for _ in range(2)]
    assert sorted(named(site, printed().splitlines()) for printed in jobs) == [
        [f"model {n} sum=3 n{n} cpus={cpu} threads={1 + n % 2}" for n in range(3)] for cpu in (0, 1)
    ]


@pytest.fixture
def hosts_of_two_cores(site):
    with changed(site, HOSTS, ncpus=2):
        yield


@pytest.mark.core
@pytest.mark.parametrize("name", ["Open MPI 4", "MPICH 5"])
@pytest.mark.usefixtures("hosts_of_two_cores")
def test_the_recipes_with_mpi(site, name):
    compile_ranks(site, name, "model", "ocean", "air", "coupler")

    def printed(recipe):
        script = RECIPES[recipe]
        text = output(site, f"{options_of(script)} -l node_filter=model==san", module(site, name) + script)
        return named(site, sorted(text.splitlines()))

    assert printed("first") == [f"model {n} sum=15 n{n // 2} cpus={n % 2} threads=1" for n in range(6)]
    assert printed("coupled") == [
        "air 2 sum=10 n2 cpus=0 threads=1",
        "air 3 sum=10 n2 cpus=1 threads=1",
        "coupler 4 sum=10 n0 cpus=01 threads=2",
        "ocean 0 sum=10 n1 cpus=0 threads=1",
        "ocean 1 sum=10 n1 cpus=1 threads=1",
    ]
    assert printed("ensemble") == []
    logs = [named(site, sorted(path.read_text().splitlines())) for path in site.server.workdir.glob("member?.log")]
    on_host = [[f"model {n} sum=1 {host} cpus={n} threads=1" for n in (0, 1)] for host in ("n0", "n1", "n2")]
    assert len(logs) == 5 and {tuple(log) for log in logs} == set(map(tuple, on_host))


TRAINING = """
import os, socket, torch, torch.distributed as world
world.init_process_group("gloo")
total = torch.tensor([world.get_rank()])
world.all_reduce(total)
os.write(1, f"trained {world.get_rank()} {socket.gethostname()} {total.item()} {torch.get_num_threads()}\\n".encode())
world.destroy_process_group()
"""


def test_the_recipe_for_pytorch(site):
    torchrun = shutil.which("torchrun") or pytest.skip("needs torchrun on the PATH")
    site.write("train.py", TRAINING)
    script = RECIPES["torch"]
    text = output(
        site, f"{options_of(script)} -l node_filter=model==san", f"PATH={os.path.dirname(torchrun)}:$PATH\n{script}"
    )
    lines = sorted(line for line in text.splitlines() if line.startswith("trained"))
    assert named(site, lines) == [f"trained {n} n{n // 2} 15 1" for n in range(6)], text


def test_a_program_that_needs_an_mpi_is_refused_without_one(site):
    find("MPICH 4")
    compile_ranks(site, "MPICH 4", "model")
    assert output(site, select("mpiprocs=2"), "PATH=/nowhere $NF_RUN ./model") == (
        "nodefilter: ./model is linked against MPICH, MVAPICH or Intel MPI, but the PATH has no mpiexec. "
        "It would run as 2 worlds of one rank. Load the MPI that it was built with, or name its launcher with "
        "--mpi PATH.\n"
    )
