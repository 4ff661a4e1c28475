"""A job's filters, each with the chunk specifications that it applies to."""

from typing import Iterator, Mapping, Sequence, Tuple

import attr

from nodefilter.conditions import Alternative
from placement.capacity.cluster import Cluster
from placement.request.chunk_filter import OPEN, ChunkFilter

from .chunks import ChunkSpec


@attr.frozen
class Choice:
    """A filter, and the numbers of the `specs` that it applies to. All of them get the same alternative."""

    text: str
    alternatives: Tuple[Alternative, ...]
    specs: Tuple[int, ...]


def choices(specs: Sequence[ChunkSpec], job_wide: Sequence[str], cluster: Cluster) -> Iterator[Choice]:
    """Give each of a job's filters with the specs that it applies to.

    The job-wide filters come first, since their alternatives outrank a chunk's.
    """
    everyone = tuple(range(len(specs)))
    for text in dict.fromkeys(job_wide):
        yield Choice(text, cluster.alternatives(text, specs[0].filter.aliases), everyone)
    for number, spec in enumerate(specs):
        for text, alternatives in zip(spec.filter.filters, cluster.resolved(spec.filter)):
            if text not in job_wide:
                yield Choice(text, alternatives, (number,))


def with_picks(chunk_filter: ChunkFilter, number: int, picks: Mapping[Tuple[str, int], int]) -> ChunkFilter:
    """Return the filter of the spec of that `number` with its chosen alternatives filled in.

    `picks` has those by a filter's text and a spec's number.
    """
    own = tuple(picks.get((text, number), OPEN) for text in chunk_filter.filters)
    return attr.evolve(chunk_filter, picks=own if set(own) - {OPEN} else ())
