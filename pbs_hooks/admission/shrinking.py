"""`pbs_ralter -l select=`. PBS takes only the reservation's own chunks, in their order, with fewer of some or none.

Their owner may write them as at first, with or without the filters, or as pbs_rstat shows them.
"""

from typing import FrozenSet, Iterator, List, Tuple

import attr

from nodefilter.errors import Error, excerpt
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import Record
from pbs_hooks.state.site import Site
from placement.planner.chunks import PlannedChunk
from placement.request.select import FILTER_KEYS, Chunk, format_select, parse_select
from placement.request.terms import TAG_KEY, without_terms

# What a chunk says, apart from its count, its quotes and the order of its fields.
_Gist = FrozenSet[Tuple[str, str]]


def shrunk_select(given: str, present: str, reservation: Job, site: Site) -> str:
    """Translate the select that is `given` to pbs_ralter into the reservation's `present` chunks, with the new counts.

    Raises `Error` if a chunk is none of the reservation's or could mean several, or if the reservation is a plain one.
    """
    if not reservation.is_ours:
        raise Error("PBS lets a reservation only shrink, so it cannot be given a filter. Submit another.")
    record = Record.of(reservation, site.cluster, site.config.aliases)
    left = list(parse_select(present))
    asked = parse_select(given)
    kept: List[Chunk] = []
    for number, chunk in enumerate(asked, 1):
        # Those that come later need one each.
        candidates = left[: max(0, len(left) - (len(asked) - number))]
        alike = [each for each in candidates if _gist(chunk) in _spellings(each, record)]
        pieces = _pieces_of_one_spec(alike, record)
        if not pieces and len(set(map(_gist, alike))) != 1:
            problem = "could mean several" if alike else "is none"
            raise Error(
                f"chunk {number} {problem} of the reservation's, and PBS lets it only shrink. "
                f"Lower the counts or drop chunks in: select={excerpt(present, 1000)}"
            )
        rest = chunk.count
        for chosen in pieces or [_roomy_enough(alike, rest)]:
            count = rest if not pieces or chosen is pieces[-1] else min(rest, chosen.count)
            left = left[left.index(chosen) + 1 :]
            kept += [attr.evolve(chosen, written_count=str(count))] if count else []
            rest -= count
    return format_select(kept)


def _pieces_of_one_spec(alike: List[Chunk], record: Record) -> List[Chunk]:
    """Return the chunks if they are several pieces into which we have cut one spec, and otherwise none."""
    sources = {planned.source for each in alike for planned in _sources(each, record)}
    return alike if len(alike) > 1 and len(sources) == 1 else []


def _roomy_enough(alike: List[Chunk], count: int) -> Chunk:
    """Return the first chunk with at least that count. If there is none, PBS refuses the request itself."""
    return next((each for each in alike if each.count >= count), alike[0])


def _gist(chunk: Chunk) -> _Gist:
    return frozenset((FILTER_KEYS[0] if each.key in FILTER_KEYS else each.key, each.value) for each in chunk.fields)


def _sources(present: Chunk, record: Record) -> Iterator[PlannedChunk]:
    """Another hook may have added to the chunk."""
    with_its_tag = (planned for planned in record.present if planned.chunk.get(TAG_KEY) == present.get(TAG_KEY))
    return (planned for planned in with_its_tag if _gist(planned.chunk) <= _gist(present))


def _spellings(present: Chunk, record: Record) -> Iterator[_Gist]:
    yield _gist(present)
    yield _gist(without_terms(present))
    written = record.request.chunks()
    for planned in _sources(present, record):
        if not record.specs[planned.source].has_layout:
            yield _gist(written[planned.source])
            yield _gist(written[planned.source].without(*FILTER_KEYS))
