"""PBS has taken vnodes from a running job, so its allocation and its files are made again.

PBS tells every host that stays if a hook has released spare nodes. After pbs_release_nodes it leaves out the first
host, where `$NF_RUN` and the wrapper go by the node file.
"""

from typing import List, Sequence

from ..allocation import Chunk, chunks_by_part
from .chunks import chunks_of_job, counts_in, counts_to_keep, own_layout, parts_of
from .mom_event import MomEvent


def resize(event: MomEvent) -> None:
    """Bring a job's files on this host up to date, after PBS has taken vnodes from the job."""
    before = event.saved()
    if before is None:
        return
    after = before._replace(chunks=_chunks_left(event, before.chunks))
    if _shapes(after.local_chunks()) != _shapes(before.local_chunks()):
        claimed = event.claim(after.local_chunks(), before.hardware.host_map)
        after = after._replace(hardware=claimed.hardware)
    event.save(after, chunks_by_part(before.chunks))


def _shapes(chunks: Sequence[Chunk]) -> List[Sequence[int]]:
    return [(chunk.ncpus, chunk.ranks, chunk.threads, chunk.ngpus) for chunk in chunks]


def _chunks_left(event: MomEvent, earlier: List[Chunk]) -> List[Chunk]:
    schedselect = str(event.job.schedselect)
    if counts_to_keep(event.job) == counts_in(schedselect):
        # Spare nodes have gone. The select has its first shape again, and a spare one may have stood in for any chunk.
        layouts = own_layout(event.resource("nf_request"), schedselect, event.config["layout_keys"])
        return chunks_of_job(event.pbs, parts_of(layouts, event.resource("nf_plan")) if any(layouts) else [])
    # pbs_release_nodes writes a specification for each chunk that is left, and keeps their order.
    unmatched = iter(earlier)
    left = []
    for chunk in chunks_of_job(event.pbs):
        same = next((each for each in unmatched if set(chunk.vnodes) <= set(each.vnodes)), chunk)
        left.append(chunk._replace(part=same.part))
    return left
