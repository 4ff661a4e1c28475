"""What each chunk of a running job has, and on which host."""

import collections

from placement.request.exec_vnode import Allotment, parse_exec_vnode
from placement.request.select_text import split_select

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Sequence

# One chunk. `host` is the name of its MoM, and `mem` is text.
Share = collections.namedtuple("Share", "host vnodes ncpus ranks threads mem")


def shares_of(schedselect: str, exec_host2: str, exec_vnode: str) -> "List[Share]":
    chunks = []
    for count, resources in split_select(schedselect):
        chunks += [resources] * int(count)
    hosts = [each.partition("/")[0].partition(":")[0] for each in exec_host2.split("+")]
    placed = list(zip(hosts, parse_exec_vnode(exec_vnode)))
    if len(placed) > len(chunks):
        # For exclhost, a host's unused vnodes are listed too, with no resources.
        placed = [(host, group) for host, group in placed if group[0].resources] or placed
    # `qrun -H` may give more groups than there are chunks.
    chunks += chunks[-1:] * len(placed)
    return [_share(host, group, chunk) for (host, group), chunk in zip(placed, chunks)]


def _share(host: str, group: "List[Allotment]", chunk: "Dict[str, str]") -> Share:
    given = [int(each.resources["ncpus"]) for each in group if "ncpus" in each.resources]
    ncpus = sum(given) if given else int(chunk.get("ncpus", 0))
    ranks = int(chunk.get("mpiprocs", min(1, ncpus)))
    threads = max(1, int(chunk.get("ompthreads", ncpus)))
    return Share(host, tuple(each.vnode for each in group), ncpus, ranks, threads, chunk.get("mem", "0"))


def this_host(shares: "Sequence[Share]", node_name: str) -> str:
    """A MoM's host, its Mom and its vnodes can all differ in name. So, failing a name, this goes by address."""
    for share in shares:
        if node_name in (share.host, share.host.partition(".")[0], *share.vnodes):
            return str(share.host)
    import socket

    # Each try may ask a name server.
    for host in sorted({share.host for share in shares}, key=lambda host: not host.startswith(node_name)):
        try:
            with socket.socket() as probe:
                probe.bind((host, 0))
        except OSError:
            continue
        return str(host)
    raise LookupError("none of the job's MoMs has an address of this host")
