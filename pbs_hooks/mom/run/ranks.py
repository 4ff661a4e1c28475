"""How a rank is started on this host: its command, its variables and its limits."""

import os
import resource
from typing import Dict, List, Mapping, Optional

from nodefilter.errors import excerpt

from ..allocation import Allocation
from .errors import NO_PROGRAM, StepError
from .orders import WHOLE_HOST, Orders
from .system import Environment, find_program, spawn

# PBS sets these for each task, or we for each host. The caller's would be wrong on another host.
_OF_THE_HOST = (
    b"PBS_NODENUM",
    b"PBS_TASKNUM",
    b"PBS_MOMPORT",
    b"PBS_NODEFILE",
    b"PBS_JOBDIR",
    b"PBS_CONF_FILE",
    b"KRB5CCNAME",
    b"NF_BIND",
    b"NF_RUN",
    b"NF_HOSTFILE_",
)
# Of the variables that the caller has too, a launcher may change only these. Open MPI would put its own folder first on
# the PATH, and so change which `python` a rank is.
_THE_LAUNCHERS = (b"PMI", b"OMPI_", b"PALS_", b"I_MPI_", b"MPI_LOCAL", b"MPIR_")


class LocalRanks:
    """The ranks of a step on this host. `tasks_environment` is that of a supervisor which PBS has started."""

    def __init__(
        self, orders: Orders, allocation: Allocation, folder: str, tasks_environment: Optional[Environment]
    ) -> None:
        self._orders = orders
        self._allocation = allocation
        self._wrapper = os.fsencode(f"{folder}/bind")
        self._places = {rank: (local, slot, program) for local, (rank, slot, program) in enumerate(orders.ranks)}
        self.environment = {**orders.environment, b"NF_STEP": orders.step.encode()}
        if tasks_environment is not None:
            self._take_hosts_own(tasks_environment)

    def _take_hosts_own(self, own: Environment) -> None:
        self.environment.update({name: value for name, value in own.items() if name.startswith(_OF_THE_HOST)})
        if self.environment.get(b"TMPDIR") == os.fsencode(self._orders.tmpdir):
            self.environment[b"TMPDIR"] = os.fsencode(self._allocation.tmpdir)
        if b"HOSTNAME" in self.environment:
            self.environment[b"HOSTNAME"] = os.fsencode(os.uname().nodename)

    def numbers(self) -> List[int]:
        return list(self._places)

    def prepare(self) -> None:
        """Go to the caller's folder, and raise `StepError` if any rank could not start here."""
        host = self._allocation.host
        try:
            os.chdir(self._orders.folder)
        except OSError as error:
            raise StepError(f"{host} cannot use the folder {_shown(self._orders.folder)}: {error.strerror}.") from None
        os.umask(self._orders.umask)
        for name in {self._orders.programs[program][0] for _, _, program in self._places.values()}:
            if not find_program(name, self.environment):
                fault = "is not executable" if os.path.exists(name) else "is not there"
                raise StepError(f"the program '{_shown(name)}' {fault} on {host}.", NO_PROGRAM)
        for _, slot, _ in self._places.values():
            if slot >= len(self._allocation.hardware.host_map.ranks):
                raise StepError(f"PBS has just taken a part of {host} from the job. Try again.")
            if self._orders.limit_mem and not self._kilobytes(slot):
                raise StepError(f"--limit-mem needs mem or mem_per_rank in the select, and a chunk on {host} has none.")

    def _kilobytes(self, slot: int) -> int:
        """Give a slot's share of its chunk's `mem`."""
        chunks = self._allocation.local_chunks()
        if slot == WHOLE_HOST:
            return sum(chunk.mem_kb for chunk in chunks if self._orders.part.upper() in ("", chunk.part.upper()))
        for chunk in chunks:
            if slot < chunk.ranks:
                return chunk.mem_kb // chunk.ranks
            slot -= chunk.ranks
        return 0

    def start(self, rank: int, files: Mapping[int, int], from_launcher: Environment) -> int:
        """Start a rank through the wrapper, and give its process id."""
        local, slot, program = self._places[rank]
        orders = self._orders
        kilobytes = self._kilobytes(slot)
        facts = {"NF_RANK": rank, "NF_SIZE": orders.size, "NF_LOCAL_RANK": local, "NF_FIRST_HOST": orders.first_host}
        if kilobytes:
            facts["NF_MEM_MB"] = kilobytes // 1024
        environment = {
            **from_launcher,
            **self.environment,
            **{name: value for name, value in from_launcher.items() if name.startswith(_THE_LAUNCHERS)},
            **{name.encode(): str(value).encode() for name, value in facts.items()},
        }
        options = ["--slot=all", f"--part={orders.part}"] if slot == WHOLE_HOST else [f"--slot={slot}"]
        options += ["--all-gpus"] * orders.all_gpus
        argv = [b"/bin/bash", b"-p", self._wrapper, *map(os.fsencode, options), b"--", *orders.programs[program]]
        return spawn(argv, environment, files, lambda: _set_limits(orders.limits, kilobytes * orders.limit_mem))


def _shown(path: bytes) -> str:
    return excerpt(os.fsdecode(path), 300)


def _set_limits(callers: Dict[int, int], kilobytes: int) -> None:
    """Take over the caller's limits, such as `ulimit -s unlimited`, as far as this host allows."""
    for kind, soft in callers.items():
        _, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (_lower(soft, hard), hard))
    if kilobytes:
        kind = _limit_on_allocations()
        soft, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (_lower(soft, kilobytes * 1024), _lower(hard, kilobytes * 1024)))


def _lower(one: int, other: int) -> int:
    return min((limit for limit in (one, other) if limit != resource.RLIM_INFINITY), default=resource.RLIM_INFINITY)


def _limit_on_allocations() -> int:
    """RLIMIT_DATA leaves out libraries, and addresses that CUDA only reserves. Before Linux 4.7 it left out mmap."""
    major, minor = os.uname().release.replace("-", ".").split(".")[:2]
    return resource.RLIMIT_DATA if (int(major), int(minor)) >= (4, 7) else resource.RLIMIT_AS
