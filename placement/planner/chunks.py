"""A chunk specification before and after the planner has made its choices."""

import itertools
from typing import Dict, Hashable, Iterator, Optional, Sequence, Set, Tuple

import attr

from nodefilter import conditions as c
from nodefilter.errors import Error, excerpt
from placement.capacity.cluster import Cluster
from placement.capacity.queues import Queue
from placement.request.chunk_filter import ChunkFilter
from placement.request.gpu_keys import GPU_KEYS
from placement.request.layout import LAYOUT_KEYS, WHOLE_NODE_TAKES, Ranks, lay_out, wants_whole_node
from placement.request.request import Request, in_chunk
from placement.request.same import label, shown_value
from placement.request.select import FILTER_KEYS, Chunk, has_open_quote
from placement.request.terms import is_term, without_terms

# What one job's patterns and ratios may cost, in values examined. The whole server waits meanwhile.
MIN_MATCH_STEPS = 200_000
MATCH_STEPS_PER_VNODE = 20


@attr.frozen
class ChunkSpec:
    """One specification of the request. Its chunk has only resources of PBS's.

    If it has layout keys, `as_written` is the chunk with those keys. That serves only to explain it to its owner.
    """

    chunk: Chunk
    filter: ChunkFilter
    ranks: Optional[Ranks] = None
    whole_node: bool = False
    as_written: Optional[Chunk] = attr.field(default=None, eq=False)

    @property
    def has_layout(self) -> bool:
        """Whether the planner works out its chunks."""
        return self.whole_node or self.ranks is not None


@attr.frozen
class PlannedChunk:
    """One specification of the rewritten select. `source` is the position of the spec that it serves."""

    source: int
    chunk: Chunk
    filter: ChunkFilter


def unbound(specs: Sequence[ChunkSpec]) -> Tuple[PlannedChunk, ...]:
    """Give the specs as planned chunks, with nothing chosen for them."""
    return tuple(PlannedChunk(number, spec.chunk, spec.filter) for number, spec in enumerate(specs))


def binding_key(planned_chunks: Sequence[PlannedChunk]) -> Hashable:
    """Give a key that is equal for equal bindings, whatever terms their chunks have."""
    return tuple(
        (each.filter.picks[: len(each.filter.own)], each.filter.bound, each.chunk.count, each.chunk.get("mpiprocs"))
        for each in planned_chunks
    )


def layout_keys(cluster: Cluster) -> Tuple[str, ...]:
    """Give our layout keys, without any under whose name the site has defined a resource."""
    return tuple(key for key in LAYOUT_KEYS if key not in cluster.inventory.schema.types)


def uses_layout(chunk: Chunk, cluster: Cluster) -> bool:
    return any(chunk.get(key) is not None for key in layout_keys(cluster))


def is_plain(request: Request, cluster: Cluster) -> bool:
    """Tell whether the request's owner has asked for nothing of ours."""
    if request.own_filters or request.alternatives:
        return False
    return not any(chunk.filters or uses_layout(chunk, cluster) for chunk in request.chunks())


def read_specs(
    chunks: Sequence[Chunk],
    filters: Sequence[ChunkFilter],
    cluster: Cluster,
    queue: Queue,
    oversubscription: Optional[str] = "allow",
) -> Tuple[ChunkSpec, ...]:
    """Read each chunk with its filter and layout keys. Raises `Error` for whatever is wrong with one.

    With no `oversubscription` rule nothing is laid out.
    """
    specs: Dict[Tuple[Chunk, ChunkFilter], ChunkSpec] = {}
    keys = layout_keys(cluster)
    for number, (written, each) in enumerate(zip(chunks, filters), 1):
        if (written, each) in specs:
            continue
        try:
            chunk = written.without(*FILTER_KEYS)
            _check_fields(chunk)
            ranks = None
            whole_node = bool(oversubscription) and wants_whole_node(chunk, keys)
            if whole_node:
                chunk = chunk.without(*keys)
            elif oversubscription:
                chunk, ranks = lay_out(chunk, keys, queue.default_chunk, oversubscription)
            _check_gpus(written, keys, cluster)
            cluster.condition(each)
            cluster.need(chunk, queue)
        except Error as error:
            raise in_chunk(error, number, len(chunks)) from None
        as_written = written.without(*FILTER_KEYS) if uses_layout(written, cluster) else None
        specs[written, each] = ChunkSpec(chunk, each, ranks, whole_node and chunk.count > 0, as_written)
    return tuple(specs[pair] for pair in zip(chunks, filters))


def unplanned(planned: PlannedChunk, spec: ChunkSpec, cluster: Cluster) -> Chunk:
    """The chunk without what planning and compiling put there. What others have changed in it stays."""
    added = list(spec.ranks.derived) if spec.ranks else []
    if spec.whole_node:
        added += [name for name in (*WHOLE_NODE_TAKES, "mpiprocs", "ompthreads") if spec.chunk.get(name) is None]
    for condition in cluster.own_tests(planned.filter):
        test = condition.operand if isinstance(condition, c.Not) else condition
        if not isinstance(test, c.Equals) or not isinstance(test.subject, c.Resource):
            continue
        if not test.subject.type.numeric and spec.chunk.get(test.subject.name) is None:
            added.append(test.subject.name)
    return without_terms(planned.chunk).without(*added)


def check_cost(specs: Sequence[ChunkSpec], cluster: Cluster) -> None:
    """Raise `Error` if matching the job's patterns and ratios would keep the server waiting too long."""
    allowed = max(MIN_MATCH_STEPS, MATCH_STEPS_PER_VNODE * cluster.inventory.size)
    if cluster.inventory.cost(map(cluster.condition, {spec.filter for spec in specs})) > allowed:
        raise Error(
            f"the patterns and ratios would take more than the {allowed:,} steps that a job may use. Use fewer."
        )


def _check_fields(chunk: Chunk) -> None:
    for field in chunk.fields:
        if is_term(field.key):
            raise Error(f"{field.key} is set by nodefilter. Remove it and give a node_filter.")
    for text in (chunk.written_count, *(field.text for field in chunk.fields)):
        # A carriage return in a select has stopped a server.
        if not all(" " <= char <= "~" for char in text):
            raise Error(f"'{excerpt(text)}' has a character that cannot be in a select. Retype it.")
        # It would swallow whatever is written after it.
        if has_open_quote(text):
            raise Error(f"'{excerpt(text)}' has a quote that is not closed.")


def _check_gpus(written: Chunk, keys: Sequence[str], cluster: Cluster) -> None:
    for field in written.fields:
        if field.key in GPU_KEYS and field.key in keys and cluster.type_of("ngpus") is None:
            raise Error(f"{field.key} counts GPUs in the resource ngpus, which this server does not have.")


def _alternatives(specs: Sequence[ChunkSpec], cluster: Cluster) -> Iterator[Tuple[c.Alternative, ...]]:
    """Those of each different filter."""
    for chunk_filter in {spec.filter for spec in specs}:
        yield from cluster.resolved(chunk_filter)


def same_labels(specs: Sequence[ChunkSpec], cluster: Cluster) -> Set[str]:
    """Give the name of each `pbs.same` in any alternative, such as `model` and `switch.a`."""
    labels: Set[str] = set()
    for alternative in itertools.chain.from_iterable(_alternatives(specs, cluster)):
        labels.update(map(label, alternative.same))
    return labels


def rules_used(specs: Sequence[ChunkSpec], cluster: Cluster) -> Set[c.Rule]:
    """Give those of `pbs.same`, `pbs.highest` and their kin that any alternative has."""
    every = itertools.chain.from_iterable(_alternatives(specs, cluster))
    return {same.rule for alternative in every for same in alternative.same}


def has_preferences(specs: Sequence[ChunkSpec], cluster: Cluster) -> bool:
    """Tell whether the owner has ranked the job's choices, by `else`, `pbs.highest` or `pbs.lowest`."""
    return uses_else(specs, cluster) or not rules_used(specs, cluster).isdisjoint((c.Rule.HIGHEST, c.Rule.LOWEST))


def uses_same(specs: Sequence[ChunkSpec], cluster: Cluster) -> bool:
    return bool(same_labels(specs, cluster))


def uses_else(specs: Sequence[ChunkSpec], cluster: Cluster) -> bool:
    return any(len(alternatives) > 1 for alternatives in _alternatives(specs, cluster))


def has_choices(specs: Sequence[ChunkSpec], cluster: Cluster) -> bool:
    """Tell whether the job leaves anything to choose: a layout, a value or an alternative."""
    return any(spec.has_layout for spec in specs) or uses_same(specs, cluster) or uses_else(specs, cluster)


def same_values(planned_chunks: Sequence[PlannedChunk], cluster: Cluster) -> Dict[str, str]:
    """Give the value that is bound for each `pbs.same`, by its name. Several values are joined by commas."""
    values: Dict[str, Dict[str, None]] = {}
    for chunk_filter in dict.fromkeys(planned.filter for planned in planned_chunks):
        for same, text in cluster.bound_values(chunk_filter):
            earlier = {} if same.is_one_value else values.get(label(same), {})
            values[label(same)] = earlier
            earlier[shown_value(same, text)] = None
    return {name: ",".join(texts) for name, texts in values.items()}
