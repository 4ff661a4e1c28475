"""What each chunk of a running job has, and on which host."""

import collections

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List

# One chunk. `host` is the name of its MoM, as in $PBS_NODEFILE, and `mem` is text.
Share = collections.namedtuple("Share", "host vnodes ncpus ranks threads mem")


def _groups(exec_vnode: str) -> "List[List[str]]":
    groups: List[List[str]] = []
    is_open = False
    for piece in exec_vnode.split("+"):
        groups += [] if is_open else [[]]
        groups[-1].append(piece.strip("()"))
        is_open = (is_open or piece.startswith("(")) and not piece.endswith(")")
    return groups


def shares_of(schedselect: str, exec_host2: str, exec_vnode: str) -> "List[Share]":
    chunks = []
    for specification in schedselect.lower().split("+"):
        count, *fields = specification.split(":")
        chunks += [{key: text for key, _, text in (field.partition("=") for field in fields)}] * int(count)
    hosts = [each.partition("/")[0].partition(":")[0] for each in exec_host2.split("+")]
    placed = list(zip(hosts, _groups(exec_vnode)))
    if len(placed) > len(chunks):
        # For exclhost, a host's unused vnodes are listed too, with no resources.
        placed = [(host, group) for host, group in placed if ":" in group[0]] or placed
    shares = []
    # `qrun -H` may give more groups than there are chunks.
    for (host, group), chunk in zip(placed, chunks + chunks[-1:] * len(placed)):
        given = [int(field[6:]) for piece in group for field in piece.split(":")[1:] if field.startswith("ncpus=")]
        ncpus = sum(given) if given else int(chunk.get("ncpus", 0))
        ranks, threads = int(chunk.get("mpiprocs", min(1, ncpus))), int(chunk.get("ompthreads", ncpus))
        vnodes = tuple(piece.partition(":")[0] for piece in group)
        shares.append(Share(host, vnodes, ncpus, ranks, max(1, threads), chunk.get("mem", "0")))
    return shares


def is_on(share: Share, host: str) -> bool:
    """A MoM knows itself by its short name, and the server may know it by the full one."""
    return host.lower() in (share.host.lower(), share.host.lower().partition(".")[0])
