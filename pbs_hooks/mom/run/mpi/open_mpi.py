"""Open MPI 4 and 5. Their sequential mapper takes each rank's host from a line of the host file."""

from typing import List

from .family import OF_PBS, OPEN_MPI_KIND, Family, line_for_each_rank


def _major_version(banner: str) -> int:
    """The banner begins like `mpiexec (OpenRTE) 4.1.4` or `mpiexec (Open MPI) 5.0.1`. Any other gives 0."""
    major = banner.replace("(OpenRTE) ", "(Open MPI) ").partition("(Open MPI) ")[2].partition(".")[0]
    return int(major) if major.isdecimal() else 0


def _common(hostfile: str, size: int, folder: str) -> List[str]:
    """A daemon that leaves its session would escape from PBS."""
    return ["--leave-session-attached", "--hostfile", hostfile, "--bind-to", "none", "-np", str(size), f"{folder}/stub"]


def _command_of_4(mpiexec: str, hostfile: str, size: int, folder: str) -> List[str]:
    parameters = {"plm": "rsh", "plm_rsh_agent": f"{folder}/rsh", "rmaps": "seq"}
    words = [word for name, value in parameters.items() for word in ("--mca", name, value)]
    return [mpiexec, *words, *_common(hostfile, size, folder)]


def _command_of_5(mpiexec: str, hostfile: str, size: int, folder: str) -> List[str]:
    parameters = {"plm": "ssh", "plm_ssh_agent": f"{folder}/rsh"}
    words = [word for name, value in parameters.items() for word in ("--prtemca", name, value)]
    return [mpiexec, *words, "--map-by", "seq", *_common(hostfile, size, folder)]


OPEN_MPI_4 = Family(
    name="Open MPI 4",
    recognises=lambda banner: 0 < _major_version(banner) < 5,
    kinds=(OPEN_MPI_KIND,),
    command=_command_of_4,
    hostfile=line_for_each_rank,
    rank_variable=b"OMPI_COMM_WORLD_RANK",
    hidden=(*OF_PBS, b"OMPI_MCA_orte_default_hostfile", b"PRTE_MCA_prte_default_hostfile"),
    # The daemons have the user's variables from us. Open MPI would put those that it knows on their command lines.
    variables={b"OMPI_MCA_plm_rsh_pass_environ_mca_params": b"0"},
)
OPEN_MPI_5 = OPEN_MPI_4._replace(
    name="Open MPI 5",
    recognises=lambda banner: _major_version(banner) >= 5,
    command=_command_of_5,
    variables={},
)
