"""The real MPI launchers on the PATH, and calling one by hand inside a job."""

import functools
import os
import re
import subprocess

import pytest

from tests.conftest import DATA
from tests.pbs_hooks.mom.jobs import pbs, program

# What each says of its version.
LAUNCHERS = {
    "Open MPI 4": r"Open ?(MPI|RTE)\) 4",
    "Open MPI 5": r"Open MPI\) 5",
    "MPICH 4": r"(?s)HYDRA.*Version: +4(?!.*mvapich)",
    "MPICH 5": r"(?s)HYDRA.*Version: +5(?!.*mvapich)",
    "MVAPICH": r"(?s)HYDRA.*mvapich",
    "Intel MPI": r"Intel\(R\) MPI",
}
OPEN_MPI = ["Open MPI 4", "Open MPI 5"]
# The launchers start their daemons through PBS, whose pbs_tmrsh uses no shell.
_REMOTE_SHELL = 'while [[ $1 == -* ]]; do shift; done; exec {pbs_tmrsh} "$1" /bin/sh -c "${{*:2}}"'
# A build for PBS would find the node file by itself, and give a host a slot for each of its lines.
_AS_IF_BUILT_FOR_PBS = """\
export OMPI_MCA_plm_rsh_agent={rsh} PRTE_MCA_plm_ssh_agent={rsh} HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC={rsh}
export I_MPI_HYDRA_BOOTSTRAP=rsh I_MPI_HYDRA_BOOTSTRAP_EXEC={rsh}
export OMPI_MCA_orte_default_hostfile=$PBS_NODEFILE PRTE_MCA_prte_default_hostfile=$PBS_NODEFILE
export OMPI_MCA_orte_set_default_slots=1
"""


@functools.lru_cache(maxsize=None)
def installed():
    """The path of each launcher that is there. Debian's have their names' endings."""
    found = {}
    for folder in os.get_exec_path():
        for ending in (".openmpi", ".mpich", ""):
            path = os.path.join(folder, "mpiexec" + ending)
            if os.path.exists(path):
                banner = subprocess.run([path, "--version"], stdout=subprocess.PIPE).stdout.decode()
                for name in (name for name, pattern in LAUNCHERS.items() if re.search(pattern, banner)):
                    found.setdefault(name, path)
    return found


def find(name):
    return installed().get(name) or pytest.skip(f"needs {name} on the PATH")


def _prefix(name):
    return os.path.dirname(os.path.dirname(find(name)))


def module(site, name):
    """The lines of a script that load this MPI, as a site's module would. `mpirun` is then its launcher too."""
    folder = site.server.workdir / name.replace(" ", "")
    folder.mkdir(exist_ok=True)
    for command in ("mpiexec", "mpirun"):
        program(site, f"{folder.name}/{command}", f'exec timeout 40 {find(name)} "$@"')
    program(site, "rsh", _REMOTE_SHELL.format(pbs_tmrsh=pbs("pbs_tmrsh")))
    fabric = f"export FI_PROVIDER_PATH={_prefix(name)}/lib\n" * (name == "Intel MPI")
    for_pbs = _AS_IF_BUILT_FOR_PBS.format(rsh=site.server.workdir / "rsh")
    return f"export PATH={folder}:$PATH FI_PROVIDER=tcp\n{fabric}{for_pbs}"


def compile_ranks(site, name, *programs):
    """Builds `mpi_rank.c` against this MPI, under each of these names."""
    prefix = _prefix(name)
    compiler = [find(name).replace("mpiexec", "mpicc")]
    if prefix != "/usr":
        libraries = [f"-L{prefix}/lib", "-lmpi", f"-Wl,-rpath,{prefix}/lib", "-Wl,--allow-shlib-undefined"]
        has_header = os.path.exists(f"{prefix}/include/mpi.h")
        compiler = ["cc", f"-I{prefix}/include" if has_header else "-DWITHOUT_HEADER", *libraries]
    for each in programs:
        target = str(site.server.workdir / each)
        subprocess.check_call([compiler[0], str(DATA / "mpi_rank.c"), "-o", target, *compiler[1:]])


def is_noise(line):
    """On a loaded host Open MPI may warn of a race in starting its remote shell."""
    return "Warning: setpgid" in line


def without_noise(lines):
    """The other lines, sorted."""
    return sorted(line for line in lines if not is_noise(line))
