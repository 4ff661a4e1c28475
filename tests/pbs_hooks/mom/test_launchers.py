"""The docs' recipes, with real MPI launchers across MoMs, and on one MoM with a few lines in a launcher's place."""

import json
import os
import re
import subprocess
import sys

import pytest

from pbs_hooks.mom.host.topology import TOPOLOGY_FILE
from pbs_hooks.testkit import MGR_CMD_SET, SERVER
from tests.conftest import ROOT
from tests.pbs_hooks.mom.test_execution_hosts import AFFINITY, CPUS, told
from tests.pbs_hooks.mom.test_several_hosts import pbs, select
from tests.topologies import xml

pytestmark = pytest.mark.skipif(CPUS[:2] != [0, 1], reason="needs the processors 0 and 1")

MANUAL = (ROOT / "docs" / "binding.md").read_text()
EXAMPLE, FOR_EACH_GPU, ONE_WORLD, SEVERAL_WORLDS = re.findall(r"(?ms)^```sh\n(#!.*?)^```", MANUAL)
WITH_A_FILE = {name: line for line, name in re.findall(r"(?m)^mpi\w+ (.*FILE.*?) +# (.*)$", MANUAL)}
# What each says of its version.
LAUNCHERS = {"Open MPI 4": r"Open ?(MPI|RTE)\) 4", "Open MPI 5": r"Open MPI\) 5", "MPICH": "HYDRA"}
# The launchers start their daemons through PBS, whose pbs_tmrsh uses no shell.
REMOTE_SHELL = '#!/bin/sh\nhost=$1; shift; exec {pbs_tmrsh} "$host" /bin/sh -c "$*"\n'
# A build of Open MPI for PBS would find the node file by itself, and give a host a slot for each of its lines.
REAL = """#!/bin/sh
export OMPI_MCA_plm_rsh_agent={rsh} PRTE_MCA_plm_ssh_agent={rsh} HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC={rsh}
export OMPI_MCA_orte_default_hostfile=$PBS_NODEFILE PRTE_MCA_prte_default_hostfile=$PBS_NODEFILE
export OMPI_MCA_orte_set_default_slots=1
exec timeout 40 {path} "$@"
"""
IN_ITS_PLACE = """#!{python}
import os, subprocess, sys
programs = []
for words in "\\0".join(sys.argv[1:]).split("\\0:\\0"):
    _, ranks, *words = words.split("\\0")
    programs += [words[2:] if words[0] == "-hostfile" else words] * int(ranks)
for rank, words in enumerate(programs):
    subprocess.call(words, env=dict(os.environ, PMI_RANK=str(rank), PMI_SIZE=str(len(programs))))
"""
RANK = "$PMI_RANK$OMPI_COMM_WORLD_RANK"
PROGRAM = (
    f"#!/bin/sh\necho ${{0##*/}} {RANK} $(hostname) $({AFFINITY}) $OMP_NUM_THREADS $NF_PART $CUDA_VISIBLE_DEVICES\n"
)


def find(name):
    for folder in os.get_exec_path():
        for program in ("mpirun", "mpiexec.hydra"):
            path = os.path.join(folder, program)
            if os.path.exists(path) and re.search(
                LAUNCHERS[name], subprocess.check_output([path, "--version"]).decode()
            ):
                return path
    return pytest.skip(f"needs {name} on the PATH")


def supply(site, mpirun):
    for name in ("train", "coupler", "ocean", "air", "program"):
        site.write(name, PROGRAM).chmod(0o755)
    for name in ("mpirun", "mpiexec"):
        site.write(name, mpirun).chmod(0o755)
    site.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})


def supply_real(site, path):
    rsh = site.write("rsh", REMOTE_SHELL.format(pbs_tmrsh=pbs("pbs_tmrsh")))
    rsh.chmod(0o755)
    supply(site, REAL.format(rsh=rsh, path=path))


def printed(site, options, script):
    """The sorted lines of a job, whose script finds our launcher."""
    site.write("recipe.sh", re.sub(r"(?m)^(?=[^#])", "cd $PBS_O_WORKDIR; PATH=$PWD:$PATH\n", script, count=1))
    site.wait(site.run(f"qsub -j oe -o recipe.out {options} recipe.sh"), job_state="F")
    lines = (site.server.workdir / "recipe.out").read_text().splitlines()
    # On a loaded host Open MPI may warn of a race in starting its remote shell.
    return sorted(line for line in lines if "Warning: setpgid" not in line)


def without_hosts_and_cores(lines):
    return [" ".join(line.split()[:2] + line.split()[4:]) for line in lines]


def check_coupled_recipes(site, options):
    one, several = (without_hosts_and_cores(printed(site, options, each)) for each in (ONE_WORLD, SEVERAL_WORLDS))
    assert one == ["air 3 1 air", "air 4 1 air", "coupler 0 2 coupler", "ocean 1 1 ocean", "ocean 2 1 ocean"]
    assert several == ["air 0 1 air", "air 1 1 air", "coupler 0 2 coupler", "ocean 0 1 ocean", "ocean 1 1 ocean"]


def with_gpus(site):
    site.change("san1", ngpus=2)
    return site.install(environment={})


def check_gpu_recipe(site):
    """On the first MoM, as a host whose GPUs are numbered against its cores."""
    made_up = site.server.home / "mom_priv" / TOPOLOGY_FILE
    made_up.write_text(xml(sockets=2, cores=1, gpus=(1, 0)))
    try:
        lines = printed(site, "-l node_filter=host==san1", FOR_EACH_GPU)
    finally:
        made_up.unlink()
    assert lines == [f"train 0 {site.server.hostname} 0 1 1", f"train 1 {site.server.hostname} 1 1 0"]


def test_the_recipes_on_one_mom(bare):
    site = with_gpus(bare)
    if len(site.server.hostnames) > 1:
        pytest.skip("needs a server with one MoM")
    supply(site, IN_ITS_PLACE.format(python="/usr/bin/python3" if site.is_live else sys.executable))
    assert printed(site, "", re.sub(r"(?m)^mpirun.*\n", "", EXAMPLE)) == ["1", "3"]
    check_coupled_recipes(site, "")
    check_gpu_recipe(site)


def test_in_a_subjob_the_wrapper_binds_as_the_command_shows(bare, cli, monkeypatch):
    site = bare.install(environment={})
    body = f"(echo $NF_BIND; PMI_RANK=1 $NF_BIND {AFFINITY}) > draft$PBS_ARRAY_INDEX; mv draft1 told 2>&-; sleep 300"
    script = site.write("array.sh", f"#!/bin/sh\ncd $PBS_O_WORKDIR\n[ $PBS_ARRAY_INDEX = 1 ] || exit\n{body}\n")
    site.run(f"qsub -J 1-2 -l select=ranks=2:host=san1 {script.name}")
    site.until((site.server.workdir / "told").exists, True)
    path, cpus = (site.server.workdir / "told").read_text().split()
    monkeypatch.setenv("NF_BIND", path)
    _, second = json.loads(cli("bind", "--json")[1])
    assert "[" not in path and second == {"rank": 1, "threads": 1, "cpus": [int(cpus)], "gpus": []}


@pytest.mark.pbs_live
@pytest.mark.parametrize("name", LAUNCHERS)
def test_a_real_launcher_across_hosts_that_another_job_shares(three_moms, name):
    path = find(name)
    site = with_gpus(three_moms)
    supply_real(site, path)
    first, second, third = site.server.hostnames
    wrapper = "$NF_BIND" if name == "MPICH" else ""

    example = re.sub(r"(?m)^mpirun.*\n" if wrapper else r"(?m)^mpiexec.*\n", "", EXAMPLE)
    assert printed(site, "-l node_filter=host==san1", example) == ["1", "3"]
    layout = select("ncpus=2:mem_per_rank=1mb", "mpiprocs=2", "ncpus=1:ompthreads=3")
    assert printed(site, layout, f"mpirun -np 4 {wrapper} ./program") == [
        f"program 0 {first} 0-1 2",
        f"program 1 {second} 0 1",
        f"program 2 {second} 1 1",
        f"program 3 {third} 0 3",
    ]
    back_again = "-l select=1:host=san1:part=a+1:host=san2:part=b+1:host=san1:ompthreads=2:part=c"
    in_order = f"mpirun -np 3 {wrapper} ./program" if wrapper else f"mpirun {WITH_A_FILE[name]}"
    assert without_hosts_and_cores(printed(site, back_again, in_order)) == [
        "program 0 1 a",
        "program 1 1 b",
        "program 2 2 c",
    ]
    check_coupled_recipes(site, "-l place=scatter,node_filter=model==san")
    check_gpu_recipe(site)

    # This one has core 0 on every host.
    told(site, select("ncpus=1", "ncpus=1", "ncpus=1"), "true")[1]()
    chunks = ("ncpus=1:ompthreads=3", "ncpus=1", "ncpus=1:ompthreads=2")
    on_core_1 = [f"program 0 {first} 1 3", f"program 1 {second} 1 1", f"program 2 {third} 1 2"]
    layout = select(f"{chunks[0]}:mem_per_rank=10mb", *chunks[1:])
    assert printed(site, layout, f"mpirun -np 3 {wrapper} ./program") == on_core_1
    assert printed(site, select(*chunks), f"mpirun {WITH_A_FILE[name]}") == on_core_1
    assert printed(site, layout, f"mpirun -np 1 --bind-to core {wrapper} ./program 2>/dev/null") == [
        f"program 0 {first} 0 3"
    ]
    if not wrapper:
        assert printed(site, layout, "mpirun -np 1 ./program") == [f"program 0 {first} 1 3"]
        unbound = [f"program 0 {first} 0-1 3", f"program 1 {second} 0-1 1", f"program 2 {third} 0-1 2"]
        assert printed(site, layout, "mpirun -np 3 --bind-to none ./program") == unbound


@pytest.mark.pbs_live
def test_with_confinement_open_mpi_keeps_a_plain_job_off_another_jobs_core(three_moms):
    paths = [find(name) for name in ("Open MPI 4", "Open MPI 5")]
    site = three_moms.install(confinement={"enabled": True})
    assert told(site, "-l select=1:ncpus=1:host=san1")[1]() == "0"
    for path in paths:
        supply_real(site, path)
        assert printed(site, "-l select=1:ncpus=1:host=san1", "mpirun -np 1 ./program") == [
            f"program 0 {site.server.hostname} 1 1"
        ]
