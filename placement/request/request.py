"""A job's request as its owner wrote it."""

from typing import Dict, Iterable, List, Mapping, Optional, Tuple

import attr

from nodefilter.errors import Error

from .chunk_filter import ChunkFilter
from .select import MAX_LENGTH, Chunk, parse_select


@attr.frozen
class WholeAlternative:
    """One of the selects that a job with `select2` may run with, and the walltime that was given for it."""

    select: str
    walltime: Optional[str] = None


@attr.frozen
class Request:
    """A job's select and its job-wide `filters`, with the `aliases` that they and the chunks' filters use.

    `select` is None for a job to which PBS will give a select of its own. A job with `select2` has all its
    `alternatives` here, and `select` is that of the one that it has at present.

    Those of the filters that are `imposed` are its queue's, and are never stored.
    """

    select: Optional[str]
    filters: Tuple[str, ...] = ()
    aliases: Tuple[Tuple[str, str], ...] = ()
    alternatives: Tuple[WholeAlternative, ...] = ()
    imposed: Tuple[str, ...] = ()

    @property
    def own_filters(self) -> Tuple[str, ...]:
        """The job-wide filters that the job's owner has given."""
        return tuple(text for text in self.filters if text not in self.imposed)

    def imposing(self, filters: Iterable[str], aliases: Mapping[str, str]) -> "Request":
        """Return the request with the site's filters added and marked as imposed.

        Its own aliases keep their meaning.
        """
        added = tuple(text for text in dict.fromkeys(filters) if text not in self.filters)
        if not added:
            return self
        request = attr.evolve(self, filters=self.filters + added, imposed=self.imposed + added)
        return request.using({**aliases, **dict(self.aliases)})

    def each_alternative(self) -> List["Request"]:
        """Return a request for each whole alternative, or only this one if the job has no `select2`."""
        return [self.switched_to(number) for number in range(len(self.alternatives))] or [self]

    def switched_to(self, number: int) -> "Request":
        """Return the request with the select of the alternative of that number, counted from 0."""
        return attr.evolve(self, select=self.alternatives[number].select)

    def walltime_for(self, number: int) -> Optional[str]:
        """Return the walltime of the alternative of that number. One that has none takes the first's."""
        return self.alternatives[number].walltime or self.alternatives[0].walltime

    def chunks(self) -> Tuple[Chunk, ...]:
        """Return the chunk specifications of the select. A job without a select has one chunk with no resources."""
        return parse_select(self.select or "1")

    def chunk_filters(self) -> Tuple[ChunkFilter, ...]:
        """Return for each chunk specification its own filters together with the job-wide ones."""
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
        """Return the request with just those of the site's aliases that its filters name."""
        if not aliases:
            return attr.evolve(self, aliases=())
        with_all = attr.evolve(self, aliases=tuple(aliases.items()))
        every = with_all.each_alternative()
        used = {alias for request in every for each in request.chunk_filters() for alias in each.aliases}
        return attr.evolve(self, aliases=tuple(sorted(used)))


def in_chunk(error: Error, number: int, total: int) -> Error:
    """Put the chunk's number before an error's text, if the select has more than one chunk specification."""
    return Error(f"chunk {number}: {error}") if total > 1 else error
