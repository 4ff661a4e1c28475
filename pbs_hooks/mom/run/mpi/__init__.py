"""A module for each family of MPI launchers, which gives its command line. To add one, list it in `FAMILIES`."""

from .family import Family
from .hydra import HYDRA
from .intel import INTEL_MPI
from .open_mpi import OPEN_MPI_4, OPEN_MPI_5
from .pals import PALS

FAMILIES = (OPEN_MPI_4, OPEN_MPI_5, INTEL_MPI, HYDRA, PALS)


def family_named(name: str) -> Family:
    return next(family for family in FAMILIES if family.name == name)
