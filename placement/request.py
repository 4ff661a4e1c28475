"""A job's request as its owner wrote it."""

from typing import Mapping, Optional, Tuple

import attr

from nodefilter.errors import Error

from .criteria import Criteria
from .select import Chunk, parse_select


@attr.frozen
class Request:
    """`filters` are the job-wide ones. A job that PBS will give a select of its own has none here."""

    select: Optional[str]
    filters: Tuple[str, ...] = ()
    aliases: Tuple[Tuple[str, str], ...] = ()

    def chunks(self) -> Tuple[Chunk, ...]:
        return parse_select(self.select or "1")

    def criteria(self) -> Tuple[Criteria, ...]:
        """For each chunk specification."""
        chunks, aliases = self.chunks(), dict(self.aliases)
        job_wide = Criteria.of(self.filters, aliases)
        criteria = []
        for number, chunk in enumerate(chunks, 1):
            try:
                criteria.append(Criteria.of(chunk.filters + self.filters, aliases) if chunk.filters else job_wide)
            except Error as error:
                raise in_chunk(error, number, len(chunks)) from None
        return tuple(criteria)

    def using(self, aliases: Mapping[str, str]) -> "Request":
        """With those of the site's aliases that it names."""
        criteria = attr.evolve(self, aliases=tuple(aliases.items())).criteria()
        return attr.evolve(self, aliases=tuple(sorted({alias for each in criteria for alias in each.aliases})))


def in_chunk(error: Error, number: int, total: int) -> Error:
    return Error(f"chunk {number}: {error}") if total > 1 else error
