"""Hydra, the launcher of MPICH and MVAPICH."""

import itertools
from typing import List, Sequence

from .family import MPICH_KIND, OF_PBS, Family


def line_for_each_run(hosts: Sequence[str]) -> str:
    """Write a line such as `n1:4` for each run of ranks on one host."""
    return "".join(f"{host}:{len(list(run))}\n" for host, run in itertools.groupby(hosts))


def remote_shell(folder: str) -> List[str]:
    """Give the options that make Hydra start its proxies through our `rsh`."""
    return ["-launcher", "rsh", "-launcher-exec", f"{folder}/rsh"]


def _command(mpiexec: str, hostfile: str, size: int, folder: str) -> List[str]:
    return [mpiexec, *remote_shell(folder), "-f", hostfile, "-n", str(size), f"{folder}/stub"]


HYDRA = Family(
    name="Hydra",
    recognises=lambda banner: "HYDRA" in banner,
    kinds=(MPICH_KIND,),
    command=_command,
    hostfile=line_for_each_run,
    rank_variable=b"PMI_RANK",
    hidden=(*OF_PBS, b"HYDRA_HOST_FILE", b"HYDRA_LAUNCHER_EXTRA_ARGS"),
)
