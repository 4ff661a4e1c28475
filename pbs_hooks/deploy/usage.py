"""Adding up the jobs that have ended, for `report`: who used what, and how long they waited."""

import array
import collections
import statistics
from typing import Any, Counter, DefaultDict, Dict, Iterable, List, Optional, Set, Tuple

from nodefilter import Error

from .accounting import EndedJob
from .tally import Tally
from .uses import uses_of

# Jobs of like size have 1 to 3 cores, 4 to 15, 16 to 63, and so on.
_SIZE_BITS = 2
_KINDS = ("using", "plain")


class _Waits:
    """The waits of some jobs, each with the hash of its job's id. They are arrays, as there are millions."""

    def __init__(self) -> None:
        self.jobs = array.array("q")
        self.seconds = array.array("q")

    def spread(self, left_out: Set[int]) -> Dict[str, Any]:
        ordered = sorted(seconds for job, seconds in zip(self.jobs, self.seconds) if job not in left_out)
        if not ordered:
            return {"jobs": 0, "median": None, "p95": None}
        median = int(statistics.median(ordered))
        return {"jobs": len(ordered), "median": median, "p95": ordered[len(ordered) * 95 // 100]}


class Usage:
    """The sums over all jobs that are added. What they have used goes into the `tally`."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self._jobs: Counter[str] = collections.Counter()
        self._waits: DefaultDict[Tuple[Optional[int], str], _Waits] = collections.defaultdict(_Waits)

    def add(self, job: EndedJob) -> None:
        """Count a job."""
        try:
            uses = uses_of(job)
        except Error:
            self._jobs["unreadable"] += 1
            return
        kind = "using" if uses else "plain"
        self._jobs[kind] += 1
        if uses:
            self.tally.add(uses, job.user)
        if job.wait is not None:
            size = (job.cores.bit_length() - 1) // _SIZE_BITS if job.cores else None
            waits = self._waits[size, kind]
            waits.jobs.append(hash(job.id))
            waits.seconds.append(job.wait)

    def jobs(self) -> Dict[str, int]:
        """Give the number of jobs of each kind."""
        return {kind: self._jobs[kind] for kind in (*_KINDS, "unreadable")}

    def waits(self, dependent: Iterable[str]) -> Dict[str, Any]:
        """Give the waits as `report --json` prints them, without those of the jobs that have these ids."""
        left_out = set(map(hash, dependent))

        def spreads(size: Optional[int]) -> Dict[str, Any]:
            return {kind: self._waits[size, kind].spread(left_out) for kind in _KINDS}

        by_size: List[Dict[str, Any]] = []
        for size in sorted({size for size, _ in self._waits if size is not None}):
            row = spreads(size)
            if any(each["jobs"] for each in row.values()):
                by_size.append({"cores": [1 << size * _SIZE_BITS, (1 << (size + 1) * _SIZE_BITS) - 1], **row})
        return {"waits": by_size, "waits_of_unknown_size": spreads(None)}
