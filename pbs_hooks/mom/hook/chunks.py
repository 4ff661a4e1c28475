"""Reading a running job's chunks from PBS's attributes, and their layout keys from its owner's request."""

from typing import Any, Callable, Collection, Dict, List, Sequence

from pbs_hooks.codec import plan_fields, request_fields
from placement.request.exec_vnode import Allotment, parse_exec_vnode
from placement.request.select_text import split_select

from ..allocation import Chunk

_IN_A_NAME = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")


def chunks_of_job(pbs: Any, parts: Sequence[str] = ()) -> List[Chunk]:
    """Give the chunks of the event's job."""
    job = pbs.event().job

    def kilobytes(size: str) -> int:
        return int(pbs.size_to_kbytes(pbs.size(size)))

    return chunks_of(str(job.schedselect), str(job.exec_host2), str(job.exec_vnode), kilobytes, parts)


def chunks_of(
    schedselect: str, exec_host2: str, exec_vnode: str, kilobytes: Callable[[str], int], parts: Sequence[str] = ()
) -> List[Chunk]:
    """Pair each chunk that a job has asked for with the vnodes that it has got.

    `parts` has a name for each specification of the select, unless another hook has reshaped that.
    """
    specifications = split_select(schedselect)
    names = parts if len(parts) == len(specifications) else [""] * len(specifications)
    asked = []
    for (count, resources), name in zip(specifications, names):
        asked += [{**resources, "part": name, "mem": str(kilobytes(resources.get("mem", "0kb")))}] * int(count)
    placed = list(zip(exec_host2.split("+"), parse_exec_vnode(exec_vnode)))
    if len(placed) > len(asked):
        # For exclhost, a host's unused vnodes are listed too, with no resources.
        placed = [(host, group) for host, group in placed if group[0].resources] or placed
    # `qrun -H` may give more groups than there are chunks.
    asked += asked[-1:] * len(placed)
    return [_chunk(host, group, resources) for (host, group), resources in zip(placed, asked)]


def _chunk(exec_host: str, group: List[Allotment], asked: Dict[str, str]) -> Chunk:
    """`exec_host` is like `n1.site:15002/0*4`."""
    mom, _, index = exec_host.partition("/")
    ncpus = _amount("ncpus", group, asked)
    return Chunk(
        host=mom.partition(":")[0],
        vnodes=tuple(each.vnode for each in group),
        ncpus=ncpus,
        ranks=int(asked.get("mpiprocs", min(1, ncpus))),
        threads=max(1, int(asked.get("ompthreads", ncpus))),
        mem_kb=int(asked["mem"]),
        ngpus=_amount("ngpus", group, asked),
        index_on_host=int(index.partition("*")[0] or 0),
        part=asked["part"],
    )


def _amount(resource: str, group: List[Allotment], asked: Dict[str, str]) -> int:
    given = [each.resources[resource] for each in group if resource in each.resources]
    return sum(int(float(text)) for text in given or [asked.get(resource, "0")])


def own_layout(nf_request: str, schedselect: str, keys: Collection[str]) -> List[Dict[str, str]]:
    """Give the layout keys in each specification as its owner wrote it. One still in the select is the site's."""
    ours = set(keys).difference(*(resources for _, resources in split_select(schedselect)))
    specifications = split_select(_without_quoting(request_fields(nf_request).get("select") or ""))
    return [{key: values[key] for key in ours.intersection(values)} for _, values in specifications]


def _without_quoting(select: str) -> str:
    """Drop what only a filter has and would start a field: brackets, and a + or a colon in quotes."""
    kept = []
    open_quote = ""
    for character in select:
        if character in "\"'" and open_quote in ("", character):
            open_quote = "" if open_quote else character
        elif character not in ("(+:" if open_quote else "("):
            kept.append(character)
    return "".join(kept)


def parts_of(layouts: Sequence[Dict[str, str]], nf_plan: str) -> List[str]:
    """Name the part of each specification of the select. `ranks=` may split one of the owner's, as the plan says."""
    sources = [int(number) - 1 for number in plan_fields(nf_plan).get_all("chunk")]
    names = [layouts[source].get("part", "") for source in sources or range(len(layouts))]
    return [name if _IN_A_NAME.issuperset(name) else "" for name in names]


def counts_to_keep(job: Any) -> List[int]:
    """Count the chunks that each specification keeps once the job has started, if a site has added spare ones.

    PBS's ReliableJobStartup.py does that, and notes the select without them in the resource `site`. It releases them
    after the script has got its variables.
    """
    if str(job.tolerate_node_failures) not in ("job_start", "all") or not job.Resource_List["site"]:
        return []
    kept = [int(count) for count, _ in split_select(str(job.Resource_List["site"]))]
    return kept if len(kept) == len(counts_in(str(job.schedselect))) else []


def counts_in(select: str) -> List[int]:
    """List the count of each specification in a select."""
    return [int(count) for count, _ in split_select(select)]


def without_spares(chunks: List[Chunk], counts: Sequence[int], to_keep: Sequence[int]) -> List[Chunk]:
    """Leave out the last chunks of each specification that has more than it is to keep."""
    kept: List[Chunk] = []
    first = 0
    for count, wanted in zip(counts, to_keep):
        kept += chunks[first : first + min(count, wanted)]
        first += count
    return kept or chunks


def this_host(chunks: Sequence[Chunk], node_name: str) -> str:
    """Find which of the job's MoMs this is. Its host, its Mom and its vnodes can all differ in name."""
    for chunk in chunks:
        if node_name in (chunk.host, chunk.host.partition(".")[0], *chunk.vnodes):
            return chunk.host
    import socket

    # Failing a name, this goes by address. Each try may ask a name server.
    for host in sorted({chunk.host for chunk in chunks}, key=lambda host: not host.startswith(node_name)):
        try:
            with socket.socket() as probe:
                probe.bind((host, 0))
        except OSError:
            continue
        return host
    raise LookupError("none of the job's MoMs has an address of this host")
