"""What each chunk of a running job has, and on which host."""

import re
from typing import List, NamedTuple, Tuple

_GROUP = re.compile(r"\(([^)]*)\)|([^+()]+)")


class Share(NamedTuple):
    """One chunk. `host` is the name of its MoM, as in $PBS_NODEFILE."""

    host: str
    vnodes: Tuple[str, ...]
    ncpus: int
    ranks: int
    threads: int


def shares_of(schedselect: str, exec_host2: str, exec_vnode: str) -> List[Share]:
    chunks = []
    for specification in schedselect.lower().split("+"):
        count, *fields = specification.split(":")
        chunks += [{key: text for key, _, text in (field.partition("=") for field in fields)}] * int(count)
    groups = [(inner or bare).split("+") for inner, bare in _GROUP.findall(exec_vnode)]
    if len(groups) > len(chunks):
        # For exclhost, a host's unused vnodes are listed too, with no resources.
        groups = [group for group in groups if ":" in group[0]] or groups
    hosts = [each.partition("/")[0].partition(":")[0] for each in exec_host2.split("+")]
    if len(hosts) != len(groups):
        hosts = [host for host, (inner, bare) in zip(hosts, _GROUP.findall(exec_vnode)) if ":" in inner + bare]
    shares = []
    for host, group, chunk in zip(hosts, groups, chunks + chunks[-1:] * len(groups)):
        given = [int(field[6:]) for piece in group for field in piece.split(":")[1:] if field.startswith("ncpus=")]
        ncpus = sum(given) if given else int(chunk.get("ncpus", 0))
        ranks, threads = int(chunk.get("mpiprocs", min(1, ncpus))), int(chunk.get("ompthreads", ncpus))
        shares.append(Share(host, tuple(piece.partition(":")[0] for piece in group), ncpus, ranks, max(1, threads)))
    return shares


def is_on(share: Share, host: str) -> bool:
    """A MoM knows itself by its short name, and the server may know it by the full one."""
    return host.lower() in (share.host.lower(), share.host.lower().partition(".")[0])
