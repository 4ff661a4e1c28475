"""Intel MPI, whose launcher is a Hydra with options of its own."""

from typing import List

from .family import OF_PBS
from .hydra import HYDRA, remote_shell


def _command(mpiexec: str, hostfile: str, size: int, folder: str) -> List[str]:
    return [mpiexec, *remote_shell(folder), "-machinefile", hostfile, "-n", str(size), f"{folder}/stub"]


INTEL_MPI = HYDRA._replace(
    name="Intel MPI",
    recognises=lambda banner: "Intel(R) MPI" in banner,
    command=_command,
    hidden=(*OF_PBS, b"I_MPI_HYDRA_HOST_FILE", b"I_MPI_PERHOST", b"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"),
    # It would bind each rank again, in MPI_Init.
    variables={b"I_MPI_PIN": b"off"},
)
