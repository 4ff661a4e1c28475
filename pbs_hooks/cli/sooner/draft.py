"""A job's -l options as its owner wrote them, in a form that can be changed and written out again."""

from typing import Dict, Iterator, List, Mapping, Sequence, Tuple

import attr

from nodefilter import parse
from nodefilter.syntax import Both, Filter, Node, alternatives
from pbs_hooks.admission.restating import NO_FILTER
from pbs_hooks.job.exclusion import is_exclusion
from pbs_hooks.names import CHECK_KEY
from pbs_hooks.qsub.old_style import chunk_resources, convert_nodes, single_chunk
from pbs_hooks.qsub.options import QsubRequest, Submission
from pbs_hooks.qsub.quoting import as_option, recover
from placement.capacity.cluster import Cluster
from placement.request.select import FILTER_KEYS, Chunk, format_select, parse_select, unquoted


def clauses_of(text: str) -> List[str]:
    """Split a filter at its outermost `and`s. A filter with `else` is one clause.

    >>> clauses_of("model==bro.and.{mem>=64gb or bigmem}")
    ['model==bro', 'mem>=64gb or bigmem']
    """
    first, *others = alternatives(parse(text))
    if others or not isinstance(first, Both):
        return [str(parse(text))]
    return [str(operand) for operand in first.operands]


def joined(clauses: Sequence[str]) -> str:
    """Join clauses with `and`. Only a single one may have `else`."""
    if len(clauses) < 2:
        return "".join(clauses)
    nodes: Tuple[Node, ...] = tuple(alternatives(parse(f"{{{clause}}}"))[0] for clause in clauses)
    return str(Filter((Both(nodes),)))


@attr.frozen
class Draft:
    """A request. `filters` has the job-wide ones, each under its key, and `resources` has all the others.

    The hosts of `nodefilter exclude` stay apart as `exclusions`, and are never changed. `as_select` says how to write
    a job that has no select as one: it has the select and the place, and an empty value for what they replace.
    """

    resources: Mapping[str, str]
    filters: Mapping[str, str]
    exclusions: Tuple[Tuple[str, str], ...]
    as_select: Mapping[str, str]

    @classmethod
    def of(cls, request: QsubRequest, arguments: Sequence[str], cluster: Cluster) -> "Draft":
        """Read what qsub would send for these arguments. Raises `Error` if we could not write it again."""
        recovered = recover(Submission(request.resources, arguments=tuple(arguments)), cluster)
        keyed = [(_key_of(text, request.resources), text) for text in recovered.filters]
        by_key: Dict[str, List[str]] = {}
        for key, text in keyed:
            if not is_exclusion(text):
                by_key.setdefault(key, []).append(text)
        # qalter sends only one value for each key.
        filters = {key: joined(texts) for key, texts in by_key.items()}
        exclusions = tuple((key, text) for key, text in keyed if is_exclusion(text))
        resources = {name: text for name, text in recovered.resources.items() if name != CHECK_KEY}
        return cls(resources, filters, exclusions, _as_select(resources, cluster))

    @property
    def chunks(self) -> Tuple[Chunk, ...]:
        """The chunks of its select, or those that PBS would make for it."""
        return parse_select(self.resources.get("select") or self.as_select["select"])

    def with_chunks(self, chunks: Sequence[Chunk]) -> "Draft":
        """Give it these chunks as a select."""
        resources = {**self.resources, **self.as_select, "select": format_select(chunks)}
        return attr.evolve(self, resources=resources, as_select={})

    def with_walltime(self, seconds: int) -> "Draft":
        """Give it this walltime."""
        walltime = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return attr.evolve(self, resources={**self.resources, "walltime": walltime})

    def in_place_of(self, old: "Draft", queue_defaults: Mapping[str, str]) -> "Draft":
        """Spell out each filter of the `old` request that this one lacks, as qalter or a #PBS line would keep it."""
        gone = {key: unquoted(queue_defaults.get(key, NO_FILTER)) for key in old.filters if key not in self.filters}
        draft = attr.evolve(self, filters={**self.filters, **gone})
        if _has_filters(self.chunks) or not _has_filters(old.chunks):
            return draft
        first, *others = self.chunks
        return draft.with_chunks([first.with_values({FILTER_KEYS[0]: NO_FILTER}), *others])

    def options(self) -> str:
        """Write all its -l options for a shell."""
        pairs = [*self.resources.items(), *self.exclusions, *self.filters.items()]
        select_first = sorted(pairs, key=lambda pair: pair[0] != "select")
        return " ".join(as_option(name, text) for name, text in select_first if text)

    def options_since(self, old: "Draft", with_select: bool) -> Iterator[str]:
        """Write the options that qalter needs to make this of the `old` request. `with_select` adds that anyway."""
        for name, text in self.resources.items():
            if text and (text != old.resources.get(name) or (with_select and name == "select")):
                yield as_option(name, text)
        # A qalter of one job-wide filter replaces them all.
        if self.filters != old.filters:
            yield from (as_option(key, text) for key, text in self.filters.items())


def _key_of(text: str, sent: Mapping[str, str]) -> str:
    """Find the key of a job-wide filter. qsub may have cut its text, or sent only a later one."""
    keys = [key for key in FILTER_KEYS if key in sent]
    return next((key for key in keys if text.startswith(unquoted(sent[key]))), keys[0])


def _as_select(resources: Mapping[str, str], cluster: Cluster) -> Dict[str, str]:
    if resources.get("select"):
        return {}
    if resources.get("nodes"):
        select, place = convert_nodes(resources, cluster.inventory)
    else:
        select, place = str(single_chunk(resources, cluster.inventory)), "pack"
    replaced = dict.fromkeys(["nodes", *chunk_resources(resources, cluster.inventory)], "")
    return {**replaced, "select": select, "place": place}


def _has_filters(chunks: Sequence[Chunk]) -> bool:
    return any(chunk.filters for chunk in chunks)
