"""Finding the launcher for a step, and checking that it can start the step's programs."""

import os
from typing import Callable, Dict, NamedTuple, Optional, Sequence

from nodefilter.errors import excerpt

from ..errors import StepError
from ..options import Options
from ..system import Environment, find_program, is_program, spawn
from . import FAMILIES
from .family import MPICH_KIND, OPEN_MPI_KIND, Family

# Open MPI has had these numbers since its release 2. MPICH's and its descendants' are 12 or 0.
_OF_OPEN_MPI = ("libopen-pal.", "libmpi.so.20", "libmpi.so.40", "libmpi.so.80")
_OF_MPICH = ("libmpi.so", "libmpich", "libmpi_cray", "libmpi_gnu", "libmpi_intel", "libmpi_nvidia")
_LDD = b"/usr/bin/ldd"


class Launcher(NamedTuple):
    """An mpiexec, and the family that it belongs to."""

    path: str
    family: Family


def find_launcher(options: Options, size: int, pbs_exec: str, environment: Environment) -> Optional[Launcher]:
    """Give the launcher that `--mpi` names, or else any on the PATH. Raises `StepError` if it will not do."""
    path = _named(options.mpi, environment) if options.mpi else _on_the_path(pbs_exec, environment)
    # These run side by side.
    get_banner = _ask([path, b"--version"], environment) if path else None
    get_libraries = {program.argv[0]: _ask_for_libraries(program.argv[0], environment) for program in options.programs}
    kinds = {name: _kind_of(get()) for name, get in get_libraries.items()}
    launcher = None
    if path and get_banner:
        banner = get_banner()
        family = next((family for family in FAMILIES if family.recognises(banner)), None)
        if family is None:
            raise StepError(_advice_for_unknown(os.fsdecode(path), options, size))
        launcher = Launcher(os.fsdecode(path), family)
    if size > 1:
        _check_kinds(kinds, launcher, size)
    return launcher


def launcher_path(path: bytes) -> bytes:
    """Give the absolute path by which to call a launcher.

    Open MPI takes the folder above its bin for its prefix, and refuses to start if that is the root. PBS's default PATH
    begins with /bin, which is a link to /usr/bin wherever it has an mpiexec.
    """
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder) if folder == b"/bin" else folder, name)


def _named(name: str, environment: Environment) -> bytes:
    path = find_program(os.fsencode(name), environment)
    if not path:
        raise StepError(f"--mpi takes 'none' or an mpiexec, and '{excerpt(name, 300)}' is no program.")
    return launcher_path(path)


def _on_the_path(pbs_exec: str, environment: Environment) -> Optional[bytes]:
    """PBS has an mpiexec of its own, which is none of the families'."""
    of_pbs = os.path.realpath(os.fsencode(f"{pbs_exec}/bin/mpiexec"))
    for folder in filter(None, environment.get(b"PATH", b"").split(b":")):
        for name in (b"mpiexec", b"mpirun"):
            path = launcher_path(os.path.join(folder, name))
            if is_program(path) and os.path.realpath(path) != of_pbs:
                return path
    return None


def _ask(argv: Sequence[bytes], environment: Environment) -> Callable[[], str]:
    """Start a program, and give a function that waits for what it prints."""
    reading, writing = os.pipe()
    with open(os.devnull, "rb") as nothing:
        pid = spawn(argv, environment, {0: nothing.fileno(), 1: writing, 2: writing})
    os.close(writing)

    def get() -> str:
        with open(reading, "rb") as pipe:
            printed = pipe.read()
        os.waitpid(pid, 0)
        return printed.decode(errors="replace")

    return get


def _ask_for_libraries(name: str, environment: Environment) -> Callable[[], str]:
    """A program that this host lacks shows none. Whether the ranks' hosts have it is for their supervisors to say."""
    path = find_program(os.fsencode(name), environment)
    return _ask([_LDD, os.path.abspath(path)], environment) if path else lambda: ""


def _kind_of(listing: str) -> str:
    """Name the kind of MPI library among those that ldd has listed, if any."""
    names = [os.path.basename(line.split()[0]) for line in listing.splitlines() if line.startswith("\t")]
    for kind, beginnings in ((OPEN_MPI_KIND, _OF_OPEN_MPI), (MPICH_KIND, _OF_MPICH)):
        if any(name.startswith(beginnings) for name in names):
            return kind
    return ""


def _check_kinds(kinds: Dict[str, str], launcher: Optional[Launcher], size: int) -> None:
    for name, kind in kinds.items():
        if kind and not (launcher and kind in launcher.family.kinds):
            cause = f"{launcher.path} is {launcher.family.name}" if launcher else "the PATH has no mpiexec"
            raise StepError(
                f"{excerpt(name, 300)} is linked against {kind}, but {cause}. It would run as {size} worlds of one "
                "rank. Load the MPI that it was built with, or name its launcher with --mpi PATH."
            )


def _advice_for_unknown(path: str, options: Options, size: int) -> str:
    from shlex import quote

    sections = []
    for program in options.programs:
        ranks = program.ranks or (f"$NF_RANKS_{program.part.upper()}" if program.part else size)
        wrapper = ["$NF_BIND", *(["--part", program.part] if program.part else []), *["--all-gpus"] * options.all_gpus]
        sections.append(" ".join(["-n", str(ranks), *wrapper, *map(quote, program.argv)]))
    return (
        f"{path} is no launcher that we know. If the program needs no MPI, give --mpi none. Otherwise start it with:\n"
        f"{quote(path)} {' : '.join(sections)}"
    )
