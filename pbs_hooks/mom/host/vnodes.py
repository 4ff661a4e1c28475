"""How the server divides this host into vnodes, and what their `ncpus` count. A MoM's hook is shown neither."""

import os
import time
from typing import NamedTuple

from placement.binding.topology import Topology, grouped

from .files import text_of

_ASK_AGAIN_AFTER = 3600
_SERVER_SECONDS = 2


class Division(NamedTuple):
    """`ncpus` count hardware threads, as by PBS's default, or cores. `n1[1]` is a socket, or else a NUMA node."""

    counts_threads: bool
    is_by_socket: bool


def division_of(vnode: str, topology: Topology, pbs_exec: str, folder: str) -> Division:
    """Find out how the host of this vnode is divided. The server's answer is kept in `folder` for an hour."""
    sockets = len(grouped(topology.cpus, "socket"))
    has_several_vnodes = vnode.endswith("]")
    is_in_doubt = has_several_vnodes and sockets != len(grouped(topology.cpus, "node"))
    if topology.threads_per_core() == 1 and not is_in_doubt:
        return Division(counts_threads=False, is_by_socket=True)
    record = os.path.join(folder, "vnodes")
    if not os.path.exists(record) or time.time() - os.path.getmtime(record) > _ASK_AGAIN_AFTER:
        answer = _ask_for_ncpus(vnode, topology, pbs_exec) or text_of(record)
        with open(record, "w") as file:
            file.write(answer)
    ncpus = [int(word) for word in text_of(record).split()]
    counts_threads = (sum(ncpus) or len(topology.cpus)) > len(topology.cores())
    return Division(counts_threads, is_by_socket=len(ncpus) == sockets)


def _ask_for_ncpus(vnode: str, topology: Topology, pbs_exec: str) -> str:
    """Give the `ncpus` of each of the host's vnodes that has any, or nothing if the server is silent.

    `pbs.server()` would keep the MoM waiting for as long as the server is busy. pbsnodes passes over a name that is no
    vnode's, so this asks for every one that the host could have.
    """
    import subprocess

    names = [vnode]
    if vnode.endswith("]"):
        most = max(max(cpu.node, cpu.socket) for cpu in topology.cpus)
        names = [f"{vnode.rpartition('[')[0]}[{index}]" for index in range(most + 1)]
    try:
        done = subprocess.run(
            [f"{pbs_exec}/bin/pbsnodes", "-v", *names],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=_SERVER_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    pairs = (line.partition("=") for line in done.stdout.decode(errors="replace").splitlines())
    values = (value.strip() for key, _, value in pairs if key.strip() == "resources_available.ncpus")
    return " ".join(value for value in values if value.isdecimal() and int(value))
