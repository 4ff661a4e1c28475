"""A job's select as its owner would write it today, with what a qalter or another hook has changed in it."""

from typing import Iterator, List, Sequence, Tuple

import attr

from nodefilter.errors import Error
from pbs_hooks.job.record import Record
from placement.capacity.cluster import Cluster
from placement.planner.chunks import layout_keys, unplanned, uses_layout
from placement.request.select import FILTER_KEYS, Chunk, Field

# qalter refuses an empty value inside a select, so this stands for "no filter".
NO_FILTER = "pbs.any"
_SHAPE = ("ncpus", "mem", "ngpus", "mpiprocs", "ompthreads")


def restated(record: Record, cluster: Cluster) -> List[Chunk]:
    """Return a job's chunks as its owner would write them today, with their filters and layout keys."""
    if record.is_fixed:
        raise Error("another hook has reshaped the job's select, so give the whole request again as -l select=.")
    written = record.request.chunks() if record.request.select else [Chunk("", ())] * len(record.specs)
    chunks = []
    for own, spec in zip(written, record.open_specs(cluster)):
        chunk = spec.chunk
        if uses_layout(own, cluster):
            chunk = chunk.without(*(key for key in ("mem", "ngpus") if own.get(key) is None))
        if spec.ranks:
            chunk = attr.evolve(chunk, written_count="")
        chunks.append(
            attr.evolve(chunk, fields=chunk.fields + _fields_named(own, (*layout_keys(cluster), *FILTER_KEYS)))
        )
    return chunks


def has_shape_of(chunks: Sequence[Chunk], others: Sequence[Chunk]) -> bool:
    """Whether two selects have the same counts and amounts."""
    return list(map(_shape, chunks)) == list(map(_shape, others))


def edited(chunks: Sequence[Chunk], record: Record, cluster: Cluster) -> Iterator[Chunk]:
    """Turn the chunks of a rewritten select that someone has edited back into those of a request.

    A spec keeps its filters, and also its layout keys if it keeps its shape.
    """
    written = record.request.chunks()
    if len(chunks) != len(record.present) or record.is_fixed:
        if len({each.filters for each in written}) > 1 and len(chunks) != len(record.present):
            raise Error(
                f"the job's chunks have different filters, and this select has {len(chunks)} "
                f"in place of {len(record.present)}. "
                f"Give each chunk its node_filter again, or node_filter={NO_FILTER} for none."
            )
        positions = range(len(chunks)) if len(chunks) == len(record.present) else [0] * len(chunks)
        yield from (_with_old_filters(chunk, position, record, cluster) for chunk, position in zip(chunks, positions))
        return
    present = tuple(attr.evolve(planned, chunk=chunk) for planned, chunk in zip(record.present, chunks))
    for number, whole in enumerate(restated(attr.evolve(record, present=present), cluster)):
        own = [position for position, planned in enumerate(present) if planned.source == number]
        is_unchanged = all(_shape(chunks[each]) == _shape(record.present[each].chunk) for each in own)
        if is_unchanged and not any(uses_layout(chunks[each], cluster) for each in own):
            yield whole
        else:
            yield from (_with_old_filters(chunks[each], each, record, cluster) for each in own)


def _with_old_filters(chunk: Chunk, position: int, record: Record, cluster: Cluster) -> Chunk:
    planned = record.present[position]
    written = record.request.chunks()
    spec = attr.evolve(record.specs[planned.source], ranks=None, whole_node=False)
    ours = set(planned.chunk.fields) - set(unplanned(planned, spec, cluster).fields)
    fields = tuple(field for field in chunk.fields if field not in ours)
    keeps_part = "part" in layout_keys(cluster) and chunk.get("part") is None
    kept = (*FILTER_KEYS, "part") if keeps_part else FILTER_KEYS
    return attr.evolve(chunk, fields=fields + _fields_named(written[min(planned.source, len(written) - 1)], kept))


def _shape(chunk: Chunk) -> Tuple[object, ...]:
    return (chunk.count, *map(chunk.get, _SHAPE))


def _fields_named(chunk: Chunk, keys: Sequence[str]) -> Tuple[Field, ...]:
    return tuple(field for field in chunk.fields if field.key in keys)
