"""`pbs_ralter -l select=`. PBS takes only the reservation's own chunks, in their order, with fewer of some or none.

Their owner may write them as at first, with or without the filters, or as pbs_rstat shows them.
"""

from typing import FrozenSet, Iterator, List, Tuple

import attr

from nodefilter.errors import Error, excerpt
from pbs_hooks.job.job import Job, JobChunks
from pbs_hooks.state.site import Site
from placement.request.select import FILTER_KEYS, Chunk, format_select, parse_select
from placement.request.terms import Terms, without_terms

# What a chunk says, apart from its count, its quotes and the order of its fields.
_Gist = FrozenSet[Tuple[str, str]]


def shrunk_select(given: str, present: str, reservation: Job, site: Site) -> str:
    if not reservation.is_ours:
        raise Error("PBS lets a reservation only shrink, so it cannot be given a filter. Submit another.")
    chunks = reservation.chunks(site.cluster, site.config.aliases)
    left = list(parse_select(present))
    asked = parse_select(given)
    kept = []
    for number, chunk in enumerate(asked, 1):
        # Those that come later need one each.
        candidates = left[: max(0, len(left) - (len(asked) - number))]
        alike = [each for each in candidates if _gist(chunk) in _spellings(each, chunks)]
        if len(set(map(_gist, alike))) != 1:
            problem = "could mean several" if alike else "is none"
            raise Error(
                f"chunk {number} {problem} of the reservation's, and PBS lets it only shrink. "
                f"Lower the counts or drop chunks in: select={excerpt(present, 1000)}"
            )
        chosen = _roomy_enough(alike, chunk.count)
        left = left[left.index(chosen) + 1 :]
        kept.append(attr.evolve(chosen, written_count=str(chunk.count)))
    return format_select(kept)


def _roomy_enough(alike: List[Chunk], count: int) -> Chunk:
    """If none is, PBS refuses the request itself."""
    return next((each for each in alike if each.count >= count), alike[0])


def _gist(chunk: Chunk) -> _Gist:
    return frozenset((FILTER_KEYS[0] if each.key in FILTER_KEYS else each.key, each.value) for each in chunk.fields)


def _spellings(present: Chunk, chunks: JobChunks) -> Iterator[_Gist]:
    yield _gist(present)
    yield _gist(without_terms(present))
    written = chunks.request.chunks()
    for planned in chunks.planned_chunks:
        # Another hook may have added to the chunk.
        is_its_source = _gist(planned.chunk) <= _gist(present) and Terms.of(planned.chunk) == Terms.of(present)
        if written and is_its_source and not chunks.specs[planned.source].has_layout:
            yield _gist(written[planned.source])
            yield _gist(written[planned.source].without(*FILTER_KEYS))
