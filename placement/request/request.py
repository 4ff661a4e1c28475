"""A job's request as its owner wrote it."""

from typing import Dict, Iterable, List, Mapping, Optional, Tuple

import attr

from nodefilter.errors import Error

from .chunk_filter import ChunkFilter
from .select import MAX_LENGTH, Chunk, parse_select


@attr.frozen
class WholeAlternative:
    select: str
    walltime: Optional[str] = None


@attr.frozen
class Request:
    """`filters` are the job-wide ones. A job that PBS will give a select of its own has none here.

    A job with `select2` has all its `alternatives` here, and `select` is that of the one that it has at present.
    Those of the filters that are `imposed` are its queue's, and are never stored.
    """

    select: Optional[str]
    filters: Tuple[str, ...] = ()
    aliases: Tuple[Tuple[str, str], ...] = ()
    alternatives: Tuple[WholeAlternative, ...] = ()
    imposed: Tuple[str, ...] = ()

    @property
    def own_filters(self) -> Tuple[str, ...]:
        """The job-wide ones that its owner has given."""
        return tuple(text for text in self.filters if text not in self.imposed)

    def imposing(self, filters: Iterable[str], aliases: Mapping[str, str]) -> "Request":
        added = tuple(text for text in dict.fromkeys(filters) if text not in self.filters)
        if not added:
            return self
        request = attr.evolve(self, filters=self.filters + added, imposed=self.imposed + added)
        return request.using({**aliases, **dict(self.aliases)})

    def each_alternative(self) -> List["Request"]:
        """Itself, if it has no `select2`."""
        return [self.switched_to(number) for number in range(len(self.alternatives))] or [self]

    def switched_to(self, number: int) -> "Request":
        return attr.evolve(self, select=self.alternatives[number].select)

    def walltime_for(self, number: int) -> Optional[str]:
        return self.alternatives[number].walltime or self.alternatives[0].walltime

    def chunks(self) -> Tuple[Chunk, ...]:
        return parse_select(self.select or "1")

    def chunk_filters(self) -> Tuple[ChunkFilter, ...]:
        """For each chunk specification."""
        chunks = self.chunks()
        aliases = dict(self.aliases)
        known: Dict[Tuple[str, ...], ChunkFilter] = {(): ChunkFilter.of(self.filters, aliases, self.imposed)}
        if len({chunk.filters for chunk in chunks}) * known[()].length() > MAX_LENGTH:
            raise Error(
                f"the job-wide filter, counted once for each different filter of a chunk, may have at most "
                f"{MAX_LENGTH:,} characters. Shorten it, or use fewer different filters."
            )
        for number, chunk in enumerate(chunks, 1):
            try:
                if chunk.filters not in known:
                    known[chunk.filters] = ChunkFilter.of(chunk.filters + self.filters, aliases, self.imposed)
            except Error as error:
                raise in_chunk(error, number, len(chunks)) from None
        return tuple(known[chunk.filters] for chunk in chunks)

    def using(self, aliases: Mapping[str, str]) -> "Request":
        """With those of the site's aliases that it names."""
        if not aliases:
            return attr.evolve(self, aliases=())
        with_all = attr.evolve(self, aliases=tuple(aliases.items()))
        every = with_all.each_alternative()
        used = {alias for request in every for each in request.chunk_filters() for alias in each.aliases}
        return attr.evolve(self, aliases=tuple(sorted(used)))


def in_chunk(error: Error, number: int, total: int) -> Error:
    return Error(f"chunk {number}: {error}") if total > 1 else error
