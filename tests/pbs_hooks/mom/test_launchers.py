"""Launchers that users call themselves: real ones across MoMs, and on one MoM a few lines in a launcher's place."""

import json
import re
import sys

import pytest

from tests.conftest import ROOT
from tests.pbs_hooks.mom.jobs import AFFINITY, cores_0_and_1, options_of, output, outputs, program, select, told
from tests.pbs_hooks.mom.launchers import LAUNCHERS, OPEN_MPI, installed, module, without_noise

pytestmark = cores_0_and_1

MANUAL = (ROOT / "docs" / "binding.md").read_text()
EXAMPLE, SEVERAL_WORLDS = re.findall(r"(?ms)^```sh\n(#!.*?)^```", MANUAL)
WITH_A_FILE = {name: line for line, name in re.findall(r"(?m)^(mpi\w+ .*FILE.*?) +# (.*)$", MANUAL)}
IN_ITS_PLACE = """#!{python}
import os, subprocess, sys
programs = []
for words in "\\0".join(sys.argv[1:]).split("\\0:\\0"):
    _, ranks, *words = words.split("\\0")
    programs += [words[2:] if words[0] == "-hostfile" else words] * int(ranks)
for rank, words in enumerate(programs):
    subprocess.call(words, env=dict(os.environ, PMI_RANK=str(rank), PMI_SIZE=str(len(programs))))
"""
PROGRAM = f"echo ${{0##*/}} $PMI_RANK$OMPI_COMM_WORLD_RANK $(hostname) $({AFFINITY}) $OMP_NUM_THREADS $NF_PART"
ONE_WORLD = (
    "mpirun -np $NF_RANKS_COUPLER $NF_BIND --part coupler ./coupler : -np $NF_RANKS_OCEAN $NF_BIND --part ocean ./ocean"
    " : -np $NF_RANKS_AIR $NF_BIND --part air ./air"
)


def supply_programs(site):
    for name in ("coupler", "ocean", "air", "program"):
        program(site, name, PROGRAM)


def without_hosts_and_cores(lines):
    return [" ".join(line.split()[:2] + line.split()[4:]) for line in without_noise(lines)]


def check_coupled_recipes(site, options, loading):
    printed = outputs(
        site, f"{options_of(SEVERAL_WORLDS)} {options}", one=loading + ONE_WORLD, several=loading + SEVERAL_WORLDS
    )
    one, several = (without_hosts_and_cores(printed[name]) for name in ("one", "several"))
    assert one == ["air 3 1 air", "air 4 1 air", "coupler 0 2 coupler", "ocean 1 1 ocean", "ocean 2 1 ocean"]
    assert several == ["air 0 1 air", "air 1 1 air", "coupler 0 2 coupler", "ocean 0 1 ocean", "ocean 1 1 ocean"]


def test_the_recipes_on_one_mom(bare):
    site = bare.install(environment={})
    supply_programs(site)
    for name in ("mpirun", "mpiexec"):
        site.write(name, IN_ITS_PLACE.format(python="/usr/bin/python3" if site.is_live else sys.executable)).chmod(
            0o755
        )
    on_one_host = "-l node_filter=host==san1"
    for_mpich = "PATH=$PWD:$PATH\n" + re.sub(r"(?m)^mpirun.*\n", "", EXAMPLE)
    assert output(site, f"{options_of(EXAMPLE)} {on_one_host}", for_mpich) == "3\n1\n"
    check_coupled_recipes(site, on_one_host, "PATH=$PWD:$PATH\n")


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
@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=[pytest.mark.core] * (each in OPEN_MPI)) for each in LAUNCHERS]
)
def test_a_real_launcher_across_hosts_that_another_job_shares(three_moms, name):
    loading = module(three_moms, name)
    site = three_moms.install(environment={})
    # The hosts differ in their $tmpdir.
    site.server._backend.reload_mom({"$tmpdir": "/tmp"}, site.server.hostnames[1])
    supply_programs(site)
    first, second, third = site.server.hostnames
    wrapper = "" if name in OPEN_MPI else "$NF_BIND"

    def printed(options, **bodies):
        lines = outputs(site, options, **{key: loading + body for key, body in bodies.items()})
        return {key: without_noise(own) for key, own in lines.items()}

    example = re.sub(r"(?m)^mpirun.*\n" if wrapper else r"(?m)^mpiexec.*\n", "", EXAMPLE)
    assert printed(f"{options_of(EXAMPLE)} -l node_filter=host==san1", all=example) == {"all": ["1", "3"]}
    layout = select("ncpus=2:mem_per_rank=1mb", "mpiprocs=2", "ncpus=1:ompthreads=3")
    assert printed(layout, all=f"mpirun -np 4 {wrapper} ./program")["all"] == [
        f"program 0 {first} 0-1 2",
        f"program 1 {second} 0 1",
        f"program 2 {second} 1 1",
        f"program 3 {third} 0 3",
    ]
    back_again = "-l select=1:host=san1:part=a+1:host=san2:part=b+1:host=san1:ompthreads=2:part=c"
    in_order = WITH_A_FILE.get(name, "mpiexec -f $PBS_NODEFILE -n 3 $NF_BIND ./program")
    if name != "Intel MPI":
        assert without_hosts_and_cores(printed(back_again, all=in_order)["all"]) == [
            "program 0 1 a",
            "program 1 1 b",
            "program 2 2 c",
        ]
        check_coupled_recipes(site, "-l place=scatter,node_filter=model==san", loading)

    # This one has core 0 on every host.
    told(site, select("ncpus=1", "ncpus=1", "ncpus=1"), "true")[1]()
    chunks = ("ncpus=1:ompthreads=3", "ncpus=1", "ncpus=1:ompthreads=2")
    on_core_1 = [f"program 0 {first} 1 3", f"program 1 {second} 1 1", f"program 2 {third} 1 2"]
    with_file = WITH_A_FILE.get(name.replace("MPICH 4", "MPICH").replace("MPICH 5", "MPICH"))
    if with_file:
        assert printed(select(*chunks), all=with_file) == {"all": on_core_1}
    layout = select(f"{chunks[0]}:mem_per_rank=10mb", *chunks[1:])
    if name not in OPEN_MPI:
        assert printed(layout, all="mpirun -np 3 $NF_BIND ./program") == {"all": on_core_1}
        return
    unbound = [f"program 0 {first} 0-1 3", f"program 1 {second} 0-1 1", f"program 2 {third} 0-1 2"]
    not_to_bind = "export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none"
    assert printed(
        layout,
        all="mpirun -np 3 ./program",
        by_slot="mpirun -np 3 --map-by slot ./program",
        by_node="mpirun -np 3 --map-by node ./program",
        arguments="mpirun -np 3 ./program --num-cpus-per-worker 4 heat-map-by-region.nc --bind-to none",
        to_core="mpirun -np 1 --bind-to core ./program",
        to_none="mpirun -np 1 --bind-to none ./program",
        nowhere=f"{not_to_bind}; mpirun -np 3 ./program",
        turned_off="unset OMPI_MCA_orte_fork_agent PRTE_MCA_odls_base_exec_agent\n"
        "mpirun -np 3 ./program | cut -d' ' -f4",
    ) == {
        **dict.fromkeys(("all", "by_slot", "by_node", "arguments"), on_core_1),
        "to_core": [f"program 0 {first} 0 3"],
        "to_none": unbound[:1],
        "nowhere": unbound,
        # Open MPI's own choice, which knows nothing of the other job.
        "turned_off": ["0" if name == "Open MPI 5" else "0-1"] * 3,
    }


# All that a program can see, but for its processors. It is no shell script, as a shell would hide some of it.
LOOKING = """#!/usr/bin/python3
import json, os, resource, signal, sys
entries = open("/proc/self/environ", errors="replace").read().split("\\0")
environment = dict(each.split("=", 1) for each in entries if each)
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
seen = {
    "arguments": sys.argv[1:],
    "program": os.path.realpath(sys.argv[0]),
    "folder": os.getcwd(),
    "variables": environment,
    "input": sys.stdin.read() if "0" in (os.getenv("PMI_RANK"), os.getenv("OMPI_COMM_WORLD_RANK")) else "",
    "status": {key: status[key].strip() for key in ("Umask", "SigIgn", "SigBlk")},
    "stack": resource.getrlimit(resource.RLIMIT_STACK),
}
rank = os.getenv("PMI_RANK") or os.getenv("OMPI_COMM_WORLD_RANK")
json.dump(seen, open(f"{sys.argv[1]}.{rank}", "w"))
sys.exit(3 * ("fail" in sys.argv))
"""
AWKWARD_VARIABLES = """
greet() { echo "hello, $1"; }; export -f greet
export SPACED='a  b' QUOTED="it's \\"so\\"" LINES2=$'one\\ntwo' NAME=josé EMPTY= OPENBLAS_NUM_THREADS=2 CDPATH=/nowhere
"""
AWKWARD_LAUNCHES = {
    "no_dot": "{mpirun} -np 3 {wrapper} looking $SEEN",
    "path": "{mpirun} -np 1 {path} {wrapper} {hidden} $SEEN",
    "arguments": "{mpirun} -np 3 {wrapper} ./looking $SEEN '' 'a  *' '$HOME' --part x --num-cpus-per-worker 4 é",
    "input": "echo typed | {mpirun} -np 1 {wrapper} ./looking $SEEN",
    "folder": "{mpirun} -np 3 -wdir $PWD/sub {wrapper} ./hidden $SEEN",
    "odd_name": "env a.b=1 {mpirun} -np 1 {wrapper} ./looking $SEEN",
    "shell_options": "set -o pipefail; export SHELLOPTS; {mpirun} -np 1 {wrapper} ./looking $SEEN",
    "failing": "{mpirun} -np 1 {wrapper} ./looking $SEEN fail",
}
# These name the job, the launch or a process, or are the binding. bash sets a missing SHLVL, and a PWD
# that Hydra has left wrong.
CHANGING = re.compile(
    r"NF_|PBS_|TMPDIR|_$|SHLVL|PWD|SEEN|OMPI_MCA_(?!orte_set)|PRTE_MCA_|OMPI_(FILE|ARGV|COMMAND)|"
    r"PMIX_|PMI_|HYDRA_|HYDI_|I_MPI_|MV[2P]_"
)


@pytest.mark.core
@pytest.mark.pbs_live
def test_awkward_launches_show_a_program_the_same_as_in_a_plain_job(three_moms):
    site = three_moms.install(environment={})
    folder = site.server.workdir
    (folder / "sub").mkdir()
    for name in ("looking", "sub/hidden"):
        site.write(name, LOOKING).chmod(0o755)

    def seen(name, key, wrapper):
        is_open_mpi = name in OPEN_MPI
        words = {
            "mpirun": "mpirun -x SPACED -x QUOTED -x NAME -x BASH_FUNC_greet%%" if is_open_mpi else "mpirun",
            "wrapper": wrapper,
            "path": "--path $PWD/sub" * is_open_mpi,
            "hidden": "hidden" if is_open_mpi else "sub/hidden",
        }
        launches = {
            case: f"{module(site, name)}{AWKWARD_VARIABLES}SEEN=$PWD/seen.{case}\n"
            f"{line.format(**words)} &>/dev/null; echo $?"
            for case, line in AWKWARD_LAUNCHES.items()
        }
        result = outputs(
            site, f"-l select=1:ncpus=2:mpiprocs=2:ompthreads=1:vnode=san1{key}+1:ncpus=1:vnode=san2", **launches
        )
        for path in folder.glob("seen.*"):
            facts = json.loads(path.read_text())
            facts.update({key: value for key, value in facts.pop("variables").items() if not CHANGING.match(key)})
            result[path.name] = facts
            path.unlink()
        return result

    assert installed()
    faults = []
    for name in installed():
        plain = seen(name, "", "")
        assert "BASH_FUNC_greet%%" in plain["seen.arguments.2"], name
        for wrapper in ["$NF_BIND", *[""] * (name in OPEN_MPI)]:
            ours = seen(name, ":mem_per_rank=10mb", wrapper)
            # The wrapper also finds a program that Hydra would not.
            cases = plain.keys() - ({"no_dot"} if plain["no_dot"] != ["0"] else set())
            if wrapper and name == "Open MPI 5":
                # There --path is where the first word is looked for, which is then the wrapper.
                cases -= {"path", "seen.path.0"}
            faults += [(name, wrapper, case, differing(plain[case], ours.get(case))) for case in sorted(cases)]
    faults = [str(fault) for fault in faults if fault[-1]]
    assert not faults, "\n".join(faults)


def differing(plain, ours):
    if not (isinstance(plain, dict) and ours):
        return (plain, ours) if plain != ours else None
    return {key: (plain.get(key), ours.get(key)) for key in {*plain, *ours} if plain.get(key) != ours.get(key)}


@pytest.mark.pbs_live
def test_open_mpi_starts_its_ranks_in_a_rerun_after_an_uninstall(three_moms, cli):
    site = three_moms.install(environment={})
    program(site, "program", "echo ran $OMPI_COMM_WORLD_RANK")
    launches = "".join(f"({module(site, name)}mpirun -np 2 program)\n" for name in OPEN_MPI)
    job, printed = told(site, "-l select=1:vnode=san1:mem_per_rank=1mb+1:vnode=san2", f"{launches} echo $NF_BIND")
    *first_run, wrapper = printed().splitlines()
    assert cli("uninstall", "--force")[0] == 0
    (site.server.workdir / f"told.{job}").unlink()
    site.server.rerunjob(job)
    site.run(f"qrls -h o {job}", "root")
    assert printed().splitlines()[-1] == wrapper
    assert (
        without_noise(printed().splitlines()[:-1]) == without_noise(first_run) == ["ran 0", "ran 0", "ran 1", "ran 1"]
    )


@pytest.mark.pbs_live
def test_with_confinement_open_mpi_keeps_a_plain_job_off_another_jobs_core(three_moms):
    loadings = {name.replace(" ", ""): module(three_moms, name) for name in OPEN_MPI}
    site = three_moms.install(confinement={"enabled": True})
    supply_programs(site)
    assert told(site, "-l select=1:ncpus=1:host=san1")[1]() == "0"
    launches = {name: loading + "mpirun -np 1 ./program" for name, loading in loadings.items()}
    printed = outputs(site, "-l select=1:ncpus=1:host=san1", **launches)
    assert printed == {name: [f"program 0 {site.server.hostname} 1 1"] for name in loadings}
