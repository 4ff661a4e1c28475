"""The planner's layout of a select whose chunks all lie on one host."""

from typing import List, Sequence

from nodefilter.errors import Error, closest, excerpt, our_name_for, plural
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.planner.chunks import ChunkSpec
from placement.planner.context import Context
from placement.planner.plan import plan
from placement.request.amounts import whole_number
from placement.request.chunk_filter import ChunkFilter
from placement.request.layout import LAYOUT_KEYS, lay_out, wants_whole_node
from placement.request.request import in_chunk
from placement.request.select import FILTER_KEYS, Chunk
from placement.vnodes.inventory import Inventory

# The resources of a chunk that a host's map goes by.
COUNTED = ("ncpus", "mpiprocs", "ompthreads", "ngpus")
_KNOWN_KEYS = (*COUNTED, *LAYOUT_KEYS, *FILTER_KEYS, "mem", "vmem", "host", "vnode")
_NO_FILTER = ChunkFilter(())


def on_one_host(chunks: Sequence[Chunk], ncpus: int, ngpus: int) -> List[Chunk]:
    """Lay chunks out as `check` would on a cluster of this one host, of which only cores and GPUs are known.

    Ranks that do not fit get their least number, as the host may have hardware threads for them.
    """
    specs = []
    for number, chunk in enumerate(chunks, 1):
        try:
            specs.append(_spec(chunk))
        except Error as error:
            raise in_chunk(error, number, len(chunks)) from None
    resources = {"ncpus": ncpus, "ngpus": ngpus}
    cluster = Cluster(Inventory.from_mapping({"host": resources}), scheduled=set(resources))
    found = plan(specs, (), Context.of(cluster, cluster.any_queue, "", Load.empty(cluster.inventory)))
    if not found.never:
        return [planned.chunk for planned in found.planned_chunks]
    if any(spec.whole_node for spec in specs):
        raise Error(f"on one host of {plural(ncpus, 'core')} {found.never}")
    return [spec.ranks.chunk(spec.chunk, 1, spec.ranks.least) if spec.ranks else spec.chunk for spec in specs]


def _spec(chunk: Chunk) -> ChunkSpec:
    """Filters and a site's own resources do not matter here, and are passed over."""
    for key in (field.key for field in chunk.fields if field.key not in _KNOWN_KEYS):
        meant = closest(key, (*COUNTED, *LAYOUT_KEYS))
        if meant and (abs(len(meant) - len(key)) <= 1 or meant == our_name_for(key)):
            raise Error(f"there is no key '{excerpt(key)}'. Did you mean '{meant}'?")
    for key in COUNTED:
        whole_number(chunk, key, {})
    if wants_whole_node(chunk, LAYOUT_KEYS):
        return ChunkSpec(chunk.without(*LAYOUT_KEYS), _NO_FILTER, whole_node=chunk.count > 0)
    chunk, ranks = lay_out(chunk, LAYOUT_KEYS, {}, "allow")
    if ranks and ranks.ceiling < ranks.least:
        raise Error(f"ranks_per_node={ranks.ceiling} puts these ranks on several hosts. Give the chunks of one.")
    return ChunkSpec(chunk, _NO_FILTER, ranks)
