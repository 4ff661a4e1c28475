"""Adding up the jobs that have ended, for `report`: who used what, and how long they waited."""

import array
import collections
import statistics
from typing import Any, Counter, DefaultDict, Dict, List, Sequence, Tuple

from nodefilter import Error

from .accounting import EndedJob
from .uses import CHOICES, EXCLUDED, FILTERS, KEYS, Use, uses_of

# Jobs of like size have 1 to 3 cores, 4 to 15, 16 to 63, and so on.
_SIZE_BITS = 2


class Usage:
    def __init__(self) -> None:
        self._jobs: Counter[str] = collections.Counter()
        self._users: DefaultDict[Use, Counter[str]] = collections.defaultdict(collections.Counter)
        self._waits: DefaultDict[Tuple[int, str], "array.array[float]"] = collections.defaultdict(
            lambda: array.array("d")
        )

    def add(self, job: EndedJob) -> None:
        try:
            uses = uses_of(job)
        except Error:
            self._jobs["unreadable"] += 1
            return
        kind = "using" if uses else "plain"
        self._jobs[kind] += 1
        for use in uses:
            self._users[use][job.user] += 1
        if job.wait is not None:
            self._waits[(max(1, job.cores).bit_length() - 1) // _SIZE_BITS, kind].append(job.wait)

    def summary(self) -> Dict[str, Any]:
        """As `report --json` prints it."""
        return {
            "jobs": {kind: self._jobs[kind] for kind in ("using", "plain", "unreadable")},
            **{topic: self._ranked(topic) for topic in (FILTERS, KEYS, CHOICES, EXCLUDED)},
            "waits": [self._waits_at(size) for size in sorted({size for size, _ in self._waits})],
        }

    def _ranked(self, topic: str) -> List[Dict[str, Any]]:
        """First by the number of users, so that one user's array does not outweigh all others."""
        users = {name: each for (its_topic, name), each in self._users.items() if its_topic == topic}
        names = sorted(users, key=lambda name: (-len(users[name]), -sum(users[name].values()), name))
        return [{"name": name, "jobs": sum(users[name].values()), "users": users[name]} for name in names]

    def _waits_at(self, size: int) -> Dict[str, Any]:
        cores = [1 << size * _SIZE_BITS, (1 << (size + 1) * _SIZE_BITS) - 1]
        return {"cores": cores, **{kind: _spread(self._waits.get((size, kind), ())) for kind in ("using", "plain")}}


def _spread(waits: Sequence[float]) -> Dict[str, Any]:
    if not waits:
        return {"jobs": 0, "median": None, "p95": None}
    ordered = sorted(waits)
    return {"jobs": len(waits), "median": int(statistics.median(ordered)), "p95": int(ordered[len(waits) * 95 // 100])}
