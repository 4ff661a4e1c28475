"""When reservations have their vnodes."""

from typing import List, Mapping, Tuple

from .. import texts
from ..database import RESOURCES, Attributes, Database, Record, Refused

BAD_TIMES = "Bad time specification(s)"
_WALLTIME = RESOURCES + "walltime"


def start_of(reservation: Record) -> int:
    return int(reservation.attributes["reserve_start"])


def end_of(reservation: Record) -> int:
    return int(reservation.attributes["reserve_end"])


def windows_of(reservation: Record) -> List[Tuple[int, int]]:
    """Return the start and the end of each occurrence that a reservation has left."""
    length = end_of(reservation) - start_of(reservation)
    return [(start, start + length) for start in [start_of(reservation), *reservation.later_starts]]


def overlapping(database: Database, start: float, end: float) -> List[Record]:
    """Return the reservations that have vnodes at some moment between `start` and `end`."""
    placed = (each for each in database.reservations.values() if "resv_nodes" in each.attributes)
    return [each for each in placed if any(begins < end and ends > start for begins, ends in windows_of(each))]


def expected_end(job: Record) -> float:
    """Give the time at which a running job's walltime is over, or infinity if it has none."""
    walltime = job.resources.get("walltime")
    return int(job.attributes["stime"]) + texts.seconds(walltime) if walltime else float("inf")


def times_from(given: Mapping[str, str]) -> Attributes:
    """Work out a reservation's start, end and length from any two of them, and return them as attributes."""
    written = given.get("reserve_duration") or given.get(_WALLTIME)
    length = texts.seconds(written) if written else None
    start, end = (int(given[key]) if given.get(key) else None for key in ("reserve_start", "reserve_end"))
    if length is not None and start is None and end is not None:
        start = end - length
    if length is not None and start is not None and end is None:
        end = start + length
    if start is None or end is None or end <= start or length not in (None, end - start):
        raise Refused(BAD_TIMES)
    times = {"reserve_start": str(start), "reserve_end": str(end), "reserve_duration": str(end - start)}
    return {**times, _WALLTIME: texts.written("time", end - start)}


def moved_times(reservation: Record, request: Mapping[str, str]) -> Attributes:
    """Return a reservation's start, end and length after a request to alter it.

    What the request leaves open stays as it was: the start first, and then the end.
    """
    given = {key: request[key] for key in ("reserve_start", "reserve_end", "reserve_duration") if request.get(key)}
    for key in ("reserve_start", "reserve_end"):
        if len(given) < 2:
            given.setdefault(key, reservation.attributes[key])
    return times_from(given)
