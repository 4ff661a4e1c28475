"""What each chunk of a running job has, and on which host."""

import re
from typing import Collection, Dict, List, NamedTuple, Sequence
from urllib.parse import unquote

from placement.request.exec_vnode import Allotment, parse_exec_vnode
from placement.request.select_text import split_select

_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_NAME = re.compile(r"[A-Za-z0-9_]+")


class Chunk(NamedTuple):
    """One chunk. `host` is the name of its MoM, and `slot` counts the chunks that PBS had there before it."""

    host: str
    vnodes: Sequence[str]
    ncpus: int
    ranks: int
    threads: int
    mem: str = "0"
    ngpus: int = 0
    slot: int = 0
    part: str = ""


def chunks_of(schedselect: str, exec_host2: str, exec_vnode: str, parts: Sequence[str] = ()) -> List[Chunk]:
    """`parts` has a name for each specification of the select, unless another hook has reshaped that."""
    specifications = split_select(schedselect)
    names = parts if len(parts) == len(specifications) else [""] * len(specifications)
    chunks = []
    for (count, resources), name in zip(specifications, names):
        chunks += [{**resources, "part": name}] * int(count)
    placed = list(zip(exec_host2.split("+"), parse_exec_vnode(exec_vnode)))
    if len(placed) > len(chunks):
        # For exclhost, a host's unused vnodes are listed too, with no resources.
        placed = [(host, group) for host, group in placed if group[0].resources] or placed
    # `qrun -H` may give more groups than there are chunks.
    chunks += chunks[-1:] * len(placed)
    return [_share(host, group, chunk) for (host, group), chunk in zip(placed, chunks)]


def _share(exec_host: str, group: List[Allotment], chunk: Dict[str, str]) -> Chunk:
    """`exec_host` is like `n1.site:15002/0*4`."""
    mom, _, slot = exec_host.partition("/")
    ncpus = _amount("ncpus", group, chunk)
    return Chunk(
        host=mom.partition(":")[0],
        vnodes=tuple(each.vnode for each in group),
        ncpus=ncpus,
        ranks=int(chunk.get("mpiprocs", min(1, ncpus))),
        threads=max(1, int(chunk.get("ompthreads", ncpus))),
        mem=chunk.get("mem", "0"),
        ngpus=_amount("ngpus", group, chunk),
        slot=int(slot.partition("*")[0] or 0),
        part=chunk["part"],
    )


def _amount(resource: str, group: List[Allotment], chunk: Dict[str, str]) -> int:
    given = [each.resources[resource] for each in group if resource in each.resources]
    return sum(int(float(text)) for text in given or [chunk.get(resource, "0")])


def own_layout(nf_request: str, schedselect: str, keys: Collection[str]) -> List[Dict[str, str]]:
    """The layout keys in each specification as its owner wrote it. One that is still in the select is the site's."""
    pairs = (pair.partition("=") for pair in nf_request.split("&"))
    select = next((unquote(text) for key, _, text in pairs if key == "select"), "")
    # Quotes may hide a filter's + and :, and none of our values has those.
    bare = _QUOTED.sub(lambda found: re.sub("[+:]", "", found.group(1) or found.group(2) or ""), select)
    ours = set(keys).difference(*(resources for _, resources in split_select(schedselect)))
    # In a filter, a bracket starts no field.
    specifications = split_select(bare.replace("(", ""))
    return [{key: values[key] for key in ours.intersection(values)} for _, values in specifications]


def parts_of(layouts: Sequence[Dict[str, str]], nf_plan: str) -> List[str]:
    """For each specification of the select. The plan says which of the owner's it serves, as `ranks=` may split one."""
    sources = [int(pair[len("chunk=") :]) - 1 for pair in nf_plan.split("/") if pair.startswith("chunk=")]
    names = [layouts[source].get("part", "") for source in sources or range(len(layouts))]
    return [name if _NAME.fullmatch(name) else "" for name in names]


def this_host(shares: Sequence[Chunk], node_name: str) -> str:
    """A MoM's host, its Mom and its vnodes can all differ in name. So, failing a name, this goes by address."""
    for share in shares:
        if node_name in (share.host, share.host.partition(".")[0], *share.vnodes):
            return share.host
    import socket

    # Each try may ask a name server.
    for host in sorted({share.host for share in shares}, key=lambda host: not host.startswith(node_name)):
        try:
            with socket.socket() as probe:
                probe.bind((host, 0))
        except OSError:
            continue
        return host
    raise LookupError("none of the job's MoMs has an address of this host")
