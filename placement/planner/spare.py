"""Keeping chunks off the site's spare vnodes, unless they ask for what those have or could never run without them.

Nothing of this is stored on a job. It is worked out again for its queue, the vnodes and the config as they are.
"""

import contextlib
import functools
from typing import Dict, Iterator, List, Sequence, Set, Tuple

import attr

from nodefilter import conditions as c
from nodefilter.errors import Error
from placement.capacity.cluster import Cluster
from placement.request.chunk_filter import ChunkFilter

from .chunks import ChunkSpec
from .context import Context
from .plan import could_ever_run

# Each takes a test of the whole job. With more, a job's chunks are no longer told apart.
_MOST_TRIALS = 12

# Filters, each of which keeps off some spare vnodes.
Spare = Sequence[ChunkFilter]
_BySpec = Dict[ChunkSpec, Spare]


def _with_spare(spec: ChunkSpec, spare: Spare) -> ChunkSpec:
    return attr.evolve(spec, filter=functools.reduce(ChunkFilter.imposing, spare, spec.filter))


def sparing(
    specs: Sequence[ChunkSpec], job_wide: Sequence[str], spare: Spare, context: Context
) -> Tuple[ChunkSpec, ...]:
    """Return the specs with each kept off those of the `spare` vnodes that it can do without."""
    if not spare or context.queue.reserved or context.run.reserved_from is not None:
        return tuple(specs)

    def can_run(chosen: _BySpec) -> bool:
        narrowed = {spec: _with_spare(spec, own) for spec, own in chosen.items()}
        return could_ever_run([narrowed[spec] for spec in specs], job_wide, context)

    wanted: _BySpec = {spec: list(_not_asked_for(spec, spare, context.cluster)) for spec in dict.fromkeys(specs)}
    if not any(wanted.values()) or can_run(wanted):
        return tuple(_with_spare(spec, wanted[spec]) for spec in specs)
    kept: _BySpec = dict.fromkeys(wanted, ())
    for these, each in _trials(wanted, spare):
        more = {**kept, **{spec: [*kept[spec], each] for spec in these}}
        if can_run(more):
            kept = more
    return tuple(_with_spare(spec, kept[spec]) for spec in specs)


def _trials(wanted: _BySpec, spare: Spare) -> List[Tuple[List[ChunkSpec], ChunkFilter]]:
    """The largest chunk specifications come first, as they would take the most."""
    largest_first = sorted(wanted, key=lambda spec: -spec.chunk.count)
    apart = [([spec], each) for spec in largest_first for each in wanted[spec]]
    if len(apart) <= _MOST_TRIALS:
        return apart
    return [([spec for spec in wanted if each in wanted[spec]], each) for each in spare]


def _not_asked_for(spec: ChunkSpec, spare: Spare, cluster: Cluster) -> Iterator[ChunkFilter]:
    asked = asked_for(spec, cluster)
    for each in spare:
        # If a resource that it names has been deleted, `doctor` says so.
        with contextlib.suppress(Error):
            if asked.isdisjoint(c.resource_names(cluster.condition(each))):
                yield each


def asked_for(spec: ChunkSpec, cluster: Cluster) -> Set[str]:
    """The resources that its owner names in its filter or its chunk. Templates often have ngpus=0, which is none."""
    asked = cluster.own_resources(spec.filter)
    if spec.ranks and spec.ranks.gpu_keys.gpus:
        asked.add("ngpus")
    for field in spec.chunk.fields:
        resource = cluster.inventory.schema.find(field.key)
        if resource and resource.read(field.value):
            asked.add(field.key)
    return asked
