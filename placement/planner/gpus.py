"""Keeping a job that asks for no GPU off the vnodes that have one, for as long as it can start elsewhere."""

from typing import Sequence, Tuple

import attr

from nodefilter.conditions import Ordered
from placement.request.chunk_filter import ChunkFilter
from placement.vnodes.bitset import NO_VNODES, VnodeSet
from placement.vnodes.inventory import Inventory

from .chunks import ChunkSpec
from .context import Context
from .spare import asked_for

_GPUS = "ngpus"
_NO_GPUS = (_GPUS, "0")


def gpu_vnodes(inventory: Inventory) -> VnodeSet:
    """Return the vnodes whose `ngpus` is above 0."""
    resource = inventory.schema.find(_GPUS)
    return inventory.mask(Ordered(resource, ">", 0)) if resource and resource.type.numeric else NO_VNODES


def is_off_gpus(chunk_filter: ChunkFilter) -> bool:
    """Say whether a chunk is bound to vnodes without GPUs."""
    return _NO_GPUS in chunk_filter.bound


def with_gpus(chunk_filter: ChunkFilter) -> ChunkFilter:
    """Return the filter with GPU vnodes allowed again, as it will be if nothing else can start the job."""
    return attr.evolve(chunk_filter, bound=tuple(pair for pair in chunk_filter.bound if pair != _NO_GPUS))


def off_gpus(specs: Sequence[ChunkSpec], context: Context) -> Tuple[ChunkSpec, ...]:
    """Bind to vnodes without GPUs each spec that asks for none, and could have vnodes with or without."""
    gpus = gpu_vnodes(context.cluster.inventory)
    narrowed = {spec: _off(spec, gpus, context) for spec in set(specs)} if gpus else {}
    return tuple(narrowed.get(spec, spec) for spec in specs)


def _off(spec: ChunkSpec, gpus: VnodeSet, context: Context) -> ChunkSpec:
    """A chunk with nothing of ours stays as it was written."""
    if not spec.filter.own and not spec.has_layout:
        return spec
    cluster = context.cluster
    filled = attr.evolve(spec, chunk=context.queue.filled(spec.chunk))
    vnodes = cluster.matched(spec.filter) & cluster.allowed_by(filled.chunk) & context.queue.vnodes
    if not vnodes & gpus or not vnodes & ~gpus or _GPUS in asked_for(filled, cluster):
        return spec
    return attr.evolve(spec, filter=attr.evolve(spec.filter, bound=(*spec.filter.bound, _NO_GPUS)))
