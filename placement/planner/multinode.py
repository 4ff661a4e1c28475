"""Vnodes with `no_multinode_jobs`."""

from typing import Sequence

from nodefilter.conditions import Ordered
from placement.capacity.sharing import for_one_chunk_only
from placement.vnodes.bitset import NO_VNODES, VnodeSet

from .chunks import ChunkSpec
from .context import Context
from .ranks import SHAPE


def closed_to(specs: Sequence[ChunkSpec], context: Context) -> VnodeSet:
    """Give the vnodes with `no_multinode_jobs`, or none if the job could be a single chunk on one of them."""
    inventory = context.cluster.inventory
    closed = for_one_chunk_only(inventory, context.place)
    if not closed or sum(spec.chunk.count for spec in specs) > 1:
        return closed
    ranks = specs[0].ranks
    if ranks is None:
        return NO_VNODES
    large_enough = closed & inventory.mask(Ordered(SHAPE, ">=", ranks.least * ranks.threads))
    return NO_VNODES if large_enough and ranks.least <= ranks.ceiling else closed
