"""The command `$NF_RUN`."""

import os
import sys
from typing import List, NoReturn, Optional, Sequence

from ..allocation import Allocation, own_file, read_allocation
from .errors import LAUNCH_FAILED, StepError
from .options import USAGE, Options, read_options
from .orders import common_orders, count_processes, hosts_in_order, ranks_by_host
from .releases import chunks_left, refresh
from .slots import Block, SlotsByHost, choose_slots, slots_of_idle_job
from .step import Step
from .step_queue import Turn
from .supervisor import Supervisor, detach
from .system import Environment, own_environment, say, signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .mpi.detection import Launcher


def main() -> NoReturn:
    """The job's folder is the one that has the link by which the command was called."""
    folder = os.path.dirname(os.path.abspath(sys.argv[0]))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _fill_closed_streams()
    try:
        status = _supervise(folder, sys.argv[2:]) if sys.argv[1:2] == ["--supervise"] else _run(folder, sys.argv[1:])
    except StepError as error:
        say(str(error))
        status = error.status
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except OSError as error:
        say(f"cannot start the step: {error}")
        status = LAUNCH_FAILED
    os._exit(status)


def _fill_closed_streams() -> None:
    """A file that we open must not take the number of a stream that the caller has closed."""
    while True:
        descriptor = os.open(os.devnull, os.O_RDWR)
        if descriptor > 2:
            os.close(descriptor)
            return
        os.set_inheritable(descriptor, True)


def _supervise(folder: str, arguments: Sequence[str]) -> int:
    """Be the supervisor on another host than the first, as a task of PBS."""
    detach()
    from .remote import NOT_CONNECTED, call_back

    os.makedirs(f"{folder}/steps", exist_ok=True)
    connection = call_back(folder, *arguments)
    if connection is None:
        return NOT_CONNECTED
    Supervisor(connection, folder, own_environment()).serve()
    return 0


def _run(folder: str, words: Sequence[str]) -> int:
    options = read_options(words)
    if options.help:
        return _print(USAGE)
    allocation = _read_allocation(folder)
    if options.refresh:
        return _print(refresh(allocation, folder))
    environment = own_environment()
    _check_caller(allocation, environment)
    if_idle = slots_of_idle_job(options.programs, chunks_left(allocation, folder))
    launcher = _launcher_for(options, count_processes(if_idle, options.per_host), allocation, environment)
    if options.dry_run:
        return _print(_description(options, if_idle, launcher, folder))

    def choose(taken: SlotsByHost) -> Optional[List[Block]]:
        chunks = chunks_left(allocation, folder)
        blocks = choose_slots(options.programs, chunks, taken)
        if blocks is None:
            # PBS may have taken hosts from the job while the step waited.
            slots_of_idle_job(options.programs, chunks)
        return blocks

    step = os.urandom(8).hex()
    turn = Turn(f"{folder}/steps", step)
    blocks = turn.take_slots(choose)
    mpi, mpiexec = (launcher.family.name, launcher.path) if launcher else ("", "")
    orders = common_orders(step, options, blocks, environment, allocation.tmpdir, mpi, mpiexec)
    status = Step(allocation, folder, orders, ranks_by_host(blocks, options.per_host), turn.lock).run()
    turn.give_back()
    return status


def _print(text: str) -> int:
    with open(1, "wb", closefd=False) as output:
        output.write(os.fsencode(text))
    return 0


def _read_allocation(folder: str) -> Allocation:
    try:
        return read_allocation(f"{folder}/{own_file('allocation')}")
    except (OSError, ValueError):
        raise StepError("$NF_RUN works only in a running job that has a filter or a layout key.") from None


def _check_caller(allocation: Allocation, environment: Environment) -> None:
    """The locks that share out the slots are on the first host. A step within a step would wait for its own slots."""
    if environment.get(b"PBS_JOBID") != allocation.job.encode():
        raise StepError(f"this $NF_RUN belongs to the job {allocation.job}, and works only within that.")
    if b"NF_STEP" in environment:
        raise StepError("a rank of $NF_RUN cannot start another step. Call $NF_RUN from the job's script.")
    if not allocation.is_on_first_host:
        raise StepError(f"call $NF_RUN from the job's script, which runs on {allocation.chunks[0].host}.")


def _launcher_for(
    options: Options, size: int, allocation: Allocation, environment: Environment
) -> "Optional[Launcher]":
    """A single rank needs no launcher: an MPI program that starts by itself is a world of one."""
    if options.per_host or options.mpi == "none" or (size == 1 and not options.mpi):
        return None
    from .mpi.detection import find_launcher

    return find_launcher(options, size, allocation.pbs_exec, environment)


def _description(options: Options, blocks: List[Block], launcher: "Optional[Launcher]", folder: str) -> str:
    hosts = hosts_in_order(ranks_by_host(blocks, options.per_host))
    lines = [f"rank {rank} on {host}\n" for rank, host in enumerate(hosts)]
    command = "none"
    if launcher:
        command = " ".join(launcher.family.command(launcher.path, "HOSTFILE", len(hosts), folder))
    return "".join(lines) + f"launcher: {command}\n"
